// SPDX-License-Identifier: MIT
#include "coordinator/hub/requests/capture_builder.h"

#include <sys/param.h>
#include <uthash.h>

#include "base/array.h"
#include "base/clock.h"
#include "protocol/summary.h"

#define HOLDERS_MAX 4
#define WANTED_MAX (1 << 20)
#define KNOWN_COUNT 1024
#define REFETCH_NS NS_PER_S
#define HOST_BYTES_MAX (1ULL << 30) /* of the capture, so that no one host can fill it */

struct contributor {
	uint32_t *processes; /* from its own numbering to the capture's */
	size_t process_capacity;
	uint32_t process_count;
	uint32_t rounds;
	uint64_t bytes;
	bool has_found;
	bool lost;
};

/* An entry that has been named and has not come yet. */
struct wanted {
	uint64_t id;
	uint32_t holders[HOLDERS_MAX]; /* the first is the one that was asked */
	uint32_t holder_count;
	uint32_t round;
	int64_t asked_ns;
	UT_hash_handle hh;
};

struct capture_builder {
	struct capture *capture;
	struct contributor *hosts;
	struct progress progress;
	uint32_t *missing; /* for each round: hosts that have not sent it, and wanted entries */
	bool has_job;

	struct delta_cache cache;
	uint64_t known_stacks[KNOWN_COUNT]; /* some IDs that the dictionary has */
	struct wanted *wanted;
	capture_builder_fetch_callback fetch;
	void *context;
	uint64_t batch[MESSAGE_IDS_MAX];
	uint32_t batch_count;
	uint32_t batch_host;
};

static void count_rounds(struct capture_builder *builder)
{
	struct progress *progress = &builder->progress;

	while (progress->rounds_done < progress->round_count &&
	       !builder->missing[progress->rounds_done])
		progress->rounds_done++;
}

static void pass_rounds(struct capture_builder *builder, uint32_t first, uint32_t end)
{
	for (uint32_t round = first; round < end; round++)
		builder->missing[round]--;
	count_rounds(builder);
}

static void send_batch(struct capture_builder *builder)
{
	if (builder->batch_count)
		builder->fetch(builder->context, builder->batch_host,
			       &(struct fetch){ builder->batch, builder->batch_count });
	builder->batch_count = 0;
}

static void ask_for(struct capture_builder *builder, struct wanted *wanted)
{
	if (builder->batch_count == MESSAGE_IDS_MAX || builder->batch_host != wanted->holders[0])
		send_batch(builder);
	builder->batch_host = wanted->holders[0];
	builder->batch[builder->batch_count++] = wanted->id;
	wanted->asked_ns = clock_monotonic_ns();
}

static struct wanted *find_wanted(const struct capture_builder *builder, uint64_t id)
{
	struct wanted *wanted;

	HASH_FIND_BYHASHVALUE(hh, builder->wanted, &id, sizeof(id), (unsigned)id, wanted);
	return wanted;
}

static void want(struct capture_builder *builder, uint32_t host, uint32_t round, uint64_t id)
{
	struct wanted *wanted = find_wanted(builder, id);

	if (wanted) {
		if (wanted->holder_count < HOLDERS_MAX &&
		    wanted->holders[wanted->holder_count - 1] != host)
			wanted->holders[wanted->holder_count++] = host;
		return;
	}
	if (HASH_COUNT(builder->wanted) == WANTED_MAX || !(wanted = malloc(sizeof(*wanted))))
		return;
	*wanted =
		(struct wanted){ .id = id, .holders = { host }, .holder_count = 1, .round = round };
	HASH_ADD_BYHASHVALUE(hh, builder->wanted, id, sizeof(id), (unsigned)id, wanted);
	if (!wanted->hh.tbl) {
		free(wanted);
		return;
	}
	builder->missing[round]++;
	ask_for(builder, wanted);
}

static void stop_wanting(struct capture_builder *builder, struct wanted *wanted)
{
	if (!wanted)
		return;
	HASH_DEL(builder->wanted, wanted);
	pass_rounds(builder, wanted->round, wanted->round + 1);
	free(wanted);
}

