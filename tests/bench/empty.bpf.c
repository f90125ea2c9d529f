// SPDX-License-Identifier: MIT
/* The least that a uprobe can do, as the measure for the probes on GPU calls. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

int nothing(void);

SEC("uprobe")
int nothing(void)
{
	return 0;
}
