// SPDX-License-Identifier: MIT
#include "protocol/stdio_framing.h"

#include <sys/param.h>
#include <uthash.h>
#include <zmq.h>

#include "base/array.h"
#include "base/text.h"
#include "protocol/message.h"
#include "protocol/stream.h"

#define MARK_TO_HUB "hdx<"
#define MARK_TO_AGENT "hdx>"
#define MARK_SIZE 4
#define CHUNK_BYTES 720 /* srun keeps a line whole up to 1,024 bytes */
#define NOISE_LINE_MAX 4096

/* What one line holds, in Z85, padded to a multiple of four bytes. */
struct chunk {
	uint32_t tag;
	uint16_t size;
	uint8_t is_first;
	uint8_t is_last;
	uint8_t bytes[CHUNK_BYTES];
};

#define CHUNK_HEAD_SIZE offsetof(struct chunk, bytes)
#define CHUNK_TEXT_MAX (sizeof(struct chunk) / 4 * 5)

/* A message of which the last line has not come yet. */
struct partial {
	uint32_t tag;
	char *bytes;
	size_t size;
	size_t capacity;
	UT_hash_handle hh;
};

struct stdio_framing {
	struct stream *stream;
	const struct stdio_framing_events *events;
	void *context;
	uint32_t own_tag;
	struct partial *partials;
	size_t partial_bytes;
};

static void partial_destroy(struct stdio_framing *framing, struct partial *partial)
{
	if (!partial)
		return;
	HASH_DEL(framing->partials, partial);
	framing->partial_bytes -= partial->size;
	free(partial->bytes);
	free(partial);
}

static struct partial *partial_create(struct stdio_framing *framing, uint32_t tag)
{
	struct partial *partial = HASH_COUNT(framing->partials) < STDIO_FRAMING_TAGS_MAX
					  ? calloc(1, sizeof(*partial))
					  : NULL;

	if (!partial)
		return NULL;
	partial->tag = tag;
	HASH_ADD(hh, framing->partials, tag, sizeof(tag), partial);
	if (partial->hh.tbl)
		return partial;
	free(partial);
	return NULL;
}

/* Its request fails in its place, so that whoever waits for it learns why. */
static void report_dropped(struct stdio_framing *framing, uint32_t tag, const void *start,
			   size_t size)
{
	_cleanup_(msgpack_sbuffer_destroy) msgpack_sbuffer out = { 0 };
	struct message message;

	if (!message_open(start, MIN(size, CHUNK_BYTES), NULL, &message) &&
	    !message_encode(MESSAGE_FAILURE, message.request, &failure_too_large, &out))
		framing->events->message(framing->context, tag, out.data, out.size);
}

static void add_chunk(struct stdio_framing *framing, const struct chunk *chunk)
{
	struct partial *partial;

	HASH_FIND(hh, framing->partials, &chunk->tag, sizeof(chunk->tag), partial);
	if (chunk->is_first) {
		partial_destroy(framing, partial);
		partial = partial_create(framing, chunk->tag);
	}
	if (!partial || partial->size + chunk->size > MESSAGE_BYTES_MAX ||
	    framing->partial_bytes > STREAM_BUFFERED_MAX ||
	    array_reserve(partial->bytes, partial->capacity, partial->size + CHUNK_BYTES)) {
		if (chunk->is_first)
			report_dropped(framing, chunk->tag, chunk->bytes, chunk->size);
		else if (partial)
			report_dropped(framing, chunk->tag, partial->bytes, partial->size);
		partial_destroy(framing, partial);
		return;
	}
	memcpy(partial->bytes + partial->size, chunk->bytes, chunk->size);
	partial->size += chunk->size;
	framing->partial_bytes += chunk->size;
	if (chunk->is_last) {
		framing->events->message(framing->context, chunk->tag, partial->bytes,
					 partial->size);
		partial_destroy(framing, partial);
	}
}

static size_t padded_size(const struct chunk *chunk)
{
	return CHUNK_HEAD_SIZE + roundup(chunk->size, 4);
}

static void read_line(struct stdio_framing *framing, const char *line, size_t length)
{
	const char *mark =
		memmem(line, length, framing->own_tag ? MARK_TO_AGENT : MARK_TO_HUB, MARK_SIZE);
	size_t size = mark ? line + length - mark - MARK_SIZE : 0;
	char text[CHUNK_TEXT_MAX + 1];
	struct chunk chunk = { 0 };

	if (!size || size > CHUNK_TEXT_MAX || !text_is_plain(mark, size + MARK_SIZE))
		return;
	memcpy(text, mark + MARK_SIZE, size);
	text[size] = '\0';
	if (!zmq_z85_decode((uint8_t *)&chunk, text) || padded_size(&chunk) / 4 * 5 != size)
		return;
	if (!framing->own_tag || chunk.tag == framing->own_tag)
		add_chunk(framing, &chunk);
}

static size_t on_received(void *context, const char *bytes, size_t size)
{
	struct stdio_framing *framing = context;
	const char *end = memchr(bytes, '\n', size);

	if (!end && size < NOISE_LINE_MAX)
		return 0;

	/* Of an endless line, the tail is kept: one of ours may start in it. */
	size_t used = end ? (size_t)(end - bytes) + 1 : size - MARK_SIZE - CHUNK_TEXT_MAX - 1;
	size_t length = used;

	while (length && (bytes[length - 1] == '\n' || bytes[length - 1] == '\r'))
		length--;
	if (end)
		read_line(framing, bytes, length);
	return used;
}

static void on_ended(void *context)
{
	struct stdio_framing *framing = context;

	framing->events->ended(framing->context);
}

int stdio_framing_create(uv_loop_t *loop, int read_fd, int write_fd, uint32_t own_tag,
			 const struct stdio_framing_events *events, void *context,
			 struct stdio_framing **ret)
{
	static const struct stream_events stream_events = { on_received, on_ended };
	_cleanup_(freep) struct stdio_framing *framing = calloc(1, sizeof(*framing));
	struct stream *stream;
	int result = stream_create(loop, read_fd, write_fd, &stream_events, framing, &stream);

	if (result)
		return result;
	if (!framing) {
		stream_close(stream);
		return -ENOMEM;
	}
	*framing = (struct stdio_framing){ stream, events, context, own_tag, NULL, 0 };
	*ret = take_ptr(framing);
	return 0;
}

void stdio_framing_close(struct stdio_framing *framing)
{
	if (!framing)
		return;
	stream_close(framing->stream);
	while (framing->partials)
		partial_destroy(framing, framing->partials);
	free(framing);
}

int stdio_framing_send(struct stdio_framing *framing, uint32_t tag, const void *bytes, size_t size)
{
	_cleanup_(freep) char *text =
		malloc((size / CHUNK_BYTES + 1) * (MARK_SIZE + CHUNK_TEXT_MAX + 1));
	char *end = text;

	if (!text)
		return -EAGAIN;
	for (size_t at = 0; at < size; at += CHUNK_BYTES) {
		struct chunk chunk = { .tag = tag,
				       .size = MIN(size - at, CHUNK_BYTES),
				       .is_first = at == 0,
				       .is_last = size - at <= CHUNK_BYTES };

		memcpy(chunk.bytes, (const char *)bytes + at, chunk.size);
		end = stpcpy(end, framing->own_tag ? MARK_TO_HUB : MARK_TO_AGENT);
		zmq_z85_encode(end, (const uint8_t *)&chunk, padded_size(&chunk));
		end += padded_size(&chunk) / 4 * 5;
		*end++ = '\n';
	}
	return stream_write(framing->stream, text, end - text);
}
