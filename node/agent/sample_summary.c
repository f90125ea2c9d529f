// SPDX-License-Identifier: MIT
#include "node/agent/sample_summary.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "protocol/libraries/libraries.h"

/* Times of arrival show who is slow, and a rank that has not got on for so long is not. */
#define ARRIVALS_AGE_MAX_NS (60 * NS_PER_S)

struct stack_facts {
	unsigned int marks;
	bool is_known;
	bool has_python;
	bool has_users;
	bool has_call;
};

/* Most threads are native and their frames are many, so those are read only for what counts. */
static void read_stack(const struct stack *stack, struct stack_facts *ret)
{
	for_each_item(frame, stack->frames, stack->frame_count)
		ret->has_python |= frame->kind == FRAME_PYTHON;
	for_each_item(frame, stack->frames, stack->frame_count) {
		const char *file = frame->kind == FRAME_PYTHON ? frame->file : NULL;

		if (frame->kind == FRAME_KERNEL)
			continue;

		unsigned int marks = library_find_marks(file, frame->function);

		if (marks & MARK_CHILD_START)
			break;
		ret->marks |= marks;
		ret->has_users |= frame_is_users(frame, ret->has_python);
		ret->has_call |= library_find_call(file, frame->function).kind != CALL_NONE;
	}
}

static struct stack_facts facts_of(struct summary_context *context, const struct thread *thread)
{
	uint64_t id = thread->activity->stack_id;
	struct stack_facts *facts =
		index_item(&context->stacks, context->arena, id, sizeof(*facts));
	const struct stack *stack =
		facts && !facts->is_known ? dictionary_stack(context->dictionary, id) : NULL;

	if (stack) {
		read_stack(stack, facts);
		facts->is_known = true;
	}
	return facts ? *facts : (struct stack_facts){ 0 };
}

/* True if the main thread may be found to wait for @thread, or a report may show it. */
static bool may_be_awaited(const struct thread *thread, struct stack_facts facts)
{
	const struct activity *activity = thread->activity;

	if (facts.has_users || activity->exception_count || activity->coroutine_count ||
	    thread->state == THREAD_BLOCKED || activity->wait.kind == WAIT_MUTEX ||
	    (facts.has_call && (facts.has_python || facts.marks & MARK_DISPATCH)))
		return true;
	return (thread->state != THREAD_SLEEPING || activity->wait.kind != WAIT_FUTEX ||
		facts.has_python || facts.has_call || facts.marks & MARK_BACKWARD_WORK) &&
	       library_name_is(NAME_BACKWARD_THREAD, activity->name);
}

/* True if it says something about its process: that it serves requests, or exchanges data. */
static bool is_a_sign(const struct sample *sample, const struct thread *thread,
		      struct stack_facts facts)
{
	const struct thread_wait *wait = &thread->activity->wait;

	if (facts.has_python)
		return wait->awaits_requests || wait->kind == WAIT_SOCKET ||
		       wait->kind == WAIT_POLL;
	return !sample->recorder && library_name_is(NAME_COLLECTIVE_THREAD, thread->activity->name);
}

static bool is_kept(const struct kept_threads *kept, uint32_t tid)
{
	return index_find(&kept->tids, tid) != INDEX_NONE;
}

/* Return: where it says in which round, plus one, the thread's wait was last followed; or NULL. */
static uint32_t *keep(struct kept_threads *kept, struct summary_context *context, uint32_t tid)
{
	return index_item(&kept->tids, context->arena, tid, sizeof(uint32_t));
}

static void await_process(struct kept_threads *kept, struct arena *arena, uint32_t pid)
{
	for_each_item(known, kept->awaited_pids, kept->awaited_count)
		if (*known == pid)
			return;
	arena_push(arena, kept->awaited_pids, kept->awaited_count, pid);
}

/* Keep @thread, which may be NULL, and all that its wait leads to. */
static void follow(struct kept_threads *kept, struct summary_context *context,
		   const struct sample *sample, const struct thread *thread)
{
	while (thread) {
		const struct thread_wait *wait = &thread->activity->wait;
		uint32_t *followed = keep(kept, context, thread->tid);

		if (!followed || *followed == sample->round + 1)
			return;
		*followed = sample->round + 1;
		kept->awaits_children |=
			wait->kind == WAIT_CHILD ||
			facts_of(context, thread).marks &
				(MARK_LOADER_WAIT | MARK_CHILD_WAIT | MARK_CHILD_JOIN);
		if (wait->holder_pid)
			await_process(kept, context->arena, wait->holder_pid);
		thread = wait->holder_tid ? sample_thread(sample, wait->holder_tid) : NULL;
	}
}

