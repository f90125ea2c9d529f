/* SPDX-License-Identifier: MIT */
/*
 * The links through the network on which data ought to flow, and does not.
 *
 * A rank that is late, or whose GPU is stuck, stops a link too. But then either its sender has
 * nothing to send, or its receiver has no room. Here both ends are ready, and stay so.
 */
#pragma once

#include "coordinator/analysis/operations/nccl_members.h"
#include "coordinator/analysis/ranks/thread_chain.h"

enum link_trouble {
	LINK_BOTH_READY, /* and no more is known */
	LINK_DATA_LOST,
	LINK_DATA_NOT_TAKEN,
	LINK_NOT_CONFIRMED, /* the data has arrived, and the sender never hears so */
	LINK_SEND_FAILED,
	LINK_RECEIVE_FAILED,
};

struct stopped_link {
	uint32_t sender; /* ranks of the job */
	uint32_t receiver;
	const char *sender_adapter; /* or "" */
	const char *receiver_adapter;
	uint8_t trouble; /* enum link_trouble */
};

struct nccl_links {
	struct stopped_link *stopped; /* one for each pair of ranks and adapters */
	uint32_t stopped_count;
	bool *is_behind; /* by rank, or NULL: a peer waits in a collective that it has not posted */
	struct index members; /* by communicator and rank within it */
	uint32_t *ranks;
};

/** A failure shows in the table's arena. */
void nccl_links_init(struct nccl_links *links, const struct nccl_members *plugin,
		     const struct thread_chain *chains);

/** The rank of the job that is @member of @own, or RANK_NONE. Only if some rank has link ends. */
uint32_t nccl_links_rank(const struct nccl_links *links, const struct communicator *own,
			 uint32_t member);

/** The rank that cannot go on because of @link. The other may have, or may wait for it in turn. */
static inline uint32_t stopped_link_held_rank(const struct stopped_link *link)
{
	return link->trouble == LINK_NOT_CONFIRMED || link->trouble == LINK_SEND_FAILED
		       ? link->sender
		       : link->receiver;
}
