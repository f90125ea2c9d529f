/* SPDX-License-Identifier: MIT */
/* Choosing a command from main.c's table. */
#pragma once

#include <stdio.h>

#define COMMAND_PURPOSE "Find the rank that a hung training job is waiting for, and why."
#define COMMAND_EXAMPLES                  \
	"  hangdx jobs\n"                 \
	"  hangdx snapshot --job 81234\n" \
	"  hangdx dump --pid 14603\n"     \
	"  hangdx snapshot --help"
#define COMMAND_EXIT_CODES                                                                       \
	"0 no hang, or done; 1 hangdx failed; 2 wrong usage; 3 hung or\ncrashed; 4 stalled, or " \
	"cannot tell."

struct command {
	const char *name;
	const char *summary;
	/* @argv[0] is "hangdx NAME". Return: an enum exit_code. */
	int (*run)(int argc, char **argv);
};

/** Run the command that @argv[1] names. @commands must outlive it. Return: its exit code. */
int command_main(const struct command *commands, size_t count, int argc, char **argv);

/** List the commands. */
void command_print_help(FILE *out);

/** The table that command_main() was given. */
const struct command *command_table(size_t *ret_count);

/**
 * Run another command of the same table, named by @argv[1]. @argv ends with NULL.
 *
 * This is how a forked child becomes the private agent, without the cost of loading the program
 * again and without coordinator/ knowing node/.
 */
int command_call(char **argv);
