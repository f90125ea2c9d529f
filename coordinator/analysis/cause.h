/* SPDX-License-Identifier: MIT */
/* The causes that a verdict can give. causes.inc lists them. */
#pragma once

#include <stdbool.h>

enum cause {
#define CAUSE(constant, name, traits, advice) constant,
#include "coordinator/analysis/causes.inc"
#undef CAUSE
};

enum cause_trait {
	TRAIT_BLAMES_NO_RANK = 1 << 0,	 /* its ranks are not even suspects */
	TRAIT_MAY_BE_HARDWARE = 1 << 1,	 /* the state of their GPUs and ports is evidence */
	TRAIT_MAY_FOLLOW_ERROR = 1 << 2, /* an error that was caught or lost could have led to it */
};

/** The word that JSON and the docs use: "rank_exited". */
const char *cause_name(enum cause cause);

/** What to do about it, where the evidence gives nothing more exact; or "". */
const char *cause_advice(enum cause cause);

bool cause_has(enum cause cause, enum cause_trait trait);
