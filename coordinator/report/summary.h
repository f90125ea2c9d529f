/* SPDX-License-Identifier: MIT */
/* A language model's summary, as reports show it. */
#pragma once

#include "base/arena.h"

struct summary {
	const char *model; /* its name, or "" */
	const char *text;  /* lines that end in '\n' and are otherwise safe to print */
};

/** What a summary is headed with, wherever it is shown. */
const char *summary_caption(struct arena *arena, const struct summary *summary);
