/* SPDX-License-Identifier: MIT */
/* What analysis concludes, in the form that every report is made from. No text in it is NULL. */
#pragma once

#include "coordinator/analysis/cause.h"
#include "protocol/capture.h"

#define VERDICT_BYTES_MAX (4ULL << 30)
#define VERDICT_FINDINGS_MAX 32 /* the ranks of further ones are still among the culprits */
#define VERDICT_ROWS_MAX 256	/* of waiting ranks; the last row takes all that remain */
#define FINDING_CYCLE_MAX 64
#define FINDING_LINKS_MAX 256 /* further ones are only counted */
#define EVIDENCE_FRAMES_MAX 9
#define EVIDENCE_QUOTES_MAX 3

enum verdict_status {
	VERDICT_UNKNOWN,
	VERDICT_HEALTHY,
	VERDICT_SLOW,
	VERDICT_STALLED,
	VERDICT_HUNG,
	VERDICT_FAILED, /* a dead job's files show that a rank failed, and no hang */
};

enum confidence {
	CONFIDENCE_LOW,
	CONFIDENCE_MEDIUM,
	CONFIDENCE_HIGH,
};

enum {
#define DOUBT(constant, ...) DOUBT_NUMBER_##constant,
#include "coordinator/analysis/doubts.inc"
#undef DOUBT
	DOUBT_COUNT
};

enum doubt {
#define DOUBT(constant, ...) DOUBT_##constant = 1 << DOUBT_NUMBER_##constant,
#include "coordinator/analysis/doubts.inc"
#undef DOUBT
};

/**
 * One line of evidence, and the frames that show it, innermost first.
 *
 * The job's own messages and log lines are only ever in @quotes, never in any other text of a
 * verdict, so that a report can leave them out.
 */
struct evidence_line {
	const char *text;
	const char *quotes[EVIDENCE_QUOTES_MAX];
	const struct frame *frames[EVIDENCE_FRAMES_MAX];
	uint32_t quote_count;
	uint32_t frame_count;
	bool are_frames_quoted; /* they were read from a log */
	bool is_only_quotes;	/* it says nothing without them */
};

/** Ranks that are in the same operation at the same place. */
struct wait_row {
	struct rankset ranks;
	const char *operation;	   /* "all_reduce"; "" for ranks that are in none */
	const char *group;	   /* "tp", or "" */
	uint64_t sequence;	   /* 0 if it is unknown or not the same for all */
	const char *input;	   /* types and sizes, or "" */
	const struct frame *place; /* in the user's code, or NULL */
	const char *pass;	   /* "forward" or "backward", where @place does not tell; or "" */
	struct rankset on;	   /* whom they wait for; empty if that is not known */
};

struct link_side {
	uint32_t rank;
	const char *host;
	const char *adapter; /* or "" */
};

/** A link through the network that has stopped. */
struct named_link {
	struct link_side from, to;
};

/** Ranks at which waits end, for the same reason. */
struct finding {
	struct rankset ranks;
	const struct process *process; /* of the first of them, or NULL */
	const struct host *host;       /* likewise */
	enum cause cause;
	enum confidence confidence;
	const char *rule; /* the name of the one that decided */
	uint32_t doubts;  /* enum doubt */
	bool is_blamed;	  /* false for a suspect, and where no rank is at fault */
	struct evidence_line *evidence;
	uint32_t evidence_count;
	struct wait_row *sides; /* operations that should have matched, side by side */
	uint32_t side_count;
	uint32_t *cycle; /* each waits for the next and the last for the first; may be cut short */
	uint32_t cycle_count;
	uint32_t cycle_length;
	struct named_link *links;
	uint32_t link_count;
	const char *next_step;
};

/** Ranks that could not be seen, for the same reason. */
struct absence {
	struct rankset ranks;
	const char *why;
	bool has_exited; /* which is something seen, unlike the other reasons */
};

struct verdict {
	struct arena arena;

	enum verdict_status status;
	enum cause cause;
	enum confidence confidence;
	bool is_sure;	      /* looking for longer would not change it */
	const char *headline; /* "no collective has finished for 47 s (...)" */
	const char *summary;  /* the headline and the first finding, as one line */
	const char *next_step;
	struct rankset culprits;

	struct finding *findings;
	uint32_t finding_count;
	struct wait_row *rows; /* every rank that was seen and is in no finding */
	uint32_t row_count;
	struct absence *absences;
	uint32_t absence_count;
	struct gap *gaps; /* each distinct one of the capture */
	uint32_t gap_count;

	uint32_t world_size;
	uint32_t seen_count;
	uint32_t host_count; /* that answered */
	uint32_t round_count;
	int64_t end_ns;	   /* of the last sample, on the hub's wall clock; 0 for dumps and logs */
	int64_t since_ns;  /* when the stall began, likewise; 0 if that is not known */
	int64_t window_ns; /* from the first sample to the last */
	int64_t spread_ns; /* between the ranks' samples of the last round */
	int64_t pause_ns;  /* how long nothing has finished; 0 if something has */
	int64_t longest_gap_ns; /* between operations before that; 0 with no history */
	int64_t patience_ns; /* the pause at which a stall is a hang; 0 if time cannot make it one
			      */
	uint64_t site; /* a hash of where the first finding's rank is, the same in any capture; or 0
			*/
	bool shows_work; /* a stall has more patience for it */
	bool all_move;	 /* every rank was seen to move, and none has stopped since */
	bool has_stacks;
	bool has_recorder;
};

void verdict_destroy(struct verdict *verdict);
DEFINE_CLEANUP(struct verdict, verdict_destroy)

/** Add a line of evidence to @finding, in @arena, and return it; or NULL. */
struct evidence_line *finding_add_evidence(struct finding *finding, struct arena *arena,
					   const char *text);

/** Does nothing if @frame is NULL or @line of evidence is full. */
void evidence_add_frame(struct evidence_line *line, const struct frame *frame);

/** Does nothing if @line is NULL or full. */
void evidence_add_quote(struct evidence_line *line, const char *quote);

static inline uint32_t finding_first_rank(const struct finding *finding)
{
	return finding->ranks.ranges->first;
}

enum exit_code verdict_exit_code(const struct verdict *verdict);

/** True for a stall, and for what has the exit code of a hang. */
static inline bool verdict_is_stuck(const struct verdict *verdict)
{
	return verdict_exit_code(verdict) == EXIT_CODE_HUNG || verdict->status == VERDICT_STALLED;
}

/* The words that JSON uses. */
const char *verdict_status_name(enum verdict_status status);
const char *confidence_name(enum confidence confidence);
const char *doubt_name(unsigned int number);
