// SPDX-License-Identifier: MIT
#include "protocol/flight.h"

#include <sys/param.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "protocol/flight_operation.h"
#include "protocol/flight_progress.h"
#include "protocol/flight_sites.h"
#include "protocol/libraries/libraries.h"

#define SCRATCH_BYTES_MAX (64UL << 20)
#define COUNTED_NAME_MAX 999999999 /* a larger number is a hash that has no letters */

/* What is known about one group of one log, while its entries are walked from newest to oldest. */
struct group_tally {
	const struct flight_log *log;
	const char *backend;
	const char *name;
	const char *description;
	const struct flight_group *config;
	const struct flight_status *status;
	const struct flight_entry *newest;
	const struct flight_entry *previous; /* the entry visited last */
	const struct flight_entry *batch;    /* the nearest newer entry that closes a batch */
	const struct flight_entry *latest;
	const struct flight_entry **pending; /* newest first */
	uint32_t pending_total;
	uint64_t oldest_pending_collective;
	int64_t arrivals_ns[GROUP_ARRIVALS_MAX];
	uint32_t arrival_count;
	bool from_hooks; /* see is_from_hooks() */
	bool uses_batches;
	bool has_retired; /* among the entries visited */
	bool finished_a_collective;
	bool may_have_status; /* a status that could not be matched to a group may be its own */
};

struct flight_summary {
	struct flight_logs logs;
	struct dictionary *dictionary;
	struct arena *scratch;
	struct group_tally *tallies;
	uint32_t tally_count;
	int64_t *finishes_ns;
	uint32_t finish_count;
	uint32_t first; /* the first tally of the log in hand */
	bool cut;
};

static struct group_tally *tally_named(struct flight_summary *summary, const char *name)
{
	for (uint32_t i = summary->first; i < summary->tally_count; i++)
		if (text_equal(summary->tallies[i].name, name))
			return &summary->tallies[i];
	return NULL;
}

static struct group_tally *tally_add(struct flight_summary *summary, const char *name,
				     const char *description)
{
	struct group_tally *tally = NULL;

	if (summary->tally_count - summary->first < FLIGHT_GROUPS_MAX)
		tally = arena_append(summary->scratch, summary->tallies, summary->tally_count);
	if (tally)
		*tally = (struct group_tally){ .name = name, .description = description };
	else
		summary->cut = true;
	return tally;
}

static struct group_tally *tally_of_id(struct flight_summary *summary, uint64_t group_id)
{
	for (uint32_t i = summary->first; i < summary->tally_count; i++)
		if (summary->tallies[i].newest && summary->tallies[i].newest->group_id == group_id)
			return &summary->tallies[i];
	return NULL;
}

static uint64_t sequence_of(const struct flight_entry *entry)
{
	return entry->is_transfer ? entry->transfer_sequence : entry->collective_sequence;
}

/* A job that initialises again reuses its group names, so only the newest ID of a name counts. */
static void list_groups(struct flight_summary *summary, const struct flight_log *log)
{
	for (uint32_t i = log->entry_count; i-- > 0;) {
		const struct flight_entry *entry = &log->entries[i];
		struct group_tally *tally = tally_of_id(summary, entry->group_id);

		if (!tally && !summary->cut && !tally_named(summary, entry->group))
			tally = tally_add(summary, entry->group, entry->group_description);
		if (!tally)
			continue;
		tally->newest = tally->newest ?: entry;
		tally->uses_batches |=
			entry->closes_batch || flight_same_launch(entry, tally->previous);
		tally->previous = entry;
	}
	for_each_item(group, log->groups, log->group_count) {
		/* Before 2.16, Gloo files every group's members under the empty name. */
		if (!*group->name)
			continue;

		struct group_tally *tally =
			tally_named(summary, group->name)
				?: tally_add(summary, group->name, group->description);
		if (tally)
			tally->config = group;
	}
}

/* A group or a status, by its place in the order in which the groups were made. */
struct group_order {
	uint64_t number;
	struct group_tally *tally;
	const struct flight_status *status;
};

