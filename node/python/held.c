// SPDX-License-Identifier: MIT
#include "node/python/held.h"

#include <sys/param.h>

#include "base/text.h"
#include "node/python/lookup.h"
#include "protocol/stack.h"

static void add(struct python_reader *reader, struct held_objects *held, struct held_object object)
{
	if (object.address && held->count < HELD_OBJECTS_MAX)
		arena_push(reader->arena, held->items, held->count, object);
}

static void add_globals(struct python_reader *reader, const struct python_call *call,
			uint32_t index, struct held_objects *held)
{
	const struct python_items items = python_dict_items(
		reader, python_word(reader, call->frame + reader->offsets->frame_globals));

	for (uint64_t at = 0; at < items.count && held->count < HELD_OBJECTS_MAX; at++)
		add(reader, held,
		    (struct held_object){ python_item_value(reader, &items, at), index, true });
}

struct held_objects python_list_held(struct python_reader *reader, const struct python_call *calls,
				     uint32_t count)
{
	const struct python_offsets *offsets = reader->offsets;
	const int32_t tuples[] = { offsets->code_local_names, offsets->code_cell_names,
				   offsets->code_free_names };
	struct held_objects held = { 0 };

	for (uint32_t i = 0; i < MIN(count, HELD_CALLS_MAX); i++) {
		const struct python_call *call = &calls[i];
		bool is_users = !frame_file_is_library(call->code->file);
		uint64_t slots = 0;

		for_each_item(tuple, tuples, ARRAY_SIZE(tuples))
			if (*tuple)
				slots += python_size(
					reader, python_word(reader, call->code->address + *tuple));
		for (uint64_t slot = 0; slot < MIN(slots, is_users ? HELD_OBJECTS_MAX : 1); slot++)
			add(reader, &held,
			    (struct held_object){ python_local_at(reader, call, slot), i,
						  is_users });
		if (is_users && text_equal(call->code->name, "<module>"))
			add_globals(reader, call, i, &held);
	}
	return held;
}
