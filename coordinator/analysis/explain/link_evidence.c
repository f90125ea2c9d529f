// SPDX-License-Identifier: MIT
#include "coordinator/analysis/explain/link_evidence.h"

#include <sys/param.h>

#include "base/text.h"
#include "coordinator/analysis/explain/wording.h"

static struct link_side make_side(const struct rank_table *table, uint32_t rank,
				  const char *adapter)
{
	const struct host *host = table->ranks[rank].host;

	return (struct link_side){ rank, host ? host->name : "an unknown host", adapter };
}

static const char *name_side(const struct link_side *side, struct arena *arena)
{
	const char *text = arena_printf(arena, "rank %u on %s", side->rank, side->host);

	return *side->adapter ? arena_printf(arena, "%s (%s)", text, side->adapter) : text;
}

static const char *describe(const struct named_link *link, enum link_trouble trouble,
			    struct arena *arena)
{
	static const char *const troubles[] = {
		[LINK_BOTH_READY] = "both ends are ready, and no data moves",
		[LINK_DATA_LOST] = "data was sent, and has not arrived",
		[LINK_DATA_NOT_TAKEN] = "both ends are ready, and the network takes no data",
		[LINK_NOT_CONFIRMED] = "data has arrived, and the sender has not heard so",
		[LINK_SEND_FAILED] = "sending failed with an error",
		[LINK_RECEIVE_FAILED] = "receiving failed with an error",
	};

	return arena_printf(arena, "the transfer from %s to %s has stopped: %s",
			    name_side(&link->from, arena), name_side(&link->to, arena),
			    troubles[trouble]);
}

static bool is_at(const struct link_side *side, const struct link_side *place, bool same_adapter)
{
	return text_equal(side->host, place->host) &&
	       (!same_adapter || text_equal(side->adapter, place->adapter));
}

static bool is_on_all(const struct wait_graph *waits, const struct link_side *place,
		      bool same_adapter)
{
	const struct nccl_links *links = &waits->operations->links;

	for_each_item(link, links->stopped, links->stopped_count) {
		struct link_side from = make_side(waits->table, link->sender, link->sender_adapter);
		struct link_side to =
			make_side(waits->table, link->receiver, link->receiver_adapter);

		if (!is_at(&from, place, same_adapter) && !is_at(&to, place, same_adapter))
			return false;
	}
	return true;
}

/* A dead port or host stops all its links, and is the one end that they have in common. */
static const char *advise(const struct wait_graph *waits, const struct named_link *first,
			  struct arena *arena)
{
	for (int by_adapter = *first->from.adapter && *first->to.adapter; by_adapter >= 0;
	     by_adapter--) {
		bool is_from = is_on_all(waits, &first->from, by_adapter);
		const struct link_side *side = is_from ? &first->from : &first->to;

		if (is_from != is_on_all(waits, &first->to, by_adapter))
			return arena_printf(arena,
					    "check the network at %s%s%s, where every stopped link "
					    "begins or ends",
					    by_adapter ? side->adapter : "",
					    by_adapter ? " of " : "", side->host);
	}
	return arena_printf(arena, "check the network between %s and %s",
			    name_side(&first->from, arena), name_side(&first->to, arena));
}

void link_evidence_explain(const struct wait_graph *waits, struct finding *finding,
			   struct arena *arena)
{
	const struct nccl_links *links = &waits->operations->links;
	uint32_t count = MIN(links->stopped_count, FINDING_LINKS_MAX);

	finding->links = arena_new(arena, struct named_link, count);
	if (!finding->links)
		return;
	for_each_item(link, links->stopped, count) {
		struct named_link *named = &finding->links[finding->link_count++];

		*named = (struct named_link){
			make_side(waits->table, link->sender, link->sender_adapter),
			make_side(waits->table, link->receiver, link->receiver_adapter),
		};
		if (finding->link_count <= STALL_LINKS_MAX)
			finding_add_evidence(finding, arena, describe(named, link->trouble, arena));
	}
	if (count > STALL_LINKS_MAX)
		finding_add_evidence(
			finding, arena,
			arena_printf(arena, "and %s",
				     wording_count(arena, links->stopped_count - STALL_LINKS_MAX,
						   "more link")));
	finding->next_step = advise(waits, finding->links, arena);
}
