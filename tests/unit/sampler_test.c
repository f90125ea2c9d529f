// SPDX-License-Identifier: MIT
#include "node/agent/workers/sampler.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/file.h"
#include "node/process/procfs.h"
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

static __attribute__((noinline)) void wait_again(sem_t *gate)
{
	for (;;)
		sem_wait(gate);
}

static void *wait_twice(void *gate)
{
	sem_wait(gate);
	wait_again(gate);
	return NULL;
}

struct sampled {
	struct arena arena;
	struct dictionary stacks;
	struct sample sample;
};

static void sampled_deinit(struct sampled *sampled)
{
	dictionary_deinit(&sampled->stacks);
	arena_deinit(&sampled->arena);
}

/* Sample until the second thread sleeps in @function. Return: that thread. */
static const struct thread *sample_in(struct sampler *sampler, struct task task,
				      const char *function, struct sampled *ret)
{
	for (int i = 0; i < TRIES_MAX; i++, usleep(TRY_REST_US)) {
		sampled_deinit(ret);
		*ret = (struct sampled){ .arena = ARENA_INIT(MESSAGE_DECODED_MAX),
					 .stacks = DICTIONARY_INIT(1 << 20) };
		sampler_take(sampler, &task, &ret->arena, &ret->stacks, &ret->sample);

		const struct thread *thread = &ret->sample.threads[ret->sample.thread_count - 1];
		const struct stack *stack =
			dictionary_stack(&ret->stacks, thread->activity->stack_id);

		for (uint32_t at = 0; stack && at < stack->frame_count; at++)
			if (thread->activity->wait.kind == WAIT_FUTEX &&
			    !strcmp(stack->frames[at].function, function))
				return thread;
	}
	fail_msg("no thread sleeps in %s", function);
	abort();
}

TEST(test_a_routine_sample_has_each_thread_as_a_full_one_does)
{
	_cleanup_(sampler_destroyp) struct sampler *sampler = NULL;
	_cleanup_(sampled_deinit) struct sampled routine = { 0 }, full = { 0 };
	sem_t *gate = mmap(NULL, sizeof(*gate), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			   -1, 0);

	require(gate != MAP_FAILED && sem_init(gate, true, 0) == 0);

	pid_t pid = fork();

	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		_exit(pthread_create(&(pthread_t){ 0 }, NULL, wait_twice, gate) ?: pause());
	}

	_cleanup_(closep) int proc_fd = procfs_open(pid);
	struct procfs_stat stat;

	require(procfs_read_stat(proc_fd, 0, &stat) == 0 && !sampler_create(NULL, NULL, &sampler));

	struct task task = { .pid = pid,
			     .start_ticks = stat.start_ticks,
			     .uid = ANY_USER,
			     .backend = BACKEND_PROC,
			     .omits_job_text = true };
	struct task routine_task = task;

	routine_task.is_routine = true;
	for (int turn = 0; turn < 2; turn++, sem_post(gate)) {
		const char *function = turn ? "wait_again" : "wait_twice";

		sample_in(sampler, routine_task, function, &routine);

		const struct thread *again = sample_in(sampler, routine_task, function, &routine);
		const struct thread *read = sample_in(sampler, task, function, &full);

		assert_int_equal(again->activity->stack_id, read->activity->stack_id);
		assert_int_equal(again->activity->wait.address, read->activity->wait.address);
		assert_string_equal(again->activity->name, read->activity->name);
		assert_int_equal(again->switches, read->switches);
		assert_int_equal(again->unwinder, read->unwinder);
	}
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	munmap(gate, sizeof(*gate));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_nothing_is_kept_of_processes_that_have_ended),
		cmocka_unit_test(test_a_routine_sample_has_each_thread_as_a_full_one_does),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
