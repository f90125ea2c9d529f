// SPDX-License-Identifier: MIT
#include "protocol/sample.h"

#include "base/array.h"
#include "base/text.h"

/* clang-format off */
static const struct codec_type wait_codec = CODEC_TYPE(thread_wait,
	CODEC_ENUM(1, thread_wait, kind, WAIT_PAGE_FAULT),
	CODEC_TEXT(2, thread_wait, verb),
	CODEC_TEXT(3, thread_wait, object),
	CODEC_UINT(4, thread_wait, address),
	CODEC_UINT(5, thread_wait, holder_pid),
	CODEC_UINT(6, thread_wait, holder_tid),
	CODEC_BOOL(7, thread_wait, timed),
	CODEC_BOOL(8, thread_wait, awaits_requests));

static const struct codec_type variable_codec = CODEC_TYPE(variable,
	CODEC_TEXT(1, variable, name),
	CODEC_UINT(2, variable, frame),
	CODEC_INT(3, variable, integer),
	CODEC_DOUBLE(4, variable, real),
	CODEC_BOOL(5, variable, is_real),
	CODEC_BOOL(6, variable, is_global));

static const struct codec_type coroutine_codec = CODEC_TYPE(coroutine,
	CODEC_TEXT(1, coroutine, task_name),
	CODEC_UINT(2, coroutine, stack_id),
	CODEC_UINT(3, coroutine, task_count));

static const struct codec_type exception_codec = CODEC_TYPE(exception,
	CODEC_ENUM(1, exception, kind, EXCEPTION_EARLIER),
	CODEC_TEXT(2, exception, type),
	CODEC_TEXT(3, exception, message),
	CODEC_TEXT(4, exception, task_name),
	CODEC_UINT(5, exception, stack_id));

static const struct codec_type activity_codec = CODEC_TYPE(activity,
	CODEC_TEXT(1, activity, name),
	CODEC_TEXT(2, activity, python_name),
	CODEC_UINT(3, activity, stack_id),
	CODEC_STRUCT(4, activity, wait, wait_codec),
	CODEC_ARRAY(5, activity, variables, variable_count, variable_codec, ACTIVITY_VARIABLES_MAX),
	CODEC_BOOL(6, activity, holds_gil),
	CODEC_ARRAY(10, activity, coroutines, coroutine_count, coroutine_codec,
		    ACTIVITY_COROUTINES_MAX),
	CODEC_ARRAY(11, activity, exceptions, exception_count, exception_codec,
		    ACTIVITY_EXCEPTIONS_MAX));

static const struct codec_type thread_codec = CODEC_TYPE(thread,
	CODEC_UINT(1, thread, tid),
	CODEC_ENUM(2, thread, state, THREAD_ZOMBIE),
	CODEC_ENUM(3, thread, unwinder, UNWINDER_BPF_AND_HOST),
	CODEC_UINT(4, thread, cpu_us),
	CODEC_UINT(5, thread, switches),
	CODEC_POINTER(6, thread, activity, activity_codec),
	CODEC_UINT(7, thread, caller_digest),
	CODEC_INT(8, thread, last_run_ns),
	CODEC_UINT(9, thread, count),
	CODEC_ENUM(10, thread, owner, OWNER_CHILD),
	CODEC_BOOL(11, thread, is_timed));

const struct codec_type gap_codec = CODEC_TYPE(gap,
	CODEC_TEXT(1, gap, what),
	CODEC_TEXT(2, gap, remedy));

const struct codec_type sample_codec = CODEC_TYPE(sample,
	CODEC_UINT(1, sample, round),
	CODEC_INT(2, sample, time_ns),
	CODEC_ENUM(3, sample, status, SAMPLE_FAILED),
	CODEC_UINT(4, sample, cpu_us),
	CODEC_UINT(5, sample, read_bytes),
	CODEC_UINT(6, sample, written_bytes),
	CODEC_ARRAY(7, sample, threads, thread_count, thread_codec, SAMPLE_THREADS_MAX),
	CODEC_POINTER(8, sample, recorder, recorder_codec),
	CODEC_BOOL(9, sample, same_recorder),
	CODEC_ARRAY(10, sample, gaps, gap_count, gap_codec, SAMPLE_GAPS_MAX),
	CODEC_BOOL(11, sample, same_gaps),
	CODEC_UINT(12, sample, sent_bytes),
	CODEC_UINT(13, sample, received_bytes),
	CODEC_UINT(14, sample, reaped_faults),
	CODEC_UINT(15, sample, commands),
	CODEC_UINT(16, sample, peer_bytes),
	CODEC_POINTER(17, sample, excerpts, excerpts_codec),
	CODEC_BOOL(18, sample, awaits_answer),
	CODEC_POINTER(20, sample, gpu, gpu_state_codec),
	CODEC_BOOL(21, sample, same_gpu),
	CODEC_POINTER(30, sample, progress, gpu_progress_codec),
	CODEC_BOOL(31, sample, same_progress),
	CODEC_POINTER(22, sample, gpu_trace, gpu_trace_codec),
	CODEC_BOOL(23, sample, same_gpu_trace),
	CODEC_ARRAY(24, sample, background, background_count, thread_codec, SAMPLE_THREADS_MAX),
	CODEC_INT(25, sample, background_run_ns));
