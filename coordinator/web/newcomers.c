// SPDX-License-Identifier: MIT
#include "coordinator/web/newcomers.h"

#include <event2/event.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/clock.h"

/* Then the loop reads requests, or a flood would push connections out before their turn. */
#define ACCEPTS_PER_TURN_MAX 16

/* evhttp 2.1 does not tell when it closes one, so the inode shows whether @fd is still the same. */
struct newcomer {
	int fd;
	ino_t inode; /* 0 if this entry is free */
	int64_t end_ns;
};

struct newcomers {
	struct evconnlistener *listener;
	struct event *turn_end;
	struct event *timer;
	struct bufferevent *latest; /* not yet in @ring */
	uint32_t accepts_in_turn;
	size_t capacity;
	size_t oldest;
	struct newcomer ring[NEWCOMERS_MAX];
};

static ino_t inode_of(int fd)
{
	struct stat status;

	return fd < 0 || fstat(fd, &status) || !S_ISSOCK(status.st_mode) ? 0 : status.st_ino;
}

/* evhttp then finds it ended, and closes it. */
static void evict(struct newcomer *newcomer)
{
	if (newcomer->inode && inode_of(newcomer->fd) == newcomer->inode)
		shutdown(newcomer->fd, SHUT_RDWR);
	*newcomer = (struct newcomer){ 0 };
}

static void note_latest(struct newcomers *newcomers)
{
	if (!newcomers->latest)
		return;

	struct newcomer *place = &newcomers->ring[newcomers->oldest];
	int fd = bufferevent_getfd(newcomers->latest);

	bufferevent_decref(take_ptr(newcomers->latest));
	evict(place);
	*place = (struct newcomer){ fd, inode_of(fd),
				    clock_monotonic_ns() + NEWCOMER_MAX_S * NS_PER_S };
	newcomers->oldest = (newcomers->oldest + 1) % newcomers->capacity;
}

static void on_turn_end(evutil_socket_t fd _unused_, short what _unused_, void *context)
{
	struct newcomers *newcomers = context;

	note_latest(newcomers);
	if (newcomers->accepts_in_turn >= ACCEPTS_PER_TURN_MAX)
		evconnlistener_enable(newcomers->listener);
	newcomers->accepts_in_turn = 0;
}

static void on_timer(evutil_socket_t fd _unused_, short what _unused_, void *context)
{
	struct newcomers *newcomers = context;
	int64_t now_ns = clock_monotonic_ns();

	for_each_item(newcomer, &newcomers->ring[0], newcomers->capacity)
		if (newcomer->end_ns <= now_ns)
			evict(newcomer);
}

struct newcomers *newcomers_create(struct evconnlistener *listener, size_t descriptor_limit)
{
	_cleanup_(newcomers_destroyp) struct newcomers *newcomers = calloc(1, sizeof(*newcomers));
	struct event_base *base = evconnlistener_get_base(listener);

	if (!newcomers)
		return NULL;
	newcomers->listener = listener;
	newcomers->capacity = MAX(MIN(NEWCOMERS_MAX, descriptor_limit / 2), 1);
	newcomers->turn_end = event_new(base, -1, 0, on_turn_end, newcomers);
	newcomers->timer = event_new(base, -1, EV_PERSIST, on_timer, newcomers);
	if (!newcomers->turn_end || !newcomers->timer ||
	    event_add(newcomers->timer, &(struct timeval){ .tv_sec = 1 }))
		return NULL;
	return take_ptr(newcomers);
}

void newcomers_destroy(struct newcomers *newcomers)
{
	if (!newcomers)
		return;
	if (newcomers->latest)
		bufferevent_decref(newcomers->latest);
	if (newcomers->turn_end)
		event_free(newcomers->turn_end);
	if (newcomers->timer)
		event_free(newcomers->timer);
	free(newcomers);
}

void newcomers_add(struct newcomers *newcomers, struct bufferevent *connection)
{
	note_latest(newcomers);
	bufferevent_incref(connection);
	newcomers->latest = connection;
	if (++newcomers->accepts_in_turn >= ACCEPTS_PER_TURN_MAX)
		evconnlistener_disable(newcomers->listener);
	event_active(newcomers->turn_end, EV_TIMEOUT, 0);
}

void newcomers_admit(struct newcomers *newcomers, struct bufferevent *connection)
{
	int fd = bufferevent_getfd(connection);

	for_each_item(newcomer, &newcomers->ring[0], newcomers->capacity)
		if (newcomer->fd == fd)
			*newcomer = (struct newcomer){ 0 };
}
