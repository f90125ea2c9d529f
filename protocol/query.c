// SPDX-License-Identifier: MIT
#include "protocol/query.h"

/* clang-format off */
static const struct codec_type text_request_codec = CODEC_TYPE(text_request,
	CODEC_UINT(1, text_request, width),
	CODEC_BOOL(2, text_request, has_colour),
	CODEC_BOOL(3, text_request, all_frames),
	CODEC_TEXT(4, text_request, zone),
	CODEC_INT(5, text_request, utc_offset_s),
	CODEC_BOOL(6, text_request, wants_capture));

const struct codec_type hub_query_codec = CODEC_TYPE(query,
	CODEC_UINT(1, query, kind),
	CODEC_STRUCT(2, query, selector, selector_codec),
	CODEC_INT(3, query, duration_ns),
	CODEC_INT(4, query, timeout_ns),
	CODEC_ENUM(5, query, backend, BACKEND_PROC),
	CODEC_BOOL(6, query, may_ptrace),
	CODEC_STRUCT(7, query, patience, patience_codec),
	CODEC_BOOL(8, query, omits_job_text),
	CODEC_STRUCT(9, query, text, text_request_codec),
	CODEC_BOOL(21, query, is_routine),
	CODEC_STRUCT(20, query, gpu, gpu_request_codec),
	CODEC_STRUCT(10, query, history, history_filter_codec));

const struct codec_type progress_codec = CODEC_TYPE(progress,
	CODEC_UINT(1, progress, hosts_asked),
	CODEC_UINT(2, progress, hosts_answered),
	CODEC_UINT(3, progress, ranks_seen),
	CODEC_UINT(4, progress, world_size),
	CODEC_UINT(5, progress, rounds_done),
	CODEC_UINT(6, progress, round_count));

static const struct codec_type node_codec = CODEC_TYPE(listed_node,
	CODEC_TEXT(1, listed_node, name),
	CODEC_TEXT(2, listed_node, version),
	CODEC_TEXT(3, listed_node, trouble),
	CODEC_INT(4, listed_node, clock_offset_ns),
	CODEC_INT(5, listed_node, heard_ago_ns),
	CODEC_ARRAY(6, listed_node, checks, check_count, check_codec, CHECKS_MAX));

static const struct codec_type listed_job_codec = CODEC_TYPE(listed_job,
	CODEC_STRUCT(1, listed_job, found, found_job_codec),
	CODEC_TEXT(2, listed_job, first_host),
	CODEC_UINT(3, listed_job, host_count));

const struct codec_type listing_codec = CODEC_TYPE(listing,
	CODEC_ARRAY(1, listing, nodes, node_count, node_codec, LISTING_NODES_MAX),
	CODEC_ARRAY(2, listing, jobs, job_count, listed_job_codec, LISTING_JOBS_MAX),
	CODEC_UINT(3, listing, refused_messages),
	CODEC_UINT(4, listing, refused_connections),
	CODEC_STRUCT(10, listing, history, history_list_codec));
/* clang-format on */
