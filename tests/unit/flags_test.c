// SPDX-License-Identifier: MIT
#include "base/flags.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "tests/unit/unit.h"

#define WORDS(...) ((char *[]){ "hangdx try", __VA_ARGS__, NULL })

static struct {
	const char *job;
	int64_t timeout_ns;
	uint32_t pid;
	bool quiet;
} given;

static const struct flag flags[] = {
	{ "job", 0, "JOB", "The job", flag_text, (void *)&given.job, "HANGDX_TRY_JOB" },
	{ "id", 0, "JOB", NULL, flag_text, (void *)&given.job, NULL },
	{ "timeout", 't', "TIME", "How long", flag_duration, &given.timeout_ns, "HANGDX_TRY_TIME" },
	{ "pid", 'p', "PID", "The process", flag_pid, &given.pid, NULL },
	{ "quiet", 'q', NULL, "Say less", flag_switch, &given.quiet, NULL },
};

static int parse(char **words)
{
	static const struct usage usage = { .summary = "Try things.",
					    .examples = "  hangdx try it",
					    .operands = "PATH",
					    .operands_min = 1,
					    .operands_max = 1,
					    .flags = flags,
					    .flag_count = ARRAY_SIZE(flags) };
	int count = 0;

	while (words[count])
		count++;
	memset(&given, 0, sizeof(given));
	return flags_parse(&usage, count, words);
}

/* Parse in a child, which must exit with @code. Return: what it printed. */
static const char *parse_to_exit(char **words, int code)
{
	static char printed[4096];
	_cleanup_(closep) int fd = memfd_create("printed", 0);
	int status = 0;

	require(fd >= 0 && fflush(NULL) == 0);
	pid_t child = fork();
	if (!child) {
		dup2(fd, STDOUT_FILENO);
		dup2(fd, STDERR_FILENO);
		parse(words);
		_exit(EXIT_CODE_FAILED);
	}
	require(waitpid(child, &status, 0) == child && WIFEXITED(status));
	assert_int_equal(WEXITSTATUS(status), code);
	memset(printed, 0, sizeof(printed));
	assert_true(pread(fd, printed, sizeof(printed) - 1, 0) > 0);
	return printed;
}

static void assert_refused(char **words, const char *reason)
{
	const char *printed = parse_to_exit(words, EXIT_CODE_USAGE);

	assert_contains(printed, reason);
}

TEST(test_flags_may_come_before_or_after_the_operand)
{
	char **words = WORDS("-qp", "12", "path", "--job=a", "--timeout", "2s");

	assert_string_equal(words[parse(words)], "path");
	assert_string_equal(given.job, "a");
	assert_true(given.quiet && given.pid == 12 && given.timeout_ns == 2 * NS_PER_S);
}

TEST(test_a_variable_yields_to_any_flag_for_its_value)
{
	setenv("HANGDX_TRY_JOB", "variable", 1);
	parse(WORDS("path"));
	assert_string_equal(given.job, "variable");
	parse(WORDS("path", "--id=flag"));
	assert_string_equal(given.job, "flag");
	setenv("HANGDX_TRY_JOB", "", 1);
	parse(WORDS("path"));
	assert_null(given.job);
}

TEST(test_wrong_usage_names_its_cause)
{
	assert_refused(WORDS("-q"), "expected PATH");
	assert_refused(WORDS("a", "b"), "unexpected argument 'b'");
	assert_refused(WORDS("a", "--nope"), "--nope");
	assert_refused(WORDS("a", "--job="), "--job '': it is empty");
	assert_refused(WORDS("a", "--pid=0"), "--pid '0': expected one process ID");
	assert_refused(WORDS("a", "--pid=2147483648"), "expected one process ID");
	assert_refused(WORDS("a", "--pid=\x1b[2J"), "'\\x1b[2J'");
	setenv("HANGDX_TRY_TIME", "soon", 1);
	assert_refused(WORDS("a"), "HANGDX_TRY_TIME='soon': expected a time");
	unsetenv("HANGDX_TRY_TIME");
}

TEST(test_help_shows_variables_and_examples_but_no_hidden_flag)
{
	const char *help = parse_to_exit(WORDS("--help"), EXIT_CODE_OK);

	assert_contains(help, "The job [$HANGDX_TRY_JOB]");
	assert_contains(help, "hangdx try it");
	assert_null(strstr(help, "--id"));
}

TEST(test_durations_are_exact)
{
	static const struct {
		const char *text;
		int64_t ms;
	} times[] = { { "0", 0 },	  { "5", 5000 },	{ ".5s", 500 },
		      { "4.1s", 4100 },	  { "500 ms", 500 },	{ "10m", 600000 },
		      { "2min", 120000 }, { "168h", 604800000 } };
	int64_t value;

	for_each_item(time, times, ARRAY_SIZE(times)) {
		assert_int_equal(flag_duration(time->text, NULL, &value), 0);
		assert_int_equal(value, time->ms * 1000000);
	}
}

TEST(test_what_is_no_duration_is_refused)
{
	static const char *const texts[] = {
		"", ".", "s", "-1", "nan", "inf", "5x", "1,5", "0x10"
	};
	int64_t value;

	for_each_item(text, texts, ARRAY_SIZE(texts))
		assert_int_equal(flag_duration(*text, NULL, &value), -EINVAL);
	assert_int_equal(flag_duration("169h", NULL, &value), -ERANGE);
	assert_int_equal(flag_duration("1e999", NULL, &value), -ERANGE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_flags_may_come_before_or_after_the_operand),
		cmocka_unit_test(test_a_variable_yields_to_any_flag_for_its_value),
		cmocka_unit_test(test_wrong_usage_names_its_cause),
		cmocka_unit_test(test_help_shows_variables_and_examples_but_no_hidden_flag),
		cmocka_unit_test(test_durations_are_exact),
		cmocka_unit_test(test_what_is_no_duration_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
