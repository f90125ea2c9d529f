// SPDX-License-Identifier: MIT
/*
 * Say which process has passed a probe. This uses nothing that Linux 4.18 lacks, such as BTF, ring
 * buffers, cookies or global variables. So each probe has its own copy, with its own label.
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* One for all copies. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} hits SEC(".maps");

/* Names the process, and the kind of probe. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u64));
} label SEC(".maps");

SEC("uprobe")
int note_timeout(void *context)
{
	__u32 first = 0;
	__u64 *value = bpf_map_lookup_elem(&label, &first);

	if (value)
		bpf_perf_event_output(context, &hits, BPF_F_CURRENT_CPU, value, sizeof(*value));
	return 0;
}