static void ask_next_holder(struct capture_builder *builder, struct wanted *wanted)
{
	if (!--wanted->holder_count) {
		stop_wanting(builder, wanted);
		return;
	}
	memmove(wanted->holders, wanted->holders + 1, wanted->holder_count * sizeof(uint32_t));
	ask_for(builder, wanted);
}

void capture_builder_retry(struct capture_builder *builder, int64_t timeout_ns)
{
	int64_t now_ns = clock_monotonic_ns();
	struct wanted *wanted, *next;

	HASH_ITER(hh, builder->wanted, wanted, next) {
		if (builder->hosts[wanted->holders[0]].lost ||
		    now_ns - wanted->asked_ns >=
			    (wanted->holder_count > 1 ? REFETCH_NS : timeout_ns))
			ask_next_holder(builder, wanted);
	}
	send_batch(builder);
}

static void want_stack(struct capture_builder *builder, uint32_t host, uint32_t round, uint64_t id)
{
	uint64_t *known = &builder->known_stacks[id % KNOWN_COUNT];

	if (!id || *known == id)
		return;
	if (dictionary_stack(&builder->capture->dictionary, id))
		*known = id;
	else
		want(builder, host, round, id);
}

/* What @own has in common with @seen has been looked at already. */
static void want_group(struct capture_builder *builder, uint32_t host, uint32_t round,
		       const struct comm_group *own, const struct comm_group *seen)
{
	if (own->members_id && own->members_id != seen->members_id &&
	    !dictionary_members(&builder->capture->dictionary, own->members_id))
		want(builder, host, round, own->members_id);
	for_each_item(operation, own->pending,
		      own->pending == seen->pending ? 0 : own->pending_count)
		want_stack(builder, host, round, operation->stack_id);
	if (own->latest && own->latest != seen->latest)
		want_stack(builder, host, round, own->latest->stack_id);
	if (own->history && own->history != seen->history)
		for_each_item(site, own->history->sites, own->history->site_count)
			want_stack(builder, host, round, site->stack_id);
}

/*
 * The round under way is @round, which a sample that is sent again does not say. @seen is a
 * recorder that the same host has sent before, or NULL.
 */
static void want_entries(struct capture_builder *builder, uint32_t host, uint32_t round,
			 const struct sample *changes, const struct recorder *seen)
{
	static const struct comm_group no_group;
	const struct recorder *recorder = changes->recorder;

	for_each_any_thread(thread, changes) {
		const struct activity *activity = thread->activity;

		if (!activity)
			continue;
		want_stack(builder, host, round, activity->stack_id);
		for_each_item(coroutine, activity->coroutines, activity->coroutine_count)
			want_stack(builder, host, round, coroutine->stack_id);
		for_each_item(exception, activity->exceptions, activity->exception_count)
			want_stack(builder, host, round, exception->stack_id);
	}
	for (uint32_t i = 0; changes->gpu_trace && i < changes->gpu_trace->tally_count; i++)
		want_stack(builder, host, round, changes->gpu_trace->tallies[i].stack_id);
	for (uint32_t i = 0; changes->gpu_trace && i < changes->gpu_trace->call_count; i++)
		want_stack(builder, host, round, changes->gpu_trace->calls[i].stack_id);
	for (uint32_t i = 0; changes->progress && i < changes->progress->kernel_count; i++)
		want_stack(builder, host, round, changes->progress->kernels[i].stack_id);
	for (uint32_t i = 0; recorder && recorder != seen && i < recorder->group_count; i++)
		want_group(builder, host, round, &recorder->groups[i],
			   seen && i < seen->group_count ? &seen->groups[i] : &no_group);
}

