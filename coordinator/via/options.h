/* SPDX-License-Identifier: MIT */
/* What the user has said about reaching a job's hosts with --via. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define VIA_ARGUMENTS_MAX 32

struct via_arguments {
	const char *items[VIA_ARGUMENTS_MAX];
	uint32_t count;
};

/** The Slurm job that the first plan found. Later plans keep to it. */
struct via_allocation {
	char id[32];
	bool has_inner_name; /* --job names one of the jobs inside it */
	bool outlasts_ranks; /* all of it was named, from outside; so its end is the job's end */
};

/** Starts zeroed. Text is NULL if it was not given. */
struct via_options {
	const char *via; /* "slurm", "ssh" or "kubectl", and perhaps ":" and the job's ID there */
	const char *hosts;
	const char *host_file;
	const char *remote_path;
	const char *pod_namespace;
	const char *container;
	const char *static_binary;
	const char *debug_image;
	struct via_arguments arguments;

	/* The command fills these in. */
	const char *job;
	int64_t timeout_ns; /* for all questions to squeue or kubectl */

	struct via_allocation allocation;
	const char *labelled_job; /* via_plan() keeps the name here when it makes @job JOB_ANY */
};
