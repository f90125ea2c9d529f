// SPDX-License-Identifier: MIT
#include "coordinator/hub/requests/fanout.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"

#define TICK_MS 50
#define TARGETS_PER_TICK_MS 100 /* a tick looks at every target, so large fanouts tick less */
#define PING_AFTER_NS NS_PER_S
#define PINGS_PER_TICK 32
#define LATE_TICK_NS (500 * NS_PER_MS)

void hub_state_refuse(struct hub_state *hub_state, const char *from, const char *why)
{
	if (log_count(&hub_state->refused_messages) && hub_state->host_table.is_service)
		log_line("refused a message from %s (%" PRIu64 " so far): %s", from,
			 hub_state->refused_messages, why);
}

void fanout_mark_done(struct fanout *fanout, struct fanout_target *target)
{
	fanout->waiting_count -= !target->done && !target->failed;
	target->done = true;
}

static void fail_target(struct fanout *fanout, struct fanout_target *target,
			const struct error *err)
{
	if (target->failed)
		return;
	fanout->waiting_count -= !target->done;
	target->failed = true;
	fanout->events->failed(fanout->context, target, err);
}

static bool is_lost(const struct fanout_target *target)
{
	return target->node->state != NODE_UP || target->node->generation != target->generation;
}

static void fail_lost(struct fanout *fanout, struct fanout_target *target)
{
	struct error err = { 0 };

	error_say(&err, -EHOSTUNREACH, "%s", target->node->trouble);
	if (fanout->hub_state->host_table.is_service)
		error_remedy(&err, "check the host, its network and its agent; see `hangdx nodes`");
	fail_target(fanout, target, &err);
}

static void fail_late(struct fanout *fanout, struct fanout_target *target)
{
	struct error err = { 0 };

	error_say(&err, -ETIMEDOUT, "its agent did not answer within %.3g s",
		  (double)fanout->timeout_ns / NS_PER_S);
	error_remedy(&err, "check the host and its network, or try a longer --timeout");
	fail_target(fanout, target, &err);
}

void fanout_expire(struct fanout *fanout)
{
	for_each_item(target, fanout->targets, fanout->target_count) {
		if (!target->done)
			fail_late(fanout, target);
	}
}

static void send_encoded(struct fanout *fanout, struct fanout_target *target)
{
	struct host_table *host_table = &fanout->hub_state->host_table;

	if (!is_lost(target) && host_table_send(host_table, target->node, &fanout->out) == -EAGAIN)
		host_table_lose(host_table, target->node, "its agent has stopped taking messages");
}

void fanout_send(struct fanout *fanout, struct fanout_target *target, enum message_kind kind,
		 const void *body)
{
	/* If it cannot be encoded, it is never answered, and that is reported in time. */
	if (message_encode(kind, fanout->id, body, &fanout->out))
		return;
	if (target)
		send_encoded(fanout, target);
	for (uint32_t i = 0; !target && i < fanout->target_count; i++)
		send_encoded(fanout, &fanout->targets[i]);
}

static void on_tick(uv_timer_t *timer)
{
	struct fanout *fanout = timer->data;
	int64_t now_ns = clock_monotonic_ns();
	/* If we were the slow one, replies may be waiting unread. */
	bool excused = now_ns - fanout->ticked_ns >
		       LATE_TICK_NS + (int64_t)uv_timer_get_repeat(timer) * NS_PER_MS;
	/* Pings only shorten the wait for the dead, and must not add to the load of the slow. */
	uint32_t pings = fanout->waiting_count <= PINGS_PER_TICK ||
					 now_ns - fanout->replied_ns >= PING_AFTER_NS
				 ? PINGS_PER_TICK
				 : 0;

	fanout->ticked_ns = now_ns;
	for_each_item(target, fanout->targets, fanout->target_count) {
		if (target->failed)
			continue;
		if (pings && !target->done &&
		    now_ns - MAX(target->due_ns, target->pinged_ns) >= PING_AFTER_NS) {
			pings--;
			target->pinged_ns = now_ns;
			fanout_send(fanout, target, MESSAGE_PING, NULL);
		}
		if (is_lost(target))
			fail_lost(fanout, target);
		else if (!target->done && !excused && now_ns - target->due_ns >= fanout->timeout_ns)
			fail_late(fanout, target);
	}
	fanout->events->changed(fanout->context);
}

