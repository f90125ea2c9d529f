// SPDX-License-Identifier: MIT
/*
 * Verdicts on rings of all-reduces that are played out here message by message, in a random order.
 *
 * The model follows NCCL's proxy thread and its ring kernel. A connection has eight steps of room,
 * and its ends work on one collective at a time. InfiniBand takes a message once the receiver has
 * asked for it, and confirms its arrival. A socket takes it at once, for as long as it has room.
 */
#include <sys/param.h>

#include "tests/unit/links.h"

#define PLAYS 500
#define CHANNELS_MAX 3
#define ROOM_STEPS 8

enum fault {
	CUT_LINK,	/* from the faulty rank to the next */
	ENDLESS_KERNEL, /* before a collective */
	FROZEN_GPU,	/* inside one */
	LATE_HOST,
	STOPPED_PROCESS,
};

/* From one rank to the next, in messages since the start. */
struct connection {
	uint32_t produced, taken, confirmed;	  /* at the sender */
	uint32_t asked_for;			  /* as far as the sender has heard */
	uint32_t room_offered, arrived, consumed; /* at the receiver */
};

static struct ring {
	struct connection connections[LINKED_RANKS_MAX][CHANNELS_MAX];
	uint32_t rank_count, channel_count, slice;
	uint32_t messages;    /* of one collective, on one connection */
	uint32_t socket_room; /* in messages; 0 for InfiniBand */
	uint32_t issued;
	enum fault fault;
	uint32_t faulty;
	uint32_t at; /* the message at which the fault strikes */
	unsigned int random;
} ring;

static uint32_t pick(uint32_t count)
{
	return (rand_r(&ring.random) >> 4) % count;
}

static uint32_t next(uint32_t rank)
{
	return (rank + 1) % ring.rank_count;
}

static uint32_t previous(uint32_t rank)
{
	return (rank + ring.rank_count - 1) % ring.rank_count;
}

static bool is_struck(uint32_t rank, enum fault fault)
{
	return rank == ring.faulty && fault == ring.fault &&
	       ring.connections[rank][0].arrived >= ring.at;
}

static uint32_t issued_by(uint32_t rank)
{
	return rank == ring.faulty && ring.fault == LATE_HOST ? ring.at / ring.messages
							      : ring.issued;
}

static uint32_t finished_by(uint32_t rank)
{
	uint32_t least = UINT32_MAX;

	for_each_item(in, &ring.connections[previous(rank)][0], ring.channel_count)
		least = MIN(least, in->consumed);
	return least / ring.messages;
}

/* In each turn of the ring a GPU sends, then passes on what it receives, and at last receives. */
static bool run_gpu(uint32_t rank, uint32_t channel)
{
	struct connection *out = &ring.connections[rank][channel];
	struct connection *in = &ring.connections[previous(rank)][channel];
	uint32_t collective = in->consumed / ring.messages;
	bool receives = out->produced > in->consumed;
	bool sends = !receives || out->produced % (2 * (ring.rank_count - 1));

	if (collective > finished_by(rank) || collective == issued_by(rank) ||
	    (rank == ring.faulty && ring.fault == ENDLESS_KERNEL &&
	     collective == ring.at / ring.messages) ||
	    is_struck(rank, FROZEN_GPU) || (receives && in->arrived == in->consumed) ||
	    (sends && out->produced - out->confirmed == ROOM_STEPS / ring.slice))
		return false;
	out->produced += sends;
	in->consumed += receives;
	return true;
}

/* The end of the oldest collective of which an end has not done all @done messages. */
static uint32_t work_limit(uint32_t rank, uint32_t done)
{
	return MIN(done / ring.messages + 1, issued_by(rank)) * ring.messages;
}

static bool advance(uint32_t *count, uint32_t limit)
{
	return *count < limit && ++*count;
}

static bool run_link(uint32_t rank, uint32_t channel, uint32_t part)
{
	struct connection *link = &ring.connections[rank][channel];
	bool is_cut = is_struck(rank, CUT_LINK);
	bool can_send = !is_struck(rank, STOPPED_PROCESS);
	bool can_receive = !is_struck(next(rank), STOPPED_PROCESS);

	switch (part) {
	case 0:
		return can_receive &&
		       advance(&link->room_offered, MIN(work_limit(next(rank), link->consumed),
							link->consumed + ROOM_STEPS / ring.slice));
	case 1:
		return !is_cut && advance(&link->asked_for, link->room_offered);
	case 2:
		return can_send && (ring.socket_room || link->taken < link->asked_for) &&
		       advance(&link->taken,
			       MIN(link->produced, work_limit(rank, link->confirmed)));
	case 3:
		return !is_cut && can_receive &&
		       advance(&link->arrived, MIN(link->taken, link->room_offered));
	default:
		return can_send && (ring.socket_room || !is_cut) &&
		       advance(&link->confirmed,
			       MIN(link->taken, link->arrived + ring.socket_room));
	}
}

static void play_out(void)
{
	uint32_t part_count = 6, move_count = ring.rank_count * ring.channel_count * part_count;

	for (bool has_moved = true; has_moved;) {
		has_moved = false;
		for (uint32_t i = 0, first = pick(move_count); i < move_count && !has_moved; i++) {
			uint32_t move = (first + i) % move_count, part = move % part_count;
			uint32_t rank = move / part_count / ring.channel_count;
			uint32_t channel = move / part_count % ring.channel_count;

			has_moved =
				part ? run_link(rank, channel, part - 1) : run_gpu(rank, channel);
		}
	}
}

