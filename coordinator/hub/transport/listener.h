/* SPDX-License-Identifier: MIT */
/*
 * A hub's ZeroMQ socket. Every peer proves who it is before it can send anything: with a CURVE key
 * on tcp://, and by the kernel's word on its user on ipc://. What it may do is looked up again for
 * each message, so taking a key off the list takes effect on open connections too.
 */
#pragma once

#include "coordinator/hub/hub.h"
#include "protocol/keys.h"

struct listener;
struct peer;

/** One of the two is set. */
struct credential {
	const char *key; /* as key_to_text() writes it, or NULL */
	uint32_t uid;
};

struct rights {
	bool may_serve; /* as an agent */
	bool may_ask;
	uint32_t uid;		/* whose jobs it may ask about; or ANY_USER */
	const char *namespaces; /* NULL, or the only ones; valid until rights are next looked up */
};

struct listener_events {
	/* With no right at all, the peer is not let in. */
	struct rights (*rights_of)(void *context, const struct credential *credential);

	/* A query or a cancellation, from a peer that may ask. These two are NULL if none may. */
	void (*asked)(void *context, struct peer *peer, const struct rights *rights,
		      const struct message *message);
	/* The peer is about to be freed. */
	void (*gone)(void *context, struct peer *peer);
};

/** Starts ZeroMQ's threads, so fork before this. */
int listener_create(struct hub *hub, int io_threads, const struct listener_events *events,
		    void *context, struct error *err, struct listener **ret);
void listener_close(struct listener *listener);

/** A listening socket for listener_listen(), for an ipc:// @address. Return: it, or a negative
 * errno.
 */
int listener_open_ipc(const char *address, struct error *err);

/** Listen on a tcp:// @address with @keys, or on an ipc:// one with @fd, which is taken over. */
int listener_listen(struct listener *listener, const char *address, const struct keys *keys, int fd,
		    struct error *err);

/** What @peer may do now, which can differ from one message to the next. */
struct rights listener_rights(const struct peer *peer);

/** For the log: its public key, or "uid" and its user's ID. */
const char *listener_peer_name(const struct peer *peer);

/** Return: 0, -EAGAIN if the peer's queue is full, or another errno if it cannot be reached. */
int listener_send(struct peer *peer, enum message_kind kind, uint32_t request, const void *body);
void listener_send_failure(struct peer *peer, uint32_t request, const struct error *err);
