// SPDX-License-Identifier: MIT
#include "coordinator/hub/hub.h"

#include <sys/param.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/text.h"
#include "coordinator/hub/requests/host_poll.h"
#include "coordinator/hub/requests/targets.h"

#define TICK_NS NS_PER_S
#define TIME_STEP_NS (250 * NS_PER_MS)
#define START_PERCENT 60       /* of the timeout, for the agents of --via to start */
#define FIRST_START_PERCENT 90 /* while none has */
#define WAIT_STEP_MS 100
#define SETTLE_NS (5 * NS_PER_S)      /* after a restart, for the agents to dial in again */
#define REFRESH_MAX_NS (3 * NS_PER_S) /* of the jobs, before a capture */

struct hub {
	struct hub_state hub_state;
	struct hub_request *requests;
	uv_timer_t *timer;
	int64_t started_ns;
	int64_t ticked_ns;
	const struct hub_observer *observer;
	void *observer_context;
};

/*
 * A request first waits for the agents that are being started. A capture then finds its job among
 * those that were announced, polls the hosts if that is not enough, and then asks the job's hosts
 * for samples.
 */
struct hub_request {
	struct hub *hub;
	struct arena arena;
	struct query query;
	uint32_t uid;
	hub_callback callback;
	void *context;
	int64_t started_ns;

	uv_timer_t *timer; /* active while it waits */
	struct host_poll *host_poll;
	struct capture_request *capture_request;
	struct history_query *history_query;
	void (*cancel_history_query)(struct history_query *query); /* the observer may go first */
	bool refreshed;
	const char *job_name; /* once it has been found in the job table */
	struct query_result answer;

	struct hub_request *prev;
	struct hub_request *next;
};

void hub_cancel(struct hub_request *request)
{
	if (!request)
		return;
	DL_DELETE(request->hub->requests, request);
	loop_handle_close(request->timer);
	host_poll_close(request->host_poll);
	capture_request_close(request->capture_request);
	if (request->history_query)
		request->cancel_history_query(request->history_query);
	query_result_deinit(&request->answer);
	arena_deinit(&request->arena);
	free(request);
}

static void finish(struct hub_request *request)
{
	struct query_result answer = request->answer;
	hub_callback callback = request->callback;
	void *context = request->context;
	/* Closing it sends a message to each host, and the answer must not queue behind those. */
	struct capture_request *ended = take_ptr(request->capture_request);

	request->answer = QUERY_RESULT_INIT;
	hub_cancel(request);
	callback(context, &answer);
	capture_request_close(ended);
}

static void list_jobs(struct hub_request *request)
{
	_cleanup_(job_table_deinit) struct job_table job_table;
	struct query_result *answer = &request->answer;
	struct listing *listing = &answer->listing, found = { 0 };
	uint32_t troubled = 0;

	if (job_table_init(&job_table, &request->hub->hub_state.host_table, request->uid,
			   request->query.selector.namespaces, &answer->error))
		return;
	for_each_item(node, listing->nodes, listing->node_count) {
		if (*node->trouble)
			listing->nodes[troubled++] = *node;
	}
	found = (struct listing){ .nodes = listing->nodes, .node_count = troubled };
	for_each_item(job, job_table.jobs, job_table.job_count)
		arena_push(&job_table.arena, found.jobs, found.job_count, job->listed);
	if (job_table.arena.failed || codec_copy(&listing_codec, &found, &answer->arena, listing))
		error_set(&answer->error, -ENOMEM, "cannot list the jobs");
}

static void advance(struct hub_request *request);

static void on_polled(void *context)
{
	struct hub_request *request = context;
	struct listing *listing = &request->answer.listing;

	host_poll_close(take_ptr(request->host_poll));
	if (request->query.kind == QUERY_CAPTURE) {
		request->refreshed = true;
		advance(request);
		return;
	}
	if (request->query.kind == QUERY_JOBS)
		list_jobs(request);
	listing->refused_messages = request->hub->hub_state.refused_messages;
	listing->refused_connections = request->hub->hub_state.refused_connections;
	finish(request);
}

static int start_host_poll(struct hub_request *request, enum message_kind question,
			   int64_t timeout_ns)
{
	struct hub_state *hub_state = &request->hub->hub_state;
	const char *host = request->query.selector.host_name;
	struct error *err = &request->answer.error;
	struct node *only = NULL;

	if (*host && targets_find_host(&hub_state->host_table, host, err, &only))
		return err->code;
	if (host_poll_create(hub_state, question, only, timeout_ns, &request->answer, on_polled,
			     request, &request->host_poll))
		return error_set(err, -ENOMEM, "cannot ask the agents");
	return 0;
}

