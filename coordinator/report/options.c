// SPDX-License-Identifier: MIT
#include "coordinator/report/options.h"

#include "base/text.h"
#include "protocol/recorder.h"

int report_flag_rank(const char *text, struct error *err, void *value)
{
	struct report_options *report = value;
	uint64_t rank;

	if (text_to_number(text, RANKS_MAX - 1, &rank))
		return error_say(err, -EINVAL, "expected a rank from 0 to %d", RANKS_MAX - 1);
	report->has_rank = true;
	report->rank = rank;
	return 0;
}
