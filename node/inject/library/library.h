/* SPDX-License-Identifier: MIT */
/*
 * What the parts of libhangdx.so share. They run inside a job, so on the job's threads they take no
 * lock and allocate nothing after set-up, and no failure of theirs reaches the caller.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/clock.h"
#include "node/inject/records.h"

#define EXPORTED __attribute__((visibility("default")))

/* The records are plain structs, since the reader copies them. */
#define shared_load(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define shared_store(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define shared_add(place, amount) __atomic_add_fetch(&(place), amount, __ATOMIC_RELAXED)
/** True if @place was zero and now holds @value. */
#define shared_claim(place, value) __sync_bool_compare_and_swap(&(place), 0, value)

extern EXPORTED struct records hangdx_records;

/** Zeroed memory that costs nothing until it is touched, and is never freed; or NULL. */
void *library_reserve(size_t size);

/** A hash of @word, whose upper bits are the good ones. */
static inline uint64_t library_scatter(uint64_t word)
{
	return word * UINT64_C(0x9e3779b97f4a7c15);
}

/** The wall clock to within a few milliseconds, at a fraction of the cost. */
static inline int64_t library_now_ns(void)
{
	return clock_read_ns(CLOCK_REALTIME_COARSE);
}
