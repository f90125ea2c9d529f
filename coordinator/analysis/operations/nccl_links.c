// SPDX-License-Identifier: MIT
#include "coordinator/analysis/operations/nccl_links.h"

#include "base/hash.h"
#include "base/text.h"
#include "coordinator/analysis/operations/from_nccl_counters.h"
#include "coordinator/analysis/thresholds.h"

/* The only two of NCCL's results that the network gives. A message of the wrong size is neither. */
#define RESULT_SYSTEM_ERROR 2
#define RESULT_REMOTE_ERROR 6

/* An end, with the rank whose process has it. */
struct placed_end {
	const struct link_end *end;
	const struct communicator *own;
	uint32_t holder;
};

struct link_search {
	struct nccl_links *links;
	const struct rank_table *table;
	const struct thread_chain *chains;
	struct index ends;
	struct placed_end *placed;
	struct index found;
	struct index pairs; /* of ranks: the number of their latest link, plus one */
};

uint32_t nccl_links_rank(const struct nccl_links *links, const struct communicator *own,
			 uint32_t member)
{
	uint32_t slot = index_find(&links->members, hash_number(own->hash, member));

	return slot == INDEX_NONE ? RANK_NONE : links->ranks[slot];
}

static bool may_be_same(const char *adapter, const char *other)
{
	return !*adapter || !*other || text_equal(adapter, other);
}

/* The far adapter of a connection that failed may be unknown, and known from another connection. */
static bool merge_link(struct stopped_link *known, const struct stopped_link *link)
{
	if (!may_be_same(known->sender_adapter, link->sender_adapter) ||
	    !may_be_same(known->receiver_adapter, link->receiver_adapter))
		return false;
	if (!*known->sender_adapter)
		known->sender_adapter = link->sender_adapter;
	if (!*known->receiver_adapter)
		known->receiver_adapter = link->receiver_adapter;
	return true;
}

static void add_link(struct link_search *search, struct stopped_link link)
{
	struct nccl_links *links = search->links;
	struct arena *arena = search->table->arena;
	uint64_t key = hash_number(hash_number(0, link.sender), link.receiver);

	if (link.sender == RANK_NONE || link.receiver == RANK_NONE)
		return;

	uint32_t *latest = index_item(&search->pairs, arena, key, sizeof(*latest));

	if (!latest || (*latest && merge_link(&links->stopped[*latest - 1], &link)))
		return;
	key = hash_text(hash_text(key, link.sender_adapter), link.receiver_adapter);
	if (index_add(&search->found, arena, key) == links->stopped_count &&
	    arena_push(arena, links->stopped, links->stopped_count, link))
		*latest = links->stopped_count;
}

/*
 * How long @rank's communicators were seen for; or -1 if it has none any more, as after an abort.
 */
static int64_t measure_window_ns(const struct rank_table *table, uint32_t rank)
{
	const struct rank_entry *entry = &table->ranks[rank];
	const struct sample *first = NULL, *last = NULL;

	for (const struct sample *sample = entry->first; sample && sample <= entry->last;
	     sample++) {
		last = sample->gpu ? sample : last;
		first = !first && sample->gpu && sample->gpu->communicator_count ? sample : first;
	}
	return first && last->gpu->communicator_count ? last->time_ns - first->time_ns : -1;
}

/* A process that is stopped or gone moves no data, which is no fault of its links. */
static bool can_run(const struct link_search *search, uint32_t rank)
{
	if (rank == RANK_NONE)
		return false;

	const struct thread_chain *chain = &search->chains[rank];

	return search->table->ranks[rank].visibility == VISIBILITY_SEEN &&
	       !(chain->count && thread_is_stopped(chain->links->thread));
}

static uint64_t end_key(uint64_t hash, uint32_t rank, uint32_t peer, uint32_t connection,
			bool is_send)
{
	return hash_number(hash_number(hash_number(hash, rank), peer), 2 * connection + is_send);
}

static void index_communicator(struct link_search *search, uint32_t rank,
			       const struct communicator *own)
{
	struct nccl_links *links = search->links;
	struct arena *arena = search->table->arena;
	uint32_t count = links->members.count;

	if (index_add(&links->members, arena, hash_number(own->hash, own->rank)) == count)
		arena_push(arena, links->ranks, count, rank);
	for_each_item(end, own->ends, own->end_count) {
		count = search->ends.count;
		if (end->is_send && index_add(&search->ends, arena,
					      end_key(own->hash, end->rank, end->peer,
						      end->connection, true)) == count)
			arena_push(arena, search->placed, count,
				   ((struct placed_end){ end, own, rank }));
	}
}

static struct placed_end find_sender(const struct link_search *search,
				     const struct communicator *own,
				     const struct link_end *receiver)
{
	uint32_t slot = index_find(&search->ends, end_key(own->hash, receiver->peer, receiver->rank,
							  receiver->connection, true));

	return slot == INDEX_NONE || !search->placed ? (struct placed_end){ 0 }
						     : search->placed[slot];
}

