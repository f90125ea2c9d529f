// SPDX-License-Identifier: MIT
/* A job's ELF file: every question that is put to one. */
#include <fcntl.h>

#include "node/symbols/elf_query.h"
#include "tests/fuzz/fuzz.h"

#define ADDRESS_COUNT 24
#define ADDRESS_STEP 7

static void ask_about_code(struct elf_query_images *images, uint64_t start, struct arena *arena)
{
	static const uint8_t kinds[] = { ELF_QUERY_RULE, ELF_QUERY_FRAME, ELF_QUERY_RETURNS };
	uint64_t addresses[ADDRESS_COUNT];
	struct elf_answer answer;

	for (size_t i = 0; i < ADDRESS_COUNT; i++) {
		addresses[i] = start + i * ADDRESS_STEP;
		for_each_item(kind, kinds, ARRAY_SIZE(kinds))
			elf_query_answer(images,
					 &(struct elf_query){ "", &addresses[i], 1, .kind = *kind },
					 -1, arena, &answer);
	}
	elf_query_answer(
		images,
		&(struct elf_query){ "", addresses, ADDRESS_COUNT, .kind = ELF_QUERY_DESCRIBE }, -1,
		arena, &answer);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(FUZZ_ARENA_BYTES);
	static const struct elf_query by_name[] = { { "counter", .kind = ELF_QUERY_OBJECT },
						    { "counter", .kind = ELF_QUERY_VARIABLE },
						    { "step", .kind = ELF_QUERY_FUNCTION },
						    { ".bss", .kind = ELF_QUERY_SECTION },
						    { "comm.rank", .kind = ELF_QUERY_MEMBER },
						    { "job:stepped", .kind = ELF_QUERY_USDT } };
	_cleanup_(elf_query_images_deinit) struct elf_query_images images = { 0 };
	_cleanup_(closep) int fd = open(fuzz_file("library", bytes, size), O_RDONLY | O_CLOEXEC);
	struct elf_answer opened, answer;

	elf_query_answer(&images, &(struct elf_query){ "", .kind = ELF_QUERY_OPEN }, fd, &arena,
			 &opened);
	if (opened.code)
		return 0;
	for_each_item(query, by_name, ARRAY_SIZE(by_name))
		elf_query_answer(&images, query, -1, &arena, &answer);
	if (opened.segment_count)
		ask_about_code(&images, opened.segments->address & UINT32_MAX, &arena);
	return 0;
}
