/* SPDX-License-Identifier: MIT */
/* Choosing a command from main.c's table. */
#pragma once

#include <stddef.h>

struct command {
	const char *name;
	const char *summary;
	/* @argv[0] is "hangdx NAME". Return: an enum exit_code. */
	int (*run)(int argc, char **argv);
};

/** Run the command that @argv[1] names. @commands must outlive it. Return: its exit code. */
int command_main(const struct command *commands, size_t count, int argc, char **argv);

/**
 * Run another command of the same table, named by @argv[1]. @argv ends with NULL.
 *
 * This is how a forked child becomes the private agent, without the cost of loading the program
 * again and without coordinator/ knowing node/.
 */
int command_call(char **argv);
