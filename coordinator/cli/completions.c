// SPDX-License-Identifier: MIT
/* Completions for bash, zsh and fish. What follows a flag is told from its argument's name. */
#include <ctype.h>

#include "base/text.h"
#include "coordinator/cli/manual.h"

enum filler {
	FILLER_NONE,
	FILLER_FILE,
	FILLER_FOLDER,
	FILLER_USER,
	FILLER_CHOICE,
};

static enum filler filler_of(const char *argument)
{
	if (!argument)
		return FILLER_NONE;
	if (text_equal(argument, "FILE") || text_equal(argument, "PATH"))
		return FILLER_FILE;
	if (text_equal(argument, "DIR"))
		return FILLER_FOLDER;
	if (text_equal(argument, "USER"))
		return FILLER_USER;
	if (text_equal(argument, "FORMAT") || islower((unsigned char)*argument))
		return FILLER_CHOICE;
	return FILLER_NONE;
}

/* The choices are the argument's name, as in "a|b", or end the help: "a (the default), b or c". */
static void print_choices(const struct flag *flag)
{
	const char *at = flag->argument ?: "", *separator = "";

	if (!islower((unsigned char)*at))
		at = strrchr(flag->help, ':') ?: flag->help;
	while (*(at += strspn(at, ":|,) "))) {
		int length = (int)strcspn(at, *at == '(' ? ")" : "|, ");

		if (*at != '(' && !text_starts_with(at, "or ")) {
			printf("%s%.*s", separator, length, at);
			separator = " ";
		}
		at += length;
	}
}

/* Print @text, which stands in single quotes, with a backslash before each of @special. */
static void print_quoted(const char *text, const char *special)
{
	for (; *text; text++) {
		if (strchr(special, *text))
			putchar('\\');
		if (*text == '\'')
			fputs("'\\''", stdout);
		else
			putchar(*text);
	}
}

static void bash_begin(const struct command *commands, size_t count)
{
	/* Bash splits --flag=value into three words. */
	fputs("# Completions for bash, from `hangdx help --format bash`.\n"
	      "_hangdx_offer() {\n"
	      "\tcase $1 in -f | -d) compopt -o filenames 2>/dev/null ;; esac\n"
	      "\tmapfile -t COMPREPLY < <(compgen \"$@\" -- \"$word\")\n"
	      "}\n"
	      "_hangdx() {\n"
	      "\tlocal word=${COMP_WORDS[COMP_CWORD]#=} before=${COMP_WORDS[COMP_CWORD - 1]}\n"
	      "\t[[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD - 2]}\n"
	      "\tCOMPREPLY=()\n"
	      "\tcase \"${COMP_WORDS[1]} $before $word\" in\n"
	      "\t\"$word ${COMP_WORDS[0]} \"*) _hangdx_offer -W '",
	      stdout);
	for_each_item(command, commands, count)
		printf("%s ", command->name);
	puts("--help --version' ;;");
}

static void bash_describe(const struct command *command, const struct usage *usage)
{
	static const char *const offers[] = { [FILLER_NONE] = "",
					      [FILLER_FILE] = "_hangdx_offer -f",
					      [FILLER_FOLDER] = "_hangdx_offer -d",
					      [FILLER_USER] = "_hangdx_offer -u",
					      [FILLER_CHOICE] = "_hangdx_offer -W '" };

	for_each_item(flag, usage->flags, usage->flag_count) {
		if (!flag_is_listed(flag) || !flag->argument)
			continue;
		printf("\t'%s --%s '*", command->name, flag->name);
		if (flag->letter)
			printf(" | '%s -%c '*", command->name, flag->letter);
		printf(") %s", offers[filler_of(flag->argument)]);
		if (filler_of(flag->argument) == FILLER_CHOICE) {
			print_choices(flag);
			putchar('\'');
		}
		puts(" ;;");
	}
	printf("\t'%s '*' '%s) _hangdx_offer -W '", command->name, usage->operands ? "-*" : "*");
	for_each_item(flag, usage->flags, usage->flag_count) {
		if (flag_is_listed(flag))
			printf("--%s ", flag->name);
	}
	puts("--help' ;;");
}

