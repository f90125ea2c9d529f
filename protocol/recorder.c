// SPDX-License-Identifier: MIT
#include "protocol/recorder.h"

/* clang-format off */
const struct codec_type members_codec = CODEC_TYPE(members,
	CODEC_UINT(1, members, id),
	CODEC_NUMBERS(2, members, ranks, count, RANKS_MAX));

static const struct codec_type operation_codec = CODEC_TYPE(operation,
	CODEC_TEXT(1, operation, name),
	CODEC_TEXT(2, operation, input),
	CODEC_TEXT(3, operation, output),
	CODEC_UINT(4, operation, sequence),
	CODEC_UINT(5, operation, order),
	CODEC_INT(6, operation, issued_ns),
	CODEC_UINT(7, operation, stack_id),
	CODEC_UINT(8, operation, timeout_ms),
	CODEC_INT(9, operation, peer),
	CODEC_ENUM(10, operation, kind, OPERATION_BATCH),
	CODEC_ENUM(11, operation, state, OPERATION_UNTRACKED),
	CODEC_BOOL(12, operation, joins_previous),
	CODEC_UINT(13, operation, tid),
	CODEC_INT(14, operation, finished_ns),
	CODEC_UINT(15, operation, site));

static const struct codec_type site_codec = CODEC_TYPE(issuing_site,
	CODEC_TEXT(1, issuing_site, name),
	CODEC_TEXT(2, issuing_site, input),
	CODEC_UINT(3, issuing_site, stack_id),
	CODEC_UINT(4, issuing_site, tid));

static const struct codec_type history_codec = CODEC_TYPE(call_history,
	CODEC_ARRAY(1, call_history, sites, site_count, site_codec, HISTORY_SITES_MAX),
	CODEC_NUMBERS(2, call_history, calls, call_count, HISTORY_CALLS_MAX));

static const struct codec_type group_codec = CODEC_TYPE(comm_group,
	CODEC_TEXT(1, comm_group, name),
	CODEC_TEXT(2, comm_group, description),
	CODEC_TEXT(3, comm_group, backend),
	CODEC_UINT(4, comm_group, members_id),
	CODEC_UINT(5, comm_group, last_issued),
	CODEC_UINT(6, comm_group, last_finished),
	CODEC_ARRAY(7, comm_group, pending, pending_count, operation_codec, GROUP_BATCH_MAX),
	CODEC_UINT(8, comm_group, pending_total),
	CODEC_POINTER(9, comm_group, latest, operation_codec),
	CODEC_NUMBERS(10, comm_group, arrival_ages_us, arrival_count, GROUP_ARRIVALS_MAX),
	CODEC_ENUM(11, comm_group, counts, COUNTS_UNKNOWN),
	CODEC_POINTER(12, comm_group, history, history_codec),
	CODEC_INT(13, comm_group, oldest_issued_ns));

const struct codec_type earlier_pause_codec = CODEC_TYPE(earlier_pause,
	CODEC_UINT(1, earlier_pause, site),
	CODEC_INT(2, earlier_pause, duration_ns));

const struct codec_type recorder_codec = CODEC_TYPE(recorder,
	CODEC_ARRAY(1, recorder, groups, group_count, group_codec, RECORDER_GROUPS_MAX),
	CODEC_UINT(2, recorder, issued),
	CODEC_UINT(3, recorder, unfinished),
	CODEC_INT(4, recorder, last_issue_ns),
	CODEC_INT(5, recorder, longest_gap_ns),
	CODEC_UINT(6, recorder, gap_count),
	CODEC_BOOL(7, recorder, pending_only),
	CODEC_INT(8, recorder, progress_ns),
	CODEC_ARRAY(9, recorder, pauses, pause_count, earlier_pause_codec, EARLIER_PAUSES_MAX));
/* clang-format on */
