// SPDX-License-Identifier: MIT
#include "node/gpu/probes/probes_source.h"

#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/loop.h"
#include "node/gpu/probes/tracer.h"
#include "node/process/channel.h"
#include "node/process/target.h"

#define CHILDREN_MAX 16
#define STANDING_CHILDREN_MAX 8 /* of those, so that there is always room for a trace */
#define CHILD_SOCKET 3
#define REPLY_LIMIT_S 8
#define READING_LIMIT_MS 1000 /* for a sample that has asked for no probes */
#define WAKE_INTERVAL_MS 25
#define STACKS_PER_QUESTION 128

/* With @stack_ids, it asks only for those. */
struct question {
	struct tracer_visit visit;
	uint64_t *stack_ids;
	uint32_t stack_id_count;
};

struct reply {
	struct sample sample; /* its trace and its gaps */
	struct stack *stacks;
	uint32_t stack_count;
};

struct tracer_process {
	pid_t pid;  /* 0 once it has been reaped */
	int socket; /* -1 once it has been given up */
	uint32_t uid;
	struct gpu_request request;
};

/* clang-format off */
static const struct codec_type visit_codec = CODEC_TYPE(tracer_visit,
	CODEC_UINT(1, tracer_visit, pid),
	CODEC_UINT(2, tracer_visit, start_ticks),
	CODEC_NUMBERS(3, tracer_visit, tids, tid_count, SAMPLE_THREADS_MAX),
	CODEC_BOOL(4, tracer_visit, is_last),
	CODEC_BOOL(5, tracer_visit, only_reads));

static const struct codec_type question_codec = CODEC_TYPE(question,
	CODEC_STRUCT(1, question, visit, visit_codec),
	CODEC_NUMBERS(2, question, stack_ids, stack_id_count, STACKS_PER_QUESTION));

static const struct codec_type reply_codec = CODEC_TYPE(reply,
	CODEC_STRUCT(1, reply, sample, sample_codec),
	CODEC_ARRAY(2, reply, stacks, stack_count, stack_codec, STACKS_PER_QUESTION));
/* clang-format on */

/* @failure is why there is no @tracer, or NULL if that is not to be told. */
static bool answer(struct tracer *tracer, const struct error *failure)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(CHANNEL_MESSAGE_MAX);
	const struct dictionary *dictionary = tracer ? tracer_dictionary(tracer) : NULL;
	struct reply reply = { 0 };
	struct question question;

	if (channel_receive(CHILD_SOCKET, &question_codec, &arena, &question, NULL))
		return false;
	if (!tracer && failure)
		sample_add_gap(&reply.sample, &arena,
			       arena_printf(&arena, "GPU calls: %s", failure->message),
			       failure->remedy);
	else if (tracer && !question.stack_id_count)
		tracer_visit(tracer, &question.visit, &arena, &reply.sample);
	for_each_item(id, question.stack_ids, dictionary ? question.stack_id_count : 0) {
		const struct stack *stack = dictionary_stack(dictionary, *id);

		if (stack)
			arena_push(&arena, reply.stacks, reply.stack_count, *stack);
	}
	return channel_send(CHILD_SOCKET, &reply_codec, &reply, -1) == 0;
}

static void serve(const struct gpu_request *request)
{
	_cleanup_(tracer_destroyp) struct tracer *tracer = NULL;
	struct error err = { 0 }, *failure = request->stays ? NULL : &err;

	loop_raise_descriptor_limit(); /* before Linux 6.6, each probe takes two */
	tracer_create(request, &err, &tracer);
	malloc_trim(0); /* what the worker had freed, and what libbpf has */

	struct pollfd waits[] = { { CHILD_SOCKET, POLLIN, 0 },
				  { tracer ? tracer_wait_fd(tracer) : -1, POLLIN, 0 } };

	for (bool goes_on = answer(tracer, failure); goes_on && tracer && tracer_drain(tracer);)
		if (poll(waits, ARRAY_SIZE(waits), tracer_drain_interval_ms(tracer)) > 0 &&
		    waits[0].revents)
			goes_on = answer(tracer, failure);
}

static int start_child(struct tracer_process *child, uint32_t uid,
		       const struct gpu_request *request)
{
	int sockets[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets))
		return -errno;

	_cleanup_(closep) int ours = sockets[0], theirs = sockets[1];
	const struct timeval limit = { .tv_sec = REPLY_LIMIT_S };
	pid_t pid = setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) ? -1 : fork();

	if (pid < 0)
		return error_code(-errno);
	if (pid == 0) {
		prctl(PR_SET_NAME, "hangdx-probes");
		if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
		    channel_keep_only(theirs, CHILD_SOCKET))
			serve(request);
		_exit(0);
	}
	*child = (struct tracer_process){ pid, take_fd(&ours), uid, *request };
	return 0;
}

/* Its probes go when it does. One that cannot die keeps its place, so that they cannot pile up. */
static void give_up(struct tracer_process *child)
{
	if (child->pid)
		kill(child->pid, SIGKILL);
	closep(&child->socket);
	child->socket = -1;
}

static void reap(struct tracer_process *children)
{
	for_each_item(child, children, CHILDREN_MAX) {
		if (child->pid && waitpid(child->pid, NULL, WNOHANG)) {
			child->pid = 0;
			give_up(child);
		}
	}
}

static bool serves(const struct tracer_process *child, const struct target *target)
{
	return child->pid && child->socket >= 0 && child->uid == target->uid;
}

