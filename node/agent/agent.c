// SPDX-License-Identifier: MIT
#include "node/agent/agent.h"
#include "node/process/procfs.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/log.h"
#include "node/agent/capture_session.h"
#include "node/agent/clock_offset.h"
#include "node/agent/watch/watch_client.h"
#include "node/agent/workers/host_scan.h"

#define CAPTURES_MAX 16
#define CAPTURES_OF_USERS_MAX 12 /* further ones are refused: the rest are kept for operators */
#define WAITING_MAX 64		 /* requests for one scan */
#define HOST_SCAN_MAX_NS (30 * NS_PER_S)
#define ANNOUNCE_INTERVAL_NS (10 * NS_PER_S)
#define ANNOUNCE_INTERVAL_MAX_NS (60 * NS_PER_S)
#define HEARTBEAT_FIRST_MS 2000
#define HEARTBEAT_MIN_MS 100
#define HEARTBEAT_MAX_MS 60000
#define BACKOFF_MAX_MS 16000
#define UNANSWERED_MAX 3
#define LEAVE_WAIT_MS 1000

struct running_capture {
	struct agent *agent;
	struct capture_session *session; /* NULL if this entry is free */
	uint32_t request;
	bool is_of_user;
};

/* A host scan whose result goes to every request that came before it was done. */
struct shared_scan {
	struct host_scan *scan;
	uint32_t requests[WAITING_MAX];
	uint32_t request_count;
};

struct agent {
	struct agent_config config;
	struct pool *pool;
	msgpack_sbuffer out;
	uint32_t uid; /* whose processes the hub may see */
	struct clock_offset clock_offset;
	struct clock_steps clock_steps;

	uint64_t processes; /* a hash of the host's, and when that last changed */
	int64_t changed_ns;

	uv_timer_t *heartbeat;
	uint32_t unanswered;
	uint32_t backoff_ms;
	bool welcomed;
	bool refused;
	bool is_leaving;
	uint64_t refused_messages;

	struct shared_scan listing;
	int64_t listed_ns;
	struct shared_scan checking;
	struct running_capture captures[CAPTURES_MAX];
	struct watch_client *watch_client; /* or NULL */
	bool watches_with_probes;
};

static int tell(struct agent *agent, enum message_kind kind, uint32_t request, const void *body)
{
	int result = message_encode_or_fail(kind, request, body, &agent->out);
	int sent = result == -ENOMEM ? 0
				     : agent->config.send(agent->config.context, agent->out.data,
							  agent->out.size);

	return result ?: sent;
}

static void tell_failure(struct agent *agent, uint32_t request, const struct error *err)
{
	struct failure failure = failure_of(err);

	tell(agent, MESSAGE_FAILURE, request, &failure);
}

static void send_hello(struct agent *agent, uint32_t request, const struct hello *with_jobs)
{
	struct hello hello = with_jobs ? *with_jobs : (struct hello){ 0 };

	hello.name = agent->config.name;
	hello.version = HANGDX_VERSION;
	hello.instance = agent->config.instance;
	hello.clock_offset_ns = clock_offset_estimate_ns(&agent->clock_offset);
	hello.has_jobs = with_jobs;
	hello.fails_to_watch = agent->watch_client && watch_client_is_failing(agent->watch_client);
	hello.is_leaving = agent->is_leaving;
	hello.sent_ns = clock_wall_ns();
	clock_steps_add(&agent->clock_steps, hello.sent_ns, clock_monotonic_ns());
	tell(agent, MESSAGE_HELLO, request, &hello);
}

static int join_scan(struct agent *agent, struct shared_scan *shared, enum task_kind kind,
		     uint32_t request, struct error *err)
{
	if (shared->request_count == WAITING_MAX)
		return error_say(err, -EBUSY, "the agent has %d such requests already",
				 WAITING_MAX);
	shared->requests[shared->request_count++] = request;
	if (!host_scan_is_running(shared->scan))
		host_scan_start(shared->scan, &(struct task){ .kind = kind, .uid = agent->uid },
				clock_monotonic_ns() + HOST_SCAN_MAX_NS, false);
	return 0;
}

static bool shows(const struct agent *agent, uint32_t uid)
{
	return agent->uid == ANY_USER || agent->uid == uid;
}

