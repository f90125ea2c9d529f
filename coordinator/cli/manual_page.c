// SPDX-License-Identifier: MIT
#include "coordinator/cli/manual.h"

static void print_roff(const char *text)
{
	for (const char *at = text; *at; at++) {
		if (*at == '.' && (at == text || at[-1] == '\n'))
			fputs("\\&", stdout);
		if (*at == '-')
			fputs("\\-", stdout);
		else if (*at == '\\')
			fputs("\\e", stdout);
		else if (*at == '\'')
			fputs("\\(aq", stdout);
		else if (*at == '`')
			fputs("\\(ga", stdout);
		else
			putchar(*at);
	}
}

static void print_between(const char *before, const char *text, const char *after)
{
	fputs(before, stdout);
	print_roff(text);
	fputs(after, stdout);
}

static void begin(const struct command *commands, size_t count)
{
	puts(".TH HANGDX 1 \"\" \"hangdx " HANGDX_VERSION "\"\n"
	     ".nh\n.ad l\n"
	     ".SH NAME\nhangdx \\- diagnose a distributed training job that hangs\n"
	     ".SH SYNOPSIS\n\\fBhangdx\\fR \\fICOMMAND\\fR [\\fIOPTION\\fR...]\n"
	     ".SH DESCRIPTION\n" COMMAND_PURPOSE);
	for_each_item(command, commands, count) {
		printf(".TP 13\n.B %s\n", command->name);
		print_between("", command->summary, ".\n");
	}
	print_between(".PP\n.EX\n", COMMAND_EXAMPLES, "\n.EE\n.SH COMMANDS\n");
}

static void print_flag(const struct flag *flag)
{
	puts(".TP");
	if (flag->letter)
		printf("\\fB\\-%c\\fR, ", flag->letter);
	print_between("\\fB\\-\\-", flag->name, "\\fR");
	if (flag->argument)
		print_between(" \\fI", flag->argument, "\\fR");
	print_between("\n", flag->help, ".\n");
	if (flag->variable)
		printf("Also set by \\fB%s\\fR.\n", flag->variable);
}

static void describe(const struct command *command, const struct usage *usage)
{
	printf(".SS \"hangdx %s [OPTION...]", command->name);
	if (usage->operands)
		print_between(" ", usage->operands, "");
	print_between("\"\n", usage->summary, "\n");
	for_each_item(flag, usage->flags, usage->flag_count) {
		if (flag_is_listed(flag))
			print_flag(flag);
		else if (flag->help)
			print_between(".PP\n\\fI", flag->help, "\\fR\n");
	}
	print_between(".PP\n.EX\n", usage->examples, "\n.EE\n");
}

const struct manual manual_page = {
	.begin = begin,
	.describe = describe,
	.ending = ".SH ENVIRONMENT\n"
		  "A flag overrides the variable that is named with it above.\n"
		  ".SH \"EXIT STATUS\"\n" COMMAND_EXIT_CODES "\n"
		  ".SH \"SEE ALSO\"\n"
		  "The full manual is installed in \\fIshare/doc/hangdx\\fR, starting with "
		  "\\fIREADME.md\\fR.\n",
};
