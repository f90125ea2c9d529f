// SPDX-License-Identifier: MIT
/* When an exception, or a traceback in a log, makes a rank the culprit. */
#include "tests/unit/trial.h"

#define CLEANING_UP IN_TORCH("barrier") "train@train.py:30"
#define EXITING IN_TORCH("barrier") "end@train.py:40 Py_FinalizeEx@python3"
#define OWN_CODE "load@data.py:7 train@train.py:18"
#define TORCH "/site-packages/torch/"
#define IN_COLLECTIVE "all_reduce@" TORCH "distributed/distributed_c10d.py:9 train@train.py:20"
#define PRINTED(prefix, error)                               \
	prefix "Traceback (most recent call last):\n" prefix \
	       "  File \"train.py\", line 50, in <module>\n" prefix error "\n"

/* Rank 1 of two is in a barrier, and rank 0 is not. Only an exception can tell them apart. */
static void judge_pair(struct sketched second, const char *log)
{
	clean_up(NULL);
	job = sketch_job(2);
	add((struct sketched){
		.stack = WAITING, .recorder = paused_in("all_reduce"), .logs = { log } });
	second.rank = 1;
	second.stack = second.stack ?: CLEANING_UP;
	second.recorder = paused_in("barrier");
	second.logs[0] = log;
	add(second);
	verdict = sketch_judge(job);
	require(verdict->finding_count);
}

static void judge_handling(struct sketched_exception exception)
{
	judge_pair((struct sketched){ .exceptions = { exception } }, NULL);
}

static void expect_raised(void)
{
	assert_string_equal(verdict->findings->rule, "raised");
	assert_int_equal(verdict->cause, CAUSE_EXCEPTION);
	assert_string_equal(sketch_culprits(verdict), "1");
}

static void expect_no_odd_one(void)
{
	assert_string_equal(verdict->findings->rule, "cycle_members");
	assert_string_equal(sketch_culprits(verdict), "0-1");
}

TEST(test_a_rank_that_handles_an_exception_is_blamed)
{
	judge_handling((struct sketched_exception){ .type = "KeyError", .traceback = OWN_CODE });
	expect_raised();
	assert_contains(verdict->next_step, "data.py:7");
}

TEST(test_a_handler_among_equal_numbers_gives_low_confidence)
{
	judge_handling(
		(struct sketched_exception){ .type = "OSError", .traceback = "train@train.py:28" });
	assert_int_equal(verdict->confidence, CONFIDENCE_LOW);
}

TEST(test_a_handler_in_which_all_ranks_work_is_no_cause)
{
	const struct sketched_exception fallback = { .type = "ImportError", .traceback = OWN_CODE };

	job = sketch_job(2);
	add((struct sketched){ .stack = WAITING,
			       .recorder = paused_in("all_reduce"),
			       .exceptions = { fallback } });
	add((struct sketched){ .rank = 1, .stack = "take@train.py:9", .exceptions = { fallback } });
	verdict = sketch_judge(job);
	assert_string_equal(sketch_culprits(verdict), "1");
	assert_int_equal(verdict->cause, CAUSE_LOCK_WAIT);
}

TEST(test_a_rank_whose_python_still_runs_did_not_print_that_traceback)
{
	judge_pair((struct sketched){ .stack = EXITING }, PRINTED("", "ImportError: apex"));
	expect_no_odd_one();
}

TEST(test_an_exception_from_a_wait_blames_nobody)
{
	static const struct sketched_exception exceptions[] = {
		{ .type = "torch.distributed.DistBackendError", .traceback = OWN_CODE },
		{ .type = "RuntimeError", .traceback = IN_COLLECTIVE },
		{ .type = "RuntimeError",
		  .traceback = "_engine_run_backward@" TORCH "autograd/graph.py:9 " OWN_CODE },
		{ .type = "RuntimeError",
		  .traceback = "_pre_forward@" TORCH "nn/parallel/distributed.py:9 " OWN_CODE },
		{ .type = "RuntimeError",
		  .traceback = OWN_CODE,
		  .message = "[third_party/gloo/transport/tcp/buffer.cc:78] Timed out waiting" },
	};

	for_each_item(exception, &exceptions[0], ARRAY_SIZE(exceptions)) {
		judge_handling(*exception);
		expect_no_odd_one();
	}
}

TEST(test_running_out_of_memory_in_backward_is_the_ranks_own_fault)
{
	judge_handling((struct sketched_exception){ .type = "torch.OutOfMemoryError",
						    .traceback = "_engine_run_backward@" TORCH
								 "autograd/graph.py:9 " OWN_CODE });
	expect_raised();
}

TEST(test_an_exception_that_followed_from_a_wait_blames_nobody)
{
	judge_pair(
		(struct sketched){ .exceptions = { { .type = "StepFailed", .traceback = OWN_CODE },
						   { "RuntimeError", IN_COLLECTIVE, "",
						     EXCEPTION_EARLIER } } },
		NULL);
	expect_no_odd_one();
}

