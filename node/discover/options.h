/* SPDX-License-Identifier: MIT */
/* Which processes discovery may read, and whom it tells before it does. */
#pragma once

#include <stdint.h>

struct discover_options {
	/* Only this user's processes are read, listed or selected; or ANY_USER. */
	uint32_t uid;
	/* And only those in pods of these, as namespaces_allow() takes them. */
	const char *namespaces;

	struct pod_owners *owners; /* NULL not to ask the container runtime */

	/* Processes that must not be read. Their relatives place them, if that is certain. */
	const uint32_t *passed_over;
	uint32_t passed_over_count;

	/* Called with a PID before reads that may block, and with 0 after them. May be NULL. */
	void (*announce)(void *context, uint32_t pid);
	void *context;
};
