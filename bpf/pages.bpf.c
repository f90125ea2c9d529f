// SPDX-License-Identifier: MIT
/*
 * Copy pages of a thread's memory at the instant of a perf sample, for kernels that cannot run the
 * unwinder. This uses nothing that Linux 4.18 lacks; libbpf puts in the older helper for reading.
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "bpf/pages.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, COPIED_PAGES_MAX);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct copied_page));
} pages SEC(".maps");

SEC("perf_event")
int copy_pages(void *context __attribute__((unused)))
{
	__u32 key;

#pragma unroll
	for (__u32 i = 0; i < COPIED_PAGES_MAX; i++) {
		key = i;

		struct copied_page *page = bpf_map_lookup_elem(&pages, &key);

		if (!page || !page->address)
			break;
		page->error = bpf_probe_read_user(page->bytes, sizeof(page->bytes),
						  (void *)page->address);
	}
	return 1; /* let the kernel write the sample */
}
