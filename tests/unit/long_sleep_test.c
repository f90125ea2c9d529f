// SPDX-License-Identifier: MIT
/* A snapshot that ends early has to say what the whole look would have said. */
#include <glob.h>
#include <sys/param.h>

#include "coordinator/analysis/thresholds.h"
#include "protocol/capture_file.h"
#include "tests/unit/trial.h"

#define FUTURE "result@/lib/python3.12/concurrent/futures/_base.py:9 save@train.py:30"
#define SLEEPING "clock_nanosleep@libc.so.6 await_file@train.py:12"
#define LOADER_LOOP "_worker_loop@/site-packages/torch/utils/data/_utils/worker.py:9"
#define IDLE_WORKER "poll@libc.so.6 get@/lib/python3.12/multiprocessing/queues.py:9 " LOADER_LOOP
#define FETCHING_WORKER \
	"poll@libc.so.6 fetch@/site-packages/torch/utils/data/_utils/fetch.py:9 " LOADER_LOOP
#define ROUND_AFTER_A_SECOND 4
#define QUICK_SHARE 5 /* at least one in so many of the aged stalls ends after two rounds */

static const struct thread_wait reading = { .kind = WAIT_FILE, .verb = "reading", .object = "/a" };
static const struct thread_wait sleeping = { .kind = WAIT_SLEEP, .timed = true };

/* The verdict on the first @rounds of the job. */
static struct verdict *judge_rounds(uint32_t rounds)
{
	_cleanup_(freep) struct process *processes = calloc(job->process_count, sizeof(*processes));
	struct capture cut = *job;

	require(processes);
	cut.processes = memcpy(processes, job->processes, job->process_count * sizeof(*processes));
	for_each_item(process, processes, job->process_count)
		while (process->sample_count &&
		       process->samples[process->sample_count - 1].round >= rounds)
			process->sample_count--;
	return sketch_judge(&cut);
}

static void assert_same(const char *name, struct verdict *early, struct verdict *whole)
{
	bool is_same = early->status == whole->status && early->cause == whole->cause &&
		       early->confidence == whole->confidence &&
		       early->shows_work == whole->shows_work &&
		       (llabs(early->patience_ns - whole->patience_ns) < NS_PER_S ||
			early->window_ns >= STEADY_LONG_WINDOW_NS) &&
		       early->finding_count == whole->finding_count &&
		       !strcmp(sketch_culprits(early), sketch_culprits(whole));

	for (uint32_t i = 0; is_same && i < whole->finding_count; i++)
		is_same = early->findings[i].evidence_count == whole->findings[i].evidence_count;
	if (!is_same)
		fail_msg("%s, after %u rounds: %s\nin the end: %s", name, early->round_count,
			 early->summary, whole->summary);
}

/* Return: after how many rounds the hub would stop. */
static uint32_t check_first_sure_verdict(const char *name)
{
	_cleanup_(verdict_destroyp) struct verdict *whole = sketch_judge(job);

	for (uint32_t rounds = 1; rounds < whole->round_count; rounds++) {
		_cleanup_(verdict_destroyp) struct verdict *early = judge_rounds(rounds);

		if (early->is_sure) {
			assert_same(name, early, whole);
			return rounds;
		}
	}
	return whole->round_count;
}

/* As if the look had begun @by_ns later. A thread that woke during it has kept on waking. */
static void delay_look(int64_t by_ns)
{
	for_each_item(process, job->processes, job->process_count) {
		const struct sample *last = &process->samples[MAX(process->sample_count, 1) - 1];

		for_each_item(sample, process->samples, process->sample_count) {
			for_each_item(thread, sample->threads, sample->thread_count) {
				const struct thread *then = sample_thread(last, thread->tid);

				if (thread->last_run_ns && thread->last_run_ns <= sample->time_ns &&
				    (!then || then->last_run_ns >= job->info.start_ns))
					thread->last_run_ns += by_ns;
			}
			sample->time_ns += by_ns;
		}
	}
	job->info.start_ns += by_ns;
}

/* Most were recorded in a stall's first seconds, so each stall is also looked at later. */
TEST(test_each_recorded_capture_says_the_same_where_the_hub_would_stop)
{
	static const int64_t delays_s[] = { 20, 300 };
	uint32_t aged_count = 0, quick_count = 0;
	glob_t paths;

	require(glob("tests/corpus/captures/*.hdx", 0, NULL, &paths) == 0);
	for_each_item(path, paths.gl_pathv, paths.gl_pathc) {
		struct error err = { 0 };

		require(capture_file_load(*path, &err, &job) == 0);
		check_first_sure_verdict(*path);
		verdict = sketch_judge(job);

		bool stands_still =
			verdict->status == VERDICT_STALLED || verdict->status == VERDICT_HUNG;

		for (size_t i = 0; stands_still && i < ARRAY_SIZE(delays_s); i++) {
			delay_look(delays_s[i] * NS_PER_S);
			aged_count++;
			quick_count += check_first_sure_verdict(*path) == 2;
		}
		clean_up(NULL);
	}
	globfree(&paths);
	assert_true(quick_count > aged_count / QUICK_SHARE);
}

