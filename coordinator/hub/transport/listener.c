// SPDX-License-Identifier: MIT
#include "coordinator/hub/transport/listener.h"

#include <inttypes.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "coordinator/hub/transport/connection_table.h"
#include "protocol/socket.h"

#define ZAP_ADDRESS "inproc://zeromq.zap.01"
#define ZAP_DOMAIN "hangdx"
/* Its name is in the draft API only, but the option works in any build. */
#define ZAP_ENFORCE_DOMAIN 93
#define ZAP_TEXT_MAX 128
#define UID_PREFIX "uid "
#define ROUTE_SIZE 5 /* of the IDs that a ROUTER makes up */
#define BACKLOG 65535
#define CLEANUP_MS 30000
#define IDLE_NS (60 * NS_PER_S)

/* The frames of a ZAP request, as a ROUTER gets them. */
enum {
	ZAP_ROUTE,
	ZAP_DELIMITER,
	ZAP_VERSION,
	ZAP_SEQUENCE,
	ZAP_DOMAIN_NAME,
	ZAP_PEER,
	ZAP_IDENTITY,
	ZAP_MECHANISM,
	ZAP_KEY,
};

_Static_assert(ZAP_KEY < SOCKET_FRAMES_MAX, "a ZAP request must fit");

struct peer {
	struct agent_connection connection; /* first, so that either gives the other */
	struct listener *listener;
	char route[ROUTE_SIZE];
	char user[KEY_TEXT_SIZE]; /* as ZAP vouches for it */
	int64_t heard_ns;
	UT_hash_handle hh;
};

struct listener {
	struct hub *hub;
	struct hub_state *hub_state;
	const struct listener_events *events;
	void *context;
	void *zmq;
	struct socket *zap;
	struct socket *router;
	struct connection_table *connections;
	uv_timer_t *timer;
	struct peer *peers;
	msgpack_sbuffer out;
};

static struct rights rights_of(const struct listener *listener, const char *user)
{
	struct credential credential = { .key = user };

	if (text_starts_with(user, UID_PREFIX))
		credential =
			(struct credential){ .uid = strtoul(user + strlen(UID_PREFIX), NULL, 10) };
	return *user ? listener->events->rights_of(listener->context, &credential)
		     : (struct rights){ 0 };
}

struct rights listener_rights(const struct peer *peer)
{
	return rights_of(peer->listener, peer->user);
}

const char *listener_peer_name(const struct peer *peer)
{
	return peer->user;
}

static void copy_frame(zmq_msg_t *frame, char ret[ZAP_TEXT_MAX])
{
	size_t size = zmq_msg_size(frame) < ZAP_TEXT_MAX ? zmq_msg_size(frame) : 0;

	memcpy(ret, zmq_msg_data(frame), size);
	ret[size] = '\0';
}

static void on_zap(void *context, struct frames *frames)
{
	char mechanism[ZAP_TEXT_MAX], address[ZAP_TEXT_MAX], user[KEY_TEXT_SIZE] = "";
	struct listener *listener = context;
	zmq_msg_t *items = frames->items;
	uint32_t uid;

	if (frames->count <= ZAP_MECHANISM)
		return;
	connection_table_update(listener->connections);
	copy_frame(&items[ZAP_MECHANISM], mechanism);
	copy_frame(&items[ZAP_PEER], address);
	/* Only ipc:// listens with the NULL mechanism. */
	if (text_equal(mechanism, "NULL") && socket_peer_uid(address, &uid))
		snprintf(user, sizeof(user), UID_PREFIX "%u", uid);
	if (text_equal(mechanism, "CURVE") && frames->count > ZAP_KEY &&
	    zmq_msg_size(&items[ZAP_KEY]) == KEY_BYTES)
		key_to_text(zmq_msg_data(&items[ZAP_KEY]), user);

	struct rights rights = rights_of(listener, user);
	bool allowed = rights.may_serve || rights.may_ask;

	if (!allowed && log_count(&listener->hub_state->refused_connections) &&
	    listener->hub_state->host_table.is_service)
		log_line("refused a connection from %s (%" PRIu64 " so far): key %s is not allowed",
			 address, listener->hub_state->refused_connections, user);
	for (int i = ZAP_ROUTE; i <= ZAP_SEQUENCE; i++)
		socket_send(listener->zap, zmq_msg_data(&items[i]), zmq_msg_size(&items[i]), true);
	socket_send(listener->zap, allowed ? "200" : "400", 3, true);
	socket_send(listener->zap, "", 0, true);
	socket_send(listener->zap, user, strlen(user), true);
	socket_send(listener->zap, "", 0, false);
}

