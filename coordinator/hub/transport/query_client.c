// SPDX-License-Identifier: MIT
#include "coordinator/hub/transport/query_client.h"

#include <sys/param.h>

#include "base/clock.h"
#include "protocol/capture_file.h"
#include "protocol/dialer.h"

#define ATTEMPTS_MAX 4
#define NOBODY_THERE_NS NS_PER_S   /* how long to keep dialling a port that was never open */
#define PACKING_NS (10 * NS_PER_S) /* for the coordinator to make a file of a large capture */
#define SILENCE_MIN_NS (2 * NS_PER_S)

struct query_client {
	const char *address;
	const struct query *query;
	hub_callback callback; /* NULL once called */
	void *context;
	query_client_text_callback show_text;
	struct query_result answer; /* has the text, once that has been shown */
	struct dialer *dialer;
	uv_timer_t *timer;
	uint32_t attempt; /* also the ID of the request */
	struct error trouble;
	struct progress progress;
	msgpack_sbuffer bytes;
};

static void deliver(struct query_client *client)
{
	struct query_result answer = client->answer;

	client->answer = QUERY_RESULT_INIT;
	uv_timer_stop(client->timer);
	take_ptr(client->callback)(client->context, &answer);
}

static void fail(struct query_client *client, const struct error *err)
{
	client->answer.error = *err;
	deliver(client);
}

static int64_t silence_ns(const struct query_client *client)
{
	return MAX(client->query->timeout_ns, SILENCE_MIN_NS);
}

static void on_silence(uv_timer_t *timer)
{
	struct query_client *client = timer->data;

	if (!client->trouble.code) {
		error_say(&client->trouble, -ETIMEDOUT,
			  "the coordinator at %s has not answered for %.3g s", client->address,
			  (double)silence_ns(client) / NS_PER_S);
		error_remedy(&client->trouble,
			     "check it and the network, or do without it: --via or --local");
	}
	fail(client, &client->trouble);
}

static void wait_for(struct query_client *client, int64_t span_ns)
{
	loop_timer_start_at(client->timer, on_silence, clock_monotonic_ns() + span_ns);
}

static void on_trouble(void *context, const struct error *err)
{
	struct query_client *client = context;

	if (!client->callback)
		return;
	if (err->code == -EACCES) {
		fail(client, err);
		return;
	}
	if (!client->attempt && !client->trouble.code)
		wait_for(client, NOBODY_THERE_NS);
	client->trouble = *err;
}

static int send_query(struct query_client *client, struct error *err)
{
	if (client->answer.text)
		return error_say(err, -ECONNRESET,
				 "the connection to %s broke before the capture had come",
				 client->address);
	if (++client->attempt > ATTEMPTS_MAX)
		return error_say(err, -ECONNRESET, "the connection to %s keeps breaking",
				 client->address);

	int result = message_encode(MESSAGE_QUERY, client->attempt, client->query, &client->bytes);
	if (result)
		return error_set(err, result, "cannot send the query");
	/* If this fails, the connection has broken again, and the next one is greeted too. */
	dialer_send(client->dialer, client->bytes.data, client->bytes.size);
	msgpack_sbuffer_clear(&client->bytes);
	return 0;
}

static int add_part(struct query_client *client, const struct part *part, struct error *err)
{
	const msgpack_sbuffer *bytes = &client->bytes;
	struct query_result *answer = &client->answer;

	if (bytes->size > CAPTURE_FILE_BYTES_MAX ||
	    msgpack_sbuffer_write(&client->bytes, (const char *)part->bytes, part->size))
		return error_set(err, -ENOMEM, "cannot take the coordinator's answer");
	if (!part->is_last)
		return 0;
	if (client->query->kind == QUERY_CAPTURE || client->query->kind == QUERY_STORED) {
		if (!answer->text)
			capture_file_decode(bytes->data, bytes->size, "the coordinator's answer",
					    &answer->error, &answer->capture);
		answer->file = client->bytes;
		msgpack_sbuffer_init(&client->bytes);
	} else {
		codec_decode(&listing_codec, bytes->data, bytes->size, &answer->arena,
			     &answer->error, &answer->listing);
	}
	deliver(client);
	return 0;
}

static int take_text(struct query_client *client, const struct verdict_text *text,
		     struct error *err)
{
	struct query_result *answer = &client->answer;
	struct verdict_text *copy = arena_new(&answer->arena, struct verdict_text, 1);

	if (!copy || codec_copy(&verdict_text_codec, text, &answer->arena, copy))
		return error_set(err, -ENOMEM, "cannot take the coordinator's answer");
	if (client->show_text(client->context, copy, err))
		return err->code;
	answer->text = copy;
	wait_for(client, silence_ns(client) + PACKING_NS);
	if (!text->is_stuck && !client->query->text.wants_capture)
		deliver(client);
	return 0;
}

static int take_message(struct query_client *client, const struct message *message,
			struct error *err)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(MESSAGE_DECODED_MAX);
	union message_body body;
	int result = message_decode(message, &arena, err, &body);

	if (result == -ENOTSUP)
		return 0;
	if (result)
		return error_say(err, result, "cannot read what the coordinator says: %s",
				 err->message);
	if (message->kind == MESSAGE_WELCOME)
		return send_query(client, err);
	if (message->request != client->attempt)
		return 0;
	if (message->kind == MESSAGE_FAILURE)
		return failure_to_error(&body.failure, err);
	if (message->kind == MESSAGE_VERDICT && client->query->text.width && !client->answer.text)
		return take_text(client, &body.verdict, err);
	if (message->kind == MESSAGE_PROGRESS)
		client->progress = body.progress;
	return message->kind == MESSAGE_PART ? add_part(client, &body.part, err) : 0;
}

static void on_message(void *context, uint32_t hub_uid _unused_, const void *bytes, size_t size)
{
	struct query_client *client = context;
	struct error err = { 0 };
	struct message message;

	if (!client->callback)
		return;
	client->trouble.code = 0;
	wait_for(client, silence_ns(client));
	if (message_open(bytes, size, &err, &message) || take_message(client, &message, &err))
		fail(client, &err);
}

int query_client_create(uv_loop_t *loop, const char *address, const char *key_path,
			const struct query *query, hub_callback callback,
			query_client_text_callback show_text, void *context, struct error *err,
			struct query_client **ret)
{
	static const struct dialer_events events = { on_message, on_trouble };
	struct query_client *client = malloc(sizeof(*client));

	if (!client)
		return error_set(err, -ENOMEM, "cannot connect to %s", address);
	*client = (struct query_client){ .address = address,
					 .query = query,
					 .callback = callback,
					 .context = context,
					 .show_text = show_text,
					 .answer = QUERY_RESULT_INIT,
					 .timer = loop_timer_create(loop, client) };

	int result = client->timer ? dialer_create(loop, address, key_path, &events, client, err,
						   &client->dialer)
				   : error_set(err, -ENOMEM, "cannot connect to %s", address);
	if (result) {
		query_client_close(client);
		return result;
	}
	wait_for(client, silence_ns(client));
	*ret = client;
	return 0;
}

void query_client_close(struct query_client *client)
{
	if (!client)
		return;
	dialer_close(client->dialer);
	loop_handle_close(client->timer);
	msgpack_sbuffer_destroy(&client->bytes);
	query_result_deinit(&client->answer);
	free(client);
}

struct progress query_client_progress(const struct query_client *client)
{
	return client->progress;
}
