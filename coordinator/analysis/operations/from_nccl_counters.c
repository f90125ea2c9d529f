// SPDX-License-Identifier: MIT
#include "coordinator/analysis/operations/from_nccl_counters.h"

#include <sys/param.h>

#include "base/hash.h"
#include "coordinator/analysis/operations/nccl_members.h"

#define KIND_NONE COUNTED_KINDS

/* One communicator, over the members that were counted. */
struct counted_communicator {
	uint64_t hash;
	struct comm_group group;	/* with its name, and no operations */
	uint64_t shared[COUNTED_KINDS]; /* what every member has launched */
	uint64_t shared_total;
	uint32_t ahead[COUNTED_KINDS]; /* how many members have launched more than that */
	uint32_t member_count;
	uint32_t level_count; /* members that have launched no more */
	uint64_t disputed;    /* the first collective whose probed arguments differ, or 0 */
	bool is_in_graph;
};

struct counter_table {
	const struct rank_table *table;
	const struct thread_chain *chains;
	struct index index;
	struct counted_communicator *communicators;
	uint32_t communicator_count;
};

/* One rank's part in one communicator. */
struct member {
	uint32_t rank;
	const struct communicator *own;
	struct counted_communicator *communicator;
};

static bool has_counts(const struct sample *sample)
{
	return sample->gpu && sample->gpu->communicator_count;
}

const struct gpu_state *nccl_counters_latest(const struct rank_table *table, uint32_t rank)
{
	const struct rank_entry *entry = &table->ranks[rank];

	for (ptrdiff_t i = entry->last && entry->has_gpu ? entry->last - entry->first : -1; i >= 0;
	     i--)
		if (has_counts(&entry->first[i]))
			return entry->first[i].gpu;
	return NULL;
}

static const struct sample *find_first_counted(const struct rank_entry *entry)
{
	for (const struct sample *sample = entry->has_gpu ? entry->first : NULL;
	     sample && sample <= entry->last; sample++)
		if (has_counts(sample))
			return sample;
	return NULL;
}

const struct gpu_state *nccl_counters_earliest(const struct rank_table *table, uint32_t rank)
{
	const struct sample *first = find_first_counted(&table->ranks[rank]);

	return first ? first->gpu : NULL;
}

static uint64_t hash_counts(const struct gpu_state *gpu)
{
	uint64_t sum = 0;

	/* A sum, since RAS sorts NCCL's list whenever it is asked. */
	for_each_item(own, gpu->communicators, gpu->communicator_count)
		sum += hash_number(hash_number(own->hash, own->kernels), communicator_total(own));
	return sum | 1;
}

/*
 * True if a step of the rank would change a count. From NCCL 2.27 on, the count of launches rises
 * only for those that use the network, so it stays at 0 in a job that has only NVLink.
 */
static bool shows_every_step(const struct gpu_state *gpu)
{
	bool counts_launches = false;

	for_each_item(own, gpu->communicators, gpu->communicator_count) {
		if (!own->is_from_memory || own->is_in_graph)
			return false;
		counts_launches |= own->kernels > 0;
	}
	return counts_launches;
}

void nccl_counters_read_marks(const struct rank_table *table, uint32_t rank,
			      struct rank_operations *ret)
{
	const struct gpu_state *latest = nccl_counters_latest(table, rank);
	const struct sample *first = find_first_counted(&table->ranks[rank]);

	if (!first)
		return;
	for_each_item(own, latest->communicators, latest->communicator_count)
		ret->has_graphs |= own->is_in_graph;
	ret->may_have_unlisted = ret->has_graphs;
	ret->last.launches = hash_counts(latest);

	/* Several samples can share one reading. */
	if (latest->reading ? latest->reading != first->gpu->reading
			    : first != table->ranks[rank].last)
		ret->first.launches =
			first->gpu == latest ? ret->last.launches : hash_counts(first->gpu);
	if (ret->first.launches == ret->last.launches && shows_every_step(latest))
		ret->knows |= KNOWS_EVERY_STEP;
}

