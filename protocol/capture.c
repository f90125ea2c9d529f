// SPDX-License-Identifier: MIT
#include "protocol/capture.h"

#include "base/clock.h"
#include "base/text.h"

#define SAMPLES_FIRST 2

/* clang-format off */
static const struct codec_type alias_codec = CODEC_TYPE(job_alias,
	CODEC_TEXT(1, job_alias, id));

const struct codec_type job_codec = CODEC_TYPE(job,
	CODEC_TEXT(1, job, id),
	CODEC_TEXT(2, job, launcher),
	CODEC_UINT(3, job, uid),
	CODEC_UINT(4, job, world_size),
	CODEC_TEXT(5, job, name),
	CODEC_ARRAY(6, job, aliases, alias_count, alias_codec, JOB_ALIASES_MAX),
	CODEC_INT(7, job, patience_ns),
	CODEC_BOOL(8, job, is_unwatched),
	CODEC_BOOL(9, job, is_forming),
	CODEC_UINT(10, job, joined_count),
	CODEC_TEXT(11, job, pod_namespace),
	CODEC_TEXT(12, job, owner),
	CODEC_TEXT(13, job, number));

const struct codec_type patience_codec = CODEC_TYPE(patience,
	CODEC_INT(1, patience, base_ns),
	CODEC_INT(2, patience, known_stall_ns),
	CODEC_INT(4, patience, known_work_ns),
	CODEC_ARRAY(3, patience, pauses, pause_count, earlier_pause_codec, EARLIER_PAUSES_MAX));

const struct codec_type capture_info_codec = CODEC_TYPE(capture_info,
	CODEC_STRUCT(1, capture_info, job, job_codec),
	CODEC_TEXT(2, capture_info, version),
	CODEC_INT(3, capture_info, start_ns),
	CODEC_ENUM(4, capture_info, source, CAPTURE_LOG),
	CODEC_INT(10, capture_info, timeout_ns),
	CODEC_STRUCT(11, capture_info, patience, patience_codec),
	CODEC_ENUM(14, capture_info, end, END_CANCELLED),
	CODEC_ARRAY(15, capture_info, remarks, remark_count, log_line_codec, CAPTURE_REMARKS_MAX),
	CODEC_ENUM(12, capture_info, death, DEATH_CUDA_ERROR),
	CODEC_STRUCT(13, capture_info, death_ranks, rankset_codec),
	CODEC_BOOL(16, capture_info, is_summary),
	CODEC_ARRAY(5, capture_info, gaps, gap_count, gap_codec, CAPTURE_GAPS_MAX));

const struct codec_type host_codec = CODEC_TYPE(host,
	CODEC_TEXT(1, host, name),
	CODEC_ENUM(2, host, status, HOST_ANSWERED),
	CODEC_STRUCT(3, host, ranks, rankset_codec),
	CODEC_BOOL(4, host, fully_scanned),
	CODEC_BOOL(5, host, launcher_alive),
	CODEC_INT(6, host, clock_offset_ns),
	CODEC_INT(9, host, clock_set_ns),
	CODEC_ARRAY(7, host, gaps, gap_count, gap_codec, SAMPLE_GAPS_MAX),
	CODEC_STRUCT(8, host, gpus, host_gpus_codec));

static const struct codec_type logged_end_codec = CODEC_TYPE(logged_end,
	CODEC_TEXT(1, logged_end, reporter),
	CODEC_TEXT(2, logged_end, missing_from),
	CODEC_POINTER(3, logged_end, xid, xid_codec),
	CODEC_UINT(4, logged_end, signal),
	CODEC_BOOL(5, logged_end, has_failed_first),
	CODEC_BOOL(8, logged_end, has_signalled),
	CODEC_BOOL(6, logged_end, is_report_sure),
	CODEC_BOOL(7, logged_end, is_silence_proof));

const struct codec_type process_codec = CODEC_TYPE(process,
	CODEC_UINT(1, process, host),
	CODEC_UINT(2, process, pid),
	CODEC_UINT(3, process, start_ticks),
	CODEC_UINT(4, process, parent_pid),
	CODEC_UINT(5, process, uid),
	CODEC_ENUM(6, process, role, PROCESS_HELPER),
	CODEC_UINT(7, process, rank),
	CODEC_TEXT(8, process, name),
	CODEC_TEXT(9, process, program),
	CODEC_TEXT(10, process, pod),
	CODEC_TEXT(12, process, container),
	CODEC_TEXT(13, process, pod_uid),
	CODEC_POINTER(11, process, logged, logged_end_codec));
/* clang-format on */

bool job_answers_to(const struct job *job, const char *text)
{
	for_each_item(alias, job->aliases, job->alias_count)
		if (text_equal(alias->id, text))
			return true;
	return text_equal(job->id, text) || text_equal(job->name, text) ||
	       text_equal(text, JOB_ANY);
}

bool job_has_same_user(const struct job *a, const struct job *b)
{
	return a->uid == b->uid && text_equal(a->pod_namespace ?: "", b->pod_namespace ?: "");
}

const char *job_title(const struct job *job, struct arena *arena)
{
	if (!job->pod_namespace || !*job->pod_namespace)
		return job->id;
	return arena_printf(arena, "%s in %s", job->id, job->pod_namespace);
}

static bool is_time(int64_t time_ns)
{
	return time_ns > -TIME_MAX_NS && time_ns < TIME_MAX_NS;
}

