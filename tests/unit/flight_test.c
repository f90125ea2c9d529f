// SPDX-License-Identifier: MIT
#include "protocol/flight.h"

#include "base/clock.h"
#include "protocol/flight_operation.h"
#include "protocol/flight_sites.h"
#include "tests/unit/unit.h"

#define ENTRIES_MAX 400
#define START_NS (1000 * NS_PER_S)
#define DONE OPERATION_FINISHED
#define OPEN OPERATION_ISSUED

struct script {
	struct flight_log log;
	struct flight_entry entries[ENTRIES_MAX];
	const char *names[ENTRIES_MAX];
	char group_names[ENTRIES_MAX][8];
};

static struct arena arena;
static struct dictionary dictionary;
static struct script scripts[2];
static struct recorder recorder;

static void describe(void *context, uint32_t index, struct flight_details *ret)
{
	ret->name = ((struct script *)context)->names[index];
	ret->input =
		(struct flight_tensors){ { { "Float", { 2, 4 }, 2 }, { "Long", { 0 }, 0 } }, 2 };
	ret->output.count = FLIGHT_TENSORS_MAX + 3;
}

static struct flight_origin find_origin(void *context, uint32_t index)
{
	struct flight_details details = { 0 };

	describe(context, index, &details);
	return (struct flight_origin){ .hash = flight_origin_hash(
					       &((struct script *)context)->entries[index],
					       &details, NULL) };
}

static int set_up(_unused_ void **state)
{
	arena = ARENA_INIT(1 << 24);
	dictionary = DICTIONARY_INIT(1 << 24);
	for_each_item(script, scripts, ARRAY_SIZE(scripts))
		script->log = (struct flight_log){ .backend = "",
						   .entries = script->entries,
						   .describe = describe,
						   .find_origin = find_origin,
						   .context = script };
	return 0;
}

static int tear_down(_unused_ void **state)
{
	arena_deinit(&arena);
	dictionary_deinit(&dictionary);
	return 0;
}

/* Record an operation of the group whose name and local ID are both @group, a second later. */
static struct flight_entry *add_to(struct script *script, unsigned int group, const char *name,
				   uint64_t collectives, uint64_t transfers,
				   enum operation_state state)
{
	uint32_t index = script->log.entry_count++;

	snprintf(script->group_names[index], sizeof(script->group_names[0]), "%u", group);
	script->names[index] = name;
	script->entries[index] = (struct flight_entry){
		.group = script->group_names[index],
		.group_description = group ? "undefined" : "default_pg",
		.id = script->log.issued++,
		.group_id = group,
		.collective_sequence = collectives,
		.transfer_sequence = transfers,
		.operation_id = collectives + transfers,
		.issued_ns = START_NS + index * NS_PER_S,
		.state = state,
		.is_transfer = strchr(name, '-') || (transfers && flight_closes_batch(name)),
		.closes_batch = flight_closes_batch(name),
	};
	return &script->entries[index];
}

#define add(...) add_to(scripts, __VA_ARGS__)
#define set_rows(rows, count, values) \
	(scripts->log.rows = (values), scripts->log.count = ARRAY_SIZE(values))

static struct comm_group *summarise(size_t group_count)
{
	assert_int_equal(flight_summarise(&scripts->log, 1, &arena, &dictionary, &recorder), 0);
	require(recorder.group_count == group_count);
	return recorder.groups;
}

TEST(test_group_keeps_its_oldest_unfinished_and_newest_finished_operations)
{
	for (uint64_t i = 1; i <= 20; i++)
		add(0, "nccl:all_reduce", i, 0, i <= 5 ? DONE : OPEN);

	const struct comm_group *group = summarise(1);
	assert_string_equal(group->backend, "nccl");
	assert_int_equal(group->last_issued, 20);
	assert_int_equal(group->last_finished, 5);
	assert_int_equal(group->latest->sequence, 5);
	assert_int_equal(group->pending_total, 15);
	assert_int_equal(group->pending_count, GROUP_PENDING_MAX);
	for (uint32_t i = 0; i < GROUP_PENDING_MAX; i++) {
		assert_int_equal(group->pending[i].sequence, 6 + i);
		assert_int_equal(group->arrival_ages_us[i], i * 1000000);
	}
	assert_string_equal(group->pending->name, "all_reduce");
	assert_string_equal(group->pending->input, "Float[2,4], Long[]");
	assert_contains(group->pending->output, ", +3 more");
	assert_int_equal(recorder.unfinished, 15);
}