static int compare_orders(const void *a, const void *b)
{
	return array_order(((const struct group_order *)a)->number,
			   ((const struct group_order *)b)->number);
}

/*
 * A status is filed under a local ID, which only an entry ties to a name. But IDs and numeric names
 * both rise as groups are made, so where as many statuses as groups lie between two known pairs,
 * they belong together in order.
 */
static void pair_in_order(const struct group_order *groups, uint32_t group_count,
			  const struct group_order *statuses, uint32_t status_count)
{
	for (uint32_t g = 0, s = 0; g <= group_count && s <= status_count; g++, s++) {
		uint32_t first_group = g, first_status = s;

		while (g < group_count && !groups[g].tally->status)
			g++;
		while (s < status_count && !statuses[s].tally)
			s++;
		if ((g < group_count ? groups[g].tally : NULL) !=
		    (s < status_count ? statuses[s].tally : NULL))
			return;
		for (uint32_t i = first_group; i < g; i++) {
			if (g - first_group == s - first_status)
				groups[i].tally->status =
					statuses[first_status + i - first_group].status;
			groups[i].tally->may_have_status = s > first_status;
		}
	}
}

static void match_statuses(struct flight_summary *summary, const struct flight_log *log)
{
	uint32_t count = summary->tally_count - summary->first, group_count = 0, status_count = 0;
	struct group_order *groups = arena_new(summary->scratch, struct group_order, count);
	struct group_order *statuses =
		arena_new(summary->scratch, struct group_order, log->status_count);
	bool unmatched = false, ordered = true;
	uint64_t number;

	if (!count || !groups || !statuses)
		return;
	for_each_item(status, log->statuses, log->status_count) {
		struct group_tally *tally = tally_of_id(summary, status->group_id);

		if (tally)
			tally->status = status;
		unmatched |= !tally;
		if (!tally || !text_to_number(tally->name, COUNTED_NAME_MAX, &number))
			statuses[status_count++] =
				(struct group_order){ status->group_id, tally, status };
	}
	for_each_item(tally, summary->tallies + summary->first, count) {
		tally->may_have_status =
			unmatched || (!log->status_count && log->issued > log->entry_count);
		if (!text_to_number(tally->name, COUNTED_NAME_MAX, &number))
			groups[group_count++] =
				(struct group_order){ .number = number, .tally = tally };
		else if (!tally->status)
			ordered = false;
	}
	array_sort(groups, group_count, compare_orders);
	array_sort(statuses, status_count, compare_orders);
	if (unmatched && ordered)
		pair_in_order(groups, group_count, statuses, status_count);
}

/*
 * The older NCCL backend retires only what it hands to its watchdog, and hands over nothing under
 * TORCH_NCCL_BLOCKING_WAIT=1 or while a graph is captured. If the watchdog has finished all that it
 * got, the entries after the last retired one are such.
 */
static bool has_untracked_end(const struct group_tally *tally)
{
	const struct flight_status *status = tally->status;

	/* It counts collectives and transfers in one field, so equal counts can be an accident. */
	return tally->newest && status && !tally->from_hooks && !tally->log->pending_only &&
	       library_backend_is(tally->backend, BACKEND_RETIRES_BY_WATCHDOG) &&
	       status->enqueued == status->completed &&
	       (uint64_t)status->enqueued != sequence_of(tally->newest);
}

