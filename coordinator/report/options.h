/* SPDX-License-Identifier: MIT */
/* What a report is asked to hold. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct gpu_profile;
struct summary;

struct terminal_style {
	unsigned int width; /* 0 for that of a file */
	bool has_colour;
	const char *zone; /* of a reader on another host, with the next; or NULL */
	int32_t utc_offset_s;
};

struct report_options {
	struct terminal_style style;   /* for report_render() */
	const char *format;	       /* as --format names it */
	const char *output;	       /* a path, or NULL for standard output */
	const char *saved_as;	       /* where the capture is, for JSON; or NULL */
	const struct summary *summary; /* a model's, or NULL */
	bool tree;		       /* the merged stacks, below the verdict */
	bool has_job_text;	       /* see job_text.h */
	bool all_frames;	       /* fold no interpreter or library frames away */
	bool has_rank; /* the threads of @rank and of its children, instead of the verdict */
	uint32_t rank;
	const struct gpu_profile *profile; /* for `hangdx gpu`: this instead of the verdict */
};

/** For struct flag: a rank, into a struct report_options. */
int report_flag_rank(const char *text, struct error *err, void *value);
