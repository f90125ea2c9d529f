/* SPDX-License-Identifier: MIT */
/*
 * A command's flags, as a table, on top of argp.
 *
 * A flag overrides its HANGDX_* variable, and both are checked by the same function.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define FLAGS_MAX 64
#define FLAG_DURATION_MAX_S (7 * 24 * 3600)

struct flag {
	const char *name;     /* NULL for a heading */
	char letter;	      /* or 0 */
	const char *argument; /* its name in the help, or NULL for a switch */
	const char *help;     /* NULL hides the flag */
	/* Store @text, which is NULL for a switch, in @value; or say what was expected instead. */
	int (*parse)(const char *text, struct error *err, void *value);
	void *value;
	const char *variable; /* supplies the argument if the flag is absent; or NULL */
};

/* A row that puts the flags after it in a group of the help. Groups keep the table's order. */
#define FLAG_HEADING(text)       \
	{                        \
		.help = text ":" \
	}

/** False for a heading, and for a hidden flag. */
static inline bool flag_is_listed(const struct flag *flag)
{
	return flag->name && flag->help;
}

struct usage {
	const char *summary;
	const char *examples; /* lines, printed after the flags */
	const char *operands; /* as in "PATH", or NULL */
	int operands_min;
	int operands_max;
	const struct flag *flags;
	size_t flag_count;
	bool has_command; /* the flags end at the first operand, and the rest are not ours */
};

/**
 * Parse a command's arguments. @argv[0] is the command's name, as in "hangdx dump".
 *
 * Exits after --help or --version, and with EXIT_CODE_USAGE on wrong usage.
 * Return: the index in @argv of the first operand; the rest follow it.
 */
int flags_parse(const struct usage *usage, int argc, char **argv);

/**
 * From now on, have flags_parse() give a command's usage to @describe, and exit.
 *
 * This is how the manual page and the completions see each command's table. So a command does
 * nothing that lasts before it parses its flags.
 */
void flags_divert(void (*describe)(const struct usage *usage, const void *context),
		  const void *context);

/** Report wrong usage that only shows after parsing. Return: EXIT_CODE_USAGE. */
int flags_refuse(const char *command, const char *format, ...) _printf_(2, 3);

/* Parsers for struct flag, by the type of the value. */
int flag_switch(const char *text, struct error *err, void *value);   /* bool */
int flag_text(const char *text, struct error *err, void *value);     /* const char *, not empty */
int flag_pid(const char *text, struct error *err, void *value);	     /* uint32_t */
int flag_user(const char *text, struct error *err, void *value);     /* uint32_t, by name or ID */
int flag_duration(const char *text, struct error *err, void *value); /* int64_t, in nanoseconds */
