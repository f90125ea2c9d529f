// SPDX-License-Identifier: MIT
#include "protocol/message.h"

#include <zstd.h>

#include "base/reader.h"
#include "base/text.h"

#define KIND_COMPRESSED 0x80
#define COMPRESS_FROM_BYTES 1024 /* below one packet, unpacking costs more than sending */
#define COMPRESSION_LEVEL 1
#define FRAME_BYTES 160 /* a typical one, encoded */
#define ERRNO_MAX 4095

struct __attribute__((packed)) head {
	uint8_t version;
	uint8_t kind;
	uint32_t request;
};

/* clang-format off */
const struct codec_type hello_codec = CODEC_TYPE(hello,
	CODEC_TEXT(1, hello, name),
	CODEC_TEXT(2, hello, version),
	CODEC_UINT(3, hello, instance),
	CODEC_INT(4, hello, sent_ns),
	CODEC_INT(5, hello, clock_offset_ns),
	CODEC_ARRAY(6, hello, jobs, job_count, found_job_codec, HELLO_JOBS_MAX),
	CODEC_BOOL(7, hello, has_jobs),
	CODEC_BOOL(8, hello, is_leaving),
	CODEC_BOOL(9, hello, fails_to_watch));

static const struct codec_type welcome_codec = CODEC_TYPE(welcome,
	CODEC_INT(1, welcome, echo_ns),
	CODEC_INT(2, welcome, hub_ns),
	CODEC_UINT(3, welcome, interval_ms),
	CODEC_TEXT(4, welcome, refusal));

const struct codec_type failure_codec = CODEC_TYPE(failure,
	CODEC_UINT(1, failure, code),
	CODEC_TEXT(2, failure, message),
	CODEC_TEXT(3, failure, remedy),
	CODEC_STRUCT(4, failure, gpus, host_gpus_codec));

const struct codec_type capture_order_codec = CODEC_TYPE(capture_order,
	CODEC_STRUCT(1, capture_order, selector, selector_codec),
	CODEC_STRUCT(2, capture_order, schedule, schedule_codec),
	CODEC_UINT(3, capture_order, uid),
	CODEC_ENUM(4, capture_order, backend, BACKEND_PROC),
	CODEC_BOOL(5, capture_order, may_ptrace),
	CODEC_BOOL(6, capture_order, omits_job_text),
	CODEC_BOOL(7, capture_order, wants_summary),
	CODEC_BOOL(21, capture_order, is_routine),
	CODEC_STRUCT(20, capture_order, gpu, gpu_request_codec));

static const struct codec_type samples_codec = CODEC_TYPE(samples,
	CODEC_UINT(1, samples, round),
	CODEC_BOOL(2, samples, ends_round),
	CODEC_NUMBERS(3, samples, processes, process_count, SELECTION_PROCESSES_MAX),
	CODEC_ARRAY(4, samples, samples, sample_count, sample_codec, SELECTION_PROCESSES_MAX));

static const struct codec_type summary_part_codec = CODEC_TYPE(summary_part,
	CODEC_UINT(1, summary_part, round),
	CODEC_BOOL(2, summary_part, ends_round),
	CODEC_NUMBERS(3, summary_part, records, size, MESSAGE_BYTES_MAX));

const struct codec_type verdict_text_codec = CODEC_TYPE(verdict_text,
	CODEC_NUMBERS(1, verdict_text, bytes, size, MESSAGE_PART_BYTES),
	CODEC_STRUCT(2, verdict_text, info, capture_info_codec),
	CODEC_UINT(3, verdict_text, exit_code),
	CODEC_BOOL(4, verdict_text, is_stuck));

static const struct codec_type fetch_codec = CODEC_TYPE(fetch,
	CODEC_NUMBERS(1, fetch, ids, id_count, MESSAGE_IDS_MAX));

static const struct codec_type entries_codec = CODEC_TYPE(entries,
	CODEC_ARRAY(1, entries, stacks, stack_count, stack_codec, MESSAGE_IDS_MAX),
	CODEC_ARRAY(2, entries, members, members_count, members_codec, MESSAGE_IDS_MAX),
	CODEC_NUMBERS(3, entries, unknown_ids, unknown_count, MESSAGE_IDS_MAX));

