// SPDX-License-Identifier: MIT
#include "protocol/flight_history.h"

#include "base/text.h"
#include "protocol/flight_operation.h"

struct history_builder {
	const struct flight_log *log;
	struct arena *arena;
	struct dictionary *dictionary;
	struct call_history *history;
	uint64_t hashes[HISTORY_SITES_MAX];
};

/* Return: its index among the sites, or -1 if it cannot be read or there are too many. */
static int find_site(struct history_builder *builder, uint32_t index)
{
	const struct flight_log *log = builder->log;
	struct call_history *history = builder->history;
	struct flight_origin origin = log->find_origin(log->context, index);
	struct operation operation;

	for (uint32_t site = 0; site < history->site_count; site++)
		if (builder->hashes[site] == origin.hash)
			return (int)site;
	if (!origin.hash || history->site_count == HISTORY_SITES_MAX)
		return -1;

	uint64_t stack_id = flight_add_stack(origin.stack, builder->dictionary);

	flight_operation(log, index, NULL, builder->arena, &operation);
	builder->hashes[history->site_count] = origin.hash;
	if (!arena_push(builder->arena, history->sites, history->site_count,
			(struct issuing_site){ operation.name, stack_id ? "" : operation.input,
					       stack_id, operation.tid }))
		return -1;
	return (int)history->site_count - 1;
}

/* From the newest back, for as long as no number is missing. */
static void fill(struct history_builder *builder, const struct comm_group *group)
{
	const struct flight_log *log = builder->log;
	struct call_history *history = builder->history;

	for (uint32_t i = log->entry_count; i-- > 0 && history->call_count < HISTORY_CALLS_MAX;) {
		const struct flight_entry *entry = &log->entries[i];
		uint64_t wanted = group->last_issued - history->call_count;

		/* The members of a batch share a number. */
		if (entry->is_transfer || !text_equal(entry->group, group->name) ||
		    entry->collective_sequence == wanted + 1)
			continue;

		int site = entry->collective_sequence == wanted ? find_site(builder, i) : -1;

		if (site < 0 ||
		    !arena_push(builder->arena, history->calls, history->call_count, site))
			return;
	}
}

static void add_history(struct flight_logs logs, struct arena *arena, struct dictionary *dictionary,
			struct comm_group *group)
{
	for_each_item(log, logs.items, logs.count) {
		struct history_builder builder = { log, arena, dictionary, NULL, { 0 } };

		if (group->history || log->pending_only ||
		    !text_equal(flight_backend(log, arena), group->backend) ||
		    !(builder.history = arena_new(arena, struct call_history, 1)))
			continue;
		fill(&builder, group);
		group->history = builder.history->call_count ? builder.history : NULL;
	}
}

static int64_t pending_since_ns(const struct comm_group *group)
{
	return group->pending_count && group->pending->kind == OPERATION_COLLECTIVE
		       ? group->pending->issued_ns
		       : INT64_MAX;
}

void flight_add_histories(struct flight_logs logs, int64_t still_since_ns, struct arena *arena,
			  struct dictionary *dictionary, struct recorder *recorder)
{
	struct comm_group *used_last = NULL, *tried = NULL;

	_Static_assert(HISTORY_GROUPS_MAX <= 3,
		       "only the group that was tried last is passed over");
	for (int count = 1; count < HISTORY_GROUPS_MAX; count++) {
		struct comm_group *oldest = NULL;

		for_each_item(group, recorder->groups, recorder->group_count)
			if (group != tried &&
			    pending_since_ns(group) <
				    (oldest ? pending_since_ns(oldest) : still_since_ns))
				oldest = group;
		if (oldest)
			add_history(logs, arena, dictionary, oldest);
		tried = oldest;
	}
	for_each_item(group, recorder->groups, recorder->group_count)
		if (group->latest &&
		    (!used_last || group->latest->order > used_last->latest->order))
			used_last = group;
	if (used_last && recorder->last_issue_ns < still_since_ns)
		add_history(logs, arena, dictionary, used_last);
}
