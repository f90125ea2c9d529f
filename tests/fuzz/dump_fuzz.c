// SPDX-License-Identifier: MIT
/* Flight Recorder dumps, as pickles or JSON, through the analysis to a report. */
#include "coordinator/dumps/dumps.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_(capture_destroyp) struct capture *capture = NULL;
	struct error err = { 0 };

	if (!dumps_load(fuzz_file("trace_1", bytes, size), &err, &capture))
		fuzz_report(capture, bytes, size);
	return 0;
}
