// SPDX-License-Identifier: MIT
/*
 * Verdicts from the records of `hangdx run`, on jobs that are played out here. Every rank has the
 * same program, and a launch ends once those that it exchanges with have begun theirs.
 */
#include "tests/unit/sketch.h"

#define SYNCING "cuStreamSynchronize@libcuda.so.1 train@train.py:20"
#define READING "read@libc.so.6 load@data.py:7 train@train.py:18"
#define RANK_COUNT 8
#define LAUNCHES 6
#define PAUSE_S 47
#define LONG_AGO_NS (SKETCH_START_NS + SKETCH_WINDOW_NS - PAUSE_S * NS_PER_S)

enum launch {
	IN_WORLD,
	IN_PAIR,
	AROUND_RING, /* a send and a receive, which NCCL reports as one */
	LAUNCH_KINDS
};

enum fault {
	FAULT_NONE,
	FAULT_HOST,   /* it has not enqueued the launch */
	FAULT_KERNEL, /* its GPU does not get to it */
	FAULT_LINK,   /* what it sends in it does not arrive */
};

static struct play {
	enum launch program[LAUNCHES];
	enum fault faults[RANK_COUNT];
	uint32_t at; /* the launch that the faults strike */
	bool has_recorder;
	uint32_t finished[RANK_COUNT];
	struct gpu_progress progress[RANK_COUNT];
} play;

static struct capture *job;
static struct verdict *verdict;

static int clean_up(void **state _unused_)
{
	verdict_destroy(take_ptr(verdict));
	capture_destroy(take_ptr(job));
	play = (struct play){ 0 };
	return 0;
}

static uint32_t next(uint32_t rank)
{
	return (rank + 1) % RANK_COUNT;
}

static uint32_t previous(uint32_t rank)
{
	return (rank + RANK_COUNT - 1) % RANK_COUNT;
}

static bool has_begun(uint32_t rank, uint32_t launch)
{
	bool is_held = play.faults[rank] == FAULT_HOST || play.faults[rank] == FAULT_KERNEL;

	return launch <= play.finished[rank] && !(is_held && launch >= play.at);
}

static bool can_finish(uint32_t rank, uint32_t launch)
{
	enum launch kind = play.program[launch];

	for (uint32_t other = 0; other < RANK_COUNT; other++) {
		bool is_needed = kind == IN_WORLD || other == rank ||
				 (kind == IN_PAIR ? other == (rank ^ 1)
						  : other == next(rank) || other == previous(rank));
		bool is_cut = play.faults[other] == FAULT_LINK && launch == play.at &&
			      (kind != AROUND_RING || other != next(rank));

		if (is_needed && (!has_begun(other, launch) || is_cut))
			return false;
	}
	return true;
}

static void add_operation(struct communicator_progress *own, struct pending_operation operation)
{
	struct pending_operation *added =
		arena_append(&job->arena, own->operations, own->operation_count);

	require(added);
	*added = operation;
	added->input = "Float32[8]";
	added->enqueued_ns = LONG_AGO_NS;
}

static void add_link(struct communicator_progress *own, struct waiting_link link)
{
	require(arena_append(&job->arena, own->links, own->link_count));
	own->links[own->link_count - 1] = link;
}

static void enqueue(uint32_t rank, uint32_t launch)
{
	enum launch kind = play.program[launch];
	struct communicator_progress *own = &play.progress[rank].communicators[kind == IN_PAIR];
	int64_t started_ns = has_begun(rank, launch) ? LONG_AGO_NS : 0;
	uint64_t sequence = kind == AROUND_RING ? ++own->peers[0].sends : ++own->collectives;
	uint32_t to = (own->rank + 1) % own->size, from = (own->rank + own->size - 1) % own->size;

	own->peers[1].receives = own->peers[0].sends;
	if (launch < play.finished[rank])
		return;
	if (started_ns)
		add_link(own, (struct waiting_link){ 1, from, false, kind == AROUND_RING });
	if (started_ns && play.faults[rank] == FAULT_LINK)
		add_link(own, (struct waiting_link){ 1, to, true, kind == AROUND_RING });
	if (kind != AROUND_RING) {
		add_operation(own,
			      (struct pending_operation){ "ncclAllReduce", .sequence = sequence,
							  .started_ns = started_ns });
		return;
	}
	add_operation(own, (struct pending_operation){ "send", NULL, sequence, 0, started_ns, to,
						       OPERATION_SEND });
	add_operation(own, (struct pending_operation){ "recv", NULL, sequence, 0, started_ns, from,
						       OPERATION_RECV });
}

