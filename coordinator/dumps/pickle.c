// SPDX-License-Identifier: MIT
#include "coordinator/dumps/pickle.h"

#include "base/reader.h"

#define MARKS_MAX 64 /* containers that are open at once; a file with more is skipped */

/* The names are those of Python's pickletools. */
enum opcode {
	OP_MARK = '(',
	OP_EMPTY_TUPLE = ')',
	OP_STOP = '.',
	OP_BINFLOAT = 'G',
	OP_BININT = 'J',
	OP_BININT1 = 'K',
	OP_BININT2 = 'M',
	OP_NONE = 'N',
	OP_BINUNICODE = 'X',
	OP_EMPTY_LIST = ']',
	OP_APPEND = 'a',
	OP_APPENDS = 'e',
	OP_BINGET = 'h',
	OP_LONG_BINGET = 'j',
	OP_BINPUT = 'q',
	OP_LONG_BINPUT = 'r',
	OP_SETITEM = 's',
	OP_TUPLE = 't',
	OP_SETITEMS = 'u',
	OP_EMPTY_DICT = '}',
	OP_PROTO = 0x80,
	OP_TUPLE1 = 0x85,
	OP_TUPLE2 = 0x86,
	OP_TUPLE3 = 0x87,
	OP_NEWTRUE = 0x88,
	OP_NEWFALSE = 0x89,
	OP_LONG1 = 0x8a,
	OP_SHORT_BINUNICODE = 0x8c,
	OP_MEMOIZE = 0x94,
	OP_FRAME = 0x95,
};

struct machine {
	struct reader input;
	struct arena *arena;
	struct value stack; /* a list, of which the first @depth items are in use */
	struct value memo;
	uint32_t depth;
	uint32_t marks[MARKS_MAX];
	uint32_t mark_count;
};

bool pickle_has_magic(const char *bytes, size_t size)
{
	return size >= 2 && (uint8_t)bytes[0] == OP_PROTO && bytes[1] >= 2 && bytes[1] <= 5;
}

static int push(struct machine *machine, struct value *value)
{
	if (!value)
		return -ENOMEM;
	if (machine->depth < machine->stack.count)
		machine->stack.items[machine->depth] = value;
	else if (value_append(&machine->stack, machine->arena, value))
		return -ENOMEM;
	machine->depth++;
	return 0;
}

static struct value *make(struct machine *machine, enum value_kind kind)
{
	struct value *value = arena_new(machine->arena, struct value, 1);

	if (value)
		value->kind = kind;
	return value;
}

static int push_integer(struct machine *machine, int64_t integer)
{
	struct value *value = make(machine, VALUE_INTEGER);

	if (value)
		value->integer = integer;
	return push(machine, value);
}

static int push_signed(struct machine *machine, size_t size)
{
	uint64_t bits = reader_le(&machine->input, size);

	if (size > sizeof(bits))
		return push(machine, make(machine, VALUE_OTHER));
	if (size && size < sizeof(bits) && bits >> (8 * size - 1))
		bits |= UINT64_MAX << 8 * size;
	return push_integer(machine, (int64_t)bits);
}

static int push_text(struct machine *machine, uint32_t length)
{
	struct value *value = make(machine, VALUE_TEXT);

	if (value) {
		value->text = reader_take(&machine->input, length);
		value->count = length;
	}
	return push(machine, value);
}

/* How many values lie above the newest mark. */
static uint32_t available(const struct machine *machine)
{
	return machine->depth - (machine->mark_count ? machine->marks[machine->mark_count - 1] : 0);
}

/* Remove the newest mark. Return: how many values lay above it, or more than there can be. */
static uint32_t pop_mark(struct machine *machine)
{
	if (!machine->mark_count)
		return UINT32_MAX;
	return machine->depth - machine->marks[--machine->mark_count];
}

static int move_into(struct machine *machine, struct value *container, uint32_t count)
{
	machine->depth -= count;
	for (uint32_t i = 0; i < count; i++)
		if (value_append(container, machine->arena,
				 machine->stack.items[machine->depth + i]))
			return -ENOMEM;
	return 0;
}

static int make_tuple(struct machine *machine, uint32_t count)
{
	if (count > available(machine))
		return -EBADMSG;

	struct value *tuple = make(machine, VALUE_LIST);
	if (!tuple || move_into(machine, tuple, count))
		return -ENOMEM;
	return push(machine, tuple);
}

