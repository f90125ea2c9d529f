// SPDX-License-Identifier: MIT
#include "node/stacks/call_site.h"

#include <string.h>

#include "base/reader.h"
#include "bpf/cpu.h"

#ifdef CPU_X86
#define CALL_SIZE_MAX 7
#define STUB_SIZE 7

bool call_site_read(struct target *target, uint64_t end, uint64_t *ret_callee)
{
	uint8_t before[CALL_SIZE_MAX], stub[STUB_SIZE];
	struct reader code = READER_INIT(before, sizeof(before));

	*ret_callee = 0;
	if (target_read(target, end - sizeof(before), sizeof(before), before))
		return false;

	bool is_direct = reader_le_at(&code, sizeof(before) - 5, 1) == 0xe8;
	uint64_t callee = end + (int32_t)reader_le(&code, 4);

	if (is_direct && target_read(target, callee, sizeof(stub), stub) == 0) {
		/* A stub is an indirect jump, perhaps after endbr64 and a prefix. */
		*ret_callee = memmem(stub, sizeof(stub), "\xff\x25", 2) ? 0 : callee;
		return true;
	}
	for (size_t size = 2; size <= sizeof(before); size++)
		if (reader_le_at(&code, sizeof(before) - size, 1) == 0xff &&
		    (reader_le(&code, 1) & 0x38) == 0x10)
			return true;
	return false;
}
#else
#define IS_BL(word) ((word) >> 26 == 0x25)
#define IS_BLR(word) (((word)&0xfefff000) == 0xd63f0000) /* with or without authentication */
#define IS_ADRP_X16(word) (((word)&0x9f00001f) == 0x90000010)

bool call_site_read(struct target *target, uint64_t end, uint64_t *ret_callee)
{
	uint32_t call, stub[2];

	*ret_callee = 0;
	if (target_read(target, end - sizeof(call), sizeof(call), &call))
		return false;
	if (!IS_BL(call))
		return IS_BLR(call);

	uint64_t callee = end - sizeof(call) + ((int32_t)(call << 6) >> 4);

	if (target_read(target, callee, sizeof(stub), stub))
		return false;
	*ret_callee = IS_ADRP_X16(stub[0]) || IS_ADRP_X16(stub[1]) ? 0 : callee;
	return true;
}
#endif
