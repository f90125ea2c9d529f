// SPDX-License-Identifier: MIT
#include "coordinator/hub/transport/stdio_agents.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>

#include "base/arena.h"
#include "base/child.h"
#include "base/file.h"
#include "base/text.h"
#include "protocol/stdio_framing.h"
#include "protocol/stream.h"

#define LAST_ERRORS_WAIT_MS 100 /* for standard error, which ssh's master connection keeps open */
#define LAST_ERRORS_MAX (NODE_TROUBLE_MAX - 96) /* leaves room for a remedy */
#define ERROR_LINE_MAX 4096
#define FALLBACKS_BYTES_MAX (64 << 20)

/* One agent on a command's streams. */
struct stdio_agent {
	struct agent_connection connection; /* first, so that either gives the other */
	struct stdio_command *command;
	uint32_t tag;
	UT_hash_handle hh;
};

/* One running command. */
struct stdio_command {
	struct hub *hub;
	struct stdio_agents *owner;
	char program[32];
	struct child child; /* limited by the requests that wait for its agents */
	struct stdio_framing *framing;
	struct stream *errors;
	uv_timer_t *timer;
	int open_streams;

	char **fallbacks[LAUNCH_FALLBACKS_MAX];
	uint32_t fallbacks_run;
	uv_pipe_t *binary_pipe; /* the command's input, beside the framing's */
	bool awaits_binary;
	char last_errors[1 + LAUNCH_FALLBACKS_MAX][LAST_ERRORS_MAX]; /* of each command */
	void (*explain)(const char *const *errors, uint32_t count, char *ret, size_t size);

	struct node **nodes;
	uint32_t node_count;
	struct stdio_agent *agents; /* room for one on each node */
	struct stdio_agent *by_tag;
};

struct stdio_agents {
	struct arena arena; /* for the fallbacks */
	char *binary;
	size_t binary_size;
	uint32_t count;
	struct stdio_command commands[];
};

static struct host_table *host_table_of(const struct stdio_command *command)
{
	return &hub_get_state(command->hub)->host_table;
}

static int send_bytes(struct agent_connection *connection, const void *bytes, size_t size)
{
	struct stdio_agent *agent = (struct stdio_agent *)connection;

	return stdio_framing_send(agent->command->framing, agent->tag, bytes, size);
}

static void on_message(void *context, uint32_t tag, const void *bytes, size_t size)
{
	struct stdio_command *command = context;
	struct message message;
	struct stdio_agent *agent;

	HASH_FIND(hh, command->by_tag, &tag, sizeof(tag), agent);
	if (!agent && HASH_COUNT(command->by_tag) < command->node_count) {
		agent = &command->agents[HASH_COUNT(command->by_tag)];
		*agent = (struct stdio_agent){ .connection = { .send = send_bytes,
							       .candidates = command->nodes,
							       .candidate_count =
								       command->node_count },
					       .command = command,
					       .tag = tag };
		HASH_ADD(hh, command->by_tag, tag, sizeof(tag), agent);
	}
	if (agent && !message_open(bytes, size, NULL, &message))
		hub_receive(command->hub, &agent->connection, &message);
	else
		hub_state_refuse(hub_get_state(command->hub), command->program, "no message");
}

/* The last lines that fit, since srun ends with "task 0: Exited" and says why before that. */
static void remember(struct stdio_command *command, const char *line, size_t length)
{
	char *words = command->last_errors[command->fallbacks_run];
	size_t kept = MIN(length, LAST_ERRORS_MAX - 1);

	/* A long line is a chain of errors, which ends with the cause. */
	line += length - kept;
	length = kept;
	while (*words && strlen(words) + length + strlen("; ") >= LAST_ERRORS_MAX) {
		const char *next = strstr(words, "; ");

		next = next ? next + strlen("; ") : "";
		memmove(words, next, strlen(next) + 1);
	}

	size_t used = strlen(words);
	snprintf(words + used, LAST_ERRORS_MAX - used, "%s%.*s", used ? "; " : "", (int)length,
		 line);
}

static void tell_trouble(struct stdio_command *command, const char *what, bool is_final)
{
	const char *errors[1 + LAUNCH_FALLBACKS_MAX];
	const char *last = command->last_errors[command->fallbacks_run];
	char why[2 * NODE_TROUBLE_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(errors); i++)
		errors[i] = command->last_errors[i];
	if (is_final && command->explain && !command->by_tag)
		command->explain(errors, command->fallbacks_run + 1, why, sizeof(why));
	else
		snprintf(why, sizeof(why), "%s %s%s%s", command->program, what, *last ? ": " : "",
			 last);
	for_each_item(node, command->nodes, command->node_count) {
		if (is_final && (*node)->connection)
			host_table_disconnect(host_table_of(command), (*node)->connection, why);
		else if (is_final && (*node)->state != NODE_LOST)
			host_table_lose(host_table_of(command), *node, why);
		else if ((*node)->state == NODE_EXPECTED)
			host_table_set_trouble(*node, why);
	}
}