static int send_bytes(struct agent_connection *connection, const void *bytes, size_t size)
{
	struct peer *peer = (struct peer *)connection;

	return socket_send(peer->listener->router, peer->route, ROUTE_SIZE, true)
		       ?: socket_send(peer->listener->router, bytes, size, false);
}

int listener_send(struct peer *peer, enum message_kind kind, uint32_t request, const void *body)
{
	msgpack_sbuffer *out = &peer->listener->out;

	return message_encode(kind, request, body, out)
		       ?: send_bytes(&peer->connection, out->data, out->size);
}

void listener_send_failure(struct peer *peer, uint32_t request, const struct error *err)
{
	struct failure failure = failure_of(err);

	listener_send(peer, MESSAGE_FAILURE, request, &failure);
}

static void peer_destroy(struct listener *listener, struct peer *peer, const char *why)
{
	if (listener->events->gone)
		listener->events->gone(listener->context, peer);
	host_table_disconnect(&listener->hub_state->host_table, &peer->connection, why);
	HASH_DEL(listener->peers, peer);
	free(peer);
}

static struct peer *find_peer(struct listener *listener, const void *route, const char *user)
{
	struct peer *peer;

	HASH_FIND(hh, listener->peers, route, ROUTE_SIZE, peer);
	if (peer && text_equal(peer->user, user))
		return peer;
	/* A peer can choose its own ID, and so inherit that of one that has left. */
	if (peer)
		peer_destroy(listener, peer, "its agent's connection has closed");
	peer = calloc(1, sizeof(*peer));
	if (!peer)
		return NULL;
	peer->connection.send = send_bytes;
	peer->listener = listener;
	memcpy(peer->route, route, ROUTE_SIZE);
	snprintf(peer->user, sizeof(peer->user), "%s", user);
	HASH_ADD(hh, listener->peers, route, ROUTE_SIZE, peer);
	if (peer->hh.tbl)
		return peer;
	free(peer);
	return NULL;
}

static void refuse(struct peer *peer, const struct rights *rights, const struct message *message)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(MESSAGE_DECODED_MAX);
	struct hub_state *hub_state = peer->listener->hub_state;
	struct error err = { 0 };
	union message_body body;

	if (rights->may_serve)
		error_say(&err, -EPERM, "an agent's key cannot ask the coordinator anything");
	else if (rights->may_ask)
		error_say(&err, -EPERM, "%s",
			  text_starts_with(peer->user, UID_PREFIX)
				  ? "on ipc://, only root and the coordinator's own user can be an "
				    "agent"
				  : "only an agent's key can serve a host");
	else
		error_say(&err, -EPERM, "the key is no longer allowed");
	error_remedy(&err, "`hangdx keygen`, on the coordinator's host, makes keys of each kind");
	hub_state_refuse(hub_state, peer->user, err.message);
	host_table_disconnect(&hub_state->host_table, &peer->connection, err.message);
	if (message->kind == MESSAGE_QUERY)
		listener_send_failure(peer, message->request, &err);
	if (message->kind == MESSAGE_HELLO && !message_decode(message, &arena, NULL, &body))
		host_table_refuse(&hub_state->host_table, &peer->connection, &body.hello,
				  err.message);
}