static void add_entries(struct capture_builder *builder, uint32_t host,
			const struct entries *entries)
{
	struct dictionary *dictionary = &builder->capture->dictionary;

	for_each_item(stack, entries->stacks, entries->stack_count) {
		const struct stack *kept = dictionary_add_stack(dictionary, stack);

		stop_wanting(builder, find_wanted(builder, kept ? kept->id : stack->id));
	}
	for_each_item(members, entries->members, entries->members_count) {
		const struct members *kept = dictionary_add_members(dictionary, members);

		stop_wanting(builder, find_wanted(builder, kept ? kept->id : members->id));
	}
	for_each_item(id, entries->unknown_ids, entries->unknown_count) {
		struct wanted *wanted = find_wanted(builder, *id);

		if (wanted && wanted->holders[0] == host)
			ask_next_holder(builder, wanted);
	}
}

static int replace_host(struct capture *capture, uint32_t index, struct host host)
{
	host.name = capture->hosts[index].name;
	host.status = capture->hosts[index].status;
	return capture_set_host(capture, index, &host);
}

static int add_job(struct capture_builder *builder, const struct job *job)
{
	struct job *ours = &builder->capture->info.job;

	if (job->world_size > RANKS_MAX)
		return -EBADMSG;
	if (!builder->has_job && codec_copy(&job_codec, job, &builder->capture->arena, ours))
		return -ENOMEM;
	builder->has_job = true;
	builder->progress.world_size = ours->world_size = MAX(ours->world_size, job->world_size);
	return 0;
}

static int add_selection(struct capture_builder *builder, uint32_t index,
			 const struct selection *selection)
{
	struct contributor *host = &builder->hosts[index];
	uint32_t total = host->process_count + selection->process_count;
	int result = add_job(builder, &selection->job)
			     ?: replace_host(builder->capture, index, selection->host);

	if (result || total > SELECTION_PROCESSES_MAX)
		return result ?: -EBADMSG;
	if (array_reserve(host->processes, host->process_capacity, total))
		return -ENOMEM;
	for_each_item(process, selection->processes, selection->process_count) {
		process->host = index;
		result = capture_add_process(builder->capture, process);
		if (result < 0)
			return result;
		host->processes[host->process_count++] = result;
	}
	host->has_found = true;
	return 0;
}

static int begin_part(struct capture_builder *builder, uint32_t index, uint32_t round)
{
	struct host *host = &builder->capture->hosts[index];

	if (!builder->hosts[index].has_found || round < builder->hosts[index].rounds ||
	    round >= builder->progress.round_count)
		return -EBADMSG;
	builder->progress.hosts_answered += host->status == HOST_SILENT;
	host->status = HOST_ANSWERED;
	return 0;
}

static void end_round(struct capture_builder *builder, struct contributor *host, uint32_t round)
{
	pass_rounds(builder, host->rounds, round + 1);
	host->rounds = round + 1;
}

/* The process that @host knows by @number, or NULL. */
static struct process *find_process(const struct capture_builder *builder,
				    const struct contributor *host, uint64_t number)
{
	return number < host->process_count ? &builder->capture->processes[host->processes[number]]
					    : NULL;
}

static int add_sample(struct capture_builder *builder, struct process *process,
		      const struct sample *sample)
{
	int result =
		capture_add_sample(builder->capture, process - builder->capture->processes, sample);

	builder->progress.ranks_seen +=
		!result && process->role == PROCESS_RANK && process->sample_count == 1;
	return result;
}

static int add_samples(struct capture_builder *builder, uint32_t index,
		       const struct samples *samples)
{
	struct contributor *host = &builder->hosts[index];
	int result = samples->process_count == samples->sample_count
			     ? begin_part(builder, index, samples->round)
			     : -EBADMSG;

	for (uint32_t i = 0; i < samples->sample_count && !result; i++) {
		struct process *process = find_process(builder, host, samples->processes[i]);

		if (!process)
			return -EBADMSG;
		samples->samples[i].round = samples->round;
		want_entries(builder, index, samples->round, &samples->samples[i], NULL);
		result = add_sample(builder, process, &samples->samples[i]);
	}
	if (!result && samples->ends_round)
		end_round(builder, host, samples->round);
	return result;
}

/* The state of reading one MESSAGE_SUMMARY. */
struct summary_reading {
	struct reader reader;
	struct arena *scratch;
	uint32_t index; /* of its host */
	uint32_t round;
	struct members last_members;
	struct sample last_first;
	bool has_first;
};

