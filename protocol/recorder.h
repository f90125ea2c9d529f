/* SPDX-License-Identifier: MIT */
/*
 * What one rank knows about its collectives: a summary of PyTorch's Flight Recorder.
 *
 * Times are on the wall clock of the rank's own host.
 */
#pragma once

#include "protocol/codec.h"

#define RANKS_MAX (1 << 22) /* in a job */
#define RECORDER_GROUPS_MAX 256
#define GROUP_PENDING_MAX 8
#define GROUP_BATCH_MAX 64 /* if the oldest unfinished operations are one batch */
#define GROUP_ARRIVALS_MAX 8
#define EARLIER_PAUSES_MAX 16
#define HISTORY_CALLS_MAX 2048
#define HISTORY_SITES_MAX 128 /* with more, only the newest calls are compared */

/** The global ranks of a group, in the order of their ranks within it. */
struct members {
	uint64_t id; /* a hash of the ranks; never 0 */
	uint32_t *ranks;
	uint32_t count;
};

enum operation_kind {
	OPERATION_COLLECTIVE = 0,
	OPERATION_SEND = 1,
	OPERATION_RECV = 2,
	OPERATION_BATCH = 3, /* sends and receives issued together, with no single peer */
};

enum operation_state {
	OPERATION_ISSUED = 0, /* whether the GPU has begun it is not known */
	OPERATION_STARTED = 1,
	OPERATION_FINISHED = 2,
	OPERATION_QUEUED = 3,	 /* the GPU has not begun it */
	OPERATION_UNTRACKED = 4, /* PyTorch will never retire it, so it may have finished */
};

struct operation {
	const char *name;  /* without the backend: "all_reduce", "send" */
	const char *input; /* types and sizes, as in "Float[16], Long[2,4]" */
	const char *output;
	uint64_t sequence; /* in its group, from 1; collectives and transfers count apart */
	uint64_t order;	   /* among all the operations of this rank */
	int64_t issued_ns;
	int64_t finished_ns; /* when that was noticed; 0 if it is not known */
	uint64_t stack_id;   /* of the call, where the recorder kept it; else 0 */
	uint64_t site;	     /* a hash of where it and the operation before it were issued; or 0 */
	uint32_t tid;	     /* of the thread that issued it, if that still lives; else 0 */
	uint32_t timeout_ms;
	int32_t peer;	     /* the global rank at the other end of a send or receive, else -1 */
	uint8_t kind;	     /* enum operation_kind */
	uint8_t state;	     /* enum operation_state */
	bool joins_previous; /* it is in one batch with the one before it in the list */
};

/** A place from which collectives were issued. */
struct issuing_site {
	const char *name;  /* of the newest of them */
	const char *input; /* only where there is no stack, as on autograd's threads */
	uint64_t stack_id;
	uint32_t tid;
};

/** Where collectives last_issued, last_issued - 1, ... of a group were issued. */
struct call_history {
	struct issuing_site *sites;
	uint8_t *calls; /* indexes into @sites, unless the capture is damaged */
	uint32_t site_count;
	uint32_t call_count;
};

/** How far a group's last_issued and last_finished can be trusted. */
enum group_counts {
	COUNTS_EXACT = 0,
	COUNTS_MIXED = 1,   /* from its status alone, which counts sends and receives too, if any */
	COUNTS_UNKNOWN = 2, /* the recorder no longer holds its operations; both are 0 */
};

/** A group that has two backends is listed once for each, with separate counts. */
struct comm_group {
	const char *name;	 /* the same on all its members: "0", "17" or a hash */
	const char *description; /* "default_pg", "mesh_tp", or "" */
	const char *backend;	 /* "gloo", "nccl", or "" if the recorder does not say */
	uint64_t members_id;	 /* 0 if the recorder does not say */
	uint64_t last_issued;	 /* the sequence number of a collective; 0 for none */
	uint64_t last_finished;
	struct operation *pending; /* the oldest unfinished operations, oldest first */
	uint32_t pending_count;
	uint32_t pending_total;	      /* all of them, including those left out */
	struct operation *latest;     /* the newest finished operation, or NULL */
	struct call_history *history; /* or NULL; see flight_history.h */
	/* When collectives last_issued, last_issued - 1, ... were issued: before last_issue_ns. */
	uint32_t *arrival_ages_us;
	uint32_t arrival_count;
	uint8_t counts;		  /* enum group_counts */
	int64_t oldest_issued_ns; /* a summary has this in place of that of the first of @pending */
};

/** When @operation of @group was issued; 0 if that is not known. */
static inline int64_t comm_group_issued_ns(const struct comm_group *group,
					   const struct operation *operation)
{
	return operation->issued_ns ?: operation == group->pending ? group->oldest_issued_ns : 0;
}

/** The longest pause that has ended at one call site. */
struct earlier_pause {
	uint64_t site;
	int64_t duration_ns;
};

struct recorder {
	struct comm_group *groups;
	uint32_t group_count;
	uint64_t issued;	      /* operations since the process started */
	uint64_t unfinished;	      /* of those */
	int64_t last_issue_ns;	      /* 0 if the recorder holds no operation */
	int64_t progress_ns;	      /* as flight_progress.h defines it; 0 if unknown */
	int64_t longest_gap_ns;	      /* between two such moments */
	struct earlier_pause *pauses; /* the longest waits, as flight_sites.h defines them */
	uint32_t pause_count;
	uint32_t gap_count; /* how many operations that history spans */
	bool pending_only;  /* finished operations were left out, so there is no history */
};

extern const struct codec_type members_codec;
extern const struct codec_type earlier_pause_codec;
extern const struct codec_type recorder_codec;
