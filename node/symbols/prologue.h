/* SPDX-License-Identifier: MIT */
/*
 * How far a function's frame pointer lies above its stack pointer.
 *
 * /proc gives no frame pointer, and the table of a function that keeps one says nothing else of
 * its frame's size. Its first instructions do.
 */
#pragma once

#include "node/symbols/image.h"

/**
 * Measure the frame of the function that is making a call at @address. x86-64 only.
 * The size may leave out a word of padding.
 *
 * Return: 0, or -ENOENT if the size is not fixed or the code is not understood.
 */
int prologue_measure(struct image *image, uint64_t address, uint64_t *ret_function,
		     uint64_t *ret_distance);
