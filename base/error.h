/* SPDX-License-Identifier: MIT */
/* A failure as a person will read it: what failed, on what, and the remedy if one is known. */
#pragma once

#include <errno.h>

#include "base/cleanup.h"

#define ERROR_TEXT_MAX 512

struct error {
	int code; /* a negative errno */
	char message[ERROR_TEXT_MAX];
	char remedy[ERROR_TEXT_MAX];
};

/* Fixed: scripts depend on them. */
enum exit_code {
	EXIT_CODE_OK = 0,
	EXIT_CODE_FAILED = 1,
	EXIT_CODE_USAGE = 2,
	EXIT_CODE_HUNG = 3,
	EXIT_CODE_UNKNOWN = 4,
};

void error_format(struct error *err, int code, const char *reason, const char *format, ...)
	_printf_(4, 5);

/* These two are macros so that static analysis sees that they return @code. */

/** Fill @err, which may be NULL, with a message followed by @code's text. Return: @code. */
#define error_set(err, code, ...)                            \
	({                                                   \
		int code_ = error_code(code);                \
		error_format(err, code_, NULL, __VA_ARGS__); \
		code_;                                       \
	})

/** As error_set(), for a message that already names the cause. */
#define error_say(err, code, ...)                          \
	({                                                 \
		int code_ = error_code(code);              \
		error_format(err, code_, "", __VA_ARGS__); \
		code_;                                     \
	})

/** A failure must never read as success, even if a library left errno at 0. */
static inline int error_code(int code)
{
	return code < 0 ? code : -EIO;
}

/** Add the remedy to @err, which has been set or is NULL. */
void error_remedy(struct error *err, const char *format, ...) _printf_(2, 3);

/** Print @err to standard error, with control characters escaped. Return: EXIT_CODE_FAILED. */
int error_print(const struct error *err);
