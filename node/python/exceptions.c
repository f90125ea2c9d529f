// SPDX-License-Identifier: MIT
#include "node/python/exceptions.h"

#include <ctype.h>
#include <inttypes.h>
#include <sys/param.h>

#include "base/text.h"
#include "node/python/lookup.h"
#include "node/python/tasks.h"
#include "protocol/secrets.h"

#define HANDLERS_MAX 64 /* generators, each of which has its own exception */
#define ARGUMENTS_MAX 4
#define TRACEBACK_STEPS_MAX 4096
#define MEMBERS_MAX 64 /* of one list, set, dict or instance */
#define OTHERS_MAX 4   /* members that are no futures, after which the rest are taken for data */
#define TYPE_IS_EXCEPTION (1 << 30)
#define ESCAPE_LENGTH 4 /* as "\x0a" */
#define COLOUR_START "\\x1b["

static bool is_exception(struct python_reader *python, uint64_t object)
{
	uint64_t type = python_type(python, object);

	return type && python_word(python, type + python->offsets->type_flags) & TYPE_IS_EXCEPTION;
}

static const char *describe_argument(struct python_reader *python, uint64_t object)
{
	struct variable number = { .is_real = false };

	if (!python_number(python, object, &number))
		return python_text(python, object);
	return number.is_real ? arena_printf(python->arena, "%g", number.real)
			      : arena_printf(python->arena, "%" PRId64, number.integer);
}

/* python_text() escapes control characters, and an escape would hide the start of a secret. */
static const char *mask_message(struct arena *arena, const char *text)
{
	char plain[JOB_TEXT_READ_BYTES_MAX];
	size_t size = 0;

	while (*text && size < sizeof(plain)) {
		if (text_starts_with(text, COLOUR_START)) {
			text += strlen(COLOUR_START);
			text += strspn(text, "0123456789;?");
			text += isalpha((unsigned char)*text) != 0;
		} else if ((text_starts_with(text, "\\x0") || text_starts_with(text, "\\x1")) &&
			   isxdigit((unsigned char)text[ESCAPE_LENGTH - 1])) {
			text += ESCAPE_LENGTH;
			plain[size++] = ' ';
		} else {
			plain[size++] = *text++;
		}
	}
	return secrets_mask(arena, plain, size);
}

/* No code of the job can be run, so this is not str() of it, but its arguments that are plain. */
static const char *read_message(const struct exception_reader *reader, uint64_t exception)
{
	struct python_reader *python = reader->python;
	uint64_t arguments = python_word(python, exception + python->offsets->exception_arguments);
	uint64_t count = MIN(python_size(python, arguments), ARGUMENTS_MAX),
		 objects[ARGUMENTS_MAX + 1];
	const char *text = "";

	for (uint64_t i = 0; i < count; i++)
		objects[i] = python_tuple_item(python, arguments, i);
	if (python_is_instance(python, exception, "OSError"))
		objects[count++] = python_word(python, exception + python->offsets->os_error_file);
	for_each_item(object, &objects[0], count) {
		const char *part = describe_argument(python, *object);

		if (part)
			text = arena_printf(python->arena, "%s%s%s", text, *text ? ", " : "", part);
	}
	return mask_message(reader->context->arena, text);
}

/* A traceback runs from the frame that has the exception now to the one that raised it. */
static uint64_t add_traceback(const struct exception_reader *reader, uint64_t exception)
{
	struct python_reader *python = reader->python;
	const struct python_offsets *offsets = python->offsets;
	struct frame ring[TRACEBACK_FRAMES_MAX], frames[TRACEBACK_FRAMES_MAX];
	struct stack stack = { .frames = frames, .incomplete = "" };
	uint32_t count = 0;

	for (uint64_t entry = python_word(python, exception + offsets->exception_traceback);
	     entry && count < TRACEBACK_STEPS_MAX;
	     entry = python_word(python, entry + offsets->traceback_next)) {
		uint64_t frame = python_word(python, entry + offsets->traceback_frame);
		int32_t offset = python_field(python, entry + offsets->traceback_instruction, 4);
		struct python_call call;

		if (offsets->frame_object_frame)
			frame = python_word(python, frame + offsets->frame_object_frame);

		uint64_t code =
			python_word(python, frame + offsets->frame_code) & ~PYTHON_REFERENCE_TAGS;

		if (python_type(python, code) != python->runtime->code_type ||
		    !python_call_at(python, code, offset, &call))
			break;
		ring[count++ % TRACEBACK_FRAMES_MAX] = python_call_frame(&call);
	}
	if (count > TRACEBACK_FRAMES_MAX)
		stack.incomplete = "the traceback is too deep";
	while (count && stack.frame_count < TRACEBACK_FRAMES_MAX)
		frames[stack.frame_count++] = ring[--count % TRACEBACK_FRAMES_MAX];

	const struct stack *kept =
		stack.frame_count ? dictionary_add_stack(reader->context->dictionary, &stack)
				  : NULL;

	return kept ? kept->id : 0;
}

