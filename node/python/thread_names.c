// SPDX-License-Identifier: MIT
#include "node/python/thread_names.h"

#include "base/array.h"

struct identified {
	uint64_t ident;
	struct activity *activity;
};

static int compare_idents(const void *a, const void *b)
{
	return array_order(((const struct identified *)a)->ident,
			   ((const struct identified *)b)->ident);
}

/* threading._active maps each thread's ident to its Thread. */
static struct python_items active_threads(struct python_reader *reader)
{
	const struct python_offsets *offsets = reader->offsets;
	uint64_t *hints = reader->runtime->name_hints;
	struct python_items items = python_dict_items(
		reader,
		python_word(reader, reader->main_interpreter + offsets->interpreter_modules));
	uint64_t module = python_item_named(reader, &items, "threading", &hints[0]);

	items = python_dict_items(reader, python_word(reader, module + offsets->module_dict));
	return python_dict_items(reader, python_item_named(reader, &items, "_active", &hints[1]));
}

void python_name_threads(struct python_reader *reader, const struct python_thread *threads,
			 struct sample *sample, struct arena *arena)
{
	struct identified *known =
		arena_new(reader->arena, struct identified, sample->thread_count);
	const struct python_items active = active_threads(reader);

	if (!known)
		return;
	for (uint32_t i = 0; i < sample->thread_count; i++)
		known[i] = (struct identified){ threads[i].ident, sample->threads[i].activity };
	array_sort(known, sample->thread_count, compare_idents);

	for (uint64_t at = 0; at < active.count; at++) {
		struct variable key = { .integer = 0 };

		if (!python_number(reader, python_item_key(reader, &active, at), &key) ||
		    !key.integer)
			continue;

		const struct identified *found =
			bsearch(&(struct identified){ .ident = key.integer }, known,
				sample->thread_count, sizeof(*known), compare_idents);

		if (!found || *found->activity->python_name)
			continue;

		struct python_items attributes =
			python_attributes(reader, python_item_value(reader, &active, at));
		const char *name =
			python_text(reader, python_item_named(reader, &attributes, "_name",
							      &reader->runtime->name_hints[2]));

		if (name)
			found->activity->python_name = arena_text(arena, name, strlen(name));
	}
}