/* Agents share a key, and so may the people on call. Anybody else has few connections. */
static void admit(struct listener *listener, zmq_msg_t *frame, const char *user)
{
	int fd = zmq_msg_get(frame, ZMQ_SRCFD);

	if (!connection_table_is_unproven(listener->connections, fd))
		return;

	struct rights rights = rights_of(listener, user);
	bool is_operator = rights.may_ask && rights.uid == ANY_USER && !rights.namespaces;

	connection_table_admit(listener->connections, fd, user, !rights.may_serve && !is_operator);
}

static void on_message(void *context, struct frames *frames)
{
	struct listener *listener = context;
	zmq_msg_t *route = &frames->items[0], *frame = &frames->items[1];
	const char *user = frames->count > 1 ? zmq_msg_gets(frame, "User-Id") : NULL;
	struct message message;
	struct peer *peer;
	struct error err;

	if (frames->count != 2 || !user || zmq_msg_size(route) != ROUTE_SIZE ||
	    !(peer = find_peer(listener, zmq_msg_data(route), user))) {
		hub_state_refuse(listener->hub_state, user ?: "a peer",
				 "it is not one frame from an ordinary DEALER");
		return;
	}
	admit(listener, frame, user);
	peer->heard_ns = clock_monotonic_ns();
	if (!zmq_msg_size(frame)) { /* ZMQ_PROBE_ROUTER: it has just connected */
		host_table_greet(&listener->hub_state->host_table, &peer->connection);
		return;
	}
	if (message_open(zmq_msg_data(frame), zmq_msg_size(frame), &err, &message)) {
		hub_state_refuse(listener->hub_state, user, err.message);
		return;
	}

	struct rights rights = listener_rights(peer);
	bool asks = message.kind == MESSAGE_QUERY || message.kind == MESSAGE_CANCEL;

	if (asks && rights.may_ask)
		listener->events->asked(listener->context, peer, &rights, &message);
	else if (!asks && rights.may_serve)
		hub_receive(listener->hub, &peer->connection, &message);
	else
		refuse(peer, &rights, &message);
}

/* A ROUTER does not tell when a peer leaves. Only a send shows it. */
static void on_cleanup(uv_timer_t *timer)
{
	struct listener *listener = timer->data;
	int64_t now_ns = clock_monotonic_ns();
	struct peer *peer, *next;

	HASH_ITER(hh, listener->peers, peer, next) {
		if (now_ns - peer->heard_ns > IDLE_NS &&
		    listener_send(peer, MESSAGE_PING, 0, NULL) == -EHOSTUNREACH)
			peer_destroy(listener, peer, "its agent's connection has closed");
	}
}

/* libzmq would delete whatever has the path, be it a file or the socket of a live coordinator. */
static int bind_ipc(int fd, const char *path)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	socklen_t size = offsetof(struct sockaddr_un, sun_path) + strlen(path);
	bool is_abstract = path[0] == '@';
	struct stat status;

	memcpy(name.sun_path + is_abstract, path + is_abstract, strlen(path) - is_abstract);
	if (!is_abstract && lstat(path, &status) == 0 && S_ISSOCK(status.st_mode)) {
		_cleanup_(closep) int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);

		if (connect(probe, (struct sockaddr *)&name, size) < 0 && errno == ECONNREFUSED)
			unlink(path);
	}
	if (bind(fd, (struct sockaddr *)&name, size) || (!is_abstract && chmod(path, 0666)))
		return -errno;
	return listen(fd, BACKLOG) ? -errno : 0;
}

