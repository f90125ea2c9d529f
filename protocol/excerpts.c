// SPDX-License-Identifier: MIT
#include "protocol/excerpts.h"

/* clang-format off */
static const struct codec_type source_codec = CODEC_TYPE(source_line,
	CODEC_TEXT(1, source_line, file),
	CODEC_UINT(2, source_line, line),
	CODEC_TEXT(3, source_line, text));

const struct codec_type log_line_codec = CODEC_TYPE(log_line,
	CODEC_TEXT(1, log_line, text),
	CODEC_UINT(2, log_line, tag));

static const struct codec_type traceback_codec = CODEC_TYPE(log_traceback,
	CODEC_STRUCT(1, log_traceback, error, log_line_codec),
	CODEC_ARRAY(2, log_traceback, frames, frame_count, frame_codec, LOG_TRACEBACK_FRAMES_MAX),
	CODEC_UINT(3, log_traceback, lines_after));

static const struct codec_type log_codec = CODEC_TYPE(log_excerpt,
	CODEC_TEXT(1, log_excerpt, path),
	CODEC_ARRAY(2, log_excerpt, lines, line_count, log_line_codec, 2 * LOG_LINES_MAX),
	CODEC_POINTER(3, log_excerpt, traceback, traceback_codec),
	CODEC_UINT(4, log_excerpt, file_id),
	CODEC_INT(5, log_excerpt, written_ns),
	CODEC_BOOL(6, log_excerpt, is_forwarded),
	CODEC_UINT(7, log_excerpt, inode));

const struct codec_type excerpts_codec = CODEC_TYPE(excerpts,
	CODEC_ARRAY(1, excerpts, sources, source_count, source_codec, EXCERPT_SOURCES_MAX),
	CODEC_ARRAY(2, excerpts, logs, log_count, log_codec, EXCERPT_LOGS_MAX));
/* clang-format on */
