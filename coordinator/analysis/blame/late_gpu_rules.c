// SPDX-License-Identifier: MIT
/*
 * The rule for a GPU that begins its collectives late, again and again, in a job that moves.
 *
 * Its host issues them on time, so only the GPUs' own states tell. PyTorch looks at those once a
 * second, and by chance may never see a sound GPU inside a collective. So the rule asks how likely
 * it is that the same rank would be missing each time, if all were alike.
 */
#include <sys/param.h>

#include "base/hash.h"
#include "coordinator/analysis/blame/suspect.h"
#include "coordinator/analysis/operations/from_nccl_steps.h"
#include "coordinator/analysis/thresholds.h"

/* Where one sample has a GPU. */
struct sighting {
	uint64_t collective; /* the same on all its members; 0 for none */
	enum gpu_start start;
};

/* The ranks that were seen at one collective. */
struct turnout {
	uint32_t count;
	uint32_t inside_count;
};

/* The samples of one rank at one collective. */
struct attendance {
	struct turnout *turnout;
	uint32_t rank;
	uint32_t sample_count;
	bool is_inside;
};

struct attendances {
	struct attendance *items;
	uint32_t count;
	struct index turnouts;
	uint32_t *late_ranks;
	uint32_t late_count;
	bool has_long_one; /* that lasted from one sample to a much later one */
};

typedef struct sighting sight_function(const struct sample *sample);

static struct sighting sight_in_recorder(const struct sample *sample)
{
	const struct comm_group *oldest = NULL;

	for (uint32_t i = 0; sample->recorder && i < sample->recorder->group_count; i++) {
		const struct comm_group *view = &sample->recorder->groups[i];

		if (view->pending_count && comm_group_is_on_gpu(view) &&
		    (!oldest || view->pending->order < oldest->pending->order))
			oldest = view;
	}
	if (!oldest)
		return (struct sighting){ 0 };

	uint64_t key =
		hash_number(hash_text(oldest->members_id, oldest->name), oldest->pending->sequence);

	return (struct sighting){ oldest->pending->kind == OPERATION_COLLECTIVE ? key | 1 : 0,
				  awaited_make(oldest, oldest->pending).gpu_start };
}

/* With other work beside a collective, nothing says which comes first, unless that has begun. */
static struct sighting sight_in_links(const struct sample *sample)
{
	struct sighting found = { 0 };
	uint32_t count = 0;

	for (uint32_t i = 0; sample->gpu && i < sample->gpu->communicator_count; i++) {
		const struct communicator *own = &sample->gpu->communicators[i];
		struct step_position position = nccl_steps_position(own);

		count += nccl_steps_may_wait_in_transfer(own);
		if (!position.end)
			continue;
		found = (struct sighting){ hash_number(own->hash, position.end->sequence) | 1,
					   position.start };
		if (found.start == GPU_HAS_BEGUN)
			return found;
		count++;
	}
	return count == 1 ? found : (struct sighting){ 0 };
}

static void add_attendances(const struct rank_table *table, uint32_t rank, sight_function *sight,
			    struct attendances *attendances)
{
	const struct rank_entry *entry = &table->ranks[rank];
	uint64_t previous = 0;
	int64_t since_ns = 0;

	for (const struct sample *sample = entry->first; sample && sample <= entry->last;
	     sample++) {
		struct sighting now = sight(sample);

		if (now.start == GPU_START_UNKNOWN ||
		    (!now.collective && now.start != GPU_HAS_BEGUN))
			continue;
		if (!now.collective || now.collective != previous) {
			struct turnout *turnout = index_item(&attendances->turnouts, table->arena,
							     now.collective, sizeof(*turnout));

			if (!turnout ||
			    !arena_append(table->arena, attendances->items, attendances->count))
				return;
			attendances->items[attendances->count - 1] =
				(struct attendance){ turnout, rank, 0, false };
			turnout->count++;
			previous = now.collective;
			since_ns = sample->time_ns;
		}

		struct attendance *attendance = &attendances->items[attendances->count - 1];

		attendance->turnout->inside_count +=
			!attendance->is_inside && now.start == GPU_HAS_BEGUN;
		attendance->is_inside |= now.start == GPU_HAS_BEGUN;
		attendance->sample_count++;
		attendances->has_long_one |= sample->time_ns - since_ns >= LONG_COLLECTIVE_NS;
	}
}

