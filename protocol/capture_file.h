/* SPDX-License-Identifier: MIT */
/* Captures on disk. docs/reference/capture-format.md describes the format. */
#pragma once

#include "protocol/capture.h"

#define CAPTURE_FILE_VERSION 2 /* only a summary needs it; any other capture is written as 1 */
#define CAPTURE_FILE_BYTES_MAX (2ULL << 30)
#define CAPTURE_RECORD_BYTES_MAX (32 << 20) /* a file with a larger one is refused */

/** Append the bytes of the file to @out. Return: 0, -ENOMEM, or -E2BIG for an oversized record. */
int capture_file_encode(const struct capture *capture, msgpack_sbuffer *out);

/** Decode untrusted bytes, called @name in messages. -ENOMSG says that they are something else. */
int capture_file_decode(const void *bytes, size_t size, const char *name, struct error *err,
			struct capture **ret);

/** Write @path atomically. */
int capture_file_save(const struct capture *capture, const char *path, struct error *err);

/** The same, for what capture_file_encode() has made. */
int capture_file_write(const msgpack_sbuffer *bytes, const char *path, struct error *err);

int capture_file_load(const char *path, struct error *err, struct capture **ret);

/** True if a file that starts with these bytes is a capture. */
bool capture_file_has_magic(const void *bytes, size_t size);
