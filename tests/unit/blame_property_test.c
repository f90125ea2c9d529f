// SPDX-License-Identifier: MIT
/*
 * Generated jobs, with tensor, pipeline and data groups, run until a fault stops them. The ranks
 * with a fault are known, so every verdict can be checked. A failure prints its seed.
 */
#include <sys/param.h>

#include "tests/unit/sketch.h"

#define SEEDS 3000
#define RANKS_MOST 64
#define STEPS 4
#define CALLS_MAX (STEPS * 8)
#define RUN_AHEAD 3 /* operations that a host queues on its GPU before it waits */

enum axis {
	AXIS_WORLD,
	AXIS_TENSOR,
	AXIS_DATA,
	AXIS_PIPELINE,
	AXES
};

enum fault {
	FAULT_NONE,
	FAULT_BLOCK,
	FAULT_STOP,
	FAULT_EXIT,
	FAULT_SKIP,
	FAULT_OTHER_OPERATION,
	FAULT_OTHER_SIZE,
	FAULTS,
};

struct instruction {
	const char *name, *input;
	enum axis axis;
	int peer; /* of a transfer, else -1 */
};

/* Indexed by its place in the mesh, which is not its rank. */
struct worker {
	struct instruction calls[CALLS_MAX];
	uint32_t call_count;
	uint32_t done;	/* calls that have finished */
	uint32_t limit; /* calls that it will ever issue */
	uint32_t rank;
	enum fault fault;
	bool is_unseen;
};

struct mesh {
	struct worker workers[RANKS_MOST];
	uint32_t tensor, data, stages, count;
	bool is_nccl, has_members, has_recorder;
	unsigned int random;
};

static uint32_t pick(struct mesh *mesh, uint32_t count)
{
	return (rand_r(&mesh->random) >> 4) % count;
}

static uint32_t group_of(const struct mesh *mesh, uint32_t place, enum axis axis)
{
	uint32_t stage_size = mesh->tensor * mesh->data;

	if (axis == AXIS_TENSOR)
		return place / mesh->tensor;
	if (axis == AXIS_DATA)
		return place / stage_size * mesh->tensor + place % mesh->tensor;
	return axis == AXIS_PIPELINE ? place % stage_size : 0;
}

static void add_call(struct worker *worker, const char *name, enum axis axis, int peer)
{
	worker->calls[worker->call_count++] = (struct instruction){ name, "Float[16]", axis, peer };
}

static void write_program(struct mesh *mesh, uint32_t place)
{
	struct worker *worker = &mesh->workers[place];
	uint32_t stage_size = mesh->tensor * mesh->data;

	for (uint32_t step = 0; step < STEPS; step++) {
		if (place >= stage_size)
			add_call(worker, "recv", AXIS_PIPELINE, place - stage_size);
		if (mesh->tensor > 1) {
			add_call(worker, "all_gather", AXIS_TENSOR, -1);
			add_call(worker, "all_reduce", AXIS_TENSOR, -1);
		}
		if (place + stage_size < mesh->count)
			add_call(worker, "send", AXIS_PIPELINE, place + stage_size);
		if (mesh->data > 1)
			add_call(worker, "all_reduce", AXIS_DATA, -1);
		add_call(worker, "barrier", AXIS_WORLD, -1);
	}
	worker->limit = worker->call_count;
}

/* In the second step, so that every group has been used and the job has not ended. */
static void inject(struct mesh *mesh, struct worker *worker)
{
	uint32_t per_step = worker->call_count / STEPS, at = per_step + pick(mesh, per_step);
	struct instruction *call = &worker->calls[at];

	if (worker->fault)
		return;
	worker->fault = 1 + pick(mesh, FAULTS - 1);
	if (worker->fault == FAULT_SKIP) {
		memmove(call, call + 1, (--worker->call_count - at) * sizeof(*call));
		worker->limit--;
	} else if (worker->fault == FAULT_OTHER_OPERATION && call->peer < 0) {
		call->name = "broadcast";
	} else if (worker->fault == FAULT_OTHER_SIZE && !strcmp(call->name, "all_reduce")) {
		call->input = "Float[17]";
	} else {
		worker->fault = worker->fault > FAULT_EXIT ? FAULT_BLOCK : worker->fault;
		worker->limit = at;
	}
}

static const struct instruction *next_call(const struct worker *worker)
{
	return worker->done < worker->limit ? &worker->calls[worker->done] : NULL;
}

