// SPDX-License-Identifier: MIT
#include "coordinator/logs/logged_groups.h"

#include <ctype.h>
#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "protocol/libraries/libraries.h"

#define WORLD_NAME "0"
#define UNKNOWN_OPERATION "an operation"
/* No rank of a group can finish a collective while another is further behind than this. */
#define SEQUENCE_SPREAD_MAX 1
#define UNNAMED_GROUPS_MAX 256

/* One group, over all the ranks that have timed out in it. */
struct logged_group {
	const struct comm_group *dumped; /* the same group in a dump, or NULL */
	const struct log_event *sample;	 /* the first timeout in it that names its operation */
	struct index group_ranks;
	uint64_t members_id;
	int64_t first_rank, first_group_rank; /* of one member */
	int64_t stride; /* between the ranks of members that follow each other */
	uint32_t size;	/* at least */
	uint32_t count;
	bool is_uneven; /* no stride fits, or two ranks have one place in it */
	bool has_members;
};

/* As the Flight Recorder names it. */
static const char *name_operation(struct arena *arena, const char *logged)
{
	static const char *const names[][2] = {
		{ "", UNKNOWN_OPERATION },     { "ALLREDUCE", "all_reduce" },
		{ "ALLGATHER", "all_gather" }, { "_ALLGATHER_BASE", "_all_gather_base" },
		{ "ALLTOALL", "all_to_all" },  { "ALLTOALL_BASE", "all_to_all" },
	};
	char name[WATCHDOG_WORD_MAX] = "";

	for_each_item(pair, &names[0], ARRAY_SIZE(names))
		if (text_equal(logged, (*pair)[0]))
			return (*pair)[1];
	for (size_t i = 0; logged[i]; i++)
		name[i] = (char)tolower((unsigned char)logged[i]);
	return arena_printf(arena, "%s", name);
}

static const char *name_unnamed(struct logged_groups *groups, const struct watchdog_line *line,
				uint32_t rank)
{
	int64_t offset = line->group_rank < 0 ? 0 : rank - line->group_rank;
	int64_t sequence = line->sequence;
	bool is_known = false;

	for_each_item(known, groups->sequences, groups->sequence_count) {
		if (!is_known && llabs(*known - line->sequence) <= SEQUENCE_SPREAD_MAX) {
			sequence = *known;
			is_known = true;
		}
	}
	if (!is_known && groups->sequence_count < UNNAMED_GROUPS_MAX)
		arena_push(groups->scratch, groups->sequences, groups->sequence_count, sequence);
	return arena_printf(groups->scratch, "?%" PRId64 "+%" PRId64, sequence, offset);
}

/* Where a rank's line with the group is lost, a peer's may name it. */
static const char **find_peers_name(struct logged_groups *groups, const struct watchdog_line *line,
				    uint32_t rank)
{
	return index_item(&groups->names, groups->scratch,
			  hash_number(hash_number(0, line->sequence), rank - line->group_rank),
			  sizeof(const char *));
}

/* Up to PyTorch 2.4, a group has only a number that each rank counts for itself, if that. */
static const char *name_group(struct logged_groups *groups, const struct watchdog_line *line,
			      uint32_t rank)
{
	if (*line->group)
		return line->group;

	const char **named = find_peers_name(groups, line, rank);

	if (named && *named)
		return *named;
	if (line->group_id >= 0 && groups->are_all_ranks_global)
		return arena_printf(groups->scratch, "%" PRId64, line->group_id);
	return name_unnamed(groups, line, rank);
}

static struct logged_group *find_group(struct logged_groups *groups, const char *name)
{
	static struct logged_group failed;

	return index_item(&groups->index, groups->scratch, hash_text(0, name),
			  sizeof(struct logged_group))
		       ?: (failed = (struct logged_group){ 0 }, &failed);
}

/* What is gathered is as many times larger than each part as there are members. */
static uint32_t find_size(const struct watchdog_line *line)
{
	int64_t small = MIN(line->input_count, line->output_count);
	int64_t large = MAX(line->input_count, line->output_count);
	bool is_telling =
		strstr(line->operation, "GATHER_BASE") || strstr(line->operation, "SCATTER_BASE");

	return is_telling && small > 0 && large % small == 0 ? MIN(large / small, RANKS_MAX) : 0;
}

static void add_member(struct logged_groups *groups, const struct log_event *event, uint32_t rank)
{
	const struct watchdog_line *line = &event->watchdog.line;
	const char *name = name_group(groups, line, rank);
	struct logged_group *group = find_group(groups, name);
	int64_t place = line->group_rank;

	groups->has_world_timeout |= text_equal(name, WORLD_NAME) &&
				     (line->sequence < 0 || watchdog_line_is_collective(line));
	groups->are_all_in_world &= text_equal(name, WORLD_NAME);
	groups->has_gpu_timeout |= library_backend_is(line->backend, BACKEND_ON_GPU);
	if (!group->sample && *line->operation && watchdog_line_is_collective(line))
		group->sample = event;
	if (place < 0 || place >= RANKS_MAX ||
	    index_add(&group->group_ranks, groups->scratch, place) != group->count) {
		group->is_uneven = true;
		return;
	}
	group->size = MAX(MAX(group->size, place + 1), find_size(line));
	if (!group->count++) {
		group->first_rank = rank;
		group->first_group_rank = place;
		return;
	}
	group->stride =
		group->stride ?: (rank - group->first_rank) / (place - group->first_group_rank);
	group->is_uneven |=
		group->stride <= 0 ||
		rank - group->first_rank != group->stride * (place - group->first_group_rank);
}