static void follow_issuers(struct kept_threads *kept, struct summary_context *context,
			   const struct sample *sample, const struct comm_group *group)
{
	for_each_item(operation, group->pending, group->pending_count)
		follow(kept, context, sample, sample_thread(sample, operation->tid));
	if (group->latest)
		follow(kept, context, sample, sample_thread(sample, group->latest->tid));
	for (uint32_t i = 0; group->history && i < group->history->site_count; i++)
		follow(kept, context, sample, sample_thread(sample, group->history->sites[i].tid));
}

bool kept_threads_add(struct kept_threads *kept, struct summary_context *context,
		      const struct sample *sample)
{
	uint32_t before = kept->tids.count;

	for_each_item(thread, sample->threads, sample->thread_count) {
		struct stack_facts facts = facts_of(context, thread);
		bool is_main = thread == sample->threads,
		     is_awaited = may_be_awaited(thread, facts);

		kept->is_active |= is_awaited || (is_main && (thread->state != THREAD_SLEEPING ||
							      !facts.has_python ||
							      facts.marks & MARK_LOADER_WORK));
		if (is_main || is_awaited)
			follow(kept, context, sample, thread);
		else if (is_a_sign(sample, thread, facts))
			keep(kept, context, thread->tid);
	}
	for (uint32_t i = 0; sample->recorder && i < sample->recorder->group_count; i++)
		follow_issuers(kept, context, sample, &sample->recorder->groups[i]);
	return kept->tids.count > before;
}

static uint32_t next_kept(const struct kept_threads *kept, const struct sample *sample,
			  uint32_t *index)
{
	while (*index < sample->thread_count) {
		uint32_t tid = sample->threads[(*index)++].tid;

		if (is_kept(kept, tid))
			return tid;
	}
	return 0;
}

bool kept_threads_match(const struct kept_threads *kept, const struct sample *a,
			const struct sample *b)
{
	for (uint32_t in_a = 0, in_b = 0;;) {
		uint32_t tid = next_kept(kept, a, &in_a);

		if (tid != next_kept(kept, b, &in_b))
			return false;
		if (!tid)
			return true;
	}
}

/* Threads of a pool differ only in a number at the end of their names. */
static const char *pool_name(struct arena *arena, const char *name)
{
	int length = strlen(name);

	while (length > 1 && isdigit((unsigned char)name[length - 1]))
		length--;
	return name[length] ? arena_printf(arena, "%.*s*", length, name) : name;
}

static int compare_background(const struct thread *a, const struct thread *b)
{
	const struct activity *left = a->activity, *right = b->activity;

	return array_order(a->owner, b->owner)
		       ?: array_order(left->stack_id, right->stack_id)
		       ?: strcmp(left->name, right->name)
		       ?: strcmp(left->python_name, right->python_name)
		       ?: array_order(a->state, b->state)
		       ?: array_order(left->wait.kind, right->wait.kind)
		       ?: array_order(left->wait.timed, right->wait.timed)
		       ?: array_order(a->is_timed, b->is_timed);
}

/* A loader's thread wakes to look around, which is no work. */
static bool awaits_task(struct summary_context *context, const struct thread *thread)
{
	enum wait_kind kind = thread->activity->wait.kind;

	return (facts_of(context, thread).marks & (MARK_LOADER_IDLE | MARK_LOADER_WORK)) ==
		       MARK_LOADER_IDLE &&
	       thread->state == THREAD_SLEEPING &&
	       (kind == WAIT_SLEEP || kind == WAIT_FUTEX || kind == WAIT_POLL ||
		(kind == WAIT_PIPE && thread->activity->wait.timed));
}