/* An end that has only just become ready, after a long wait, has not stood still. */
static bool has_stood_still(const struct link_search *search, struct placed_end now)
{
	const struct rank_table *table = search->table;
	const struct communicator *before =
		gpu_state_communicator(nccl_counters_earliest(table, now.holder), now.own->hash);
	const struct link_end *then =
		before ? communicator_find_end(before, now.end, now.end - now.own->ends) : NULL;

	/* Samples that were taken at a timeout show what had lasted for all of it. */
	return then && then->base == now.end->base && then->by_gpu == now.end->by_gpu &&
	       then->offered == now.end->offered && then->completed == now.end->completed &&
	       can_run(search, now.holder) &&
	       measure_window_ns(table, now.holder) >=
		       (table->capture->info.timeout_ns ? 0 : STEADY_WINDOW_NS);
}

/* One may be ahead of the other, but not in one kind of collective and behind in another. */
static bool has_launched_alike(const struct communicator *one, const struct communicator *other)
{
	bool is_ahead = false, is_behind = false;

	for (int kind = 0; kind < COUNTED_KINDS; kind++) {
		is_ahead |= communicator_launched(one, kind) > communicator_launched(other, kind);
		is_behind |= communicator_launched(one, kind) < communicator_launched(other, kind);
	}
	return !is_ahead || !is_behind;
}

/*
 * Ranks that call different collectives count the same data as different numbers of steps. The
 * steps say whether two ends are in one collective, since their sequence numbers may differ.
 */
static bool counts_alike(struct placed_end from, struct placed_end to)
{
	const struct link_end *sender = from.end, *receiver = to.end;
	bool are_apart = sender->base >= receiver->base + receiver->step_count ||
			 receiver->base >= sender->base + sender->step_count;

	if (!sender->sequence && !receiver->sequence)
		return true;
	return has_launched_alike(from.own, to.own) &&
	       (are_apart
			? sender->sequence != receiver->sequence || sender->slice == receiver->slice
			: sender->base == receiver->base && sender->slice == receiver->slice &&
				  sender->step_count == receiver->step_count);
}

static bool is_owed_data(const struct link_end *receiver, const struct link_end *sender)
{
	return sender && receiver->offered > receiver->completed &&
	       sender->base + sender->by_gpu > receiver->base + receiver->completed;
}

/* Receives of one queue wait for each other, so one sender that is late holds up the rest. */
static bool waits_for_late_sender(const struct link_search *search, const struct communicator *own,
				  const struct link_end *receiver)
{
	for_each_item(other, own->ends, receiver->queue ? own->end_count : 0)
		if (other->queue == receiver->queue && other->offered > other->completed &&
		    !is_owed_data(other, find_sender(search, own, other).end))
			return true;
	return false;
}

static void check_receiver(struct link_search *search, struct placed_end to)
{
	struct placed_end from = find_sender(search, to.own, to.end);
	const struct link_end *sender = from.end, *receiver = to.end;
	uint64_t arrived = receiver->base + receiver->completed;
	enum link_trouble trouble;

	if (!sender || from.own->network_error || !counts_alike(from, to))
		return;
	if (is_owed_data(receiver, sender) && !waits_for_late_sender(search, to.own, receiver))
		trouble = sender->base + sender->offered > arrived ? LINK_DATA_LOST
								   : LINK_DATA_NOT_TAKEN;
	else if (sender->offered > sender->completed && arrived > sender->base + sender->completed)
		trouble = LINK_NOT_CONFIRMED;
	else
		return;
	if (has_stood_still(search, from) && has_stood_still(search, to))
		add_link(search, (struct stopped_link){
					 nccl_links_rank(search->links, to.own, sender->rank),
					 nccl_links_rank(search->links, to.own, receiver->rank),
					 sender->adapter, receiver->adapter, trouble });
}

/* What the process of @peer has of the communicator @own, if it still has any; or NULL. */
static const struct communicator *find_member(const struct link_search *search, uint32_t peer,
					      const struct communicator *own)
{
	if (peer == RANK_NONE || measure_window_ns(search->table, peer) < 0)
		return NULL;
	return gpu_state_communicator(nccl_counters_latest(search->table, peer), own->hash);
}

/* NCCL works on the transfers of one channel together, and gives them all up if one fails. */
static bool may_have_failed_for_another(const struct communicator *own, const struct link_end *end)
{
	for_each_item(other, own->ends, own->end_count)
		if (other->connection == end->connection && other->is_send == end->is_send &&
		    other->peer != end->peer && other->completed < other->step_count &&
		    !other->sequence)
			return true;
	return false;
}

