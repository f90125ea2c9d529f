// SPDX-License-Identifier: MIT
#include "protocol/dialer.h"

#include <arpa/inet.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "base/reader.h"

#define RECONNECT_FIRST_MS 100
#define RECONNECT_MAX_MS 2000
#define CONNECT_TIMEOUT_MS 4000 /* for one family of a name: time for three SYNs */
#define RETRIES_OF_A_FAMILY 2
#define MONITOR_ADDRESS_MAX 64
#define TROUBLE_EVENTS                                                 \
	(ZMQ_EVENT_CONNECT_RETRIED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH | \
	 ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL)

struct dialer {
	uv_loop_t *loop;
	void *zmq;
	struct socket *socket;
	struct socket *monitor;
	const char *address;
	char key_path[PATH_MAX];
	struct keys keys;
	const struct dialer_events *events;
	void *context;
	unsigned int attempts;
	bool was_turned_away;
	bool is_key_refused;

	/*
	 * libzmq looks a name up on its own thread, before each attempt, but in one family: IPv4,
	 * or with ZMQ_IPV6 an IPv6 address if there is one. So the families take turns.
	 */
	bool is_name;
	bool uses_ipv6;
	bool has_connected;   /* with this socket */
	unsigned int retries; /* in this family, since it last connected */
	int reconnect_ms;
};

static void on_message(void *context, struct frames *frames)
{
	struct dialer *dialer = context;
	zmq_msg_t *frame = &frames->items[0];
	uint32_t uid = DIALER_NO_UID;

	if (frames->count == 1 && (!socket_is_ipc(dialer->address) ||
				   socket_peer_uid(zmq_msg_gets(frame, "Peer-Address"), &uid)))
		dialer->events->message(dialer->context, uid, zmq_msg_data(frame),
					zmq_msg_size(frame));
}

static void report_trouble(struct dialer *dialer, uint16_t event)
{
	struct error err = { 0 };
	bool is_retry = event == ZMQ_EVENT_CONNECT_RETRIED;
	bool is_news = !is_retry || !dialer->was_turned_away;

	/* A failed handshake is followed by a retry, which says less about it. */
	dialer->was_turned_away = !is_retry;
	dialer->is_key_refused |= !is_retry && *dialer->key_path;
	if (!is_news || !dialer->events->trouble)
		return;
	if (is_retry) {
		error_say(&err, -ECONNREFUSED, "cannot connect to %s", dialer->address);
		error_remedy(&err, "check the address, and that `hangdx coordinator` runs there");
	} else if (event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH && *dialer->key_path) {
		error_say(&err, -EACCES, "the coordinator at %s does not allow the key %s",
			  dialer->address, dialer->key_path);
		error_remedy(&err, "`hangdx keygen`, on the coordinator's host, makes one it does");
	} else {
		error_say(&err, -EPROTO, "%s broke off the handshake", dialer->address);
		if (*dialer->key_path)
			error_remedy(&err, "check that %s was made for that coordinator",
				     dialer->key_path);
	}
	dialer->events->trouble(dialer->context, &err);
}

static void on_monitor(void *context, struct frames *frames)
{
	struct dialer *dialer = context;
	struct reader reader =
		READER_INIT(zmq_msg_data(&frames->items[0]), zmq_msg_size(&frames->items[0]));
	uint16_t event = reader_le(&reader, sizeof(event));

	if (event == ZMQ_EVENT_CONNECTED) {
		dialer->has_connected = true;
		dialer->retries = 0;
		dialer->reconnect_ms = RECONNECT_FIRST_MS;
	} else if (dialer->is_name && event == ZMQ_EVENT_CONNECT_RETRIED &&
		   ++dialer->retries >= RETRIES_OF_A_FAMILY) {
		struct error err = { 0 };

		dialer->has_connected = false;
		if (dialer_redial(dialer, &err) && dialer->events->trouble)
			dialer->events->trouble(dialer->context, &err);
	} else {
		report_trouble(dialer, event);
	}
}

static int start_monitor(struct dialer *dialer, struct error *err)
{
	char address[MONITOR_ADDRESS_MAX];

	snprintf(address, sizeof(address), "inproc://monitor-%u", dialer->attempts++);

	int result = socket_create(dialer->loop, dialer->zmq, ZMQ_PAIR, on_monitor, dialer, err,
				   &dialer->monitor);
	if (!result && (zmq_socket_monitor(socket_handle(dialer->socket), address,
					   TROUBLE_EVENTS | ZMQ_EVENT_CONNECTED) ||
			zmq_connect(socket_handle(dialer->monitor), address)))
		return error_set(err, -errno, "cannot watch the connection to %s", dialer->address);
	return result;
}

static void hang_up(struct dialer *dialer)
{
	/* Or libzmq's thread could wait for ever to deliver an event. */
	if (dialer->monitor)
		zmq_socket_monitor(socket_handle(dialer->socket), NULL, 0);
	socket_close(take_ptr(dialer->monitor));
	socket_close(take_ptr(dialer->socket));
}

