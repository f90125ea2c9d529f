// SPDX-License-Identifier: MIT
#include "node/collectives/traceback.h"

#include <sys/param.h>

#include "node/python/calls.h"

/* CapturedTraceback::PyFrame. The offset is PyFrame_GetLasti()'s, in bytes in every version. */
struct captured_frame {
	uint64_t code;
	int32_t offset;
	uint32_t padding;
};

static int find_frames(struct target *target, uint64_t address, struct stl_span *ret)
{
	uint64_t buffer[3];
	struct stl_object vector;

	return stl_load(target, address, sizeof(buffer), buffer, &vector)
		       ?: (stl_vector(&vector, 0, sizeof(struct captured_frame), ret) ? 0
										      : -EBADMSG);
}

int traceback_read(const struct flight_layout *layout, struct python_reader *python,
		   struct stl_object *entry, struct stack *ret)
{
	uint64_t traceback = stl_word(entry, layout->entry.traceback);
	struct captured_frame captured[FLIGHT_FRAMES_MAX];
	struct stl_span span = { 0 };
	struct python_call call;
	int result =
		traceback ? find_frames(python->target, traceback + layout->traceback.frames, &span)
			  : 0;

	result = result
			 ?: stl_read_span(python->target, entry, span, sizeof(*captured),
					  FLIGHT_FRAMES_MAX, captured);
	if (result)
		return result;
	ret->frame_count = 0;
	ret->incomplete = span.count > FLIGHT_FRAMES_MAX ? FLIGHT_TOO_DEEP : "";
	for_each_item(frame, captured, MIN(span.count, FLIGHT_FRAMES_MAX)) {
		if (!python_call_at(python, frame->code, frame->offset, &call))
			return -EBADMSG;
		ret->frames[ret->frame_count++] = python_call_frame(&call);
	}
	return 0;
}
