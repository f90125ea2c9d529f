/* SPDX-License-Identifier: MIT */
/* What launchers, container runtimes and PyTorch put in front of a line. */
#pragma once

#include "coordinator/logs/events.h"

struct log_line_parts {
	const char *whole;
	const char *text;  /* after all that is known to be a prefix */
	const char *stamp; /* a date and a time in the prefix, or NULL */
	const char
		*label; /* where srun's "3: " begins, if that is the last of the prefix; or NULL */
	const char *host; /* not terminated; or NULL */
	size_t host_length;
	size_t length;	 /* of @text */
	uint64_t origin; /* equal for the same launcher's prefix; 0 for none */
	int64_t hint;	 /* the number that a launcher gives the process, or NO_NUMBER */
	int64_t tag;	 /* PyTorch's "[rank3]:", or NO_NUMBER */
	uint32_t pid;
	bool is_local; /* the hint counts within a host */
};

void prefix_read(const char *line, size_t length, struct log_line_parts *ret);

/** The first of PyTorch's tags in @text, or NULL. */
char *prefix_next_tag(char *text);

/** Look for PyTorch's tag further on: after a progress bar, or after a prefix that is not known. */
void prefix_find_tag(struct log_line_parts *parts);

/**
 * The time that the line gives, read as local time; or 0. PyTorch's stamps have no year, so they
 * get the latest in which they come before @written_ns.
 */
int64_t prefix_read_time(const struct log_line_parts *parts, int64_t written_ns);

/** The number after the first @key in @text, with any spaces between; or NO_NUMBER. */
int64_t prefix_number_after(const char *text, const char *key);