TEST(test_peer_is_a_global_rank_or_unknown)
{
	const struct flight_group config[] = { { "1", "", (uint32_t[]){ 3, 7, 11 }, 3 } };

	set_rows(groups, group_count, config);
	add(0, "nccl:recv 3<-9", 0, 1, OPEN);
	add(1, "nccl:send 0->2", 4, 1, OPEN);
	add(1, "nccl:recv 0<-3", 4, 2, OPEN);
	add(1, "nccl:recv 0<-?", 4, 3, OPEN);
	add(2, "nccl:send 0->1", 0, 1, OPEN);

	const struct comm_group *groups = summarise(3);
	assert_int_equal(groups[0].pending[0].peer, 9);
	assert_int_equal(groups[1].pending[0].peer, 11);
	assert_int_equal(groups[1].pending[0].kind, OPERATION_SEND);
	assert_string_equal(groups[1].pending[0].name, "send");
	assert_int_equal(groups[1].pending[1].peer, -1);
	assert_int_equal(groups[1].pending[2].peer, -1);
	assert_int_equal(groups[2].pending[0].peer, -1);
	assert_int_equal(groups[1].last_finished, 4);
	assert_int_equal(dictionary_members(&dictionary, groups[1].members_id)->ranks[2], 11);
}

TEST(test_members_of_a_batch_finish_with_it)
{
	for (uint64_t batch = 1; batch <= 2; batch++) {
		add(0, "nccl:send 0->1", 0, batch, OPEN);
		add(0, "nccl:recv 0<-1", 0, batch, OPEN);
		add(0, "nccl:coalesced", 0, batch, batch == 1 ? DONE : OPEN);
	}

	const struct comm_group *group = summarise(1);
	assert_int_equal(group->pending_total, 2);
	assert_int_equal(group->pending[0].order, 3);
	assert_int_equal(group->pending[1].kind, OPERATION_RECV);
}

TEST(test_batch_whose_end_was_left_out_of_a_dump_has_finished)
{
	const struct flight_status statuses[] = { { 0, 2, 1, -1 }, { 1, 5, 5, -1 } };

	set_rows(statuses, status_count, statuses);
	scripts->log.pending_only = true;
	add(0, "nccl:send 0->1", 0, 1, OPEN);
	add(1, "nccl:send 0->1", 0, 4, OPEN); /* in no batch, and overtaken by a later one */
	add(0, "nccl:recv 0<-1", 0, 2, OPEN);
	add(0, "nccl:coalesced", 0, 2, OPEN);

	const struct comm_group *groups = summarise(2);
	assert_int_equal(groups[0].pending_total, 1);
	assert_int_equal(groups[0].pending->sequence, 2);
	assert_int_equal(groups[1].pending_total, 1);
	assert_int_equal(recorder.gap_count, 0);
}

TEST(test_only_gloo_finishes_collectives_out_of_order)
{
	add(0, "gloo:all_reduce", 1, 0, OPEN);
	add(0, "gloo:all_reduce", 2, 0, DONE);
	assert_int_equal(summarise(1)->last_finished, 0);
	scripts->names[0] = scripts->names[1] = "nccl:all_reduce";
	assert_int_equal(summarise(1)->last_finished, 2);
}

TEST(test_status_is_matched_to_an_idle_group_only_where_that_is_certain)
{
	const struct flight_group config[] = {
		{ "0", "", NULL, 0 },  { "9", "", NULL, 0 },  { "10", "", NULL, 0 },
		{ "30", "", NULL, 0 }, { "31", "", NULL, 0 }, { "40", "", NULL, 0 },
		{ "50", "", NULL, 0 },
	};
	const struct flight_status statuses[] = {
		{ 0, 70, 70, -1 }, { 1, 80, 79, -1 }, { 2, 1, 0, -1 },
		{ 4, 90, 90, -1 }, { 5, 1, 0, -1 },
	};

	set_rows(groups, group_count, config);
	set_rows(statuses, status_count, statuses);
	add(10, "nccl:barrier", 1, 0, OPEN)->group_id = 2;
	add(40, "nccl:barrier", 1, 0, OPEN)->group_id = 5;

	const struct comm_group *groups = summarise(7);
	assert_int_equal(groups[0].last_issued, 70);
	assert_int_equal(groups[1].last_issued, 80);
	assert_int_equal(groups[1].last_finished, 79);
	assert_int_equal(groups[1].counts, COUNTS_MIXED);
	assert_int_equal(groups[3].counts, COUNTS_UNKNOWN);
	assert_int_equal(groups[4].counts, COUNTS_UNKNOWN);
	assert_int_equal(groups[6].counts, COUNTS_EXACT);
	assert_int_equal(groups[6].last_issued, 0);
}

