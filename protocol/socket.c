// SPDX-License-Identifier: MIT
#include "protocol/socket.h"

#include <sys/param.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/text.h"

#define BATCH_MAX 256 /* messages between two turns of the loop */
/* Its name is in the draft API only, but the option works in any build. */
#define ZERO_COPY_RECV 10
#define KEEPALIVE_IDLE_S 30
#define KEEPALIVE_INTERVAL_S 10

/*
 * ZMQ_FD only says "look again", and any call on the socket can use that signal up. So @poll merely
 * wakes the loop, @prepare looks before each sleep, and @idle receives.
 */
struct socket {
	void *handle; /* NULL once closed */
	uv_poll_t poll;
	uv_prepare_t prepare;
	uv_idle_t idle;
	int open_handles;
	socket_callback callback;
	void *context;
};

int socket_context_create(int io_threads, struct error *err, void **ret)
{
	/* libzmq takes its reconnection jitter and its routing IDs from rand(), unseeded. */
	srand(clock_wall_ns() ^ getpid());
	*ret = zmq_ctx_new();
	if (!*ret)
		return error_set(err, -errno, "cannot start ZeroMQ");
	zmq_ctx_set(*ret, ZMQ_IO_THREADS, io_threads);
	/* Or each message that waits to be read pins an 18 KB buffer, however short it is. */
	zmq_ctx_set(*ret, ZERO_COPY_RECV, 0);
	return 0;
}

void socket_context_destroy(void *zmq)
{
	while (zmq && zmq_ctx_term(zmq) && errno == EINTR)
		;
}

static bool receive(struct socket *socket, struct frames *ret)
{
	bool more = true;

	for (ret->count = 0; more; ret->count++) {
		zmq_msg_t extra;
		zmq_msg_t *frame =
			ret->count < SOCKET_FRAMES_MAX ? &ret->items[ret->count] : &extra;

		zmq_msg_init(frame);
		if (zmq_msg_recv(frame, socket->handle, ZMQ_DONTWAIT) < 0)
			break;
		more = zmq_msg_more(frame);
		if (frame == &extra)
			zmq_msg_close(frame);
	}
	return ret->count;
}

void socket_receive(struct socket *socket, int count)
{
	struct frames frames;

	for (int i = 0; i < count && socket->handle && receive(socket, &frames); i++) {
		socket->callback(socket->context, &frames);
		for (size_t j = 0; j < MIN(frames.count, SOCKET_FRAMES_MAX); j++)
			zmq_msg_close(&frames.items[j]);
	}
}

static void on_idle(uv_idle_t *idle)
{
	uv_idle_stop(idle);
	socket_receive(idle->data, BATCH_MAX);
}

static void on_prepare(uv_prepare_t *prepare)
{
	struct socket *socket = prepare->data;
	int events = 0;

	if (zmq_getsockopt(socket->handle, ZMQ_EVENTS, &events, &(size_t){ sizeof(events) }) ||
	    events & ZMQ_POLLIN)
		uv_idle_start(&socket->idle, on_idle);
}

static void on_poll(uv_poll_t *poll _unused_, int status _unused_, int events _unused_)
{
}

int socket_set(struct socket *socket, int option, int value)
{
	return zmq_setsockopt(socket->handle, option, &value, sizeof(value)) ? -errno : 0;
}

int socket_create(uv_loop_t *loop, void *zmq, int type, socket_callback callback, void *context,
		  struct error *err, struct socket **ret)
{
	_cleanup_(freep) struct socket *socket = calloc(1, sizeof(*socket));
	const int64_t frame_max = SOCKET_FRAME_BYTES_MAX;
	int fd = -1;

	if (!socket || !(socket->handle = zmq_socket(zmq, type)))
		return error_set(err, -errno, "cannot create a ZeroMQ socket");
	zmq_getsockopt(socket->handle, ZMQ_FD, &fd, &(size_t){ sizeof(fd) });

	int result = uv_poll_init(loop, &socket->poll, fd);
	if (result) {
		zmq_close(socket->handle);
		return error_set(err, result, "cannot watch a ZeroMQ socket");
	}
	zmq_setsockopt(socket->handle, ZMQ_MAXMSGSIZE, &frame_max, sizeof(frame_max));
	socket_set(socket, ZMQ_LINGER, 0);
	socket_set(socket, ZMQ_SNDHWM, SOCKET_QUEUE_MAX);
	socket_set(socket, ZMQ_RCVHWM, SOCKET_QUEUE_MAX);
	/* Not ZMQ_HEARTBEAT_*: in libzmq 4.3.4 a timeout with a full queue aborts the process. */
	socket_set(socket, ZMQ_TCP_KEEPALIVE, 1);
	socket_set(socket, ZMQ_TCP_KEEPALIVE_IDLE, KEEPALIVE_IDLE_S);
	socket_set(socket, ZMQ_TCP_KEEPALIVE_INTVL, KEEPALIVE_INTERVAL_S);

	uv_prepare_init(loop, &socket->prepare);
	uv_idle_init(loop, &socket->idle);
	socket->poll.data = socket->prepare.data = socket->idle.data = socket;
	socket->open_handles = 3;
	socket->callback = callback;
	socket->context = context;
	uv_poll_start(&socket->poll, UV_READABLE, on_poll);
	uv_prepare_start(&socket->prepare, on_prepare);
	*ret = take_ptr(socket);
	return 0;
}

static void on_closed(uv_handle_t *handle)
{
	struct socket *socket = handle->data;

	if (!--socket->open_handles)
		free(socket);
}

void socket_close(struct socket *socket)
{
	if (!socket)
		return;
	uv_close((uv_handle_t *)&socket->poll, on_closed);
	uv_close((uv_handle_t *)&socket->prepare, on_closed);
	uv_close((uv_handle_t *)&socket->idle, on_closed);
	zmq_close(take_ptr(socket->handle));
}

void *socket_handle(const struct socket *socket)
{
	return socket->handle;
}

int socket_send(struct socket *socket, const void *bytes, size_t size, bool more)
{
	int flags = ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0);

	return TEMP_FAILURE_RETRY(zmq_send(socket->handle, bytes, size, flags)) < 0 ? -errno : 0;
}

/* libzmq writes SO_PEERCRED into the address, as "localhost:UID:GID:PID". */
bool socket_peer_uid(const char *peer_address, uint32_t *ret)
{
	const char *first = peer_address ? strchr(peer_address, ':') : NULL;
	char *end = NULL;

	if (first)
		*ret = strtoul(first + 1, &end, 10);
	return first && end > first + 1 && *end == ':';
}

int socket_flag_address(const char *text, struct error *err, void *value)
{
	const size_t path_max = sizeof(((struct sockaddr_un *)NULL)->sun_path) - 1;
	const char *host = text_starts_with(text, "tcp://") ? text + strlen("tcp://") : NULL;
	const char *colon = host ? strrchr(host, ':') : NULL;
	uint64_t port;

	if (text_starts_with(text, "ipc://") && *socket_ipc_path(text)) {
		if (strlen(socket_ipc_path(text)) > path_max)
			return error_say(err, -EINVAL, "a socket's path has at most %zu bytes",
					 path_max);
	} else if (!colon || colon == host || text_to_number(colon + 1, UINT16_MAX, &port) ||
		   !port) {
		return error_say(err, -EINVAL, "expected tcp://HOST:PORT or ipc://PATH");
	}
	*(const char **)value = text;
	return 0;
}
