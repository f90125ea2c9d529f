// SPDX-License-Identifier: MIT
#include "node/python/lookup.h"

#include "base/hash.h"
#include "base/text.h"

#define NAME_SIZE 64
#define LOCALS_MAX 1024 /* of one kind, in one function */
/* In all threads together. Past it, a group that has formed is still found. */
#define CALLS_VISITED_MAX 8192
#define HINTS 256
#define TYPE_IS_DICT (1 << 29)

static uint64_t main_interpreter(struct python_reader *reader)
{
	uint64_t link = reader->runtime->address + reader->offsets->runtime_interpreters, next;

	if (reader->main_interpreter)
		return reader->main_interpreter;
	/* The oldest is the last. */
	for (int i = 0; i < INTERPRETERS_MAX && (next = python_word(reader, link)); i++) {
		reader->main_interpreter = next;
		link = next + reader->offsets->interpreter_next;
	}
	return reader->main_interpreter;
}

static uint64_t member_named(struct python_reader *reader, uint64_t object, const char *name)
{
	/*
	 * Where each name was last found, in any process. Every key that is tried costs a read, and
	 * the ranks of a job have their thousands of modules in the same order.
	 */
	static uint64_t hints[HINTS];
	uint64_t type = python_type(reader, object);

	if (!type)
		return 0;

	struct python_items items =
		python_word(reader, type + reader->offsets->type_flags) & TYPE_IS_DICT
			? python_dict_items(reader, object)
			: python_attributes(reader, object);

	return python_item_named(reader, &items, name, &hints[hash_text(0, name) % HINTS]);
}

uint64_t python_module(struct python_reader *reader, const char *name)
{
	uint64_t modules = main_interpreter(reader) + reader->offsets->interpreter_modules;

	return member_named(reader, python_word(reader, modules), name);
}

/* Copy the first name of @path. Return: the rest. */
static const char *split_path(const char *path, char ret[NAME_SIZE])
{
	int length = (int)strcspn(path, ".");

	snprintf(ret, NAME_SIZE, "%.*s", length, path);
	return path + length + (path[length] == '.');
}

uint64_t python_follow(struct python_reader *reader, uint64_t object, const char *path)
{
	char name[NAME_SIZE];

	while (object && *path) {
		path = split_path(path, name);
		object = member_named(reader, object, name);
	}
	return object;
}

uint64_t python_local_at(struct python_reader *reader, const struct python_call *call,
			 uint64_t slot)
{
	uint64_t object = python_word(reader, call->frame + reader->offsets->frame_locals +
						      slot * sizeof(slot));

	if ((object & PYTHON_REFERENCE_TAGS) == PYTHON_REFERENCE_TAGS)
		return 0;
	object &= ~PYTHON_REFERENCE_TAGS;
	return object && python_type(reader, object) == reader->runtime->cell_type
		       ? python_word(reader, object + reader->offsets->cell_value)
		       : object;
}

uint64_t python_follow_local(struct python_reader *reader, const struct python_call *call,
			     const char *path)
{
	const struct python_offsets *offsets = reader->offsets;
	const int32_t tuples[] = { offsets->code_local_names, offsets->code_cell_names,
				   offsets->code_free_names };
	uint64_t slot = 0, object;
	char wanted[NAME_SIZE];

	path = split_path(path, wanted);
	for_each_item(tuple, tuples, ARRAY_SIZE(tuples)) {
		uint64_t names = *tuple ? python_word(reader, call->code->address + *tuple) : 0;
		uint64_t count = python_size(reader, names);

		for (uint64_t i = 0; i < count && i < LOCALS_MAX; i++, slot++) {
			const char *name = python_text(reader, python_tuple_item(reader, names, i));

			/* Up to 3.10, an argument that is in a cell leaves its own slot empty. */
			if (name && text_equal(name, wanted) &&
			    (object = python_local_at(reader, call, slot)))
				return python_follow(reader, object, path);
		}
	}
	return 0;
}

const char *python_c_string(struct python_reader *reader, uint64_t address)
{
	char text[NAME_SIZE];

	return address && !target_read_string(reader->target, address, sizeof(text), text)
		       ? arena_text(reader->arena, text, strlen(text))
		       : "";
}