const struct codec_type checks_codec = CODEC_TYPE(checks,
	CODEC_ARRAY(1, checks, checks, check_count, check_codec, CHECKS_MAX));

static const struct codec_type part_codec = CODEC_TYPE(part,
	CODEC_NUMBERS(1, part, bytes, size, MESSAGE_PART_BYTES),
	CODEC_BOOL(2, part, is_last));
/* clang-format on */

const struct failure failure_too_large = {
	.message = "a message was too large to be passed on",
	.remedy = "",
	.code = EMSGSIZE,
};

/* A body without fields, which a later release may give some. */
static const struct codec_type empty_codec = { .name = "request" };

static const struct codec_type *const bodies[] = {
	[MESSAGE_HELLO] = &hello_codec,
	[MESSAGE_WELCOME] = &welcome_codec,
	[MESSAGE_FAILURE] = &failure_codec,
	[MESSAGE_PING] = &empty_codec,
	[MESSAGE_LIST] = &empty_codec,
	[MESSAGE_CAPTURE] = &capture_order_codec,
	[MESSAGE_FOUND] = &selection_codec,
	[MESSAGE_SAMPLES] = &samples_codec,
	[MESSAGE_FETCH] = &fetch_codec,
	[MESSAGE_ENTRIES] = &entries_codec,
	[MESSAGE_CANCEL] = &empty_codec,
	[MESSAGE_CHECK] = &empty_codec,
	[MESSAGE_CHECKS] = &checks_codec,
	[MESSAGE_QUERY] = &hub_query_codec,
	[MESSAGE_PROGRESS] = &progress_codec,
	[MESSAGE_PART] = &part_codec,
	[MESSAGE_SUMMARY] = &summary_part_codec,
	[MESSAGE_VERDICT] = &verdict_text_codec,
	[MESSAGE_WATCH] = &watch_order_codec,
	[MESSAGE_ALARM] = &alarm_codec,
	[MESSAGE_TIMEOUT_NOTICE] = &alarm_codec,
	[MESSAGE_TIMEOUT_CAPTURE] = &timeout_capture_codec,
	[MESSAGE_TIMEOUT_ACK] = &timeout_ack_codec,
};

/* Kept, since making one runs CPUID, which in a virtual machine costs more than a message does. */
static _Thread_local ZSTD_CCtx *compressor;
static _Thread_local ZSTD_DCtx *decompressor;

/* The ranks of a host say nearly the same things, so a round shrinks to a fraction. */
static void compress_body(msgpack_sbuffer *message)
{
	size_t size = message->size - sizeof(struct head);
	_cleanup_(freep) char *packed = size < COMPRESS_FROM_BYTES ? NULL : malloc(size);
	char *body = message->data + sizeof(struct head);

	if (!packed || !(compressor = compressor ?: ZSTD_createCCtx()))
		return;
	size = ZSTD_compressCCtx(compressor, packed, size, body, size, COMPRESSION_LEVEL);
	if (ZSTD_isError(size))
		return;
	memcpy(body, packed, size);
	message->size = sizeof(struct head) + size;
	((struct head *)message->data)->kind |= KIND_COMPRESSED;
}

int message_encode(enum message_kind kind, uint32_t request, const void *body, msgpack_sbuffer *out)
{
	const struct head head = { PROTOCOL_VERSION, kind, request };

	msgpack_sbuffer_clear(out);
	if (msgpack_sbuffer_write(out, (const char *)&head, sizeof(head)) ||
	    codec_encode(bodies[kind], body, out))
		return -ENOMEM;
	if (out->size > MESSAGE_BYTES_MAX)
		return -EMSGSIZE;
	compress_body(out);
	return 0;
}

int message_encode_or_fail(enum message_kind kind, uint32_t request, const void *body,
			   msgpack_sbuffer *out)
{
	int result = message_encode(kind, request, body, out);

	if (result != -EMSGSIZE)
		return result;
	return message_encode(MESSAGE_FAILURE, kind == MESSAGE_ENTRIES ? 0 : request,
			      &failure_too_large, out)
		       ?: result;
}

