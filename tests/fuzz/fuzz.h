/* SPDX-License-Identifier: MIT */
/* What the fuzzers share. Each ends the program if a claim about the parser's result fails. */
#pragma once

#include "node/process/target.h"
#include "protocol/capture.h"

#define FUZZ_ARENA_BYTES (256 << 20)
#define FUZZ_MEMORY_BYTES 16384
#define FUZZ_MEMORY_START 0x10000

#define fuzz_claim(condition)                                                                   \
	((condition) ? (void)0                                                                  \
		     : (fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition), \
			abort()))

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/** A copy with a terminator and no room to spare. The caller frees it. */
char *fuzz_text(const uint8_t *bytes, size_t size);

/** A folder that lasts until the program exits. */
const char *fuzz_folder(void);

/** Write the file @name in fuzz_folder(). Return: its path, until the next call. */
const char *fuzz_file(const char *name, const void *bytes, size_t size);

/**
 * A process whose memory is these bytes, padded with zeros to FUZZ_MEMORY_BYTES and repeated from
 * FUZZ_MEMORY_START up. So most pointers lead somewhere, and often in a circle.
 */
struct target *fuzz_process(const uint8_t *bytes, size_t size);

/** Claim that @text is safe to print. */
void fuzz_claim_plain(const char *text);

/** Also, no shell or program would take @text for more than one argument, or for a flag. */
void fuzz_claim_word(const char *text);

/** Judge @capture, and report on it in a format that the input picks. */
void fuzz_report(const struct capture *capture, const uint8_t *bytes, size_t size);
