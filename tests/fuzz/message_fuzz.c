// SPDX-License-Identifier: MIT
/* Messages from a peer. What decodes must encode again, and then decode. */
#include "protocol/message.h"
#include "tests/fuzz/fuzz.h"

static int decode(const void *bytes, size_t size, struct arena *arena, struct message *ret_message,
		  union message_body *ret)
{
	struct error err = { 0 };

	return message_open(bytes, size, &err, ret_message)
		       ?: message_decode(ret_message, arena, &err, ret);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(FUZZ_ARENA_BYTES);
	_cleanup_(msgpack_sbuffer_destroy) msgpack_sbuffer again = { 0 };
	union message_body body;
	struct message message;

	if (!decode(bytes, size, &arena, &message, &body) &&
	    !message_encode(message.kind, message.request, &body, &again))
		fuzz_claim(decode(again.data, again.size, &arena, &message, &body) != -EBADMSG);
	return 0;
}