int capture_create(const struct capture_info *info, struct capture **ret)
{
	_cleanup_(capture_destroyp) struct capture *capture = calloc(1, sizeof(*capture));
	struct capture_info without_gaps = *info;

	if (!capture)
		return -ENOMEM;
	if (info->job.world_size > RANKS_MAX || !is_time(info->start_ns) ||
	    !rankset_is_valid(&info->death_ranks))
		return -EBADMSG;
	capture->arena = ARENA_INIT(CAPTURE_BYTES_MAX);
	arena_share_text(&capture->arena);
	capture->dictionary = DICTIONARY_INIT(CAPTURE_DICTIONARY_BYTES_MAX);

	without_gaps.gap_count = 0;
	codec_copy(&capture_info_codec, &without_gaps, &capture->arena, &capture->info);
	for_each_item(gap, info->gaps, info->gap_count)
		capture_add_gap(capture, gap->what, gap->remedy);
	if (capture->arena.failed)
		return -ENOMEM;
	*ret = take_ptr(capture);
	return 0;
}

void capture_destroy(struct capture *capture)
{
	if (!capture)
		return;
	dictionary_deinit(&capture->dictionary);
	arena_deinit(&capture->arena);
	free(capture);
}

static bool is_host(const struct host *host)
{
	return rankset_is_valid(&host->ranks) && is_time(host->clock_offset_ns);
}

int capture_set_host(struct capture *capture, uint32_t index, const struct host *host)
{
	if (!is_host(host))
		return -EBADMSG;
	return codec_copy(&host_codec, host, &capture->arena, &capture->hosts[index]);
}

int capture_add_host(struct capture *capture, const struct host *host)
{
	if (!is_host(host))
		return -EBADMSG;

	struct host *copy = arena_append(&capture->arena, capture->hosts, capture->host_count);
	if (!copy || codec_copy(&host_codec, host, &capture->arena, copy))
		return -ENOMEM;
	return copy - capture->hosts;
}

int capture_add_process(struct capture *capture, const struct process *process)
{
	if (process->host >= capture->host_count || process->rank >= RANKS_MAX)
		return -EBADMSG;

	struct process *copy =
		arena_append(&capture->arena, capture->processes, capture->process_count);
	if (!copy || codec_copy(&process_codec, process, &capture->arena, copy))
		return -ENOMEM;
	return copy - capture->processes;
}

static void forget_unless_time(int64_t *time_ns)
{
	if (!is_time(*time_ns))
		*time_ns = 0;
}

/* These come from the job's memory, so a wild one costs only itself and not the sample. */
static void forget_wild_times(struct recorder *recorder)
{
	forget_unless_time(&recorder->last_issue_ns);
	forget_unless_time(&recorder->progress_ns);
	forget_unless_time(&recorder->longest_gap_ns);
	for_each_item(group, recorder->groups, recorder->group_count) {
		forget_unless_time(&group->oldest_issued_ns);
		if (group->latest) {
			forget_unless_time(&group->latest->issued_ns);
			forget_unless_time(&group->latest->finished_ns);
		}
		for_each_item(operation, group->pending, group->pending_count)
			forget_unless_time(&operation->issued_ns);
	}
}

static struct sample *append_sample(struct capture *capture, struct process *process)
{
	if (!capture->samples_each)
		return arena_append(&capture->arena, process->samples, process->sample_count);

	/* Most captures of a large job end after the first few. */
	uint32_t room = process->sample_count ? capture->samples_each : SAMPLES_FIRST;

	if (!process->sample_count || process->sample_count == SAMPLES_FIRST) {
		struct sample *samples = arena_new(&capture->arena, struct sample, room);

		if (!samples)
			return NULL;
		if (process->sample_count && process->samples)
			memcpy(samples, process->samples, SAMPLES_FIRST * sizeof(*samples));
		process->samples = samples;
	}
	return &process->samples[process->sample_count++];
}

int capture_add_sample(struct capture *capture, uint32_t index, const struct sample *sample)
{
	if (index >= capture->process_count || !is_time(sample->time_ns))
		return -EBADMSG;

	struct process *process = &capture->processes[index];
	const struct sample *previous =
		process->sample_count ? &process->samples[process->sample_count - 1] : NULL;
	struct sample whole = *sample;

	if (process->sample_count == (capture->samples_each ?: PROCESS_SAMPLES_MAX))
		return -E2BIG;
	if ((previous && sample->round <= previous->round) ||
	    sample_fill_unchanged(&whole, previous))
		return -EBADMSG;

	struct sample *added = append_sample(capture, process);
	if (!added)
		return -ENOMEM;
	if (sample->recorder && !(previous && sample->recorder == previous->recorder))
		forget_wild_times(sample->recorder);
	*added = whole;
	return 0;
}

void capture_keep_first_round(struct capture *capture)
{
	for_each_item(process, capture->processes, capture->process_count)
		process->sample_count = process->sample_count && !process->samples->round;
}

bool capture_is_after_timeout(const struct capture *capture, const struct process *process)
{
	return capture->info.timeout_ns && process->sample_count &&
	       process->samples->time_ns - capture->hosts[process->host].clock_offset_ns >=
		       capture->info.timeout_ns;
}

void capture_add_gap(struct capture *capture, const char *what, const char *remedy)
{
	struct capture_info *info = &capture->info;
	struct gap *gap = info->gap_count < CAPTURE_GAPS_MAX
				  ? arena_append(&capture->arena, info->gaps, info->gap_count)
				  : NULL;

	if (gap)
		codec_copy(&gap_codec, &(struct gap){ what, remedy }, &capture->arena, gap);
}
