// SPDX-License-Identifier: MIT
/* What the steps on links, and NCCL's progress counters, say that a GPU has begun. */
#include "tests/unit/links.h"

#define RANKS 4
#define LAST_ROUND (SKETCH_ROUNDS - 1)

/* The GPU of rank 2 has produced nothing, and the others wait for its data. */
static void start_with_untouched_rank(void)
{
	static const uint32_t produced[RANKS] = { 4, 6, 0, 2 };

	start_linked(RANKS);
	for (uint32_t rank = 0; rank < RANKS; rank++) {
		uint32_t previous = (rank + RANKS - 1) % RANKS, sent = produced[rank];
		uint32_t consumed = rank == 2 ? 0 : produced[previous];

		add_end(linked[rank].own, true, (rank + 1) % RANKS, sent, sent, sent);
		add_end(linked[rank].own, false, previous, consumed, consumed + 8,
			produced[previous]);
	}
}

static void put_in_graph(void)
{
	for_each_item(one, &linked[0], RANKS) {
		one->own->is_in_graph = true;
		one->process.recorder = paused_on_gpu(FINISHED, 0);
	}
}

static void expect_status(enum verdict_status status)
{
	expect_named("", "");
	assert_string_equal(verdict_status_name(verdict->status), verdict_status_name(status));
}

TEST(test_gpu_that_has_produced_nothing_is_behind)
{
	start_with_untouched_rank();
	expect_named("", "2");
	assert_string_equal(cause_name(verdict->cause), "gpu_behind");
}

TEST(test_last_rank_in_a_collective_is_not_blamed_while_it_lacks_data)
{
	for (uint32_t arrived = STEPS - 2; arrived <= STEPS; arrived += 2) {
		start_linked(RANKS);
		for (uint32_t rank = 0; rank < RANKS; rank++)
			linked[rank].process.recorder = rank == 2 ? paused_on_gpu(FINISHED, 2)
								  : paused_on_gpu(FINISHED + 1, 1);
		add_end(linked[2].own, false, 1, STEPS - 2, STEPS, arrived);
		expect_named("", arrived == STEPS ? "2" : "");
	}
}

TEST(test_gpu_that_needs_data_before_it_can_send_is_not_behind)
{
	start_with_untouched_rank();
	linked[2].own->ends->is_untouched = false;
	expect_named("", "");
}

TEST(test_gpu_is_not_behind_if_some_of_its_ends_were_left_out)
{
	start_with_untouched_rank();
	linked[2].own->has_all_ends = false;
	expect_named("", "");
}

TEST(test_gpu_may_be_in_an_earlier_collective_that_has_no_ends)
{
	start_with_untouched_rank();
	for_each_item(one, &linked[0], RANKS)
		one->process.recorder = paused_on_gpu(FINISHED, 2);
	expect_named("", "");
}

TEST(test_communicator_with_other_members_says_nothing_of_a_group)
{
	start_with_untouched_rank();
	linked[2].own->size++;
	expect_named("", "");
}

/* Every rank has then issued a collective in a second group of all ranks. */
static void add_second_group(void)
{
	uint32_t ranks[RANKS] = { 0, 1, 2, 3 };
	const struct members *members = dictionary_add_members(
		&job->dictionary, &(struct members){ .ranks = ranks, .count = RANKS });

	require(members);
	for_each_item(one, &linked[0], RANKS) {
		struct recorder *recorder = paused_on_gpu(FINISHED, 1);
		struct comm_group *second = sketch_group(job, recorder, "1", FINISHED);

		second->backend = "nccl";
		second->members_id = members->id;
		sketch_issue(job, recorder, second, "all_reduce");
		one->process.recorder = recorder;
		one->own[1] = one->own[0];
		one->own[1].hash++;
		one->own[1].ends = NULL;
		one->own[1].end_count = 0;
	}
}

TEST(test_groups_with_the_same_members_must_all_be_untouched)
{
	start_with_untouched_rank();
	add_second_group();
	expect_named("", "");

	start_with_untouched_rank();
	add_second_group();
	add_end(&linked[2].own[1], true, 3, 0, 0, 0);
	expect_named("", "2");
}

/* Rank 0 has issued a send, and rank 1 the receive. Return: the sender's end. */
static struct link_end *start_transfer(uint32_t produced, uint32_t arrived)
{
	start_linked(2);
	for (uint32_t rank = 0; rank < 2; rank++) {
		struct recorder *recorder =
			paused_in_transfer(rank ? OPERATION_RECV : OPERATION_SEND, !rank);
		struct link_end *end =
			rank ? add_end(linked[1].own, false, 0, 0, 8, arrived)
			     : add_end(linked[0].own, true, 1, produced, arrived, arrived);

		recorder->groups->backend = "nccl";
		linked[rank].process.recorder = recorder;
		end->sequence = 0;
		end->is_untouched |= rank && arrived;
	}
	return linked[0].own->ends;
}

TEST(test_sender_that_has_produced_nothing_is_behind)
{
	start_transfer(0, 0);
	expect_named("", "0");
}

