/* SPDX-License-Identifier: MIT */
/*
 * Pages of a running thread's memory as they were at the instant of a perf sample.
 *
 * A walk of Python frames says which pages it wants. A small BPF program, which loads on kernels
 * too old for the unwinder, copies them with the next sample, and the walk is made again in those.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/pages.h"

/** Start with zeros. */
struct page_copies {
	struct pages_bpf *programs;
	bool was_refused;
	uint32_t wanted_count;
	uint32_t asked_count; /* those that the program has been told of */
	uint64_t addresses[COPIED_PAGES_MAX];
};

/** Forget all pages, and load the program on first use. Return: false if the kernel refuses it. */
bool page_copies_begin(struct page_copies *copies);
void page_copies_deinit(struct page_copies *copies);

/** Return: a program that copies the pages wanted so far, to run with a sample; or an errno. */
int page_copies_ask(struct page_copies *copies);

/** Read the MEMORY_LINE_SIZE bytes at @address. If there is no copy, their page is now wanted. */
bool page_copies_read(struct page_copies *copies, uint64_t address, void *ret);
