// SPDX-License-Identifier: MIT
#include "coordinator/cli/help.h"

#include <sys/wait.h>

#include "base/text.h"
#include "coordinator/cli/manual.h"

struct help_subject {
	const struct manual *manual;
	const struct command *command;
};

static void describe(const struct usage *usage, const void *context)
{
	const struct help_subject *subject = context;

	subject->manual->describe(subject->command, usage);
}

/* A command's table lives on its stack, so the command has to be started to show it. */
static int print_command(const struct help_subject *subject, struct error *err)
{
	int status;

	fflush(stdout);
	pid_t child = fork();
	if (child == 0) {
		flags_divert(describe, subject);
		command_call(
			(char *[]){ "hangdx", (char *)subject->command->name, "--help", NULL });
		_exit(EXIT_CODE_FAILED);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return error_set(err, -errno, "cannot describe %s", subject->command->name);
	/* A reader that has seen enough ends the child, and this process at its next write. */
	if (status && !(WIFSIGNALED(status) && WTERMSIG(status) == SIGPIPE))
		return error_say(err, -EIO, "cannot write the help for %s", subject->command->name);
	return 0;
}

static int print_manual(const struct manual *manual, struct error *err)
{
	size_t count;
	const struct command *commands = command_table(&count);

	manual->begin(commands, count);
	for_each_item(command, commands, count) {
		if (print_command(&(struct help_subject){ manual, command }, err))
			return err->code;
	}
	fputs(manual->ending, stdout);
	return 0;
}

static int flag_manual(const char *text, struct error *err, void *value)
{
	static const struct {
		const char *name;
		const struct manual *manual;
	} formats[] = { { "man", &manual_page },
			{ "bash", &manual_bash },
			{ "zsh", &manual_zsh },
			{ "fish", &manual_fish } };

	for_each_item(format, formats, ARRAY_SIZE(formats)) {
		if (text_equal(text, format->name)) {
			*(const struct manual **)value = format->manual;
			return 0;
		}
	}
	return error_say(err, -EINVAL, "expected man, bash, zsh or fish");
}

int help_command(int argc, char **argv)
{
	const struct manual *manual = NULL;
	struct error err = { 0 };
	const struct flag flags[] = {
		{ "format", 'f', "man|bash|zsh|fish",
		  "Print the manual page, or the completions for a shell", flag_manual, &manual,
		  NULL },
	};
	const struct usage usage = {
		.summary = "List the commands, or explain one.",
		.examples = "  hangdx help snapshot\n"
			    "  hangdx help --format man | man -l -\n"
			    "  source <(hangdx help --format bash)",
		.operands = "[COMMAND]",
		.operands_max = 1,
		.flags = flags,
		.flag_count = ARRAY_SIZE(flags),
	};
	char *name = argv[flags_parse(&usage, argc, argv)];

	if (manual && name)
		return flags_refuse(argv[0], "--format covers every command, so leave out '%s'",
				    name);
	if (manual)
		return print_manual(manual, &err) ? error_print(&err) : EXIT_CODE_OK;
	if (name)
		return command_call((char *[]){ "hangdx", name, "--help", NULL });
	command_print_help(stdout);
	return EXIT_CODE_OK;
}
