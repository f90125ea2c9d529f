// SPDX-License-Identifier: MIT
#include "node/collectives/collectives.h"

#include "base/clock.h"
#include "node/collectives/locate.h"
#include "node/collectives/ring.h"
#include "node/collectives/work_match.h"
#include "node/python/interpreter.h"
#include "protocol/flight_history.h"
#include "protocol/libraries/libraries.h"

#define ATTEMPTS_MAX 4 /* a running job can change its recorder under a read */
#define RELIST_INTERVAL_NS (2 * NS_PER_S)
#define STILL_NS (500 * NS_PER_MS) /* less than any proof takes */
#define SCRATCH_BYTES_MAX (64UL << 20)
#define TURN_ON "start the job with TORCH_FR_BUFFER_SIZE=2000"

static const struct gap gap_off = { "collectives: the Flight Recorder is off", TURN_ON };
static const struct gap gap_absent = {
	"collectives: no Flight Recorder yet: it is off, or no process group has been made",
	"if the job has a process group, " TURN_ON,
};
static const struct gap gap_not_found = {
	"collectives: no Flight Recorder found: it is off, not yet used, or of unknown layout",
	TURN_ON " and PyTorch 2.8 or later, or run `hangdx show` on its dump files",
};
static const struct gap gap_unknown = {
	"collectives: this PyTorch's Flight Recorder has an unknown layout, or kept changing",
	"run `hangdx show` on its dump files (TORCH_FR_DUMP_TEMP_FILE), or add the release with "
	"scripts/flight_layout.py",
};
static const struct gap gap_no_queues = {
	"collectives: what each GPU has begun: nccl2's queues have an unknown layout",
	"add the release with scripts/flight_layout.py",
};

struct collectives_memo {
	struct locator locator;
	int64_t missed_ns; /* since when none has been found in the mappings as last listed */
	struct ring *rings[FLIGHT_LOGS_MAX]; /* in the order of the places */
	struct python_runtime python;
	bool has_python;
};

static void forget(_unused_ void *state, void *note)
{
	struct collectives_memo *memo = note;

	for_each_item(ring, memo->rings, FLIGHT_LOGS_MAX)
		ring_destroy(*ring);
	free(memo);
}

static int update_rings(const struct evidence_context *context, struct collectives_memo *memo,
			const struct recorder_places *places)
{
	for (size_t i = 0; i < places->count; i++) {
		if (memo->rings[i] && ring_address(memo->rings[i]) == places->items[i].address)
			continue;
		ring_destroy(take_ptr(memo->rings[i]));
		if (ring_create(context->target, places->items[i].address, &memo->rings[i]))
			return -ENOMEM;
		/* The process may run a new program. The source of stacks reports a failure. */
		memo->has_python = !python_find(context->modules, context->target,
						&(struct error){ 0 }, &memo->python);
	}
	return 0;
}

static int add_gap(const struct evidence_context *context, const struct gap *gap)
{
	evidence_add_gap(context, gap->what, gap->remedy);
	return 0;
}

/* Have @log point to a copy of its entries, in @scratch, that says what the GPU has begun. */
static int add_gpu_states(const struct evidence_context *context, uint64_t hook,
			  struct arena *scratch, struct flight_log *log)
{
	struct work_queue *queues;
	uint32_t count;
	int result = -EBADMSG;

	for (int attempt = 0; hook && attempt < ATTEMPTS_MAX && result == -EBADMSG; attempt++)
		result = work_queues_read(context->target, hook, scratch, &queues, &count);
	if (result == -EBADMSG)
		return add_gap(context, &gap_no_queues);
	if (result || !count)
		return result;

	struct flight_entry *entries = arena_new(scratch, struct flight_entry, log->entry_count);

	if (!entries)
		return -ENOMEM;
	memcpy(entries, log->entries, log->entry_count * sizeof(*entries));
	for_each_item(queue, queues, count)
		work_match(queue, entries, log->entry_count);
	log->entries = entries;
	return 0;
}