static int dial(struct dialer *dialer, struct error *err)
{
	hang_up(dialer);
	dialer->has_connected = false;

	int result = socket_create(dialer->loop, dialer->zmq, ZMQ_DEALER, on_message, dialer, err,
				   &dialer->socket);
	if (!result && (dialer->events->trouble || dialer->is_name))
		result = start_monitor(dialer, err);
	if (result)
		return result;

	void *handle = socket_handle(dialer->socket);
	const struct keys *keys = &dialer->keys;

	socket_set(dialer->socket, ZMQ_IMMEDIATE, 1); /* nothing stale waits for a connection */
	socket_set(dialer->socket, ZMQ_PROBE_ROUTER, 1);
	socket_set(dialer->socket, ZMQ_RECONNECT_IVL, dialer->reconnect_ms);
	socket_set(dialer->socket, ZMQ_RECONNECT_IVL_MAX, RECONNECT_MAX_MS);
	socket_set(dialer->socket, ZMQ_IPV6, dialer->uses_ipv6);
	if (dialer->is_name)
		socket_set(dialer->socket, ZMQ_CONNECT_TIMEOUT, CONNECT_TIMEOUT_MS);
	if (*dialer->key_path &&
	    (zmq_setsockopt(handle, ZMQ_CURVE_SERVERKEY, &keys->coordinator, KEY_BYTES) ||
	     zmq_setsockopt(handle, ZMQ_CURVE_PUBLICKEY, &keys->public, KEY_BYTES) ||
	     zmq_setsockopt(handle, ZMQ_CURVE_SECRETKEY, &keys->secret, KEY_BYTES)))
		return error_say(err, -ENOTSUP, "this libzmq was built without CURVE");
	if (zmq_connect(handle, dialer->address))
		return error_set(err, -errno, "cannot connect to %s", dialer->address);
	return 0;
}

/* A new socket tries at once and again after a pause, so each pause ends with both families. */
int dialer_redial(struct dialer *dialer, struct error *err)
{
	struct keys keys;

	/* Its file may have been replaced. While the key works, its disk is not needed. */
	if (dialer->is_key_refused && !keys_load(dialer->key_path, &(struct error){ 0 }, &keys))
		dialer->keys = keys;
	dialer->is_key_refused = false;
	if (dialer->is_name && !dialer->has_connected) {
		dialer->uses_ipv6 = !dialer->uses_ipv6;
		dialer->retries = 0;
		/* libzmq adds up to as much again, at random. */
		if (!dialer->uses_ipv6)
			dialer->reconnect_ms = MIN(4 * dialer->reconnect_ms, RECONNECT_MAX_MS / 2);
	}
	return dial(dialer, err);
}

const char *dialer_key_path(const char *given, char ret[PATH_MAX])
{
	const char *config = getenv("XDG_CONFIG_HOME");

	if (given)
		snprintf(ret, PATH_MAX, "%s", given);
	else if (config && *config)
		snprintf(ret, PATH_MAX, "%s/hangdx/key", config);
	else
		snprintf(ret, PATH_MAX, "%s/.config/hangdx/key", getenv("HOME") ?: "");
	return ret;
}

static int load_key(struct dialer *dialer, const char *path, struct error *err)
{
	int result = keys_load(dialer_key_path(path, dialer->key_path), err, &dialer->keys);
	if (result == -ENOENT && !path) {
		error_say(err, result, "tcp:// needs a key, and there is no %s", dialer->key_path);
		error_remedy(err, "give --key FILE; `hangdx keygen`, on the coordinator's host, "
				  "makes one");
	}
	return result;
}

static bool has_name(const char *address)
{
	char host[INET_ADDRSTRLEN + 1] = "";

	if (socket_is_ipc(address) || strchr(address, '['))
		return false;
	sscanf(address, "tcp://%16[^:]", host);
	return inet_pton(AF_INET, host, &(struct in_addr){ 0 }) != 1;
}

int dialer_create(uv_loop_t *loop, const char *address, const char *key_path,
		  const struct dialer_events *events, void *context, struct error *err,
		  struct dialer **ret)
{
	struct dialer *dialer = calloc(1, sizeof(*dialer));

	if (!dialer)
		return error_set(err, -ENOMEM, "cannot connect to %s", address);
	*dialer = (struct dialer){
		.loop = loop,
		.address = address,
		.events = events,
		.context = context,
		.is_name = has_name(address),
		.uses_ipv6 = strchr(address, '[') != NULL,
		/* The very first failure is no trouble yet, and IPv6 is tried at once. */
		.retries = RETRIES_OF_A_FAMILY - 1,
		.reconnect_ms = RECONNECT_FIRST_MS,
	};

	int result = socket_is_ipc(address) ? 0 : load_key(dialer, key_path, err);
	result = result ?: socket_context_create(1, err, &dialer->zmq) ?: dial(dialer, err);
	if (result)
		dialer_close(dialer);
	else
		*ret = dialer;
	return result;
}

void dialer_close(struct dialer *dialer)
{
	if (!dialer)
		return;
	hang_up(dialer);
	socket_context_destroy(dialer->zmq);
	free(dialer);
}

int dialer_send(struct dialer *dialer, const void *bytes, size_t size)
{
	return dialer->socket && !socket_send(dialer->socket, bytes, size, false) ? 0 : -EAGAIN;
}
