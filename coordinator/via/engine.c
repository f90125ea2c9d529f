// SPDX-License-Identifier: MIT
#include "coordinator/via/engine.h"

#include "base/child.h"
#include "base/clock.h"
#include "base/text.h"

/* kubectl describes a pod in 10 to 50 KB. A longer answer fails the command. */
#define ANSWER_BYTES_MAX (128 << 20)
#define DEFAULT_TIMEOUT_NS (10 * NS_PER_S)

void engine_add_all(struct plan *plan, struct command_line *line, const char *const *arguments,
		    size_t count)
{
	for_each_item(argument, arguments, count)
		if (*argument)
			arena_push(plan->arena, line->argv, line->count, (char *)*argument);
}

void engine_add_user_arguments(struct plan *plan, struct command_line *line)
{
	engine_add_all(plan, line, plan->options->arguments.items, plan->options->arguments.count);
}

const char *engine_flag(struct plan *plan, const char *flag, const char *value)
{
	return value ? arena_printf(plan->arena, "%s=%s", flag, value) : NULL;
}

static int finish(struct plan *plan, struct command_line *line)
{
	arena_push(plan->arena, line->argv, line->count, NULL);
	return plan->arena->failed ? error_set(plan->err, -ENOMEM, "cannot plan --via") : 0;
}

int engine_launch(struct plan *plan, struct command_line *line, const char **hosts, uint32_t count)
{
	if (plan->launch_count == ENGINE_LAUNCHES_MAX) {
		error_say(plan->err, -E2BIG, "--via %s reaches at most %d hosts",
			  plan->options->via, ENGINE_LAUNCHES_MAX);
		error_remedy(plan->err, "run `hangdx agent` on each host, and use --coordinator");
		return -E2BIG;
	}

	struct agent_launch *launch = arena_append(plan->arena, plan->launches, plan->launch_count);
	int result = finish(plan, line);

	if (launch)
		*launch = (struct agent_launch){ .argv = line->argv,
						 .environment = line->environment,
						 .is_other_users = line->is_other_users,
						 .hosts = hosts,
						 .host_count = count };
	return result;
}

int engine_remote_path(struct plan *plan, const char **ret)
{
	_cleanup_(freep) char *own = realpath("/proc/self/exe", NULL);
	const char *path = plan->options->remote_path ?: own;

	if (!path || !text_is_plain(path, strlen(path))) {
		error_say(plan->err, -ENOENT, "cannot tell where hangdx is on the other hosts");
		error_remedy(plan->err, "say with --remote-path");
		return -ENOENT;
	}
	*ret = arena_printf(plan->arena, "%s", path);
	return 0;
}

static int quote_failure(struct plan *plan, const char *program, char *errors)
{
	const char *last = "it gave no reason";

	for (char *line; (line = strsep(&errors, "\r\n"));)
		if (*line)
			last = line;
	return error_say(plan->err, -EIO, "%s failed: %s", program, last);
}

int engine_ask(struct plan *plan, struct command_line *line, char **ret)
{
	_cleanup_(child_output_deinit) struct child_output output = { 0 };
	int result = finish(plan, line);

	if (result)
		return result;

	const char *program = line->argv[0];
	const struct child_options options = {
		.argv = line->argv,
		.environment = line->environment,
		.fds = { -1 },
		.timeout_ns = plan->began_ns + (plan->options->timeout_ns ?: DEFAULT_TIMEOUT_NS) -
			      clock_monotonic_ns(),
	};

	result = child_run(options, ANSWER_BYTES_MAX, &output);
	if (result == -EFBIG)
		return error_set(plan->err, result, "cannot read the answer of %s", program);
	if (result == -ETIMEDOUT) {
		error_say(plan->err, result, "%s did not answer in time", program);
		error_remedy(plan->err, "raise --timeout, or use --via ssh");
		return result;
	}
	if (result) {
		error_set(plan->err, result, "cannot run %s", program);
		error_remedy(plan->err, "--via %s needs it on the PATH", plan->options->via);
		return error_code(result);
	}
	if (output.status)
		return quote_failure(plan, program, output.errors);
	*ret = take_ptr(output.text);
	return 0;
}