/* Step through the communicators of @member->rank that have other members; start with @own NULL. */
static bool next_member(struct counter_table *counters, struct member *member)
{
	const struct gpu_state *gpu = nccl_counters_latest(counters->table, member->rank);
	struct arena *arena = counters->table->arena;

	while (gpu && (member->own = member->own ? member->own + 1 : gpu->communicators) <
			      gpu->communicators + gpu->communicator_count) {
		if (member->own->size < 2 ||
		    gpu_state_communicator(gpu, member->own->hash) != member->own)
			continue;

		uint32_t number = index_add(&counters->index, arena, member->own->hash);

		if (number == counters->communicator_count)
			arena_append(arena, counters->communicators, counters->communicator_count);
		member->communicator = number < counters->communicator_count
					       ? &counters->communicators[number]
					       : NULL;
		return member->communicator;
	}
	return false;
}

static void for_each_member(struct counter_table *counters,
			    void (*visit)(const struct member *member))
{
	for (uint32_t rank = 0; rank < counters->table->rank_count; rank++)
		for (struct member member = { .rank = rank }; next_member(counters, &member);)
			visit(&member);
}

static void note_shared(const struct member *member)
{
	struct counted_communicator *communicator = member->communicator;

	communicator->shared_total = 0;
	for (int kind = 0; kind < COUNTED_KINDS; kind++) {
		uint64_t own = communicator_launched(member->own, kind);

		communicator->shared[kind] =
			communicator->member_count ? MIN(communicator->shared[kind], own) : own;
		communicator->shared_total += communicator->shared[kind];
	}
	communicator->hash = member->own->hash;
	communicator->is_in_graph |= member->own->is_in_graph;
	communicator->member_count++;
}

static bool is_ahead(const struct member *member, int kind)
{
	return communicator_launched(member->own, kind) > member->communicator->shared[kind];
}

static void note_ahead(const struct member *member)
{
	for (int kind = 0; kind < COUNTED_KINDS; kind++)
		member->communicator->ahead[kind] += is_ahead(member, kind);
	member->communicator->level_count +=
		communicator_total(member->own) == member->communicator->shared_total;
}

static const struct gpu_trace *latest_trace(const struct rank_table *table, uint32_t rank)
{
	static const struct gpu_trace nothing;
	const struct sample *sample = table->ranks[rank].last;

	return sample && sample->gpu_trace ? sample->gpu_trace : &nothing;
}

static const struct gpu_call *find_call(const struct rank_table *table, const struct member *member,
					uint64_t sequence)
{
	const struct gpu_trace *trace = latest_trace(table, member->rank);

	for (uint32_t i = trace->call_count; i-- > 0;)
		if (trace->calls[i].communicator == member->own->hash &&
		    trace->calls[i].sequence == sequence)
			return &trace->calls[i];
	return NULL;
}

/* A number beyond NCCL's own count is that of a call which it has not counted, and may be wrong. */
static bool is_launched(const struct rank_table *table, uint32_t rank, const struct gpu_call *call)
{
	const struct communicator *own =
		gpu_state_communicator(nccl_counters_latest(table, rank), call->communicator);

	return own && call->sequence && call->sequence <= communicator_total(own);
}

/* What the members passed to one collective, as far as their probes saw. */
struct call_vote {
	uint64_t signature;
	uint32_t count;
	bool differs;
};

/*
 * Arguments count only where every member's are known: a missing one would look like a minority.
 * Some that differ do no harm, so they explain a pause only if every member waits for its GPU.
 */
static void find_disputes(struct counter_table *counters)
{
	struct index votes = { 0 };

	for (uint32_t rank = 0; rank < counters->table->rank_count; rank++) {
		const struct gpu_trace *trace = latest_trace(counters->table, rank);

		if (chain_info(&counters->chains[rank])->call.kind != CALL_GPU)
			continue;
		for_each_item(call, trace->calls, trace->call_count) {
			uint32_t which = index_find(&counters->index, call->communicator);

			if (!is_launched(counters->table, rank, call) ||
			    which >= counters->communicator_count)
				continue;

			struct counted_communicator *communicator = &counters->communicators[which];
			uint64_t signature = hash_text(hash_text(0, call->name), call->details);
			struct call_vote *vote = index_item(
				&votes, counters->table->arena,
				hash_number(communicator->hash, call->sequence), sizeof(*vote));

			if (!vote)
				return;
			vote->differs |= vote->count && vote->signature != signature;
			vote->signature = signature;
			if (++vote->count == communicator->member_count && vote->differs &&
			    !communicator->is_in_graph)
				communicator->disputed =
					MIN(communicator->disputed ?: UINT64_MAX, call->sequence);
		}
	}
}