static void record(uint32_t rank)
{
	struct communicator_progress *own = arena_new(&job->arena, struct communicator_progress, 2);
	struct peer_transfers *peers = arena_new(&job->arena, struct peer_transfers, 4);
	struct unfinished_kernel *kernel = arena_new(&job->arena, struct unfinished_kernel, 1);

	require(own && peers && kernel);
	peers[0].peer = next(rank);
	peers[1].peer = previous(rank);
	own[0] = (struct communicator_progress){ UINT64_C(1) << 60, .movement = 1,
						 .peers = peers,    .peer_count = 2,
						 .rank = rank,	    .size = RANK_COUNT };
	own[1] = (struct communicator_progress){ (uint64_t)(2 + rank / 2) << 60, .movement = 1,
						 .peers = peers + 2, .rank = rank % 2, .size = 2 };
	*kernel = (struct unfinished_kernel){ "_Z4spinv", "grid 1x1x1", .since_ns = LONG_AGO_NS };
	play.progress[rank] = (struct gpu_progress){
		own,	  kernel,	   2, play.faults[rank] == FAULT_KERNEL, LONG_AGO_NS,
		NS_PER_S, .gap_count = 100
	};
	for (uint32_t launch = 0; launch < (play.faults[rank] == FAULT_HOST ? play.at : LAUNCHES);
	     launch++)
		enqueue(rank, launch);
}

/* For a program of collectives in the world. */
static const struct recorder *make_recorder(uint32_t rank)
{
	struct recorder *recorder = sketch_recorder(job, PAUSE_S, 1);
	struct comm_group *world = sketch_group(job, recorder, "0", play.finished[rank]);

	world->backend = "nccl";
	for (uint32_t i = 0; i < play.progress[rank].communicators->operation_count; i++)
		sketch_issue(job, recorder, world, "all_reduce");
	return recorder;
}

static void play_out(void)
{
	job = sketch_job(RANK_COUNT);
	for (uint32_t turn = 0; turn < LAUNCHES * RANK_COUNT * RANK_COUNT; turn++) {
		uint32_t rank = turn % RANK_COUNT;

		if (play.finished[rank] < LAUNCHES && can_finish(rank, play.finished[rank]))
			play.finished[rank]++;
	}
	for (uint32_t rank = 0; rank < RANK_COUNT; rank++)
		record(rank);
}

static void judge(void)
{
	for (uint32_t rank = 0; rank < RANK_COUNT; rank++) {
		bool is_reading = play.faults[rank] == FAULT_HOST;
		const struct gpu_progress *progress = &play.progress[rank];

		sketch_process(job,
			       (struct sketched){
				       .rank = rank,
				       .stack = is_reading ? READING : SYNCING,
				       .state = is_reading ? THREAD_BLOCKED : THREAD_RUNNING,
				       .progress = progress->communicators ? progress : NULL,
				       .recorder = play.has_recorder ? make_recorder(rank) : NULL,
			       });
	}
	verdict = sketch_judge(job);
}

static void expect(const char *cause, const char *culprits)
{
	if (verdict->status != VERDICT_HUNG || strcmp(cause_name(verdict->cause), cause) != 0 ||
	    strcmp(sketch_culprits(verdict), culprits) != 0)
		fail_msg("not %s of \"%s\" but %s of \"%s\": %s", cause, culprits,
			 cause_name(verdict->cause), sketch_culprits(verdict), verdict->summary);
}

