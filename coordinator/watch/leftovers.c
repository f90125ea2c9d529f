// SPDX-License-Identifier: MIT
#include "coordinator/watch/leftovers.h"

#include "base/clock.h"

#define LEFTOVERS_BYTES_MAX (1ULL << 30)

static struct last_sight load_sight(struct history *history, uint64_t id, struct arena *arena)
{
	_cleanup_(capture_destroyp) struct capture *capture = NULL;

	if (history_load(history, id, ANY_USER, &(struct error){ 0 }, &capture) ||
	    !capture->process_count)
		return (struct last_sight){ 0 };
	return (struct last_sight){ rank_position_choose(capture),
				    arena_printf(arena, "%s",
						 capture->hosts[capture->processes->host].name) };
}

int leftovers_load(struct history *history, bool closes_open, struct error *err,
		   struct leftovers *ret)
{
	*ret = (struct leftovers){ .arena = ARENA_INIT(LEFTOVERS_BYTES_MAX) };
	if (history_list_unfinished(history, &ret->arena, err, &ret->open, &ret->owed,
				    &ret->owed_ends) ||
	    history_list_pending(history, &ret->arena, err, &ret->pending, &ret->pending_count))
		return err->code;
	ret->sights = arena_new(&ret->arena, struct last_sight, ret->open.entry_count + 1);
	if (!ret->sights)
		return error_set(err, -ENOMEM, "cannot take up the open incidents");
	for (uint32_t i = 0; i < ret->open.entry_count; i++) {
		struct history_entry closed = ret->open.entries[i];

		ret->sights[i] = load_sight(history, closed.id, &ret->arena);
		closed.state = INCIDENT_UNWATCHED;
		closed.closed_ns = clock_wall_ns();
		if (closes_open && history_put(history, &closed, NULL, err))
			return err->code;
	}
	return 0;
}

bool leftovers_owe(const struct leftovers *leftovers, const struct history_entry *incident)
{
	for_each_item(entry, leftovers->owed.entries, leftovers->owed.entry_count)
		if (entry->id == incident->id)
			return true;
	return false;
}