/* Of the kinds that it is ahead in, the one that most members are; or KIND_NONE. */
static int commonest_lead(const struct member *member)
{
	int best = KIND_NONE;

	for (int kind = 0; kind < COUNTED_KINDS; kind++)
		if (is_ahead(member, kind) &&
		    (best == KIND_NONE ||
		     member->communicator->ahead[kind] > member->communicator->ahead[best]))
			best = kind;
	return best;
}

/*
 * Counts do not tell the order of the kinds. If every member is ahead in some kind, they must have
 * called different ones; otherwise they may all agree, and the first is named only if it is sure.
 */
static const char *name_lead(const struct member *member, int lead)
{
	for (int kind = 0; member->communicator->level_count && kind < COUNTED_KINDS; kind++)
		if (kind != lead && member->communicator->ahead[kind])
			return "collective";
	return counted_collective_name(lead);
}

/* The root of a broadcast, and the others in a reduce, can finish without their peers. */
static bool must_wait(const struct member *member, const struct thread_chain *chain)
{
	return chain_info(chain)->call.kind == CALL_GPU || is_ahead(member, COUNTED_ALL_GATHER) ||
	       is_ahead(member, COUNTED_REDUCE_SCATTER) || is_ahead(member, COUNTED_ALL_REDUCE);
}

static struct operation *infer_operation(const struct counter_table *counters,
					 const struct member *member)
{
	const struct counted_communicator *communicator = member->communicator;
	const struct gpu_call *call =
		communicator->disputed ? find_call(counters->table, member, communicator->disputed)
				       : NULL;
	int lead = commonest_lead(member);

	if (communicator->disputed
		    ? !call
		    : lead == KIND_NONE || !must_wait(member, &counters->chains[member->rank]))
		return NULL;

	struct operation *operation = arena_new(counters->table->arena, struct operation, 1);

	if (operation)
		*operation = (struct operation){
			.name = call ? call->name : name_lead(member, lead),
			.input = call ? call->details : "",
			.output = "",
			.sequence = communicator->disputed ?: communicator->shared_total + 1,
			/* The true order is unknown. One that all ranks share makes no cycle. */
			.order = communicator - counters->communicators,
			.stack_id = call ? call->stack_id : 0,
			.peer = -1,
		};
	return operation;
}

static struct comm_group infer_group(const struct counter_table *counters,
				     const struct member *member)
{
	struct comm_group group = member->communicator->group;

	group.pending = infer_operation(counters, member);
	group.pending_count = group.pending_total = group.pending != NULL;
	group.last_issued = communicator_total(member->own);
	group.last_finished =
		group.pending ? group.pending->sequence - 1 : member->communicator->shared_total;
	return group;
}

static void add_groups(struct counter_table *counters, uint32_t rank, struct rank_operations *own)
{
	const struct gpu_state *gpu = nccl_counters_latest(counters->table, rank);
	struct comm_group *group =
		gpu ? rank_operations_extend(own, counters->table->arena, gpu->communicator_count)
		    : NULL;
	const struct comm_group *oldest = NULL;

	for (struct member member = { .rank = rank }; group && next_member(counters, &member);
	     group++) {
		*group = infer_group(counters, &member);
		own->group_count++;
		own->issued += own->knows & KNOWS_COMPLETIONS ? 0 : group->last_issued;
		own->is_behind |= !group->pending && member.communicator->level_count <
							     member.communicator->member_count;
		if (group->pending && (!oldest || group->pending->order < oldest->pending->order))
			oldest = group;
	}
	/* It may be behind only because it is in a send, a receive or a replay. */
	own->may_have_unlisted |= own->is_behind;
	if (oldest && !own->awaited.operation && !chain_is_setting_up(&counters->chains[rank]))
		rank_operations_await(own, oldest, own->first.launches);
}

void nccl_counters_read_groups(const struct rank_table *table, const struct thread_chain *chains,
			       struct arena *lasting, struct rank_operations *ranks)
{
	struct counter_table counters = { .table = table, .chains = chains };
	bool is_uneven = false;

	for_each_member(&counters, note_shared);
	for_each_member(&counters, note_ahead);
	find_disputes(&counters);
	for_each_item(communicator, counters.communicators, counters.communicator_count) {
		is_uneven |= communicator->disputed ||
			     communicator->level_count < communicator->member_count;
		communicator->group = nccl_members_make_group(
			communicator->hash, communicator->member_count == table->rank_count,
			lasting);
	}
	for (uint32_t rank = 0; is_uneven && rank < table->rank_count; rank++)
		add_groups(&counters, rank, &ranks[rank]);
}