/* Move the top @count values into the container below them. */
static int extend(struct machine *machine, enum value_kind kind, uint32_t count)
{
	if (count >= available(machine) || (kind == VALUE_MAP && count % 2))
		return -EBADMSG;

	struct value *container = machine->stack.items[machine->depth - count - 1];
	return container->kind == kind ? move_into(machine, container, count) : -EBADMSG;
}

/* Picklers number their memo in order, so a sparse one, which could be huge, is refused. */
static int remember(struct machine *machine, uint64_t index)
{
	if (!available(machine) || index > machine->memo.count)
		return -EBADMSG;

	struct value *top = machine->stack.items[machine->depth - 1];
	if (index == machine->memo.count)
		return value_append(&machine->memo, machine->arena, top);
	machine->memo.items[index] = top;
	return 0;
}

static int recall(struct machine *machine, uint64_t index)
{
	return index < machine->memo.count ? push(machine, machine->memo.items[index]) : -EBADMSG;
}

static int step_scalar(struct machine *machine, uint8_t opcode)
{
	struct reader *input = &machine->input;

	switch (opcode) {
	case OP_NONE:
	case OP_BINFLOAT:
		reader_take(input, opcode == OP_NONE ? 0 : sizeof(double));
		return push(machine, make(machine, VALUE_OTHER));
	case OP_NEWTRUE:
	case OP_NEWFALSE:
		return push_integer(machine, opcode == OP_NEWTRUE);
	case OP_BININT1:
	case OP_BININT2:
		return push_integer(machine,
				    (int64_t)reader_le(input, opcode == OP_BININT1 ? 1 : 2));
	case OP_BININT:
		return push_signed(machine, 4);
	case OP_LONG1:
		return push_signed(machine, reader_le(input, 1));
	case OP_SHORT_BINUNICODE:
	case OP_BINUNICODE:
		return push_text(machine, reader_le(input, opcode == OP_BINUNICODE ? 4 : 1));
	default:
		return -ENOTSUP;
	}
}

static int step(struct machine *machine, uint8_t opcode)
{
	struct reader *input = &machine->input;

	switch (opcode) {
	case OP_PROTO:
	case OP_FRAME:
		reader_take(input, opcode == OP_PROTO ? 1 : 8);
		return 0;
	case OP_MARK:
		if (machine->mark_count == MARKS_MAX)
			return -EBADMSG;
		machine->marks[machine->mark_count++] = machine->depth;
		return 0;
	case OP_EMPTY_DICT:
		return push(machine, make(machine, VALUE_MAP));
	case OP_EMPTY_LIST:
	case OP_EMPTY_TUPLE:
		return make_tuple(machine, 0);
	case OP_TUPLE1:
	case OP_TUPLE2:
	case OP_TUPLE3:
		return make_tuple(machine, opcode - OP_TUPLE1 + 1);
	case OP_TUPLE:
		return make_tuple(machine, pop_mark(machine));
	case OP_APPEND:
	case OP_APPENDS:
		return extend(machine, VALUE_LIST, opcode == OP_APPEND ? 1 : pop_mark(machine));
	case OP_SETITEM:
	case OP_SETITEMS:
		return extend(machine, VALUE_MAP, opcode == OP_SETITEM ? 2 : pop_mark(machine));
	case OP_MEMOIZE:
		return remember(machine, machine->memo.count);
	case OP_BINPUT:
	case OP_LONG_BINPUT:
		return remember(machine, reader_le(input, opcode == OP_BINPUT ? 1 : 4));
	case OP_BINGET:
	case OP_LONG_BINGET:
		return recall(machine, reader_le(input, opcode == OP_BINGET ? 1 : 4));
	default:
		return step_scalar(machine, opcode);
	}
}

int pickle_parse(const char *bytes, size_t size, struct arena *arena, struct error *err,
		 struct value **ret)
{
	struct machine machine = { .input = READER_INIT(bytes, size), .arena = arena };

	for (;;) {
		size_t at = machine.input.at;
		uint8_t opcode = reader_le(&machine.input, 1);

		if (opcode == OP_STOP && machine.depth == 1 && !machine.mark_count) {
			*ret = machine.stack.items[0];
			return 0;
		}

		int result = opcode == OP_STOP ? -EBADMSG : step(&machine, opcode);
		if (machine.input.failed)
			return error_say(err, -EBADMSG, "it is cut short after %zu bytes", size);
		if (result == -ENOMEM)
			return error_say(err, result, "it holds too many values");
		if (result == -ENOTSUP)
			return error_say(err, -EBADMSG,
					 "pickle instruction 0x%02x at byte %zu is not plain data",
					 opcode, at);
		if (result)
			return error_say(err, result, "the pickle is malformed at byte %zu", at);
	}
}
