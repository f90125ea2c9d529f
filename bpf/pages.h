/* SPDX-License-Identifier: MIT */
/* The pages of a process that bpf/pages.bpf.c is asked to copy. */
#pragma once

#include <linux/types.h>

/* Linux 4.18 takes no loop, and at most 4,096 instructions. With more, a stack is incomplete. */
#define COPIED_PAGES_MAX 192
#define COPIED_PAGE_SIZE 4096

struct copied_page {
	__u64 address; /* 0 ends the list */
	__s64 error;   /* 0 once the page has been copied */
	__u8 bytes[COPIED_PAGE_SIZE];
};
_Static_assert(sizeof(struct copied_page) == 16 + COPIED_PAGE_SIZE, "shared with BPF");
