// SPDX-License-Identifier: MIT
#include "node/excerpts/excerpts_source.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/index.h"
#include "node/excerpts/files.h"
#include "node/process/channel.h"

#define WAIT_MS 50
#define LAST_WAIT_MS 1000 /* no later sample could take the answer */
#define LOG_INTERVAL_NS (2 * NS_PER_S)
#define READER_LIFE_NS (30 * NS_PER_S)
#define ASKED_BYTES_MAX (16 << 20)
#define CHILD_SOCKET 3

struct file_reader {
	pid_t child; /* 0 if this entry is free */
	int socket;  /* -1 once it has answered or been given up, until it has ended */
	uint32_t pid;
	uint64_t session;
	int64_t started_ns;
};

struct excerpts_state {
	struct file_reader readers[EXCERPT_READERS_MAX];
	uint64_t session;
	struct arena arena;
	struct index asked; /* the source lines of this session */
};

struct excerpts_memo {
	uint64_t session;
	int64_t logs_read_ns;
};

static void give_up(struct file_reader *reader)
{
	closep(&reader->socket);
	reader->socket = -1;
	kill(reader->child, SIGKILL);
}

/* One that is blocked in a file system may not die, so none is waited for. */
static void reap(struct excerpts_state *state)
{
	for_each_item(reader, state->readers, EXCERPT_READERS_MAX) {
		if (reader->child && clock_monotonic_ns() - reader->started_ns > READER_LIFE_NS)
			give_up(reader);
		if (reader->child && reader->socket < 0 && waitpid(reader->child, NULL, WNOHANG))
			reader->child = 0;
	}
}

static void deinit(void *data)
{
	struct excerpts_state *state = data;

	for_each_item(reader, state->readers, EXCERPT_READERS_MAX)
		if (reader->child)
			give_up(reader);
	reap(state);
	arena_deinit(&state->arena);
}

static void want_stack(struct excerpts_state *state, const struct evidence_context *context,
		       uint64_t stack_id, struct files_order *order)
{
	const struct stack *stack = dictionary_stack(context->dictionary, stack_id);
	uint32_t left = SOURCES_PER_STACK_MAX;

	if (!stack || index_find(&state->asked, stack_id) != INDEX_NONE)
		return;
	for_each_item(frame, stack->frames, stack->frame_count) {
		uint32_t known = state->asked.count;

		if (order->source_count == EXCERPT_SOURCES_MAX)
			return;
		if (left && files_has_source(frame) && left-- &&
		    index_add(&state->asked, &state->arena, hash_text(frame->line, frame->file)) ==
			    known)
			arena_push(context->arena, order->sources, order->source_count,
				   (struct source_line){ frame->file, "", frame->line });
	}
	index_add(&state->asked, &state->arena, stack_id);
}

static void want_sources(struct excerpts_state *state, const struct evidence_context *context,
			 struct files_order *order)
{
	const struct sample *sample = context->sample;

	for_each_item(thread, sample->threads, sample->thread_count) {
		const struct activity *activity = thread->activity;

		want_stack(state, context, activity->stack_id, order);
		for_each_item(exception, activity->exceptions, activity->exception_count)
			want_stack(state, context, exception->stack_id, order);
		for_each_item(coroutine, activity->coroutines, activity->coroutine_count)
			want_stack(state, context, coroutine->stack_id, order);
	}
	for (uint32_t i = 0; sample->recorder && i < sample->recorder->group_count; i++) {
		const struct comm_group *group = &sample->recorder->groups[i];

		for_each_item(operation, group->pending, group->pending_count)
			want_stack(state, context, operation->stack_id, order);
		for (uint32_t site = 0; group->history && site < group->history->site_count; site++)
			want_stack(state, context, group->history->sites[site].stack_id, order);
	}
}

static bool wants_logs(const struct evidence_context *context, struct excerpts_memo *memo)
{
	int64_t now_ns = clock_monotonic_ns();

	/* Loader workers and actors are many, and mostly write where their rank does. */
	if (context->role == PROCESS_CHILD || context->role == PROCESS_HELPER ||
	    (memo->session == context->session && now_ns - memo->logs_read_ns < LOG_INTERVAL_NS))
		return false;
	*memo = (struct excerpts_memo){ context->session, now_ns };
	return true;
}

static _Noreturn void run_reader(const struct target *target, struct files_order order, int socket)
{
	struct arena arena = ARENA_INIT(CHANNEL_MESSAGE_MAX);
	struct files_answer answer;

	prctl(PR_SET_NAME, "hangdx-files");
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (channel_keep_only(socket, CHILD_SOCKET) &&
	    files_read(target->pid, target->start_ticks, order, &arena, &answer))
		channel_send(CHILD_SOCKET, &files_answer_codec, &answer, -1);
	_exit(0);
}