/* The older NCCL backend never retires the members of a batch, only the entry that closes it. */
static bool has_finished(const struct group_tally *tally, const struct flight_entry *entry)
{
	const struct flight_log *log = tally->log;

	if (entry->state == OPERATION_FINISHED)
		return true;
	if (tally->from_hooks)
		return false;
	/* The host can still be waiting only for the last that it issued. */
	if (has_untracked_end(tally) && !tally->has_retired)
		return tally->newest != &log->entries[log->entry_count - 1] ||
		       !flight_same_launch(entry, tally->newest);
	if (flight_same_launch(entry, tally->batch))
		return tally->batch->state == OPERATION_FINISHED;
	/* A group's collectives end in order. Gloo's run side by side. */
	if (!entry->is_transfer && tally->finished_a_collective &&
	    library_backend_is(tally->backend, BACKEND_RETIRES_BY_WATCHDOG))
		return true;

	/* The entry that closed its batch has finished, and so was left out. */
	return log->pending_only && tally->uses_batches && !entry->closes_batch && tally->status &&
	       tally->status->completed > 0 &&
	       sequence_of(entry) <= (uint64_t)tally->status->completed;
}

static void note_pending(struct flight_summary *summary, struct group_tally *tally,
			 const struct flight_entry *entry)
{
	/* The members of a batch say more than the entry that closes it, and replace it. */
	bool replaces = tally->pending_total &&
			tally->pending[tally->pending_total - 1] == tally->batch &&
			flight_same_launch(entry, tally->batch);

	if (replaces || arena_append(summary->scratch, tally->pending, tally->pending_total))
		tally->pending[tally->pending_total - 1] = entry;
	if (!entry->is_transfer)
		tally->oldest_pending_collective = entry->collective_sequence;
}

/* Where the recorder kept no time for the end, that of the issue is all there is. */
static void note_finish(struct flight_summary *summary, const struct flight_entry *entry)
{
	summary->finishes_ns[summary->finish_count++] = MAX(entry->finished_ns, entry->issued_ns);
}

static void visit(struct flight_summary *summary, struct group_tally *tally,
		  const struct flight_entry *entry)
{
	tally->has_retired |= entry->state == OPERATION_FINISHED;
	if (has_finished(tally, entry)) {
		tally->latest = tally->latest ?: entry;
		tally->finished_a_collective |= !entry->is_transfer;
		note_finish(summary,
			    flight_same_launch(entry, tally->batch) ? tally->batch : entry);
	} else {
		note_pending(summary, tally, entry);
	}
	if (entry->closes_batch)
		tally->batch = entry;
	if (!entry->is_transfer && tally->arrival_count < GROUP_ARRIVALS_MAX &&
	    entry->collective_sequence + tally->arrival_count == tally->newest->collective_sequence)
		tally->arrivals_ns[tally->arrival_count++] = entry->issued_ns;
}

/*
 * The hooks through which newer releases record every backend retire each entry by itself, and fill
 * a group's status with operation IDs, which start at 0. A backend's own IDs start at 1.
 */
static bool is_from_hooks(const struct flight_log *log)
{
	const struct flight_entry *entry = log->entries;

	return log->entry_count &&
	       entry->operation_id + 1 == entry->collective_sequence + entry->transfer_sequence;
}

static void tally_log(struct flight_summary *summary, const struct flight_log *log,
		      struct arena *arena)
{
	const char *backend = flight_backend(log, arena);

	summary->first = summary->tally_count;
	list_groups(summary, log);
	for (uint32_t i = summary->first; i < summary->tally_count; i++) {
		summary->tallies[i].log = log;
		summary->tallies[i].backend = backend;
		summary->tallies[i].from_hooks = is_from_hooks(log);
	}
	match_statuses(summary, log);
	for (uint32_t i = log->entry_count; i-- > 0;) {
		struct group_tally *tally = tally_of_id(summary, log->entries[i].group_id);

		if (tally)
			visit(summary, tally, &log->entries[i]);
		else
			note_finish(summary, &log->entries[i]);
	}
}

/* Each log numbers its own entries, so add those that the other logs had issued by then. */
static uint64_t order_of(const struct flight_summary *summary, const struct flight_log *own,
			 const struct flight_entry *entry)
{
	uint64_t order = entry->id;

	for_each_item(log, summary->logs.items, summary->logs.count) {
		uint32_t later = log->entry_count;

		if (log == own)
			continue;
		while (later && log->entries[later - 1].issued_ns > entry->issued_ns)
			later--;
		order += later < log->entry_count ? log->entries[later].id : log->issued;
	}
	return order;
}

