// SPDX-License-Identifier: MIT
/*
 * NCCL's communicators and the records of libhangdx.so, in a process's memory. The records are read
 * again after the input's second half has moved in.
 */
#include "node/gpu/nccl.h"
#include "node/inject/communicators.h"
#include "node/inject/timings.h"
#include "node/symbols/module.h"
#include "tests/fuzz/fuzz.h"

static void read_nccl(const struct evidence_context *context)
{
	static const struct nccl_layout layout = {
		.list = FUZZ_MEMORY_START,
		.list_size = FUZZ_MEMORY_START + 8,
		.members = { [NCCL_HASH] = { 0, 8 },
			     [NCCL_RANK] = { 8, 4 },
			     [NCCL_SIZE] = { 12, 4 },
			     [NCCL_BUS_ID] = { 16, 8 },
			     [NCCL_KERNELS] = { 24, 8 },
			     [NCCL_ERROR] = { 32, 4 },
			     [NCCL_GRAPHS] = { 36, 4 },
			     [NCCL_LAUNCHED] = { 40, sizeof(uint64_t[COUNTED_KINDS]) } },
	};
	struct gpu_state state = { 0 };

	nccl_read(context->target, &layout, context->arena, &state);
	fuzz_claim(state.communicator_count <= GPU_COMMUNICATORS_MAX &&
		   state.device_count <= GPU_DEVICES_MAX);
	for_each_item(communicator, state.communicators, state.communicator_count)
		fuzz_claim(communicator->rank < communicator->size);
}

static void read_records(struct timings *timings, const struct evidence_context *context)
{
	static const struct records records = { .communicators = { (void *)FUZZ_MEMORY_START } };
	struct gpu_progress progress = { 0 };

	communicators_read(context->target, &records, context->arena, &progress);
	timings_read(timings, context, FUZZ_MEMORY_START, &progress);
	for_each_item(own, progress.communicators, progress.communicator_count) {
		fuzz_claim(own->operation_count <= 2 * PROGRESS_OPERATIONS_MAX);
		for_each_item(operation, own->operations, own->operation_count) {
			fuzz_claim_plain(operation->name);
			fuzz_claim_plain(operation->input);
		}
	}
	for_each_item(kernel, progress.kernels, progress.kernel_count)
		fuzz_claim_plain(kernel->name);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(FUZZ_ARENA_BYTES);
	_cleanup_(dictionary_deinit) struct dictionary dictionary =
		DICTIONARY_INIT(FUZZ_ARENA_BYTES);
	static struct module_cache *modules;

	fuzz_claim(modules || !module_cache_create(NULL, &modules));

	struct timings *timings = timings_create();
	const struct evidence_context context = {
		.target = fuzz_process(bytes, size),
		.modules = modules,
		.sample = &(struct sample){ 0 },
		.arena = &arena,
		.dictionary = &dictionary,
		.gpu_request = &(struct gpu_request){ .events = GPU_EVENTS_ALL,
						      .with_stacks = true,
						      .with_spans = true },
	};

	fuzz_claim(timings);
	read_nccl(&context);
	read_records(timings, &context);
	fuzz_process(bytes + size / 2, size - size / 2);
	read_records(timings, &context);
	timings_destroy(timings);
	return 0;
}