/* The list is kept sorted, so that ranks with the same threads have the same list. */
static void add_background(struct summary_context *context, const struct thread *thread,
			   enum thread_owner owner, struct sample *summary)
{
	struct arena *arena = context->arena;
	struct activity activity = { .name = pool_name(arena, thread->activity->name),
				     .python_name = pool_name(arena, thread->activity->python_name),
				     .stack_id = thread->activity->stack_id,
				     .wait.kind = thread->activity->wait.kind,
				     .wait.timed = thread->activity->wait.timed };
	struct thread alike = { .activity = &activity,
				.state = thread->state,
				.count = 1,
				.owner = owner,
				.is_timed = thread->last_run_ns && !awaits_task(context, thread) };
	uint32_t at = 0;
	int order = 1;

	if (alike.is_timed)
		summary->background_run_ns = MAX(summary->background_run_ns, thread->last_run_ns);
	while (at < summary->background_count &&
	       (order = compare_background(&alike, &summary->background[at])) > 0)
		at++;
	if (!order) {
		summary->background[at].count += summary->background[at].count < UINT16_MAX;
		return;
	}
	alike.activity = arena_new(arena, struct activity, 1);
	if (!alike.activity || !arena_append(arena, summary->background, summary->background_count))
		return;
	*alike.activity = activity;
	memmove(&summary->background[at + 1], &summary->background[at],
		(summary->background_count - at - 1) * sizeof(alike));
	summary->background[at] = alike;
}

void sample_summary_add_child(struct summary_context *context, const struct sample *child,
			      struct sample *summary)
{
	for_each_item(thread, child->threads, child->thread_count)
		add_background(context, thread,
			       thread == child->threads ? OWNER_CHILD_MAIN : OWNER_CHILD, summary);
}

static void *duplicate(struct arena *arena, const void *items, uint32_t count, size_t size)
{
	void *copy = count ? arena_alloc(arena, count, size) : NULL;

	return copy ? memcpy(copy, items, count * size) : NULL;
}

struct trimming {
	struct arena *arena;
	const struct sample *summary; /* with its threads */
	const struct recorder *whole;
	uint64_t newest_begun; /* the order of that operation */
	bool is_by_place;
	bool has_mutex_wait; /* if that is the watchdog's, any operation may be the awaited one */
};

static uint32_t place_tid(const struct trimming *trimming, uint32_t tid)
{
	const struct thread *thread =
		tid && trimming->is_by_place ? sample_thread(trimming->summary, tid) : NULL;

	return thread ? TID_BY_PLACE + (thread - trimming->summary->threads) : tid;
}

/* Where operations run in order, a rank waits for the oldest, unless that is never retired. */
static bool awaits_only_oldest(const struct trimming *trimming, const struct comm_group *group)
{
	const struct operation *oldest = group->pending;

	return !trimming->has_mutex_wait && library_backend_is(group->backend, BACKEND_IN_ORDER) &&
	       oldest->state != OPERATION_UNTRACKED &&
	       (oldest->kind == OPERATION_COLLECTIVE || !group->latest ||
		group->latest->order < oldest->order);
}

static uint64_t find_newest_begun(const struct recorder *recorder)
{
	uint64_t order = 0;

	for_each_item(group, recorder->groups, recorder->group_count) {
		if (group->latest)
			order = MAX(order, group->latest->order);
		if (group->pending_count && group->pending->state == OPERATION_STARTED)
			order = MAX(order, group->pending->order);
	}
	return order;
}

/* True if its thread has an older operation in another group, which it has not gone on past. */
static bool is_behind_another(const struct trimming *trimming, const struct comm_group *group)
{
	for_each_item(other, trimming->whole->groups, trimming->whole->group_count)
		if (other->pending_count && other->pending->tid == group->pending->tid &&
		    other->pending->order < group->pending->order &&
		    other->pending->order >= trimming->newest_begun &&
		    text_equal(other->backend, group->backend) &&
		    awaits_only_oldest(trimming, other))
			return true;
	return false;
}

/* Of one thread and one backend, only the last end says when the rank last got on. */
static bool has_ended_last(const struct recorder *recorder, const struct comm_group *group)
{
	for_each_item(other, recorder->groups, recorder->group_count)
		if (other->latest && other->latest->tid == group->latest->tid &&
		    other->latest->finished_ns > group->latest->finished_ns &&
		    text_equal(other->backend, group->backend))
			return false;
	return true;
}

