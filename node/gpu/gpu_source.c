// SPDX-License-Identifier: MIT
#include "node/gpu/gpu_source.h"

#include "node/gpu/devices.h"
#include "node/gpu/nccl/ras.h"
#include "node/gpu/ports.h"
#include "node/gpu/smi.h"
#include "node/gpu/xids.h"

#define RELIST_INTERVAL_NS (10 * NS_PER_S)
#define DRIVER_PROC_FOLDER "/proc/driver/nvidia"
#define KERNEL_LOG_REMEDY "run as root, or with CAP_SYSLOG and /dev/kmsg"
#define SMI_REMEDY "put nvidia-smi on the agent's PATH"

/* What the ranks of a host share. */
struct hardware {
	struct smi smi;
	struct xids xids;
	struct past_ranks past_ranks;
	struct ports ports;
	struct ras ras;
};

enum counter_route {
	ROUTE_UNDECIDED,
	ROUTE_MEMORY,
	ROUTE_SEARCH, /* of a stripped library, for as long as it has no communicator */
	ROUTE_NONE,
};

/* One copy of NCCL in a process. */
struct nccl_copy {
	uint64_t inode;
	enum counter_route route;
	uint32_t version;
	struct extent variables;
	struct nccl_layout layout;
};

struct gpu_memo {
	int64_t listed_ns;
	struct nccl_copy copies[NCCL_COPIES_MAX];
	struct ras_memo ras;
};

static void deinit(void *state)
{
	struct hardware *hardware = state;

	smi_deinit(&hardware->smi);
	xids_deinit(&hardware->xids);
	ports_deinit(&hardware->ports);
	ras_deinit(&hardware->ras);
}

static void add_gap(const struct evidence_context *context, const char *subject, const char *why,
		    const char *remedy)
{
	evidence_add_gap(context, arena_printf(context->arena, "%s: %s", subject, why), remedy);
}

static void choose_route(const struct evidence_context *context, const struct mapping *mapping,
			 struct nccl_copy *copy)
{
	struct loaded_module library;

	if (copy->inode != mapping->inode)
		*copy = (struct nccl_copy){ .inode = mapping->inode };
	if (copy->route == ROUTE_UNDECIDED &&
	    module_load(context->modules, context->target, mapping, &library) == 0) {
		copy->route = ROUTE_MEMORY;
		if (nccl_layout_from_dwarf(&library, &copy->layout)) {
			copy->version = nccl_find_version(context->target, &library);
			module_find_section(&library, ".bss", &copy->variables);
			copy->route = ROUTE_SEARCH;
		}
		nccl_layout_find_adapters(&library, &copy->layout);
	}
	if (copy->route != ROUTE_SEARCH)
		return;

	int result = nccl_layout_from_table(context->target, copy->version, copy->variables,
					    &copy->layout);

	if (result != -EAGAIN)
		copy->route = result ? ROUTE_NONE : ROUTE_MEMORY;
}

static void read_communicators(struct hardware *hardware, const struct evidence_context *context,
			       struct gpu_memo *memo, struct gpu_state *state)
{
	const struct mapping *code[NCCL_COPIES_MAX];
	uint32_t count = nccl_find_copies(context->modules, context->target, code);
	const struct nccl_copy *unread = NULL;
	struct nccl_gpus gpus = { 0 };
	struct error err = { 0 };
	int result = 0;

	for (uint32_t i = 0; i < count && !result; i++) {
		struct nccl_copy *copy = &memo->copies[i];

		choose_route(context, code[i], copy);
		if (copy->route == ROUTE_MEMORY)
			result = nccl_read(context->target, &copy->layout, context->arena, state,
					   &gpus);
		else if (copy->route != ROUTE_UNDECIDED)
			unread = unread ?: copy;
	}
	for_each_item(slot, &gpus.slots[0], gpus.count)
		devices_add(state, context->arena, *slot);
	if (result) {
		/* With some left out, a rank would seem never to have joined them. */
		state->communicator_count = 0;
		if (result == -E2BIG)
			error_say(&err, result, "a rank has too many communicators");
		else
			error_set(&err, result, "cannot read the communicators");
	} else if (unread && !state->communicator_count && unread->version >= RAS_VERSION_MIN) {
		ras_poll(&hardware->ras, context, &memo->ras, &err, state);
	} else if (unread && !state->communicator_count) {
		error_say(&err, -ENOTSUP,
			  "this NCCL fits no known layout, and is too old to ask "
			  "safely");
		error_remedy(&err, "use a build of NCCL from PyPI, 2.24 or later");
	}
	if (err.code)
		add_gap(context, "NCCL's counters", err.message, err.remedy);
}

