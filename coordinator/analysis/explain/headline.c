// SPDX-License-Identifier: MIT
#include "coordinator/analysis/explain/headline.h"

#include "coordinator/analysis/explain/hardware_evidence.h"
#include "coordinator/analysis/explain/host_faults.h"
#include "coordinator/analysis/explain/logged_evidence.h"
#include "coordinator/analysis/explain/wording.h"
#include "coordinator/analysis/status/confidence.h"

/* clang-format off */
static const struct headline {
	const char *text;
	const char *next_step;
	bool follows_pause; /* the text, if any, comes after how long nothing has moved */
} headlines[STATUS_REASON_COUNT] = {
	[STATUS_IDLE] = { .text = "it is idle: nothing is unfinished, and it waits for requests" },
	[STATUS_JUST_STOPPED] = { .text = "it moved at first, and may just have stopped",
		"run `hangdx snapshot` again" },
	[STATUS_STALLED] = { .text = NULL, "", true },
	[STATUS_PART_CANNOT_RESOLVE] = { .text = "some ranks can never go on, though others still move" },
	[STATUS_PART_UNCLEAR] = { .follows_pause = true },
	[STATUS_TOO_SHORT] = { .text = "that is too short to call a stall", NULL, true },
	[STATUS_ONE_SAMPLE] = { .text = "but one sample cannot show whether it moves",
		"run `hangdx snapshot`, which takes several", true },
	[STATUS_ALL_IN_KERNELS] = { .text = "but every rank waits for its own GPU, which may be at work",
		"look again in a minute; to name a kernel that is stuck, start the job with "
		"`hangdx run --kernels`", true },
	[STATUS_NOBODY_WAITS] = { .text = "but no rank waits for another", NULL, true },
	[STATUS_STEPS_LOOK_ALIKE] = { .text = "but with no count of operations, steps that look alike "
		"cannot be ruled out", NULL, true },
	[STATUS_TIMED_OUT] = { .text = "an operation timed out" },
	[STATUS_TIMED_OUT_UNCLEAR] = { .text = "an operation timed out, but no capture shows for certain "
		"who waited in it" },
	[STATUS_DUMPS_FINISHED] = { .text = "no dump holds an unfinished operation" },
	[STATUS_RANK_FAILED] = { .text = "a rank has failed, and no operation timed out" },
	[STATUS_CANCELLED] = { .text = "its scheduler ended it, and nothing had failed or timed out", .next_step = "if it had hung, set a timeout that is shorter than the time limit, or start it with `hangdx run --watch`" },
	[STATUS_STALL_REPORTED] = { .text = "its own report says that ranks are waiting" },
	[STATUS_STACKS_ONLY] = { .text = "by one look at each rank, which cannot show for how long" },
	[STATUS_STACKS_UNCLEAR] = { .text = "no rank stands out in these stacks",
		"run `hangdx snapshot` on the live job, which also reads its collectives" },
	[STATUS_DENIED] = { .text = "no rank could be read: permission was denied" },
	[STATUS_NONE_SURVIVED] = { .text = "an operation timed out, and no rank lived to be read",
		"run `hangdx show` on the job's log" },
	[STATUS_NO_RANKS] = { .text = "none of these processes is a rank of a job",
		"see their stacks with `hangdx dump -s`, or name the ranks with --rank-map" },
	[STATUS_RANKS_EXITED] = { .text = "its ranks exited during the capture",
		"read the end of the job's log" },
	[STATUS_UNREADABLE] = { .text = "no rank could be read" },
};
/* clang-format on */

static const char *describe_pause(const struct pause *pause, struct arena *arena)
{
	const char *duration = wording_duration(arena, pause->pause_ns);

	if (pause->has_clock && (!pause->waiter_count || pause->has_recorded_wait))
		return arena_printf(arena, "no collective%s has finished for %s",
				    pause->has_background_progress ? " of a training thread" : "",
				    duration);
	if (pause->pause_ns > pause->watched_ns)
		return arena_printf(arena, "no rank has moved for %s", duration);
	return arena_printf(arena, "no rank moved in the %s that it was watched", duration);
}