static int take_found(struct capture_builder *builder, struct summary_reading *reading)
{
	struct selection selection;

	return delta_take(&reading->reader, &selection_codec, NULL, reading->scratch, NULL,
			  &selection)
		       ?: add_selection(builder, reading->index, &selection);
}

static int take_members(struct capture_builder *builder, struct summary_reading *reading)
{
	struct members members;
	int result = delta_take(&reading->reader, &members_codec, &reading->last_members,
				reading->scratch, NULL, &members);

	if (result || members.count > SUMMARY_MEMBERS_MAX)
		return result ?: -EBADMSG;
	reading->last_members = members;
	add_entries(builder, reading->index,
		    &(struct entries){ .members = &members, .members_count = 1 });
	return 0;
}

static int take_sample(struct capture_builder *builder, struct summary_reading *reading,
		       bool is_first)
{
	struct contributor *host = &builder->hosts[reading->index];
	struct process *process = find_process(builder, host, reader_varint(&reading->reader));
	struct sample sample;

	if (!process || (!is_first && !process->sample_count))
		return -EBADMSG;

	const struct sample *base = !is_first ? &process->samples[process->sample_count - 1]
				    : reading->has_first ? &reading->last_first
							 : NULL;
	int result = begin_part(builder, reading->index, reading->round)
			     ?: delta_take(&reading->reader, &sample_codec, base,
					   &builder->capture->arena, &builder->cache, &sample);

	if (result || sample.round > reading->round)
		return result ?: -EBADMSG;
	/* What it shares takes no memory, but still makes work. */
	host->bytes += sample_weight(&sample);
	if (host->bytes > HOST_BYTES_MAX)
		return -ENOMEM;

	struct sample changes = sample;

	if (base && base->background == sample.background)
		changes.background_count = 0;
	want_entries(builder, reading->index, reading->round, &changes,
		     base ? base->recorder : NULL);
	if (is_first) {
		builder->progress.ranks_seen -=
			process->role == PROCESS_RANK && process->sample_count;
		process->sample_count = 0;
		reading->last_first = sample;
		reading->has_first = true;
	}
	return add_sample(builder, process, &sample);
}

static int add_summary(struct capture_builder *builder, uint32_t index,
		       const struct summary_part *part, struct arena *scratch)
{
	struct summary_reading reading = { .reader = READER_INIT(part->records, part->size),
					   .scratch = scratch,
					   .index = index,
					   .round = part->round };
	int result = 0;

	while (!result && reader_left(&reading.reader)) {
		uint64_t kind = reader_varint(&reading.reader);

		if (kind == SUMMARY_FOUND)
			result = take_found(builder, &reading);
		else if (kind == SUMMARY_MEMBERS)
			result = take_members(builder, &reading);
		else if (kind == SUMMARY_FIRST || kind == SUMMARY_NEXT)
			result = take_sample(builder, &reading, kind == SUMMARY_FIRST);
		else
			result = -EBADMSG;
	}
	result = result ?: begin_part(builder, index, part->round);
	if (!result && part->ends_round)
		end_round(builder, &builder->hosts[index], part->round);
	return result;
}

static int add_body(struct capture_builder *builder, uint32_t index, enum message_kind kind,
		    const union message_body *body, struct arena *scratch)
{
	switch (kind) {
	case MESSAGE_SAMPLES:
		return add_samples(builder, index, &body->samples);
	case MESSAGE_SUMMARY:
		return add_summary(builder, index, &body->summary, scratch);
	case MESSAGE_FOUND:
		return add_selection(builder, index, &body->selection);
	case MESSAGE_ENTRIES:
		add_entries(builder, index, &body->entries);
		return 0;
	default:
		return -EBADMSG;
	}
}