/* The steps of a request share its timeout. None takes so much that the next has no chance. */
static int64_t time_left_ns(const struct hub_request *request)
{
	int64_t used_ns =
		(clock_monotonic_ns() - request->started_ns) / TIME_STEP_NS * TIME_STEP_NS;

	return MAX(request->query.timeout_ns - used_ns, request->query.timeout_ns / 10);
}

static bool has_used_percent(const struct hub_request *request, int percent)
{
	return clock_monotonic_ns() - request->started_ns >=
	       request->query.timeout_ns / 100 * percent;
}

/* A sick host that has nothing to do with the job must not hold its capture up. */
static int64_t refresh_timeout_ns(const struct hub_request *request)
{
	int64_t timeout_ns = time_left_ns(request) / 2;

	return request->hub->hub_state.host_table.is_service ? MIN(timeout_ns, REFRESH_MAX_NS)
							     : timeout_ns;
}

static void on_captured(void *context)
{
	struct hub_request *request = context;

	/* The announcements were stale: the job has ended or moved. */
	if (request->answer.error.code == -ENOENT && request->job_name && !request->refreshed) {
		capture_request_close(take_ptr(request->capture_request));
		request->answer.error.code = 0;
		if (!start_host_poll(request, MESSAGE_LIST, refresh_timeout_ns(request)))
			return;
	}
	finish(request);
}

static int start_capture_request(struct hub_request *request, struct capture_plan *plan)
{
	const struct hub *hub = request->hub;

	plan->query.timeout_ns = time_left_ns(request);
	if (hub->observer)
		hub->observer->fill_patience(hub->observer_context, &plan->job,
					     &plan->query.patience);

	int result = capture_request_create(&request->hub->hub_state, plan, &request->answer,
					    on_captured, request, &request->capture_request);

	return result ? error_set(&request->answer.error, result, "cannot start the capture") : 0;
}

static void on_wait_step(uv_timer_t *timer)
{
	advance(timer->data);
}

static int wait_a_while(struct hub_request *request)
{
	return uv_timer_start(request->timer, on_wait_step, WAIT_STEP_MS, 0);
}

static bool is_settling(const struct hub_request *request)
{
	return request->hub->hub_state.host_table.is_service && !has_used_percent(request, 50) &&
	       clock_monotonic_ns() - request->hub->started_ns < SETTLE_NS;
}

static bool awaits_agents(const struct hub_request *request)
{
	const struct host_table *host_table = &request->hub->hub_state.host_table;
	bool has_any = false;

	if (!host_table->expected_count)
		return false;
	for_each_node(node, host_table) has_any |= node->state == NODE_UP;
	return !has_used_percent(request, has_any ? START_PERCENT : FIRST_START_PERCENT);
}

/* If no host answers, the reason for that says more than that the job was not found. */
static int explain_no_job(struct hub_request *request, const struct error *err)
{
	const struct node *node = request->hub->hub_state.host_table.nodes;
	struct error *ret = &request->answer.error;

	for (const struct node *other = node; other; other = other->hh.next) {
		if (other->state == NODE_UP) {
			*ret = *err;
			return ret->code;
		}
	}
	if (node)
		return error_say(ret, -EHOSTUNREACH, "no host answers; %s: %s", node->name,
				 node->trouble);
	error_say(ret, -EHOSTUNREACH, "no agent is connected to the coordinator");
	error_remedy(ret, "start `hangdx agent` on the job's hosts");
	return ret->code;
}

static int capture_job(struct hub_request *request, struct capture_plan *plan)
{
	_cleanup_(job_table_deinit) struct job_table job_table;
	const struct host_table *host_table = &request->hub->hub_state.host_table;
	const char *wanted = request->query.selector.job;
	const struct cluster_job *job = NULL;
	struct error err = { 0 };

	if (job_table_init(&job_table, host_table, request->uid, request->query.selector.namespaces,
			   &request->answer.error))
		return -ENOMEM;
	job_table_pick(&job_table, wanted, &err, &job);
	if (!request->refreshed && !(job && *wanted && cluster_job_is_whole(job)))
		return is_settling(request) ? wait_a_while(request)
					    : start_host_poll(request, MESSAGE_LIST,
							      refresh_timeout_ns(request));
	if (!job)
		return explain_no_job(request, &err);
	request->job_name = arena_printf(&request->arena, "%s", job->listed.found.job.name);
	return targets_of_job(host_table, job, &job_table.arena, &request->answer.error, plan)
		       ?: start_capture_request(request, plan);
}