/* All of a process's recorders or none: a part would show a waiting rank as an idle one. */
static int read_recorder(const struct evidence_context *context, struct collectives_memo *memo,
			 const struct recorder_places *places, struct recorder *ret)
{
	_cleanup_(arena_deinit) struct arena scratch = ARENA_INIT(SCRATCH_BYTES_MAX);
	struct flight_log logs[FLIGHT_LOGS_MAX];
	struct python_reader python;
	size_t count = 0;
	int result = update_rings(context, memo, places);

	if (result)
		return result;
	python_reader_init(&python, context->target, &memo->python, &scratch);
	for (size_t i = 0; i < places->count; i++) {
		result = ring_read(memo->rings[i], context->sample,
				   memo->has_python ? &python : NULL, &logs[count]);
		if (result == -ENODATA)
			continue;
		if (!result && logs[count].entry_count &&
		    library_backend_is(places->items[i].backend, BACKEND_HAS_WORK_QUEUES))
			result = add_gpu_states(context, places->hook, &scratch, &logs[count]);
		if (result)
			return result;
		logs[count++].backend = places->items[i].backend;
	}
	if (!count)
		return -ENODATA;

	result = flight_summarise(logs, count, context->arena, context->dictionary, ret);
	if (!result && context->role == PROCESS_RANK)
		flight_add_histories((struct flight_logs){ logs, count },
				     clock_wall_ns() - STILL_NS, context->arena,
				     context->dictionary, ret);
	for_each_item(log, logs, count)
		if (ring_describe_error(log->context))
			return ring_describe_error(log->context);
	if (result != -E2BIG)
		return result;
	evidence_add_gap(context, FLIGHT_GROUPS_GAP, NULL);
	return 0;
}

/* The process may have been sampled before it imported PyTorch. */
static int locate(const struct evidence_context *context, struct collectives_memo *memo,
		  struct recorder_places *ret)
{
	int64_t now_ns = clock_monotonic_ns();
	int result = 0;

	if (memo->missed_ns && now_ns - memo->missed_ns > RELIST_INTERVAL_NS) {
		memo->missed_ns = 0;
		result = target_refresh_mappings(context->target);
	}
	result = result ?: locate_recorders(&memo->locator, context->modules, context->target, ret);
	memo->missed_ns = !result && ret->count ? 0 : memo->missed_ns ?: now_ns;
	return result;
}

static int gather(_unused_ void *state, const struct evidence_context *context, struct error *err)
{
	struct recorder_places places;
	struct recorder recorder;

	/* A loader worker has no recorder of its own, only its rank's as it was at the fork. */
	if (evidence_is_auxiliary(context))
		return 0;
	if (!*context->memo)
		*context->memo = calloc(1, sizeof(struct collectives_memo));

	struct collectives_memo *memo = *context->memo;
	int result = memo ? locate(context, memo, &places) : -ENOMEM;
	if (result == -ENOENT)
		return 0;
	if (result)
		return error_set(err, result, "collectives: cannot find the Flight Recorder");
	if (!places.count)
		return add_gap(context, places.searched ? &gap_not_found : &gap_absent);

	for (int attempt = 1;; attempt++) {
		result = read_recorder(context, memo, &places, &recorder);
		if (result != -EBADMSG && result != -EFAULT)
			break;
		if (attempt == ATTEMPTS_MAX)
			return add_gap(context, &gap_unknown);
	}
	if (result == -ENODATA)
		return add_gap(context, &gap_off);
	if (result)
		return error_set(err, result, "collectives: cannot read the Flight Recorder");

	context->sample->recorder = arena_new(context->arena, struct recorder, 1);
	if (!context->sample->recorder)
		return error_set(err, -ENOMEM, "collectives: cannot read the Flight Recorder");
	*context->sample->recorder = recorder;
	return 0;
}

const struct evidence_source collectives_source = {
	.name = "collectives",
	.may_block = true,
	.gather = gather,
	.forget = forget,
};
