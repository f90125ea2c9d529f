/* SPDX-License-Identifier: MIT */
/*
 * The check that goes before msgpack-c sees outside bytes.
 *
 * msgpack-c 4.0 allocates for every element that an array declares before it reads any, so five
 * bytes can ask for gigabytes.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/** True if @bytes are exactly one whole value of at most @max_objects. Allocates nothing. */
bool msgpack_check(const void *bytes, size_t size, size_t max_objects);