static void on_binary_sent(uv_write_t *request, int status _unused_)
{
	free(request);
}

/* Not through a stream, which would make a copy for each command. */
static void send_binary(struct stdio_command *command)
{
	uv_buf_t bytes = uv_buf_init(command->owner->binary, command->owner->binary_size);
	uv_write_t *request = malloc(sizeof(*request));

	command->awaits_binary = false;
	tell_trouble(command, "is still copying hangdx; try a longer --timeout", false);
	if (request &&
	    uv_write(request, (uv_stream_t *)command->binary_pipe, &bytes, 1, on_binary_sent))
		free(request);
}

static size_t on_errors(void *context, const char *bytes, size_t size)
{
	struct stdio_command *command = context;
	const char *end = memchr(bytes, '\n', size);
	size_t length = end ? (size_t)(end - bytes) : size;

	if (!end && size < ERROR_LINE_MAX)
		return 0;
	if (command->awaits_binary &&
	    memmem(bytes, length, LAUNCH_READY_LINE, strlen(LAUNCH_READY_LINE))) {
		send_binary(command);
	} else if (length > 1) {
		remember(command, bytes, length - (bytes[length - 1] == '\r'));
		tell_trouble(command, "is stuck", false);
	}
	return length + (end != NULL);
}

static void close_streams(struct stdio_command *command)
{
	stdio_framing_close(take_ptr(command->framing));
	stream_close(take_ptr(command->errors));
	loop_handle_close(take_ptr(command->binary_pipe));
	command->awaits_binary = false;
}

static int run(struct stdio_command *command, const struct agent_launch *launch);

static bool run_fallback(struct stdio_command *command)
{
	uint32_t next = command->fallbacks_run;

	if (command->by_tag || next == LAUNCH_FALLBACKS_MAX || !command->fallbacks[next])
		return false;
	close_streams(command);
	child_is_running(&command->child); /* reaps it */
	command->fallbacks_run++;
	tell_trouble(command, "has not started hangdx yet; try a longer --timeout", false);
	return !run(command, &(struct agent_launch){ .argv = command->fallbacks[next] });
}

static void on_over(uv_timer_t *timer)
{
	if (!run_fallback(timer->data))
		tell_trouble(timer->data, "has ended", true);
}

static void on_errors_ended(void *context)
{
	struct stdio_command *command = context;

	if (!--command->open_streams)
		uv_timer_start(command->timer, on_over, 0, 0);
}

static void on_lines_ended(void *context)
{
	struct stdio_command *command = context;

	uv_timer_start(command->timer, on_over, --command->open_streams ? LAST_ERRORS_WAIT_MS : 0,
		       0);
}

