// SPDX-License-Identifier: MIT
/*
 * NCCL's communicators and the records of libhangdx.so, in a process's memory. The records are read
 * again after the input's second half has moved in.
 */
#include "node/gpu/nccl/communicators.h"
#include "node/inject/communicators.h"
#include "node/inject/timings.h"
#include "node/symbols/module.h"
#include "tests/fuzz/fuzz.h"

/* The members of each struct follow each other, with no padding. */
static void make_layout(struct nccl_place *places)
{
	static const struct {
		uint32_t size;
		const char *path;
	} members[] = {
#define MEMBER(constant, part, size, path, ...) { size, path },
#include "node/gpu/nccl/members.inc"
#undef MEMBER
	};
	const char *previous = "";
	uint32_t offset = 0;

	for (size_t i = 0; i < NCCL_MEMBER_COUNT; i++) {
		const char *unit_end = strchr(members[i].path, ':');
		const char *name = unit_end ? unit_end + 1 : members[i].path;
		size_t length = strcspn(name, ".");

		if (strcspn(previous, ".") != length || strncmp(name, previous, length) != 0)
			offset = 0;
		places[i] = (struct nccl_place){ offset, members[i].size
								 ?: name[length] ? 128
										 : 64 };
		offset += name[length] ? places[i].size : 0;
		previous = name;
	}
}

static void read_nccl(const struct evidence_context *context)
{
	struct nccl_layout layout = { .list = FUZZ_MEMORY_START,
				      .list_size = FUZZ_MEMORY_START + 8,
				      .socket_adapters = FUZZ_MEMORY_START,
				      .verbs_adapters = FUZZ_MEMORY_START,
				      .parts = UINT32_MAX };
	struct gpu_state state = { 0 };
	struct nccl_gpus gpus = { 0 };

	make_layout(layout.members);
	nccl_read(context->target, &layout, context->arena, &state, &gpus);
	fuzz_claim(state.communicator_count <= GPU_COMMUNICATORS_MAX &&
		   gpus.count <= GPU_DEVICES_MAX);
	for_each_item(communicator, state.communicators, state.communicator_count)
		fuzz_claim(communicator->rank < communicator->size &&
			   communicator->end_count <= GPU_LINK_ENDS_MAX);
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