static bool takes_part(const struct mesh *mesh, uint32_t other, uint32_t place,
		       const struct instruction *call)
{
	if (call->peer >= 0)
		return other == place || other == (uint32_t)call->peer;
	return group_of(mesh, other, call->axis) == group_of(mesh, place, call->axis);
}

static bool try_to_finish(struct mesh *mesh, uint32_t place)
{
	const struct instruction *call = next_call(&mesh->workers[place]);

	for (uint32_t other = 0; call && other < mesh->count; other++) {
		const struct instruction *theirs = next_call(&mesh->workers[other]);

		if (other == place || !takes_part(mesh, other, place, call))
			continue;
		if (!theirs || theirs->axis != call->axis ||
		    (call->peer >= 0 ? theirs->peer != (int)place
				     : strcmp(theirs->name, call->name) != 0 ||
					       strcmp(theirs->input, call->input) != 0))
			return false;
	}
	for (uint32_t other = 0; call && other < mesh->count; other++)
		mesh->workers[other].done += takes_part(mesh, other, place, call);
	return call;
}

static void generate(struct mesh *mesh, unsigned int seed)
{
	*mesh = (struct mesh){ .random = seed * 2654435761U };
	do {
		mesh->tensor = 1 << pick(mesh, 3);
		mesh->data = 1 + pick(mesh, 4);
		mesh->stages = 1 + pick(mesh, 4);
		mesh->count = mesh->tensor * mesh->data * mesh->stages;
	} while (mesh->count < 2);
	mesh->is_nccl = pick(mesh, 2);
	mesh->has_members = mesh->is_nccl || pick(mesh, 2);
	mesh->has_recorder = mesh->is_nccl || pick(mesh, 4);

	for (uint32_t place = 0; place < mesh->count; place++) {
		uint32_t other = pick(mesh, place + 1);

		write_program(mesh, place);
		mesh->workers[place].rank = mesh->workers[other].rank;
		mesh->workers[other].rank = place;
	}
	for (uint32_t faults = 1 + pick(mesh, 2); faults; faults--)
		inject(mesh, &mesh->workers[pick(mesh, mesh->count)]);
	for (uint32_t unseen = pick(mesh, 2) * (1 + pick(mesh, 3)); unseen; unseen--)
		mesh->workers[pick(mesh, mesh->count)].is_unseen = true;

	for (bool moved = true; moved;) {
		moved = false;
		for (uint32_t place = 0; place < mesh->count; place++)
			moved |= try_to_finish(mesh, place);
	}
}

static uint64_t add_members(const struct mesh *mesh, struct capture *job, uint32_t place,
			    enum axis axis)
{
	uint32_t ranks[RANKS_MOST];
	struct members members = { .ranks = ranks };

	for (uint32_t other = 0; other < mesh->count; other++)
		if (group_of(mesh, other, axis) == group_of(mesh, place, axis))
			ranks[members.count++] = mesh->workers[other].rank;
	return mesh->has_members ? dictionary_add_members(&job->dictionary, &members)->id : 0;
}

static struct recorder *record(const struct mesh *mesh, struct capture *job, uint32_t place)
{
	static const char *const descriptions[] = { "default_pg", "tp", "dp", "pp" };
	const struct worker *worker = &mesh->workers[place];
	struct recorder *recorder = sketch_recorder(job, 60, 1);
	uint32_t issued = MIN(worker->done + (mesh->is_nccl ? RUN_AHEAD : 1), worker->limit);

	for (enum axis axis = 0; axis < AXES; axis++) {
		struct comm_group *group = sketch_group(
			job, recorder,
			arena_printf(&job->arena, "%u", 100 * axis + group_of(mesh, place, axis)),
			0);

		group->description = descriptions[axis];
		group->backend = mesh->is_nccl ? "nccl" : "gloo";
		group->members_id = add_members(mesh, job, place, axis);
	}
	for (uint32_t i = 0; i < issued; i++) {
		const struct instruction *call = &worker->calls[i];
		struct comm_group *group = &recorder->groups[call->axis];
		struct operation *operation = sketch_issue(job, recorder, group, call->name);

		operation->input = call->input;
		if (call->peer >= 0) {
			operation->kind = *call->name == 's' ? OPERATION_SEND : OPERATION_RECV;
			operation->peer = mesh->workers[call->peer].rank;
			group->last_issued--;
		}
		if (i >= worker->done)
			continue;
		group->last_finished = group->last_issued;
		group->latest = operation;
		group->pending = NULL;
		group->pending_count = group->pending_total = 0;
		recorder->unfinished--;
	}
	return recorder;
}

