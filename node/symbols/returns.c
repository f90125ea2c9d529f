// SPDX-License-Identifier: MIT
#include "node/symbols/returns.h"

#include "node/symbols/cfi.h"

#ifdef CPU_X86
#define FUNCTION_BYTES_MAX 8192
#define ENTRY_BYTES_MAX 11 /* endbr64, and then a push or a subtraction */
#define OPCODE_RET 0xc3

/* Return: 1 if only the return address is on the stack at @address, 0 if more is, or -1. */
static int is_frameless(struct image *image, uint64_t address)
{
	struct unwind_rule rule;

	if (cfi_find_rule(image, address, &rule) ||
	    rule.flags & (RULE_FRAME_POINTER | RULE_UNSUPPORTED))
		return -1;
	return rule.base == REG_SP && rule.base_offset == sizeof(uint64_t);
}

/*
 * A probe inside an instruction would corrupt the job, so no byte is taken for a return by its
 * value alone. The unwind table changes only between instructions, and a function can leave only
 * where the table says that its frame is gone. Each such stretch must begin with a return.
 */
uint32_t returns_find(struct image *image, uint64_t address, uint64_t size,
		      uint64_t ret[RETURNS_MAX])
{
	struct reader code = image_code(image, address);
	bool was_frameless = true, has_had_frame = false;
	uint32_t count = 0;

	for (uint64_t offset = 0; offset < size && size <= FUNCTION_BYTES_MAX; offset++) {
		int frameless = is_frameless(image, address + offset);
		uint8_t byte = reader_le(&code, 1);

		has_had_frame |= !frameless;
		if (frameless < 0 || code.failed || (!has_had_frame && offset >= ENTRY_BYTES_MAX))
			return 0;
		if (frameless && !was_frameless) {
			if (byte != OPCODE_RET || count == RETURNS_MAX)
				return 0;
			ret[count++] = address + offset;
		}
		was_frameless = frameless;
	}
	return count;
}
#else
uint32_t returns_find(struct image *image _unused_, uint64_t address _unused_,
		      uint64_t size _unused_, uint64_t ret[RETURNS_MAX] _unused_)
{
	return 0;
}
#endif