static struct call_history *trim_history(const struct trimming *trimming,
					 const struct call_history *whole)
{
	struct call_history *history = duplicate(trimming->arena, whole, 1, sizeof(*whole));

	if (!history)
		return NULL;
	history->sites =
		duplicate(trimming->arena, whole->sites, whole->site_count, sizeof(*whole->sites));
	for_each_item(site, history->sites, history->sites ? history->site_count : 0)
		site->tid = place_tid(trimming, site->tid);
	return history;
}

static void trim_group(const struct trimming *trimming, const struct comm_group *whole,
		       struct comm_group *ret)
{
	struct arena *arena = trimming->arena;

	ret->pending =
		duplicate(arena, whole->pending, whole->pending_count, sizeof(*ret->pending));
	ret->latest = duplicate(arena, whole->latest, !!whole->latest, sizeof(*ret->latest));
	ret->history = whole->history ? trim_history(trimming, whole->history) : NULL;
	if (arena->failed)
		return;

	bool drops_times = whole->pending_count && awaits_only_oldest(trimming, whole);

	if (drops_times && !is_behind_another(trimming, whole))
		ret->oldest_issued_ns = whole->pending->issued_ns;
	for_each_item(operation, ret->pending, ret->pending_count) {
		operation->tid = place_tid(trimming, operation->tid);
		operation->issued_ns = drops_times ? 0 : operation->issued_ns;
	}
	if (ret->latest) {
		ret->latest->tid = place_tid(trimming, ret->latest->tid);
		ret->latest->issued_ns = 0;
		if (!has_ended_last(trimming->whole, whole))
			ret->latest->finished_ns = 0;
	}
	if (MAX(trimming->whole->last_issue_ns, trimming->whole->progress_ns) <
	    trimming->summary->time_ns - ARRIVALS_AGE_MAX_NS)
		ret->arrival_count = 0;
}

static bool is_pending_at(const struct recorder *recorder, uint64_t site)
{
	for_each_item(group, recorder->groups, recorder->group_count)
		for_each_item(operation, group->pending, group->pending_count)
			if (operation->site == site)
				return true;
	return !site;
}

static struct recorder *trim_recorder(const struct trimming *trimming)
{
	const struct recorder *whole = trimming->whole;
	struct recorder *recorder = duplicate(trimming->arena, whole, 1, sizeof(*whole));

	if (!recorder)
		return NULL;
	recorder->groups = duplicate(trimming->arena, whole->groups, whole->group_count,
				     sizeof(*whole->groups));
	for (uint32_t i = 0; recorder->groups && i < whole->group_count; i++)
		trim_group(trimming, &whole->groups[i], &recorder->groups[i]);
	recorder->pauses = NULL;
	recorder->pause_count = 0;
	for_each_item(pause, whole->pauses, whole->pause_count)
		if (is_pending_at(whole, pause->site))
			arena_push(trimming->arena, recorder->pauses, recorder->pause_count,
				   *pause);
	return recorder;
}

struct sample sample_summary_make(struct summary_context *context, const struct sample *sample,
				  const struct kept_threads *kept, bool is_by_place)
{
	struct sample summary = *sample;
	struct trimming trimming = { .arena = context->arena,
				     .summary = &summary,
				     .whole = sample->recorder,
				     .is_by_place = is_by_place };

	summary.threads = NULL;
	summary.thread_count = 0;
	for_each_item(thread, sample->threads, sample->thread_count) {
		if (!is_kept(kept, thread->tid)) {
			add_background(context, thread, OWNER_SELF, &summary);
			continue;
		}

		struct thread copy = *thread;

		trimming.has_mutex_wait |= thread->activity->wait.kind == WAIT_MUTEX;
		/* With no owner, the address says nothing, and it differs on every rank. */
		if (thread->activity->wait.kind == WAIT_FUTEX &&
		    (copy.activity = duplicate(context->arena, thread->activity, 1,
					       sizeof(*copy.activity))))
			copy.activity->wait.address = 0;
		arena_push(context->arena, summary.threads, summary.thread_count, copy);
	}
	if (sample->recorder) {
		trimming.newest_begun = find_newest_begun(sample->recorder);
		summary.recorder = trim_recorder(&trimming);
	}
	return summary;
}
