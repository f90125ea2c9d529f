// SPDX-License-Identifier: MIT
#include "coordinator/analysis/stance.h"

#include "base/hash.h"
#include "base/text.h"

/* A rank's arrival at the operation that hangs wakes Gloo's workers too, and so may its peers'. */
#define WORKER_WAKINGS_MIN 3

/* Ranks are not sampled at one instant, so their counts of a heartbeat may differ by this. */
#define HEARTBEAT_SLACK 4

/* What one sample shows. */
struct look {
	const struct thread *thread; /* the one in the call, or else the main thread */
	const struct outline *outline;
	enum posture posture;
	uint32_t peer;
	bool is_loose;
};

/* A number that the thread of @look passed to its call in torch.distributed, or NULL. */
static const struct variable *find_argument(const struct look *look, const char *name)
{
	const struct activity *activity = look->thread->activity;

	for_each_item(variable, activity->variables, activity->variable_count)
		if (variable->frame == look->outline->call_frame && !variable->is_real &&
		    !variable->is_global && text_equal(variable->name, name))
			return variable;
	return NULL;
}

/* The `dst` of a send and the `src` of a receive are global ranks. */
static uint32_t find_peer(const struct look *look, uint32_t rank_count)
{
	enum call_kind kind = look->outline->call.kind;
	const struct variable *peer = kind == CALL_SEND	  ? find_argument(look, "dst")
				      : kind == CALL_RECV ? find_argument(look, "src")
							  : NULL;

	return peer && peer->integer >= 0 && peer->integer < rank_count ? peer->integer : RANK_NONE;
}

/* No recorder keeps a tag or a root. */
static const struct variable *find_term(const struct look *look)
{
	if (look->posture != POSTURE_WAITING || look->is_loose)
		return NULL;
	if (call_is_transfer(look->outline->call.kind))
		return find_argument(look, "tag");
	return find_argument(look, "src") ?: find_argument(look, "dst");
}

static struct look look_at(struct roll *roll, uint32_t rank, const struct sample *sample)
{
	struct chain chain;

	chain_follow(roll, rank, sample, &chain);

	const struct link *last = chain_last(&chain);
	struct look look = { chain.links[0].thread, chain.links[0].outline, POSTURE_OCCUPIED,
			     RANK_NONE, false };

	if (thread_is_stopped(look.thread)) {
		look.posture = POSTURE_STOPPED;
	} else if (chain_is_deadlock(&chain)) {
		look.posture = POSTURE_DEADLOCKED;
	} else if (chain.end == CHAIN_ENDS_AT_LOCK) {
		look.posture = POSTURE_LOCKED_OUT;
		look.peer = chain.lock_holder;
	} else if (chain.end == CHAIN_ENDS_IN_CALL) {
		look = (struct look){ last->thread, last->outline, POSTURE_WAITING, RANK_NONE,
				      last->outline->call.kind == CALL_POLL };
		look.peer = find_peer(&look, roll->rank_count);
		for_each_item(link, &chain.links[0], chain.count)
			look.is_loose |= link->tie == TIE_GUESS;
	} else if (!look.outline->place && look.thread->state != THREAD_BLOCKED) {
		look.posture = POSTURE_UNSEEN;
	}
	return look;
}

static uint64_t hash_variables(const struct activity *activity)
{
	uint64_t hash = 0;

	for_each_item(variable, activity->variables, activity->variable_count)
		if (!variable->is_real)
			hash = hash_number(hash, variable->integer);
	return hash;
}

static bool thread_has_run(const struct thread *before, const struct thread *after)
{
	return before->tid != after->tid || before->cpu_us != after->cpu_us ||
	       before->switches != after->switches || after->state == THREAD_RUNNING;
}

/* Gloo's callers sleep on a condition until the operation ends. Other libraries poll. */
static bool sleeps_until_done(const struct look *look)
{
	return look->thread->state == THREAD_SLEEPING &&
	       look->thread->activity->wait.kind == WAIT_FUTEX &&
	       look->outline->call.kind != CALL_RENDEZVOUS;
}

