/* SPDX-License-Identifier: MIT */
/* How to get from one native frame to its caller: a row of .eh_frame, with expressions solved. */
#pragma once

#include "bpf/cpu.h"

enum rule_flag {
	RULE_ROOT = 1 << 0,	     /* there is no caller */
	RULE_INDIRECT = 1 << 1,	     /* the CFA is in memory, as in a realigned frame */
	RULE_SIGNAL = 1 << 2,	     /* the "caller" was interrupted, and may use another stack */
	RULE_FRAME_POINTER = 1 << 3, /* no table covers the code, so trust the frame pointer */
	RULE_UNSUPPORTED = 1 << 4,   /* the table uses an expression that this cannot hold */
};

/*
 * The CFA, which is the caller's stack pointer, is `base + base_offset`, or with RULE_INDIRECT
 * `*(base + base_offset) + addend`. A register in @saved lies at its offset from the CFA, or from
 * the base register if it is in @saved_at_base too.
 */
struct unwind_rule {
	__u64 saved;
	__u64 saved_at_base;
	__u64 lost; /* registers that were moved somewhere that this cannot hold */
	__s32 base_offset;
	__s32 addend;
	__s32 offsets[REG_COUNT];
	__u8 base;
	__u8 return_register;
	__u8 flags; /* enum rule_flag */
	__u8 reserved;
};
_Static_assert(sizeof(struct unwind_rule) == 36 + 4 * REG_COUNT, "shared with BPF");

/* The host stores a rule for each address that it has met in a stack. */
struct rule_key {
	__u64 space; /* changes when the process unloads code */
	__u64 address;
};