static const char *describe_patience(const struct patience_limit *limit, struct arena *arena)
{
	static const char *const reasons[] = {
		[PATIENCE_USUAL] = "",
		[PATIENCE_WORK] = ", since work goes on",
		[PATIENCE_UNSEEN] = ", since the ranks that were not seen may be at work",
		[PATIENCE_EARLIER_PAUSE] = ", since a long pause has ended there before",
		[PATIENCE_TIMEOUT] = ", shortly before the operation times out",
		[PATIENCE_REQUESTS] = "it may only be waiting for requests",
		[PATIENCE_TASKS] = "the tasks that its driver waits for may be at work",
		[PATIENCE_WINDING_UP] = "some ranks have exited, so it may be winding up",
	};

	if (limit->pause_ns == PATIENCE_ENDLESS)
		return reasons[limit->reason];
	return arena_printf(arena, "it counts as hung after %s%s",
			    wording_duration(arena, limit->pause_ns), reasons[limit->reason]);
}

static const char *describe_slowness(const struct suspects *slow, struct arena *arena)
{
	if (slow->rules & 1U << RULE_LATE_GPU)
		return "it moves, but the other GPUs keep waiting in collectives";

	const char *text =
		arena_printf(arena, "it moves, but the other ranks wait %u%% of the time",
			     slow->waiting_percent);

	return slow->lateness_ns ? arena_printf(arena, "%s, about %s a step", text,
						wording_duration(arena, slow->lateness_ns))
				 : text;
}

static const char *describe_forming(const struct rank_table *table, struct arena *arena)
{
	const struct job *job = &table->capture->info.job;
	uint32_t count = job->joined_count;

	if (count)
		return arena_printf(arena, "it has not started: %u of %u nodes %s joined", count,
				    job->world_size, count == 1 ? "has" : "have");
	for_each_item(process, table->capture->processes, table->capture->process_count)
		count += process->role == PROCESS_RANK;
	return arena_printf(arena,
			    "it has not started: %u of %u nodes %s seen to wait for the others",
			    count, job->world_size, count == 1 ? "is" : "are");
}

static const char *describe_death(const struct job_status *status, struct arena *arena)
{
	const struct capture_info *info = &status->waits->table->capture->info;
	bool has_timeout = info->source == CAPTURE_LOG && status->waits->waiter_count;

	return arena_printf(arena, "NCCL's watchdog %s%s%s%s",
			    info->death == DEATH_STUCK ? "got stuck" : "met a CUDA error",
			    info->death_ranks.range_count ? " on " : "",
			    info->death_ranks.range_count ? wording_ranks(arena, &info->death_ranks)
							  : "",
			    has_timeout ? ", and an operation timed out" : "");
}

/* Neither proves that the rank is at fault: both can follow from a fault of its peer. */
static const char *advise_on_death(enum watchdog_death death)
{
	return death == DEATH_STUCK
		       ? "find what held the watchdog up there: a call of CUDA or NCCL that does "
			 "not "
			 "return, or a thread that keeps the GIL"
		       : "read the first CUDA error in the job's log, and look for an Xid in the "
			 "kernel log of that host";
}

static const char *describe(const struct job_status *status, struct arena *arena)
{
	const struct headline *headline = &headlines[status->reason];
	const struct wait_graph *waits = status->waits;

	if (waits->table->capture->info.death && status->reason != STATUS_DENIED)
		return describe_death(status, arena);
	if (status->reason == STATUS_MOVES)
		return arena_printf(arena, "%u of %s made progress in %s", waits->moved_count,
				    wording_count(arena, waits->table->rank_count, "rank"),
				    wording_duration(arena, status->window_ns));
	if (status->reason == STATUS_FORMING)
		return describe_forming(waits->table, arena);
	if (status->reason == STATUS_HAS_STRAGGLERS)
		return describe_slowness(&status->blame->if_slow, arena);
	if (status->reason == STATUS_DUMPS_UNFINISHED)
		return arena_printf(arena, "%s had unfinished operations when dumped",
				    wording_count(arena, waits->waiter_count, "rank"));
	if (!headline->follows_pause)
		return headline->text;

	const char *text = describe_pause(&status->pause, arena);

	const char *more = status->patience.pause_ns ? describe_patience(&status->patience, arena)
						     : headline->text;

	if (status->is_of_part)
		text = arena_printf(arena, "%s moved; among the rest, %s",
				    wording_count(arena, waits->moved_count, "rank"), text);
	return more ? arena_printf(arena, "%s; %s", text, more) : text;
}

