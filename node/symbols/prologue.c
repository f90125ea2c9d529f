// SPDX-License-Identifier: MIT
#include "node/symbols/prologue.h"

#include <dwarf.h>
#include <errno.h>
#include <string.h>

#include "node/symbols/cfi.h"

#ifdef CPU_X86
#define PROLOGUE_SIZE_MAX 96

#define STARTS_WITH(code, text) starts_with(code, text, sizeof(text) - 1)

/* .eh_frame_hdr lists where each function starts, whether or not it has a symbol. */
static bool find_function(struct image *image, uint64_t address, uint64_t *ret_start,
			  uint64_t *ret_end)
{
	GElf_Shdr header;
	const Elf_Data *data =
		elf_rawdata(image_section(image->elf, ".eh_frame_hdr", &header), NULL);
	struct reader index =
		READER_INIT(data ? data->d_buf : NULL, data && data->d_buf ? data->d_size : 0);

	if (reader_le_at(&index, 2, 1) != DW_EH_PE_udata4 ||
	    reader_le_at(&index, 3, 1) != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
		return false;
	*ret_start = 0;
	*ret_end = UINT64_MAX;
	for (uint64_t low = 0, high = reader_le_at(&index, 8, 4); low < high;) {
		uint64_t middle = (low + high) / 2;
		uint64_t start = header.sh_addr + (int32_t)reader_le_at(&index, 12 + middle * 8, 4);

		if (start <= address) {
			*ret_start = start;
			low = middle + 1;
		} else {
			*ret_end = start;
			high = middle;
		}
	}
	return *ret_start && !index.failed;
}

static bool starts_with(struct reader *code, const char *bytes, size_t size)
{
	if (reader_left(code) < size || memcmp(code->bytes + code->at, bytes, size) != 0)
		return false;
	return reader_take(code, size);
}

/* Without decoding, other bytes may look the same. That can only make this say yes. */
static bool may_resize_frame(struct reader code)
{
	for (uint64_t last = 0; reader_left(&code);) {
		last = last << 8 | reader_le(&code, 1);

		uint32_t on_rsp = last & 0xfbffc7, exact = last & 0xffffff;

		if (on_rsp == 0x4829c4 ||			 /* sub %reg, %rsp */
		    (on_rsp == 0x4889c4 && exact != 0x4889ec) || /* mov %reg, %rsp; not %rbp */
		    (exact & 0xfffdff) == 0x4881e4 ||		 /* and $number, %rsp */
		    exact == 0x4c39dc)				 /* a loop that probes the stack */
			return true;
	}
	return false;
}

static bool is_based_on(struct image *image, uint64_t address, int base)
{
	struct unwind_rule rule;

	return cfi_find_rule(image, address, &rule) == 0 && rule.base == base;
}

/* Step over `mov %rsp, %rbp`, which the table tells from bytes that only look like it. */
static bool find_frame_set_up(struct image *image, uint64_t function, struct reader *code)
{
	while (reader_left(code)) {
		uint64_t at = function + code->at;

		if (!STARTS_WITH(code, "\x48\x89\xe5"))
			reader_take(code, 1);
		else if (is_based_on(image, at, REG_SP) && is_based_on(image, at + 3, REG_FP))
			return true;
	}
	return false;
}

/* `sub $number, %rsp`, repeated where -fstack-clash-protection touches each page. */
static uint64_t size_of_locals(struct reader code)
{
	size_t end = code.at + PROLOGUE_SIZE_MAX;
	uint64_t size = 0;

	while (reader_left(&code) && code.at < end) {
		if (STARTS_WITH(&code, "\x48\x83\xec"))
			return size + (int8_t)reader_le(&code, 1);
		if (STARTS_WITH(&code, "\x48\x83\xc4\x80")) /* add $-128, which is shorter */
			return size + 128;
		if (!STARTS_WITH(&code, "\x48\x81\xec")) {
			reader_take(&code, 1);
			continue;
		}
		size += reader_le(&code, 4);
		if (!STARTS_WITH(&code, "\x48\x83\x0c\x24\x00") && /* gcc's way, then clang's */
		    !STARTS_WITH(&code, "\x48\xc7\x04\x24\x00\x00\x00\x00"))
			break;
	}
	return size;
}

static uint64_t size_of_pushes(const struct unwind_rule *rule)
{
	int64_t deepest = -FRAME_RECORD_SIZE;

	for (int number = 0; number < REG_COUNT; number++)
		if (rule->saved & REG_BIT(number) && rule->offsets[number] < deepest)
			deepest = rule->offsets[number];
	return -deepest - FRAME_RECORD_SIZE;
}

int prologue_measure(struct image *image, uint64_t address, uint64_t *ret_function,
		     uint64_t *ret_distance)
{
	struct unwind_rule rule;
	uint64_t function, end;

	if (cfi_find_rule(image, address, &rule) || rule.flags || rule.base != REG_FP ||
	    !find_function(image, address, &function, &end))
		return -ENOENT;

	struct reader code = image_code(image, function);

	code.size = code.size < end - function ? code.size : end - function;
	if (address - function >= code.size || may_resize_frame(code))
		return -ENOENT;
	code.size = address - function;
	if (!find_frame_set_up(image, function, &code))
		return -ENOENT;
	*ret_function = function;
	*ret_distance = size_of_pushes(&rule) + size_of_locals(code);
	return 0;
}
#else
/* Every arm64 function that calls another saves the frame pointer, so it is soon known. */
int prologue_measure(struct image *image _unused_, uint64_t address _unused_,
		     uint64_t *ret_function _unused_, uint64_t *ret_distance _unused_)
{
	return -ENOENT;
}
#endif
