/* SPDX-License-Identifier: MIT */
/* Which processes a host is asked for, and what it finds. */
#pragma once

#include "protocol/capture.h"
#include "protocol/kubernetes.h"
#include "protocol/rank_map.h"

#define SELECTION_PROCESSES_MAX 4096
#define ANY_USER UINT32_MAX /* in place of the user whose processes may be seen */

/** A job's part on one host. Parts with the same @job.name on other hosts are of the same job. */
struct found_job {
	struct job job;
	const char *program;   /* of its lowest rank */
	struct rankset ranks;  /* those that are alive here */
	uint32_t launcher_pid; /* 0 if it is gone or unknown */
	/* Of several jobs with one ID, the highest is meant: others are tools or leftovers. */
	uint8_t liveliness;
};

enum selector_kind {
	SELECT_JOB = 0,	     /* the job that answers to @job; with NULL or "", the only job */
	SELECT_LAUNCHER = 1, /* the job below or around @pid; failing that, as SELECT_TREE */
	SELECT_PROCESS = 2,  /* @pid alone, as PROCESS_PLAIN */
	SELECT_TREE = 3,     /* @pid and all below it, as PROCESS_PLAIN */
	SELECT_RANK_MAP = 4, /* the entries of @rank_map that are for @host_name */
};

struct selector {
	enum selector_kind kind;
	const char *job;
	uint32_t pid;
	const struct rank_map *rank_map;
	const char *host_name;
	const char *namespaces; /* as namespaces_allow() takes them: nothing else is seen */
};

struct selection {
	struct job job;
	struct host host;	   /* without its name, its status and its clock */
	struct process *processes; /* the ranks in order, then the others; without samples */
	uint32_t process_count;
};

extern const struct codec_type found_job_codec;
extern const struct codec_type selector_codec;
extern const struct codec_type selection_codec;

/* For the logs: "job 'llm'" or "process 14603", and "user 1000" or "an operator". */
#define SELECTOR_TEXT_SIZE 256
#define ASKER_TEXT_SIZE 96
const char *selector_text(const struct selector *selector, char ret[SELECTOR_TEXT_SIZE]);
const char *asker_text(uint32_t uid, const char *namespaces, char ret[ASKER_TEXT_SIZE]);
