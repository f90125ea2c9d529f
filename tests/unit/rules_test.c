// SPDX-License-Identifier: MIT
/* Every row of rules.inc has to decide a capture: one of the corpus, or one that is sketched here.
 */
#include <glob.h>
#include <sys/mman.h>

#include "base/file.h"
#include "coordinator/analysis/blame/blame.h"
#include "coordinator/job_files/job_files.h"
#include "protocol/capture_file.h"
#include "tests/unit/sketch.h"

#define RANKS 4
#define SYNCING "cuStreamSynchronize@libcuda.so.1 train@train.py:20"
#define SLEEPING "nanosleep@libc.so.6 await_file@train.py:7"

static bool has_decided[RULE_COUNT];

/* It takes @job. Return: the rule of its first finding. */
static const char *judge(struct capture *job)
{
	struct verdict *verdict = sketch_judge(job);
	const char *first = verdict->finding_count ? verdict->findings->rule : "";

	for_each_item(finding, verdict->findings, verdict->finding_count)
		for (enum blame_rule rule = RULE_NONE; rule < RULE_COUNT; rule++)
			has_decided[rule] |= !strcmp(finding->rule, blame_rule_name(rule));
	verdict_destroy(verdict);
	capture_destroy(job);
	return first;
}

static struct recorder *stalled_in(struct capture *job, const char *backend, const char *name)
{
	struct recorder *recorder = sketch_recorder(job, 47, 0.9);
	struct comm_group *world = sketch_group(job, recorder, "0", 10);

	world->backend = backend;
	if (name)
		sketch_issue(job, recorder, world, name);
	return recorder;
}

static struct sketched in_barrier(struct capture *job, uint32_t rank)
{
	return (struct sketched){ .rank = rank,
				  .stack = IN_TORCH("barrier") "train@train.py:9",
				  .recorder = stalled_in(job, "gloo", "barrier") };
}

TEST(test_a_lost_gpu_is_blamed_before_the_operation_that_it_stops)
{
	struct capture *job = sketch_job(RANKS);
	struct gpu_state lost = { .devices = &(struct gpu_device){ .trouble = "GPU is lost" },
				  .device_count = 1 };

	for (uint32_t rank = 0; rank < RANKS; rank++)
		sketch_process(job, (struct sketched){
					    .rank = rank,
					    .stack = SYNCING,
					    .gpu = rank == 2 ? &lost : NULL,
					    .recorder = stalled_in(job, "nccl", "all_reduce") });
	assert_string_equal(judge(job), "gpu_fault");
}

TEST(test_a_link_that_is_ready_at_both_ends_has_stopped)
{
	struct capture *job = sketch_job(2);
	struct pending_operation running = { "ncclAllReduce", "", 11, .started_ns = 1 };

	for (uint32_t rank = 0; rank < 2; rank++) {
		struct communicator_progress own = {
			.hash = 1,
			.collectives = 11,
			.operations = &running,
			.operation_count = 1,
			.links = &(struct waiting_link){ 1, !rank, .is_send = rank },
			.link_count = 1,
			.rank = rank,
			.size = 2,
		};

		sketch_process(
			job, (struct sketched){
				     .rank = rank,
				     .stack = SYNCING,
				     .progress = &(struct gpu_progress){ .communicators = &own,
									 .communicator_count = 1 },
				     .recorder = stalled_in(job, "nccl", "all_reduce") });
	}
	assert_string_equal(judge(job), "stopped_link");
}

TEST(test_a_rank_whose_thread_is_elsewhere_answers_for_a_cycle)
{
	struct capture *job = sketch_job(2);

	sketch_process(job, in_barrier(job, 0));
	sketch_process(job, (struct sketched){ .rank = 1,
					       .stack = SLEEPING,
					       .wait.kind = WAIT_SLEEP,
					       .recorder = stalled_in(job, "gloo", "all_reduce") });
	assert_string_equal(judge(job), "held_elsewhere");
}

TEST(test_the_only_rank_in_a_collective_is_blamed_if_the_rest_idle_together)
{
	struct capture *job = sketch_job(RANKS);

	sketch_process(job, in_barrier(job, 0));
	for (uint32_t rank = 1; rank < RANKS; rank++)
		sketch_process(job, (struct sketched){ .rank = rank,
						       .stack = SLEEPING,
						       .wait.kind = WAIT_SLEEP,
						       .recorder = stalled_in(job, "gloo", NULL) });
	assert_string_equal(judge(job), "lone_waiter");
}

TEST(test_a_rank_on_a_silent_host_is_only_a_suspect)
{
	struct capture *job = sketch_job(2);

	sketch_process(job, in_barrier(job, 0));
	sketch_silent_host(job, 1);
	assert_string_equal(judge(job), "unseen");
}

TEST(test_ranks_with_nothing_to_do_wait_for_their_driver)
{
	struct capture *job = sketch_job(1);

	sketch_process(job, (struct sketched){ .stack = "next_command@serve.py:9",
					       .wait.kind = WAIT_POLL });
	sketch_process(job, (struct sketched){ .rank = 1, .is_driver = true, .stack = SLEEPING });
	assert_string_equal(judge(job), "no_commands");
}