/* True if the thread that was in a call at @before has returned from it by @after. */
static bool has_returned(const struct look *before, const struct look *after)
{
	if (before->posture != POSTURE_WAITING || after->posture == POSTURE_STOPPED ||
	    !call_shows_progress(before->outline->call.kind))
		return false;
	if (before->is_loose || after->is_loose)
		return before->thread->tid == after->thread->tid &&
		       before->outline->site != after->outline->site;
	if (after->posture != POSTURE_WAITING || before->outline->site != after->outline->site)
		return true;
	if (before->thread->caller_digest && after->thread->caller_digest &&
	    before->thread->caller_digest != after->thread->caller_digest)
		return true;
	if (sleeps_until_done(before))
		return thread_has_run(before->thread, after->thread);
	return before->thread->state == THREAD_RUNNING &&
	       hash_variables(before->thread->activity) != hash_variables(after->thread->activity);
}

/* The same for a thread that the main thread is only guessed to wait for. */
static bool has_helper_returned(const struct look *before, const struct look *after)
{
	return before->is_loose && call_shows_progress(before->outline->call.kind) &&
	       sleeps_until_done(before) && after->posture != POSTURE_STOPPED &&
	       thread_has_run(before->thread, after->thread);
}

static bool looks_the_same(const struct look *before, const struct look *after)
{
	return before->posture == after->posture && before->peer == after->peer &&
	       (before->posture != POSTURE_WAITING ||
		before->outline->site == after->outline->site);
}

static void take_look(struct stance *stance, const struct look *look)
{
	stance->posture = look->posture;
	stance->outline = look->outline;
	stance->peer = look->peer;
	stance->term = find_term(look);
	stance->is_loose = look->is_loose;
}

static void read_threads(struct roll *roll, uint32_t rank, struct stance *stance)
{
	const struct attendee *attendee = &roll->ranks[rank];
	struct look first = { 0 }, previous = { 0 }, polling = { 0 };

	for (const struct sample *sample = attendee->first; sample <= attendee->last; sample++) {
		if (!attendee_counts(roll, attendee, sample) || !sample->thread_count)
			continue;

		struct look look = look_at(roll, rank, sample);

		if (look.posture == POSTURE_UNSEEN)
			continue;
		if (!stance->look_count++)
			first = look;
		else if (has_returned(&previous, &look))
			stance->has_moved = true;
		else if (has_helper_returned(&previous, &look))
			stance->has_side_traffic = true;
		if (look.outline->call.kind == CALL_POLL)
			polling = look;
		stance->is_steady &= looks_the_same(&first, &look);
		stance->is_parked = (stance->look_count == 1 || stance->is_parked) &&
				    look.outline->site == first.outline->site &&
				    hash_variables(look.thread->activity) ==
					    hash_variables(first.thread->activity);
		stance->busy_count += look.posture == POSTURE_OCCUPIED;
		stance->place = look.outline->user[0] ?: roll_outline(roll, sample->threads)->place;
		previous = look;
	}
	if (!previous.thread)
		return;

	take_look(stance,
		  polling.thread && previous.posture == POSTURE_OCCUPIED ? &polling : &previous);
	stance->is_steady &= !stance->has_moved;
	stance->is_proven = stance->is_steady && !thread_has_run(first.thread, previous.thread);
	stance->has_run = !attendee->first->thread_count || !attendee->last->thread_count ||
			  thread_has_run(attendee->first->threads, attendee->last->threads);
}

/*
 * NCCL runs operations in order, so whatever the host is doing, the oldest holds up the rest. Gloo
 * runs them side by side, and a caller waits only for its own.
 */
static bool can_hold_up(const struct stance *stance, const struct comm_group *group,
			const struct operation *operation)
{
	enum call_kind kind = stance->is_loose ? CALL_NONE : stance->outline->call.kind;

	if (kind == CALL_RENDEZVOUS || kind == CALL_STORE)
		return false;
	if (!text_equal(group->backend, "gloo"))
		return true;
	if (operation->kind == OPERATION_COLLECTIVE)
		return kind != CALL_SEND && kind != CALL_RECV;

	/* A transfer stays unfinished, even when done, until some thread waits for it. */
	kind = stance->outline->call.kind;
	if (kind != CALL_SEND && kind != CALL_RECV)
		return !stance->look_count || (kind != CALL_NONE && kind != CALL_COLLECTIVE);
	return operation->kind == (kind == CALL_SEND ? OPERATION_SEND : OPERATION_RECV) &&
	       (stance->peer == RANK_NONE || operation->peer < 0 ||
		stance->peer == (uint32_t)operation->peer);
}

