// SPDX-License-Identifier: MIT
#include "node/gpu/probes/uprobes.h"

#include <bpf/bpf.h>
#include <sys/syscall.h>

#include "base/array.h"

/* From Linux 6.6, whose headers and libbpf the build may predate. */
#define ATTACH_UPROBE_MULTI 48

struct multi_request {
	uint32_t program_fd;
	uint32_t target_fd;
	uint32_t attach_type;
	uint32_t flags;
	const char *path;
	const uint64_t *offsets;
	const uint64_t *semaphores;
	const uint64_t *cookies;
	uint32_t count;
	uint32_t probe_flags;
	int32_t pid;
	uint32_t reserved;
};

struct uprobe_link {
	struct bpf_link *single; /* or NULL */
	int multi_fd;
};

static int link_multi(struct multi_request request)
{
	request.attach_type = ATTACH_UPROBE_MULTI;

	long fd = syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request));

	return fd < 0 ? error_code(-errno) : (int)fd;
}

/* Neither link can be made. The fix that has the PID mean all its threads also refuses -1. */
static bool kernel_has_multi(void)
{
	const struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
					    { .code = BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = ATTACH_UPROBE_MULTI);
	_cleanup_(closep) int fd = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual MIT/GPL",
						 nothing, ARRAY_SIZE(nothing), &options);
	struct multi_request request = {
		.program_fd = fd, .path = "/", .offsets = &(uint64_t){ 0 }, .count = 1
	};

	if (fd < 0 || link_multi(request) != -EBADF)
		return false;
	request.pid = -1;
	return link_multi(request) == -EINVAL;
}

void uprobes_prefer_multi(struct bpf_program *program)
{
	if (kernel_has_multi())
		bpf_program__set_expected_attach_type(program, ATTACH_UPROBE_MULTI);
}

int uprobes_attach(struct uprobes *uprobes, const struct bpf_program *program, uint32_t pid, int fd,
		   const struct uprobe_places *places)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (array_reserve(uprobes->links, uprobes->capacity, uprobes->count + places->count))
		return -ENOMEM;
	if (places->count && bpf_program__expected_attach_type(program) == ATTACH_UPROBE_MULTI) {
		int link = link_multi((struct multi_request){
			.program_fd = bpf_program__fd(program),
			.path = path,
			.offsets = places->offsets,
			.semaphores = places->semaphores,
			.cookies = places->cookies,
			.count = places->count,
			.pid = (int32_t)pid,
		});

		if (link >= 0)
			uprobes->links[uprobes->count++] = (struct uprobe_link){ NULL, link };
		return link < 0 ? link : 0;
	}
	for (uint32_t i = 0; i < places->count; i++) {
		LIBBPF_OPTS(bpf_uprobe_opts, options, .ref_ctr_offset = places->semaphores[i],
			    .bpf_cookie = places->cookies[i]);
		struct bpf_link *link = bpf_program__attach_uprobe_opts(
			program, (pid_t)pid, path, places->offsets[i], &options);

		if (!link)
			return error_code(-errno);
		uprobes->links[uprobes->count++] = (struct uprobe_link){ link, -1 };
	}
	return 0;
}

void uprobes_deinit(struct uprobes *uprobes)
{
	for_each_item(link, uprobes->links, uprobes->count) {
		bpf_link__destroy(link->single);
		closep(&link->multi_fd);
	}
	free(uprobes->links);
	*uprobes = (struct uprobes){ 0 };
}
