// SPDX-License-Identifier: MIT
/* A job's log or saved stacks, plain or packed, through to a report. Where the reads end must not
 * change what is found. */
#include "coordinator/job_files/job_files.h"
#include "protocol/watchdog_line.h"
#include "tests/fuzz/fuzz.h"

static void on_line(void *context, const struct watchdog_line *line)
{
	fuzz_claim_plain(line->operation);
	fuzz_claim_plain(line->group);
	*(uint64_t *)context += (uint64_t)line->rank + (uint64_t)line->sequence + 3;
}

static uint64_t read_in_two(const uint8_t *bytes, size_t size, size_t cut)
{
	struct watchdog_reader reader = { 0 };
	uint64_t sum = 0;

	watchdog_reader_feed(&reader, (const char *)bytes, cut, on_line, &sum);
	watchdog_reader_feed(&reader, (const char *)bytes + cut, size - cut, on_line, &sum);
	return sum;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_(capture_destroyp) struct capture *capture = NULL;
	struct error err = { 0 };
	const char *path = fuzz_file("log", bytes, size);

	fuzz_claim(read_in_two(bytes, size, 0) == read_in_two(bytes, size, size / 3));
	if (!job_files_load(&path, 1, &err, &capture))
		fuzz_report(capture, bytes, size);
	return 0;
}
