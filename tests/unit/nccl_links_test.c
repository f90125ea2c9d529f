// SPDX-License-Identifier: MIT
/* Which links are named, and which only look as if they had stopped. */
#include "tests/unit/links.h"

#define RANKS 4
#define SYSTEM_ERROR 2
#define INVALID_USAGE 5
#define REMOTE_ERROR 6

static struct link_end *sender, *receiver; /* of the link from rank 1 to rank 2 */

static struct link_end *sender_of(uint32_t rank)
{
	return &linked[rank].own->ends[0];
}

static struct link_end *receiver_of(uint32_t rank)
{
	return &linked[rank].own->ends[1];
}

/* A ring in which all that was sent has arrived, and every rank has room for more. */
static void start_ring(void)
{
	start_linked(RANKS);
	for (uint32_t rank = 0; rank < RANKS; rank++) {
		add_end(linked[rank].own, true, (rank + 1) % RANKS, 4, 4, 4);
		add_end(linked[rank].own, false, (rank + RANKS - 1) % RANKS, 4, 12, 4);
	}
	sender = sender_of(1);
	receiver = receiver_of(2);
}

static void start_with_lost_data(void)
{
	start_ring();
	sender->by_gpu = sender->offered = 8;
}

static void expect_link(const char *words)
{
	expect_named("1>2", "");
	assert_int_equal(verdict->status, VERDICT_HUNG);
	assert_string_equal(cause_name(verdict->cause), "transfer_stopped");
	assert_contains(verdict->summary, words);
}

static void expect_no_link(void)
{
	add_linked();
	verdict = sketch_judge(job);
	assert_string_equal(named_links(), "");
}

/* Only the work that failed is left of @rank's ends. */
static void fail_at(uint32_t rank, struct link_end *end, uint32_t error)
{
	linked[rank].own->ends = end;
	linked[rank].own->end_count = 1;
	linked[rank].own->has_all_ends = false;
	linked[rank].own->network_error = error;
}

TEST(test_data_that_was_sent_and_has_not_arrived_names_both_ranks_and_adapters)
{
	start_with_lost_data();
	expect_link("from rank 1 on gpu001 (mlx5_1) to rank 2 on gpu001 (mlx5_2) has stopped: data "
		    "was sent, and has not arrived");
}

TEST(test_data_that_the_network_does_not_take_names_the_link)
{
	start_ring();
	sender->by_gpu = 8;
	expect_link("the network takes no data");
}

TEST(test_data_whose_arrival_is_never_confirmed_names_the_link)
{
	start_ring();
	sender->completed = 2;
	expect_link("the sender has not heard so");
}

TEST(test_socket_that_has_no_work_left_still_shows_lost_data)
{
	start_ring();
	*sender = (struct link_end){ "eth0", BASE + STEPS, .rank = 1, .peer = 2, .is_send = true };
	expect_link("has not arrived");
}

TEST(test_failed_send_and_failed_receive_name_the_link)
{
	start_ring();
	fail_at(1, sender, REMOTE_ERROR);
	expect_link("(mlx5_2) has stopped: sending failed");
	start_ring();
	fail_at(2, receiver, SYSTEM_ERROR);
	expect_link("receiving failed");
}

TEST(test_link_that_failed_on_several_connections_is_named_once)
{
	start_ring();
	fail_at(2, receiver, REMOTE_ERROR);
	receiver->connection = 2;
	linked[1].own->end_count = 1;
	add_end(linked[1].own, true, 2, 4, 4, 4)->connection = 2;
	linked[1].own->network_error = REMOTE_ERROR;
	expect_link("(mlx5_1) to rank 2 on gpu001 (mlx5_2)");
}

TEST(test_message_of_the_wrong_size_is_no_failure_of_the_link)
{
	start_ring();
	fail_at(2, receiver, INVALID_USAGE);
	expect_no_link();
}

TEST(test_failure_towards_a_peer_that_has_aborted_is_no_failure_of_the_link)
{
	start_ring();
	fail_at(2, receiver, REMOTE_ERROR);
	linked[1].own->is_aborted = true;
	expect_no_link();

	start_ring();
	fail_at(2, receiver, REMOTE_ERROR);
	linked[1].rounds[SKETCH_ROUNDS - 1].communicator_count = 0;
	expect_no_link();
}

TEST(test_transfers_that_fail_together_name_none_of_their_links)
{
	start_linked(RANKS);
	for (uint32_t peer = 0; peer < 2; peer++)
		add_end(linked[2].own, false, peer, 0, 2, 0)->sequence = 0;
	linked[2].own->network_error = REMOTE_ERROR;
	expect_no_link();
}

TEST(test_ring_in_which_nobody_owes_data_has_no_stopped_link)
{
	start_ring();
	expect_named("", "");
	assert_string_equal(cause_name(verdict->cause), "operation_stuck");
}

TEST(test_receiver_that_has_no_room_is_owed_nothing)
{
	start_with_lost_data();
	receiver->offered = receiver->completed;
	expect_no_link();
}

TEST(test_rank_behind_a_link_is_not_blamed_for_being_the_last_in_a_collective)
{
	start_linked(RANKS);
	for (uint32_t rank = 0; rank < RANKS; rank++)
		linked[rank].process.recorder =
			rank == 2 ? paused_on_gpu(FINISHED, 2) : paused_on_gpu(FINISHED + 1, 1);
	sender = add_end(linked[1].own, true, 2, 2, 2, 2);
	sender->base += STEPS;
	sender->sequence++;
	add_end(linked[2].own, false, 1, STEPS - 2, STEPS, STEPS - 2);
	expect_link("has not arrived");
}