static const char *advise(const struct job_status *status)
{
	const struct headline *headline = &headlines[status->reason];

	if (headline->next_step || !headline->follows_pause)
		return headline->next_step ?: "";
	return pause_is_stall(&status->pause) ? "check whether the job's log is still growing"
					      : "look for longer: add -d 10s to `hangdx snapshot`";
}

static void summarise(struct verdict *verdict)
{
	const struct finding *finding = verdict->finding_count ? verdict->findings : NULL;

	verdict->summary = verdict->headline;
	if (verdict->status == VERDICT_HEALTHY)
		return;
	verdict->cause = CAUSE_UNDETERMINED;
	if (!finding || !finding->evidence_count)
		return;
	if (verdict->status != VERDICT_UNKNOWN) {
		verdict->cause = finding->cause;
		verdict->confidence = finding->confidence;
		verdict->next_step = finding->next_step;
	}

	bool has_second = finding->evidence_count > 1 && !finding->evidence[1].is_only_quotes;
	const char *who =
		finding->link_count
			? ""
			: arena_printf(&verdict->arena,
				       "%s: ", wording_ranks(&verdict->arena, &finding->ranks));

	verdict->summary = arena_printf(&verdict->arena, "%s; %s%s%s%s", verdict->headline, who,
					finding->evidence[0].text, has_second ? "; " : "",
					has_second ? finding->evidence[1].text : "");
}

/* A pause that is only as long as the capture began at some unknown time before it. */
static int64_t find_since_ns(const struct job_status *status, const struct verdict *verdict)
{
	const struct pause *pause = &status->pause;

	if (!verdict->pause_ns ||
	    (verdict->status != VERDICT_HUNG && verdict->status != VERDICT_STALLED))
		return 0;
	if (pause->has_clock || pause->pause_ns > pause->watched_ns)
		return verdict->end_ns > pause->pause_ns ? verdict->end_ns - pause->pause_ns : 0;
	return 0;
}

void headline_explain(const struct job_status *status, struct verdict *verdict)
{
	const struct capture_info *info = &status->waits->table->capture->info;
	bool has_pause = info->source == CAPTURE_LIVE && status->status != VERDICT_HEALTHY &&
			 status->status != VERDICT_SLOW;

	verdict->status = status->status;
	verdict->confidence = confidence_of_job(status);
	verdict->is_sure = status->is_sure && !hardware_may_yet_tell(status->waits->table, verdict);
	verdict->headline = describe(status, &verdict->arena);
	verdict->next_step = advise(status);
	host_faults_mention_for_job(status->waits, verdict);
	verdict->window_ns = status->window_ns;
	verdict->pause_ns = has_pause ? status->pause.pause_ns : 0;
	verdict->since_ns = find_since_ns(status, verdict);
	verdict->longest_gap_ns = status->pause.longest_gap_ns;
	verdict->patience_ns =
		status->patience.pause_ns == PATIENCE_ENDLESS ? 0 : status->patience.pause_ns;
	verdict->all_move =
		(status->reason == STATUS_MOVES || status->reason == STATUS_HAS_STRAGGLERS) &&
		status->waits->moved_count == status->waits->table->rank_count;
	verdict->shows_work = status->patience.shows_work;
	verdict->cause = status->reason == STATUS_IDLE ? CAUSE_IDLE : CAUSE_NONE;
	summarise(verdict);
	if (info->death && (!*verdict->next_step ||
			    (info->source == CAPTURE_LOG && !verdict->culprits.range_count)))
		verdict->next_step = advise_on_death(info->death);
	if (info->source == CAPTURE_LOG && !*verdict->next_step)
		verdict->next_step = logged_evidence_next_time();
	if (status->reason == STATUS_FORMING) {
		verdict->cause = CAUSE_AWAITING_NODES;
		verdict->next_step = cause_advice(verdict->cause);
	}
}
