// SPDX-License-Identifier: MIT
#include "coordinator/hub/requests/host_poll.h"

#include "base/array.h"
#include "base/clock.h"

struct host_poll {
	struct fanout *fanout; /* a target's index is its place in the listing */
	enum message_kind question;
	struct query_result *answer;
	void (*done)(void *context);
	void *context;
};

static int on_replied(void *context, struct fanout_target *target, const struct message *message,
		      struct error *err)
{
	struct host_poll *host_poll = context;
	struct listed_node *listed = &host_poll->answer->listing.nodes[target->index];
	union message_body body;

	if (target->done || message->kind != (host_poll->question == MESSAGE_CHECK ? MESSAGE_CHECKS
										   : MESSAGE_HELLO))
		return error_say(err, -EBADMSG, "a reply of kind %u was not expected",
				 message->kind);
	if (message->kind == MESSAGE_CHECKS) {
		int result = message_decode(message, &host_poll->answer->arena, err, &body);

		if (result)
			return result;
		listed->checks = body.checks.checks;
		listed->check_count = body.checks.check_count;
	}
	fanout_mark_done(host_poll->fanout, target);
	return 0;
}

static void on_failed(void *context, struct fanout_target *target, const struct error *err)
{
	struct query_result *answer = ((struct host_poll *)context)->answer;

	if (!target->done)
		answer->listing.nodes[target->index].trouble =
			arena_text(&answer->arena, err->message, strlen(err->message));
}

static void on_changed(void *context)
{
	struct host_poll *host_poll = context;
	struct arena *arena = &host_poll->answer->arena;
	int64_t now_ns = clock_monotonic_ns();

	if (host_poll->fanout->waiting_count && host_poll->question != MESSAGE_PING)
		return;
	for_each_item(target, host_poll->fanout->targets, host_poll->fanout->target_count) {
		struct listed_node *listed = &host_poll->answer->listing.nodes[target->index];
		const struct node *node = target->node;

		listed->name = arena_text(arena, node->name, strlen(node->name));
		listed->version = arena_text(arena, node->version, strlen(node->version));
		listed->trouble =
			listed->trouble
				?: node->fails_to_watch
				   ? "its agent's workers do not run, so nothing is watched"
				   : "";
		listed->clock_offset_ns = node->clock_offset_ns;
		listed->heard_ago_ns = now_ns - node->heard_ns;
	}
	host_poll->done(host_poll->context);
}

static int compare_nodes(const void *a, const void *b)
{
	return strverscmp((*(struct node *const *)a)->name, (*(struct node *const *)b)->name);
}

int host_poll_create(struct hub_state *hub_state, enum message_kind question, struct node *only,
		     int64_t timeout_ns, struct query_result *answer, void (*done)(void *context),
		     void *context, struct host_poll **ret)
{
	static const struct fanout_events events = { on_replied, on_failed, on_changed, NULL };
	_cleanup_(freep) struct node **nodes =
		calloc(HASH_COUNT(hub_state->host_table.nodes) + 1, sizeof(*nodes));
	_cleanup_(freep) struct host_poll *host_poll = malloc(sizeof(*host_poll));
	uint32_t count = 0;

	if (!nodes || !host_poll)
		return -ENOMEM;
	for_each_node(node, &hub_state->host_table)
	{
		if (only ? node == only : !node->has_left)
			nodes[count++] = node;
	}
	array_sort(nodes, count, compare_nodes);
	*host_poll = (struct host_poll){ NULL, question, answer, done, context };
	answer->listing.nodes = arena_new(&answer->arena, struct listed_node, count);
	if (!answer->listing.nodes || fanout_create(hub_state, nodes, count, timeout_ns, &events,
						    host_poll, &host_poll->fanout))
		return -ENOMEM;
	answer->listing.node_count = count;
	fanout_send(host_poll->fanout, NULL, question, NULL);
	*ret = take_ptr(host_poll);
	return 0;
}

void host_poll_close(struct host_poll *host_poll)
{
	if (host_poll)
		fanout_close(host_poll->fanout);
	free(host_poll);
}

struct progress host_poll_progress(const struct host_poll *host_poll)
{
	const struct fanout *fanout = host_poll->fanout;

	return (struct progress){ .hosts_asked = fanout->target_count,
				  .hosts_answered = fanout->target_count - fanout->waiting_count };
}
