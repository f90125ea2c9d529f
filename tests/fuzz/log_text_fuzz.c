// SPDX-License-Identifier: MIT
/* The end of a job's log, as an agent cuts and masks it. The last byte picks the rank. */
#include "base/text.h"
#include "protocol/log_text.h"
#include "protocol/secrets.h"
#include "tests/fuzz/fuzz.h"

#define SHOWN_BYTES_MAX TEXT_ESCAPED_SIZE(JOB_TEXT_BYTES_MAX + sizeof(SECRET_MASK "..."))

static void claim_fit(const char *text)
{
	fuzz_claim_plain(text);
	fuzz_claim(strlen(text) < SHOWN_BYTES_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(FUZZ_ARENA_BYTES);
	_cleanup_(freep) char *text = fuzz_text(bytes, size);
	struct log_excerpt log = { 0 };

	claim_fit(secrets_mask(&arena, (const char *)bytes, size));
	log_text_excerpt(text, size, size ? bytes[size - 1] % 4 : LOG_TAG_NONE, &arena, &log);
	fuzz_claim(log.line_count <= 2 * LOG_LINES_MAX);
	for_each_item(line, log.lines, log.line_count)
		claim_fit(line->text);
	if (!log.traceback)
		return 0;
	claim_fit(log.traceback->error.text);
	fuzz_claim(log.traceback->frame_count &&
		   log.traceback->frame_count <= LOG_TRACEBACK_FRAMES_MAX);
	for_each_item(frame, log.traceback->frames, log.traceback->frame_count) {
		claim_fit(frame->file);
		claim_fit(frame->function);
	}
	return 0;
}