/* @uncounted is how many earlier collectives needed no link of this rank. */
static void record_end(uint32_t rank, uint32_t channel, bool is_send, uint32_t uncounted)
{
	const struct connection *link = &ring.connections[is_send ? rank : previous(rank)][channel];
	uint32_t collective = (is_send ? link->confirmed : link->consumed) / ring.messages;
	uint32_t before = collective * ring.messages;
	bool has_work = collective < issued_by(rank);

	if (!has_work && !(is_send && ring.socket_room))
		return;

	struct link_end *end =
		add_end(linked[rank].own, is_send, is_send ? next(rank) : previous(rank),
			MIN((is_send ? link->produced : link->consumed) - before, ring.messages) *
				ring.slice,
			((is_send ? link->taken : link->room_offered) - before) * ring.slice,
			((is_send ? link->confirmed : link->arrived) - before) * ring.slice);

	end->base = BASE + before * ring.slice;
	end->sequence = has_work ? FINISHED - uncounted + collective + 1 : 0;
	end->step_count = has_work ? ring.messages * ring.slice : 0;
	end->slice = has_work ? ring.slice : 0;
	end->connection = 2 * channel;
	end->is_untouched &= has_work;
}

static void record(uint32_t rank)
{
	struct linked_rank *one = &linked[rank];
	uint32_t finished = finished_by(rank), uncounted = pick(3);

	for (uint32_t end = 0; end < 2 * ring.channel_count; end++)
		record_end(rank, end / 2, end % 2, uncounted);
	one->launched[COUNTED_ALL_REDUCE] = FINISHED + issued_by(rank);
	one->own->collectives = FINISHED - uncounted + issued_by(rank);
	if (rank == ring.faulty && ring.fault == STOPPED_PROCESS) {
		/* Its GPU may go on, but nothing records that. */
		finished = MIN(finished, (MAX(ring.at, 1U) - 1) / ring.messages);
		one->process.state = THREAD_STOPPED;
	}
	one->process.recorder = paused_on_gpu(FINISHED + finished, issued_by(rank) - finished);
	if (rank == ring.faulty && ring.fault == LATE_HOST) {
		one->process.stack = READING;
		one->process.state = THREAD_BLOCKED;
	}
}

static void play_many(enum fault fault)
{
	for (uint32_t seed = 0; seed < PLAYS; seed++) {
		ring = (struct ring){ .fault = fault, .random = seed * 2654435761U };
		ring.rank_count = 3 + pick(LINKED_RANKS_MAX - 2);
		ring.channel_count = 1 + pick(CHANNELS_MAX);
		ring.slice = 1 + pick(2);
		ring.messages = 2 * (ring.rank_count - 1) * (1 + pick(3));
		ring.socket_room = pick(2) ? 1 + pick(40) : 0;
		ring.faulty = pick(ring.rank_count);
		ring.at = pick(2 * ring.messages);
		ring.issued = ring.at / ring.messages + 2 + pick(3);
		play_out();
		start_linked(ring.rank_count);
		for (uint32_t rank = 0; rank < ring.rank_count; rank++)
			record(rank);
		add_linked();
		verdict = sketch_judge(job);

		const char *link =
			arena_printf(&job->arena, "%u>%u", ring.faulty, next(ring.faulty));
		const char *faulty = arena_printf(&job->arena, "%u", ring.faulty);
		const char *culprits = sketch_culprits(verdict);
		bool may_blame_nobody = fault == FROZEN_GPU && !*culprits;

		if (strcmp(named_links(), fault == CUT_LINK ? link : "") != 0 ||
		    (strcmp(culprits, fault == CUT_LINK ? "" : faulty) != 0 && !may_blame_nobody))
			fail_msg("seed %u, rank %s: links \"%s\" and culprits \"%s\": %s", seed,
				 faulty, named_links(), culprits, verdict->summary);
	}
}

TEST(test_cut_link_is_always_named_and_no_rank_is_blamed)
{
	play_many(CUT_LINK);
}

TEST(test_endless_kernel_is_always_blamed_and_never_taken_for_a_link)
{
	play_many(ENDLESS_KERNEL);
}

TEST(test_gpu_that_freezes_inside_a_collective_blames_no_other_rank_and_no_link)
{
	play_many(FROZEN_GPU);
}

TEST(test_late_host_is_always_blamed_and_never_taken_for_a_link)
{
	play_many(LATE_HOST);
}

TEST(test_stopped_process_is_always_blamed_and_never_taken_for_a_link)
{
	play_many(STOPPED_PROCESS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_cut_link_is_always_named_and_no_rank_is_blamed),
		CASE(test_endless_kernel_is_always_blamed_and_never_taken_for_a_link),
		CASE(test_gpu_that_freezes_inside_a_collective_blames_no_other_rank_and_no_link),
		CASE(test_late_host_is_always_blamed_and_never_taken_for_a_link),
		CASE(test_stopped_process_is_always_blamed_and_never_taken_for_a_link),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
