// SPDX-License-Identifier: MIT
#include "node/agent/workers/sample_round.h"

#include <sys/param.h>

#include "base/array.h"

#define BLOCKED_READS_MAX 8 /* past this, the cause is the host's, and every read would block */
#define READS_MAX (BLOCKED_READS_MAX + 2)
#define PATIENCE_NS NS_PER_S /* for a blocked read, in a round that is not the last */
#define CRASHES_MAX 2
#define DICTIONARY_BYTES_MAX (256 << 20)

/* A worker's own totals of a process's bytes through sockets. */
struct traffic_reading {
	const struct worker *worker;
	uint64_t sent_bytes;
	uint64_t received_bytes;
};

struct sampled_process {
	uint64_t start_ticks;
	struct arena arena; /* holds @previous, and its changes */
	struct sample previous;
	struct traffic_reading traffic; /* in the last whole sample */
	bool has_previous;
	uint32_t rank_tag;
	uint8_t role;
	uint8_t crashes;
};

/* Why a sample has less than it might. */
struct shortfall {
	enum sample_status status;
	struct gap gap;
};

static const struct shortfall blocked = {
	SAMPLE_BLOCKED,
	{ "stacks: reading a process's memory or files did not return",
	  "look for a dead mount, or a driver that holds the process's memory lock" }
};
static const struct shortfall crowded = {
	SAMPLE_BLOCKED,
	{ "stacks: not read, since reads of too many other processes on the host are blocked",
	  "look for a dead mount that holds the job's libraries" }
};
static const struct shortfall late = { SAMPLE_BLOCKED,
				       { "stacks: not read in time", "try a longer --timeout" } };
static const struct shortfall crashed = {
	SAMPLE_FAILED,
	{ "stacks: the agent's worker died while reading a process",
	  "try --backend proc, and report this as a bug in hangdx" }
};

struct read {
	struct sample_round *sampling;
	struct worker *worker; /* NULL if this entry is free */
	uint32_t index;
	int64_t started_ns;
	const struct shortfall *quick; /* why it runs only the sources that never block; or NULL */
	bool awaited;		       /* this round still needs its sample */
	msgpack_sbuffer partial;
};

struct sample_round {
	struct pool *pool;
	const struct sample_round_events *events;
	void *context;
	struct task task;
	int64_t timeout_ns;
	uv_timer_t *timer;
	struct dictionary dictionary;

	struct sampled_process *subjects; /* in step with task.pids */
	size_t subject_capacity;
	size_t pid_capacity;

	struct read reads[READS_MAX];
	struct read *leading; /* the read that the next one waits for */
	bool in_round;
	bool is_last;
	uint32_t round;
	uint32_t next; /* the index of the subject */
	int64_t deadline_ns;
};

/*
 * Workers count from different moments, and a sample that is cut short has no count. So the totals
 * that are sent start at 0, and grow by what one worker has seen between two whole samples.
 */
static void total_traffic(struct sampled_process *subject, const struct worker *worker,
			  struct sample *sample)
{
	const struct traffic_reading now = { worker, sample->sent_bytes, sample->received_bytes };
	const struct traffic_reading before = subject->traffic;

	sample->sent_bytes = subject->previous.sent_bytes;
	sample->received_bytes = subject->previous.received_bytes;
	if (sample->status != SAMPLE_READ)
		return;
	subject->traffic = now;
	if (before.worker != worker)
		return;
	sample->sent_bytes += now.sent_bytes - MIN(before.sent_bytes, now.sent_bytes);
	sample->received_bytes +=
		now.received_bytes - MIN(before.received_bytes, now.received_bytes);
}

static void record(struct sample_round *sampling, uint32_t index, const struct worker *worker,
		   const void *bytes, size_t size, const struct shortfall *shortfall)
{
	struct sampled_process *subject = &sampling->subjects[index];
	struct arena arena = ARENA_INIT(MESSAGE_DECODED_MAX);
	struct sample sample, changes;

	if (!size || codec_decode(&sample_codec, bytes, size, &arena, NULL, &sample)) {
		sample = (struct sample){ .time_ns = clock_monotonic_ns() +
						     sampling->task.wall_offset_ns };
		shortfall = shortfall ?: &crashed;
	}
	sample.round = sampling->round;
	if (shortfall && sample.status == SAMPLE_READ) {
		sample.status = shortfall->status;
		sample_add_gap(&sample, &arena, shortfall->gap.what, shortfall->gap.remedy);
	}
	total_traffic(subject, worker, &sample);
	if (sample_drop_unchanged(&sample, subject->has_previous ? &subject->previous : NULL,
				  &arena, &changes))
		changes = sample;
	arena_deinit(&subject->arena);
	subject->arena = arena;
	subject->previous = sample;
	subject->has_previous = true;
	sampling->events->sampled(sampling->context, index, &changes);
}

