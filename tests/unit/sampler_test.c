// SPDX-License-Identifier: MIT
#include "node/agent/workers/sampler.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/file.h"
#include "tests/unit/unit.h"

#define ENDED_COUNT 20
#define TRIES_MAX 600
#define TRY_REST_US 50000

static size_t count_descriptors(void)
{
	_cleanup_(closedirp) DIR *folder = opendir("/proc/self/fd");
	size_t count = 0;

	while (folder && readdir(folder))
		count++;
	return count;
}

static void sample_a_process_that_then_ends(struct sampler *sampler)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(MESSAGE_DECODED_MAX);
	_cleanup_(dictionary_deinit) struct dictionary stacks = DICTIONARY_INIT(1 << 20);
	struct sample sample;
	pid_t pid = fork();

	if (!pid)
		_exit(pause());
	assert_true(pid > 0);
	sampler_take(sampler, &(struct task){ .pid = pid, .uid = ANY_USER, .quick = true }, &arena,
		     &stacks, &sample);
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	assert_int_equal(sample.status, SAMPLE_READ);
}

TEST(test_nothing_is_kept_of_processes_that_have_ended)
{
	_cleanup_(sampler_destroyp) struct sampler *sampler = NULL;

	assert_int_equal(sampler_create(NULL, NULL, &sampler), 0);
	sample_a_process_that_then_ends(sampler);

	size_t with_one = count_descriptors();

	for (int i = 0; i < ENDED_COUNT; i++)
		sample_a_process_that_then_ends(sampler);
	for (int i = 0; i < TRIES_MAX && count_descriptors() > with_one; i++) {
		usleep(TRY_REST_US);
		sample_a_process_that_then_ends(sampler);
	}
	assert_int_equal(count_descriptors(), with_one);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_nothing_is_kept_of_processes_that_have_ended),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
