/* SPDX-License-Identifier: MIT */
/* A ZeroMQ socket on a libuv loop, and the addresses that it takes. */
#pragma once

#include <stdbool.h>
#include <zmq.h>

#include "base/loop.h"

#define SOCKET_FRAMES_MAX 9
/* The largest message, and room for its encryption. Past it, libzmq hangs up. */
#define SOCKET_FRAME_BYTES_MAX (17 << 20)
#define SOCKET_QUEUE_MAX 256 /* messages, to or from each peer; further ones are refused */

struct socket;

/** The frames of one message. Those past SOCKET_FRAMES_MAX are counted and dropped. */
struct frames {
	zmq_msg_t items[SOCKET_FRAMES_MAX];
	size_t count;
};

typedef void (*socket_callback)(void *context, struct frames *frames);

/** A ZeroMQ context, with its threads. Fork before this. End it with socket_context_destroy(). */
int socket_context_create(int io_threads, struct error *err, void **ret);
void socket_context_destroy(void *zmq);

/** With bounded queues and frames, and no lingering. @callback may close the socket. */
int socket_create(uv_loop_t *loop, void *zmq, int type, socket_callback callback, void *context,
		  struct error *err, struct socket **ret);

/** No callback follows. Accepts NULL. */
void socket_close(struct socket *socket);

/** Pass up to @count waiting messages to the callback now, as the loop would later. */
void socket_receive(struct socket *socket, int count);

/** The handle for libzmq's own functions. */
void *socket_handle(const struct socket *socket);

/** Return: 0 or a negative errno. */
int socket_set(struct socket *socket, int option, int value);

/** Never waits. Return: 0, -EAGAIN if the queue is full, or -EHOSTUNREACH if the peer is gone. */
int socket_send(struct socket *socket, const void *bytes, size_t size, bool more);

/** The user at the other end of an ipc:// connection, from the peer's address as libzmq gives it.
 */
bool socket_peer_uid(const char *peer_address, uint32_t *ret);

/** A parser for struct flag: a const char *, which is tcp://HOST:PORT or ipc://PATH. */
int socket_flag_address(const char *text, struct error *err, void *value);

static inline bool socket_is_ipc(const char *address)
{
	return address[0] == 'i';
}

static inline const char *socket_ipc_path(const char *address)
{
	return address + sizeof("ipc://") - 1;
}