/* Make do with what the worker had before its last read. */
static void settle(struct read *read, const struct shortfall *shortfall)
{
	if (read->awaited)
		record(read->sampling, read->index, read->worker, read->partial.data,
		       read->partial.size, shortfall);
	read->awaited = false;
}

static void add_entry(struct sample_round *sampling, enum reply_kind kind, const void *bytes,
		      size_t size)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(MESSAGE_DECODED_MAX);
	struct members members;
	struct stack stack;

	if (kind == REPLY_STACK && !codec_decode(&stack_codec, bytes, size, &arena, NULL, &stack))
		dictionary_add_stack(&sampling->dictionary, &stack);
	if (kind == REPLY_MEMBERS &&
	    !codec_decode(&members_codec, bytes, size, &arena, NULL, &members))
		dictionary_add_members(&sampling->dictionary, &members);
}

static void advance(struct sample_round *sampling);

static void on_reply(void *context, enum reply_kind kind, const void *bytes, size_t size)
{
	struct read *read = context;
	struct sample_round *sampling = read->sampling;

	if (kind < REPLY_PARTIAL) {
		add_entry(sampling, kind, bytes, size);
		return;
	}
	if (kind == REPLY_PARTIAL) {
		msgpack_sbuffer_clear(&read->partial);
		msgpack_sbuffer_write(&read->partial, bytes, size);
		return;
	}
	if (kind != REPLY_RESULT) {
		sampling->subjects[read->index].crashes++;
		settle(read, &crashed);
	} else if (read->awaited) {
		record(sampling, read->index, read->worker, bytes, size, read->quick);
	}
	read->worker = NULL;
	read->awaited = false;
	if (sampling->leading == read)
		sampling->leading = NULL;
	advance(sampling);
}

static const struct shortfall *reason_to_be_quick(const struct sample_round *sampling,
						  uint32_t index)
{
	uint32_t pids[WORKERS_MAX], count = pool_blocked_pids(sampling->pool, pids), reads = 0;

	for_each_item(pid, pids, count) {
		if (*pid == sampling->task.pids[index])
			return &blocked;
	}
	for_each_item(read, sampling->reads, READS_MAX) {
		if (read->worker && read->index == index)
			return &late;
		reads += read->worker != NULL;
	}
	if (sampling->subjects[index].crashes >= CRASHES_MAX)
		return &crashed;
	return reads >= BLOCKED_READS_MAX || !pool_has_spare(sampling->pool) ? &crowded : NULL;
}

/* Return: false to be called again later. */
static bool start_read(struct sample_round *sampling, uint32_t index)
{
	const struct sampled_process *subject = &sampling->subjects[index];
	const struct shortfall *quick = reason_to_be_quick(sampling, index);
	struct read *read = NULL;
	bool hopeless = false;

	/* A routine sample's second round only asks whether the ranks move. */
	if (process_role_is_auxiliary(subject->role) &&
	    (subject->previous.status == SAMPLE_EXITED ||
	     (sampling->task.is_routine && sampling->round)))
		return true;
	for_each_item(entry, sampling->reads, READS_MAX) {
		read = entry->worker ? read : entry;
		hopeless |= entry->worker && entry->index == index && entry->quick;
	}
	if (!read || hopeless || clock_monotonic_ns() >= sampling->deadline_ns) {
		record(sampling, index, NULL, NULL, 0, quick ?: &late);
		return true;
	}
	sampling->task.pid = sampling->task.pids[index];
	sampling->task.start_ticks = subject->start_ticks;
	sampling->task.quick = quick;
	sampling->task.role = subject->role;
	sampling->task.rank_tag = subject->rank_tag;
	read->worker = pool_start(sampling->pool, &sampling->task, on_reply, read);
	if (!read->worker)
		return false;
	read->index = index;
	read->started_ns = clock_monotonic_ns();
	read->quick = quick;
	read->awaited = true;
	msgpack_sbuffer_clear(&read->partial);
	sampling->leading = read;
	return true;
}

static void advance(struct sample_round *sampling)
{
	if (!sampling->in_round)
		return;
	while (!sampling->leading && sampling->next < sampling->task.pid_count &&
	       start_read(sampling, sampling->next))
		sampling->next++;
	if (sampling->next < sampling->task.pid_count)
		return;
	for_each_item(read, sampling->reads, READS_MAX) {
		if (read->awaited)
			return;
	}
	sampling->in_round = false;
	uv_timer_stop(sampling->timer);
	sampling->events->round_ended(sampling->context);
}