TEST(test_group_named_by_a_hash_has_no_place_in_the_order)
{
	const struct flight_group config[] = { { "0", "", NULL, 0 }, { "3f9a", "", NULL, 0 } };
	const struct flight_status statuses[] = { { 1, 7, 7, -1 } };

	set_rows(groups, group_count, config);
	set_rows(statuses, status_count, statuses);

	const struct comm_group *groups = summarise(2);
	assert_int_equal(groups[0].counts, COUNTS_UNKNOWN);
	assert_int_equal(groups[1].counts, COUNTS_UNKNOWN);
}

TEST(test_group_made_again_forgets_its_earlier_life)
{
	add(0, "gloo:all_reduce", 50, 0, OPEN);
	add(0, "gloo:barrier", 1, 0, DONE)->group_id = 1;

	const struct comm_group *group = summarise(1);
	assert_int_equal(group->last_issued, 1);
	assert_int_equal(group->pending_total, 0);
}

TEST(test_two_backends_share_one_order_and_one_history)
{
	add_to(&scripts[0], 0, "gloo:barrier", 1, 0, DONE);
	add_to(&scripts[0], 0, "gloo:barrier", 2, 0, OPEN)->issued_ns = START_NS + 10 * NS_PER_S;
	add_to(&scripts[1], 0, "nccl:all_reduce", 1, 0, OPEN)->issued_ns = START_NS + 4 * NS_PER_S;

	const struct flight_log logs[] = { scripts[0].log, scripts[1].log };
	assert_int_equal(flight_summarise(logs, 2, &arena, &dictionary, &recorder), 0);
	require(recorder.group_count == 2);
	assert_string_equal(recorder.groups[1].backend, "nccl");
	assert_int_equal(recorder.groups[1].pending->order, 1);
	assert_int_equal(recorder.groups[0].pending->order, 2);
	assert_int_equal(recorder.issued, 3);
	assert_int_equal(recorder.longest_gap_ns, 4 * NS_PER_S);
}

TEST(test_progress_is_what_finishes_and_not_what_is_queued)
{
	for (uint64_t i = 0; i < 6; i++) {
		struct flight_entry *entry =
			add(0, "nccl:all_reduce", i + 1, 0, i < 4 ? DONE : OPEN);

		entry->issued_ns = START_NS + (i < 5 ? i : 60 * NS_PER_S);
		entry->finished_ns = i < 4 ? START_NS + 2 * (i + 1) * NS_PER_S : 0;
	}
	summarise(1);
	assert_int_equal(recorder.progress_ns, START_NS + 8 * NS_PER_S);
	assert_int_equal(recorder.longest_gap_ns, 2 * NS_PER_S);
	assert_int_equal(recorder.last_issue_ns, START_NS + 60 * NS_PER_S);
}

TEST(test_in_blocking_mode_only_the_last_operation_may_be_unfinished)
{
	const struct flight_status statuses[] = { { 0, -1, -1, -1 }, { 1, -1, -1, -1 } };

	set_rows(statuses, status_count, statuses);
	add(0, "nccl:all_reduce", 1, 0, OPEN);
	add(1, "nccl:all_reduce", 1, 0, OPEN);
	add(0, "nccl:all_reduce", 2, 0, OPEN);

	const struct comm_group *groups = summarise(2);
	assert_int_equal(recorder.unfinished, 1);
	assert_int_equal(groups[0].pending->sequence, 2);
	assert_int_equal(groups[0].pending->state, OPERATION_UNTRACKED);
}

TEST(test_a_backend_that_is_not_known_is_not_taken_to_have_nccls_watchdog)
{
	const struct flight_status statuses[] = { { 0, -1, -1, -1 } };

	set_rows(statuses, status_count, statuses);
	add(0, "xccl:all_reduce", 1, 0, OPEN);
	add(0, "xccl:all_reduce", 2, 0, OPEN);

	const struct comm_group *groups = summarise(1);
	assert_int_equal(recorder.unfinished, 2);
	assert_int_equal(groups[0].pending->sequence, 1);
	assert_int_equal(groups[0].pending->state, OPERATION_ISSUED);
}

