// SPDX-License-Identifier: MIT
#include "coordinator/hub/transport/query_server.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "coordinator/report/report.h"
#include "protocol/capture_file.h"

#define ASKERS_MAX 256
#define ASKERS_OF_USERS_MAX 224 /* further ones are refused: the rest are kept for operators */
#define ASKERS_PER_USER_MAX 32
#define QUERIES_MAX 32
#define QUERIES_OF_USERS_MAX 24
#define QUERIES_PER_USER_MAX 4
#define ZONE_SIZE 16
#define TICK_MS 200
#define UNREAD_MAX_NS (60 * NS_PER_S)

/* One request to the hub, and then its answer. */
struct shared_query {
	struct query_server *server;
	struct hub_request *request; /* NULL once it has been answered */
	uint64_t holder;
	char holder_text[ASKER_TEXT_SIZE];
	uint32_t asker_count; /* 0 if this entry is free */
	msgpack_sbuffer bytes;
	int64_t asked_ns;
	int64_t answered_ns;
};

struct asker {
	struct peer *peer; /* NULL if this entry is free */
	struct shared_query *shared;
	uint32_t request;
	size_t sent;
	struct text_request text; /* without its zone */
	char zone[ZONE_SIZE];
	bool has_job_text;
};

struct query_server {
	struct hub *hub;
	uv_timer_t *timer;
	struct shared_query queries[QUERIES_MAX];
	struct asker askers[ASKERS_MAX];
};

/* The same for all who may see the same: a user's ID, ANY_USER, or a hash of namespaces. */
static uint64_t holder_of(const struct rights *rights)
{
	return rights->namespaces ? hash_text(0, rights->namespaces) | 1ULL << 63 : rights->uid;
}

static void drop_asker(struct asker *asker)
{
	struct shared_query *shared = asker->shared;

	*asker = (struct asker){ 0 };
	if (--shared->asker_count)
		return;
	hub_cancel(shared->request);
	msgpack_sbuffer_destroy(&shared->bytes);
	*shared = (struct shared_query){ 0 };
}

static void send_parts(struct asker *asker)
{
	const struct shared_query *shared = asker->shared;
	struct part part = { 0 };
	int result = 0;

	while (!result && !part.is_last) {
		part.bytes = (uint8_t *)shared->bytes.data + asker->sent;
		part.size = MIN(shared->bytes.size - asker->sent, MESSAGE_PART_BYTES);
		part.is_last = asker->sent + part.size == shared->bytes.size;
		result = listener_send(asker->peer, MESSAGE_PART, asker->request, &part);
		asker->sent += result ? 0 : part.size;
	}
	if (result != -EAGAIN || clock_monotonic_ns() - shared->answered_ns > UNREAD_MAX_NS)
		drop_asker(asker);
}

static void send_progress(struct asker *asker)
{
	struct progress progress = hub_progress(asker->shared->request);

	if (listener_send(asker->peer, MESSAGE_PROGRESS, asker->request, &progress) ==
	    -EHOSTUNREACH)
		drop_asker(asker);
}

static void turn_away(struct asker *asker, const struct error *err)
{
	listener_send_failure(asker->peer, asker->request, err);
	drop_asker(asker);
}

/* Return: false if it has been turned away. */
static bool check_rights(struct asker *asker)
{
	struct rights rights = listener_rights(asker->peer);
	struct error err = { 0 };

	if (rights.may_ask && holder_of(&rights) == asker->shared->holder)
		return true;
	error_say(&err, -EPERM, "the key no longer has the right to this query");
	turn_away(asker, &err);
	return false;
}

static void serve(struct asker *asker)
{
	if (!check_rights(asker))
		return;
	if (asker->shared->request)
		send_progress(asker);
	else
		send_parts(asker);
}

