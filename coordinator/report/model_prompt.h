/* SPDX-License-Identifier: MIT */
/*
 * What a language model is told of a capture, most telling first.
 *
 * That is the text report, and the telling threads of up to PROMPT_RANKS_MAX ranks.
 */
#pragma once

#include "coordinator/analysis/verdict.h"

struct gpu_profile;

/** The evidence, or @profile unless that is NULL: in @arena, where a failure shows. */
const char *model_prompt_make(const struct capture *capture, const struct verdict *verdict,
			      const struct gpu_profile *profile, bool has_job_text,
			      struct arena *arena);
