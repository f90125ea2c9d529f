// SPDX-License-Identifier: MIT
#include "coordinator/watch/stall_tracker.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"

#define WAIT_MIN_NS NS_PER_S

void stall_tracker_note_alarm(struct stall_tracker *tracker)
{
	tracker->has_alarm = true;
}

bool stall_tracker_note_move(struct stall_tracker *tracker, int64_t now_ns)
{
	tracker->stall.moved_ns = tracker->stall.moved_ns ?: now_ns;
	tracker->last_move_ns = now_ns;
	return tracker->stall.position.process;
}

void stall_tracker_adopt(struct stall_tracker *tracker, const struct rank_position *position)
{
	if (!tracker->stall.position.process)
		tracker->stall.position = *position;
}

bool stall_tracker_has_news(const struct stall_tracker *tracker)
{
	return tracker->stall.position.process || tracker->has_alarm || tracker->had_alarm;
}

void stall_tracker_forget(struct stall_tracker *tracker)
{
	tracker->stall = (struct stall){ 0 };
}

struct patience stall_tracker_begin_look(struct stall_tracker *tracker, int64_t now_ns)
{
	const struct stall *stall = &tracker->stall;

	tracker->asked_ns = now_ns;
	tracker->had_alarm |= tracker->has_alarm;
	tracker->has_alarm = false;
	if (!stall->first_seen_ns || stall->moved_ns || stall->is_in_doubt)
		return (struct patience){ 0 };
	return (struct patience){ .known_stall_ns = now_ns - stall->first_seen_ns,
				  .known_work_ns =
					  stall->worked_ns ? now_ns - stall->worked_ns : 0 };
}

static bool is_moving(const struct verdict *verdict)
{
	return verdict->status == VERDICT_HEALTHY || verdict->status == VERDICT_SLOW;
}

static bool is_stall(const struct verdict *verdict)
{
	return verdict->status == VERDICT_STALLED || verdict->status == VERDICT_HUNG;
}

/* A rank that polls can seem to have moved, though the pause reaches back past the last look. */
static enum change_kind find_change(const struct stall *stall, const struct capture *capture,
				    const struct verdict *verdict, int64_t now_ns)
{
	enum change_kind change = stall->position.process
					  ? rank_position_compare(&stall->position, capture)
					  : CHANGE_STILL;
	bool reaches_back = is_stall(verdict) && !capture->info.patience.known_stall_ns &&
			    now_ns - verdict->pause_ns < stall->last_seen_ns;

	return change == CHANGE_MOVED && reaches_back ? CHANGE_STILL : change;
}

static enum incident_state find_ending(const struct stall *stall, const struct history_entry *open,
				       const struct verdict *verdict, enum change_kind change)
{
	/* Ranks that are no longer seen may be the stuck ones, but their host may never be back. */
	bool sees_all = !open || verdict->seen_count >= open->seen_count;
	/* A timeout throws its ranks out of their wait. */
	bool was_thrown_out = open && open->timeout_ns && !stall->moved_ns;

	if (change == CHANGE_RESTARTED)
		return INCIDENT_ENDED;
	if (is_moving(verdict))
		return sees_all || stall->was_moving ? INCIDENT_RECOVERED : INCIDENT_NONE;
	/* A job with long steps moves between looks, and never during one. */
	return change == CHANGE_MOVED && sees_all && !was_thrown_out ? INCIDENT_RECOVERED
								     : INCIDENT_NONE;
}

/* Once there is no room, the shortest pause makes way. */
static void note_recovery(struct stall_tracker *tracker)
{
	const struct stall *stall = &tracker->stall;
	int64_t duration_ns = MAX(stall->moved_ns, stall->last_seen_ns) - stall->began_ns;
	struct earlier_pause *chosen = tracker->pauses;

	for_each_item(pause, &tracker->pauses[0], EARLIER_PAUSES_MAX) {
		bool is_same = pause->duration_ns && pause->site == stall->site;

		if (is_same || pause->duration_ns < chosen->duration_ns)
			chosen = pause;
		if (is_same)
			break;
	}
	if (duration_ns <= chosen->duration_ns)
		return;
	tracker->pause_count += !chosen->duration_ns;
	*chosen = (struct earlier_pause){ stall->site, duration_ns };
}

/*
 * Agents stop raising alarms for pauses that come at every step, but a periodic look still meets
 * them. Such a pause is worth storing only if it is the job's longest, or on its way to a hang.
 */
static bool is_unusual(const struct stall_tracker *tracker, const struct verdict *verdict)
{
	int64_t longest_ns = 0;

	for_each_item(pause, &tracker->pauses[0], tracker->pause_count)
		longest_ns = MAX(longest_ns, pause->duration_ns);
	return tracker->had_alarm || tracker->has_alarm || verdict->pause_ns > longest_ns ||
	       (verdict->patience_ns && verdict->pause_ns >= verdict->patience_ns / 2);
}

static uint64_t hash_blame(const struct rankset *culprits, const char *cause)
{
	uint64_t hash = hash_text(0, cause);

	for_each_item(range, culprits->ranges, culprits->range_count)
		hash = hash_number(hash_number(hash, range->first), range->last);
	return hash;
}

