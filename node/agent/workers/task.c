// SPDX-License-Identifier: MIT
#include "node/agent/workers/task.h"

/* clang-format off */
const struct codec_type task_codec = CODEC_TYPE(task,
	CODEC_UINT(1, task, kind),
	CODEC_STRUCT(2, task, selector, selector_codec),
	CODEC_NUMBERS(3, task, pids, pid_count, SELECTION_PROCESSES_MAX),
	CODEC_POINTER(22, task, watch, watch_order_codec),
	CODEC_UINT(4, task, uid),
	CODEC_UINT(5, task, pid),
	CODEC_UINT(6, task, start_ticks),
	CODEC_UINT(7, task, session),
	CODEC_UINT(8, task, backend),
	CODEC_BOOL(9, task, quick),
	CODEC_UINT(10, task, role),
	CODEC_UINT(13, task, rank_tag),
	CODEC_BOOL(14, task, omits_job_text),
	CODEC_BOOL(11, task, may_ptrace),
	CODEC_INT(12, task, wall_offset_ns),
	CODEC_BOOL(20, task, is_last),
	CODEC_BOOL(23, task, is_routine),
	CODEC_STRUCT(21, task, gpu, gpu_request_codec));
/* clang-format on */

int task_frame_append(uint32_t kind, const struct codec_type *type, const void *value,
		      msgpack_sbuffer *out)
{
	struct task_frame frame = { .kind = kind };
	size_t start = out->size;

	if (msgpack_sbuffer_write(out, (const char *)&frame, sizeof(frame)) ||
	    codec_encode(type, value, out) || out->size - start > TASK_FRAME_BYTES_MAX) {
		out->size = start;
		return -ENOMEM;
	}
	frame.size = out->size - start - sizeof(frame);
	memcpy(out->data + start, &frame, sizeof(frame));
	return 0;
}
