/* SPDX-License-Identifier: MIT */
/*
 * The messages between agents, hubs and commands. docs/reference/protocol.md has their encoding.
 *
 * A DEALER sets ZMQ_PROBE_ROUTER and no routing ID. The hub answers each new connection with a
 * WELCOME, which asks an agent for a HELLO and a command for its QUERY. An agent repeats its HELLO
 * at the interval that the last WELCOME gave: 2 s up to 1,000 agents, and at most 30 s. It adds its
 * jobs about every 10 s. After three without an answer, it ends its captures and dials afresh.
 * The hub reads its clock between the agent's sending and receiving, which bounds their offset
 * from both sides. The agent uses the middle of the bounds, or 0 if they include 0.
 *
 *   hub                               agent
 *    |-- CAPTURE ---------------------->|  finds the job's processes
 *    |<---------------------- FOUND ----|  waits for start_ns
 *    |<---------- SAMPLES, round 0 -----|  whole samples, with stacks by ID
 *    |-- FETCH ------------------------>|  only to the first host that names an ID
 *    |<-------------------- ENTRIES ----|
 *    |<---------- SAMPLES, round 1 -----|  only what has changed
 *    |<---------------------- FOUND ----|  if a child has appeared
 *    |-- CANCEL ----------------------->|  when the verdict is sure, or after the last round
 *
 * A host that falls behind skips to the round that is due. The hub works each entry's ID out again,
 * so that no host can pass a stack off as another, and asks another host for an entry that has not
 * come after a second. Samples hold only changes, so none may be lost: an agent that cannot send
 * one ends the capture, and the hub takes no more from an agent that has connected anew.
 *
 * A timeout's ALARM goes to every host as a TIMEOUT_NOTICE. Each that has the job repeats a
 * TIMEOUT_CAPTURE until its TIMEOUT_ACK.
 */
#pragma once

#include "protocol/alarm.h"
#include "protocol/query.h"
#include "protocol/schedule.h"

#define PROTOCOL_VERSION 1
/* On the wire, and of a body once unpacked. A larger one is dropped, counted and logged. */
#define MESSAGE_BYTES_MAX (16 << 20)
#define MESSAGE_DECODED_MAX (256 << 20) /* for the arena that a body is decoded into */
#define MESSAGE_IDS_MAX 4096
#define MESSAGE_PART_BYTES (1 << 20)
#define HELLO_JOBS_MAX 1024
#define HOST_NAME_BYTES_MAX 253

enum message_kind {
	MESSAGE_HELLO = 1,     /* agent: struct hello */
	MESSAGE_WELCOME = 2,   /* hub: struct welcome */
	MESSAGE_FAILURE = 3,   /* agent or coordinator: struct failure */
	MESSAGE_PING = 4,      /* hub: no body and no reply; sending shows a closed connection */
	MESSAGE_LIST = 5,      /* hub: no body; the reply is a hello with fresh jobs */
	MESSAGE_CAPTURE = 6,   /* hub: struct capture_order */
	MESSAGE_FOUND = 7,     /* agent: struct selection, with the processes not yet told of */
	MESSAGE_SAMPLES = 8,   /* agent: struct samples */
	MESSAGE_FETCH = 9,     /* hub: struct fetch */
	MESSAGE_ENTRIES = 10,  /* agent: struct entries */
	MESSAGE_CANCEL = 11,   /* hub or command: no body */
	MESSAGE_CHECK = 12,    /* hub: no body */
	MESSAGE_CHECKS = 13,   /* agent: struct checks */
	MESSAGE_QUERY = 14,    /* command: struct query */
	MESSAGE_PROGRESS = 15, /* coordinator: struct progress */
	MESSAGE_PART = 16,     /* coordinator: struct part */
	MESSAGE_SUMMARY = 17,  /* agent: struct summary_part */
	MESSAGE_VERDICT = 18,  /* coordinator: struct verdict_text */
	MESSAGE_WATCH = 20,    /* hub: struct watch_order, for an agent that it has started */
	MESSAGE_ALARM = 21,    /* agent: struct alarm */
	MESSAGE_TIMEOUT_NOTICE = 22,  /* hub: struct alarm, of a timeout on some host */
	MESSAGE_TIMEOUT_CAPTURE = 23, /* agent: struct timeout_capture */
	MESSAGE_TIMEOUT_ACK = 24,     /* hub: struct timeout_ack */
};

/** An agent's introduction, which it repeats as its heartbeat. */
struct hello {
	const char *name;
	const char *version;
	uint64_t instance; /* random; the same for as long as the agent runs */
	int64_t sent_ns;   /* on its wall clock */
	int64_t clock_offset_ns;
	struct found_job *jobs;
	uint32_t job_count;
	bool has_jobs;	     /* if not, those that it announced before still stand */
	bool fails_to_watch; /* it should, and has no worker that does */
	bool is_leaving;     /* it is being shut down; the hub answers with a refusal */
};

struct welcome {
	int64_t echo_ns;      /* the hello's sent_ns; 0 asks for a hello, with jobs */
	int64_t hub_ns;	      /* on the hub's wall clock */
	uint32_t interval_ms; /* until the next hello */
	const char *refusal;
};