/* In the older NCCL backend only the watchdog's count tells, and only with timing on. */
static enum operation_state state_of(const struct group_tally *tally,
				     const struct flight_entry *entry)
{
	const struct flight_status *status = tally->status;

	if (entry->state != OPERATION_ISSUED || !status || tally->from_hooks)
		return entry->state;
	if (has_untracked_end(tally) && flight_same_launch(entry, tally->newest))
		return OPERATION_UNTRACKED;
	if (status->started <= 0)
		return OPERATION_ISSUED;
	if (sequence_of(entry) > (uint64_t)status->started)
		return OPERATION_QUEUED;
	/* The count is the highest of either kind, so it proves a start only for the higher one. */
	return sequence_of(entry) > (entry->is_transfer ? tally->newest->collective_sequence
							: tally->newest->transfer_sequence)
		       ? OPERATION_STARTED
		       : OPERATION_ISSUED;
}

static void describe(const struct flight_summary *summary, const struct group_tally *tally,
		     const struct flight_entry *entry, struct arena *arena, struct operation *ret)
{
	const struct flight_log *log = tally->log;
	uint32_t index = entry - log->entries;

	flight_operation(log, index, tally->config, arena, ret);
	ret->stack_id =
		flight_add_stack(log->find_origin(log->context, index).stack, summary->dictionary);
	ret->site = flight_site(summary->logs, log, entry);
	ret->order = order_of(summary, log, entry);
	ret->state = state_of(tally, entry);
}

/* From 0 for the oldest. */
static const struct flight_entry *pending_at(const struct group_tally *tally, uint32_t index)
{
	return tally->pending[tally->pending_total - 1 - index];
}

static bool joins_previous(const struct group_tally *tally, uint32_t index)
{
	const struct flight_entry *entry = pending_at(tally, index);
	const struct flight_entry *previous = index ? pending_at(tally, index - 1) : NULL;

	return previous && previous->is_transfer && entry->is_transfer &&
	       (entry->launch ? entry->launch == previous->launch
			      : flight_same_launch(entry, previous));
}

/* A batch ends only as a whole, so the oldest is not cut short. */
static uint32_t count_shown(const struct group_tally *tally)
{
	uint32_t count = 1;

	while (count < MIN(tally->pending_total, GROUP_BATCH_MAX) && joins_previous(tally, count))
		count++;
	return MIN(tally->pending_total, MAX(count, GROUP_PENDING_MAX));
}

static uint64_t count_in_status(const struct group_tally *tally, int64_t value)
{
	return value < 0 ? 0 : (uint64_t)value + tally->from_hooks;
}

static void fill_counts(const struct group_tally *tally, struct comm_group *group)
{
	if (tally->newest) {
		/* A send or receive, too, records how many collectives came before it. */
		group->last_issued = tally->newest->collective_sequence;
		group->last_finished = tally->oldest_pending_collective
					       ? tally->oldest_pending_collective - 1
					       : group->last_issued;
	} else if (tally->status) {
		group->last_issued = count_in_status(tally, tally->status->enqueued);
		group->last_finished = count_in_status(tally, tally->status->completed);
		group->counts = COUNTS_MIXED;
	} else if (tally->may_have_status) {
		group->counts = COUNTS_UNKNOWN;
	}
}

