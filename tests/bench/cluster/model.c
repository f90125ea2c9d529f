// SPDX-License-Identifier: MIT
#include "tests/bench/cluster/model.h"

#include "base/clock.h"
#include "base/hash.h"
#include "node/agent/summarizer.h"
#include "protocol/capture_file.h"
#include "protocol/libraries/libraries.h"

#define ARENA_BYTES (256 << 20)
#define PROCESSES_MAX 64 /* on a host */
#define PIDS_PER_RANK 50000
#define PID_SPREAD 3000000
#define TID_SPREAD 500
#define COUNTER_SPREAD 1000000
#define RANK_SPREAD_NS (20 * NS_PER_MS)	      /* between ranks that do the same */
#define OPERATION_SPREAD_NS (200 * NS_PER_US) /* on top of that, for each thing that they do */
#define POLLING_NS (5 * NS_PER_S)	      /* a thread that has run so lately keeps running */

/* The bits of a rank of job.py. */
enum dimension {
	TENSOR = 1,
	DATA = 2,
	PIPELINE = 4,
};

/* A process of the large job, and the real one that it is like. */
struct copy {
	struct model *model;
	const struct process *source;
	const struct process *source_rank;
	uint32_t rank;
};

/* A number below @limit that is always the same for one @seed and @what. */
static uint64_t spread(uint64_t seed, uint64_t what, uint64_t limit)
{
	return hash_number(seed, what) % limit;
}

void model_load(struct model *model, const char *path, uint32_t host_count, int64_t age_ns)
{
	struct error err = { 0 };
	uint32_t found = 0;

	*model = (struct model){ .host_count = host_count, .age_ns = age_ns };
	model_check(capture_file_load(path, &err, &model->capture), &err);
	for_each_item(process, model->capture->processes, model->capture->process_count) {
		if (process->role == PROCESS_RANK && process->rank < MODEL_RANKS) {
			model->ranks[process->rank] = process;
			found++;
		}
		for_each_item(sample, process->samples, process->sample_count) {
			const struct excerpts *excerpts = take_ptr(sample->excerpts);

			for (uint32_t i = 0; excerpts && i < excerpts->source_count; i++)
				arena_push(&model->capture->arena, model->sources.sources,
					   model->sources.source_count, excerpts->sources[i]);
		}
	}
	if (found != MODEL_RANKS || host_count % 2)
		model_check(
			error_say(&err, -EINVAL, "8 ranks and an even number of hosts are needed"),
			&err);
}

const char *model_host_name(struct arena *arena, uint32_t host)
{
	return arena_printf(arena, "gpu%05u", host);
}

struct found_job model_job(const struct model *model, struct arena *arena, uint32_t host)
{
	struct found_job found = {
		model->capture->info.job, model->ranks[0]->program, { 0 }, 1, 3
	};

	found.job.world_size = model->host_count * MODEL_RANKS;
	for (uint32_t i = 0; i < MODEL_RANKS; i++)
		rankset_append(&found.ranks, arena, host * MODEL_RANKS + i);
	return found;
}

static uint32_t stage_size(const struct model *model)
{
	return model->host_count / 2 * MODEL_RANKS;
}

static const struct process *find_source(const struct model *model, uint32_t rank)
{
	uint32_t slot = rank % MODEL_RANKS, stage = rank >= stage_size(model) ? PIPELINE : 0;

	if (rank % stage_size(model) / MODEL_RANKS == model->host_count / 4)
		return model->ranks[stage | (slot ? TENSOR : 0)];
	return model->ranks[stage | DATA | (slot & TENSOR)];
}

/* A process's or a thread's. */
static uint32_t move_id(const struct copy *copy, uint32_t id)
{
	if (!id)
		return 0;
	return id + copy->rank % MODEL_RANKS * PIDS_PER_RANK +
	       spread(copy->rank / MODEL_RANKS, 0, PID_SPREAD) +
	       (id > copy->source_rank->pid ? spread(copy->rank, 1, TID_SPREAD) : 0);
}

static int64_t move_time(const struct copy *copy, int64_t time_ns)
{
	return time_ns ? time_ns + (int64_t)(spread(copy->rank, 2, RANK_SPREAD_NS) +
					     spread(copy->rank, time_ns, OPERATION_SPREAD_NS))
		       : 0;
}

