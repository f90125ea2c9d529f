/* SPDX-License-Identifier: MIT */
/* The calling end of a connection to a hub: an agent's, or a command's to the coordinator. */
#pragma once

#include <limits.h>

#include "protocol/keys.h"
#include "protocol/socket.h"

#define DIALER_NO_UID UINT32_MAX

struct dialer;

struct dialer_events {
	/* @hub_uid is the user at the other end of an ipc:// socket, else DIALER_NO_UID. */
	void (*message)(void *context, uint32_t hub_uid, const void *bytes, size_t size);

	/*
	 * An attempt has failed: -ECONNREFUSED if nothing listens, -EACCES if our key is not
	 * allowed, -EPROTO if the other end is not the coordinator of our key. May be NULL.
	 */
	void (*trouble)(void *context, const struct error *err);
};

/**
 * Start dialling @address, which must outlive the dialer. It dials again by itself when the
 * connection breaks, and the hub greets each new connection with a MESSAGE_WELCOME.
 *
 * A name is tried in IPv4 and in IPv6, and never looked up on @loop. For tcp://, the key is read
 * from @key_path, or for NULL from ~/.config/hangdx/key.
 */
int dialer_create(uv_loop_t *loop, const char *address, const char *key_path,
		  const struct dialer_events *events, void *context, struct error *err,
		  struct dialer **ret);

/** The file of the key: @given, or for NULL the usual one. Return: @ret. */
const char *dialer_key_path(const char *given, char ret[PATH_MAX]);

/** Not to be called from an event. Accepts NULL. */
void dialer_close(struct dialer *dialer);

/** Start afresh. libzmq never dials again after a refusal, and is slow to see a dead network. */
int dialer_redial(struct dialer *dialer, struct error *err);

/** Return: 0, or -EAGAIN if there is no connection or its queue is full. */
int dialer_send(struct dialer *dialer, const void *bytes, size_t size);