static void on_tick(uv_timer_t *timer)
{
	struct sample_round *sampling = timer->data;
	int64_t now_ns = clock_monotonic_ns();

	for_each_item(read, sampling->reads, READS_MAX) {
		if (!read->worker)
			continue;

		int64_t stalled_ns = worker_stalled_ns(read->worker);
		bool is_blocked = stalled_ns >= POOL_STALL_NS;
		/* One that works without end must leave the others time too. */
		bool is_slow = now_ns - read->started_ns >= sampling->timeout_ns / 2;
		bool expired = now_ns >= sampling->deadline_ns;

		if (read == sampling->leading && (is_blocked || is_slow || expired))
			sampling->leading = NULL;
		if (expired || (!sampling->is_last && (stalled_ns >= PATIENCE_NS || is_slow)))
			settle(read, is_blocked ? &blocked : &late);
	}
	advance(sampling);
}

void sample_round_start(struct sample_round *sampling, uint32_t round, bool is_last,
			int64_t deadline_ns)
{
	sampling->in_round = true;
	sampling->round = round;
	sampling->is_last = sampling->task.is_last = is_last;
	sampling->deadline_ns = deadline_ns;
	sampling->next = 0;
	sampling->leading = NULL;
	uv_timer_start(sampling->timer, on_tick, 0, POOL_TICK_MS);
}

int sample_round_add(struct sample_round *sampling, const struct process *process)
{
	uint32_t count = sampling->task.pid_count;

	for (uint32_t i = 0; i < count; i++) {
		if (sampling->task.pids[i] == process->pid &&
		    sampling->subjects[i].start_ticks == process->start_ticks)
			return -EEXIST;
	}
	if (count == SELECTION_PROCESSES_MAX)
		return -E2BIG;
	if (array_reserve(sampling->subjects, sampling->subject_capacity, count + 1) ||
	    array_reserve(sampling->task.pids, sampling->pid_capacity, count + 1))
		return -ENOMEM;
	sampling->subjects[count] =
		(struct sampled_process){ .start_ticks = process->start_ticks,
					  .rank_tag =
						  process_has_rank(process) ? process->rank + 1 : 0,
					  .role = process->role };
	sampling->task.pids[sampling->task.pid_count++] = process->pid;
	return 0;
}

int64_t sample_round_monotonic_ns(const struct sample_round *sampling, const struct sample *sample)
{
	return sample->time_ns - sampling->task.wall_offset_ns;
}

const struct dictionary *sample_round_dictionary(const struct sample_round *sampling)
{
	return &sampling->dictionary;
}

int sample_round_create(struct pool *pool, const struct capture_order *order,
			const struct sample_round_events *events, void *context,
			struct sample_round **ret)
{
	_cleanup_(freep) struct sample_round *sampling = calloc(1, sizeof(*sampling));

	if (!sampling || !(sampling->timer = loop_timer_create(pool_loop(pool), sampling)))
		return -ENOMEM;
	sampling->pool = pool;
	sampling->events = events;
	sampling->context = context;
	sampling->timeout_ns = order->schedule.timeout_ns;
	sampling->dictionary = DICTIONARY_INIT(DICTIONARY_BYTES_MAX);
	sampling->task = (struct task){ .kind = TASK_SAMPLE,
					.uid = order->uid,
					.backend = order->backend,
					.may_ptrace = order->may_ptrace,
					.omits_job_text = order->omits_job_text,
					.gpu = order->gpu,
					.is_routine = order->is_routine,
					.wall_offset_ns = clock_wall_ns() - clock_monotonic_ns(),
					.session = clock_monotonic_ns() };
	for_each_item(read, sampling->reads, READS_MAX)
		read->sampling = sampling;
	*ret = take_ptr(sampling);
	return 0;
}

void sample_round_close(struct sample_round *sampling)
{
	if (!sampling)
		return;
	for_each_item(read, sampling->reads, READS_MAX) {
		if (read->worker)
			worker_release(read->worker);
		msgpack_sbuffer_destroy(&read->partial);
	}
	for_each_item(subject, sampling->subjects, sampling->task.pid_count)
		arena_deinit(&subject->arena);
	loop_handle_close(sampling->timer);
	dictionary_deinit(&sampling->dictionary);
	free(sampling->subjects);
	free(sampling->task.pids);
	free(sampling);
}
