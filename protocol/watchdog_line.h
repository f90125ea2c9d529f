/* SPDX-License-Identifier: MIT */
/*
 * The lines that PyTorch logs around a timeout, in each release's wording. They are searched for,
 * since launchers put their own text first.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WATCHDOG_LINE_MAX 4096 /* of a longer line, the end is read */
#define WATCHDOG_WORD_MAX 64

/* What a report puts before the lines that it quotes. It may be written to the job's own log. */
#define JOB_TEXT_MARGIN "    > "

/** How a watchdog has ended, if not by the timeout of an operation. */
enum watchdog_death {
	DEATH_NONE = 0,
	DEATH_STUCK = 1,      /* PyTorch's heartbeat monitor has found that it does not run */
	DEATH_CUDA_ERROR = 2, /* a kernel or the GPU has failed */
};

enum watchdog_kind {
	WATCHDOG_TIMEOUT, /* an operation of this rank has timed out */
	WATCHDOG_FAILURE, /* follows it, with the group's name and counts */
	WATCHDOG_NOTICE,  /* the rank has heard of a timeout, and gives its counts */
	WATCHDOG_STUCK,	  /* the next two are its deaths, and name no operation */
	WATCHDOG_CUDA_ERROR,
};

/** A number that the line does not give is -1, and a word is "". */
struct watchdog_line {
	enum watchdog_kind kind;
	const char *backend; /* "nccl" or "gloo" */
	int64_t rank;	     /* the global one */
	int64_t group_rank;  /* within a group that the line may not name */
	int64_t sequence;
	int64_t enqueued;
	int64_t completed;
	int64_t timeout_ms;
	int64_t waited_ms;
	int64_t input_count; /* of elements */
	int64_t output_count;
	int64_t group_id; /* that this rank alone gives the group */
	bool has_counts;  /* so @enqueued and @completed are -1 only before the first */
	char operation[WATCHDOG_WORD_MAX]; /* as PyTorch names it: "ALLREDUCE" */
	char group[WATCHDOG_WORD_MAX];	   /* the name that all its members share */
};

static inline enum watchdog_death watchdog_line_death(const struct watchdog_line *line)
{
	if (line->kind == WATCHDOG_CUDA_ERROR)
		return DEATH_CUDA_ERROR;
	return line->kind == WATCHDOG_STUCK ? DEATH_STUCK : DEATH_NONE;
}

/**
 * Read @text, in which any space may be missing, as in a line that was wrapped and joined again.
 *
 * Return: false if it is no such line.
 */
bool watchdog_line_parse(const char *text, struct watchdog_line *ret);

/** Start with zeros. */
struct watchdog_reader {
	size_t length;
	char line[WATCHDOG_LINE_MAX + 1];
};

typedef void (*watchdog_callback)(void *context, const struct watchdog_line *line);

/** Take more of a log. A line counts once its end has come. */
void watchdog_reader_feed(struct watchdog_reader *reader, const char *bytes, size_t size,
			  watchdog_callback callback, void *context);

/** True if @line has the number of a collective. Sends and receives are counted apart. */
bool watchdog_line_is_collective(const struct watchdog_line *line);