/* The rank's group that spans the same dimensions as @real. */
static const struct members *find_members(const struct copy *copy, const struct members *real)
{
	struct model *model = copy->model;
	uint32_t stage = stage_size(model), spans = real->ranks[0] ^ real->ranks[real->count - 1];
	uint32_t first = (spans & TENSOR ? 0 : copy->rank % MODEL_RANKS) +
			 (spans & DATA ? 0 : copy->rank % stage / MODEL_RANKS * MODEL_RANKS) +
			 (spans & PIPELINE ? 0 : copy->rank / stage * stage);
	const struct members **known = index_item(&model->lists, &model->capture->arena,
						  hash_number(spans, first), sizeof(void *));

	if (*known)
		return *known;

	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(ARENA_BYTES);
	struct members members = { 0 };

	for (uint32_t p = 0; p < (spans & PIPELINE ? 2 * stage : 1); p += stage)
		for (uint32_t d = 0; d < (spans & DATA ? stage : 1); d += MODEL_RANKS)
			for (uint32_t t = 0; t < (spans & TENSOR ? MODEL_RANKS : 1); t++)
				arena_push(&arena, members.ranks, members.count, first + p + d + t);
	return *known = dictionary_add_members(&model->capture->dictionary, &members);
}

static void move_operation(const struct copy *copy, struct operation *operation)
{
	uint32_t stage = stage_size(copy->model);

	operation->tid = move_id(copy, operation->tid);
	operation->issued_ns = move_time(copy, operation->issued_ns);
	operation->finished_ns = move_time(copy, operation->finished_ns);
	if (operation->peer >= 0)
		operation->peer = (int32_t)((copy->rank + stage) % (2 * stage));
}

static int compare_ranks(const void *a, const void *b)
{
	return (*(const uint32_t *)a > *(const uint32_t *)b) -
	       (*(const uint32_t *)a < *(const uint32_t *)b);
}

static void move_groups(const struct copy *copy, struct sample *sample, struct arena *arena)
{
	struct recorder *recorder = sample->recorder;
	uint32_t world = 2 * stage_size(copy->model), next = 0;

	recorder->last_issue_ns = move_time(copy, recorder->last_issue_ns);
	recorder->progress_ns = move_time(copy, recorder->progress_ns);
	recorder->longest_gap_ns = move_time(copy, recorder->longest_gap_ns);
	for_each_item(pause, recorder->pauses, recorder->pause_count)
		pause->duration_ns = move_time(copy, pause->duration_ns);
	for_each_item(group, recorder->groups, recorder->group_count) {
		const struct members *members =
			find_members(copy, dictionary_members(&copy->model->capture->dictionary,
							      group->members_id));
		uint32_t number = (group - recorder->groups) * world + members->ranks[0];

		group->name = arena_printf(arena, "%u", number);
		group->members_id = members->id;
		for_each_item(operation, group->pending, group->pending_count)
			move_operation(copy, operation);
		if (group->latest)
			move_operation(copy, group->latest);
		for_each_item(age_us, group->arrival_ages_us, group->arrival_count)
			*age_us += spread(copy->rank, *age_us, OPERATION_SPREAD_NS / NS_PER_US);
		for (uint32_t i = 0; group->history && i < group->history->site_count; i++)
			group->history->sites[i].tid = move_id(copy, group->history->sites[i].tid);
		if (!library_backend_is(group->backend, BACKEND_ON_GPU) || !sample->gpu ||
		    next == sample->gpu->communicator_count)
			continue;

		/* They were made in the order of their groups. */
		struct communicator *communicator = &sample->gpu->communicators[next++];
		const uint32_t *own = bsearch(&copy->rank, members->ranks, members->count,
					      sizeof(*own), compare_ranks);

		communicator->hash = hash_number(0, number);
		communicator->size = members->count;
		communicator->rank = own - members->ranks;
	}
}

static void move_thread(const struct copy *copy, const struct sample *real, int64_t later_ns,
			struct thread *thread)
{
	struct thread_wait *wait = &thread->activity->wait;

	thread->cpu_us += spread(copy->rank, thread->tid, COUNTER_SPREAD);
	thread->switches += spread(copy->rank, ~thread->tid, COUNTER_SPREAD);
	thread->tid = move_id(copy, thread->tid);
	if (real->time_ns - thread->last_run_ns < POLLING_NS)
		thread->last_run_ns += later_ns - RANK_SPREAD_NS - OPERATION_SPREAD_NS;
	thread->last_run_ns = move_time(copy, thread->last_run_ns);
	wait->address += wait->address ? spread(copy->rank, 3, UINT32_MAX) << 12 : 0;
	wait->holder_pid = move_id(copy, wait->holder_pid);
	wait->holder_tid = move_id(copy, wait->holder_tid);
}

static struct sample derive(const struct copy *copy, int64_t offset_ns, struct arena *arena)
{
	const struct process *process = copy->source;
	const struct sample *real = process->samples;
	struct sample sample;

