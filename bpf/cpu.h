/* SPDX-License-Identifier: MIT */
/* What the unwinder knows about each CPU. Registers have their DWARF numbers. */
#pragma once

#include <linux/types.h>

#define REG_BIT(number) (1ULL << (number))

#if defined(__TARGET_ARCH_x86) || (!defined(__bpf__) && defined(__x86_64__))
#define CPU_X86 1

#define REG_FP 6
#define REG_SP 7
#define REG_PC 16 /* the column of the return address */
#define REG_RETURN REG_PC
#define REG_COUNT 17
#define REGS_CALLEE_SAVED (REG_BIT(3) | REG_BIT(6) | 0xfULL << 12)
#define REGS_SYSCALL_ARGUMENTS 5, 4, 1, 10, 8, 9
#define CODE_ADDRESS_MASK (~0ULL)
/* Which word of struct pt_regs holds each register. The order is that of ptrace, and so fixed. */
#define SAVED_REGISTER_SLOT(number) \
	((const __u8[]){ 10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16 }[number])
#define SAVED_REGISTER_WORDS 21

#elif defined(__TARGET_ARCH_arm64) || (!defined(__bpf__) && defined(__aarch64__))
#define REG_FP 29
#define REG_RETURN 30
#define REG_SP 31
#define REG_PC 32
#define REG_COUNT 33
#define REGS_CALLEE_SAVED (0x7ffULL << 19)
#define REGS_SYSCALL_ARGUMENTS 0, 1, 2, 3, 4, 5
/* Pointer authentication signs the bits above these. Linux maps no code there unless asked to. */
#define CODE_ADDRESS_MASK ((1ULL << 48) - 1)
#define SAVED_REGISTER_SLOT(number) (number)
#define SAVED_REGISTER_WORDS 33

#else
#error "hangdx runs on x86-64 and arm64"
#endif

#define RED_ZONE_SIZE 128 /* below the stack pointer, where a function may keep registers */
#define FRAME_RECORD_SIZE                                                      \
	16 /* where a frame pointer points: the caller's, and a return address \
	    */
#define REGS_ALL (REG_BIT(REG_COUNT) - 1)