static void add(const struct exception_reader *reader, uint64_t object, enum exception_kind kind,
		const char *task_name)
{
	struct activity *activity = reader->activity;
	struct arena *arena = reader->context->arena;
	const char *type = python_type_name(reader->python, object);
	struct exception exception = { .type = arena_text(arena, type, strlen(type)),
				       .kind = kind };

	if (activity->exception_count == ACTIVITY_EXCEPTIONS_MAX)
		return;
	exception.stack_id = add_traceback(reader, object);
	/* Many tasks die of one fault, and the same task is held in several places. */
	for_each_item(known, activity->exceptions, activity->exception_count)
		if (known->stack_id == exception.stack_id && text_equal(known->type, type))
			return;
	exception.task_name = arena_text(arena, task_name, strlen(task_name));
	exception.message = reader->context->omits_job_text ? "" : read_message(reader, object);
	arena_push(arena, activity->exceptions, activity->exception_count, exception);
}

static uint64_t earlier_than(struct python_reader *python, uint64_t exception)
{
	uint64_t cause = python_word(python, exception + python->offsets->exception_cause);

	if (!is_exception(python, cause))
		cause = python_word(python, exception + python->offsets->exception_context);
	return is_exception(python, cause) ? cause : 0;
}

/* Return: false if @object is no exception. */
static bool add_with_first(const struct exception_reader *reader, uint64_t object,
			   enum exception_kind kind, const char *task_name)
{
	uint32_t known = reader->activity->exception_count;
	uint64_t first = object, earlier;

	if (!is_exception(reader->python, object))
		return false;
	add(reader, object, kind, task_name);
	for (int i = 0; i < EXCEPTION_CHAIN_MAX && (earlier = earlier_than(reader->python, first));
	     i++)
		first = earlier;
	if (first != object && reader->activity->exception_count > known)
		add(reader, first, EXCEPTION_EARLIER, "");
	return true;
}

void python_read_handled(const struct exception_reader *reader, uint64_t state)
{
	struct python_reader *python = reader->python;
	const struct python_offsets *offsets = python->offsets;
	uint64_t handler = python_word(python, state + offsets->thread_handler);

	for (int i = 0; handler && i < HANDLERS_MAX; i++) {
		if (add_with_first(reader,
				   python_word(python, handler + offsets->handler_exception),
				   EXCEPTION_HANDLED, ""))
			return;
		handler = python_word(python, handler + offsets->handler_previous);
	}
}

void python_read_uncaught(const struct exception_reader *reader)
{
	add_with_first(
		reader,
		python_follow(reader->python, python_module(reader->python, "sys"), "last_value"),
		EXCEPTION_UNCAUGHT, "");
}

bool python_read_failure(const struct exception_reader *reader, uint64_t object)
{
	struct python_failure failure;

	if (!future_failure(reader->python, object, &failure))
		return false;
	add_with_first(reader, failure.exception, EXCEPTION_OF_TASK, failure.task_name);
	return true;
}

/* In the usual use of as_completed(), the futures are the keys. */
static void read_entries(const struct exception_reader *reader, uint64_t dict)
{
	const struct python_items items = python_dict_items(reader->python, dict);

	for (uint64_t at = 0, others = 0; at < MIN(items.count, MEMBERS_MAX) && others < OTHERS_MAX;
	     at++) {
		uint64_t value = python_item_value(reader->python, &items, at);

		others += value && !python_read_failure(reader, value) &&
			  !python_read_failure(reader, python_item_key(reader->python, &items, at));
	}
}

static void read_members(const struct exception_reader *reader, uint64_t object)
{
	struct python_objects members = python_members(reader->python, object, MEMBERS_MAX);

	python_read_failure(reader, object);
	if (text_equal(python_type_name(reader->python, object), "dict"))
		read_entries(reader, object);
	for (uint32_t i = 0, others = 0; i < members.count && others < OTHERS_MAX; i++)
		others += !python_read_failure(reader, members.items[i]);
}

void python_read_failures(const struct exception_reader *reader, struct held_objects held)
{
	uint32_t last_call = UINT32_MAX;

	for_each_item(object, held.items, held.count) {
		if (!object->is_users)
			continue;
		read_members(reader, object->address);

		/* The first variable of a method is `self`. */
		const struct python_items items =
			object->call != last_call
				? python_attributes(reader->python, object->address)
				: (struct python_items){ 0 };

		for (uint64_t at = 0; at < MIN(items.count, MEMBERS_MAX); at++)
			read_members(reader, python_item_value(reader->python, &items, at));
		last_call = object->call;
	}
}
