// SPDX-License-Identifier: MIT
/* --hosts, --hostfile and --rank-map. A name that is accepted must be safe in a command. */
#include "coordinator/via/hostlist.h"
#include "coordinator/via/rank_file.h"
#include "tests/fuzz/fuzz.h"

static void claim_safe(const struct hostlist *list)
{
	for_each_item(name, list->names, list->count)
		fuzz_claim_word(*name);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(FUZZ_ARENA_BYTES);
	_cleanup_(freep) char *text = fuzz_text(bytes, size);
	const char *path = fuzz_file("hosts", bytes, size);
	struct hostlist of_text = { 0 }, of_file = { 0 };
	struct error err = { 0 };
	struct rank_map map;

	if (!hostlist_add_text(&of_text, text, &arena, &err))
		claim_safe(&of_text);
	if (!hostlist_add_file(&of_file, path, &arena, &err))
		claim_safe(&of_file);
	rank_file_load(path, &arena, &err, &map);
	return 0;
}