/* Every program of five launches and a last one in the world, struck at its second. */
static void try_every_program(enum fault fault, const char *cause)
{
	for (uint32_t number = 0; number < 243; number++) {
		uint32_t rank = number % RANK_COUNT;
		char culprit[2] = { fault == FAULT_LINK ? '\0' : (char)('0' + rank) };

		for (uint32_t i = 0, digits = number; i < LAUNCHES - 1; i++, digits /= LAUNCH_KINDS)
			play.program[i] = digits % LAUNCH_KINDS;
		play.faults[rank] = fault;
		play.at = 1;
		play_out();
		judge();
		expect(cause, culprit);
		clean_up(NULL);
	}
}

static void test_rank_stuck_on_its_host_is_the_only_culprit(void **state _unused_)
{
	try_every_program(FAULT_HOST, "blocked_io");
}

static void test_rank_stuck_in_a_kernel_is_the_only_culprit(void **state _unused_)
{
	try_every_program(FAULT_KERNEL, "kernel_stuck");
}

static void test_cut_link_blames_no_rank(void **state _unused_)
{
	try_every_program(FAULT_LINK, "transfer_stopped");
}

static void test_recorder_names_the_collective_that_a_gpu_has_not_begun(void **state _unused_)
{
	play = (struct play){ .faults[5] = FAULT_KERNEL, .at = 2, .has_recorder = true };
	play_out();
	judge();
	expect("kernel_stuck", "5");
	assert_contains(verdict->summary,
			"has issued all_reduce #3 of group world (ranks 0-7), but its GPU");
	assert_contains(verdict->summary, "most likely in kernel spin, unfinished for 47 s");
}

static void test_link_is_named_beside_a_recorder(void **state _unused_)
{
	play = (struct play){ .faults[7] = FAULT_LINK, .at = 2, .has_recorder = true };
	play_out();
	judge();
	expect("transfer_stopped", "");
	assert_contains(verdict->summary, "from rank 7 on gpu001 to rank 0 on gpu001");
}

static void test_kernel_that_may_wait_for_a_stuck_host_is_not_blamed(void **state _unused_)
{
	play = (struct play){ .faults = { [2] = FAULT_HOST, [3] = FAULT_KERNEL }, .at = 2 };
	play_out();
	judge();
	expect("blocked_io", "2");
}

static void test_no_rank_is_blamed_if_all_are_in_a_kernel(void **state _unused_)
{
	play = (struct play){ .at = 2, .has_recorder = true };
	for (uint32_t rank = 0; rank < RANK_COUNT; rank++)
		play.faults[rank] = FAULT_KERNEL;
	play_out();
	judge();
	expect("kernel_stuck", "");
}

static void test_rank_without_the_library_is_not_blamed(void **state _unused_)
{
	play = (struct play){ .faults[1] = FAULT_LINK, .at = 2 };
	play_out();
	play.progress[4] = (struct gpu_progress){ 0 };
	judge();
	assert_string_equal(sketch_culprits(verdict), "");
}

static void test_partial_records_blame_no_rank(void **state _unused_)
{
	play = (struct play){ .faults[1] = FAULT_LINK, .at = 2 };
	play_out();
	play.progress[4].is_partial = true;
	play.progress[4].communicators->operations->started_ns = 0;
	judge();
	assert_string_equal(sketch_culprits(verdict), "");
}

#define CASE(name) cmocka_unit_test_teardown(name, clean_up)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_rank_stuck_on_its_host_is_the_only_culprit),
		CASE(test_rank_stuck_in_a_kernel_is_the_only_culprit),
		CASE(test_cut_link_blames_no_rank),
		CASE(test_recorder_names_the_collective_that_a_gpu_has_not_begun),
		CASE(test_link_is_named_beside_a_recorder),
		CASE(test_kernel_that_may_wait_for_a_stuck_host_is_not_blamed),
		CASE(test_no_rank_is_blamed_if_all_are_in_a_kernel),
		CASE(test_rank_without_the_library_is_not_blamed),
		CASE(test_partial_records_blame_no_rank),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
