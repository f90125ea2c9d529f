// SPDX-License-Identifier: MIT
#include "node/python/step.h"

#include "node/python/lookup.h"

static const struct step_row {
	const char *class, *path;
} rows[] = {
#define STEP(...) { __VA_ARGS__ },
#include "protocol/libraries/all.inc"
};

/* The outermost object comes first, since a trainer counts for the engine that it drives. */
void python_read_step(struct python_reader *reader, struct held_objects held, struct arena *arena,
		      struct activity *activity)
{
	for (uint32_t i = held.count; i-- > 0;) {
		struct variable step = { .name = STEP_VARIABLE, .frame = held.items[i].call };
		uint64_t object = held.items[i].address;
		bool is_found = false;
		uint32_t number;

		for_each_item(row, &rows[0], ARRAY_SIZE(rows)) {
			if (python_is_instance(reader, object, row->class) &&
			    python_count(reader, python_follow(reader, object, row->path),
					 UINT32_MAX, &number)) {
				step.integer += number;
				is_found = true;
			}
		}
		if (is_found) {
			arena_push(arena, activity->variables, activity->variable_count, step);
			return;
		}
	}
}
