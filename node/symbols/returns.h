/* SPDX-License-Identifier: MIT */
/*
 * A function's return instructions. A probe on each times the function without touching its return
 * address, so exceptions and backtraces still work. On x86-64, a return counts only if the unwind
 * table vouches for it.
 */
#pragma once

#include "node/symbols/image.h"

#define RETURNS_MAX 4

/**
 * List the returns of the function of @size bytes at @address.
 *
 * Return: how many; 0 if it may leave in another way, such as a tail call.
 */
uint32_t returns_find(struct image *image, uint64_t address, uint64_t size,
		      uint64_t ret[RETURNS_MAX]);