static int open_binary_pipe(struct stdio_command *command, int input_fd)
{
	_cleanup_(closep) int fd = fcntl(input_fd, F_DUPFD_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	command->binary_pipe = malloc(sizeof(*command->binary_pipe));
	if (!command->binary_pipe)
		return -ENOMEM;
	uv_pipe_init(command->timer->loop, command->binary_pipe, 0);

	int result = uv_pipe_open(command->binary_pipe, fd);
	if (result)
		return result;
	take_fd(&fd);
	command->awaits_binary = true;
	return 0;
}

static int run(struct stdio_command *command, const struct agent_launch *launch)
{
	static const struct stdio_framing_events on_lines = { on_message, on_lines_ended };
	static const struct stream_events on_stream = { on_errors, on_errors_ended };
	int pipes[3][2] = { { -1, -1 }, { -1, -1 }, { -1, -1 } };
	uv_loop_t *loop = command->timer->loop;
	int result = 0;

	for (size_t i = 0; i < ARRAY_SIZE(pipes) && !result; i++)
		result = pipe2(pipes[i], O_CLOEXEC) ? -errno : 0;

	const struct child_options options = {
		.argv = launch->argv,
		.environment = launch->environment,
		.closes_other_fds = launch->is_other_users,
		.has_own_session = launch->is_other_users,
		.fds = { pipes[STDIN_FILENO][0], pipes[STDOUT_FILENO][1], pipes[STDERR_FILENO][1] },
	};

	result = result ?: child_start(&options, &command->child);
	if (!result && command->fallbacks_run)
		result = open_binary_pipe(command, pipes[STDIN_FILENO][1]);
	result = result
			 ?: stdio_framing_create(loop, take_fd(&pipes[STDOUT_FILENO][0]),
						 take_fd(&pipes[STDIN_FILENO][1]), 0, &on_lines,
						 command, &command->framing);
	result = result
			 ?: stream_create(loop, take_fd(&pipes[STDERR_FILENO][0]), -1, &on_stream,
					  command, &command->errors);
	for (size_t i = 0; i < ARRAY_SIZE(pipes); i++) {
		closep(&pipes[i][0]);
		closep(&pipes[i][1]);
	}
	command->open_streams = 2;
	return result;
}

static int keep_fallbacks(struct stdio_command *command, const struct agent_launch *launch)
{
	struct stdio_agents *owner = command->owner;

	for (size_t i = 0; i < LAUNCH_FALLBACKS_MAX && launch->fallbacks[i]; i++) {
		uint32_t count = 0;

		for (char **word = launch->fallbacks[i]; *word; word++)
			arena_push(&owner->arena, command->fallbacks[i], count,
				   (char *)arena_printf(&owner->arena, "%s", *word));
		arena_push(&owner->arena, command->fallbacks[i], count, NULL);
	}
	if (owner->arena.failed)
		return -ENOMEM;
	if (owner->binary || !launch->binary_path)
		return 0;
	return file_read(AT_FDCWD, launch->binary_path, LAUNCH_BINARY_BYTES_MAX, &owner->binary,
			 &owner->binary_size);
}

static int command_init(struct stdio_command *command, struct hub *hub,
			const struct agent_launch *launch, struct error *err)
{
	command->hub = hub;
	command->explain = launch->explain;
	command->nodes = calloc(launch->host_count + 1, sizeof(*command->nodes));
	command->agents = calloc(launch->host_count + 1, sizeof(*command->agents));
	command->timer = loop_timer_create(hub_get_state(hub)->loop, command);
	snprintf(command->program, sizeof(command->program), "%s", text_basename(launch->argv[0]));
	if (!command->nodes || !command->agents || !command->timer)
		return error_set(err, -ENOMEM, "cannot run %s", launch->argv[0]);
	for_each_item(host, launch->hosts, launch->host_count) {
		struct node *node = host_table_expect(host_table_of(command), *host);

		if (node)
			command->nodes[command->node_count++] = node;
	}

	int result = keep_fallbacks(command, launch);
	if (result)
		return error_set(err, result, "cannot read %s", launch->binary_path);
	result = command->node_count ? run(command, launch) : 0;
	if (!result)
		return 0;
	error_set(err, result, "cannot run %s", launch->argv[0]);
	if (result == -EMFILE || result == -EAGAIN)
		error_remedy(err, "for so many hosts, use a coordinator, or raise `ulimit`");
	return result;
}

static void command_deinit(struct stdio_command *command)
{
	bool is_stuck = false;

	for_each_item(node, command->nodes, command->node_count)
		is_stuck |= (*node)->state != NODE_UP;
	/* It is never reaped, so its ID cannot have become another process's. */
	if (is_stuck && command->child.pid)
		kill(command->child.pid, SIGTERM);
	for_each_item(agent, command->agents, HASH_COUNT(command->by_tag))
		host_table_disconnect(host_table_of(command), &agent->connection,
				      "the hub has closed");
	HASH_CLEAR(hh, command->by_tag);
	close_streams(command);
	loop_handle_close(command->timer);
	free(command->agents);
	free(command->nodes);
}

int stdio_agents_create(struct hub *hub, const struct agent_launch *launches, uint32_t count,
			struct error *err, struct stdio_agents **ret)
{
	struct stdio_agents *agents =
		calloc(1, sizeof(*agents) + count * sizeof(struct stdio_command));

	if (!agents)
		return error_set(err, -ENOMEM, "cannot start the agents");
	agents->arena = ARENA_INIT(FALLBACKS_BYTES_MAX);
	loop_raise_descriptor_limit();
	for_each_item(launch, launches, count) {
		struct stdio_command *command = &agents->commands[agents->count++];

		command->owner = agents;

		int result = command_init(command, hub, launch, err);
		if (result) {
			stdio_agents_close(agents);
			return result;
		}
	}
	*ret = agents;
	return 0;
}

void stdio_agents_close(struct stdio_agents *agents)
{
	if (!agents)
		return;
	for_each_item(command, agents->commands, agents->count)
		command_deinit(command);
	arena_deinit(&agents->arena);
	free(agents->binary);
	free(agents);
}
