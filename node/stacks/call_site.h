/* SPDX-License-Identifier: MIT */
/* The instruction before a return address: a check on frames that no table vouches for. */
#pragma once

#include "node/process/target.h"

/**
 * Look at the instruction that ends at @end. May block for ever.
 *
 * Return: false if it is no call. Otherwise @ret_callee is the function that it names, or 0 if it
 * goes through a pointer or the PLT.
 */
bool call_site_read(struct target *target, uint64_t end, uint64_t *ret_callee);