struct failure {
	const char *message;
	const char *remedy;
	uint32_t code;	       /* an errno of Linux */
	struct host_gpus gpus; /* if a job is not found, for they may have ended it */
};

struct capture_order {
	struct selector selector;
	struct schedule schedule;
	uint32_t uid;	 /* only this user's processes may be read; or ANY_USER */
	uint8_t backend; /* enum backend */
	bool may_ptrace;
	struct gpu_request gpu;
	bool omits_job_text;
	bool wants_summary; /* MESSAGE_SUMMARY, in place of MESSAGE_FOUND and MESSAGE_SAMPLES */
	bool is_routine; /* threads that have not run since the last such sample need not be read */
};

/** Part of one round, as sample_drop_unchanged() leaves it. */
struct samples {
	struct sample *samples;
	uint32_t *processes; /* whose each is, counting through the request's MESSAGE_FOUNDs */
	uint32_t sample_count;
	uint32_t process_count;
	uint32_t round;
	bool ends_round;
};

/** Part of one round, and most often all of it. */
struct summary_part {
	uint8_t *records; /* see summary.h */
	uint32_t size;
	uint32_t round;
	bool ends_round;
};

struct fetch {
	uint64_t *ids; /* of stacks and of member lists */
	uint32_t id_count;
};

struct entries {
	struct stack *stacks;
	struct members *members;
	uint64_t *unknown_ids; /* asked for, and not to be had */
	uint32_t stack_count;
	uint32_t members_count;
	uint32_t unknown_count;
};

struct checks {
	struct check *checks;
	uint32_t check_count;
};

/** A piece of an answer: of a capture file, or of an encoded struct listing. */
struct part {
	uint8_t *bytes;
	uint32_t size;
	bool is_last;
};

/** The text report, which comes before the parts of its capture. */
struct verdict_text {
	uint8_t *bytes;
	uint32_t size;
	struct capture_info info; /* with only the job and the start */
	uint8_t exit_code;
	bool is_stuck; /* hung or stalled */
};

union message_body {
	struct summary_part summary;
	struct verdict_text verdict;
	struct hello hello;
	struct welcome welcome;
	struct failure failure;
	struct capture_order order;
	struct selection selection;
	struct samples samples;
	struct fetch fetch;
	struct entries entries;
	struct checks checks;
	struct query query;
	struct progress progress;
	struct part part;
	struct watch_order watch;
	struct alarm alarm;
	struct timeout_capture timeout_capture;
	struct timeout_ack timeout_ack;
};

/** A message whose head has been read. It points into the bytes that it came from. */
struct message {
	const void *body;
	size_t body_size;
	uint32_t request; /* chosen by whoever asks, and repeated in every reply */
	uint8_t version;
	uint8_t kind; /* enum message_kind, or one from a later release */
	bool compressed;
};

extern const struct codec_type failure_codec;
extern const struct codec_type capture_order_codec;
extern const struct codec_type checks_codec;
extern const struct codec_type verdict_text_codec;
extern const struct codec_type hello_codec;

/** Replace the contents of @out. @body is NULL if @kind has none. Return: 0, -ENOMEM, -EMSGSIZE. */
int message_encode(enum message_kind kind, uint32_t request, const void *body,
		   msgpack_sbuffer *out);

/** What stands in for a message that is past MESSAGE_BYTES_MAX, or finds no room on its way. */
extern const struct failure failure_too_large;

/**
 * As message_encode(), but with -EMSGSIZE, @out holds failure_too_large to send instead. That fails
 * @request, unless only entries are lost.
 */
int message_encode_or_fail(enum message_kind kind, uint32_t request, const void *body,
			   msgpack_sbuffer *out);

/** Read the head of untrusted bytes. Return: 0 or -EBADMSG. */
int message_open(const void *bytes, size_t size, struct error *err, struct message *ret);

/** Return: 0, -EBADMSG, -ENOMEM, -ENOTSUP for an unknown kind or -EPROTO for another version. */
int message_decode(const struct message *message, struct arena *arena, struct error *err,
		   union message_body *ret);

/** The same, through codec_decode_apart(). */
int message_decode_apart(const struct message *message, struct arena *outer, struct arena *arena,
			 struct error *err, union message_body *ret);

/**
 * Add what @dictionary has under @id to @entries, which started empty. It is not copied.
 *
 * Return: about how many bytes it takes on the wire. A failure shows in @arena->failed.
 */
size_t entries_add(struct entries *entries, const struct dictionary *dictionary, uint64_t id,
		   struct arena *arena);

/** True for 1 to HOST_NAME_BYTES_MAX bytes that are safe to print and have no space. */
bool message_is_host_name(const char *text);

/** This host's name, or "localhost" if it has none that will do. Return: @ret. */
const char *message_own_host_name(char ret[HOST_NAME_BYTES_MAX + 1]);

/** The result points into @err. */
struct failure failure_of(const struct error *err);

/** Return: the negative errno, which is also in @ret. */
int failure_to_error(const struct failure *failure, struct error *ret);
