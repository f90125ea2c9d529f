// SPDX-License-Identifier: MIT
#include "node/agent/clock_offset.h"

#include <sys/param.h>

#include "base/clock.h"

#define STEP_MIN_NS NS_PER_S /* NTP slews both clocks alike, so only a step parts them */

void clock_offset_add(struct clock_offset *offset, int64_t sent_ns, int64_t hub_ns,
		      int64_t received_ns)
{
	if (sent_ns <= 0 || received_ns < sent_ns || hub_ns <= 0 || hub_ns >= TIME_MAX_NS)
		return;

	int64_t least_ns = sent_ns - hub_ns, most_ns = received_ns - hub_ns;

	/* Bounds that do not overlap mean that a clock has drifted or been set. */
	if (offset->known && least_ns <= offset->most_ns && most_ns >= offset->least_ns) {
		least_ns = MAX(least_ns, offset->least_ns);
		most_ns = MIN(most_ns, offset->most_ns);
	}
	*offset = (struct clock_offset){ least_ns, most_ns, true };
}

int64_t clock_offset_estimate_ns(const struct clock_offset *offset)
{
	if (offset->least_ns <= 0 && offset->most_ns >= 0)
		return 0;
	return offset->least_ns + (offset->most_ns - offset->least_ns) / 2;
}

void clock_steps_add(struct clock_steps *steps, int64_t wall_ns, int64_t monotonic_ns)
{
	if (steps->lead_ns && wall_ns - monotonic_ns - steps->lead_ns > STEP_MIN_NS)
		steps->forward_ns = wall_ns;
	steps->lead_ns = wall_ns - monotonic_ns;
}