static const char *name_of_type(struct python_reader *reader, uint64_t type)
{
	void **note =
		type && type % 8 == 0 ? python_note(reader, type + 3) : NULL; /* no object's */

	if (note && !*note)
		*note = (void *)python_c_string(
			reader, python_word(reader, type + reader->offsets->type_name));
	return note ? *note : "";
}

const char *python_type_name(struct python_reader *reader, uint64_t object)
{
	return name_of_type(reader, python_type(reader, object));
}

bool python_is_instance(struct python_reader *reader, uint64_t object, const char *name)
{
	uint64_t type = python_type(reader, object);

	for (int depth = 0; type && depth < TYPE_BASES_MAX; depth++) {
		if (text_equal(name_of_type(reader, type), name))
			return true;
		type = python_word(reader, type + reader->offsets->type_base);
	}
	return false;
}

struct python_objects python_members(struct python_reader *reader, uint64_t object, uint32_t most)
{
	const struct python_offsets *offsets = reader->offsets;
	const char *type = python_type_name(reader, object);
	bool is_set = text_equal(type, "set");
	struct python_objects members = { 0 };

	if (!is_set && !text_equal(type, "list"))
		return members;

	uint64_t table =
		python_word(reader, object + (is_set ? offsets->set_table : offsets->list_items));
	uint64_t slots = is_set ? python_word(reader, object + offsets->set_mask) + 1
				: python_size(reader, object);

	/* A set's slot has a key and its hash, which is -1 once the key has been removed. */
	for (uint64_t i = 0; table && i < slots && i < SET_SLOTS_MAX && !members.is_cut; i++) {
		uint64_t slot = table + i * (1 + is_set) * sizeof(slot),
			 member = python_word(reader, slot);

		if (!member || (is_set && python_word(reader, slot + sizeof(slot)) == UINT64_MAX))
			continue;
		members.is_cut = members.count == most;
		if (!members.is_cut)
			arena_push(reader->arena, members.items, members.count, member);
	}
	members.is_cut |= slots > SET_SLOTS_MAX;
	return members;
}

bool python_count(struct python_reader *reader, uint64_t object, uint32_t most, uint32_t *ret)
{
	struct variable number = { .integer = 0 };

	if (!python_number(reader, object, &number) || number.is_real || number.integer < 0 ||
	    number.integer > most)
		return false;
	*ret = number.integer;
	return true;
}

uint64_t python_dict_size(struct python_reader *reader, uint64_t dict)
{
	/* A dict has its size where a tuple has. */
	return python_size(reader, dict);
}

bool python_call_is(const struct python_call *call, const char *file, const char *function)
{
	return text_equal(call->code->name, function) && text_ends_with(call->code->file, file);
}

uint64_t python_innermost_frame(struct python_reader *reader, uint64_t thread_state)
{
	const struct python_offsets *offsets = reader->offsets;

	if (offsets->thread_frame)
		return python_word(reader, thread_state + offsets->thread_frame);
	return python_word(reader, python_word(reader, thread_state + offsets->thread_cframe) +
					   offsets->cframe_frame);
}

void python_visit_calls(struct python_reader *reader, bool only_main,
			void (*visit)(void *context, const struct python_call *call), void *context)
{
	const struct python_offsets *offsets = reader->offsets;
	uint64_t state =
		python_word(reader, main_interpreter(reader) + offsets->interpreter_threads);
	uint32_t left = CALLS_VISITED_MAX;

	for (int count = 0; state && count < THREAD_STATES_MAX; count++) {
		uint64_t next = python_word(reader, state + offsets->thread_next);

		/* The oldest is the last. */
		for (uint64_t frame = only_main && next ? 0 : python_innermost_frame(reader, state);
		     frame && left;
		     frame = python_word(reader, frame + offsets->frame_previous), left--) {
			uint64_t code = python_word(reader, frame + offsets->frame_code) &
					~PYTHON_REFERENCE_TAGS;
			struct python_call call;

			if (python_type(reader, code) != reader->runtime->code_type ||
			    !python_call_at(reader, code, -1, &call))
				continue;
			call.frame = frame;
			visit(context, &call);
		}
		state = next;
	}
}
