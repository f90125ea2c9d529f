// SPDX-License-Identifier: MIT
#include "coordinator/cli/send_query.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/detached.h"
#include "base/text.h"
#include "coordinator/analysis/analysis.h"
#include "coordinator/cli/options.h"
#include "coordinator/cli/private_agent.h"
#include "coordinator/hub/transport/query_client.h"
#include "coordinator/hub/transport/stdio_agents.h"
#include "coordinator/report/report.h"
#include "coordinator/via/srun.h"
#include "protocol/dialer.h"

#define TIMEOUT_STEP_NS (100 * NS_PER_MS)
#define TIMEOUT_MIN_NS (100 * NS_PER_MS)
#define PROGRESS_FIRST_MS 400
#define PROGRESS_INTERVAL_MS 100
#define ERASE_LINE "\r\033[K"

struct asking {
	uv_loop_t loop;
	struct query query;
	int64_t began_ns; /* of the command */
	struct query_result *answer;

	struct query_client *client;
	struct hub *hub;
	struct hub_request *request;
	struct stdio_agents *agents;
	struct private_agent agent;

	uv_timer_t *progress_timer;
	bool has_drawn;
};

int route_check(const char *command, struct route *route)
{
	bool names_coordinator = route->coordinator &&
				 !option_is_from_variable(route->coordinator, "HANGDX_COORDINATOR");
	bool names_via = route->via.via && !option_is_from_variable(route->via.via, "HANGDX_VIA");
	struct error err = { 0 };

	if (names_coordinator + names_via + route->is_local > 1)
		return flags_refuse(command, "give only one of --coordinator, --via and --local");
	if (names_via || route->is_local)
		route->coordinator = NULL;
	if (route->coordinator || route->is_local)
		route->via.via = NULL;
	if (route->host && !route->coordinator && !route->via.via)
		return flags_refuse(command, "--host needs --coordinator or --via");
	return via_check(&route->via, &err) ? flags_refuse(command, "%s", err.message) : 0;
}

static void draw_progress(uv_timer_t *timer)
{
	struct asking *asking = timer->data;
	struct progress now = asking->client ? query_client_progress(asking->client)
					     : hub_progress(asking->request);

	fprintf(stderr, ERASE_LINE "%u of %u hosts", now.hosts_answered, now.hosts_asked);
	if (now.world_size)
		fprintf(stderr, ", %u of %u ranks", now.ranks_seen, now.world_size);
	if (now.round_count > 1)
		fprintf(stderr, ", %u of %u rounds", now.rounds_done, now.round_count);
	asking->has_drawn = true;
}

static int on_text(void *context, const struct verdict_text *text, struct error *err)
{
	struct asking *asking = context;

	loop_handle_close(take_ptr(asking->progress_timer));
	if (asking->has_drawn)
		fputs(ERASE_LINE, stderr);
	asking->has_drawn = false;
	return report_print_text(text, err);
}

static void on_answered(void *context, struct query_result *answer)
{
	struct asking *asking = context;

	*asking->answer = *answer;
	asking->request = NULL;
	loop_handle_close(take_ptr(asking->progress_timer));
	uv_stop(&asking->loop);
}

/* What the steps so far have taken comes off the timeout of those that follow. */
static void use_up_time(struct asking *asking)
{
	int64_t used_ns =
		(clock_monotonic_ns() - asking->began_ns) / TIMEOUT_STEP_NS * TIMEOUT_STEP_NS;

	asking->query.timeout_ns = MAX(asking->query.timeout_ns - used_ns, TIMEOUT_MIN_NS);
	asking->began_ns += used_ns;
}

static int start_client(struct asking *asking, struct route *route, struct error *err)
{
	char path[PATH_MAX];

	if (!socket_is_ipc(route->coordinator) &&
	    detached_check_file(dialer_key_path(route->key_path, path),
				clock_monotonic_ns() + asking->query.timeout_ns, err))
		return err->code;
	use_up_time(asking);
	return query_client_create(&asking->loop, route->coordinator, route->key_path,
				   &asking->query, on_answered, on_text, asking, err,
				   &asking->client);
}

