// SPDX-License-Identifier: MIT
#include "coordinator/analysis/explain/wording.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "protocol/libraries/libraries.h"

const char *wording_duration(struct arena *arena, int64_t duration_ns)
{
	double seconds = (double)duration_ns / NS_PER_S;

	if (seconds < 0.001)
		return "1 ms";
	if (seconds < 0.5)
		return arena_printf(arena, "%.0f ms", seconds * 1000);
	if (seconds < 9.95)
		return arena_printf(arena, "%.1f s", seconds);
	if (seconds < 300 && duration_ns % (60 * NS_PER_S))
		return arena_printf(arena, "%.0f s", seconds);
	if (seconds < 2 * 3600)
		return arena_printf(arena, "%.0f min", seconds / 60);
	return arena_printf(arena, "%.1f h", seconds / 3600);
}

const char *wording_bytes(struct arena *arena, uint64_t bytes)
{
	if (bytes >= 1000000000)
		return arena_printf(arena, "%.1f GB", (double)bytes / 1e9);
	return bytes >= 1000000 ? arena_printf(arena, "%.0f MB", (double)bytes / 1e6)
				: arena_printf(arena, "%.0f kB", (double)bytes / 1e3);
}

const char *wording_count(struct arena *arena, uint64_t count, const char *noun)
{
	return arena_printf(arena, "%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
}

const char *wording_tasks(struct arena *arena, const struct coroutine *coroutine)
{
	const char *text = arena_printf(arena, "task \"%s\"", coroutine->task_name);

	return coroutine->task_count > 1
		       ? arena_printf(arena, "%s and %u more", text, coroutine->task_count - 1)
		       : text;
}

const char *wording_ranks(struct arena *arena, const struct rankset *ranks)
{
	return arena_printf(arena, "rank%s %s", rankset_size(ranks) == 1 ? "" : "s",
			    rankset_text(ranks, arena, WORDING_RANKS_WIDTH));
}

/* A library's file is known by its package, and the user's by its name. */
static const char *shorten_path(const char *path)
{
	const char *rest = NULL;

	if (!frame_file_is_library(path))
		return text_basename(path);
	for (const char *at = path; (at = strstr(at, "-packages/"));)
		rest = at += strlen("-packages/");
	if (rest)
		return rest;
	/* A framework that runs from its source is the innermost folder that still looks like it.
	 */
	for (const char *at = path; (at = strchr(at, '/')); at++)
		rest = library_name_is(NAME_FRAMEWORK_FILE, at) ? at : rest;
	rest = rest ?: strchr(text_after(path, "/python3"), '/');
	return rest ? rest + 1 : text_basename(path);
}

const char *wording_location(struct arena *arena, const struct frame *frame)
{
	const char *name = frame->kind == FRAME_PYTHON
				   ? shorten_path(frame->file)
				   : text_basename(*frame->file ? frame->file : frame->module);

	return *frame->file && frame->line ? arena_printf(arena, "%s:%u", name, frame->line) : name;
}

static const char *wording_descriptor(struct arena *arena, const struct thread_wait *wait,
				      const char *unnamed)
{
	const char *object = *wait->object ? wait->object : unnamed;

	if (wait->kind == WAIT_SOCKET && *wait->object && !text_equal(object, LOCAL_SOCKET))
		object = arena_printf(arena, "its connection to %s", object);
	if (wait->kind == WAIT_PIPE && text_starts_with(object, "pipe:"))
		object = unnamed;
	return arena_printf(arena, "%s %s", *wait->verb ? wait->verb : "on", object);
}

/* To follow "waits" or "is blocked". */
static const char *wording_wait(struct arena *arena, const struct thread_wait *wait)
{
	switch (wait->kind) {
	case WAIT_GIL:
		return "for the GIL";
	case WAIT_MUTEX:
		return arena_printf(arena, "for the mutex at %#" PRIx64, wait->address);
	case WAIT_FUTEX:
		return "for a lock, queue or event";
	case WAIT_FILE_LOCK:
		return arena_printf(arena, "for the lock on %s",
				    *wait->object ? wait->object : "a file");
	case WAIT_THREAD:
		return "for a thread to end";
	case WAIT_CHILD:
		return "for a child process";
	case WAIT_FILE:
		return wording_descriptor(arena, wait, "a file");
	case WAIT_PIPE:
		return wording_descriptor(arena, wait, "a pipe");
	case WAIT_SOCKET:
		return wording_descriptor(arena, wait, "a socket");
	case WAIT_POLL:
		return "for data on a socket or a pipe";
	case WAIT_PAGE_FAULT:
		return arena_printf(arena, "for a page of %s",
				    *wait->object ? wait->object : "memory");
	default:
		return "in the kernel";
	}
}

const char *wording_activity(struct arena *arena, const struct thread *thread)
{
	const struct thread_wait *wait = &thread->activity->wait;
	bool is_io =
		wait->kind == WAIT_FILE || wait->kind == WAIT_PIPE || wait->kind == WAIT_SOCKET;

	switch (thread->state) {
	case THREAD_STOPPED:
		return "is stopped by a signal";
	case THREAD_TRACED:
		return "is stopped by a debugger";
	case THREAD_FROZEN:
		return "is stopped: its cgroup is frozen";
	case THREAD_ZOMBIE:
		return "has ended";
	case THREAD_BLOCKED:
		return wait->kind == WAIT_NONE || wait->kind == WAIT_SLEEP
			       ? "is blocked inside the operating system"
			       : arena_printf(arena, "%s %s, inside the operating system",
					      is_io ? "is blocked" : "waits",
					      wording_wait(arena, wait));
	default:
		break;
	}
	if (wait->kind == WAIT_NONE)
		return thread->state == THREAD_RUNNING	 ? "is running"
		       : thread->state == THREAD_UNKNOWN ? "is here"
							 : "is asleep";
	if (wait->kind == WAIT_SLEEP)
		return "sleeps";
	return arena_printf(arena, "%s %s", is_io ? "is blocked" : "waits",
			    wording_wait(arena, wait));
}

const char *wording_nccl_error(struct arena *arena, uint32_t result)
{
	static const char *const names[] = {
		[1] = "a CUDA error",	     [2] = "a system error",   [3] = "an internal error",
		[4] = "an invalid argument", [5] = "an invalid usage", [6] = "a remote error",
	};

	return result < ARRAY_SIZE(names) && names[result]
		       ? names[result]
		       : arena_printf(arena, "error %u", result);
}
