// SPDX-License-Identifier: MIT
/* A Flight Recorder in a process's memory. It is read again after its second half has moved in. */
#include "node/collectives/ring.h"
#include "tests/fuzz/fuzz.h"

static void summarise(struct ring *ring, struct arena *arena)
{
	_cleanup_(capture_destroyp) struct capture *capture = NULL;
	struct recorder recorder;
	struct flight_log log;

	if (ring_read(ring, &log) || capture_create(&(struct capture_info){ 0 }, &capture))
		return;
	log.backend = "gloo";
	flight_summarise(&log, 1, arena, &capture->dictionary, &recorder);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(FUZZ_ARENA_BYTES);
	struct ring *ring;

	fuzz_claim(!ring_create(fuzz_process(bytes, size), FUZZ_MEMORY_START, &ring));
	summarise(ring, &arena);
	fuzz_process(bytes + size / 2, size - size / 2);
	summarise(ring, &arena);
	ring_destroy(ring);
	return 0;
}