static int start_hub(struct asking *asking, struct route *route, struct error *err)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(ANSWER_BYTES_MAX);
	struct selector *selector = &asking->query.selector;
	struct agent_launch *launches;
	uint32_t count;
	int result;

	if (hub_create(&asking->loop, false, &asking->hub))
		return error_set(err, -ENOMEM, "cannot start the hub");
	if (route->via.via) {
		route->via.job = selector->job;
		route->via.timeout_ns = asking->query.timeout_ns;
		result = via_plan(&route->via, &arena, err, &launches, &count)
				 ?: stdio_agents_create(asking->hub, launches, count, err,
							&asking->agents);
		selector->job = route->via.job;
	} else {
		result = private_agent_join(&asking->agent, asking->hub, err);
	}
	use_up_time(asking);
	return result
		       ?: hub_ask(asking->hub, &asking->query, ANY_USER, on_answered, asking, err,
				  &asking->request);
}

static void wait_for_answer(struct asking *asking)
{
	if (isatty(STDERR_FILENO) && !text_equal(getenv("TERM") ?: "dumb", "dumb"))
		asking->progress_timer = loop_timer_create(&asking->loop, asking);
	if (asking->progress_timer)
		uv_timer_start(asking->progress_timer, draw_progress, PROGRESS_FIRST_MS,
			       PROGRESS_INTERVAL_MS);
	uv_run(&asking->loop, UV_RUN_DEFAULT);
	if (asking->has_drawn)
		fputs(ERASE_LINE, stderr);
}

/* A process ID that goes to the coordinator with no host is one of this host. */
static bool needs_own_host(const struct route *route, const struct selector *selector)
{
	return route->coordinator && !route->host && selector->kind != SELECT_JOB;
}

static int ask(struct route *route, const struct query *query, int64_t began_ns,
	       struct query_result *ret)
{
	struct asking asking = {
		.query = *query, .began_ns = began_ns, .answer = ret, .agent = PRIVATE_AGENT_INIT
	};
	bool is_private = !route->coordinator && !route->via.via;
	char own_name[HOST_NAME_BYTES_MAX + 1];
	struct error *err = &ret->error;

	asking.query.timeout_ns = MAX(query->timeout_ns, TIMEOUT_MIN_NS);
	use_up_time(&asking);
	asking.query.selector.host_name = needs_own_host(route, &query->selector)
						  ? message_own_host_name(own_name)
						  : route->host;
	asking.query.selector.namespaces = via_namespace_limit(&route->via);
	if ((is_private && private_agent_fork(&asking.agent, err)) ||
	    loop_init(&asking.loop, err)) {
		private_agent_deinit(&asking.agent);
		return err->code;
	}
	if (!(route->coordinator ? start_client : start_hub)(&asking, route, err))
		wait_for_answer(&asking);
	via_explain(&route->via, err);
	query_client_close(asking.client);
	stdio_agents_close(asking.agents);
	private_agent_deinit(&asking.agent);
	hub_close(asking.hub);
	loop_deinit(&asking.loop);

	if (ret->capture && query->duration_ns && !ret->verdict && !err->code &&
	    analysis_judge(ret->capture, &ret->verdict))
		error_set(err, -ENOMEM, "cannot judge the capture");
	return err->code;
}

int send_query(struct route *route, const struct query *query, struct query_result *ret)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(ANSWER_BYTES_MAX);
	struct query for_step = *query;
	int64_t began_ns = clock_monotonic_ns();

	*ret = QUERY_RESULT_INIT;
	if (query->selector.kind != SELECT_LAUNCHER || route->host ||
	    !srun_has_pid(query->selector.pid))
		return ask(route, query, began_ns, ret);
	if (!route->coordinator && !route->is_local && !route->via.via)
		route->via.via = "slurm";
	for_step.selector = (struct selector){ .kind = SELECT_JOB };
	return srun_find_step(query->selector.pid, query->timeout_ns, &arena, &ret->error,
			      &for_step.selector.job)
		       ?: ask(route, &for_step, began_ns, ret);
}
