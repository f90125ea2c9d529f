// SPDX-License-Identifier: MIT
#include "coordinator/hub/transport/connection_table.h"

#include <fcntl.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <utlist.h>

#include "base/log.h"
#include "base/reader.h"
#include "base/tcp.h"
#include "base/text.h"
#include "protocol/keys.h"

#define MONITOR_ADDRESS "inproc://connections"
#define EVENTS (ZMQ_EVENT_LISTENING | ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED)
#define HANDSHAKE_BYTES 4096 /* several times what one takes */
#define BYTES_CHECK_MS 50

/* Oldest first. */
struct connection_list {
	struct held_connection *first;
	uint32_t count;
};

struct held_connection {
	int fd; /* libzmq's, which it may have closed and used again by now */
	int duplicate;
	struct connection_list *list;
	char user[KEY_TEXT_SIZE];
	struct held_connection *prev, *next;
	UT_hash_handle hh;
};

/* What a listening socket and its connections have in common: a path, or a port. */
struct local_name {
	char bytes[sizeof(struct sockaddr_un)];
	struct local_name *next;
};

struct connection_table {
	struct hub_state *hub_state;
	struct socket *router;
	struct socket *monitor;
	uv_timer_t *timer; /* runs while any connection is unproven */
	struct local_name *names;
	struct held_connection *by_fd;
	struct connection_list unproven, limited, unlimited;
	uint64_t share; /* of the descriptors, for each list */
};

static bool read_local_name(int fd, struct local_name *ret)
{
	union {
		struct sockaddr any;
		struct sockaddr_in inet; /* IPv6 has its port in the same place */
		struct sockaddr_un local;
	} address = { .local = { 0 } };

	*ret = (struct local_name){ 0 };
	if (getsockname(fd, &address.any, &(socklen_t){ sizeof(address) }))
		return false;
	memcpy(ret->bytes, &address,
	       address.any.sa_family == AF_UNIX ? sizeof(ret->bytes)
						: offsetof(struct sockaddr_in, sin_addr));
	return true;
}

static void add_name(struct connection_table *table, int fd)
{
	_cleanup_(freep) struct local_name *name = calloc(1, sizeof(*name));

	if (!name || !read_local_name(fd, name))
		return;
	name->next = table->names;
	table->names = take_ptr(name);
}

static bool is_ours(const struct connection_table *table, int fd)
{
	struct local_name own;

	if (!read_local_name(fd, &own))
		return false;
	for (const struct local_name *name = table->names; name; name = name->next)
		if (memcmp(name->bytes, own.bytes, sizeof(own.bytes)) == 0)
			return true;
	return false;
}

static struct held_connection *find(const struct connection_table *table, int fd)
{
	struct held_connection *connection;

	HASH_FIND_INT(table->by_fd, &fd, connection);
	return connection;
}

static void move(struct held_connection *connection, struct connection_list *list)
{
	if (connection->list) {
		DL_DELETE(connection->list->first, connection);
		connection->list->count--;
	}
	connection->list = list;
	if (list) {
		DL_APPEND(list->first, connection);
		list->count++;
	}
}

static void forget(struct connection_table *table, struct held_connection *connection)
{
	if (!connection)
		return;
	move(connection, NULL);
	HASH_DEL(table->by_fd, connection);
	close(connection->duplicate);
	free(connection);
}

static void evict(struct connection_table *table, struct held_connection *connection)
{
	struct hub_state *hub_state = table->hub_state;

	if (log_count(&hub_state->refused_connections) && hub_state->host_table.is_service)
		log_line("closed one of too many connections %s%s (%" PRIu64 " so far)",
			 *connection->user ? "of " : "that have shown no key", connection->user,
			 hub_state->refused_connections);
	shutdown(connection->duplicate, SHUT_RDWR);
	forget(table, connection);
}

/* libzmq keeps a frame as it comes, and takes as large a one in a handshake as after it. */
static void on_check_bytes(uv_timer_t *timer)
{
	struct connection_table *table = timer->data;
	struct held_connection *connection, *next;
	uint64_t total = 0;

	DL_FOREACH_SAFE(table->unproven.first, connection, next)
	{
		uint64_t received = tcp_count_received(connection->duplicate);
		uint64_t surplus = received - MIN(received, HANDSHAKE_BYTES);

		if (total + surplus > UNPROVEN_BYTES_MAX)
			evict(table, connection);
		else
			total += surplus;
	}
	if (!table->unproven.count)
		uv_timer_stop(timer);
}

/* To close a duplicate of the history's file would drop its locks, so this looks first. */
static int duplicate_ours(struct connection_table *table, int fd)
{
	if (!is_ours(table, fd))
		return -1;

	_cleanup_(closep) int duplicate = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	/* libzmq has accepted until no descriptor was left. */
	if (duplicate < 0 && errno == EMFILE && is_ours(table, fd))
		shutdown(fd, SHUT_RDWR);
	return is_ours(table, duplicate) ? take_fd(&duplicate) : -1;
}

