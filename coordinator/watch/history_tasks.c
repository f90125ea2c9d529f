// SPDX-License-Identifier: MIT
#include "coordinator/watch/history_tasks.h"

#include <malloc.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "coordinator/analysis/analysis.h"
#include "coordinator/history/entry_summary.h"

#define UNSTORED_SAMPLES_MAX 64 /* further ones are not stored */
#define MARK_RETRY_NS (2 * NS_PER_S)
#define HISTORY_QUERIES_MAX 256 /* further ones fail */

struct sample_task {
	struct history_task task;
	struct watch_context *shared;
	struct history_entry entry;
	struct capture *capture;
};

struct mark_task {
	struct history_task task;
	struct watch_context *shared;
	uint64_t id;
};

struct history_query {
	struct history_task task;
	struct watch_context *shared;
	struct arena arena;
	struct query query;
	uint32_t uid;
	struct query_result answer;
	hub_callback callback;
	void *context;
	atomic_bool is_cancelled;
};

int history_tasks_put_judged(struct history *history, struct history_entry *entry,
			     const struct capture *capture, struct error *err)
{
	_cleanup_(verdict_destroyp) struct verdict *verdict = NULL;
	struct history_entry described = *entry;

	if (analysis_judge(capture, &verdict))
		return error_set(err, -ENOMEM, "cannot judge a sample");
	entry_summary_fill(capture, verdict, &described);

	int result = history_put(history, &described, capture, err);

	entry->id = described.id;
	return result;
}

static int file_sample(void *context, struct history *history, struct error *err)
{
	struct sample_task *sample = context;

	return history_tasks_put_judged(history, &sample->entry, sample->capture, err);
}

static void on_filed(void *context, bool has_succeeded _unused_)
{
	struct sample_task *sample = context;

	sample->shared->unstored_sample_count--;
	capture_destroy(sample->capture);
	free(sample);
}

void history_tasks_add_sample(struct watch_context *shared, struct capture **capture)
{
	struct sample_task *sample = shared->unstored_sample_count < UNSTORED_SAMPLES_MAX
					     ? malloc(sizeof(*sample))
					     : NULL;

	if (!sample)
		return;
	*sample = (struct sample_task){
		.task = { .run = file_sample, .done = on_filed, .context = sample },
		.shared = shared,
		.entry.trigger = TRIGGER_SCHEDULE,
		.capture = take_ptr(*capture)
	};
	shared->unstored_sample_count++;
	history_thread_submit(shared->history_thread, &sample->task);
}

static int prune(void *context _unused_, struct history *history, struct error *err)
{
	malloc_trim(0); /* or the largest capture ever would set the process's size */
	return history_prune(history, err);
}

static void on_pruned(void *context, bool has_succeeded _unused_)
{
	((struct watch_context *)context)->pruning.run = NULL;
}

void history_tasks_prune(struct watch_context *shared)
{
	if (shared->pruning.run)
		return;
	shared->pruning =
		(struct history_task){ .run = prune, .done = on_pruned, .context = shared };
	history_thread_submit(shared->history_thread, &shared->pruning);
}

static int mark(void *context, struct history *history, struct error *err)
{
	return history_mark_notified(history, ((struct mark_task *)context)->id, err);
}

static void on_marked(void *context, bool has_succeeded)
{
	struct mark_task *mark_task = context;
	struct watch_context *shared = mark_task->shared;

	if (!has_succeeded && shared->unmarked_count < ARRAY_SIZE(shared->unmarked)) {
		shared->unmarked[shared->unmarked_count++] = mark_task->id;
		shared->mark_after_ns = clock_monotonic_ns() + MARK_RETRY_NS;
	}
	free(mark_task);
}

void history_tasks_mark_notified(struct watch_context *shared, uint64_t id)
{
	struct mark_task *mark_task = id ? malloc(sizeof(*mark_task)) : NULL;

	if (!mark_task)
		return;
	*mark_task = (struct mark_task){ { .run = mark, .done = on_marked, .context = mark_task },
					 shared,
					 id };
	history_thread_submit(shared->history_thread, &mark_task->task);
}

void history_tasks_mark_again(struct watch_context *shared, int64_t now_ns)
{
	while (shared->unmarked_count && now_ns >= shared->mark_after_ns)
		history_tasks_mark_notified(shared, shared->unmarked[--shared->unmarked_count]);
}

/* A failure is the asker's to see, and not the log's. */
static int look_up(void *context, struct history *history, struct error *err _unused_)
{
	struct history_query *history_query = context;

	if (!history_query->is_cancelled)
		history_answer(history, &history_query->query, history_query->uid,
			       &history_query->answer);
	return 0;
}

static void on_looked_up(void *context, bool has_succeeded _unused_)
{
	struct history_query *history_query = context;

	history_query->shared->query_count--;
	if (history_query->is_cancelled)
		query_result_deinit(&history_query->answer);
	else
		history_query->callback(history_query->context, &history_query->answer);
	arena_deinit(&history_query->arena);
	free(history_query);
}

struct history_query *history_tasks_query(struct watch_context *shared, const struct query *query,
					  uint32_t uid, hub_callback callback, void *context)
{
	struct history_query *history_query =
		shared->query_count < HISTORY_QUERIES_MAX ? malloc(sizeof(*history_query)) : NULL;

	if (!history_query)
		return NULL;
	*history_query = (struct history_query){
		.task = { .run = look_up, .done = on_looked_up, .context = history_query },
		.shared = shared,
		.arena = ARENA_INIT(MESSAGE_DECODED_MAX),
		.uid = uid,
		.answer = QUERY_RESULT_INIT,
		.callback = callback,
		.context = context,
	};
	if (codec_copy(&hub_query_codec, query, &history_query->arena, &history_query->query)) {
		arena_deinit(&history_query->arena);
		free(history_query);
		return NULL;
	}
	shared->query_count++;
	history_thread_submit(shared->history_thread, &history_query->task);
	return history_query;
}

void history_tasks_cancel(struct history_query *history_query)
{
	history_query->is_cancelled = true;
}