static int start_capture(struct hub_request *request)
{
	const struct host_table *host_table = &request->hub->hub_state.host_table;
	const struct selector *selector = &request->query.selector;
	struct capture_plan plan = { .query = request->query, .uid = request->uid };
	bool has_one_host = !host_table->is_service && HASH_COUNT(host_table->nodes) == 1;
	bool is_mapped = selector->kind == SELECT_RANK_MAP;

	if (selector->kind == SELECT_JOB && !has_one_host && !*selector->host_name)
		return capture_job(request, &plan);
	if (is_settling(request) &&
	    (is_mapped || !host_table_find(host_table, selector->host_name)))
		return wait_a_while(request);
	return (is_mapped ? targets_of_rank_map : targets_of_host)(host_table, &request->arena,
								   &request->answer.error, &plan)
		       ?: targets_check_namespaces(&plan, &request->arena, &request->answer.error)
		       ?: start_capture_request(request, &plan);
}

static void on_history_query(void *context, struct query_result *answer)
{
	struct hub_request *request = context;

	request->history_query = NULL;
	request->answer = *answer;
	finish(request);
}

static void on_history_overdue(uv_timer_t *timer)
{
	struct hub_request *request = timer->data;

	error_say(&request->answer.error, -ETIMEDOUT, "the coordinator's history does not answer");
	error_remedy(&request->answer.error, "check the disk of its --state-dir");
	finish(request);
}

static void query_history(struct hub_request *request)
{
	struct hub *hub = request->hub;

	if (!hub->observer) {
		error_say(&request->answer.error, -ENOTSUP, "no history is kept here");
		finish(request);
		return;
	}
	request->cancel_history_query = hub->observer->cancel;
	request->history_query = hub->observer->query(hub->observer_context, &request->query,
						      request->uid, on_history_query, request);
	uv_timer_start(request->timer, on_history_overdue,
		       request->history_query ? request->query.timeout_ns / NS_PER_MS : 0, 0);
}

static void advance(struct hub_request *request)
{
	static const enum message_kind questions[] = {
		[QUERY_NODES] = MESSAGE_PING,
		[QUERY_JOBS] = MESSAGE_LIST,
		[QUERY_DOCTOR] = MESSAGE_CHECK,
	};
	struct host_table *host_table = &request->hub->hub_state.host_table;
	const struct query *query = &request->query;

	if (query->kind == QUERY_HISTORY || query->kind == QUERY_STORED) {
		query_history(request);
		return;
	}
	if (query->kind == QUERY_FORGET) {
		if (request->uid != ANY_USER || *query->selector.namespaces)
			error_say(&request->answer.error, -EPERM,
				  "only an operator can forget a host");
		else
			host_table_forget(host_table, query->selector.host_name,
					  &request->answer.error);
		finish(request);
		return;
	}
	if (awaits_agents(request)) {
		wait_a_while(request);
		return;
	}
	for (struct node *node = host_table->nodes; node && host_table->expected_count;
	     node = node->hh.next) {
		if (node->state == NODE_EXPECTED)
			host_table_lose(host_table, node, node->trouble);
	}
	if (query->kind == QUERY_CAPTURE
		    ? start_capture(request)
		    : start_host_poll(request, questions[query->kind], time_left_ns(request)))
		finish(request);
}

int hub_ask(struct hub *hub, const struct query *query, uint32_t uid, hub_callback callback,
	    void *context, struct error *err, struct hub_request **ret)
{
	const struct schedule longest = { .duration_ns = query->duration_ns,
					  .interval_ns = MAX(query->duration_ns, NS_PER_S),
					  .timeout_ns = query->timeout_ns };

	if (query->kind > QUERY_FORGET || query->selector.kind > SELECT_RANK_MAP ||
	    !schedule_is_valid(&longest))
		return error_say(err, -EINVAL, "hangdx %s does not know such a query",
				 HANGDX_VERSION);

	struct hub_request *request = malloc(sizeof(*request));
	if (!request)
		return error_set(err, -ENOMEM, "cannot ask the agents");
	*request = (struct hub_request){ .hub = hub,
					 .arena = ARENA_INIT(MESSAGE_DECODED_MAX),
					 .uid = uid,
					 .callback = callback,
					 .context = context,
					 .started_ns = clock_monotonic_ns(),
					 .timer = loop_timer_create(hub->hub_state.loop, request),
					 .answer = QUERY_RESULT_INIT };
	DL_APPEND(hub->requests, request);
	if (!request->timer ||
	    codec_copy(&hub_query_codec, query, &request->arena, &request->query)) {
		hub_cancel(request);
		return error_set(err, -ENOMEM, "cannot ask the agents");
	}
	uv_timer_start(request->timer, on_wait_step, 0, 0);
	*ret = request;
	return 0;
}

struct progress hub_progress(const struct hub_request *request)
{
	const struct host_table *host_table = &request->hub->hub_state.host_table;

	if (request->capture_request)
		return *capture_request_progress(request->capture_request);
	if (request->host_poll)
		return host_poll_progress(request->host_poll);
	return (struct progress){ .hosts_asked = HASH_COUNT(host_table->nodes),
				  .hosts_answered = HASH_COUNT(host_table->nodes) -
						    host_table->expected_count };
}

