// SPDX-License-Identifier: MIT
/* The report of NCCL's status service. */
#include "node/gpu/ras_report.h"
#include "tests/fuzz/fuzz.h"

static bool is_here(void *context _unused_, const char *host)
{
	return *host != 'x';
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(FUZZ_ARENA_BYTES);
	_cleanup_(freep) char *text = fuzz_text(bytes, size);
	struct ras_report report;

	ras_report_parse(text, is_here, NULL, &arena, &report);
	for_each_item(entry, report.entries, report.entry_count)
		fuzz_claim(entry->communicator.rank < entry->communicator.size);
	return 0;
}