const struct manual manual_bash = {
	.begin = bash_begin,
	.describe = bash_describe,
	.ending = "\t*) _hangdx_offer -f ;;\n\tesac\n}\ncomplete -F _hangdx hangdx\n",
};

static void zsh_begin(const struct command *commands, size_t count)
{
	puts("#compdef hangdx\n"
	     "# Completions for zsh, from `hangdx help --format zsh`.\n"
	     "local -a hangdx_commands=(");
	for_each_item(command, commands, count) {
		printf("\t'%s:", command->name);
		print_quoted(command->summary, "");
		puts("'");
	}
	puts(")\n"
	     "(( CURRENT == 2 )) && { _describe command hangdx_commands; return }\n"
	     "shift words\n"
	     "(( CURRENT-- ))\n"
	     "case $words[1] in");
}

static void zsh_print_flag(const struct flag *flag)
{
	static const char *const actions[] = { [FILLER_NONE] = " ",
					       [FILLER_FILE] = "_files",
					       [FILLER_FOLDER] = "_files -/",
					       [FILLER_USER] = "_users",
					       [FILLER_CHOICE] = "(" };
	const char *equals = flag->argument ? "=" : "";

	if (flag->letter)
		printf("\t\t{-%c,--%s%s}'[", flag->letter, flag->name, equals);
	else
		printf("\t\t--%s%s'[", flag->name, equals);
	print_quoted(flag->help, "[]\\");
	putchar(']');
	if (flag->argument) {
		putchar(':');
		print_quoted(flag->argument, ":");
		printf(":%s", actions[filler_of(flag->argument)]);
	}
	if (filler_of(flag->argument) == FILLER_CHOICE) {
		print_choices(flag);
		putchar(')');
	}
	puts("' \\");
}

static void zsh_describe(const struct command *command, const struct usage *usage)
{
	printf("%s)\n\t_arguments -S \\\n", command->name);
	for_each_item(flag, usage->flags, usage->flag_count) {
		if (flag_is_listed(flag))
			zsh_print_flag(flag);
	}
	printf("\t\t--help%s ;;\n", usage->operands ? " '*:file:_files'" : "");
}

const struct manual manual_zsh = { .begin = zsh_begin,
				   .describe = zsh_describe,
				   .ending = "esac\n" };

static void fish_begin(const struct command *commands, size_t count)
{
	puts("# Completions for fish, from `hangdx help --format fish`.\ncomplete -c hangdx -f");
	for_each_item(command, commands, count) {
		printf("complete -c hangdx -n __fish_use_subcommand -a %s -d '", command->name);
		print_quoted(command->summary, "\\");
		puts("'");
	}
}

static void fish_describe(const struct command *command, const struct usage *usage)
{
	static const char *const offers[] = { [FILLER_NONE] = " -x",
					      [FILLER_FILE] = " -rF",
					      [FILLER_FOLDER] =
						      " -xa '(__fish_complete_directories)'",
					      [FILLER_USER] = " -xa '(__fish_complete_users)'",
					      [FILLER_CHOICE] = " -xa '" };
	static const char start[] = "complete -c hangdx -n '__fish_seen_subcommand_from";

	printf("%s %s' -l help\n", start, command->name);
	if (usage->operands)
		printf("%s %s' -F\n", start, command->name);
	for_each_item(flag, usage->flags, usage->flag_count) {
		if (!flag_is_listed(flag))
			continue;
		printf("%s %s' -l %s", start, command->name, flag->name);
		if (flag->letter)
			printf(" -s %c", flag->letter);
		if (flag->argument)
			fputs(offers[filler_of(flag->argument)], stdout);
		if (filler_of(flag->argument) == FILLER_CHOICE) {
			print_choices(flag);
			putchar('\'');
		}
		fputs(" -d '", stdout);
		print_quoted(flag->help, "\\");
		puts("'");
	}
}

const struct manual manual_fish = { .begin = fish_begin, .describe = fish_describe, .ending = "" };