static void choose_operation(struct stance *stance)
{
	uint64_t oldest = UINT64_MAX;

	for_each_item(group, stance->recorder->groups, stance->recorder->group_count) {
		for_each_item(operation, group->pending, group->pending_count) {
			if (operation->order >= oldest || !can_hold_up(stance, group, operation))
				continue;
			oldest = operation->order;
			stance->group = group;
			stance->operation = operation;
		}
	}
}

static bool is_pending(const struct recorder *recorder, uint64_t order)
{
	for_each_item(group, recorder->groups, recorder->group_count)
		for_each_item(operation, group->pending, group->pending_count)
			if (operation->order == order)
				return true;
	return false;
}

static void wait_in_operation(struct roll *roll, uint32_t rank, struct stance *stance,
			      const struct recorder *first)
{
	if (stance_is_final(stance) || stance->posture == POSTURE_LOCKED_OUT)
		return;
	choose_operation(stance);

	const struct operation *operation = stance->operation;

	if (!operation) {
		/* With no collective unfinished, the device is busy with the rank's own work. */
		if (stance->outline->call.kind == CALL_GPU && stance->recorder->issued)
			stance->posture = POSTURE_OCCUPIED;
		return;
	}
	/* A main thread that has not run, or is not the one in the call, does not wait for it. */
	const struct sample *last = roll->ranks[rank].last;
	const struct thread *caller = stance->posture == POSTURE_OCCUPIED && last->thread_count
					      ? chain_find_caller(roll, last, last->threads)
					      : NULL;

	if (stance->posture == POSTURE_OCCUPIED && stance->look_count &&
	    (caller || !stance->has_run) && !is_pending(first, operation->order)) {
		stance->operation = NULL;
		stance->group = NULL;
		return;
	}
	if (operation->kind == OPERATION_COLLECTIVE &&
	    !text_equal(operation->name, stance->outline->call.name))
		stance->term = NULL;
	stance->is_loose = stance->look_count && (stance->is_loose || !stance_waits(stance));
	stance->posture = POSTURE_WAITING;
	stance->peer = (uint32_t)operation->peer < roll->rank_count ? (uint32_t)operation->peer
								    : RANK_NONE;
	stance->is_steady = is_pending(first, operation->order);
	stance->is_proven = stance->is_steady;
	if (caller)
		stance->place = roll_outline(roll, caller)->user[0] ?: stance->place;
	if (!stance->place)
		stance->place = outlines_get(&roll->outlines, operation->stack_id)->place;
}

/* True if the main thread got nowhere, whatever the rank's other threads did. */
static bool is_held(const struct stance *stance)
{
	if (stance->look_count && !stance->has_run)
		return !(stance->outline->marks & MARK_JOIN) && !stance->is_loose;
	return stance->operation && stance->operation->kind == OPERATION_COLLECTIVE &&
	       stance->is_steady && !stance->is_loose;
}

/* A heartbeat on a thread and group of its own must not hide that training has stopped. */
static void note_traffic(struct stance *stance)
{
	stance->has_side_traffic = is_held(stance);
	stance->has_moved = !stance->has_side_traffic;
}

static uint64_t count_worker_sleeps(const struct sample *sample)
{
	uint64_t count = 0;

	for_each_item(thread, sample->threads, sample->thread_count)
		if (text_equal(thread->activity->name, "pt_gloo_runloop"))
			count += thread->switches;
	return count;
}

/* Gloo's workers wake only for collectives, so they show those that fall between two samples. */
static bool have_workers_kept_waking(const struct attendee *attendee)
{
	uint64_t previous = count_worker_sleeps(attendee->first);
	uint32_t wakings = 0;

	for (const struct sample *sample = attendee->first + 1; sample <= attendee->last;
	     sample++) {
		uint64_t count = count_worker_sleeps(sample);

		wakings += previous && count > previous;
		previous = count ?: previous;
	}
	return wakings >= WORKER_WAKINGS_MIN;
}

