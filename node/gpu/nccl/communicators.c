// SPDX-License-Identifier: MIT
#include "node/gpu/nccl/communicators.h"

#include <sys/param.h>

#include "node/gpu/nccl/link_ends.h"
#include "protocol/recorder.h"

#define COUNTER_WORDS_MAX 256

_Static_assert(COUNTED_KINDS == 5, "members.inc has the size of seqNumber");

static int add_up(struct target *target, const struct nccl_layout *layout, uint64_t block,
		  enum nccl_member member, uint64_t *ret)
{
	uint64_t words[COUNTER_WORDS_MAX];
	size_t count = MIN(layout->members[member].size / sizeof(*words), ARRAY_SIZE(words));
	int result = target_read(target, block + layout->members[member].offset,
				 count * sizeof(*words), words);

	*ret = 0;
	for_each_item(word, &words[0], result ? 0 : count)
		*ret += *word;
	return result;
}

/* With NCCL_PROGRESS_COUNTERS=1, a thread of NCCL's copies these from the GPU once a second. */
static void read_progress(struct target *target, const struct nccl_layout *layout, uint64_t block,
			  struct communicator *own)
{
	uint64_t finished, active;

	if (!block || !(layout->parts & NCCL_PART_PROGRESS) ||
	    add_up(target, layout, block, NCCL_COUNTERS_FINISHED, &finished) ||
	    add_up(target, layout, block, NCCL_COUNTERS_ACTIVE, &active))
		return;
	own->has_progress = true;
	own->finished = finished;
	own->is_running = active;
}

static void add_gpu(struct nccl_gpus *gpus, uint64_t slot)
{
	for_each_item(known, &gpus->slots[0], gpus->count)
		if (*known == slot)
			return;
	if (gpus->count < ARRAY_SIZE(gpus->slots))
		gpus->slots[gpus->count++] = slot;
}

static int read_communicator(struct link_reader *links, uint64_t address, struct gpu_state *state,
			     struct nccl_gpus *gpus)
{
	const struct nccl_layout *layout = links->layout;
	struct target *target = links->target;
	struct arena *arena = links->arena;
	uint64_t values[NCCL_MEMBER_COUNT];
	uint64_t *launched = arena_new(arena, uint64_t, COUNTED_KINDS);
	int result = !launched ? -ENOMEM
			       : nccl_read_members(target, layout, address, NCCL_HASH,
						   NCCL_PROGRESS_BLOCK, values)
					 ?: target_read(target, values[NCCL_LAUNCHED],
							COUNTED_KINDS * sizeof(*launched), launched);

	/* One that is being destroyed has been freed, or has had its rank set to -1. */
	if (result || values[NCCL_RANK] >= values[NCCL_SIZE] || values[NCCL_SIZE] > RANKS_MAX)
		return result == -EFAULT ? 0 : result;
	if (state->communicator_count == GPU_COMMUNICATORS_MAX)
		return -E2BIG;

	struct communicator *added =
		arena_append(arena, state->communicators, state->communicator_count);

	if (!added)
		return -ENOMEM;
	*added = (struct communicator){
		.hash = values[NCCL_HASH],
		.launched = launched,
		.launched_count = COUNTED_KINDS,
		.rank = values[NCCL_RANK],
		.size = values[NCCL_SIZE],
		.error = nccl_error_of(values[NCCL_ERROR]),
		.kernels = values[NCCL_KERNELS],
		.is_in_graph = values[NCCL_GRAPHS],
		.is_from_memory = true,
	};
	read_progress(target, layout, values[NCCL_PROGRESS_BLOCK], added);
	if (layout->parts & NCCL_PART_LINKS)
		link_ends_read(links, address, values[NCCL_SHARED], added);
	/* NCCL keeps the digits of "0000:3b:00.0" as one hexadecimal number. */
	if (values[NCCL_BUS_ID])
		add_gpu(gpus, values[NCCL_BUS_ID] >> 4);
	return 0;
}

int nccl_read(struct target *target, const struct nccl_layout *layout, struct arena *arena,
	      struct gpu_state *state, struct nccl_gpus *gpus)
{
	struct link_reader links = { .target = target, .layout = layout, .arena = arena };
	uint64_t list, slots[NCCL_LIST_SLOTS_MAX];
	uint32_t size;
	int result = target_read(target, layout->list_size, sizeof(size), &size)
			     ?: target_read_u64(target, layout->list, &list);

	if (result || !size || !list)
		return result;

	uint32_t count = MIN(size, ARRAY_SIZE(slots));

	result = target_read(target, list, count * sizeof(*slots), slots);
	for (uint32_t i = 0; !result && i < count; i++)
		if (slots[i])
			result = read_communicator(&links, slots[i], state, gpus);
	return result ?: count < size ? -E2BIG : 0;
}
