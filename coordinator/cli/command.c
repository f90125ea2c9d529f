// SPDX-License-Identifier: MIT
#include "coordinator/cli/command.h"

#include <fcntl.h>

#include "base/flags.h"
#include "base/text.h"

#define COMMAND_NAME_MAX 64

static const struct command *table;
static size_t table_count;

void command_print_help(FILE *out)
{
	fputs("Usage: hangdx COMMAND [OPTION...]\n" COMMAND_PURPOSE "\n\nCommands:\n", out);
	for_each_item(command, table, table_count)
		fprintf(out, "  %-13s%s\n", command->name, command->summary);
	fputs("\nExamples:\n" COMMAND_EXAMPLES "\n\nExit codes: " COMMAND_EXIT_CODES "\n", out);
}

const struct command *command_table(size_t *ret_count)
{
	*ret_count = table_count;
	return table;
}

int command_call(char **argv)
{
	char name[COMMAND_NAME_MAX];
	int argc = 0;

	while (argv[argc])
		argc++;
	for_each_item(command, table, table_count) {
		if (!text_equal(command->name, argv[1]))
			continue;
		snprintf(name, sizeof(name), "hangdx %s", command->name);
		argv[1] = name;
		return command->run(argc - 1, argv + 1);
	}
	if (*argv[1] == '-')
		return flags_refuse("hangdx", "name a command before '%s'", argv[1]);
	return flags_refuse("hangdx", "there is no command '%s'", argv[1]);
}

static int dispatch(int argc, char **argv)
{
	if (argc < 2) {
		command_print_help(stderr);
		return EXIT_CODE_USAGE;
	}
	if (text_equal(argv[1], "--help") || text_equal(argv[1], "-h")) {
		command_print_help(stdout);
		return EXIT_CODE_OK;
	}
	if (text_equal(argv[1], "--version") || text_equal(argv[1], "-V")) {
		puts("hangdx " HANGDX_VERSION);
		return EXIT_CODE_OK;
	}
	return command_call(argv);
}

/* Or the next file that is opened would be taken for one. Using them still fails. */
static void reserve_closed_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/", O_PATH | O_CLOEXEC);
}

int command_main(const struct command *commands, size_t count, int argc, char **argv)
{
	struct error err = { 0 };

	reserve_closed_streams();
	table = commands;
	table_count = count;

	int code = dispatch(argc, argv);

	/* A reader that has seen enough, as `head` has, is no failure. A full disk is. */
	if ((fflush(stdout) || ferror(stdout)) && errno != EPIPE) {
		error_set(&err, -errno, "cannot write to standard output");
		return error_print(&err);
	}
	return code;
}
