// SPDX-License-Identifier: MIT
#include "protocol/selection.h"

#include <stdio.h>

/* clang-format off */
const struct codec_type found_job_codec = CODEC_TYPE(found_job,
	CODEC_STRUCT(1, found_job, job, job_codec),
	CODEC_TEXT(2, found_job, program),
	CODEC_STRUCT(3, found_job, ranks, rankset_codec),
	CODEC_UINT(4, found_job, launcher_pid),
	CODEC_UINT(5, found_job, liveliness));

/* The kind is a number, not an enum: one that an agent does not know must not turn into another. */
const struct codec_type selector_codec = CODEC_TYPE(selector,
	CODEC_UINT(1, selector, kind),
	CODEC_TEXT(2, selector, job),
	CODEC_UINT(3, selector, pid),
	CODEC_POINTER(4, selector, rank_map, rank_map_codec),
	CODEC_TEXT(5, selector, host_name),
	CODEC_TEXT(6, selector, namespaces));

const struct codec_type selection_codec = CODEC_TYPE(selection,
	CODEC_STRUCT(1, selection, job, job_codec),
	CODEC_STRUCT(2, selection, host, host_codec),
	CODEC_ARRAY(3, selection, processes, process_count, process_codec, SELECTION_PROCESSES_MAX));
/* clang-format on */

const char *selector_text(const struct selector *selector, char ret[SELECTOR_TEXT_SIZE])
{
	if (selector->kind == SELECT_RANK_MAP)
		return "a rank map";
	if (selector->kind == SELECT_JOB && !*selector->job)
		return "the only job";
	if (selector->kind == SELECT_JOB)
		snprintf(ret, SELECTOR_TEXT_SIZE, "job '%s'", selector->job);
	else
		snprintf(ret, SELECTOR_TEXT_SIZE, "process %u", selector->pid);
	return ret;
}

const char *asker_text(uint32_t uid, const char *namespaces, char ret[ASKER_TEXT_SIZE])
{
	if (uid != ANY_USER)
		snprintf(ret, ASKER_TEXT_SIZE, "user %u", uid);
	else if (*namespaces)
		snprintf(ret, ASKER_TEXT_SIZE, "namespace %s", namespaces);
	else
		return "an operator";
	return ret;
}