/* A watch leaves its periodic snapshot out if two rounds, a second apart, show that all move. */
TEST(test_two_rounds_never_show_that_all_ranks_of_a_recorded_stall_move)
{
	uint32_t moving_count = 0;
	glob_t paths;

	require(glob("tests/corpus/captures/*.hdx", 0, NULL, &paths) == 0);
	for_each_item(path, paths.gl_pathv, paths.gl_pathc) {
		struct error err = { 0 };

		require(capture_file_load(*path, &err, &job) == 0);
		verdict = sketch_judge(job);

		bool moves = verdict->status == VERDICT_HEALTHY || verdict->status == VERDICT_SLOW;

		verdict_destroy(verdict);
		for_each_item(process, job->processes, job->process_count) {
			uint32_t count = MIN(process->sample_count, ROUND_AFTER_A_SECOND + 1);

			if (count > 2)
				process->samples[1] = process->samples[count - 1];
			process->sample_count = MIN(count, 2);
		}
		verdict = sketch_judge(job);
		if (verdict->all_move && !moves)
			fail_msg("%s: %s", *path, verdict->summary);
		moving_count += verdict->all_move;
		clean_up(NULL);
	}
	globfree(&paths);
	assert_true(moving_count > 0);
}

/* Rank 3 is @culprit, and the others have waited for it for 47 s. Two rounds span 0.6 s. */
static bool is_sure_at_once(struct sketched culprit)
{
	clean_up(NULL);
	start_with_waiters(3);
	job->info.patience.base_ns = PATIENCE_NS;
	culprit.rank = 3;
	culprit.recorder = paused_in(NULL);
	add(culprit);
	verdict = judge_rounds(2);
	assert_true(verdict->window_ns < STEADY_WINDOW_NS);
	assert_string_equal(sketch_culprits(verdict), "3");
	return verdict->is_sure;
}

TEST(test_a_culprit_that_has_slept_through_the_stall_needs_two_rounds)
{
	assert_true(is_sure_at_once(
		(struct sketched){ .stack = READING, .wait = reading, .asleep_s = 47 }));
	assert_true(is_sure_at_once(
		(struct sketched){ .stack = SLEEPING, .wait = sleeping, .asleep_s = 47 }));
	assert_true(is_sure_at_once((struct sketched){
		.stack = FUTURE, .asleep_s = 47, .second_stack = "worker@libgomp.so.1" }));
}

TEST(test_a_culprit_that_may_work_now_and_then_gets_the_whole_look)
{
	assert_false(is_sure_at_once((struct sketched){ .stack = READING, .wait = reading }));
	assert_false(is_sure_at_once(
		(struct sketched){ .stack = READING, .wait = reading, .asleep_s = 6 }));
	assert_false(is_sure_at_once(
		(struct sketched){ .stack = SLEEPING, .wait = sleeping, .asleep_s = 25 }));
	assert_false(is_sure_at_once((struct sketched){
		.stack = FUTURE, .asleep_s = 47, .second_stack = "download@hf_transfer.abi3.so" }));
}

TEST(test_a_child_that_has_run_or_an_answer_that_is_due_keeps_the_look_going)
{
	const struct sketched culprit = { .stack = FUTURE, .asleep_s = 47 };

	assert_true(is_sure_at_once(culprit));
	job->processes[3].samples[1].awaits_answer = true;
	assert_int_equal(check_first_sure_verdict("an answer"), 3);

	assert_true(is_sure_at_once(culprit));
	add((struct sketched){
		.rank = 3, .child_pid = 77, .stack = SLEEPING, .wait = sleeping, .asleep_s = 12 });
	assert_int_equal(check_first_sure_verdict("a child"), 3);
}

/* Return: after how many rounds the hub would stop, if a sleeping culprit has such a worker. */
static uint32_t count_rounds_with_worker(const char *stack, bool is_timed)
{
	assert_true(is_sure_at_once(
		(struct sketched){ .stack = SLEEPING, .wait = sleeping, .asleep_s = 47 }));
	add((struct sketched){ .rank = 3,
			       .child_pid = 77,
			       .stack = stack,
			       .wait = { .kind = WAIT_PIPE, .verb = "reading", .timed = is_timed },
			       .asleep_s = 6 });
	return check_first_sure_verdict(stack);
}

TEST(test_a_loader_worker_that_polls_its_pipe_for_a_task_does_not_keep_the_look_going)
{
	assert_int_equal(count_rounds_with_worker(IDLE_WORKER, true), 2);
	assert_true(count_rounds_with_worker(FETCHING_WORKER, true) > 2);
	/* With no timeout, only data can have woken it. */
	assert_true(count_rounds_with_worker(IDLE_WORKER, false) > 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_each_recorded_capture_says_the_same_where_the_hub_would_stop),
		CASE(test_two_rounds_never_show_that_all_ranks_of_a_recorded_stall_move),
		CASE(test_a_culprit_that_has_slept_through_the_stall_needs_two_rounds),
		CASE(test_a_culprit_that_may_work_now_and_then_gets_the_whole_look),
		CASE(test_a_child_that_has_run_or_an_answer_that_is_due_keeps_the_look_going),
		CASE(test_a_loader_worker_that_polls_its_pipe_for_a_task_does_not_keep_the_look_going),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