bool hub_will_answer(const struct hub_request *request, const struct query *query, uint32_t uid)
{
	struct query same_words = *query;

	if (uid != request->uid)
		return false;
	same_words.selector.job = request->query.selector.job;
	same_words.timeout_ns = MIN(query->timeout_ns, request->query.timeout_ns);
	if (!codec_equal(&hub_query_codec, &same_words, &request->query))
		return false;
	if (text_equal(query->selector.job, request->query.selector.job))
		return true;

	_cleanup_(job_table_deinit) struct job_table job_table = { 0 };
	const struct cluster_job *job;

	return request->job_name &&
	       !job_table_init(&job_table, &request->hub->hub_state.host_table, uid,
			       query->selector.namespaces, NULL) &&
	       !job_table_pick(&job_table, query->selector.job, NULL, &job) &&
	       text_equal(job->listed.found.job.name, request->job_name);
}

static int take_hello(struct hub *hub, struct agent_connection *connection,
		      const struct message *message, struct error *err)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(MESSAGE_DECODED_MAX);
	struct host_table *host_table = &hub->hub_state.host_table;
	bool was_expecting = host_table->expected_count;
	struct hub_request *request;
	union message_body body;
	int result = message_decode(message, &arena, err, &body);

	if (result)
		return result;
	result = host_table_hello(host_table, connection, &body.hello, message->version, err);
	DL_FOREACH(hub->requests, request)
	{
		if (was_expecting && !host_table->expected_count && !request->history_query)
			uv_timer_start(request->timer, on_wait_step, 0, 0);
	}
	return result;
}

/* A failure tells why something that nobody had asked for, such as an alarm, has not come. */
static void refuse_unasked(struct hub_state *hub_state, const char *from,
			   const struct message *message)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(MESSAGE_DECODED_MAX);
	union message_body body;
	bool says_why =
		message->kind == MESSAGE_FAILURE && !message_decode(message, &arena, NULL, &body);

	hub_state_refuse(hub_state, from,
			 says_why ? body.failure.message : "it answers no request");
}

void hub_receive(struct hub *hub, struct agent_connection *connection,
		 const struct message *message)
{
	struct hub_state *hub_state = &hub->hub_state;
	struct error err;
	int result =
		message->kind == MESSAGE_HELLO ? take_hello(hub, connection, message, &err) : 0;
	const char *from = connection->node ? connection->node->name : "an agent";

	if (result)
		hub_state_refuse(hub_state, from, err.message);
	if (result && result != -E2BIG) /* a list of jobs that was cut is still an answer */
		return;
	if (connection->node &&
	    (message->kind == MESSAGE_ALARM || message->kind == MESSAGE_TIMEOUT_CAPTURE)) {
		if (hub->observer &&
		    hub->observer->told(hub->observer_context, connection->node, message, &err))
			hub_state_refuse(hub_state, from, err.message);
		return;
	}
	if (message->kind != MESSAGE_HELLO && (!connection->node || !message->request)) {
		refuse_unasked(hub_state, from, message);
		return;
	}
	if (!connection->node || !message->request)
		return;
	connection->node->heard_ns = clock_monotonic_ns();
	hub_state_deliver(hub_state, connection->node, message);
}

static void on_tick(uv_timer_t *timer)
{
	struct hub *hub = timer->data;
	int64_t now_ns = clock_monotonic_ns(), late_ns = now_ns - hub->ticked_ns - TICK_NS;

	hub->ticked_ns = now_ns;
	host_table_tick(&hub->hub_state.host_table, MAX(late_ns, 0));
}

void hub_observe(struct hub *hub, const struct hub_observer *observer, void *context)
{
	hub->observer = observer;
	hub->observer_context = context;
}

struct hub_state *hub_get_state(struct hub *hub)
{
	return &hub->hub_state;
}

int hub_create(uv_loop_t *loop, bool is_service, struct hub **ret)
{
	_cleanup_(freep) struct hub *hub = calloc(1, sizeof(*hub));

	if (!hub || !(hub->timer = loop_timer_create(loop, hub)))
		return -ENOMEM;
	hub->hub_state.loop = loop;
	hub->hub_state.host_table.is_service = is_service;
	/* So that replies to the coordinator that ran before are not taken for ours. */
	hub->hub_state.last_id = clock_wall_ns() / NS_PER_US;
	hub->started_ns = hub->ticked_ns = clock_monotonic_ns();
	uv_timer_start(hub->timer, on_tick, TICK_NS / NS_PER_MS, TICK_NS / NS_PER_MS);
	*ret = take_ptr(hub);
	return 0;
}

void hub_close(struct hub *hub)
{
	if (!hub)
		return;
	loop_handle_close(hub->timer);
	host_table_deinit(&hub->hub_state.host_table);
	free(hub);
}