static void on_listed(void *context, const union message_body *result, const struct error *err)
{
	struct agent *agent = context;
	struct hello shown = { .jobs = result ? result->hello.jobs : NULL };

	/* The listing may have begun for another hub, which had the right to see more. */
	for_each_item(found, shown.jobs, result ? result->hello.job_count : 0) {
		if (shows(agent, found->job.uid))
			shown.jobs[shown.job_count++] = *found;
	}
	for_each_item(request, agent->listing.requests, agent->listing.request_count) {
		if (result)
			send_hello(agent, *request, &shown);
		else if (*request)
			tell_failure(agent, *request, err);
	}
	agent->listing.request_count = 0;
	agent->listed_ns = clock_monotonic_ns();
}

static void on_checked(void *context, const union message_body *result, const struct error *err)
{
	struct agent *agent = context;

	for_each_item(request, agent->checking.requests, agent->checking.request_count) {
		if (result)
			tell(agent, MESSAGE_CHECKS, *request, result);
		else
			tell_failure(agent, *request, err);
	}
	agent->checking.request_count = 0;
}

static void announce_jobs(struct agent *agent)
{
	if (agent->config.is_service && !host_scan_is_running(agent->listing.scan))
		join_scan(agent, &agent->listing, TASK_JOBS, 0, NULL);
}

/* A process can become a rank long after its start, so a quiet host is only listed less often. */
static bool is_announcement_due(struct agent *agent)
{
	int64_t now_ns = clock_monotonic_ns(), age_ns = now_ns - agent->listed_ns;

	if (!agent->config.is_service || age_ns < ANNOUNCE_INTERVAL_NS)
		return false;

	uint64_t processes = procfs_hash_processes();

	if (processes != agent->processes)
		agent->changed_ns = now_ns;
	agent->processes = processes;
	return age_ns >= MIN(agent->listed_ns - agent->changed_ns, ANNOUNCE_INTERVAL_MAX_NS);
}

static bool is_capturing(const struct agent *agent)
{
	for_each_item(capture, agent->captures, CAPTURES_MAX) {
		if (capture->session)
			return true;
	}
	return false;
}

static void end_captures(struct agent *agent)
{
	for_each_item(capture, agent->captures, CAPTURES_MAX)
		capture_session_close(take_ptr(capture->session));
}

static void on_heartbeat(uv_timer_t *timer)
{
	struct agent *agent = timer->data;

	if (agent->unanswered++ >= UNANSWERED_MAX) {
		agent->unanswered = 0;
		agent->welcomed = false;
		end_captures(agent);
		/* A coordinator that is taking thousands of calls at once is not helped by more. */
		agent->backoff_ms =
			MIN(2 * agent->backoff_ms ?: HEARTBEAT_FIRST_MS, BACKOFF_MAX_MS);
		uv_timer_start(timer, on_heartbeat,
			       agent->backoff_ms + agent->config.instance % agent->backoff_ms,
			       agent->backoff_ms);
		agent->config.silent(agent->config.context);
		return;
	}
	send_hello(agent, 0, NULL);
	/* During a capture, it would take the worker that has the job's symbols. */
	if (agent->welcomed && !is_capturing(agent) && is_announcement_due(agent))
		announce_jobs(agent);
}

static void take_welcome(struct agent *agent, const struct welcome *welcome)
{
	uint32_t interval_ms = MIN(MAX(welcome->interval_ms, HEARTBEAT_MIN_MS), HEARTBEAT_MAX_MS);
	bool refused = *welcome->refusal;

	if (agent->is_leaving) {
		agent->welcomed &= !refused;
		return;
	}
	if (!welcome->echo_ns) {
		agent->welcomed = false;
		send_hello(agent, 0, NULL);
		return;
	}
	clock_offset_add(&agent->clock_offset, welcome->echo_ns, welcome->hub_ns, clock_wall_ns());
	uv_timer_start(agent->heartbeat, on_heartbeat, interval_ms, interval_ms);
	if (agent->config.is_service && refused && !agent->refused)
		log_line("the coordinator refuses this agent: %s", welcome->refusal);
	if (agent->config.is_service && !refused && !agent->welcomed) {
		log_line("connected to the coordinator as %s", agent->config.name);
		announce_jobs(agent);
	}

	bool was_welcomed = agent->welcomed;

	agent->refused = refused;
	agent->welcomed = !refused;
	if (agent->watch_client && !was_welcomed)
		watch_client_greet(agent->watch_client);
}

static int on_watch_send(void *context, uint32_t uid, enum message_kind kind, const void *body)
{
	struct agent *agent = context;

	if (!agent->welcomed || !shows(agent, uid))
		return -ENOTCONN;
	return tell(agent, kind, 0, body);
}