/* A peer that has died or aborted breaks its connections too, and is then the cause. */
static void check_failed(struct link_search *search, struct placed_end failed)
{
	const struct link_end *end = failed.end;
	uint32_t error = failed.own->network_error;
	uint32_t rank = nccl_links_rank(search->links, failed.own, end->rank);
	uint32_t peer = nccl_links_rank(search->links, failed.own, end->peer);
	const struct communicator *other = find_member(search, peer, failed.own);

	if ((error != RESULT_SYSTEM_ERROR && error != RESULT_REMOTE_ERROR) ||
	    end->completed == end->step_count || !other || other->is_aborted ||
	    !can_run(search, peer) || may_have_failed_for_another(failed.own, end))
		return;

	const struct link_end *far =
		communicator_find_end(other,
				      &(struct link_end){ .rank = end->peer,
							  .peer = end->rank,
							  .connection = end->connection,
							  .is_send = !end->is_send },
				      0);
	const char *adapter = far ? far->adapter : "";

	add_link(search, end->is_send ? (struct stopped_link){ rank, peer, end->adapter, adapter,
							       LINK_SEND_FAILED }
				      : (struct stopped_link){ peer, rank, adapter, end->adapter,
							       LINK_RECEIVE_FAILED });
}

/*
 * In a graph, NCCL posts a collective's work only when the replay gets there. Until then, its
 * sender has no work, and has counted no step of it.
 */
static void note_if_behind(struct link_search *search, const struct communicator *own,
			   const struct link_end *receiver)
{
	const struct link_end *sender = find_sender(search, own, receiver).end;

	if (!receiver->sequence || receiver->completed ||
	    (sender && (sender->step_count || sender->base > receiver->base)))
		return;

	uint32_t peer = nccl_links_rank(search->links, own, receiver->peer);
	const struct communicator *other = find_member(search, peer, own);

	if (other && other->has_all_ends)
		search->links->is_behind[peer] = true;
}

static void check_communicator(struct link_search *search, uint32_t rank,
			       const struct communicator *own)
{
	for_each_item(end, own->ends, own->end_count) {
		if (own->network_error) {
			check_failed(search, (struct placed_end){ end, own, rank });
		} else if (!end->is_send) {
			check_receiver(search, (struct placed_end){ end, own, rank });
			note_if_behind(search, own, end);
		}
	}
}

static void for_each_communicator(struct link_search *search,
				  void (*visit)(struct link_search *search, uint32_t rank,
						const struct communicator *own))
{
	const struct rank_table *table = search->table;

	for (uint32_t rank = 0; rank < table->rank_count && !table->arena->failed; rank++) {
		const struct gpu_state *gpu = nccl_counters_latest(table, rank);

		for (uint32_t i = 0; gpu && i < gpu->communicator_count; i++)
			visit(search, rank, &gpu->communicators[i]);
	}
}

static bool has_ends(const struct rank_table *table)
{
	for (uint32_t rank = 0; rank < table->rank_count; rank++) {
		const struct gpu_state *gpu = nccl_counters_latest(table, rank);

		for (uint32_t i = 0; gpu && i < gpu->communicator_count; i++)
			if (gpu->communicators[i].end_count)
				return true;
	}
	return false;
}

/* The plugin of `hangdx run` knows only who is ready, and counts no steps. */
static void check_plugin(struct link_search *search, const struct nccl_members *plugin,
			 uint32_t rank)
{
	const struct gpu_progress *progress = nccl_members_latest(search->table, rank);

	for (uint32_t i = 0; progress && i < progress->communicator_count; i++) {
		const struct communicator_progress *own = &progress->communicators[i];
		const struct communicator_progress *before = progress_communicator(
			nccl_members_earliest(search->table, rank), own->hash);

		for_each_item(link, own->links, own->link_count) {
			uint32_t peer = nccl_members_rank(plugin, own, link->peer);

			if (!link->is_send && before && before->movement == own->movement &&
			    nccl_members_link_is_stalled(plugin, own, link) &&
			    can_run(search, rank) && can_run(search, peer))
				add_link(search, (struct stopped_link){ peer, rank, "", "",
									LINK_BOTH_READY });
		}
	}
}

void nccl_links_init(struct nccl_links *links, const struct nccl_members *plugin,
		     const struct thread_chain *chains)
{
	const struct rank_table *table = plugin->table;
	struct link_search search = { .links = links, .table = table, .chains = chains };

	*links = (struct nccl_links){ 0 };
	if (has_ends(table)) {
		links->is_behind = arena_new(table->arena, bool, table->rank_count);
		for_each_communicator(&search, index_communicator);
		for_each_communicator(&search, check_communicator);
	} else if (plugin->is_recorded && plugin->is_sound) {
		for (uint32_t rank = 0; rank < table->rank_count; rank++)
			check_plugin(&search, plugin, rank);
	}
}