static void add_dumped_groups(struct logged_groups *groups)
{
	for_each_item(process, groups->capture->processes, groups->capture->process_count) {
		const struct recorder *recorder = process->samples->recorder;

		for_each_item(view, recorder->groups, recorder->group_count) {
			struct logged_group *group = find_group(groups, view->name);

			if (library_backend_is(view->backend, BACKEND_ON_GPU) &&
			    (!group->dumped || !group->dumped->pending_count))
				group->dumped = view;
		}
	}
}

static void note_timeout(struct logged_groups *groups, const struct watchdog_line *line,
			 uint32_t rank)
{
	const char **named = *line->group ? find_peers_name(groups, line, rank) : NULL;

	groups->are_all_ranks_global &= line->group_rank < 0 || line->group_rank == rank;
	if (named)
		*named = line->group;
}

void logged_groups_init(struct logged_groups *groups, const struct logged_ranks *ranks,
			struct capture *capture, struct arena *scratch)
{
	*groups = (struct logged_groups){ .capture = capture,
					  .scratch = scratch,
					  .ranks = ranks,
					  .world_size = capture->info.job.world_size,
					  .are_all_ranks_global = true,
					  .are_all_in_world = true };
	for_each_item(rank, ranks->ranks, ranks->count)
		for_each_event(event, rank)
			if (log_event_is_timeout(*event))
				note_timeout(groups, &(*event)->watchdog.line, rank->rank);
	for_each_item(rank, ranks->ranks, ranks->count)
		for_each_event(event, rank)
			if (log_event_is_timeout(*event) && rank->rank < RANKS_MAX)
				add_member(groups, *event, rank->rank);
	add_dumped_groups(groups);
}

/*
 * Groups are nearly always evenly spaced, so the members that have logged place those that have
 * not. Where none is missing between them, more may lie beyond, and the members stay unknown.
 */
static uint64_t find_members(struct logged_groups *groups, struct logged_group *group)
{
	/* A group with no name may be any other that is known, so it cannot be told from those. */
	bool may_be_other = groups->sequence_count + (groups->capture->process_count > 0) > 1;
	bool is_job = groups->are_all_ranks_global && !may_be_other && !group->is_uneven &&
		      (!group->sample || find_size(&group->sample->watchdog.line) == 0 ||
		       group->size == groups->world_size);
	int64_t stride = is_job ? 1 : group->stride;
	int64_t first = group->first_rank - stride * group->first_group_rank;
	struct members members = { .count = is_job ? groups->world_size : group->size };

	if (group->has_members)
		return group->members_id;
	group->has_members = true;
	if (!is_job && (group->is_uneven || group->count == group->size || stride <= 0 ||
			first < 0 || first + stride * (group->size - 1) >= RANKS_MAX))
		return 0;
	members.ranks = arena_new(groups->scratch, uint32_t, members.count + 1);
	for (uint32_t i = 0; members.ranks && i < members.count; i++)
		members.ranks[i] = first + stride * i;

	const struct members *kept =
		members.ranks ? dictionary_add_members(&groups->capture->dictionary, &members)
			      : NULL;

	if (kept && members.count)
		groups->capture->info.job.world_size = MAX(groups->capture->info.job.world_size,
							   members.ranks[members.count - 1] + 1);
	return group->members_id = kept ? kept->id : 0;
}

static struct comm_group make_view(struct logged_groups *groups, const char *name,
				   const char *backend)
{
	struct logged_group *group = find_group(groups, name);
	const struct comm_group *dumped = group->dumped;

	if (dumped)
		return (struct comm_group){ .name = name,
					    .description = dumped->description,
					    .backend = dumped->backend,
					    .members_id = dumped->members_id };
	return (struct comm_group){
		.name = name,
		.description = *name == '?' ? "unnamed" : "",
		.backend = backend,
		.members_id = text_equal(name, WORLD_NAME) ? 0 : find_members(groups, group),
	};
}

/* A log and a dump describe one operation in different words, which must not look like a mismatch.
 */