static int take_failure(struct fanout *fanout, struct fanout_target *target,
			const struct message *message, struct error *err)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(MESSAGE_DECODED_MAX);
	union message_body body;
	int result = message_decode(message, &arena, err, &body);

	if (!result && body.failure.code == EMSGSIZE)
		hub_state_refuse(fanout->hub_state, target->node->name, body.failure.message);
	if (!result && fanout->events->refused)
		fanout->events->refused(fanout->context, target, &body.failure);
	return result ?: failure_to_error(&body.failure, err);
}

void hub_state_deliver(struct hub_state *hub_state, struct node *node,
		       const struct message *message)
{
	struct fanout_target *target = NULL;
	struct fanout *fanout;
	struct error err;

	HASH_FIND(hh, hub_state->fanouts, &message->request, sizeof(message->request), fanout);
	if (fanout)
		HASH_FIND_PTR(fanout->by_node, &node, target);
	if (!target || target->failed || is_lost(target))
		return;

	fanout->replied_ns = clock_monotonic_ns();
	err.remedy[0] = '\0';
	int result = message->kind == MESSAGE_FAILURE
			     ? take_failure(fanout, target, message, &err)
			     : fanout->events->replied(fanout->context, target, message, &err);
	if (result == -EBADMSG) {
		hub_state_refuse(hub_state, node->name, err.message);
		error_say(&err, result, "its agent sent a reply that cannot be read: %s",
			  err.message);
	}
	if (result)
		fail_target(fanout, target, &err);
	fanout->events->changed(fanout->context);
}

int fanout_create(struct hub_state *hub_state, struct node *const *nodes, uint32_t count,
		  int64_t timeout_ns, const struct fanout_events *events, void *context,
		  struct fanout **ret)
{
	struct fanout *fanout = calloc(1, sizeof(*fanout));

	if (!fanout)
		return -ENOMEM;
	hub_state->last_id = hub_state->last_id + 1 ?: 1;
	*fanout = (struct fanout){ .targets = calloc(count + 1, sizeof(struct fanout_target)),
				   .waiting_count = count,
				   .hub_state = hub_state,
				   .id = hub_state->last_id,
				   .timeout_ns = timeout_ns,
				   .ticked_ns = clock_monotonic_ns(),
				   .events = events,
				   .context = context,
				   .timer = loop_timer_create(hub_state->loop, fanout) };
	HASH_ADD(hh, hub_state->fanouts, id, sizeof(fanout->id), fanout);

	bool failed = !fanout->targets || !fanout->timer || !fanout->hh.tbl;
	while (!failed && fanout->target_count < count) {
		uint32_t index = fanout->target_count++;
		struct fanout_target *target = &fanout->targets[index];

		*target = (struct fanout_target){ .node = nodes[index],
						  .generation = nodes[index]->generation,
						  .index = index,
						  .due_ns = fanout->ticked_ns };
		target->node->pins++;
		HASH_ADD_PTR(fanout->by_node, node, target);
		failed = !target->hh.tbl;
	}
	if (failed) {
		fanout_close(fanout);
		return -ENOMEM;
	}
	uv_timer_start(fanout->timer, on_tick, 0, TICK_MS + count / TARGETS_PER_TICK_MS);
	*ret = fanout;
	return 0;
}

void fanout_close(struct fanout *fanout)
{
	if (!fanout)
		return;
	if (fanout->hh.tbl)
		HASH_DEL(fanout->hub_state->fanouts, fanout);
	HASH_CLEAR(hh, fanout->by_node);
	for_each_item(target, fanout->targets, fanout->target_count)
		target->node->pins--;
	loop_handle_close(fanout->timer);
	msgpack_sbuffer_destroy(&fanout->out);
	free(fanout->targets);
	free(fanout);
}