/* What samples point to is the bulk, so it is decoded where it will stay. The rest is copied. */
static int add_message(struct capture_builder *builder, uint32_t index,
		       const struct message *message, struct error *err)
{
	_cleanup_(arena_deinit) struct arena scratch = ARENA_INIT(MESSAGE_DECODED_MAX);
	struct arena *arena =
		message->kind == MESSAGE_SAMPLES ? &builder->capture->arena : &scratch;
	union message_body body;
	int result = message_decode_apart(message, &scratch, arena, err, &body);

	if (result)
		return result == -ENOTSUP ? 0 : result; /* a kind that a later release has added */
	result = add_body(builder, index, message->kind, &body, &scratch);
	send_batch(builder);
	if (result)
		return error_say(err, result, "a reply of kind %u %s", message->kind,
				 result == -ENOMEM ? "does not fit in memory"
						   : "does not follow from those before it");
	return 0;
}

int capture_builder_add(struct capture_builder *builder, uint32_t index,
			const struct message *message, struct error *err)
{
	struct contributor *host = &builder->hosts[index];
	struct arena *arena = &builder->capture->arena;
	size_t before = arena->used, limit = arena->limit;

	if (host->bytes > HOST_BYTES_MAX)
		return error_say(err, -E2BIG, "its agent sent more than %llu MB",
				 HOST_BYTES_MAX >> 20);
	arena->limit = MIN(before + MESSAGE_DECODED_MAX, limit);

	int result = add_message(builder, index, message, err);

	arena->limit = limit;
	arena->failed = false;
	host->bytes += arena->used - before;
	return result;
}

void capture_builder_lose(struct capture_builder *builder, uint32_t index, const struct gap *why)
{
	struct contributor *contributor = &builder->hosts[index];
	struct host *host = &builder->capture->hosts[index];
	struct sample list = { .gaps = host->gaps, .gap_count = host->gap_count };

	if (!contributor->lost && contributor->rounds < builder->progress.round_count) {
		pass_rounds(builder, contributor->rounds, builder->progress.round_count);
		sample_add_gap(&list, &builder->capture->arena, why->what, why->remedy);
		host->gaps = list.gaps;
		host->gap_count = list.gap_count;
		/* Or a rank whose sample never came would be taken for one that has exited. */
		host->fully_scanned &= contributor->rounds > 0;
	}
	contributor->lost = true;
}

uint32_t capture_builder_host_rounds(const struct capture_builder *builder, uint32_t index)
{
	return builder->hosts[index].rounds;
}

const struct progress *capture_builder_progress(const struct capture_builder *builder)
{
	return &builder->progress;
}

struct capture **capture_builder_capture(struct capture_builder *builder)
{
	return &builder->capture;
}

int capture_builder_create(const struct capture_info *info, const struct host *hosts,
			   uint32_t host_count, uint32_t round_count,
			   capture_builder_fetch_callback fetch, void *context,
			   struct capture_builder **ret)
{
	struct capture_builder *builder = calloc(1, sizeof(*builder));

	if (!builder)
		return -ENOMEM;
	builder->hosts = calloc(host_count + 1, sizeof(*builder->hosts));
	builder->missing = calloc(round_count, sizeof(*builder->missing));
	builder->has_job = info->job.name && *info->job.name;
	builder->fetch = fetch;
	builder->context = context;

	int result = builder->hosts && builder->missing ? capture_create(info, &builder->capture)
							: -ENOMEM;
	for (uint32_t i = 0; i < host_count && result >= 0; i++)
		result = capture_add_host(builder->capture, &hosts[i]);
	if (result < 0) {
		capture_builder_destroy(builder);
		return result;
	}
	builder->capture->samples_each = round_count;
	builder->progress = (struct progress){ .hosts_asked = host_count,
					       .world_size = info->job.world_size,
					       .round_count = round_count };
	for (uint32_t round = 0; round < round_count; round++)
		builder->missing[round] = host_count;
	*ret = builder;
	return 0;
}

void capture_builder_destroy(struct capture_builder *builder)
{
	if (!builder)
		return;
	while (builder->wanted)
		stop_wanting(builder, builder->wanted);
	for (uint32_t i = 0; i < builder->progress.hosts_asked; i++)
		free(builder->hosts[i].processes);
	capture_destroy(builder->capture);
	free(builder->hosts);
	free(builder->missing);
	free(builder);
}
