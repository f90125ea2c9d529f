/* SPDX-License-Identifier: MIT */
/* One request to many agents: who was asked, who has answered, and who never will, and why. */
#pragma once

#include "base/loop.h"
#include "coordinator/hub/hosts/host_table.h"

/** What all the fanouts of a hub share. */
struct hub_state {
	uv_loop_t *loop;
	struct host_table host_table;
	struct fanout *fanouts;
	uint32_t last_id;
	uint64_t refused_messages;
	uint64_t refused_connections;
};

struct fanout_target {
	struct node *node;
	uint32_t generation; /* the node's, when it was asked */
	uint32_t index;
	int64_t due_ns; /* when its next reply is due, on the monotonic clock; the asker may move it
			 */
	int64_t pinged_ns;
	bool done;
	bool failed;
	UT_hash_handle hh;
};

struct fanout_events {
	/* Return: 0, or an errno with @err, which makes the target fail. */
	int (*replied)(void *context, struct fanout_target *target, const struct message *message,
		       struct error *err);
	/* At most once for each target, even one that is done. */
	void (*failed)(void *context, struct fanout_target *target, const struct error *err);
	/* After the others, and several times a second. Only this one may close the fanout. */
	void (*changed)(void *context);
	/* Before @failed, if the agent itself has said so. May be NULL. */
	void (*refused)(void *context, struct fanout_target *target, const struct failure *failure);
};

struct fanout {
	struct fanout_target *targets;
	uint32_t target_count;
	uint32_t waiting_count; /* neither done nor failed */

	/* private */
	struct hub_state *hub_state;
	uint32_t id;
	struct fanout_target *by_node;
	int64_t timeout_ns;
	int64_t ticked_ns;
	int64_t replied_ns;
	const struct fanout_events *events;
	void *context;
	uv_timer_t *timer;
	msgpack_sbuffer out;
	UT_hash_handle hh;
};

/** Count a message that was malformed or out of place. @from names its sender. */
void hub_state_refuse(struct hub_state *hub_state, const char *from, const char *why);

/** Pass a reply from @node to its fanout. It is dropped if that is over. */
void hub_state_deliver(struct hub_state *hub_state, struct node *node,
		       const struct message *message);

/** A target fails when its reply is @timeout_ns overdue, or its node is lost or was so already. */
int fanout_create(struct hub_state *hub_state, struct node *const *nodes, uint32_t count,
		  int64_t timeout_ns, const struct fanout_events *events, void *context,
		  struct fanout **ret);
void fanout_close(struct fanout *fanout);

/** Send to @target, or for NULL to all. No event comes at once, even if it cannot be reached. */
void fanout_send(struct fanout *fanout, struct fanout_target *target, enum message_kind kind,
		 const void *body);

void fanout_mark_done(struct fanout *fanout, struct fanout_target *target);

/** Make every target that is still awaited fail for having been too slow. */
void fanout_expire(struct fanout *fanout);
