// SPDX-License-Identifier: MIT
#include "coordinator/web/server.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/text.h"
#include "coordinator/report/json.h"
#include "coordinator/web/newcomers.h"
#include "coordinator/web/static_files.h"

#define HEADERS_BYTES_MAX 8192
#define BODY_BYTES_MAX 1024	    /* no endpoint reads one; a larger one is refused */
#define UNREAD_BYTES_MAX (32 << 10) /* past it, the connection is closed */
/* evhttp 2.1 has no limit of its own on connections. Further clients wait. */
#define DESCRIPTORS_MAX 4096
#define IDLE_MAX_S 20
#define ACCEPT_PAUSE_S 1
#define HEALTH_INTERVAL_NS NS_PER_S
#define REQUEST_PROCESS_SPARE_NS (120 * NS_PER_S) /* to judge and to report on the largest job */
#define REQUEST_PROCESS_QUERIES_MAX 3

#define POLICY                                                                          \
	"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; " \
	"img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "  \
	"require-trusted-types-for 'script'"

enum {
	HTTP_CREATED = 201,
	HTTP_UNAUTHORIZED = 401,
	HTTP_FORBIDDEN = 403,
	HTTP_CONFLICT = 409,
	HTTP_TOO_MANY = 429,
};

struct web_server {
	struct access *access;
	struct api *api;
	struct request_processes *processes;
	struct newcomers *newcomers;
	uint64_t wrong_tokens;

	/* Anyone may ask for the health, so the coordinator is asked at most once a second. */
	int64_t health_due_ns;
	bool is_healthy;
};

/* A request that a child process is answering. */
struct api_call {
	struct web_server *server;
	struct api *api;
	struct evhttp_request *request;
	const struct endpoint *endpoint;
	struct evkeyvalq pairs; /* hold the text of @parameters */
	struct parameters parameters;
};

static void add_header(struct evhttp_request *request, const char *name, const char *value)
{
	evhttp_add_header(evhttp_request_get_output_headers(request), name, value);
}

static const char *find_header(struct evhttp_request *request, const char *name)
{
	return evhttp_find_header(evhttp_request_get_input_headers(request), name);
}

/* The body is in the request's output buffer. */
static void reply(struct evhttp_request *request, int status, const char *media_type)
{
	add_header(request, "Content-Type", media_type);
	add_header(request, "Content-Security-Policy", POLICY);
	add_header(request, "X-Content-Type-Options", "nosniff");
	add_header(request, "Referrer-Policy", "no-referrer");
	add_header(request, "Cross-Origin-Resource-Policy", "same-origin");
	add_header(request, "Cache-Control", "no-store");
	evhttp_send_reply(request, status, status == HTTP_TOO_MANY ? "Too Many Requests" : NULL,
			  NULL);
}

static json_t *json_of_text(const char *text)
{
	char plain[TEXT_ESCAPED_SIZE(ERROR_TEXT_MAX)];

	return json_stringn(plain, text_escape(text, strnlen(text, ERROR_TEXT_MAX), plain));
}

static void refuse(struct evhttp_request *request, int status, const char *message,
		   const char *remedy)
{
	json_auto_t *json = json_pack("{si s{so so}}", "schema", JSON_SCHEMA, "error", "message",
				      json_of_text(message), "remedy", json_of_text(remedy));
	_cleanup_(freep) char *text = json_dumps(json, JSON_COMPACT);

	if (status == HTTP_UNAUTHORIZED)
		add_header(request, "WWW-Authenticate", "Bearer");
	if (status == HTTP_TOO_MANY)
		add_header(request, "Retry-After", "1");
	evbuffer_add_printf(evhttp_request_get_output_buffer(request), "%s\n", text ?: "{}");
	reply(request, status, "application/json");
}