static int64_t clock_offset_of(void *context)
{
	return clock_offset_estimate_ns(&((struct agent *)context)->clock_offset);
}

static void on_found_job(void *context)
{
	announce_jobs(context);
}

int agent_watch(struct agent *agent, const struct watch_order *order, uint32_t uid,
		const char *spool_folder, struct error *err)
{
	static const struct watch_client_events events = { on_watch_send, clock_offset_of,
							   on_found_job };
	const struct watch_client_config config = { .order = order,
						    .host_name = agent->config.name,
						    .spool_folder = spool_folder,
						    .uid = uid,
						    .logs = agent->config.is_service,
						    .events = &events,
						    .context = agent };

	if (agent->watch_client)
		return 0;
	agent->watches_with_probes = !order->avoids_probes && order->backend != BACKEND_PROC;
	return watch_client_create(agent->pool, &config, err, &agent->watch_client);
}

static int on_session_send(void *context, enum message_kind kind, const void *body)
{
	struct running_capture *capture = context;

	return tell(capture->agent, kind, capture->request, body);
}

static void on_session_ended(void *context)
{
	capture_session_close(take_ptr(((struct running_capture *)context)->session));
}

static struct running_capture *find_capture(struct agent *agent, uint32_t request)
{
	for_each_item(capture, agent->captures, CAPTURES_MAX) {
		if (capture->session && capture->request == request)
			return capture;
	}
	return NULL;
}

static void log_capture(const struct capture_order *order)
{
	char what[SELECTOR_TEXT_SIZE], who[ASKER_TEXT_SIZE];

	log_line("began a capture of %s for %s", selector_text(&order->selector, what),
		 asker_text(order->uid, order->selector.namespaces, who));
}

static int check_order(const struct agent *agent, const struct capture_order *order,
		       struct error *err)
{
	const struct selector *selector = &order->selector;

	if (selector->kind > SELECT_RANK_MAP || !schedule_is_valid(&order->schedule) ||
	    (selector->kind == SELECT_RANK_MAP && !selector->rank_map))
		return error_say(err, -ENOTSUP, "hangdx %s cannot take such a capture",
				 HANGDX_VERSION);
	if (order->uid != ANY_USER && !shows(agent, order->uid)) {
		error_say(err, -EPERM, "this coordinator may see only user %u's processes",
			  agent->uid);
		error_remedy(err, "start the agent with --trust-user %u", agent->uid);
		return -EPERM;
	}
	if (order->may_ptrace && !agent->config.allows_ptrace) {
		error_say(err, -EPERM, "this agent does not allow --ptrace");
		error_remedy(err, "leave out --ptrace, or start the agent with --allow-ptrace");
		return -EPERM;
	}
	if (order->gpu.events && !order->gpu.stays && agent->config.avoids_probes) {
		error_say(err, -EPERM, "this agent does not allow probes");
		error_remedy(err, "start the agent without --no-probes or HANGDX_NO_PROBES");
		return -EPERM;
	}
	return 0;
}

static int start_capture(struct agent *agent, uint32_t request, struct capture_order *order,
			 struct error *err)
{
	static const struct capture_session_events events = { on_session_send, on_session_ended };
	bool is_of_user = order->uid != ANY_USER || *order->selector.namespaces;
	struct running_capture *vacant = NULL;
	uint32_t running = 0, of_users = 0;

	for_each_item(capture, agent->captures, CAPTURES_MAX) {
		vacant = capture->session ? vacant : capture;
		running += capture->session != NULL;
		of_users += capture->session && capture->is_of_user;
	}
	if (!vacant || (is_of_user && of_users >= CAPTURES_OF_USERS_MAX))
		return error_say(err, -EBUSY, "the agent is taking %u captures already", running);
	if (order->uid == ANY_USER)
		order->uid = agent->uid;
	order->omits_job_text |= agent->config.omits_job_text;
	if (order->gpu.stays && !agent->watches_with_probes)
		order->gpu = (struct gpu_request){ 0 };
	*vacant = (struct running_capture){ agent, NULL, request, is_of_user };
	clock_steps_add(&agent->clock_steps, clock_wall_ns(), clock_monotonic_ns());
	if (capture_session_create(
		    agent->pool, order, clock_offset_estimate_ns(&agent->clock_offset),
		    agent->clock_steps.forward_ns, &events, vacant, &vacant->session))
		return error_set(err, -ENOMEM, "the agent cannot start a capture");
	if (agent->config.is_service)
		log_capture(order);
	return 0;
}