int message_open(const void *bytes, size_t size, struct error *err, struct message *ret)
{
	struct reader reader = READER_INIT(bytes, size);

	ret->version = reader_le(&reader, 1);
	ret->kind = reader_le(&reader, 1);
	ret->request = reader_le(&reader, sizeof(ret->request));
	ret->compressed = ret->kind & KIND_COMPRESSED;
	ret->kind &= ~KIND_COMPRESSED;
	ret->body_size = reader_left(&reader);
	ret->body = reader_take(&reader, ret->body_size);
	if (reader.failed || size > MESSAGE_BYTES_MAX)
		return error_say(err, -EBADMSG, "a message of %zu bytes", size);
	return 0;
}

int message_decode(const struct message *message, struct arena *arena, struct error *err,
		   union message_body *ret)
{
	return message_decode_apart(message, arena, arena, err, ret);
}

int message_decode_apart(const struct message *message, struct arena *outer, struct arena *arena,
			 struct error *err, union message_body *ret)
{
	const struct codec_type *type =
		message->kind < ARRAY_SIZE(bodies) ? bodies[message->kind] : NULL;

	/* The first three are the same in every version, so that each side can say what is wrong.
	 */
	if (message->version != PROTOCOL_VERSION && message->kind > MESSAGE_FAILURE)
		return error_say(err, -EPROTO, "hangdx %s speaks protocol %d, not %u",
				 HANGDX_VERSION, PROTOCOL_VERSION, message->version);
	if (!type)
		return error_say(err, -ENOTSUP, "hangdx %s knows no message of kind %u",
				 HANGDX_VERSION, message->kind);
	if (!message->compressed)
		return codec_decode_apart(type, message->body, message->body_size, outer, arena,
					  err, ret);

	/* This is also above the limit if the frame is damaged or does not give its size. */
	unsigned long long size = ZSTD_getFrameContentSize(message->body, message->body_size);
	if (!size || size > MESSAGE_BYTES_MAX)
		return error_say(err, -EBADMSG, "a compressed %s is damaged or too large",
				 type->name);

	_cleanup_(freep) char *plain = malloc(size);
	if (!plain || !(decompressor = decompressor ?: ZSTD_createDCtx()))
		return error_set(err, -ENOMEM, "cannot unpack a %s", type->name);
	if (ZSTD_decompressDCtx(decompressor, plain, size, message->body, message->body_size) !=
	    size)
		return error_say(err, -EBADMSG, "a compressed %s is damaged", type->name);
	return codec_decode_apart(type, plain, size, outer, arena, err, ret);
}

size_t entries_add(struct entries *entries, const struct dictionary *dictionary, uint64_t id,
		   struct arena *arena)
{
	const struct stack *stack = dictionary_stack(dictionary, id);
	const struct members *members = dictionary_members(dictionary, id);

	if (stack && arena_push(arena, entries->stacks, entries->stack_count, *stack))
		return (size_t)stack->frame_count * FRAME_BYTES;
	if (members && arena_push(arena, entries->members, entries->members_count, *members))
		return members->count * sizeof(*members->ranks);
	arena_push(arena, entries->unknown_ids, entries->unknown_count, id);
	return sizeof(id);
}

bool message_is_host_name(const char *text)
{
	size_t length = strlen(text);

	return length && length <= HOST_NAME_BYTES_MAX && text_is_plain(text, length) &&
	       !strchr(text, ' ');
}

const char *message_own_host_name(char ret[HOST_NAME_BYTES_MAX + 1])
{
	if (gethostname(ret, HOST_NAME_BYTES_MAX + 1) || !message_is_host_name(ret))
		snprintf(ret, HOST_NAME_BYTES_MAX + 1, "localhost");
	return ret;
}

struct failure failure_of(const struct error *err)
{
	return (struct failure){ .message = err->message,
				 .remedy = err->remedy,
				 .code = -err->code };
}

int failure_to_error(const struct failure *failure, struct error *ret)
{
	int code = error_say(ret, failure->code <= ERRNO_MAX ? -(int)failure->code : -EIO, "%s",
			     failure->message);

	error_remedy(ret, "%s", failure->remedy);
	return code;
}