static void fail(struct evhttp_request *request, const struct error *err)
{
	static const struct {
		int code, status;
	} statuses[] = {
		{ EINVAL, HTTP_BADREQUEST }, { ENOENT, HTTP_NOTFOUND }, { ESRCH, HTTP_NOTFOUND },
		{ ENODATA, HTTP_NOTFOUND },  { EPERM, HTTP_FORBIDDEN }, { EACCES, HTTP_FORBIDDEN },
		{ ENOTUNIQ, HTTP_CONFLICT }, { ENOMEM, HTTP_INTERNAL }, { ENOTSUP, HTTP_NOTFOUND },
		{ EBUSY, HTTP_TOO_MANY },
	};
	int status = HTTP_SERVUNAVAIL;

	for_each_item(known, &statuses[0], ARRAY_SIZE(statuses))
		if (known->code == -err->code)
			status = known->status;
	refuse(request, status, err->message, err->remedy);
}

static void call_destroy(struct api_call *call)
{
	evhttp_clear_headers(&call->pairs);
	free(call);
}

DEFINE_CLEANUP(struct api_call, call_destroy)

static void work(void *context, struct response *response)
{
	struct api_call *call = context;

	loop_raise_descriptor_limit(); /* for --via */
	call->endpoint->answer(call->api, &call->parameters, response);
}

static int attach_body(struct evhttp_request *request, int body_fd)
{
	off_t size = lseek(body_fd, 0, SEEK_END);

	if (size <= 0)
		return 0;

	_cleanup_(closep) int fd = fcntl(body_fd, F_DUPFD_CLOEXEC, 0);

	if (fd < 0 || evbuffer_add_file(evhttp_request_get_output_buffer(request), fd, 0, size))
		return -ENOMEM;
	take_fd(&fd);
	return 0;
}

static bool has_right_token(const struct web_server *server, struct evhttp_request *request)
{
	return access_knows_token(server->access, find_header(request, "Authorization"));
}

/* For those without the token, who learn no more than this. */
static void reply_with_health(const struct web_server *server, struct evhttp_request *request)
{
	if (!server->is_healthy) {
		refuse(request, HTTP_SERVUNAVAIL, "the coordinator does not answer", "");
		return;
	}
	evbuffer_add_printf(evhttp_request_get_output_buffer(request), "ok\n");
	reply(request, HTTP_OK, "text/plain");
}

/* If the client has gone, evhttp has kept the request for this reply, which frees it. */
static void on_done(void *context, const struct response *response)
{
	_cleanup_(call_destroyp) struct api_call *call = context;
	struct error err = response->error;
	bool is_post = call->endpoint->is_post;
	char disposition[2 * RESPONSE_NAME_MAX];
	int failure = err.code;

	if (!has_right_token(call->server, call->request)) {
		call->server->is_healthy = !failure;
		call->server->health_due_ns = clock_monotonic_ns() + HEALTH_INTERVAL_NS;
		reply_with_health(call->server, call->request);
		return;
	}
	if (!failure && is_post)
		failure = snapshots_add(&call->api->snapshots, response->body_fd,
					response->capture_fd);
	failure = failure ?: attach_body(call->request, response->body_fd);
	if (failure && !err.code)
		error_set(&err, failure, "cannot hold the answer");
	if (failure) {
		fail(call->request, &err);
		return;
	}
	snprintf(disposition, sizeof(disposition), "attachment; filename=\"%s\"",
		 response->file_name);
	if (*response->file_name)
		add_header(call->request, "Content-Disposition", disposition);
	reply(call->request, is_post ? HTTP_CREATED : HTTP_OK, response->media_type);
}

static int read_parameters(struct api_call *call, const struct evhttp_uri *uri, struct error *err)
{
	const char *query = evhttp_uri_get_query(uri) ?: "";

	if (strstr(query, "%00") || evhttp_parse_query_str(query, &call->pairs))
		return error_say(err, -EINVAL, "expected parameters as name=value&name=value");
	parameters_init(&call->parameters);
	for (struct evkeyval *pair = TAILQ_FIRST(&call->pairs); pair; pair = TAILQ_NEXT(pair, next))
		if (parameters_set(&call->parameters, call->endpoint->parameters, pair->key,
				   pair->value, err))
			return -EINVAL;
	call->parameters.tail = evhttp_uri_get_path(uri) + strlen(call->endpoint->path);
	return 0;
}