static void on_accepted(struct connection_table *table, int fd)
{
	forget(table, find(table, fd));
	if (table->unproven.count >= MIN(table->share, UNPROVEN_CONNECTIONS_MAX))
		evict(table, table->unproven.first);

	_cleanup_(freep) struct held_connection *connection = calloc(1, sizeof(*connection));
	_cleanup_(closep) int duplicate = duplicate_ours(table, fd);

	if (!connection || duplicate < 0)
		return;
	connection->fd = fd;
	HASH_ADD_INT(table->by_fd, fd, connection);
	if (!connection->hh.tbl)
		return;
	connection->duplicate = take_fd(&duplicate);
	move(take_ptr(connection), &table->unproven);
	if (!uv_is_active((uv_handle_t *)table->timer))
		uv_timer_start(table->timer, on_check_bytes, BYTES_CHECK_MS, BYTES_CHECK_MS);
}

/* One that has failed its handshake, or run out of time for it, has sent nothing further. */
static void on_disconnected(struct connection_table *table, struct held_connection *connection)
{
	struct pollfd state = { connection->duplicate, POLLIN | POLLRDHUP, 0 };
	bool is_still_there = poll(&state, 1, 0) >= 0 && !(state.revents & ~POLLIN);

	if (is_still_there && (state.revents || connection->list != &table->unproven))
		hub_state_refuse(table->hub_state, *connection->user ? connection->user : "a peer",
				 "it is too large or damaged, so its connection was closed");
	forget(table, connection);
}

static void on_event(void *context, struct frames *frames)
{
	struct connection_table *table = context;
	struct reader reader =
		READER_INIT(zmq_msg_data(&frames->items[0]), zmq_msg_size(&frames->items[0]));
	uint16_t event = reader_le(&reader, sizeof(event));
	int fd = (int)reader_le(&reader, sizeof(fd));
	struct held_connection *connection = find(table, fd);

	if (event == ZMQ_EVENT_LISTENING)
		add_name(table, fd);
	else if (event == ZMQ_EVENT_ACCEPTED)
		on_accepted(table, fd);
	else if (event == ZMQ_EVENT_DISCONNECTED && connection)
		on_disconnected(table, connection);
}

int connection_table_create(struct hub_state *hub_state, void *zmq, struct socket *router,
			    struct error *err, struct connection_table **ret)
{
	struct connection_table *table = *ret = calloc(1, sizeof(*table));
	struct rlimit limit;

	if (!table || getrlimit(RLIMIT_NOFILE, &limit) ||
	    !(table->timer = loop_timer_create(hub_state->loop, table)))
		return error_set(err, -errno, "cannot start ZeroMQ");
	table->hub_state = hub_state;
	table->router = router;
	table->share = MAX(limit.rlim_cur / DESCRIPTOR_PARTS, 1);

	int result = socket_create(hub_state->loop, zmq, ZMQ_PAIR, on_event, table, err,
				   &table->monitor);

	/* With a limit on the queue, libzmq's threads would wait for us, even as we close. */
	if (!result && (socket_set(table->monitor, ZMQ_RCVHWM, 0) ||
			zmq_socket_monitor(socket_handle(router), MONITOR_ADDRESS, EVENTS) ||
			zmq_connect(socket_handle(table->monitor), MONITOR_ADDRESS)))
		return error_set(err, -errno, "cannot watch a ZeroMQ socket");
	return result;
}

void connection_table_close(struct connection_table *table)
{
	if (!table)
		return;
	if (table->monitor)
		zmq_socket_monitor(socket_handle(table->router), NULL, 0);
	socket_close(table->monitor);
	loop_handle_close(table->timer);
	while (table->by_fd)
		forget(table, table->by_fd);
	while (table->names) {
		struct local_name *name = table->names;

		table->names = name->next;
		free(name);
	}
	free(table);
}

void connection_table_update(struct connection_table *table)
{
	socket_receive(table->monitor, UNPROVEN_CONNECTIONS_MAX);
}

bool connection_table_is_unproven(const struct connection_table *table, int fd)
{
	const struct held_connection *connection = find(table, fd);

	return connection && connection->list == &table->unproven;
}

static void make_room_for_user(struct connection_table *table, const char *user)
{
	struct held_connection *oldest = NULL, *connection;
	uint32_t count = 0;

	DL_FOREACH(table->limited.first, connection)
	{
		if (text_equal(connection->user, user) && !count++)
			oldest = connection;
	}
	oldest = oldest ?: table->limited.first;
	if (oldest && (count >= CONNECTIONS_PER_USER_MAX || table->limited.count >= table->share))
		evict(table, oldest);
}

void connection_table_admit(struct connection_table *table, int fd, const char *user,
			    bool is_limited)
{
	struct held_connection *connection = find(table, fd);

	snprintf(connection->user, sizeof(connection->user), "%s", user);
	if (is_limited)
		make_room_for_user(table, user);
	if (is_limited || table->unlimited.count < table->share)
		move(connection, is_limited ? &table->limited : &table->unlimited);
	else
		forget(table, connection);
}