/* If this fails, the asker makes its own report from the capture. */
static void send_verdict(struct asker *asker, const struct query_result *answer)
{
	const struct verdict *verdict = answer->verdict;
	struct text_request request = asker->text;
	struct rendering rendering;

	request.zone = asker->zone;
	if (!request.width || !check_rights(asker) ||
	    report_render_text(answer->capture, verdict, &request, asker->has_job_text, &rendering))
		return;

	const struct verdict_text text = {
		.bytes = (uint8_t *)rendering.bytes,
		.size = rendering.size,
		.info = { .job = answer->capture->info.job,
			  .start_ns = answer->capture->info.start_ns },
		.exit_code = verdict_exit_code(verdict),
		.is_stuck = verdict_is_stuck(verdict),
	};

	if (rendering.size <= MESSAGE_PART_BYTES &&
	    !listener_send(asker->peer, MESSAGE_VERDICT, asker->request, &text) && !text.is_stuck &&
	    !request.wants_capture)
		drop_asker(asker);
	free(rendering.bytes);
}

static void on_tick(uv_timer_t *timer)
{
	struct query_server *server = timer->data;
	bool busy = false;

	for_each_item(asker, server->askers, ASKERS_MAX) {
		if (asker->peer)
			serve(asker);
		busy |= asker->peer != NULL;
	}
	if (!busy)
		uv_timer_stop(timer);
}

static void log_capture(const struct shared_query *shared, const struct query_result *answer)
{
	log_line("captured %u processes of job '%s' for %s (%u asked) in %.3f s: %s",
		 answer->capture->process_count, answer->capture->info.job.name,
		 shared->holder_text, shared->asker_count,
		 (double)(shared->answered_ns - shared->asked_ns) / NS_PER_S,
		 answer->verdict ? verdict_status_name(answer->verdict->status) : "a dump");
}

static void on_answered(void *context, struct query_result *answer)
{
	struct shared_query *shared = context;
	struct query_server *server = shared->server;
	struct error err = answer->error;

	shared->request = NULL;
	shared->answered_ns = clock_monotonic_ns();
	if (answer->capture && !answer->is_stored)
		log_capture(shared, answer);
	for_each_item(asker, server->askers, ASKERS_MAX) {
		if (asker->shared == shared && !err.code && answer->capture && answer->verdict &&
		    answer->capture->info.is_summary)
			send_verdict(asker, answer);
	}

	int result = err.code || !shared->asker_count ? 0
		     : answer->capture
			     ? capture_file_encode(answer->capture, &shared->bytes)
			     : codec_encode(&listing_codec, &answer->listing, &shared->bytes);
	if (result)
		error_set(&err, result, "the coordinator cannot send its answer");
	for_each_item(asker, server->askers, ASKERS_MAX) {
		if (asker->shared == shared && err.code)
			turn_away(asker, &err);
		else if (asker->shared == shared)
			serve(asker);
	}
	query_result_deinit(answer);
}

/* How many entries of a table users hold: all of them, and the one who asks. */
struct table_usage {
	uint64_t holder;
	uint32_t own;
	uint32_t of_users;
};

static void usage_add(struct table_usage *usage, uint64_t holder)
{
	usage->own += holder == usage->holder;
	usage->of_users += holder != ANY_USER;
}

static bool usage_allows(const struct table_usage *usage, uint32_t own_max, uint32_t of_users_max)
{
	return usage->holder == ANY_USER ||
	       (usage->own < own_max && usage->of_users < of_users_max);
}

static int refuse_busy(struct error *err)
{
	error_say(err, -EBUSY, "the coordinator is answering too many queries");
	error_remedy(err, "try again when some have ended");
	return -EBUSY;
}

static int start_query(struct query_server *server, const struct query *query,
		       const struct rights *rights, struct error *err, struct shared_query **ret)
{
	struct table_usage usage = { .holder = holder_of(rights) };
	struct shared_query *vacant = NULL;

	for_each_item(shared, server->queries, QUERIES_MAX) {
		if (shared->request && shared->holder == usage.holder &&
		    hub_will_answer(shared->request, query, rights->uid)) {
			*ret = shared;
			return 0;
		}
		if (shared->asker_count)
			usage_add(&usage, shared->holder);
		else
			vacant = shared;
	}
	if (!vacant || !usage_allows(&usage, QUERIES_PER_USER_MAX, QUERIES_OF_USERS_MAX))
		return refuse_busy(err);
	vacant->server = server;
	vacant->holder = usage.holder;
	snprintf(vacant->holder_text, sizeof(vacant->holder_text), "%s",
		 asker_text(rights->uid, rights->namespaces ?: "", (char[ASKER_TEXT_SIZE]){ 0 }));
	vacant->asked_ns = clock_monotonic_ns();
	*ret = vacant;
	return hub_ask(server->hub, query, rights->uid, on_answered, vacant, err, &vacant->request);
}