#define DEQUEUE "dequeue@/site-packages/vllm/distributed/device_communicators/shm_broadcast.py:9"

TEST(test_a_blocked_worker_is_blamed_while_its_driver_waits_for_results)
{
	struct capture *job = sketch_job(2);

	sketch_process(job, (struct sketched){ .stack = DEQUEUE, .wait.kind = WAIT_POLL });
	sketch_process(job, (struct sketched){ .rank = 1,
					       .stack = "load_adapter@serve.py:9",
					       .wait.kind = WAIT_FILE });
	sketch_process(job, (struct sketched){ .rank = 2, .is_driver = true, .stack = DEQUEUE });
	assert_string_equal(judge(job), "unfinished_command");
}

static const char *judge_reader_of(struct sketched writer)
{
	struct capture *job = sketch_job(2);

	writer.rank = 1;
	sketch_process(job, (struct sketched){
				    .stack = "next_batch@train.py:9",
				    .wait = { .kind = WAIT_PIPE, .holder_pid = sketch_pid(1) } });
	sketch_process(job, writer);
	return judge(job);
}

TEST(test_the_rank_at_the_other_end_of_a_pipe_is_blamed_unless_it_works_or_awaits_input)
{
	assert_string_equal(
		judge_reader_of((struct sketched){ .stack = SLEEPING, .wait.kind = WAIT_SLEEP }),
		"other_end");
	assert_string_not_equal(judge_reader_of((struct sketched){ .stack = "encode@train.py:4",
								   .state = THREAD_RUNNING }),
				"other_end");
	assert_string_not_equal(judge_reader_of((struct sketched){ .stack = "serve@train.py:4",
								   .wait.kind = WAIT_POLL }),
				"other_end");
}

static const char *judge_log(const char *text)
{
	_cleanup_(closep) int fd = memfd_create("log", MFD_CLOEXEC);
	struct error err = { 0 };
	struct capture *job;
	char path[32];

	snprintf(path, sizeof(path), "/dev/fd/%d", fd);
	require(file_write_all(fd, text, strlen(text)) == 0);
	require(job_files_load(&(const char *){ path }, 1, &err, &job) == 0);
	return judge(job);
}

#define SPIED(pid, state, frame)                                                                \
	"Process " pid ": python\nPython v3.12.3\nThread " pid " (" state "): \"MainThread\"\n" \
	"    " frame "\n    <module> (train.py:30)\n"

TEST(test_a_dead_jobs_files_have_rules_of_their_own)
{
	assert_string_equal(judge_log("[rank1]: NVRM: Xid (PCI:0000:3b:00): 79, pid=7, lost\n"),
			    "logged_xid");
	assert_string_equal(judge_log("[rank1]: Traceback (most recent call last):\n"
				      "[rank1]:   File \"train.py\", line 3, in <module>\n"
				      "[rank1]: KeyError: 'label'\n"),
			    "first_failure");
	assert_string_equal(judge_log("Missing ranks:\n3: [allreduce.loss]\n"), "reported");
	assert_string_equal(judge_log(SPIED("11", "active", "step (train.py:9)")
					      SPIED("12", "idle", "load (train.py:4)") SPIED(
						      "13", "active", "step (train.py:9)")
						      SPIED("14", "active", "step (train.py:9)")),
			    "odd_stack");
}

/* It runs last, and counts the sketches above. */
TEST(test_every_rule_decides_some_capture)
{
	glob_t paths;

	require(glob("tests/corpus/captures/*.hdx", 0, NULL, &paths) == 0);
	for_each_item(path, paths.gl_pathv, paths.gl_pathc) {
		struct error err = { 0 };
		struct capture *job;

		require(capture_file_load(*path, &err, &job) == 0);
		judge(job);
	}
	globfree(&paths);
	for (enum blame_rule rule = RULE_NONE + 1; rule < RULE_COUNT; rule++)
		if (!has_decided[rule])
			fail_msg("the rule %s decides no capture: add one, or delete the rule",
				 blame_rule_name(rule));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_lost_gpu_is_blamed_before_the_operation_that_it_stops),
		cmocka_unit_test(test_a_link_that_is_ready_at_both_ends_has_stopped),
		cmocka_unit_test(test_a_rank_whose_thread_is_elsewhere_answers_for_a_cycle),
		cmocka_unit_test(
			test_the_only_rank_in_a_collective_is_blamed_if_the_rest_idle_together),
		cmocka_unit_test(test_a_rank_on_a_silent_host_is_only_a_suspect),
		cmocka_unit_test(test_ranks_with_nothing_to_do_wait_for_their_driver),
		cmocka_unit_test(
			test_a_blocked_worker_is_blamed_while_its_driver_waits_for_results),
		cmocka_unit_test(
			test_the_rank_at_the_other_end_of_a_pipe_is_blamed_unless_it_works_or_awaits_input),
		cmocka_unit_test(test_a_dead_jobs_files_have_rules_of_their_own),
		cmocka_unit_test(test_every_rule_decides_some_capture),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