static int start_call(struct web_server *server, struct evhttp_request *request,
		      const struct endpoint *endpoint, struct error *err)
{
	static const struct request_process_calls calls = { work, on_done };
	_cleanup_(call_destroyp) struct api_call *call = malloc(sizeof(*call));

	if (!call)
		return error_set(err, -ENOMEM, "cannot answer");
	*call = (struct api_call){
		.server = server, .api = server->api, .request = request, .endpoint = endpoint
	};
	TAILQ_INIT(&call->pairs);

	int failure =
		read_parameters(call, evhttp_request_get_evhttp_uri(request), err)
			?: request_process_start(
				   server->processes, &calls, call,
				   REQUEST_PROCESS_QUERIES_MAX * server->api->timeout_ns +
					   call->parameters.duration_ns + REQUEST_PROCESS_SPARE_NS,
				   err);

	if (!failure)
		call = NULL;
	return failure;
}

static void serve_api(struct web_server *server, struct evhttp_request *request, const char *path,
		      bool is_post)
{
	const struct endpoint *endpoint;
	struct error err = { 0 };
	int failure = api_find(path, is_post, &endpoint);

	if (failure == -ENOTSUP) {
		add_header(request, "Allow", "GET");
		refuse(request, HTTP_BADMETHOD, "this address takes only GET", "");
	} else if (failure) {
		refuse(request, HTTP_NOTFOUND, "there is nothing at this address", "");
	} else if (start_call(server, request, endpoint, &err)) {
		fail(request, &err);
	}
}

static void let_stay(struct web_server *server, struct evhttp_request *request)
{
	newcomers_admit(server->newcomers,
			evhttp_connection_get_bufferevent(evhttp_request_get_connection(request)));
}

static void serve_health(struct web_server *server, struct evhttp_request *request)
{
	const struct endpoint *endpoint;
	struct error err = { 0 };

	if (clock_monotonic_ns() >= server->health_due_ns &&
	    !api_find(HEALTH_PATH, false, &endpoint) &&
	    !start_call(server, request, endpoint, &err)) {
		server->health_due_ns = INT64_MAX;
		let_stay(server, request); /* only this one waits for the coordinator */
	} else {
		reply_with_health(server, request);
	}
}

static void serve_file(struct evhttp_request *request, const struct web_file *file)
{
	for (const char *const *part = file->parts; *part; part++)
		evbuffer_add_reference(evhttp_request_get_output_buffer(request), *part,
				       strlen(*part), NULL, NULL);
	reply(request, HTTP_OK, file->media_type);
}

static void refuse_token(struct web_server *server, struct evhttp_request *request)
{
	char *peer = "";
	uint16_t port;

	evhttp_connection_get_peer(evhttp_request_get_connection(request), &peer, &port);
	if (log_count(&server->wrong_tokens))
		log_line("refused a request from %s without the token (%llu so far)", peer,
			 (unsigned long long)server->wrong_tokens);
	refuse(request, HTTP_UNAUTHORIZED, "the token is missing or wrong",
	       "send it as \"Authorization: Bearer TOKEN\"");
}

static void on_request(struct evhttp_request *request, void *context)
{
	struct web_server *server = context;
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)) ?: "";
	const char *host = find_header(request, "Host");
	bool has_token = has_right_token(server, request);
	bool is_post = evhttp_request_get_command(request) == EVHTTP_REQ_POST;
	/* The page's own files hold nothing of the cluster's, and ask for the token. */
	const struct web_file *file = is_post ? NULL : web_file_find(path);

	if (has_token)
		let_stay(server, request);
	else
		add_header(request, "Connection", "close");
	if (!has_token && !is_post && text_equal(path, HEALTH_PATH))
		serve_health(server, request);
	else if (!file && !access_admits(server->access, has_token, clock_monotonic_ns()))
		refuse(request, HTTP_TOO_MANY, "there are too many requests", "wait a moment");
	else if (!access_knows_host(server->access, host))
		refuse(request, HTTP_FORBIDDEN, "this server does not go by the name in Host",
		       "start it with --allow-host NAME");
	else if (!access_knows_origin(server->access, find_header(request, "Origin"), host))
		refuse(request, HTTP_FORBIDDEN, "the request comes from another site's page",
		       "behind a proxy, start the server with --allow-host NAME");
	else if (file)
		serve_file(request, file);
	else if (!has_token)
		refuse_token(server, request);
	else
		serve_api(server, request, path, is_post);
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change _unused_,
		     void *connection)
{
	if (evbuffer_get_length(input) > UNREAD_BYTES_MAX)
		shutdown(bufferevent_getfd(connection), SHUT_RDWR);
}