TEST(test_receiver_that_leaves_its_data_unread_is_behind)
{
	start_transfer(16, 8);
	expect_named("", "1");
}

TEST(test_sender_may_wait_for_its_turn_behind_a_send_that_is_not_taken)
{
	start_transfer(0, 0);

	struct link_end *earlier = add_end(linked[0].own, true, 1, STEPS, 0, 0);

	earlier->sequence = 0;
	earlier->connection = 3;
	expect_named("", "");
}

TEST(test_gpu_that_has_produced_nothing_in_a_graph_is_behind)
{
	start_with_untouched_rank();
	put_in_graph();
	expect_named("", "2");
}

TEST(test_rank_whose_replay_has_not_posted_the_collective_is_behind_whatever_it_counts)
{
	for (uint64_t count = FINISHED - 5; count <= FINISHED + 5; count += 5) {
		start_with_untouched_rank();
		put_in_graph();
		linked[2].own->end_count = 0;
		linked[2].own->collectives = count;
		expect_named("", "2");
	}
}

TEST(test_rank_that_has_sent_its_part_is_not_behind_whatever_it_counts)
{
	start_with_untouched_rank();
	put_in_graph();
	linked[2].own->end_count = 0;
	linked[2].own->collectives = 1;
	linked[3].own->ends[1].offered = linked[3].own->ends[1].completed = STEPS;
	expect_named("", "");
}

TEST(test_untouched_gpus_with_no_record_may_wait_for_each_other_over_nvlink)
{
	start_linked(LINKED_RANKS_MAX);
	for (uint32_t rank = 0; rank < LINKED_RANKS_MAX; rank++) {
		uint32_t produced = rank < 2 ? 0 : 2;

		add_end(linked[rank].own, true, (rank + 2) % LINKED_RANKS_MAX, produced, 0, 0);
		linked[rank].process.recorder = NULL;
	}
	expect_named("", "");
}

TEST(test_progress_counters_say_which_gpu_is_in_no_operation)
{
	start_linked(RANKS);
	for (uint32_t rank = 0; rank < RANKS; rank++) {
		linked[rank].own->has_progress = true;
		linked[rank].own->is_running = rank != 2;
	}
	expect_named("", "2");
}

TEST(test_job_whose_progress_counters_rise_is_healthy)
{
	start_linked(RANKS);
	for (uint32_t rank = 0; rank < RANKS; rank++) {
		linked[rank].own->has_progress = true;
		in_round(rank, LAST_ROUND)->finished++;
	}
	expect_status(VERDICT_HEALTHY);
}

TEST(test_long_collective_whose_data_moves_is_healthy)
{
	start_with_untouched_rank();
	for (uint32_t rank = 0; rank < RANKS; rank++) {
		struct communicator *last = in_round(rank, LAST_ROUND);

		for_each_item(end, last->ends, last->end_count)
			end->by_gpu = end->offered = end->completed = STEPS - 2;
	}
	expect_status(VERDICT_HEALTHY);
}

TEST(test_work_that_has_ended_during_the_capture_is_progress)
{
	start_linked(RANKS);
	for (uint32_t rank = 0; rank < RANKS; rank++) {
		add_end(in_round(rank, 0), true, (rank + 1) % RANKS, 2, 2, 2);
		add_end(in_round(rank, LAST_ROUND), false, (rank + 1) % RANKS, 0, 2, 0);
		linked[rank].process.recorder = NULL;
	}
	expect_status(VERDICT_HEALTHY);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_gpu_that_has_produced_nothing_is_behind),
		CASE(test_last_rank_in_a_collective_is_not_blamed_while_it_lacks_data),
		CASE(test_gpu_that_needs_data_before_it_can_send_is_not_behind),
		CASE(test_gpu_is_not_behind_if_some_of_its_ends_were_left_out),
		CASE(test_gpu_may_be_in_an_earlier_collective_that_has_no_ends),
		CASE(test_communicator_with_other_members_says_nothing_of_a_group),
		CASE(test_groups_with_the_same_members_must_all_be_untouched),
		CASE(test_sender_that_has_produced_nothing_is_behind),
		CASE(test_receiver_that_leaves_its_data_unread_is_behind),
		CASE(test_sender_may_wait_for_its_turn_behind_a_send_that_is_not_taken),
		CASE(test_gpu_that_has_produced_nothing_in_a_graph_is_behind),
		CASE(test_rank_whose_replay_has_not_posted_the_collective_is_behind_whatever_it_counts),
		CASE(test_rank_that_has_sent_its_part_is_not_behind_whatever_it_counts),
		CASE(test_untouched_gpus_with_no_record_may_wait_for_each_other_over_nvlink),
		CASE(test_progress_counters_say_which_gpu_is_in_no_operation),
		CASE(test_job_whose_progress_counters_rise_is_healthy),
		CASE(test_long_collective_whose_data_moves_is_healthy),
		CASE(test_work_that_has_ended_during_the_capture_is_progress),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