static void log_query(const struct peer *peer, const struct selector *selector)
{
	char what[SELECTOR_TEXT_SIZE];

	log_line("%s asks for %s%s%s", listener_peer_name(peer), selector_text(selector, what),
		 *selector->host_name ? " on " : "", selector->host_name);
}

/* Whoever has a key for several namespaces may ask about one of them. */
static int limit_to_namespaces(struct selector *selector, const struct rights *rights,
			       struct error *err)
{
	if (!rights->namespaces)
		return 0;
	if (!*selector->namespaces)
		selector->namespaces = rights->namespaces;
	else if (!namespaces_allow(rights->namespaces, selector->namespaces))
		return error_say(err, -EPERM, "the key is not for namespace %s, but for %s",
				 selector->namespaces, rights->namespaces);
	return 0;
}

static int add_asker(struct query_server *server, struct peer *peer, const struct rights *rights,
		     const struct message *message, struct error *err)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(MESSAGE_DECODED_MAX);
	struct table_usage usage = { .holder = holder_of(rights) };
	struct asker *vacant = NULL;
	union message_body body;
	struct shared_query *shared;

	if (message_decode(message, &arena, err, &body)) {
		hub_state_refuse(hub_get_state(server->hub), "a command", err->message);
		return error_say(err, err->code, "the coordinator cannot read the query: %s",
				 err->message);
	}
	for_each_item(asker, server->askers, ASKERS_MAX) {
		if (asker->peer)
			usage_add(&usage, asker->shared->holder);
		else
			vacant = asker;
	}
	if (!vacant || !usage_allows(&usage, ASKERS_PER_USER_MAX, ASKERS_OF_USERS_MAX))
		return refuse_busy(err);

	/* Those who differ only in this still share a capture. */
	struct text_request text = body.query.text;

	body.query.text = (struct text_request){ 0 };
	if (limit_to_namespaces(&body.query.selector, rights, err) ||
	    start_query(server, &body.query, rights, err, &shared))
		return err->code;
	if (body.query.kind == QUERY_CAPTURE)
		log_query(peer, &body.query.selector);
	*vacant = (struct asker){ .peer = peer,
				  .shared = shared,
				  .request = message->request,
				  .text = text,
				  .has_job_text = !body.query.omits_job_text };
	vacant->text.zone = NULL;
	snprintf(vacant->zone, sizeof(vacant->zone), "%s",
		 text_is_ascii(text.zone) ? text.zone : "");
	shared->asker_count++;
	if (!uv_is_active((uv_handle_t *)server->timer))
		uv_timer_start(server->timer, on_tick, TICK_MS, TICK_MS);
	return 0;
}

void query_server_take(struct query_server *server, struct peer *peer, const struct rights *rights,
		       const struct message *message)
{
	struct error err = { 0 };

	query_server_forget(server, peer);
	if (message->kind == MESSAGE_QUERY && add_asker(server, peer, rights, message, &err))
		listener_send_failure(peer, message->request, &err);
}

void query_server_forget(struct query_server *server, struct peer *peer)
{
	for_each_item(asker, server->askers, ASKERS_MAX) {
		if (asker->peer == peer)
			drop_asker(asker);
	}
}

int query_server_create(struct hub *hub, struct query_server **ret)
{
	_cleanup_(freep) struct query_server *server = calloc(1, sizeof(*server));

	if (!server || !(server->timer = loop_timer_create(hub_get_state(hub)->loop, server)))
		return -ENOMEM;
	server->hub = hub;
	*ret = take_ptr(server);
	return 0;
}

void query_server_close(struct query_server *server)
{
	if (server)
		loop_handle_close(server->timer);
	free(server);
}