static int start(const struct evidence_context *context, struct files_order order,
		 struct file_reader *ret)
{
	int sockets[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets))
		return error_code(-errno);

	_cleanup_(closep) int ours = sockets[0], theirs = sockets[1];
	/* The job's user can stop the child in the middle of its answer. */
	struct timeval limit = { .tv_usec = WAIT_MS * 1000L };
	pid_t child = setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) ?: fork();

	if (child < 0)
		return error_code(-errno);
	if (child == 0)
		run_reader(context->target, order, theirs);
	*ret = (struct file_reader){ child, take_fd(&ours), context->target->pid, context->session,
				     clock_monotonic_ns() };
	return 0;
}

static void take_answer(const struct evidence_context *context, struct file_reader *reader)
{
	struct files_answer *answer = arena_new(context->arena, struct files_answer, 1);
	bool has_answer = answer && !channel_receive(reader->socket, &files_answer_codec,
						     context->arena, answer, NULL);

	give_up(reader);
	if (!has_answer)
		return;
	if (answer->excerpts.source_count || answer->excerpts.log_count)
		context->sample->excerpts = &answer->excerpts;
	if (*answer->changed_file)
		evidence_add_gap(
			context,
			arena_printf(context->arena,
				     "the source of %s: it has changed since the job started",
				     answer->changed_file),
			NULL);
	if (answer->is_log_denied)
		evidence_add_gap(context, "the log: the job's own user may not read it", NULL);
	if (answer->is_other_user)
		evidence_add_gap(context, "source lines and logs: the job is another user's",
				 "run hangdx as that user, or as root");
}

static bool answers_within(const struct file_reader *reader, int limit_ms)
{
	return poll(&(struct pollfd){ reader->socket, POLLIN, 0 }, 1, limit_ms) > 0;
}

/* Once one of a job's readers is overdue, the others most likely will be, and each would wait. */
static int wait_ms(const struct excerpts_state *state, const struct evidence_context *context)
{
	for_each_item(reader, state->readers, EXCERPT_READERS_MAX)
		if (reader->child && reader->socket >= 0 && reader->session == context->session &&
		    clock_monotonic_ns() - reader->started_ns >= LAST_WAIT_MS * NS_PER_MS &&
		    !answers_within(reader, 0))
			return 0;
	return context->is_last ? LAST_WAIT_MS : WAIT_MS;
}

/* The reader that has yet to answer for this process, or else a free one; or NULL. */
static struct file_reader *choose_reader(struct excerpts_state *state,
					 const struct evidence_context *context)
{
	struct file_reader *vacant = NULL;

	for_each_item(reader, state->readers, EXCERPT_READERS_MAX) {
		if (!reader->child)
			vacant = reader;
		else if (reader->socket >= 0 && reader->pid == context->target->pid &&
			 reader->session == context->session)
			return reader;
	}
	return vacant;
}

static int gather(void *data, const struct evidence_context *context, struct error *err)
{
	struct excerpts_state *state = data;
	struct files_order order = { .tag = context->rank_tag };

	reap(state);
	if (context->omits_job_text)
		return 0;
	if (!*context->memo && !(*context->memo = calloc(1, sizeof(struct excerpts_memo))))
		return error_set(err, -ENOMEM, "source lines and logs");
	if (state->session != context->session || !state->arena.limit) {
		arena_deinit(&state->arena);
		state->arena = ARENA_INIT(ASKED_BYTES_MAX);
		state->asked = (struct index){ 0 };
		state->session = context->session;
	}

	struct file_reader *reader = choose_reader(state, context);

	if (reader && !reader->child) {
		want_sources(state, context, &order);
		order.wants_logs = wants_logs(context, *context->memo);
		if (!order.source_count && !order.wants_logs)
			return 0;

		int result = start(context, order, reader);
		if (result)
			return error_set(err, result,
					 "source lines and logs: cannot start a reader");
	}

	int limit_ms = wait_ms(state, context);

	if (reader && answers_within(reader, limit_ms))
		take_answer(context, reader);
	else if (!limit_ms || context->is_last)
		evidence_add_gap(context,
				 "source lines and logs: reading their files did not return",
				 "look for a dead mount");
	else
		context->sample->awaits_answer = true;
	return 0;
}

const struct evidence_source excerpts_source = {
	.name = "source lines and logs",
	.may_block = true, /* it does not, but it needs the stacks */
	.state_size = sizeof(struct excerpts_state),
	.deinit = deinit,
	.gather = gather,
};
