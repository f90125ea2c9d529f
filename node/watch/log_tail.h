/* SPDX-License-Identifier: MIT */
/* Following a log for the lines of a timeout. No text is kept. Any call may block for ever. */
#pragma once

#include "node/process/target.h"
#include "protocol/watchdog_line.h"

struct log_tail;

/** Follow @path, which is not copied and need not exist yet, from its end and through rotation. */
int log_tail_create(const char *path, struct log_tail **ret);

/** Follow @target's standard error. Return: 0, or an errno unless that is a regular file. */
int log_tail_create_of_errors(const struct target *target, struct log_tail **ret);

void log_tail_destroy(struct log_tail *tail);

/** True if both have the same file open. */
bool log_tail_is_same(const struct log_tail *a, const struct log_tail *b);

/** What the new lines of a log tell of. */
struct log_news {
	bool has_timeout;
	enum watchdog_death death; /* the first, unless a timeout came before it */
};

/** Read what has been added. */
struct log_news log_tail_read(struct log_tail *tail);
