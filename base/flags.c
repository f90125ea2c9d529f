// SPDX-License-Identifier: MIT
#include "base/flags.h"

#include <argp.h>
#include <assert.h>
#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <pwd.h>
#include <stdarg.h>

#include "base/clock.h"
#include "base/text.h"

#define KEY_WITHOUT_LETTER 0x100
#define HELP_MAX 4096

struct parsing {
	const struct usage *usage;
	bool given[FLAGS_MAX];
};

static struct {
	void (*describe)(const struct usage *usage, const void *context);
	const void *context;
} diversion;

void flags_divert(void (*describe)(const struct usage *usage, const void *context),
		  const void *context)
{
	diversion.describe = describe;
	diversion.context = context;
}

int flags_refuse(const char *command, const char *format, ...)
{
	char message[ERROR_TEXT_MAX], safe[TEXT_ESCAPED_SIZE(ERROR_TEXT_MAX)];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	text_escape(message, strlen(message), safe);
	fprintf(stderr, "%s: %s\nTry `%s --help' for more information.\n", command, safe, command);
	return EXIT_CODE_USAGE;
}

static int key_of(const struct usage *usage, size_t index)
{
	return usage->flags[index].letter ?: KEY_WITHOUT_LETTER + (int)index;
}

static error_t parse_key(int key, char *text, struct argp_state *state)
{
	struct parsing *parsing = state->input;

	for (size_t i = 0; i < parsing->usage->flag_count; i++) {
		const struct flag *flag = &parsing->usage->flags[i];
		struct error err = { 0 };

		if (key != key_of(parsing->usage, i))
			continue;
		if (flag->parse(text, &err, flag->value))
			exit(flags_refuse(state->name, "--%s '%s': %s", flag->name, text ?: "",
					  err.message));
		parsing->given[i] = true;
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}

/* A variable also yields to another flag with the same value: HANGDX_FORMAT to --json. */
static bool is_given(const struct parsing *parsing, const void *value)
{
	for (size_t i = 0; i < parsing->usage->flag_count; i++) {
		if (parsing->given[i] && parsing->usage->flags[i].value == value)
			return true;
	}
	return false;
}

static void parse_variables(const struct parsing *parsing, const char *command)
{
	for_each_item(flag, parsing->usage->flags, parsing->usage->flag_count) {
		const char *text = flag->variable ? getenv(flag->variable) : NULL;
		struct error err = { 0 };

		if (text && *text && !is_given(parsing, flag->value) &&
		    flag->parse(text, &err, flag->value))
			exit(flags_refuse(command, "%s='%s': %s", flag->variable, text,
					  err.message));
	}
}

int flags_parse(const struct usage *usage, int argc, char **argv)
{
	struct argp_option options[FLAGS_MAX + 1] = { 0 };
	char helps[FLAGS_MAX][ERROR_TEXT_MAX], doc[HELP_MAX];
	struct parsing parsing = { .usage = usage };
	int first;

	assert(usage->flag_count <= FLAGS_MAX);
	if (diversion.describe) {
		diversion.describe(usage, diversion.context);
		exit(fflush(stdout) ? EXIT_CODE_FAILED : EXIT_CODE_OK);
	}
	for (size_t i = 0; i < usage->flag_count; i++) {
		const struct flag *flag = &usage->flags[i];

		snprintf(helps[i], sizeof(helps[i]), "%s%s%s%s", flag->help ?: "",
			 flag->variable ? " [$" : "", flag->variable ?: "",
			 flag->variable ? "]" : "");
		options[i] = (struct argp_option){ .name = flag->name,
						   .key = flag->name ? key_of(usage, i) : 0,
						   .arg = flag->argument,
						   .flags = flag->help ? 0 : OPTION_HIDDEN,
						   .doc = helps[i] };
	}
	snprintf(doc, sizeof(doc), "%s\vExamples:\n%s", usage->summary, usage->examples);
	argp_err_exit_status = EXIT_CODE_USAGE;
	argp_program_version = "hangdx " HANGDX_VERSION;
	argp_parse(&(struct argp){ options, parse_key, usage->operands, doc, NULL, NULL, NULL },
		   argc, argv, usage->has_command ? ARGP_IN_ORDER : 0, &first, &parsing);

	if (argc - first < usage->operands_min)
		exit(flags_refuse(argv[0], "expected %s", usage->operands));
	if (argc - first > usage->operands_max)
		exit(flags_refuse(argv[0], "unexpected argument '%s'",
				  argv[first + usage->operands_max]));
	parse_variables(&parsing, argv[0]);
	return first;
}

int flag_switch(const char *text _unused_, struct error *err _unused_, void *value)
{
	*(bool *)value = true;
	return 0;
}

int flag_text(const char *text, struct error *err, void *value)
{
	if (!*text)
		return error_say(err, -EINVAL, "it is empty");
	*(const char **)value = text;
	return 0;
}

int flag_pid(const char *text, struct error *err, void *value)
{
	uint64_t pid;

	if (text_to_number(text, INT_MAX, &pid) || !pid)
		return error_say(err, -EINVAL, "expected one process ID, such as 14603");
	*(uint32_t *)value = pid;
	return 0;
}

int flag_user(const char *text, struct error *err, void *value)
{
	const struct passwd *user = NULL;
	uint64_t uid;

	if (text_to_number(text, UINT32_MAX - 1, &uid) && !(user = getpwnam(text)))
		return error_say(err, -EINVAL, "expected the name or the ID of a user");
	*(uint32_t *)value = user ? user->pw_uid : uid;
	return 0;
}

int flag_duration(const char *text, struct error *err, void *value)
{
	static const struct {
		const char *name;
		double seconds;
	} units[] = { { "", 1 },   { "ms", 1e-3 }, { "s", 1 },
		      { "m", 60 }, { "min", 60 },  { "h", 3600 } };
	char *rest;
	double count = strtod(text, &rest);

	if (rest != text && (isdigit((unsigned char)*text) || *text == '.') &&
	    !strpbrk(text, "xX")) {
		rest += strspn(rest, " ");
		for_each_item(unit, units, ARRAY_SIZE(units)) {
			if (!text_equal(rest, unit->name))
				continue;
			if (count * unit->seconds > FLAG_DURATION_MAX_S)
				return error_say(err, -ERANGE, "that is over a week");
			*(int64_t *)value = llround(count * unit->seconds * NS_PER_S);
			return 0;
		}
	}
	return error_say(err, -EINVAL, "expected a time, such as 5, 2.5s, 500ms or 10m");
}