TEST(test_link_is_named_though_its_ranks_number_the_collective_differently)
{
	start_with_lost_data();
	sender->sequence = receiver_of(1)->sequence = linked[1].own->collectives = 4;
	expect_link("has not arrived");
}

TEST(test_ends_that_count_different_collectives_are_not_compared)
{
	start_with_lost_data();
	sender->step_count = STEPS / 2;
	expect_no_link();

	start_with_lost_data();
	sender->slice = 1;
	expect_no_link();

	start_ring();
	*sender = (struct link_end){ "eth0", BASE + STEPS, .rank = 1, .peer = 2, .is_send = true };
	linked[1].launched[COUNTED_ALL_REDUCE]--;
	linked[1].launched[COUNTED_BROADCAST]++;
	expect_no_link();
}

TEST(test_stopped_process_is_blamed_and_not_its_link)
{
	for (uint32_t rank = 1; rank <= 2; rank++) {
		start_with_lost_data();
		linked[rank].process.state = THREAD_STOPPED;
		expect_named("", rank == 1 ? "1" : "2");
	}
}

TEST(test_data_that_is_on_its_way_after_a_long_wait_is_no_stopped_link)
{
	start_ring();
	in_round(1, SKETCH_ROUNDS - 1)->ends->by_gpu = 6;
	expect_no_link();
}

TEST(test_one_reading_does_not_show_that_a_link_stands_still)
{
	start_with_lost_data();
	for (uint32_t round = 1; round < SKETCH_ROUNDS; round++)
		linked[1].rounds[round].communicator_count = 0;
	expect_no_link();
}

/* Rank 1 sends to rank 2 for itself and, as with PXN, for rank 0. One queue takes both. */
static void start_with_shared_queue(uint32_t produced_by_0)
{
	start_linked(RANKS);
	for (uint32_t rank = 0; rank < 2; rank++) {
		sender = add_end(linked[1].own, true, 2, rank ? 2 : produced_by_0, 0, 0);
		receiver = add_end(linked[2].own, false, rank, 0, 2, 0);
		sender->rank = rank;
		sender->sequence = receiver->sequence = 0;
		receiver->queue = 1;
	}
}

TEST(test_receive_that_shares_a_queue_with_a_late_sender_is_no_stopped_link)
{
	start_with_shared_queue(0);
	expect_no_link();
}

TEST(test_link_through_another_rank_has_the_sender_and_the_adapter_that_it_uses)
{
	start_with_shared_queue(2);
	expect_named("0>2 1>2", "");
	assert_string_equal(verdict->findings->links->from.adapter, "mlx5_1");
}

TEST(test_stopped_process_that_sends_for_another_is_no_stopped_link)
{
	start_with_shared_queue(2);
	linked[1].process.state = THREAD_STOPPED;
	expect_no_link();
}

TEST(test_adapter_that_all_stopped_links_share_is_named)
{
	start_linked(LINKED_RANKS_MAX);
	for (uint32_t rank = 1; rank < LINKED_RANKS_MAX; rank++) {
		for (uint32_t connection = 0; connection < 4; connection += 2) {
			add_end(linked[0].own, true, rank, 2, 0, 0)->connection = connection;
			add_end(linked[rank].own, false, 0, 0, 8, 0)->connection = connection;
		}
	}
	expect_named("0>1 0>2 0>3 0>4 0>5 0>6 0>7", "");
	assert_contains(verdict->findings->next_step, "check the network at mlx5_0 of gpu001");
}

TEST(test_ends_with_ranks_that_do_not_exist_name_nobody)
{
	start_with_lost_data();
	sender->rank = receiver->peer = UINT32_MAX;
	fail_at(3, sender_of(3), REMOTE_ERROR);
	sender_of(3)->peer = RANKS;
	expect_no_link();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_data_that_was_sent_and_has_not_arrived_names_both_ranks_and_adapters),
		CASE(test_data_that_the_network_does_not_take_names_the_link),
		CASE(test_data_whose_arrival_is_never_confirmed_names_the_link),
		CASE(test_socket_that_has_no_work_left_still_shows_lost_data),
		CASE(test_failed_send_and_failed_receive_name_the_link),
		CASE(test_link_that_failed_on_several_connections_is_named_once),
		CASE(test_message_of_the_wrong_size_is_no_failure_of_the_link),
		CASE(test_failure_towards_a_peer_that_has_aborted_is_no_failure_of_the_link),
		CASE(test_transfers_that_fail_together_name_none_of_their_links),
		CASE(test_ring_in_which_nobody_owes_data_has_no_stopped_link),
		CASE(test_receiver_that_has_no_room_is_owed_nothing),
		CASE(test_rank_behind_a_link_is_not_blamed_for_being_the_last_in_a_collective),
		CASE(test_link_is_named_though_its_ranks_number_the_collective_differently),
		CASE(test_ends_that_count_different_collectives_are_not_compared),
		CASE(test_stopped_process_is_blamed_and_not_its_link),
		CASE(test_data_that_is_on_its_way_after_a_long_wait_is_no_stopped_link),
		CASE(test_one_reading_does_not_show_that_a_link_stands_still),
		CASE(test_receive_that_shares_a_queue_with_a_late_sender_is_no_stopped_link),
		CASE(test_link_through_another_rank_has_the_sender_and_the_adapter_that_it_uses),
		CASE(test_stopped_process_that_sends_for_another_is_no_stopped_link),
		CASE(test_adapter_that_all_stopped_links_share_is_named),
		CASE(test_ends_with_ranks_that_do_not_exist_name_nobody),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