/* While a reply waits to be taken, evhttp 2.1 keeps whatever else the client sends, without end. */
static struct bufferevent *make_connection(struct event_base *base, void *context)
{
	struct web_server *server = context;
	struct bufferevent *connection = bufferevent_socket_new(base, -1, 0);

	if (!connection)
		return NULL;
	evbuffer_add_cb(bufferevent_get_input(connection), on_input, connection);
	newcomers_add(server->newcomers, connection);
	return connection;
}

/* Return: the limit. */
static size_t limit_descriptors(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return DESCRIPTORS_MAX;
	limit.rlim_cur = MIN(limit.rlim_max, DESCRIPTORS_MAX);
	setrlimit(RLIMIT_NOFILE, &limit);
	return limit.rlim_cur;
}

static void on_rested(evutil_socket_t fd _unused_, short what _unused_, void *listener)
{
	evconnlistener_enable(listener);
}

/* With no descriptor left, trying again at once would only spin. */
static void on_accept_failed(struct evconnlistener *listener, void *context _unused_)
{
	log_line("cannot accept a connection: %s", strerror(errno));
	if (event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, on_rested, listener,
			    &(struct timeval){ .tv_sec = ACCEPT_PAUSE_S }) == 0)
		evconnlistener_disable(listener);
}

static void on_signal(evutil_socket_t number _unused_, short what _unused_, void *base)
{
	event_base_loopbreak(base);
}

DEFINE_CLEANUP(struct event_base, event_base_free)
DEFINE_CLEANUP(struct event, event_free)
DEFINE_CLEANUP(struct evhttp, evhttp_free)

static int serve(struct event_base *base, int fd, struct web_server *server)
{
	_cleanup_(event_freep) struct event *interrupt =
		evsignal_new(base, SIGINT, on_signal, base);
	_cleanup_(event_freep) struct event *end = evsignal_new(base, SIGTERM, on_signal, base);
	_cleanup_(evhttp_freep) struct evhttp *http = evhttp_new(base);
	struct evhttp_bound_socket *bound =
		http ? evhttp_accept_socket_with_handle(http, fd) : NULL;
	_cleanup_(newcomers_destroyp) struct newcomers *newcomers =
		bound ? newcomers_create(evhttp_bound_socket_get_listener(bound),
					 limit_descriptors())
		      : NULL;

	server->newcomers = newcomers;
	if (!newcomers || !interrupt || !end || evsignal_add(interrupt, NULL) ||
	    evsignal_add(end, NULL) || !(server->processes = request_processes_create(base)))
		return -ENOMEM;
	evconnlistener_set_error_cb(evhttp_bound_socket_get_listener(bound), on_accept_failed);
	evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_POST);
	evhttp_set_max_headers_size(http, HEADERS_BYTES_MAX);
	evhttp_set_max_body_size(http, BODY_BYTES_MAX);
	evhttp_set_timeout(http, IDLE_MAX_S);
	evhttp_set_bevcb(http, make_connection, server);
	evhttp_set_gencb(http, on_request, server);

	int result = event_base_dispatch(base);

	request_processes_destroy(server->processes);
	return result ? -EIO : 0;
}

int server_run(int fd, struct access *access, struct api *api, struct error *err)
{
	_cleanup_(event_base_freep) struct event_base *base = event_base_new();
	struct web_server server = { .access = access, .api = api };

	signal(SIGPIPE, SIG_IGN);

	int failure = base ? serve(base, fd, &server) : -ENOMEM;

	return failure ? error_set(err, failure, "cannot serve the page") : 0;
}
