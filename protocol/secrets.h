/* SPDX-License-Identifier: MIT */
/*
 * Making a job's own text fit to leave its host: exception messages, log lines and source lines.
 *
 * Masking goes by what secrets look like, so it cannot find a password that stands alone.
 */
#pragma once

#include "base/arena.h"

#define JOB_TEXT_BYTES_MAX 400	     /* of one message or line; more is cut */
#define JOB_TEXT_READ_BYTES_MAX 4096 /* masked before the cut, which could split a secret */
#define SECRET_MASK "***"

/**
 * Copy @length bytes as one line that is safe to show, with SECRET_MASK in place of:
 *
 * - the credentials and the query of a URL;
 * - a value that follows a name such as `password` or `api_key`, or the word `Bearer`;
 * - a word that looks like a token: it has a known prefix, is long and looks random, is 20 or more
 *   hexadecimal digits, or is a UUID.
 *
 * Never NULL. A failure shows in @arena.
 */
const char *secrets_mask(struct arena *arena, const char *text, size_t length);
