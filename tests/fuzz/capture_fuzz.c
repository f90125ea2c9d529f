// SPDX-License-Identifier: MIT
/* Captures, through the analysis to a report. An input is a file, or a file's records unpacked. */
#include <zstd.h>

#include "protocol/capture_file.h"
#include "tests/fuzz/fuzz.h"

#define HEADER "\x89HDX\r\n\x1a\n\x01\0\0\0"
#define HEADER_SIZE (sizeof(HEADER) - 1)

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t limit) __attribute__((weak));
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t limit, unsigned int seed);

static bool is_file(const uint8_t *bytes, size_t size)
{
	return size >= HEADER_SIZE && !memcmp(bytes, HEADER, strlen(HEADER) - 1);
}

/* A checksum stops nearly every change to a file, so most changes are made to its records. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t limit, unsigned int seed)
{
	if (is_file(bytes, size) && seed % 8) {
		_cleanup_(freep) char *file = fuzz_text(bytes, size);
		size_t unpacked =
			ZSTD_decompress(bytes, limit, file + HEADER_SIZE, size - HEADER_SIZE);

		size = ZSTD_isError(unpacked) ? size : unpacked;
	}
	return LLVMFuzzerMutate(bytes, size, limit);
}

static int decode(const uint8_t *bytes, size_t size, struct capture **ret)
{
	struct error err = { 0 };

	if (is_file(bytes, size))
		return capture_file_decode(bytes, size, "input", &err, ret);

	size_t room = ZSTD_compressBound(size);
	_cleanup_(freep) char *file = malloc(HEADER_SIZE + room);

	fuzz_claim(file);
	memcpy(file, HEADER, HEADER_SIZE);
	size = ZSTD_compress(file + HEADER_SIZE, room, bytes, size, -10);
	return capture_file_decode(file, HEADER_SIZE + size, "input", &err, ret);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_(capture_destroyp) struct capture *capture = NULL;

	if (!decode(bytes, size, &capture))
		fuzz_report(capture, bytes, size);
	return 0;
}
