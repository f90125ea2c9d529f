/* SPDX-License-Identifier: MIT */
/* Unwind rules, made on demand from an image's .eh_frame or .debug_frame. */
#pragma once

#include "bpf/rule.h"
#include "node/symbols/image.h"

/** The rule for the instruction at @address. Return: 0, or -ENOENT if no table covers it. */
int cfi_find_rule(struct image *image, uint64_t address, struct unwind_rule *ret);

/** True if @address is that of the frame to which a signal handler returns. */
bool cfi_is_signal_return(const struct image *image, uint64_t address);
