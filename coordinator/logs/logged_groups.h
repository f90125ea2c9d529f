/* SPDX-License-Identifier: MIT */
/* From the timeouts that ranks have logged to their groups and operations, as a recorder has them.
 */
#pragma once

#include "coordinator/logs/logged_ranks.h"

#define LOGGED_GROUPS_MAX 8 /* of one rank */

struct logged_groups {
	struct capture *capture;
	struct arena *scratch;
	const struct logged_ranks *ranks;
	struct index index;
	struct index names; /* by sequence number, and by how far a rank is from its place there */
	int64_t *sequences; /* that stand for the groups which old releases do not name */
	uint32_t sequence_count;
	uint32_t world_size;
	bool are_all_ranks_global; /* in every timeout, the rank in the group is that in the job */
	bool has_world_timeout;
	bool has_gpu_timeout;
	bool are_all_in_world;
};

/** @capture already has the ranks that left dumps. A failure shows in @scratch. */
void logged_groups_init(struct logged_groups *groups, const struct logged_ranks *ranks,
			struct capture *capture, struct arena *scratch);

/** The recorder that the lines of @rank amount to, in @scratch; or NULL if they prove nothing. */
struct recorder *logged_groups_recorder(struct logged_groups *groups,
					const struct logged_rank *rank);
