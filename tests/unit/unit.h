/* SPDX-License-Identifier: MIT */
/* cmocka, with the headers that must come before it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/** Open a test that takes no fixture. */
#define TEST(name) static void name(void **state __attribute__((unused)))

/** As assert_true(), but static analysis knows that it does not go on after a failure. */
#define require(condition)                          \
	do {                                        \
		if (!(condition)) {                 \
			fail_msg("%s", #condition); \
			abort();                    \
		}                                   \
	} while (0)

#define assert_contains(text, part)                                          \
	do {                                                                 \
		if (!strstr(text, part))                                     \
			fail_msg("\"%s\" is not in \"%s\"", (part), (text)); \
	} while (0)

#define skip_because(reason)                     \
	do {                                     \
		printf("skipped: %s\n", reason); \
		skip();                          \
	} while (0)
