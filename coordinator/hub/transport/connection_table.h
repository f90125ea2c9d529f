/* SPDX-License-Identifier: MIT */
/*
 * The connections behind a listener's socket, which libzmq neither limits nor lets us close.
 *
 * Its monitor tells of each one's descriptor, and this keeps a duplicate. Through that, the oldest
 * connection that has not got in, or a user's oldest, is ended to make room. It also shows when
 * libzmq has hung up on a peer that is still there, which is all that it does about a frame that is
 * too large or damaged.
 */
#pragma once

#include "coordinator/hub/requests/fanout.h"
#include "protocol/socket.h"

#define UNPROVEN_CONNECTIONS_MAX 32768 /* past it, the oldest is closed, counted and logged */
#define UNPROVEN_BYTES_MAX (64 << 20)  /* that they have sent in all; further senders are closed */
#define CONNECTIONS_PER_USER_MAX 64
/* Each kind of duplicate has at most this part of the limit on open files. */
#define DESCRIPTOR_PARTS 8 /* past its part, the oldest is closed, or else is not watched */

struct connection_table;

/** Call it before @router is bound, and either way close the table before @router. */
int connection_table_create(struct hub_state *hub_state, void *zmq, struct socket *router,
			    struct error *err, struct connection_table **ret);
void connection_table_close(struct connection_table *table);

/** Take in what the monitor has told. Call it before a handshake may succeed. */
void connection_table_update(struct connection_table *table);

/** True if no message has come yet on the connection that libzmq has as @fd. */
bool connection_table_is_unproven(const struct connection_table *table, int fd);

/** Let an unproven connection stay. With @is_limited, it counts among those of @user. */
void connection_table_admit(struct connection_table *table, int fd, const char *user,
			    bool is_limited);
