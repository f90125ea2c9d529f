// SPDX-License-Identifier: MIT
#include "node/waits/waits.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/text.h"
#include "node/waits/call.h"
#include "node/waits/child.h"
#include "node/waits/ends.h"
#include "node/waits/file_lock.h"
#include "node/waits/futex.h"
#include "node/waits/requests.h"
#include "node/waits/socket.h"

#define WAITID_PIDFD 3

/* What serves all processes. */
struct waits {
	struct ends ends;
	struct listening_sockets listeners;
};

/* One blocked thread. */
struct blocked_thread {
	const struct evidence_context *context;
	const struct thread *thread;
	struct ends *ends; /* NULL in the early pass, which must not block */
	struct listening_sockets *listeners;
	struct socket_peers *peers;
	struct call call;
	struct thread_wait wait;
};

static bool may_block(const struct blocked_thread *blocked)
{
	return blocked->ends;
}

static void set_object(struct blocked_thread *blocked, enum wait_kind kind, const char *object)
{
	blocked->wait.kind = kind;
	blocked->wait.object = arena_text(blocked->context->arena, object, strlen(object));
}

static void explain_socket(struct blocked_thread *blocked, const struct descriptor *descriptor,
			   uint64_t inode)
{
	char link[32];

	if (!may_block(blocked)) {
		set_object(blocked, WAIT_SOCKET, "socket");
		return;
	}

	const struct socket_peer *peer = socket_peer(blocked->peers, descriptor, inode);
	set_object(blocked, WAIT_SOCKET, peer->text);
	snprintf(link, sizeof(link), "socket:[%" PRIu64 "]", peer->other_inode);
	if (peer->other_inode)
		blocked->wait.holder_pid =
			ends_find(blocked->ends, blocked->context, link, S_IRUSR | S_IWUSR);
}

static bool is_pipe(const struct blocked_thread *blocked, const struct descriptor *descriptor)
{
	uint64_t inode;
	mode_t mode;

	if (descriptor->link[0] != '/')
		return descriptor_inode(descriptor, "pipe", &inode);
	/* A thread in D state is on a disk or a mount, which is best left alone. */
	return may_block(blocked) && blocked->thread->state != THREAD_BLOCKED &&
	       descriptor_stat(descriptor, &mode, &inode) && S_ISFIFO(mode);
}

static void explain_descriptor(struct blocked_thread *blocked, int number)
{
	struct thread_wait *wait = &blocked->wait;
	struct descriptor descriptor;
	uint64_t inode;

	if (!descriptor_read(blocked->context->target, number, &descriptor))
		return;
	if (descriptor_inode(&descriptor, "socket", &inode)) {
		explain_socket(blocked, &descriptor, inode);
	} else if (is_pipe(blocked, &descriptor)) {
		set_object(blocked, WAIT_PIPE, descriptor.link);
		if (may_block(blocked))
			wait->holder_pid =
				ends_find(blocked->ends, blocked->context, descriptor.link,
					  text_equal(wait->verb, "reading") ? S_IWUSR : S_IRUSR);
	} else if (descriptor.link[0] == '/') {
		set_object(blocked, WAIT_FILE, descriptor.link);
	} else {
		wait->holder_pid = child_of_descriptor(&descriptor);
		wait->kind = wait->holder_pid ? WAIT_CHILD : WAIT_POLL;
		wait->verb = "";
	}
}

static void explain_path(struct blocked_thread *blocked, int folder_number, uint64_t address)
{
	struct target *target = blocked->context->target;
	struct descriptor folder;
	char path[PATH_MAX];

	blocked->wait.kind = WAIT_FILE;
	if (!may_block(blocked) || target_read_string(target, address, sizeof(path), path) ||
	    !call_continues(target, blocked->thread->tid, &blocked->call))
		return;
	if (path[0] == '/' || !descriptor_read(target, folder_number, &folder))
		set_object(blocked, WAIT_FILE, path);
	else
		set_object(blocked, WAIT_FILE,
			   arena_printf(blocked->context->arena, "%s%s%s", folder.link,
					*path && !text_equal(folder.link, "/") ? "/" : "", path));
}

