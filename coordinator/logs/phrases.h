/* SPDX-License-Identifier: MIT */
/*
 * Which of a few dozen phrases a line holds, at the speed that logs of gigabytes need.
 *
 * Every phrase is long enough to cover one of the places that are looked at, so most bytes of a
 * line are never compared with anything.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define PHRASES_MAX 64
#define PHRASE_LENGTH_MIN 10
#define PHRASE_SLOTS 16384

struct phrases {
	const char *texts[PHRASES_MAX];
	uint64_t by_slot[PHRASE_SLOTS]; /* a bit for each phrase with such a piece near its start */
	uint8_t is_used[PHRASE_SLOTS];
	unsigned int count;
};

/** Start with zeros. @text must last. Return: its bit. */
uint64_t phrases_add(struct phrases *phrases, const char *text);

/** The bits of the phrases in @line, which ends with a NUL. */
uint64_t phrases_find(const struct phrases *phrases, const char *line, size_t length);