static void describe(struct logged_groups *groups, const struct logged_group *group,
		     const struct watchdog_line *line, struct operation *operation)
{
	operation->name = name_operation(groups->scratch, line->operation);
	operation->input =
		line->input_count < 0
			? ""
			: arena_printf(groups->scratch, "numel[%" PRId64 "]", line->input_count);
	for_each_item(dumped, group->dumped ? group->dumped->pending : NULL,
		      group->dumped ? group->dumped->pending_count : 0) {
		if (dumped->kind == OPERATION_COLLECTIVE &&
		    dumped->sequence == operation->sequence) {
			operation->name = dumped->name;
			operation->input = dumped->input;
		}
	}
}

static void add_timeout(struct logged_groups *groups, uint32_t rank, const struct log_event *event,
			struct recorder *recorder)
{
	const struct watchdog_line *line = &event->watchdog.line;
	const char *name = name_group(groups, line, rank);
	const struct logged_group *group = find_group(groups, name);
	struct comm_group view = make_view(groups, name, line->backend);
	struct operation *operation = arena_new(groups->scratch, struct operation, 1);
	int64_t waited_ms = MIN(MAX(line->waited_ms, 0), UINT32_MAX);

	for_each_item(known, recorder->groups, recorder->group_count)
		if (text_equal(known->name, name))
			return;
	/* With neither a group nor a global rank, a second line may be another process's. */
	if (*name == '?' && groups->ranks->has_group_ranks && recorder->group_count)
		return;
	if (!operation || recorder->group_count == LOGGED_GROUPS_MAX)
		return;
	*operation = (struct operation){
		.sequence = MAX(line->sequence, 0),
		.order = recorder->group_count,
		.issued_ns =
			event->moment.time_ns ? event->moment.time_ns - waited_ms * NS_PER_MS : 0,
		.stack_id = event->watchdog.stack ? event->watchdog.stack->id : 0,
		.timeout_ms = MIN(MAX(line->timeout_ms, 0), UINT32_MAX),
		.peer = -1,
		.kind = watchdog_line_is_collective(line) ? OPERATION_COLLECTIVE : OPERATION_BATCH,
	};
	/* A line that gives only the number stands for what the others have logged. */
	describe(groups, group,
		 *line->operation || !group->sample ? line : &group->sample->watchdog.line,
		 operation);
	view.last_issued = MAX(MAX(line->enqueued, line->sequence), 0);
	view.last_finished = MAX(line->sequence - 1, 0);
	view.pending = operation;
	view.pending_count = 1;
	view.pending_total = watchdog_line_is_collective(line)
				     ? MIN(view.last_issued - view.last_finished, UINT32_MAX)
				     : 1;
	view.pending_total = MAX(view.pending_total, 1);
	view.counts = watchdog_line_is_collective(line) ? COUNTS_EXACT : COUNTS_UNKNOWN;
	arena_push(groups->scratch, recorder->groups, recorder->group_count, view);
}

/* The counts of a notice are those of the default group, whichever group has timed out. */
static void add_notice(struct logged_groups *groups, uint32_t rank, const struct log_event *notice,
		       struct recorder *recorder)
{
	const struct watchdog_line *line = &notice->watchdog.line;
	struct comm_group view = make_view(groups, WORLD_NAME, line->backend);
	int64_t enqueued = MAX(line->enqueued, 0), completed = MAX(line->completed, 0);
	struct log_event waiting = *notice;

	if (enqueued > completed) {
		waiting.watchdog.line.sequence = completed + 1;
		waiting.moment.time_ns = 0;
		add_timeout(groups, rank, &waiting, recorder);
		return;
	}
	for_each_item(known, recorder->groups, recorder->group_count)
		if (text_equal(known->name, WORLD_NAME))
			return;
	view.last_issued = view.last_finished = enqueued;
	view.counts = COUNTS_MIXED;
	arena_push(groups->scratch, recorder->groups, recorder->group_count, view);
}

struct recorder *logged_groups_recorder(struct logged_groups *groups,
					const struct logged_rank *rank)
{
	const struct log_event *notice = logged_rank_find_line(rank, WATCHDOG_NOTICE);
	struct recorder *recorder = arena_new(groups->scratch, struct recorder, 1);

	if (!recorder)
		return NULL;
	for_each_event(event, rank)
		if (log_event_is_timeout(*event) &&
		    library_backend_is((*event)->watchdog.line.backend, BACKEND_ON_GPU))
			add_timeout(groups, rank->rank, *event, recorder);
	/* A watchdog that is dead has stopped counting. */
	if (notice && notice->watchdog.line.has_counts && groups->has_world_timeout &&
	    text_equal(notice->watchdog.line.group, WORLD_NAME) &&
	    !logged_rank_find_line(rank, WATCHDOG_STUCK) &&
	    !logged_rank_find_line(rank, WATCHDOG_CUDA_ERROR))
		add_notice(groups, rank->rank, notice, recorder);
	for_each_item(view, recorder->groups, recorder->group_count) {
		recorder->issued += view->last_issued;
		recorder->unfinished += view->pending_count;
	}
	recorder->issued = MAX(recorder->issued, recorder->unfinished);
	recorder->pending_only = true;
	return recorder->group_count ? recorder : NULL;
}