int listener_open_ipc(const char *address, struct error *err)
{
	_cleanup_(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	int result = fd < 0 ? -errno : bind_ipc(fd, socket_ipc_path(address));

	return result ? error_set(err, result, "cannot listen on %s", address) : take_fd(&fd);
}

int listener_listen(struct listener *listener, const char *address, const struct keys *keys, int fd,
		    struct error *err)
{
	void *handle = socket_handle(listener->router);
	bool is_ipc = socket_is_ipc(address);

	/* Each listener keeps the options that the socket had when it was bound. */
	if (socket_set(listener->router, ZMQ_USE_FD, is_ipc ? fd : -1) ||
	    socket_set(listener->router, ZMQ_IPV6, strchr(address, '[') != NULL) ||
	    (!is_ipc && zmq_setsockopt(handle, ZMQ_CURVE_SECRETKEY, &keys->secret, KEY_BYTES)) ||
	    socket_set(listener->router, ZMQ_CURVE_SERVER, !is_ipc))
		return error_say(err, -ENOTSUP, "this libzmq was built without CURVE");
	if (!zmq_bind(handle, address))
		return 0;
	if (errno != ENODEV)
		return error_set(err, -errno, "cannot listen on %s", address);
	error_say(err, -ENODEV, "cannot listen on %s: this host has no such interface or address",
		  address);
	error_remedy(err, "give an IP address or an interface, or * for all, as in 'tcp://*:7400'");
	return -ENODEV;
}

static int open_sockets(struct listener *listener, int io_threads, struct error *err)
{
	uv_loop_t *loop = listener->hub_state->loop;
	int result = socket_context_create(io_threads, err, &listener->zmq)
			     ?: socket_create(loop, listener->zmq, ZMQ_ROUTER, on_zap, listener, err, &listener->zap)
			     ?: socket_create(loop, listener->zmq, ZMQ_ROUTER, on_message, listener, err,
					      &listener->router);

	if (result)
		return result;
	/* Without a ZAP handler, CURVE would let in anyone who knows our public key. */
	if (zmq_bind(socket_handle(listener->zap), ZAP_ADDRESS) ||
	    zmq_setsockopt(socket_handle(listener->router), ZMQ_ZAP_DOMAIN, ZAP_DOMAIN,
			   strlen(ZAP_DOMAIN)) ||
	    socket_set(listener->router, ZAP_ENFORCE_DOMAIN, 1) ||
	    socket_set(listener->router, ZMQ_ROUTER_MANDATORY, 1) ||
	    socket_set(listener->router, ZMQ_BACKLOG, BACKLOG))
		return error_set(err, -errno, "cannot secure a ZeroMQ socket");
	return connection_table_create(listener->hub_state, listener->zmq, listener->router, err,
				       &listener->connections);
}

int listener_create(struct hub *hub, int io_threads, const struct listener_events *events,
		    void *context, struct error *err, struct listener **ret)
{
	struct listener *listener = malloc(sizeof(*listener));

	if (!listener)
		return error_set(err, -ENOMEM, "cannot start ZeroMQ");
	*listener =
		(struct listener){ .hub = hub,
				   .hub_state = hub_get_state(hub),
				   .events = events,
				   .context = context,
				   .timer = loop_timer_create(hub_get_state(hub)->loop, listener) };

	int result = listener->timer ? open_sockets(listener, io_threads, err)
				     : error_set(err, -ENOMEM, "cannot start ZeroMQ");
	if (result) {
		listener_close(listener);
		return result;
	}
	uv_timer_start(listener->timer, on_cleanup, CLEANUP_MS, CLEANUP_MS);
	*ret = listener;
	return 0;
}

void listener_close(struct listener *listener)
{
	if (!listener)
		return;
	listener->hub_state->host_table.is_service =
		false; /* that each agent is lost is no news now */
	while (listener->peers)
		peer_destroy(listener, listener->peers, "the hub has closed");
	loop_handle_close(listener->timer);
	connection_table_close(listener->connections);
	socket_close(listener->router);
	socket_close(listener->zap);
	socket_context_destroy(listener->zmq);
	msgpack_sbuffer_destroy(&listener->out);
	free(listener);
}