static void explain_polled(struct blocked_thread *blocked, int number, bool for_writing)
{
	if (!call_continues(blocked->context->target, blocked->thread->tid, &blocked->call))
		return;
	blocked->wait.verb = for_writing ? "writing" : "reading";
	explain_descriptor(blocked, number);
}

static void explain_poll(struct blocked_thread *blocked)
{
	const uint64_t *arguments = blocked->call.arguments;
	struct pollfd polled;

	blocked->wait.kind = (unsigned int)arguments[1] ? WAIT_POLL : WAIT_SLEEP;
	if ((unsigned int)arguments[1] == 1 && may_block(blocked) &&
	    !target_read(blocked->context->target, arguments[0], sizeof(polled), &polled) &&
	    polled.fd >= 0)
		explain_polled(blocked, polled.fd,
			       !(polled.events & POLLIN) && polled.events & POLLOUT);
}

static void explain_select(struct blocked_thread *blocked)
{
	const uint64_t *arguments = blocked->call.arguments;
	unsigned int limit = arguments[0], count = 0, found = 0, found_set = 0;
	uint8_t bits[FD_SETSIZE / NBBY];

	blocked->wait.kind = limit ? WAIT_POLL : WAIT_SLEEP;
	if (!limit || limit > FD_SETSIZE || !may_block(blocked))
		return;
	/* The sets are for reading, for writing and for exceptions. */
	for (unsigned int set = 0; set < 3; set++) {
		if (!arguments[1 + set])
			continue;
		if (target_read(blocked->context->target, arguments[1 + set], howmany(limit, NBBY),
				bits))
			return;
		for (unsigned int number = 0; number < limit; number++) {
			if (isclr(bits, number) || (count && number == found))
				continue;
			found = number;
			found_set = set;
			count++;
		}
	}
	if (count == 1)
		explain_polled(blocked, (int)found, found_set == 1);
}

static void explain_lock(struct blocked_thread *blocked)
{
	struct descriptor descriptor;

	if (!descriptor_read(blocked->context->target, (int)blocked->call.arguments[0],
			     &descriptor))
		return;
	set_object(blocked, WAIT_FILE_LOCK, descriptor.link);
	if (may_block(blocked))
		blocked->wait.holder_pid = file_lock_holder(blocked->context, &descriptor);
}

static void explain_child(struct blocked_thread *blocked, int inner_pid)
{
	blocked->wait.kind = WAIT_CHILD;
	if (may_block(blocked))
		blocked->wait.holder_pid = child_find(blocked->context, inner_pid);
}

static void explain_waitid(struct blocked_thread *blocked)
{
	int type = (int)blocked->call.arguments[0], id = (int)blocked->call.arguments[1];

	if (type == WAITID_PIDFD)
		explain_descriptor(blocked, id);
	else
		explain_child(blocked, type == P_PID ? id : 0);
}

static void explain_call(struct blocked_thread *blocked)
{
	const uint64_t *arguments = blocked->call.arguments;
	struct thread_wait *wait = &blocked->wait;

	switch (blocked->call.class) {
	case SYSCALL_OTHER:
		wait->kind =
			blocked->call.number == PROCFS_NO_SYSCALL ? WAIT_PAGE_FAULT : WAIT_NONE;
		break;
	case SYSCALL_SLEEP:
		wait->kind = WAIT_SLEEP;
		break;
	case SYSCALL_SEMAPHORE:
		wait->kind = WAIT_FUTEX;
		break;
	case SYSCALL_FUTEX:
		wait->kind = WAIT_FUTEX;
		wait->address = arguments[0];
		if (may_block(blocked))
			futex_explain(blocked->context, &blocked->call, wait);
		break;
	case SYSCALL_DESCRIPTOR:
		explain_descriptor(blocked, (int)arguments[0]);
		break;
	case SYSCALL_PATH:
		explain_path(blocked, AT_FDCWD, arguments[0]);
		break;
	case SYSCALL_PATH_AT:
		explain_path(blocked, (int)arguments[0], arguments[1]);
		break;
	case SYSCALL_POLL:
		explain_poll(blocked);
		break;
	case SYSCALL_SELECT:
		explain_select(blocked);
		break;
	case SYSCALL_EVENTS:
		wait->kind = WAIT_POLL;
		break;
	case SYSCALL_FCNTL:
	case SYSCALL_FLOCK:
		if (blocked->call.class == SYSCALL_FLOCK || (int)arguments[1] == F_SETLKW ||
		    (int)arguments[1] == F_OFD_SETLKW)
			explain_lock(blocked);
		break;
	case SYSCALL_WAIT4:
		explain_child(blocked, (int)arguments[0]);
		break;
	case SYSCALL_WAITID:
		explain_waitid(blocked);
		break;
	case SYSCALL_VFORK:
		explain_child(blocked, 0);
		break;
	}
}