static void fill_group(const struct flight_summary *summary, const struct group_tally *tally,
		       int64_t last_issue_ns, struct arena *arena, struct comm_group *group)
{
	group->name = arena_text(arena, tally->name, strlen(tally->name));
	group->description =
		text_equal(tally->description, "undefined")
			? ""
			: arena_text(arena, tally->description, strlen(tally->description));
	group->backend = tally->backend;
	fill_counts(tally, group);

	group->pending_total = tally->pending_total;
	group->pending_count = count_shown(tally);
	group->pending = arena_new(arena, struct operation, group->pending_count);
	group->arrival_count = tally->arrival_count;
	group->arrival_ages_us = arena_new(arena, uint32_t, tally->arrival_count);
	group->latest = tally->latest ? arena_new(arena, struct operation, 1) : NULL;
	if (arena->failed)
		return;
	for (uint32_t i = 0; i < group->pending_count; i++) {
		describe(summary, tally, pending_at(tally, i), arena, &group->pending[i]);
		group->pending[i].joins_previous = joins_previous(tally, i);
		/* A batch is waited for as a whole. */
		if (group->pending[i].joins_previous)
			group->pending[i].site = group->pending[i - 1].site;
	}
	for (uint32_t i = 0; i < group->arrival_count; i++)
		group->arrival_ages_us[i] =
			MIN((last_issue_ns - tally->arrivals_ns[i]) / NS_PER_US, UINT32_MAX);
	if (group->latest) {
		describe(summary, tally, tally->latest, arena, group->latest);
		group->latest->state = OPERATION_FINISHED;
	}
}

static int add_members(const struct flight_group *config, struct dictionary *dictionary,
		       uint64_t *ret)
{
	if (!config || !config->rank_count)
		return 0;

	const struct members *members = dictionary_add_members(
		dictionary,
		&(struct members){ .ranks = config->ranks, .count = config->rank_count });
	if (!members)
		return -ENOMEM;
	*ret = members->id;
	return 0;
}

static int compare_by_use(const void *a, const void *b)
{
	const struct group_tally *x = a, *y = b;

	return array_order(!x->pending_total, !y->pending_total)
		       ?: array_order(!x->newest, !y->newest);
}

static int compare_by_name(const void *a, const void *b)
{
	const struct group_tally *x = a, *y = b;

	return strverscmp(x->name, y->name) ?: strcmp(x->backend, y->backend);
}

int flight_summarise(const struct flight_log *logs, size_t log_count, struct arena *arena,
		     struct dictionary *dictionary, struct recorder *ret)
{
	_cleanup_(arena_deinit) struct arena scratch = ARENA_INIT(SCRATCH_BYTES_MAX);
	struct flight_summary summary = {
		.logs = { logs, MIN(log_count, FLIGHT_LOGS_MAX) },
		.dictionary = dictionary,
		.scratch = &scratch,
	};
	size_t entry_count = 0;

	*ret = (struct recorder){ 0 };
	for_each_item(log, logs, summary.logs.count)
		entry_count += log->entry_count;
	summary.finishes_ns = arena_new(&scratch, int64_t, entry_count + 1);
	if (!summary.finishes_ns)
		return -ENOMEM;
	for_each_item(log, logs, summary.logs.count) {
		tally_log(&summary, log, arena);
		ret->issued += log->issued;
		ret->pending_only |= log->pending_only;
	}
	for_each_item(tally, summary.tallies, summary.tally_count)
		ret->unfinished += tally->pending_total;
	flight_measure_progress(logs, summary.logs.count, summary.finishes_ns, summary.finish_count,
				ret);
	flight_find_pauses(summary.logs, arena, ret);

	if (summary.tally_count > RECORDER_GROUPS_MAX) {
		array_sort(summary.tallies, summary.tally_count, compare_by_use);
		summary.tally_count = RECORDER_GROUPS_MAX;
		summary.cut = true;
	}
	array_sort(summary.tallies, summary.tally_count, compare_by_name);
	ret->groups = arena_new(arena, struct comm_group, summary.tally_count);
	if (!ret->groups)
		return -ENOMEM;
	for_each_item(tally, summary.tallies, summary.tally_count) {
		struct comm_group *group = &ret->groups[ret->group_count++];

		fill_group(&summary, tally, ret->last_issue_ns, arena, group);
		if (add_members(tally->config, dictionary, &group->members_id))
			return -ENOMEM;
	}
	if (arena->failed || scratch.failed)
		return -ENOMEM;
	return summary.cut ? -E2BIG : 0;
}