TEST(test_a_send_that_shares_its_number_with_a_finished_collective_is_unfinished)
{
	const struct flight_status statuses[] = { { 0, 5, 5, -1 } };

	set_rows(statuses, status_count, statuses);
	add(0, "nccl:all_reduce", 5, 4, DONE);
	add(0, "nccl:send 0->1", 5, 5, OPEN);
	assert_int_equal(summarise(1)->pending->state, OPERATION_ISSUED);
}

TEST(test_with_timing_on_the_watchdog_says_what_has_begun)
{
	const struct flight_status statuses[] = { { 0, 3, 1, 2 } };

	set_rows(statuses, status_count, statuses);
	for (uint64_t i = 1; i <= 3; i++)
		add(0, "nccl:all_reduce", i, 0, i == 1 ? DONE : OPEN);

	const struct comm_group *group = summarise(1);
	assert_int_equal(group->pending[0].state, OPERATION_STARTED);
	assert_int_equal(group->pending[1].state, OPERATION_QUEUED);
}

TEST(test_the_oldest_batch_is_kept_whole)
{
	for (int i = 0; i < 2 * GROUP_PENDING_MAX; i++)
		add(0, "nccl:send 0->1", 0, 1, OPEN);
	add(0, "nccl:coalesced", 0, 1, OPEN);
	add(0, "nccl:recv 0<-1", 0, 2, OPEN);

	const struct comm_group *group = summarise(1);
	assert_int_equal(group->pending_count, 2 * GROUP_PENDING_MAX);
	assert_false(group->pending[0].joins_previous);
	assert_true(group->pending[group->pending_count - 1].joins_previous);
}

TEST(test_groups_past_the_limit_are_the_idle_ones)
{
	for (unsigned int i = 0; i < ENTRIES_MAX; i++)
		add(i, "nccl:barrier", 1, 0, i == ENTRIES_MAX - 1 || i == 0 ? OPEN : DONE);
	assert_int_equal(flight_summarise(&scripts->log, 1, &arena, &dictionary, &recorder),
			 -E2BIG);
	require(recorder.group_count == RECORDER_GROUPS_MAX);
	assert_int_equal(recorder.groups[0].pending_count, 1);
	assert_int_equal(recorder.groups[RECORDER_GROUPS_MAX - 1].pending_count, 1);
}

/* Record a collective of group 0 with the times given. A @finished_ms of 0 is not known. */
static struct flight_entry *add_timed(const char *name, int64_t issued_ms, int64_t finished_ms)
{
	struct flight_entry *entry = add(0, name, scripts->log.issued + 1, 0, DONE);

	entry->issued_ns = START_NS + issued_ms * NS_PER_MS;
	entry->finished_ns = finished_ms ? START_NS + finished_ms * NS_PER_MS : 0;
	return entry;
}

static int64_t pause_ms(const struct operation *operation)
{
	assert_int_not_equal(operation->site, 0);
	for_each_item(pause, recorder.pauses, recorder.pause_count)
		if (pause->site == operation->site)
			return pause->duration_ns / NS_PER_MS;
	return 0;
}

TEST(test_first_step_has_another_site_than_later_steps)
{
	add_timed("nccl:barrier", 0, 1);
	add_timed("nccl:all_reduce", 10, 30010);
	assert_int_equal(pause_ms(summarise(1)->latest), 30000);
	add_timed("nccl:all_reduce", 31000, 31999);
	assert_int_equal(pause_ms(summarise(1)->latest), 0);
	add_timed("nccl:all_reduce", 32000, 37000);
	add_timed("nccl:all_reduce", 38000, 40000);
	add_timed("nccl:all_reduce", 41000, 0)->state = OPEN;
	assert_int_equal(pause_ms(summarise(1)->pending), 5000);
	assert_int_equal(recorder.pause_count, 2);
}

TEST(test_time_in_the_queue_is_no_pause_but_an_overtaken_operation_holds_nothing_up)
{
	add_timed("nccl:broadcast", 0, 9000);
	add_timed("nccl:all_gather", 1, 8950);
	add_timed("nccl:all_reduce", 2, 9100);
	assert_int_equal(pause_ms(summarise(1)->latest), 0);
	assert_int_equal(recorder.pause_count, 1);
	add_timed("nccl:reduce", 3, 12100);
	assert_int_equal(pause_ms(summarise(1)->latest), 3000);
	add_timed("nccl:gather", 20000, 90000);
	add_timed("nccl:scatter", 20001, 24001);
	assert_int_equal(pause_ms(summarise(1)->latest), 4000);
}