	while (real < &process->samples[process->sample_count - 1] &&
	       real->time_ns - process->samples->time_ns < offset_ns)
		real++;
	model_check(codec_copy(&sample_codec, real, arena, &sample), NULL);
	sample.time_ns = move_time(copy, copy->model->capture->info.start_ns + copy->model->age_ns +
						 offset_ns);
	sample.cpu_us += spread(copy->rank, 4, COUNTER_SPREAD);
	sample.read_bytes += spread(copy->rank, 5, COUNTER_SPREAD);
	sample.written_bytes += spread(copy->rank, 6, COUNTER_SPREAD);
	for_each_item(thread, sample.threads, sample.thread_count)
		move_thread(copy, real, sample.time_ns - real->time_ns, thread);
	if (sample.recorder)
		move_groups(copy, &sample, arena);
	if (sample.gpu && sample.gpu->device_count)
		sample.gpu->devices->address =
			arena_printf(arena, "0000:%02x:00", 0x10 + copy->rank % MODEL_RANKS);
	return sample;
}

/* The ranks, and then their children. */
static struct selection select_processes(struct model *model, uint32_t host, struct arena *arena,
					 struct copy ret[PROCESSES_MAX])
{
	struct found_job found = model_job(model, arena, host);
	struct selection selection = { .job = found.job, .host = model->capture->hosts[0] };

	selection.host.ranks = found.ranks;
	selection.host.clock_offset_ns = (int64_t)spread(host, 7, NS_PER_MS);
	for (uint32_t i = 0; i < 2 * MODEL_RANKS; i++) {
		uint32_t rank = host * MODEL_RANKS + i % MODEL_RANKS;
		const struct process *source_rank = find_source(model, rank);

		for_each_item(source, model->capture->processes, model->capture->process_count) {
			const struct copy copy = { model, source, source_rank, rank };
			struct process process = *source;

			if (source->role != (i < MODEL_RANKS ? PROCESS_RANK : PROCESS_CHILD) ||
			    source->rank != source_rank->rank ||
			    selection.process_count == PROCESSES_MAX)
				continue;
			process.rank = rank;
			process.pid = move_id(&copy, process.pid);
			process.parent_pid = i < MODEL_RANKS ? 1 + spread(host, 0, PID_SPREAD)
							     : move_id(&copy, process.parent_pid);
			process.start_ticks += spread(host, 8, UINT32_MAX) + spread(rank, 8, 10);
			ret[selection.process_count] = copy;
			arena_push(arena, selection.processes, selection.process_count, process);
		}
	}
	return selection;
}

static void encode_part(void *context, const struct summary_part *part)
{
	model_check(part->ends_round ? message_encode(MESSAGE_SUMMARY, 0, part, context) : -E2BIG,
		    NULL);
}

void model_replies(struct model *model, uint32_t host, const struct capture_order *order,
		   msgpack_sbuffer *ret)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(ARENA_BYTES);
	_cleanup_(summarizer_destroyp) struct summarizer *summarizer = NULL;
	struct sample previous[PROCESSES_MAX], changes[PROCESSES_MAX];
	struct copy copies[PROCESSES_MAX];
	uint32_t indexes[PROCESSES_MAX];
	const struct selection selection = select_processes(model, host, &arena, copies);
	uint32_t count = selection.process_count;

	arena_share_text(&arena);
	model_check(order->wants_summary
			    ? summarizer_create(&model->capture->dictionary, &summarizer)
				      ?: summarizer_add_selection(summarizer, &selection)
			    : message_encode(MESSAGE_FOUND, 0, &selection, ret),
		    NULL);
	for (uint32_t round = 0; round < schedule_round_count(&order->schedule); round++) {
		for (uint32_t i = 0; i < count; i++) {
			struct sample sample = derive(
				&copies[i], schedule_offset_ns(&order->schedule, round), &arena);

			sample.round = round;
			sample.excerpts = round || i ? NULL : &model->sources;
			model_check(sample_drop_unchanged(&sample, round ? &previous[i] : NULL,
							  &arena, &changes[i]),
				    NULL);
			previous[i] = sample;
			indexes[i] = i;
			if (summarizer)
				model_check(summarizer_add_sample(summarizer, i, &changes[i]),
					    NULL);
		}

		const struct samples samples = { changes, indexes, count, count, round, true };

		model_check(summarizer
				    ? summarizer_end_round(summarizer, round, encode_part,
							   &ret[1 + round])
				    : message_encode(MESSAGE_SAMPLES, 0, &samples, &ret[1 + round]),
			    NULL);
	}
}

void model_entries(const struct model *model, uint32_t request, const struct fetch *fetch,
		   msgpack_sbuffer *ret)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(ARENA_BYTES);
	const struct dictionary *dictionary = &model->capture->dictionary;
	struct entries entries = { 0 };

	for_each_item(id, fetch->ids, fetch->id_count)
		entries_add(&entries, dictionary, *id, &arena);
	model_check(message_encode(MESSAGE_ENTRIES, request, &entries, ret), NULL);
}
