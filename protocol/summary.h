/* SPDX-License-Identifier: MIT */
/*
 * What the hosts of a large job send in place of whole samples.
 *
 * A summary leaves out what no verdict can depend on, as node/agent/summarizer.h lists, and gives
 * the rest as differences. Its records are each a number from enum summary_record and then a value
 * of delta.h. "The one before" is in the same message.
 */
#pragma once

#include "protocol/delta.h"

#define SUMMARY_RANKS_MIN 1024	/* a smaller job is captured whole */
#define SUMMARY_MEMBERS_MAX 256 /* a longer list is fetched once, from one host */

enum summary_record {
	SUMMARY_FOUND = 0,   /* struct selection, with no base */
	SUMMARY_MEMBERS = 1, /* struct members, against the one before */
	/* These two have their process's number before the value. */
	SUMMARY_FIRST =
		2, /* struct sample, against the first before; it replaces all earlier ones */
	SUMMARY_NEXT = 3, /* struct sample, against its process's last */
};
