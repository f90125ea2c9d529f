// SPDX-License-Identifier: MIT
#include "node/evidence/bpf_load.h"

#include <bpf/libbpf.h>

void bpf_load_prepare(void)
{
	if (!getenv("HANGDX_BPF_LOG"))
		libbpf_set_print(NULL);
}

int bpf_load_explain(struct error *err, int code, const char *what)
{
	if (code == -EPERM) {
		error_say(err, code, "BPF is not allowed");
		error_remedy(err, "run as root, or with CAP_BPF, CAP_PERFMON and CAP_SYS_PTRACE");
	} else if (access("/sys/kernel/btf/vmlinux", R_OK)) {
		error_say(err, code, "the kernel has no BTF");
		error_remedy(err, "use a kernel built with CONFIG_DEBUG_INFO_BTF, and mount /sys");
	} else {
		error_set(err, code, "the kernel refuses the BPF %s", what);
		error_remedy(err, "use Linux 6.1 or later, without lockdown=confidentiality; "
				  "HANGDX_BPF_LOG=1 shows the verifier's log");
	}
	return error_code(code);
}