static void read_recorder(struct roll *roll, uint32_t rank, struct stance *stance)
{
	const struct attendee *attendee = &roll->ranks[rank];
	const struct recorder *first = NULL;

	for (const struct sample *sample = attendee->first; sample <= attendee->last; sample++) {
		first = first ?: sample->recorder;
		stance->recorder = sample->recorder ?: stance->recorder;
	}
	if (!first) {
		if (!stance->has_moved && have_workers_kept_waking(attendee))
			note_traffic(stance);
		return;
	}
	if (roll->capture->info.source != CAPTURE_LIVE)
		stance->posture = POSTURE_OCCUPIED;
	wait_in_operation(roll, rank, stance, first);

	stance->finished_count = (stance->recorder->issued - stance->recorder->unfinished) -
				 (first->issued - first->unfinished);
	if (stance->finished_count)
		note_traffic(stance);
	else if (stance->operation && stance->is_steady && !stance->is_loose)
		stance->has_moved = false;
}

/* True if the main thread idles as one does that has left the work to another. */
static bool is_overseeing(const struct roll *roll, uint32_t rank, const struct stance *stance)
{
	const struct sample *sample = roll->ranks[rank].last;

	return sample->thread_count && thread_is_idle(sample->threads) &&
	       !(stance->outline->marks & (MARK_LOADER_WAIT | MARK_QUEUE));
}

/* Where no main thread waits for another rank, what the other threads exchange is the job. */
static void credit_side_traffic(const struct roll *roll, struct stance *stances)
{
	for_each_item(stance, stances, roll->rank_count) {
		if (!stance->has_side_traffic || !is_overseeing(roll, stance - stances, stance))
			continue;
		stance->has_moved = true;
		stance->has_side_traffic = stance->is_steady = stance->is_proven = false;
	}
}

/* A main thread that polls or computes has got nowhere if it finished no more than @held did. */
static void discount_side_traffic(const struct roll *roll, struct stance *stances,
				  const struct stance *held)
{
	for_each_item(stance, stances, roll->rank_count) {
		if (!stance->has_moved || stance->busy_count != stance->look_count ||
		    stance->finished_count > held->finished_count + HEARTBEAT_SLACK)
			continue;
		stance->has_moved = false;
		stance->has_side_traffic = stance->is_steady = true;
	}
}

static void weigh_side_traffic(const struct roll *roll, struct stance *stances)
{
	const struct stance *held = NULL;

	for_each_item(stance, stances, roll->rank_count)
		if (stance_waits(stance) && stance->is_steady && !stance->is_loose &&
		    (!held || stance->has_side_traffic))
			held = stance;
	if (!held)
		credit_side_traffic(roll, stances);
	else if (held->has_side_traffic)
		discount_side_traffic(roll, stances, held);
}

struct stance *stances_read(struct roll *roll)
{
	struct stance *stances = arena_new(roll->arena, struct stance, roll->rank_count + 1);
	const struct outline *nothing = outlines_get(&roll->outlines, 0);

	for (uint32_t rank = 0; stances && rank < roll->rank_count; rank++) {
		const struct attendee *attendee = &roll->ranks[rank];
		struct stance *stance = &stances[rank];

		*stance =
			(struct stance){ .outline = nothing, .peer = RANK_NONE, .is_steady = true };
		if (attendee->presence == PRESENCE_EXITED)
			stance->posture = POSTURE_EXITED;
		if (!attendee->last)
			continue;
		stance->observed_ns = attendee->last->time_ns - attendee->first->time_ns;
		read_threads(roll, rank, stance);
		read_recorder(roll, rank, stance);
		stance->is_steady &= !stance->has_moved;
	}
	if (stances)
		weigh_side_traffic(roll, stances);
	return stances;
}

const char *stance_operation_name(const struct stance *stance)
{
	if (stance->operation)
		return stance->operation->name;
	if (stance->posture == POSTURE_LOCKED_OUT)
		return "file lock";
	return stance->posture == POSTURE_WAITING ? stance->outline->call.name : "";
}
