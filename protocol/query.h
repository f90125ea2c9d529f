/* SPDX-License-Identifier: MIT */
/* What a command asks of a hub, its own or the coordinator's, and what it is told. */
#pragma once

#include "protocol/backend.h"
#include "protocol/check.h"
#include "protocol/history.h"
#include "protocol/selection.h"

#define LISTING_NODES_MAX (1 << 17)
#define LISTING_JOBS_MAX (1 << 16)

enum query_kind {
	QUERY_NODES = 0,
	QUERY_JOBS = 1,
	QUERY_DOCTOR = 2,
	QUERY_CAPTURE = 3,
	QUERY_HISTORY = 4, /* a list of its entries */
	QUERY_STORED = 5,  /* the capture of one of them */
	QUERY_FORGET = 6,  /* the selector's host; the answer is an empty listing */
};

/** How the asker shows a text report. */
struct text_request {
	const char *zone; /* its time zone, as in "CET" */
	int32_t utc_offset_s;
	uint32_t width; /* 0 if it wants no such report */
	bool has_colour;
	bool all_frames;
	bool wants_capture; /* even of a job that is not stuck */
};

struct query {
	struct selector selector; /* of a capture; its host_name also limits a doctor */
	int64_t duration_ns;	  /* the window; 0 for a single round */
	int64_t timeout_ns;
	struct history_filter history;
	uint8_t kind;	 /* enum query_kind */
	uint8_t backend; /* enum backend */
	bool may_ptrace;
	bool is_routine;     /* a watch's sample: it has two rounds, and see struct capture_order */
	bool omits_job_text; /* exceptions' messages, logs and source */
	struct gpu_request gpu;
	struct patience patience;
	struct text_request text; /* for the verdict on a summary, which the coordinator writes */
};

struct progress {
	uint32_t hosts_asked;
	uint32_t hosts_answered;
	uint32_t ranks_seen;
	uint32_t world_size;
	uint32_t rounds_done; /* by every host that still answers */
	uint32_t round_count;
};

/** A host, as its agent is known to the hub. */
struct listed_node {
	const char *name;
	const char *version;
	const char *trouble; /* why it does not answer, or "" if it does */
	int64_t clock_offset_ns;
	int64_t heard_ago_ns;
	struct check *checks; /* for a doctor */
	uint32_t check_count;
};

/** A job, over all its hosts. */
struct listed_job {
	struct found_job found; /* the launcher is the first host's */
	const char *first_host;
	uint32_t host_count;
};

struct listing {
	struct listed_node *nodes; /* by name; for a list of jobs, only those in trouble */
	struct listed_job *jobs;
	uint32_t node_count;
	uint32_t job_count;
	uint64_t refused_messages; /* since the hub started */
	uint64_t refused_connections;
	struct history_list history;
};

extern const struct codec_type hub_query_codec;
extern const struct codec_type progress_codec;
extern const struct codec_type listing_codec;
