// SPDX-License-Identifier: MIT
#include "node/symbols/returns.h"

#include "node/symbols/cfi.h"

#define FUNCTION_BYTES_MAX 8192

#ifdef CPU_X86
#define ENTRY_BYTES_MAX                                                          \
	24 /* endbr64, the driver's comparison and jump, a push or a subtraction \
	    */
#define OPCODE_RET 0xc3
#define OPCODE_SET_RESULT 0xb8 /* mov $constant, %eax */
#define SET_RESULT_SIZE 5

/* Return: 1 if only the return address is on the stack at @address, 0 if more is, or -1. */
static int is_frameless(struct image *image, uint64_t address)
{
	struct unwind_rule rule;

	if (cfi_find_rule(image, address, &rule) ||
	    rule.flags & (RULE_FRAME_POINTER | RULE_UNSUPPORTED))
		return -1;
	return rule.base == REG_SP && rule.base_offset == sizeof(uint64_t);
}

/* Return: how far into @code a return lies that at most sets a constant first, or -1. */
static int distance_to_return(struct reader code)
{
	uint8_t opcode = reader_le(&code, 1);

	if (opcode != OPCODE_SET_RESULT)
		return opcode == OPCODE_RET ? 0 : -1;
	reader_le(&code, SET_RESULT_SIZE - 1);
	return reader_le(&code, 1) == OPCODE_RET ? SET_RESULT_SIZE : -1;
}

/*
 * A probe inside an instruction would corrupt the job, so no byte is taken for a return by its
 * value alone. The unwind table changes only between instructions, and a function can leave only
 * where the table says that its frame is gone. Each such stretch must begin with a return, and
 * another may follow right behind that.
 */
uint32_t returns_find(struct image *image, uint64_t address, uint64_t size,
		      uint64_t ret[RETURNS_MAX])
{
	struct reader code = image_code(image, address);
	bool was_frameless = true, has_had_frame = false;
	uint64_t after_return = UINT64_MAX;
	uint32_t count = 0;

	for (uint64_t offset = 0; offset < size && size <= FUNCTION_BYTES_MAX; offset++) {
		int frameless = is_frameless(image, address + offset);
		int distance = distance_to_return(code);

		reader_le(&code, 1);
		has_had_frame |= !frameless;
		if (frameless < 0 || code.failed || (!has_had_frame && offset >= ENTRY_BYTES_MAX))
			return 0;
		if (frameless && (!was_frameless || (offset == after_return && distance >= 0))) {
			if (distance < 0 || offset + distance >= size || count == RETURNS_MAX)
				return 0;
			ret[count++] = address + offset + distance;
			after_return = offset + distance + 1;
		}
		was_frameless = frameless;
	}
	return count;
}
#else
#define INSTRUCTION_SIZE 4
#define INSTRUCTION_RET 0xd65f03c0

/* A jump through a register, or a plain one that leads out of the function. */
static bool may_be_tail_call(uint32_t instruction, uint64_t offset, uint64_t size)
{
	int64_t distance = (int64_t)((int32_t)(instruction << 6) >> 6) * INSTRUCTION_SIZE;

	return (instruction & 0xfffffc1f) == 0xd61f0000 ||
	       ((instruction & 0xfc000000) == 0x14000000 && offset + distance >= size);
}

/* A load or an address that is relative to the instruction. */
static bool may_read_code(uint32_t instruction)
{
	return (instruction & 0x3b000000) == 0x18000000 || (instruction & 0x9f000000) == 0x10000000;
}

/* All instructions have one size, so only a constant in the code could be taken for a return. */
uint32_t returns_find(struct image *image, uint64_t address, uint64_t size,
		      uint64_t ret[RETURNS_MAX])
{
	struct reader code = image_code(image, address);
	uint32_t count = 0;

	for (uint64_t offset = 0; offset < size && size <= FUNCTION_BYTES_MAX;
	     offset += INSTRUCTION_SIZE) {
		uint32_t instruction = reader_le(&code, INSTRUCTION_SIZE);

		if (code.failed || may_read_code(instruction) ||
		    may_be_tail_call(instruction, offset, size) ||
		    (instruction == INSTRUCTION_RET && count == RETURNS_MAX))
			return 0;
		if (instruction == INSTRUCTION_RET)
			ret[count++] = address + offset;
	}
	return count;
}
#endif
