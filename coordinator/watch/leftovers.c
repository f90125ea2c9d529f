// SPDX-License-Identifier: MIT
#include "coordinator/watch/leftovers.h"

#include "base/clock.h"

#define LEFTOVERS_BYTES_MAX (1ULL << 30)

static struct rank_position load_position(struct history *history, uint64_t id)
{
	_cleanup_(capture_destroyp) struct capture *capture = NULL;

	if (history_load(history, id, ANY_USER, &(struct error){ 0 }, &capture))
		return (struct rank_position){ 0 };
	return rank_position_choose(capture);
}

int leftovers_load(struct history *history, bool closes_open, struct error *err,
		   struct leftovers *ret)
{
	*ret = (struct leftovers){ .arena = ARENA_INIT(LEFTOVERS_BYTES_MAX) };
	if (history_list_unfinished(history, &ret->arena, err, &ret->open, &ret->owed,
				    &ret->owed_ends) ||
	    history_list_pending(history, &ret->arena, err, &ret->pending, &ret->pending_count))
		return err->code;
	ret->positions = arena_new(&ret->arena, struct rank_position, ret->open.entry_count + 1);
	if (!ret->positions)
		return error_set(err, -ENOMEM, "cannot take up the open incidents");
	for (uint32_t i = 0; i < ret->open.entry_count; i++) {
		struct history_entry closed = ret->open.entries[i];

		ret->positions[i] = load_position(history, closed.id);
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