/* Return: the hash of what @verdict blames, if that is news for @open; else 0. */
static uint64_t find_new_blame(const struct stall *stall, const struct history_entry *open,
			       const struct verdict *verdict)
{
	uint64_t blame = hash_blame(&verdict->culprits, cause_name(verdict->cause));

	/* A verdict without culprits only knows less, and ranks that a timeout ended are victims.
	 */
	if (!verdict->culprits.range_count || blame == hash_blame(&open->culprits, open->cause) ||
	    (open->timeout_ns && verdict->seen_count < open->seen_count))
		return 0;
	for_each_item(replaced, &stall->replaced[0], stall->replaced_count) {
		if (*replaced == blame)
			return 0;
	}
	return stall->replaced_count < STALL_REPEATS_MAX ? blame : 0;
}

static void decide_before_notification(const struct stall_tracker *tracker,
				       const struct history_entry *open,
				       const struct verdict *verdict,
				       struct stall_decision *decision)
{
	bool is_news = open ? find_new_blame(&tracker->stall, open, verdict) != 0
			    : is_unusual(tracker, verdict);

	decision->should_notify = verdict->status == VERDICT_HUNG;
	decision->should_store = decision->should_notify || is_news;
}

/* Two looks have to agree, since a job that is being ended shows one culprit after another. */
static void decide_after_notification(struct stall *stall, const struct history_entry *open,
				      const struct verdict *verdict, uint64_t unconfirmed,
				      struct stall_decision *decision)
{
	uint64_t blame = verdict->status == VERDICT_HUNG ? find_new_blame(stall, open, verdict) : 0;

	if (blame && blame == unconfirmed) {
		stall->replaced[stall->replaced_count++] = hash_blame(&open->culprits, open->cause);
		decision->should_store = decision->should_notify = true;
	} else if (blame) {
		stall->unconfirmed = blame;
		decision->wait_ns = unconfirmed ? STALL_NO_LOOK : STALL_CONFIRM_NS;
	}
}

static void note_stall(struct stall_tracker *tracker, const struct capture *capture,
		       const struct verdict *verdict, enum change_kind change, int64_t now_ns)
{
	struct stall *stall = &tracker->stall;

	if (!stall->first_seen_ns || change != CHANGE_STILL) {
		stall->position = rank_position_choose(capture);
		stall->began_ns = now_ns - verdict->pause_ns;
		stall->first_seen_ns = now_ns - verdict->window_ns;
		stall->worked_ns = 0;
	}
	if (verdict->shows_work)
		stall->worked_ns = now_ns;
	stall->last_seen_ns = tracker->asked_ns + verdict->window_ns;
	stall->site = verdict->site;
}

static int64_t until_patience_ends(const struct stall *stall, const struct capture *capture,
				   const struct verdict *verdict, int64_t now_ns)
{
	/* If this look was not told the stall's age, the next one is. */
	int64_t known_ns =
		capture->info.patience.known_stall_ns ? 0 : now_ns - stall->first_seen_ns;

	if (verdict->status != VERDICT_STALLED || !verdict->patience_ns)
		return STALL_NO_LOOK;
	return MAX(verdict->patience_ns - MAX(verdict->pause_ns, known_ns), WAIT_MIN_NS);
}

struct stall_decision stall_tracker_decide(struct stall_tracker *tracker,
					   const struct history_entry *open,
					   const struct capture *capture,
					   const struct verdict *verdict, int64_t now_ns)
{
	struct stall *stall = &tracker->stall;
	enum change_kind change = find_change(stall, capture, verdict, now_ns);
	uint64_t unconfirmed = stall->unconfirmed;

	/* It may rest on the age of a stall that is over. */
	stall->is_in_doubt = is_stall(verdict) && change != CHANGE_STILL &&
			     capture->info.patience.known_stall_ns;
	if (stall->is_in_doubt)
		return (struct stall_decision){ .may_have_changed = true, .wait_ns = 0 };

	struct stall_decision decision = { .closing = find_ending(stall, open, verdict, change) };
	int64_t moved_ns = tracker->last_move_ns >= tracker->asked_ns ? tracker->last_move_ns : 0;

	if (decision.closing == INCIDENT_RECOVERED && stall->first_seen_ns)
		note_recovery(tracker);
	if (decision.closing) {
		stall_tracker_forget(tracker);
		open = NULL;
	}
	stall->moved_ns = moved_ns;
	stall->unconfirmed = 0;
	stall->was_moving = open && is_moving(verdict);
	decision.wait_ns = stall->was_moving ? STALL_CONFIRM_NS : STALL_NO_LOOK;
	decision.may_have_changed = moved_ns || !is_stall(verdict);
	if (is_stall(verdict)) {
		note_stall(tracker, capture, verdict, change, now_ns);
		decision.wait_ns = until_patience_ends(stall, capture, verdict, now_ns);
		if (open && open->raised_ns)
			decide_after_notification(stall, open, verdict, unconfirmed, &decision);
		else
			decide_before_notification(tracker, open, verdict, &decision);
	}
	tracker->had_alarm = false;
	tracker->has_alarm &= decision.may_have_changed;
	return decision;
}
