// SPDX-License-Identifier: MIT
#include "node/python/joins.h"

#include "base/text.h"

/* Before 3.13, join() leaves the waiting to a helper, which is a method of the same thread. */
static bool is_join(const struct python_code *code)
{
	return text_ends_with(code->file, "/threading.py") &&
	       (text_equal(code->name, "join") || text_equal(code->name, "_wait_for_tstate_lock"));
}

void python_mark_join(struct python_reader *reader, const struct python_call *calls, uint32_t count,
		      struct thread *thread)
{
	struct thread_wait *wait = &thread->activity->wait;
	struct variable id = { .is_real = false };

	if (!count || !is_join(calls->code) || thread->state != THREAD_SLEEPING ||
	    wait->kind == WAIT_GIL)
		return;

	uint64_t self = python_word(reader, calls->frame + reader->offsets->frame_locals);
	struct python_items attributes = python_attributes(reader, self & ~PYTHON_REFERENCE_TAGS);
	if (!python_number(reader, python_item_named(reader, &attributes, "_native_id", NULL), &id))
		return;

	uint32_t tid = id.is_real ? 0 : target_outer_tid(reader->target, id.integer);
	if (!tid)
		return;
	wait->kind = WAIT_THREAD;
	wait->holder_pid = reader->target->pid;
	wait->holder_tid = tid;
}
