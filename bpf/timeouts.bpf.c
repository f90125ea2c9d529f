// SPDX-License-Identifier: MIT
/* Say which process has passed a probe. The agent's cookie names it, and the kind of probe. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 65536); /* a whole page on every CPU */
} hits SEC(".maps");

SEC("uprobe")
int note_timeout(void *context)
{
	__u64 cookie = bpf_get_attach_cookie(context);

	bpf_ringbuf_output(&hits, &cookie, sizeof(cookie), 0);
	return 0;
}
