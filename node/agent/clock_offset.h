/* SPDX-License-Identifier: MIT */
/*
 * How far this host's wall clock is from the hub's, and whether it has been set forward.
 *
 * The hub read its clock between our sending a hello and our getting the welcome, which bounds the
 * offset from both sides. Each exchange narrows the bounds.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct clock_offset {
	int64_t least_ns;
	int64_t most_ns;
	bool known;
};

/** Add an exchange. Times that cannot be are ignored. */
void clock_offset_add(struct clock_offset *offset, int64_t sent_ns, int64_t hub_ns,
		      int64_t received_ns);

/** Our clock less the hub's. It is 0 if the clocks may agree: NTP knows better than we can. */
int64_t clock_offset_estimate_ns(const struct clock_offset *offset);

struct clock_steps {
	int64_t lead_ns; /* of the wall clock over the monotonic one; 0 before the first reading */
	int64_t forward_ns; /* the wall clock when it was last found to have leapt ahead; or 0 */
};

/** Add a reading of both clocks. A machine that was suspended has leapt ahead too. */
void clock_steps_add(struct clock_steps *steps, int64_t wall_ns, int64_t monotonic_ns);
