// SPDX-License-Identifier: MIT
#include "coordinator/http/chat.h"

#include <jansson.h>
#include <sys/param.h>

#include "base/text.h"
#include "coordinator/http/http.h"

#define THOUGHTS_END "</think>"
#define COMPLETIONS_PATH "/chat/completions"
#define JWT_START "eyJ"
#define NAME_BYTES_MAX 80
#define COMPLAINT_BYTES_MAX 300

/* The length of @text's first @most bytes, less a character that would be cut. */
static size_t whole_characters(const char *text, size_t length, size_t most)
{
	if (length <= most)
		return length;
	while (most && ((unsigned char)text[most] & 0xc0) == 0x80)
		most--;
	return most;
}

char *chat_make_body(const struct chat *chat)
{
	const char *message = chat->message;
	size_t length = whole_characters(message, strlen(message), CHAT_MESSAGE_BYTES_MAX);
	json_auto_t *body = json_pack(
		"{ss* s[{ss ss} {ss ss%+}] sb}", "model", chat->model, "messages", "role", "system",
		"content", chat->instructions, "role", "user", "content", message, length,
		message[length] ? "\n(the rest is left out)" : "", "stream", 0);

	return body ? json_dumps(body, JSON_INDENT(1)) : NULL;
}

/* The endpoint may be the API's base or the whole address, and may end in a query. */
static const char *completions_url(struct arena *arena, const char *endpoint)
{
	int length = strcspn(endpoint, "?#");
	const char *query = endpoint + length;

	while (endpoint[length - 1] == '/')
		length--;

	const char *base = arena_printf(arena, "%.*s", length, endpoint);

	return arena_printf(arena, "%s%s%s", base,
			    text_ends_with(base, COMPLETIONS_PATH) ? "" : COMPLETIONS_PATH, query);
}

/*
 * Azure's addresses with an api-version take a key only in the header api-key. OpenAI's client
 * sends it as a bearer token too, which a gateway may go by. A token of Entra ID is no key.
 */
static bool needs_api_key(const char *endpoint, const char *key)
{
	return (strstr(endpoint, "?api-version=") || strstr(endpoint, "&api-version=")) &&
	       !(text_starts_with(key, JWT_START) && strchr(key, '.'));
}

static const char *plain_text(struct arena *arena, const json_t *string, size_t most)
{
	const char *text = json_string_value(string) ?: "";

	return arena_text(arena, text, whole_characters(text, json_string_length(string), most));
}

static const char *plain_lines(struct arena *arena, const char *text, bool is_cut)
{
	text += strspn(text, " \r\n");

	size_t length = whole_characters(text, strlen(text), CHAT_ANSWER_BYTES_MAX), used = 0;
	char *lines = arena_alloc(arena, TEXT_ESCAPED_SIZE(length) + 1, 1);

	is_cut |= text[length] != '\0';
	while (length && strchr(" \r\n", text[length - 1]))
		length--;
	for (size_t at = 0; lines && at < length;) {
		size_t part = MIN(strcspn(text + at, "\t\r\n"), length - at);

		used += text_escape(text + at, part, lines + used);
		at += part + 1;
		if (at > length || text[at - 1] != '\r')
			lines[used++] = at <= length && text[at - 1] == '\t' ? ' ' : '\n';
	}
	return used ? arena_printf(arena, "%s%s", lines, is_cut ? "(cut short)\n" : "") : "";
}

static int refuse_status(const json_t *root, int status, const char *key, struct arena *arena,
			 struct error *err)
{
	const json_t *error = json_object_get(root, "error") ?: root;
	const json_t *message = json_object_get(error, "message") ?: error;
	/* Some servers repeat a key that they refuse. */
	bool has_key = key && strstr(json_string_value(message) ?: "", key);
	const char *why = has_key ? "" : plain_text(arena, message, COMPLAINT_BYTES_MAX);

	error_say(err, -EIO, "the endpoint answered with HTTP status %d%s%s", status,
		  *why ? ": " : "", why);
	if (status == 401 || status == 403)
		error_remedy(err, "put its key in " CHAT_KEY_VARIABLE);
	else if (status < 500 && status != 429)
		error_remedy(err, "check --model, and --endpoint, which usually ends in /v1");
	return -EIO;
}

/* Unless its server is told to part them, a reasoning model's thoughts come before its answer. */
static const char *after_thoughts(const char *text)
{
	const char *end = strstr(text, THOUGHTS_END);

	return end ? end + strlen(THOUGHTS_END) : text;
}

int chat_ask(const struct chat *chat, struct arena *arena, struct error *err,
	     struct chat_answer *ret)
{
	_cleanup_(freep) char *body = chat_make_body(chat);
	const char *key = getenv(CHAT_KEY_VARIABLE);
	struct http_request request = { .url = completions_url(arena, chat->endpoint),
					.token = key && *key ? key : NULL,
					.json = body,
					.timeout_ns = chat->timeout_ns,
					.has_api_key = key && needs_api_key(chat->endpoint, key) };
	struct http_reply reply;

	if (!body)
		return error_say(err, -EINVAL, "cannot make the request");
	if (http_post(&request, err, &reply))
		return -EIO;

	json_auto_t *root = json_loadb(reply.body, reply.size, JSON_ALLOW_NUL, NULL);
	const json_t *choice = json_array_get(json_object_get(root, "choices"), 0);
	const json_t *content = json_object_get(json_object_get(choice, "message"), "content");
	const char *ending = json_string_value(json_object_get(choice, "finish_reason")) ?: "";

	free(reply.body);
	if (reply.status != 200)
		return refuse_status(root, reply.status, request.token, arena, err);
	if (!root)
		return error_say(err, -EBADMSG, "the reply is not JSON");
	ret->model = plain_text(arena, json_object_get(root, "model"), NAME_BYTES_MAX);
	ret->text = plain_lines(arena, after_thoughts(json_string_value(content) ?: ""),
				text_equal(ending, "length"));
	return *ret->text ? 0
			  : error_say(err, -EBADMSG,
				      "the reply has no text in choices[0].message.content");
}