/* clang-format on */

static int compare_tid(const void *tid, const void *thread)
{
	return array_order(*(const uint32_t *)tid, ((const struct thread *)thread)->tid);
}

struct thread *sample_thread(const struct sample *sample, uint32_t tid)
{
	if (!sample->thread_count)
		return NULL;
	if (sample->threads[0].tid == tid)
		return sample->threads;
	if (tid >= TID_BY_PLACE && tid - TID_BY_PLACE < sample->thread_count)
		return &sample->threads[tid - TID_BY_PLACE];
	return bsearch(&tid, sample->threads + 1, sample->thread_count - 1, sizeof(struct thread),
		       compare_tid);
}

uint32_t sample_plain_tid(const struct sample *sample, uint32_t tid)
{
	const struct thread *thread = tid >= TID_BY_PLACE ? sample_thread(sample, tid) : NULL;

	return thread ? thread->tid : tid;
}

size_t sample_weight(const struct sample *sample)
{
	size_t count = 1 + sample->thread_count + sample->background_count;

	for (uint32_t i = 0; sample->recorder && i < sample->recorder->group_count; i++)
		count += 1 + sample->recorder->groups[i].pending_count;
	for (uint32_t i = 0; sample->gpu && i < sample->gpu->communicator_count; i++)
		count += 1 + sample->gpu->communicators[i].end_count;
	for (uint32_t i = 0; sample->progress && i < sample->progress->communicator_count; i++)
		count += 1 + sample->progress->communicators[i].operation_count;
	if (sample->gpu_trace)
		count += sample->gpu_trace->tally_count + sample->gpu_trace->call_count;
	if (sample->excerpts)
		count += sample->excerpts->source_count;
	return count * sizeof(struct operation);
}

void sample_add_gap(struct sample *sample, struct arena *arena, const char *what,
		    const char *remedy)
{
	if (!text_is_plain(what, strlen(what)))
		what = arena_text(arena, what, strlen(what));
	for_each_item(gap, sample->gaps, sample->gap_count) {
		if (text_equal(gap->what, what))
			return;
	}
	if (sample->gap_count == SAMPLE_GAPS_MAX)
		return;

	/* Not arena_append(): the list may have been decoded, with no room to spare. */
	struct gap *gaps = arena_new(arena, struct gap, sample->gap_count + 1);
	if (!gaps)
		return;
	if (sample->gap_count)
		memcpy(gaps, sample->gaps, sample->gap_count * sizeof(*gaps));
	codec_copy(&gap_codec, &(struct gap){ what, remedy }, arena, &gaps[sample->gap_count++]);
	sample->gaps = gaps;
}

static bool same(const struct codec_type *type, const void *a, const void *b)
{
	return a && b && (a == b || codec_equal(type, a, b));
}

static bool same_gaps(const struct sample *a, const struct sample *b)
{
	for (uint32_t i = 0; i < a->gap_count && i < b->gap_count; i++) {
		if (!same(&gap_codec, &a->gaps[i], &b->gaps[i]))
			return false;
	}
	return a->gap_count && a->gap_count == b->gap_count;
}

static struct thread changes_of(const struct thread *thread, uint32_t place,
				const struct sample *previous)
{
	const struct thread *before = sample_thread(previous, thread->tid);
	struct thread changes = *thread;

	if (!before || !same(&activity_codec, before->activity, thread->activity))
		return changes;
	changes.activity = before->activity;
	if (before - previous->threads == place && same(&thread_codec, before, &changes))
		return (struct thread){ 0 };
	changes.activity = NULL;
	return changes;
}

int sample_drop_unchanged(const struct sample *sample, const struct sample *previous,
			  struct arena *arena, struct sample *ret)
{
	*ret = *sample;
	if (!previous)
		return 0;

