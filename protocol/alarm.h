/* SPDX-License-Identifier: MIT */
/* What a watching agent tells a hub without being asked. message.h has the conversation. */
#pragma once

#include "base/clock.h"
#include "protocol/backend.h"
#include "protocol/history.h"
#include "protocol/selection.h"

#define WATCH_LOGS_MAX 16
#define TIMEOUT_ECHO_NS (30 * NS_PER_S) /* a host tells of no further timeout of a job so soon */
#define TIMEOUT_CAPTURE_BYTES_MAX (4 << 20)

struct watched_log {
	const char *path;
};

struct watch_order {
	struct selector selector; /* every job that fits is watched; with no job named, all do */
	struct watched_log *logs;
	uint32_t log_count;
	uint8_t backend; /* enum backend; with BACKEND_PROC there are no probes either */
	bool avoids_probes;
	bool omits_job_text;
};

enum alarm_kind {
	ALARM_NONE = 0,
	ALARM_SEEN = 1,	       /* the job has ranks on the host */
	ALARM_PAUSE_BEGAN = 2, /* a pause worth a local capture; it is not sent on */
	ALARM_STALL = 3,       /* a pause is longer than the job's usual ones */
	ALARM_RECHECK = 4,     /* the hub may have missed alarms */
	ALARM_MOVED = 5,
	ALARM_ENDED = 6,
	ALARM_TIMEOUT = 7,
	ALARM_PAUSE_ENDED = 8, /* that pause is over; it is not sent on */
	ALARM_UNWATCHED = 9,   /* a job that the order names asks not to be watched */
};

struct alarm {
	struct job job;
	int64_t time_ns; /* on the hub's wall clock, once it has left the host */
	uint8_t kind;	 /* enum alarm_kind */
	uint8_t trigger; /* enum history_trigger: what showed the timeout */
	uint8_t death;	 /* enum watchdog_death, if it was that and no timeout */
};

/**
 * One host's ranks around a timeout, as two capture files, either of which may be empty. The agent
 * keeps it until the hub acknowledges it.
 */
struct timeout_capture {
	uint64_t id;	    /* random */
	struct alarm alarm; /* ALARM_TIMEOUT; or ALARM_ENDED, if the job ended in a pause */
	uint8_t *before;
	uint8_t *after;
	uint32_t before_size;
	uint32_t after_size;
	uint32_t rank_count;
};

struct timeout_ack {
	uint64_t id;
};

extern const struct codec_type watch_order_codec;
extern const struct codec_type alarm_codec;
extern const struct codec_type timeout_capture_codec;
extern const struct codec_type timeout_ack_codec;

/** A parser for struct flag: adds a log to a struct watch_order that has room for the most. */
int watch_flag_log(const char *text, struct error *err, void *value);

/* clang-format off */
/** Rows for a command's flags. */
#define OPTIONS_WATCH_ORDER(order) \
	{ "log", 0, "FILE", "Also watch FILE for PyTorch's timeout messages; may be repeated", \
	  watch_flag_log, &(order), "HANGDX_LOG" }, \
	{ "no-probes", 0, NULL, "Find timeouts only in the ranks' logs, without BPF probes", \
	  flag_switch, &(order).avoids_probes, "HANGDX_NO_PROBES" }
/* clang-format on */

/** True if the two are the same job, on whichever hosts. */
bool job_is_same(const struct job *a, const struct job *b);