TEST(test_ordinary_exceptions_change_nothing)
{
	static const char *const types[] = { "_queue.Empty", "Empty", "StopIteration",
					     "SystemExit" };

	for_each_item(type, &types[0], ARRAY_SIZE(types)) {
		judge_handling((struct sketched_exception){ .type = *type, .traceback = OWN_CODE });
		expect_no_odd_one();
		assert_int_equal(verdict->cause, CAUSE_COLLECTIVE_MISMATCH);
	}
}

TEST(test_an_exit_stands_for_the_exception_that_led_to_it)
{
	judge_pair(
		(struct sketched){
			.exceptions = { { .type = "SystemExit", .traceback = "train@train.py:25" },
					{ "KeyError", OWN_CODE, "", EXCEPTION_EARLIER } } },
		NULL);
	expect_raised();
}

TEST(test_an_uncaught_exception_counts_only_while_the_rank_exits)
{
	struct sketched rank = { .exceptions = {
					 { "KeyError", OWN_CODE, "", EXCEPTION_UNCAUGHT } } };

	judge_pair(rank, NULL);
	expect_no_odd_one();
	rank.stack = EXITING;
	judge_pair(rank, NULL);
	expect_raised();
}

TEST(test_a_rank_that_exits_after_its_traceback_is_blamed)
{
	judge_pair((struct sketched){ .stack = EXITING }, PRINTED("[rank1]: ", "KeyError: 1"));
	expect_raised();
}

TEST(test_the_traceback_of_another_rank_blames_nobody)
{
	judge_pair((struct sketched){ .stack = EXITING }, PRINTED("[rank0]: ", "KeyError: 1"));
	expect_no_odd_one();
	assert_int_equal(verdict->cause, CAUSE_COLLECTIVE_MISMATCH);
}

TEST(test_a_printed_timeout_blames_nobody)
{
	judge_pair((struct sketched){ .stack = EXITING },
		   PRINTED("[rank1]: ", "torch.distributed.DistStoreError: wait timeout"));
	expect_no_odd_one();
}

static bool is_quoted(const char *text)
{
	for_each_item(line, verdict->findings->evidence, verdict->findings->evidence_count)
		for_each_item(quote, &line->quotes[0], line->quote_count)
			if (strstr(*quote, text))
				return true;
	return false;
}

/* Rank 2 of three has exited. Each of the others has a log of its own, and @shared. */
static void judge_exited(const char *shared, size_t index)
{
	clean_up(NULL);
	job = sketch_job(3);
	for (uint32_t rank = 0; rank < 2; rank++) {
		struct sketched waiter = { .rank = rank,
					   .stack = WAITING,
					   .recorder = paused_in("all_reduce") };

		waiter.logs[index] = shared;
		waiter.logs[!index] = rank ? "private to the second" : "private to the first";
		add(waiter);
	}
	expect(VERDICT_HUNG, "rank_exited", "2");
}

TEST(test_an_exited_rank_gets_its_lines_from_the_shared_log_alone)
{
	for (size_t index = 0; index < EXCERPT_LOGS_MAX; index++) {
		judge_exited("[rank2]: no data left\n[rank0]: waiting\n", index);
		assert_true(is_quoted("no data left"));
		assert_false(is_quoted("waiting"));
		assert_false(is_quoted("private"));
	}
}

TEST(test_an_exited_rank_gets_its_traceback_from_the_shared_log)
{
	judge_exited(PRINTED("[rank2]: ", "KeyError: 1"), 0);
	assert_true(is_quoted("KeyError: 1"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_a_rank_that_handles_an_exception_is_blamed),
		CASE(test_a_handler_among_equal_numbers_gives_low_confidence),
		CASE(test_a_handler_in_which_all_ranks_work_is_no_cause),
		CASE(test_a_rank_whose_python_still_runs_did_not_print_that_traceback),
		CASE(test_an_exception_from_a_wait_blames_nobody),
		CASE(test_running_out_of_memory_in_backward_is_the_ranks_own_fault),
		CASE(test_an_exception_that_followed_from_a_wait_blames_nobody),
		CASE(test_ordinary_exceptions_change_nothing),
		CASE(test_an_exit_stands_for_the_exception_that_led_to_it),
		CASE(test_an_uncaught_exception_counts_only_while_the_rank_exits),
		CASE(test_a_rank_that_exits_after_its_traceback_is_blamed),
		CASE(test_the_traceback_of_another_rank_blames_nobody),
		CASE(test_a_printed_timeout_blames_nobody),
		CASE(test_an_exited_rank_gets_its_lines_from_the_shared_log_alone),
		CASE(test_an_exited_rank_gets_its_traceback_from_the_shared_log),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
