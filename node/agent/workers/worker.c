// SPDX-License-Identifier: MIT
#include "node/agent/workers/worker.h"

#include <malloc.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/file.h"
#include "node/agent/workers/sampler.h"
#include "node/discover/discover.h"
#include "node/discover/pods.h"
#include "node/process/doctor_checks.h"
#include "node/watch/host_monitor.h"

#define DICTIONARY_BYTES_MAX (256 << 20)
#define TRIM_AFTER_MS 2000 /* without a task; longer than rounds are apart */
#define SPARE_DESCRIPTORS_MIN 16

struct worker_process {
	int fd;
	struct worker_slot *slot;
	struct sampler *sampler;
	struct pod_owners owners;
	msgpack_sbuffer out;

	uint64_t session;
	struct dictionary dictionary;
	const struct stack *stack_sent; /* the last one */
	const struct members *members_sent;
};

static bool has_spare_descriptors(void)
{
	int fds[SPARE_DESCRIPTORS_MIN], count = 0;

	while (count < SPARE_DESCRIPTORS_MIN && (fds[count] = eventfd(0, EFD_CLOEXEC)) >= 0)
		count++;
	for_each_item(fd, &fds[0], count)
		close(*fd);
	return count == SPARE_DESCRIPTORS_MIN;
}

/*
 * To a worker that cannot open files, processes seem to have ended. So it ends instead of saying
 * what it has seen, and the agent starts another.
 */
static void reply(struct worker_process *server, enum reply_kind kind,
		  const struct codec_type *type, const void *value)
{
	/* The agent reports a worker that ends. Short of memory, that is all that can be said. */
	if (task_frame_append(kind, type, value, &server->out))
		_exit(EXIT_CODE_FAILED);
	if (kind < REPLY_PARTIAL)
		return;
	if (!has_spare_descriptors())
		_exit(EXIT_CODE_FAILED);
	if (file_write_all(server->fd, server->out.data, server->out.size))
		_exit(EXIT_CODE_OK);
	msgpack_sbuffer_clear(&server->out);
}

static void reply_sample(struct worker_process *server, enum reply_kind kind,
			 const struct sample *sample)
{
	const struct members *members;
	const struct stack *stack;

	while ((stack = dictionary_next_stack(&server->dictionary, server->stack_sent)))
		reply(server, REPLY_STACK, &stack_codec, server->stack_sent = stack);
	while ((members = dictionary_next_members(&server->dictionary, server->members_sent)))
		reply(server, REPLY_MEMBERS, &members_codec, server->members_sent = members);
	reply(server, kind, &sample_codec, sample);
}

static void announce(void *context, uint32_t pid)
{
	struct worker_slot *slot = ((struct worker_process *)context)->slot;

	slot->reading = pid;
	slot->beats++;
}

static void before_blocking(void *context, const struct sample *sample)
{
	reply_sample(context, REPLY_PARTIAL, sample);
}

static void take_sample(struct worker_process *server, const struct task *task, struct arena *arena)
{
	struct sample sample;

	if (task->session != server->session || server->dictionary.arena.failed) {
		dictionary_deinit(&server->dictionary);
		server->session = task->session;
		server->stack_sent = NULL;
		server->members_sent = NULL;
	}
	announce(server, task->pid);
	sampler_take(server->sampler, task, arena, &server->dictionary, &sample);
	announce(server, 0);
	reply_sample(server, REPLY_RESULT, &sample);
}

static struct discover_options options_of(struct worker_process *server, const struct task *task)
{
	return (struct discover_options){
		.uid = task->uid,
		.namespaces = (task->watch ? &task->watch->selector : &task->selector)->namespaces,
		.owners = &server->owners,
		.passed_over = task->pids,
		.passed_over_count = task->pid_count,
		.announce = announce,
		.context = server,
	};
}

static void raise_alarm(void *context, const struct alarm *alarm)
{
	reply(context, REPLY_PARTIAL, &alarm_codec, alarm);
}

static void watch(struct worker_process *server, const struct task *task)
{
	const struct discover_options options = options_of(server, task);

	host_monitor_run(task->watch, &options, raise_alarm, server);
	_exit(EXIT_CODE_FAILED);
}

static void describe_host(struct worker_process *server, const struct task *task, int result,
			  struct arena *arena, union message_body *found)
{
	const struct selection *selection = &found->selection;

	if (!result && *selection->job.name)
		sampler_describe_host(server->sampler,
				      &(struct evidence_search){ selection, selection->job.name,
								 selection->job.uid },
				      arena, &found->selection.host.gpus);
	else if (result == -ENOENT && !*task->selector.namespaces)
		sampler_describe_host(
			server->sampler,
			&(struct evidence_search){ NULL, task->selector.job ?: "", task->uid },
			arena, &found->failure.gpus);
}

static void discover(struct worker_process *server, const struct task *task, struct arena *arena)
{
	const struct discover_options options = options_of(server, task);
	bool lists = task->kind == TASK_JOBS;
	union message_body found = { 0 };
	struct error err = { 0 };
	int result;

	if (lists)
		result = discover_jobs(&options, 0, arena, &err, &found.hello.jobs,
				       &found.hello.job_count);
	else
		result = discover_select(&options, &task->selector, arena, &err, &found.selection);
	if (result)
		found.failure = failure_of(&err);
	if (!lists)
		describe_host(server, task, result, arena, &found);
	if (result)
		reply(server, REPLY_FAILURE, &failure_codec, &found);
	else
		reply(server, REPLY_RESULT, lists ? &hello_codec : &selection_codec, &found);
}

static void check(struct worker_process *server, struct arena *arena)
{
	struct checks list = { 0 };

	doctor_checks_run(arena, &list.checks, &list.check_count);
	sampler_check(server->sampler, arena, &list.checks, &list.check_count);
	reply(server, REPLY_RESULT, &checks_codec, &list);
}

static bool receive(int fd, void *ret, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = TEMP_FAILURE_RETRY(read(fd, (char *)ret + done, size - done));

		if (got <= 0)
			return false;
		done += got;
	}
	return true;
}

static bool serve_one(struct worker_process *server)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(MESSAGE_DECODED_MAX);
	struct task_frame frame;
	struct task task;
	void *bytes;

	if (!receive(server->fd, &frame, sizeof(frame)) ||
	    !(bytes = arena_alloc(&arena, frame.size, 1)) ||
	    !receive(server->fd, bytes, frame.size) ||
	    codec_decode(&task_codec, bytes, frame.size, &arena, NULL, &task))
		return false;
	if (task.kind == TASK_SAMPLE)
		take_sample(server, &task, &arena);
	else if (task.kind == TASK_WATCH)
		watch(server, &task);
	else if (task.kind == TASK_CHECK)
		check(server, &arena);
	else
		discover(server, &task, &arena);
	return true;
}

void worker_serve(int fd, struct worker_slot *slot)
{
	struct worker_process server = { .fd = fd,
					 .slot = slot,
					 .dictionary = DICTIONARY_INIT(DICTIONARY_BYTES_MAX) };

	/* The arena of the thread that loads BPF would keep all that libbpf has freed. */
	mallopt(M_ARENA_MAX, 1);
	if (sampler_create(before_blocking, &server, &server.sampler))
		return;
	while (serve_one(&server))
		if (poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, TRIM_AFTER_MS) == 0)
			malloc_trim(0);
	sampler_destroy(server.sampler);
	dictionary_deinit(&server.dictionary);
	msgpack_sbuffer_destroy(&server.out);
}