static void add_worker(const struct mesh *mesh, struct capture *job, uint32_t place)
{
	const struct worker *worker = &mesh->workers[place];
	const struct instruction *call = next_call(worker);
	struct sketched process = { .rank = worker->rank,
				    .recorder =
					    mesh->has_recorder ? record(mesh, job, place) : NULL };

	if (worker->is_unseen) {
		sketch_silent_host(job, worker->rank);
		return;
	}
	if (call && mesh->is_nccl) {
		process.stack = "cudaStreamSynchronize@libcudart.so.13 log_loss@train.py:90";
		process.state = THREAD_RUNNING;
	} else if (call) {
		process.stack = arena_printf(&job->arena, IN_TORCH("%s") "step@train.py:%u",
					     call->name, 10 + call->axis);
		if (call->peer >= 0)
			process.variable =
				(struct variable){ .name = *call->name == 's' ? "dst" : "src",
						   .integer = mesh->workers[call->peer].rank,
						   .frame = 1 };
	} else if (worker->done == worker->call_count) {
		process.stack = IN_TORCH("destroy_process_group") "main@train.py:99";
	} else if (worker->fault == FAULT_EXIT) {
		return;
	} else {
		process.stack = "read@libc.so.6 load@data.py:7";
		process.state = worker->fault == FAULT_STOP ? THREAD_STOPPED : THREAD_BLOCKED;
	}
	sketch_process(job, process);
}

static struct capture *capture_of(const struct mesh *mesh)
{
	struct capture *job = sketch_job(mesh->count);

	for (uint32_t place = 0; place < mesh->count; place++)
		add_worker(mesh, job, place);
	return job;
}

static enum confidence confidence_of_blame(const struct verdict *verdict, uint32_t rank)
{
	for_each_item(finding, verdict->findings, verdict->finding_count)
		if (finding->is_blamed && rankset_contains(&finding->ranks, rank))
			return finding->confidence;
	return CONFIDENCE_LOW;
}

static void for_each_seed(void (*check)(const struct mesh *, const struct verdict *, unsigned int))
{
	static struct mesh mesh;

	for (unsigned int seed = 1; seed <= SEEDS; seed++) {
		generate(&mesh, seed);

		_cleanup_(capture_destroyp) struct capture *job = capture_of(&mesh);
		_cleanup_(verdict_destroyp) struct verdict *verdict = sketch_judge(job);

		check(&mesh, verdict, seed);
	}
}

static bool only_halts(const struct mesh *mesh)
{
	for_each_item(worker, &mesh->workers[0], mesh->count)
		if (worker->fault > FAULT_EXIT)
			return false;
	return true;
}

static void check_innocents(const struct mesh *mesh, const struct verdict *verdict,
			    unsigned int seed)
{
	for_each_item(worker, &mesh->workers[0], mesh->count) {
		if (!rankset_contains(&verdict->culprits, worker->rank))
			continue;
		if (worker->is_unseen)
			fail_msg("seed %u: rank %u was not seen, and is blamed", seed,
				 worker->rank);
		if (!worker->fault &&
		    (only_halts(mesh) ||
		     confidence_of_blame(verdict, worker->rank) == CONFIDENCE_HIGH))
			fail_msg("seed %u: rank %u is innocent: %s", seed, worker->rank,
				 verdict->summary);
	}
}

/* Where ranks only halt, and do nothing wrong, no innocent is blamed with any confidence. */
TEST(test_no_innocent_rank_is_blamed_with_high_confidence)
{
	for_each_seed(check_innocents);
}

static void check_halted(const struct mesh *mesh, const struct verdict *verdict, unsigned int seed)
{
	uint32_t halted = 0, blamed = 0;

	for_each_item(worker, &mesh->workers[0], mesh->count) {
		if (worker->is_unseen)
			return;
		halted += worker->fault && !next_call(worker);
		blamed += worker->fault && rankset_contains(&verdict->culprits, worker->rank);
	}
	if (only_halts(mesh) && halted < mesh->count && mesh->has_recorder &&
	    (verdict->status != VERDICT_HUNG || !blamed))
		fail_msg("seed %u: nobody is blamed: %s", seed, verdict->summary);
}

TEST(test_a_halted_rank_is_blamed_when_every_rank_is_seen)
{
	for_each_seed(check_halted);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_no_innocent_rank_is_blamed_with_high_confidence),
		cmocka_unit_test(test_a_halted_rank_is_blamed_when_every_rank_is_seen),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