	ret->threads = arena_new(arena, struct thread, sample->thread_count);
	if (!ret->threads)
		return -ENOMEM;
	for (uint32_t i = 0; i < sample->thread_count; i++)
		ret->threads[i] = changes_of(&sample->threads[i], i, previous);
	ret->same_recorder = same(&recorder_codec, sample->recorder, previous->recorder);
	if (ret->same_recorder)
		ret->recorder = NULL;
	ret->same_gpu = same(&gpu_state_codec, sample->gpu, previous->gpu);
	if (ret->same_gpu)
		ret->gpu = NULL;
	ret->same_gpu_trace = same(&gpu_trace_codec, sample->gpu_trace, previous->gpu_trace);
	if (ret->same_gpu_trace)
		ret->gpu_trace = NULL;
	ret->same_progress = same(&gpu_progress_codec, sample->progress, previous->progress);
	if (ret->same_progress)
		ret->progress = NULL;
	ret->same_gaps = same_gaps(sample, previous);
	if (ret->same_gaps)
		ret->gap_count = 0;
	return 0;
}

int sample_fill_unchanged(struct sample *sample, const struct sample *previous)
{
	static const struct sample nothing;

	previous = previous ?: &nothing;
	for (uint32_t i = 0; i < sample->thread_count; i++) {
		struct thread *thread = &sample->threads[i];

		if (!thread->tid && !thread->activity && i < previous->thread_count)
			*thread = previous->threads[i];
		if ((i >= 1 && thread->tid == sample->threads[0].tid) ||
		    (i >= 2 && thread->tid <= thread[-1].tid))
			return -EBADMSG;
		if (thread->activity)
			continue;

		const struct thread *before = sample_thread(previous, thread->tid);
		if (!before)
			return -EBADMSG;
		thread->activity = before->activity;
	}
	for_each_item(thread, sample->background, sample->background_count) {
		if (!thread->activity)
			return -EBADMSG;
	}
	if (sample->same_recorder)
		sample->recorder = previous->recorder;
	if (sample->same_gpu)
		sample->gpu = previous->gpu;
	if (sample->same_gpu_trace)
		sample->gpu_trace = previous->gpu_trace;
	if (sample->same_progress)
		sample->progress = previous->progress;
	if (sample->same_gaps) {
		sample->gaps = previous->gaps;
		sample->gap_count = previous->gap_count;
	}
	sample->same_recorder = sample->same_gaps = false;
	sample->same_gpu = sample->same_gpu_trace = sample->same_progress = false;
	return 0;
}

const char *wait_kind_name(enum wait_kind kind)
{
	static const char *const names[] = {
		[WAIT_NONE] = "none",
		[WAIT_SLEEP] = "sleep",
		[WAIT_FUTEX] = "futex",
		[WAIT_GIL] = "gil",
		[WAIT_MUTEX] = "mutex",
		[WAIT_FILE_LOCK] = "file_lock",
		[WAIT_THREAD] = "thread",
		[WAIT_CHILD] = "child",
		[WAIT_FILE] = "file",
		[WAIT_PIPE] = "pipe",
		[WAIT_SOCKET] = "socket",
		[WAIT_POLL] = "poll",
		[WAIT_PAGE_FAULT] = "page_fault",
	};

	return names[kind];
}

const char *exception_kind_name(enum exception_kind kind)
{
	static const char *const names[] = {
		[EXCEPTION_HANDLED] = "handled",
		[EXCEPTION_UNCAUGHT] = "uncaught",
		[EXCEPTION_OF_TASK] = "task",
		[EXCEPTION_EARLIER] = "earlier",
	};

	return names[kind];
}

const char *thread_state_name(enum thread_state state)
{
	static const char *const names[] = {
		[THREAD_UNKNOWN] = "unknown",	[THREAD_RUNNING] = "running",
		[THREAD_SLEEPING] = "sleeping", [THREAD_BLOCKED] = "blocked",
		[THREAD_STOPPED] = "stopped",	[THREAD_TRACED] = "traced",
		[THREAD_FROZEN] = "frozen",	[THREAD_ZOMBIE] = "zombie",
	};

	return names[state];
}

const char *sample_status_name(enum sample_status status)
{
	static const char *const names[] = {
		[SAMPLE_READ] = "read",	    [SAMPLE_EXITED] = "exited",
		[SAMPLE_DENIED] = "denied", [SAMPLE_BLOCKED] = "blocked",
		[SAMPLE_FAILED] = "failed",
	};

	return names[status];
}
