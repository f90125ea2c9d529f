// SPDX-License-Identifier: MIT
/* Flight Recorder dumps, as pickles or JSON, through the analysis to a report. */
#include "coordinator/job_files/job_files.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_(capture_destroyp) struct capture *capture = NULL;
	struct error err = { 0 };
	const char *path = fuzz_file("trace_1", bytes, size);

	if (!job_files_load(&path, 1, &err, &capture))
		fuzz_report(capture, bytes, size);
	return 0;
}