/* Judge the rank of the attendances from @first on. Return: the first attendance of the next rank.
 */
static const struct attendance *judge_rank(const struct wait_graph *waits,
					   const struct attendance *first,
					   struct attendances *attendances, struct suspects *ret)
{
	const struct attendance *end = attendances->items + attendances->count;
	const struct rank_entry *entry = &waits->table->ranks[first->rank];
	uint32_t late_count = 0, inside_count = 0, late_samples = 0;
	double expected = waits->table->rank_count; /* ranks that would look so by chance */
	const struct attendance *attendance;

	for (attendance = first; attendance < end && attendance->rank == first->rank;
	     attendance++) {
		const struct turnout *turnout = attendance->turnout;

		inside_count += attendance->is_inside;
		if (attendance->is_inside || 2 * turnout->inside_count < turnout->count)
			continue;
		late_count++;
		late_samples += attendance->sample_count;
		expected *= 1 - (double)turnout->inside_count / turnout->count;
	}
	if (late_count <= inside_count)
		return attendance;
	if (late_count >= MAX(LATE_STARTS_MIN, LATE_STARTS_PER_TIMELY * inside_count) &&
	    expected * LATE_STARTS_ODDS <= 1 &&
	    100 * late_samples >= STRAGGLER_WAITING_PERCENT * (entry->last - entry->first + 1))
		arena_push(waits->table->arena, attendances->late_ranks, attendances->late_count,
			   first->rank);
	else
		ret->doubtful_count++;
	return attendance;
}

static uint32_t *count_of_host(const struct rank_table *table, struct index *counts, uint32_t rank)
{
	return index_item(counts, table->arena, hash_number(0, (uintptr_t)table->ranks[rank].host),
			  sizeof(uint32_t));
}

/* GPUs that wait for a slow one over NVLink come to the network just as late as it does. */
static void name_late_ranks(const struct rank_table *table, const struct attendances *attendances,
			    bool sees_only_network, struct suspects *ret)
{
	struct index counts = { 0 };

	for_each_item(rank, attendances->late_ranks, attendances->late_count) {
		uint32_t *count = count_of_host(table, &counts, *rank);

		if (!count)
			return;
		++*count;
	}
	for_each_item(rank, attendances->late_ranks, attendances->late_count) {
		const uint32_t *count = count_of_host(table, &counts, *rank);
		bool may_wait = sees_only_network && count && *count > 1;

		suspects_add(ret, *rank,
			     (struct suspect){ .doubts = may_wait ? DOUBT_MAY_BE_WAITING
								  : DOUBT_INFERRED,
					       .is_blamed = !may_wait });
	}
}

void blame_late_gpus(const struct wait_graph *waits, struct suspects *ret)
{
	static sight_function *const sights[] = { sight_in_recorder, sight_in_links };
	const struct rank_table *table = waits->table;

	for (size_t i = 0; i < ARRAY_SIZE(sights) && !ret->count; i++) {
		struct attendances attendances = { 0 };
		int64_t window_ns = 0;

		for (uint32_t rank = 0; rank < table->rank_count; rank++) {
			window_ns = MAX(window_ns, waits->states[rank].observed_ns);
			if (table->ranks[rank].has_gpu)
				add_attendances(table, rank, sights[i], &attendances);
		}
		if (table->arena->failed || !attendances.count)
			continue;
		ret->doubtful_count +=
			attendances.has_long_one && window_ns < STEADY_LONG_WINDOW_NS;
		for (const struct attendance *attendance = attendances.items;
		     attendance < attendances.items + attendances.count;)
			attendance = judge_rank(waits, attendance, &attendances, ret);
		name_late_ranks(table, &attendances, sights[i] == sight_in_links, ret);
	}
}