static int obey(struct agent *agent, const struct message *message, union message_body *body,
		struct error *err)
{
	struct running_capture *capture = find_capture(agent, message->request);

	switch (message->kind) {
	case MESSAGE_WELCOME:
		take_welcome(agent, &body->welcome);
		return 0;
	case MESSAGE_LIST:
		return join_scan(agent, &agent->listing, TASK_JOBS, message->request, err);
	case MESSAGE_CHECK:
		return join_scan(agent, &agent->checking, TASK_CHECK, message->request, err);
	case MESSAGE_CAPTURE:
		if (capture)
			return 0;
		return check_order(agent, &body->order, err)
			       ?: start_capture(agent, message->request, &body->order, err);
	case MESSAGE_FETCH:
		if (!capture)
			return error_say(err, -ETIMEDOUT, "the agent has ended the capture");
		capture_session_fetch(capture->session, &body->fetch);
		return 0;
	case MESSAGE_CANCEL:
		if (capture)
			on_session_ended(capture);
		return 0;
	case MESSAGE_WATCH:
		/* What a service watches, and which files it reads, is not up to a hub. */
		return agent->config.is_service
			       ? 0
			       : agent_watch(agent, &body->watch, agent->uid, NULL, err);
	case MESSAGE_TIMEOUT_NOTICE:
	case MESSAGE_TIMEOUT_ACK:
		if (agent->watch_client)
			watch_client_receive(agent->watch_client, agent->uid, message->kind, body);
		return 0;
	case MESSAGE_PING:
	case MESSAGE_FAILURE:
		return 0;
	default:
		return error_say(err, -ENOTSUP, "an agent takes no message of kind %u",
				 message->kind);
	}
}

void agent_receive(struct agent *agent, uint32_t uid, const void *bytes, size_t size)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(MESSAGE_DECODED_MAX);
	struct message message = { 0 };
	struct error err = { 0 };
	union message_body body;

	if (uid != agent->uid)
		end_captures(agent);
	agent->uid = uid;
	agent->unanswered = agent->backoff_ms = 0;
	if (message_open(bytes, size, &err, &message) ||
	    message_decode(&message, &arena, &err, &body)) {
		if (log_count(&agent->refused_messages) && agent->config.is_service)
			log_line("refused a message (%" PRIu64 " so far): %s",
				 agent->refused_messages, err.message);
	} else if (!obey(agent, &message, &body, &err)) {
		return;
	}
	if (message.request && message.kind != MESSAGE_FAILURE)
		tell_failure(agent, message.request, &err);
}

bool agent_is_watching(const struct agent *agent)
{
	return agent->watch_client;
}

void agent_greet(struct agent *agent)
{
	send_hello(agent, 0, NULL);
}

static void on_leave_overdue(uv_timer_t *timer)
{
	((struct agent *)timer->data)->welcomed = false;
}

void agent_leave(struct agent *agent)
{
	uv_loop_t *loop = agent->heartbeat->loop;

	agent->is_leaving = true;
	send_hello(agent, 0, NULL);
	uv_update_time(loop);
	uv_timer_start(agent->heartbeat, on_leave_overdue, LEAVE_WAIT_MS, 0);
	while (agent->welcomed)
		uv_run(loop, UV_RUN_ONCE);
}

int agent_create(struct pool *pool, const struct agent_config *config, struct agent **ret)
{
	struct agent *agent = calloc(1, sizeof(*agent));

	if (!agent)
		return -ENOMEM;
	agent->config = *config;
	agent->pool = pool;
	agent->heartbeat = loop_timer_create(pool_loop(pool), agent);
	if (!agent->heartbeat || host_scan_create(pool, on_listed, agent, &agent->listing.scan) ||
	    host_scan_create(pool, on_checked, agent, &agent->checking.scan)) {
		agent_close(agent);
		return -ENOMEM;
	}
	uv_timer_start(agent->heartbeat, on_heartbeat, HEARTBEAT_FIRST_MS, HEARTBEAT_FIRST_MS);
	*ret = agent;
	return 0;
}

void agent_close(struct agent *agent)
{
	if (!agent)
		return;
	end_captures(agent);
	watch_client_close(agent->watch_client);
	host_scan_close(agent->listing.scan);
	host_scan_close(agent->checking.scan);
	loop_handle_close(agent->heartbeat);
	msgpack_sbuffer_destroy(&agent->out);
	free(agent);
}
