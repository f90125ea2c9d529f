// SPDX-License-Identifier: MIT
#include "node/gpu/probes/programs.h"

#include <sys/mman.h>

#include "node/evidence/bpf_load.h"
#include "node/gpu/probes/uprobes.h"

/* Enough for a second of a busy host, in which the reader may be naming a stack. */
#define BUSY_RING_BYTES (32 << 20)
#define QUIET_RING_BYTES (4 << 20)
#define STANDING_RING_BYTES                                                  \
	(2 << 20) /* a watch reads it often enough for 60,000 calls a second \
		   */

#define PROCESSES_BYTES (PROBED_PROCESSES_MAX * sizeof(struct probed_process))
#define RECORDS_BYTES (PROBED_RECORDS * sizeof(struct unwind_record))

/* A parser's child has no use for it, and must not be able to change it. */
static void *map_array(const struct bpf_map *map, size_t size)
{
	void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

	if (bytes == MAP_FAILED)
		return NULL;
	madvise(bytes, size, MADV_DONTFORK);
	return bytes;
}

static void configure(struct gpu_bpf *bpf, const struct gpu_request *request)
{
	bool with_kernels = request->events & 1U << GPU_EVENT_KERNEL;
	struct bpf_map *const stack_maps[] = { bpf->maps.records, bpf->maps.rules,
					       bpf->maps.python_threads, bpf->maps.known_stacks };
	struct bpf_program *program;

	bpf->rodata->with_stacks = request->with_stacks;
	bpf_map__set_max_entries(bpf->maps.events, with_kernels || request->events & GPU_EVENTS_HOT
							   ? BUSY_RING_BYTES
						   : request->stays ? STANDING_RING_BYTES
								    : QUIET_RING_BYTES);
	for (size_t i = 0; !request->with_stacks && i < ARRAY_SIZE(stack_maps); i++)
		bpf_map__set_max_entries(stack_maps[i], 1);
	bpf_program__set_autoload(bpf->progs.correlate, with_kernels);
	bpf_program__set_autoload(bpf->progs.time_kernel, with_kernels);
	bpf_program__set_autoload(bpf->progs.time_batch, with_kernels);
	bpf_object__for_each_program(program, bpf->obj) uprobes_prefer_multi(program);
}

int programs_init(struct programs *programs, const struct gpu_request *request, struct error *err)
{
	bpf_load_prepare();
	*programs = (struct programs){ .bpf = gpu_bpf__open() };
	if (!programs->bpf)
		return bpf_load_explain(err, -errno, "probes");
	configure(programs->bpf, request);

	int result = gpu_bpf__load(programs->bpf);

	if (result)
		return bpf_load_explain(err, result, "probes");
	programs->processes = map_array(programs->bpf->maps.processes, PROCESSES_BYTES);
	if (request->with_stacks)
		programs->records = map_array(programs->bpf->maps.records, RECORDS_BYTES);
	if (!programs->processes || (request->with_stacks && !programs->records))
		return error_set(err, -errno, "cannot map the memory of the probes");
	return 0;
}

void programs_deinit(struct programs *programs)
{
	if (programs->processes)
		munmap(programs->processes, PROCESSES_BYTES);
	if (programs->records)
		munmap(programs->records, RECORDS_BYTES);
	gpu_bpf__destroy(programs->bpf);
}