static void read_devices(struct hardware *hardware, const struct evidence_context *context,
			 const struct gpu_memo *memo, struct gpu_state *state)
{
	const struct target *target = context->target;
	int64_t start_ns = target->start_ticks * (NS_PER_S / sysconf(_SC_CLK_TCK));
	struct smi *smi = &hardware->smi;
	int log_failure = xids_poll(&hardware->xids);

	smi_poll(smi, !context->is_last); /* after which no answer would be collected */
	state->driver = smi_status(smi);
	if (memo->ras.has_device)
		smi_add_by_index(smi, memo->ras.device, context->arena, state);
	if (!state->device_count)
		smi_add_by_process(smi, target->pid, context->arena, state);
	for_each_item(device, state->devices, state->device_count) {
		if (!smi_describe(smi, context->arena, device) && state->driver == DRIVER_ANSWERED)
			add_gap(context, "GPU state", "nvidia-smi does not list a rank's GPU",
				"run nvidia-smi on its host, as the agent's user");
		xids_describe(&hardware->xids, start_ns, context->sample, context->arena, device);
	}
	past_ranks_note_gpus(&hardware->past_ranks, target->pid, target->start_ticks, state);
	if (smi->failure)
		add_gap(context, "GPU state: cannot run nvidia-smi", strerror(-smi->failure),
			SMI_REMEDY);
	if (log_failure)
		add_gap(context, "Xid errors: cannot read the kernel log", strerror(-log_failure),
			KERNEL_LOG_REMEDY);
}

/* The stacks have had the mappings listed already, so a process without CUDA costs one search. */
static int list_mappings(struct target *target, struct gpu_memo *memo, const struct mappings **ret)
{
	int64_t now_ns = clock_monotonic_ns();
	bool is_stale = memo->listed_ns && now_ns - memo->listed_ns > RELIST_INTERVAL_NS;

	if (is_stale || !memo->listed_ns)
		memo->listed_ns = now_ns;
	return (is_stale ? target_refresh_mappings(target) : 0) ?: target_mappings(target, ret);
}

static int gather(void *hardware, const struct evidence_context *context, struct error *err)
{
	const struct mappings *mappings;

	/* A forked child holds a stale copy of its rank's communicators. */
	if (evidence_is_auxiliary(context))
		return 0;

	struct gpu_memo *memo = *context->memo = *context->memo ?: calloc(1, sizeof(*memo));
	int result = memo ? list_mappings(context->target, memo, &mappings) : -ENOMEM;

	if (result)
		return error_set(err, result, "cannot list the process's mappings");
	if (!mappings_find_library(mappings, NAME_CUDA_DRIVER_OBJECT))
		return 0;

	struct gpu_state *state = arena_new(context->arena, struct gpu_state, 1);

	if (!state)
		return error_set(err, -ENOMEM, "cannot read GPUs");
	read_communicators(hardware, context, memo, state);
	read_devices(hardware, context, memo, state);
	ports_add(&((struct hardware *)hardware)->ports, mappings, context->arena, state);
	context->sample->gpu = state;
	return 0;
}

static void describe_host(void *state, const struct evidence_search *search, struct arena *arena,
			  struct host_gpus *ret)
{
	struct hardware *hardware = state;

	if (search->selection)
		past_ranks_note(&hardware->past_ranks, search->selection);
	if (!xids_poll(&hardware->xids))
		xids_describe_host(&hardware->xids, &hardware->past_ranks, search, arena, ret);
}

static struct check check_of(const char *name, int failure, const char *remedy)
{
	return failure ? (struct check){ name, strerror(-failure), remedy, CHECK_LIMITED }
		       : (struct check){ name, "within reach", "", CHECK_OK };
}

static void check(void *state, struct arena *arena, struct check **checks, uint32_t *count)
{
	struct hardware *hardware = state;

	if (access(DRIVER_PROC_FOLDER, F_OK))
		return;
	smi_poll(&hardware->smi, true);
	arena_push(arena, *checks, *count,
		   check_of("nvidia-smi", hardware->smi.failure, SMI_REMEDY));
	arena_push(arena, *checks, *count,
		   check_of("Kernel log", xids_poll(&hardware->xids), KERNEL_LOG_REMEDY));
}

const struct evidence_source gpu_source = {
	.name = "GPUs",
	.may_block = true,
	.state_size = sizeof(struct hardware),
	.deinit = deinit,
	.gather = gather,
	.describe_host = describe_host,
	.check = check,
};
