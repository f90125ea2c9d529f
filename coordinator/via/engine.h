/* SPDX-License-Identifier: MIT */
/* What the ways to reach hosts share: the plan that they fill, and building and asking commands. */
#pragma once

#include "coordinator/hub/transport/agent_launch.h"
#include "coordinator/via/hostlist.h"
#include "coordinator/via/options.h"

#define ENGINE_LAUNCHES_MAX 2048 /* each is a process here */

struct plan {
	const struct via_options *options;
	int64_t began_ns; /* monotonic; all of its questions share one timeout */
	struct arena *arena;
	struct error *err;
	const char *job;       /* as the engine knows it, or NULL; it may correct this */
	bool job_is_explicit;  /* it came from --via ENGINE:JOB, not from --job */
	struct hostlist hosts; /* those that the user named */
	struct via_allocation *allocation;
	struct agent_launch *launches;
	uint32_t launch_count;
};

/** Starts zeroed. A failure to build it shows in the arena. */
struct command_line {
	char **argv;
	uint32_t count;
	char **environment;  /* NULL for ours */
	bool is_other_users; /* as in struct agent_launch */
};

/* The engines. Each fills @plan->launches, and returns 0 or a negative errno. */
int slurm_plan(struct plan *plan);
int ssh_plan(struct plan *plan);
int kubectl_plan(struct plan *plan);

/** Append the arguments, which are not copied. Those that are NULL are left out. */
#define engine_add(plan, line, ...)                                 \
	engine_add_all(plan, line, (const char *[]){ __VA_ARGS__ }, \
		       ARRAY_SIZE(((const char *[]){ __VA_ARGS__ })))
void engine_add_all(struct plan *plan, struct command_line *line, const char *const *arguments,
		    size_t count);

/** Append those of --via-option. */
void engine_add_user_arguments(struct plan *plan, struct command_line *line);

/** @flag=@value, or NULL if @value is. */
const char *engine_flag(struct plan *plan, const char *flag, const char *value);

/** Finish @line, and add it to the plan as the way to @hosts. */
int engine_launch(struct plan *plan, struct command_line *line, const char **hosts, uint32_t count);

/** Where hangdx is on a host that shares this one's file system, unless the user says. */
int engine_remote_path(struct plan *plan, const char **ret);

/**
 * Finish and run @line, until the timeout. The caller frees @ret, its standard output.
 *
 * If it fails, the error quotes its last line of standard error.
 */
int engine_ask(struct plan *plan, struct command_line *line, char **ret);