static int find_child(struct tracer_process *children, const struct evidence_context *context,
		      struct tracer_process **ret)
{
	const struct gpu_request *request = context->gpu_request;
	uint32_t standing_count = 0;
	struct tracer_process *vacant = NULL;

	reap(children);
	for_each_item(child, children, CHILDREN_MAX) {
		if (serves(child, context->target) &&
		    codec_equal(&gpu_request_codec, &child->request, request)) {
			*ret = child;
			return 0;
		}
		vacant = child->pid ? vacant : child;
		standing_count += child->pid && child->request.stays;
	}
	if (!vacant || (request->stays && standing_count >= STANDING_CHILDREN_MAX))
		return -EBUSY;
	*ret = vacant;
	return start_child(vacant, context->target->uid, request);
}

/*
 * The kernel sleeps while it attaches probes, for seconds on a busy host. The agent would take a
 * worker that slept along for a blocked one, so this keeps waking.
 */
static int await_reply(const struct tracer_process *child, int limit_ms)
{
	for (int waited_ms = 0; waited_ms < limit_ms; waited_ms += WAKE_INTERVAL_MS)
		if (poll(&(struct pollfd){ child->socket, POLLIN, 0 }, 1, WAKE_INTERVAL_MS) > 0)
			return 0;
	return -ETIMEDOUT;
}

static int ask(struct tracer_process *child, const struct question *question, struct arena *arena,
	       struct reply *ret)
{
	int limit_ms = question->visit.only_reads ? READING_LIMIT_MS : REPLY_LIMIT_S * 1000;
	int result = channel_send(child->socket, &question_codec, question, -1);

	result = result ?: await_reply(child, limit_ms);
	result = result ?: channel_receive(child->socket, &reply_codec, arena, ret, NULL);
	if (result)
		give_up(child);
	return result;
}

/* The stacks that a trace names and the worker's dictionary lacks. */
struct missing_stacks {
	struct tracer_process *child;
	struct dictionary *dictionary;
	uint64_t ids[STACKS_PER_QUESTION];
	uint32_t count;
};

static void fetch_stacks(struct missing_stacks *missing)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(CHANNEL_MESSAGE_MAX);
	struct question question = { .stack_ids = missing->ids, .stack_id_count = missing->count };
	struct reply reply;

	if (missing->count && ask(missing->child, &question, &arena, &reply) == 0)
		for_each_item(stack, reply.stacks, reply.stack_count)
			dictionary_add_stack(missing->dictionary, stack);
	missing->count = 0;
}

static void want_stack(struct missing_stacks *missing, uint64_t id)
{
	if (!id || dictionary_stack(missing->dictionary, id))
		return;
	missing->ids[missing->count++] = id;
	if (missing->count == STACKS_PER_QUESTION)
		fetch_stacks(missing);
}

static int visit(struct tracer_process *child, const struct evidence_context *context,
		 bool only_reads)
{
	struct sample *sample = context->sample;
	struct missing_stacks missing = { .child = child, .dictionary = context->dictionary };
	struct question question = {
		.visit = { .pid = context->target->pid,
			   .start_ticks = context->target->start_ticks,
			   .tids = arena_new(context->arena, uint32_t, sample->thread_count),
			   .tid_count = sample->thread_count,
			   .is_last = context->is_last,
			   .only_reads = only_reads },
	};
	struct reply reply;

	if (!question.visit.tids)
		return -ENOMEM;
	for (uint32_t i = 0; i < sample->thread_count; i++)
		question.visit.tids[i] = sample->threads[i].tid;

	int result = ask(child, &question, context->arena, &reply);

	if (result)
		return result;
	for_each_item(gap, reply.sample.gaps, reply.sample.gap_count)
		evidence_add_gap(context, gap->what, gap->remedy);

	const struct gpu_trace *trace = sample->gpu_trace = reply.sample.gpu_trace;

	for (uint32_t i = 0; trace && i < trace->tally_count; i++)
		want_stack(&missing, trace->tallies[i].stack_id);
	for (uint32_t i = 0; trace && i < trace->call_count; i++)
		want_stack(&missing, trace->calls[i].stack_id);
	fetch_stacks(&missing);
	return 0;
}

static void read_standing(struct tracer_process *children, const struct evidence_context *context)
{
	reap(children);
	for_each_item(child, children, CHILDREN_MAX)
		if (serves(child, context->target) && child->request.stays &&
		    !context->sample->gpu_trace)
			visit(child, context, true);
}

static int gather(void *children, const struct evidence_context *context, struct error *err)
{
	struct tracer_process *child;

	if (!context->sample->gpu)
		return 0;
	if (!context->gpu_request || !context->gpu_request->events) {
		read_standing(children, context);
		return 0;
	}

	int result = find_child(children, context, &child) ?: visit(child, context, false);

	/* A child ends with its last lease, which may have been just now. */
	if (result == -EPIPE)
		result = find_child(children, context, &child) ?: visit(child, context, false);
	if (context->gpu_request->stays)
		return 0;
	if (result == -EBUSY)
		return error_say(err, result, "GPU calls: too many traces are running on a host");
	return result ? error_set(err, -EIO, "GPU calls: the probes' reader does not answer") : 0;
}

static void deinit(void *state)
{
	for_each_item(child, (struct tracer_process *)state, CHILDREN_MAX)
		if (child->pid)
			give_up(child);
}

const struct evidence_source probes_source = {
	.name = "GPU calls",
	.may_block = true,
	.state_size = CHILDREN_MAX * sizeof(struct tracer_process),
	.deinit = deinit,
	.gather = gather,
};