TEST(test_without_a_finish_the_next_issue_of_any_backend_ends_a_pause)
{
	add_timed("gloo:barrier", 0, 0);
	assert_int_equal(pause_ms(summarise(1)->latest), 0);
	add_to(scripts + 1, 1, "nccl:all_reduce", 1, 0, OPEN)->issued_ns += 4 * NS_PER_S;
	add_timed("gloo:broadcast", 60000, 0)->state = OPEN;

	struct flight_log logs[] = { scripts[0].log, scripts[1].log };
	uint64_t alone = summarise(1)->pending->site;

	assert_int_equal(flight_summarise(logs, 2, &arena, &dictionary, &recorder), 0);
	assert_int_equal(pause_ms(recorder.groups->latest), 4000);
	assert_int_not_equal(recorder.groups->pending->site, alone);
}

TEST(test_a_batch_has_one_site_for_its_members_and_its_pause)
{
	for (uint64_t step = 1; step <= 3; step++) {
		add(0, "nccl:send 0->1", 0, step, OPEN);
		add(0, "nccl:recv 0<-1", 0, step, OPEN);

		struct flight_entry *end =
			add(0, "nccl:coalesced", 0, step, step < 3 ? DONE : OPEN);

		end->finished_ns = step < 3 ? end->issued_ns + (int64_t)step * 500 * NS_PER_MS : 0;
	}

	const struct comm_group *group = summarise(1);
	require(group->pending_count == 2);
	assert_int_equal(pause_ms(&group->pending[0]), 1000);
	assert_int_equal(pause_ms(&group->pending[1]), 1000);
}

TEST(test_only_the_longest_pauses_are_kept_and_none_whose_site_has_left_the_ring)
{
	static char names[2 * FLIGHT_WAITS_MAX][16];

	add_timed("nccl:barrier", 0, 500000);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		int64_t issued_ms = 1000000 * (int64_t)(i + 1);

		snprintf(names[i], sizeof(names[i]), "nccl:%zu", i);
		add_timed(names[i], issued_ms,
			  issued_ms + 1000 + (int64_t)(i * 37 % ARRAY_SIZE(names)));
	}
	scripts->log.issued++;
	summarise(1);
	require(recorder.pause_count == EARLIER_PAUSES_MAX);
	for (size_t i = 0; i < EARLIER_PAUSES_MAX; i++)
		assert_int_equal(recorder.pauses[i].duration_ns / NS_PER_MS,
				 999 + ARRAY_SIZE(names) - i);
}

#define CASE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_group_keeps_its_oldest_unfinished_and_newest_finished_operations),
		CASE(test_peer_is_a_global_rank_or_unknown),
		CASE(test_members_of_a_batch_finish_with_it),
		CASE(test_batch_whose_end_was_left_out_of_a_dump_has_finished),
		CASE(test_only_gloo_finishes_collectives_out_of_order),
		CASE(test_status_is_matched_to_an_idle_group_only_where_that_is_certain),
		CASE(test_group_named_by_a_hash_has_no_place_in_the_order),
		CASE(test_group_made_again_forgets_its_earlier_life),
		CASE(test_two_backends_share_one_order_and_one_history),
		CASE(test_progress_is_what_finishes_and_not_what_is_queued),
		CASE(test_in_blocking_mode_only_the_last_operation_may_be_unfinished),
		CASE(test_a_backend_that_is_not_known_is_not_taken_to_have_nccls_watchdog),
		CASE(test_a_send_that_shares_its_number_with_a_finished_collective_is_unfinished),
		CASE(test_with_timing_on_the_watchdog_says_what_has_begun),
		CASE(test_the_oldest_batch_is_kept_whole),
		CASE(test_first_step_has_another_site_than_later_steps),
		CASE(test_time_in_the_queue_is_no_pause_but_an_overtaken_operation_holds_nothing_up),
		CASE(test_without_a_finish_the_next_issue_of_any_backend_ends_a_pause),
		CASE(test_a_batch_has_one_site_for_its_members_and_its_pause),
		CASE(test_only_the_longest_pauses_are_kept_and_none_whose_site_has_left_the_ring),
		CASE(test_groups_past_the_limit_are_the_idle_ones),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
