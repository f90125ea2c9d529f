// SPDX-License-Identifier: MIT
#include "tests/bench/cluster/model.h"

#include "coordinator/analysis/analysis.h"
#include "protocol/capture_file.h"

#define ARENA_BYTES (256 << 20)
#define PIDS_PER_HOST 97 /* so that no two hosts say quite the same */

void model_load(struct model *model, const char *path, uint32_t host_count)
{
	_cleanup_(verdict_destroyp) struct verdict *verdict = NULL;
	struct members world = { .count = host_count * MODEL_RANKS };
	struct error err = { 0 };
	uint32_t found = 0;

	*model = (struct model){ .host_count = host_count };
	model_check(capture_file_load(path, &err, &model->capture), &err);
	model_check(analysis_judge(model->capture, &verdict), NULL);
	for_each_item(process, model->capture->processes, model->capture->process_count) {
		if (process->role == PROCESS_RANK && process->rank < MODEL_RANKS) {
			model->ranks[process->rank] = process;
			found++;
		}
	}
	if (found != MODEL_RANKS || rankset_size(&verdict->culprits) != 1)
		model_check(error_say(&err, -EINVAL, "%s needs 8 ranks and one culprit", path),
			    &err);
	model->culprit = verdict->culprits.ranges[0].first;
	world.ranks = arena_new(&model->capture->arena, uint32_t, world.count);
	for (uint32_t rank = 0; rank < world.count; rank++)
		world.ranks[rank] = rank;
	model->world_id = dictionary_add_members(&model->capture->dictionary, &world)->id;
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

static const struct process *original(const struct model *model, uint32_t host, uint32_t index)
{
	bool is_replaced = index == model->culprit && host != model->host_count / 2;

	return model->ranks[(index + is_replaced) % MODEL_RANKS];
}

static uint32_t pid_shift(const struct model *model, uint32_t host, uint32_t index)
{
	return model->ranks[index]->pid - original(model, host, index)->pid + host * PIDS_PER_HOST;
}

static struct sample derive(const struct model *model, uint32_t host, uint32_t index,
			    int64_t offset_ns, struct arena *arena)
{
	const struct process *process = original(model, host, index);
	const struct sample *source = process->samples;
	uint32_t shift = pid_shift(model, host, index);
	struct sample sample;

	while (source < &process->samples[process->sample_count - 1] &&
	       source->time_ns - model->capture->info.start_ns < offset_ns)
		source++;
	model_check(codec_copy(&sample_codec, source, arena, &sample), NULL);
	sample.time_ns += host;
	for_each_item(thread, sample.threads, sample.thread_count) {
		struct thread_wait *wait = &thread->activity->wait;

		thread->tid += shift;
		wait->holder_pid += wait->holder_pid ? shift : 0;
		wait->holder_tid += wait->holder_tid ? shift : 0;
	}
	for (uint32_t i = 0; sample.recorder && i < sample.recorder->group_count; i++)
		sample.recorder->groups[i].members_id = model->world_id;
	return sample;
}

static void encode_found(const struct model *model, uint32_t host, struct arena *arena,
			 msgpack_sbuffer *ret)
{
	struct found_job found = model_job(model, arena, host);
	struct process processes[MODEL_RANKS];
	struct selection selection = { found.job, model->capture->hosts[0], processes,
				       MODEL_RANKS };

	selection.host.ranks = found.ranks;
	for (uint32_t i = 0; i < MODEL_RANKS; i++) {
		processes[i] = *model->ranks[i];
		processes[i].rank += host * MODEL_RANKS;
		processes[i].pid += host * PIDS_PER_HOST;
	}
	model_check(message_encode(MESSAGE_FOUND, 0, &selection, ret), NULL);
}

void model_replies(const struct model *model, uint32_t host, const struct schedule *schedule,
		   msgpack_sbuffer *ret)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(ARENA_BYTES);
	struct sample previous[MODEL_RANKS], changes[MODEL_RANKS];
	uint32_t indexes[MODEL_RANKS], count = schedule_round_count(schedule);

	encode_found(model, host, &arena, ret);
	for (uint32_t round = 0; round < count; round++) {
		int64_t offset_ns =
			round + 1 < count ? schedule_offset_ns(schedule, round) : INT64_MAX;

		for (uint32_t i = 0; i < MODEL_RANKS; i++) {
			struct sample sample = derive(model, host, i, offset_ns, &arena);

			sample.round = round;
			model_check(sample_drop_unchanged(&sample, round ? &previous[i] : NULL,
							  &arena, &changes[i]),
				    NULL);
			previous[i] = sample;
			indexes[i] = i;
		}
		model_check(message_encode(MESSAGE_SAMPLES, 0,
					   &(struct samples){ changes, indexes, MODEL_RANKS,
							      MODEL_RANKS, round, true },
					   &ret[1 + round]),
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
