// SPDX-License-Identifier: MIT
#include "coordinator/watch/text_removal.h"

#include "protocol/capture_file.h"

static void remove_from_sample(struct sample *sample)
{
	sample->excerpts = NULL;
	for_each_item(thread, sample->threads, sample->thread_count)
		for_each_item(exception, thread->activity->exceptions,
			      thread->activity->exception_count)
			exception->message = "";
}

static void remove_from_file(uint8_t **bytes, uint32_t *size, struct arena *arena)
{
	_cleanup_(capture_destroyp) struct capture *capture = NULL;
	_cleanup_(msgpack_sbuffer_destroy) msgpack_sbuffer out = { 0 };
	struct error err = { 0 };
	bool is_read = *size && !capture_file_decode(*bytes, *size, "a capture", &err, &capture);

	*size = 0;
	if (!is_read)
		return;
	for_each_item(process, capture->processes, capture->process_count)
		for_each_item(sample, process->samples, process->sample_count)
			remove_from_sample(sample);

	uint8_t *copy = capture_file_encode(capture, &out) ? NULL : arena_alloc(arena, out.size, 1);

	if (copy) {
		*bytes = memcpy(copy, out.data, out.size);
		*size = out.size;
	}
}

void text_removal_apply(struct timeout_capture *timeout_capture, struct arena *arena)
{
	remove_from_file(&timeout_capture->before, &timeout_capture->before_size, arena);
	remove_from_file(&timeout_capture->after, &timeout_capture->after_size, arena);
}