/* A stopped or frozen thread shows the call that was interrupted, but waits for nothing in it. */
static bool is_waiting(const struct thread *thread)
{
	return thread->state == THREAD_SLEEPING || thread->state == THREAD_BLOCKED;
}

/* Return: as call_read(). */
static int explain_thread(struct blocked_thread *blocked, const struct thread *thread)
{
	struct thread_wait *wait = &thread->activity->wait;

	if (!is_waiting(thread) || wait->kind == WAIT_GIL ||
	    evidence_is_recalled(blocked->context, thread))
		return 0;

	int result = call_read(blocked->context->target, thread->tid, &blocked->call);
	blocked->thread = thread;
	blocked->wait = (struct thread_wait){ .verb = "", .object = "" };
	if (!result) {
		blocked->wait.verb = blocked->call.verb;
		blocked->wait.timed = blocked->call.timed;
		explain_call(blocked);
		blocked->wait.awaits_requests =
			may_block(blocked) && requests_awaited(blocked->context, thread,
							       &blocked->call, blocked->listeners);
	}
	/* The interpreter may have said which thread's end a futex stands for. */
	if (wait->kind == WAIT_THREAD && blocked->wait.kind == WAIT_FUTEX) {
		blocked->wait.kind = WAIT_THREAD;
		blocked->wait.holder_pid = wait->holder_pid;
		blocked->wait.holder_tid = wait->holder_tid;
	}
	*wait = blocked->wait.kind ? blocked->wait
				   : (struct thread_wait){ .verb = "", .object = "" };
	return result;
}

static int gather_early(_unused_ void *state, const struct evidence_context *context,
			_unused_ struct error *err)
{
	struct blocked_thread blocked = { .context = context };

	for_each_item(thread, context->sample->threads, context->sample->thread_count)
		if (thread->tid == context->target->pid || thread->state == THREAD_BLOCKED)
			explain_thread(&blocked, thread);
	return 0;
}

const struct evidence_source early_waits_source = { .name = "waits", .gather = gather_early };

static void deinit(void *state)
{
	struct waits *waits = state;

	ends_deinit(&waits->ends);
	listening_sockets_deinit(&waits->listeners);
}

static int gather(void *state, const struct evidence_context *context, struct error *err)
{
	if (!*context->memo)
		*context->memo = calloc(1, sizeof(struct socket_peers));
	if (!*context->memo)
		return error_set(err, -ENOMEM, "waits");

	struct waits *waits = state;
	struct blocked_thread blocked = { .context = context,
					  .ends = &waits->ends,
					  .listeners = &waits->listeners,
					  .peers = *context->memo };
	for_each_item(thread, context->sample->threads, context->sample->thread_count) {
		if (explain_thread(&blocked, thread) != -EPERM)
			continue;
		evidence_add_gap(context,
				 "what threads wait for: their system calls may not be read",
				 "give the agent CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH");
		break;
	}
	return 0;
}

const struct evidence_source waits_source = {
	.name = "waits",
	.may_block = true,
	.state_size = sizeof(struct waits),
	.deinit = deinit,
	.gather = gather,
};
