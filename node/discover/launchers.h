/* SPDX-License-Identifier: MIT */
/* What a process's variables say about it under each launcher of launcher_table.inc. */
#pragma once

#include "node/discover/traits.h"

#define LAUNCHER_IDENTITY_MAX 4
#define CLAIMS_MAX 16

struct claim;

struct launcher {
	const char *name;
	const char *programs; /* the process that starts its ranks, as for proc_is_one_of() */
	/* Add to @ret the ranks that were started on this host with @claim's. May be NULL. */
	void (*place)(const struct claim *claim, const struct variables *variables,
		      struct arena *arena, struct rankset *ret);
	/* False if variables that look like a rank's are none. May be NULL. */
	bool (*accepts)(const struct variables *variables);
	enum variable_name marker; /* must be set, besides @rank */
	enum variable_name rank;
	enum variable_name size[2]; /* the first that is set */
	enum variable_name local_size;
	/* Equal on all ranks of a job. With none set, a job is the children of one launcher. */
	enum variable_name identity[LAUNCHER_IDENTITY_MAX];
	bool is_echo;	  /* programs copy another launcher's numbers into these variables */
	bool is_any_task; /* it also starts shells and tools, which are no job */
};

/** That a process is, or is below, one rank of one job. */
struct claim {
	const struct launcher *launcher;
	/* The job's, on all its hosts. 0 if only the launcher's process tells: see claim_key(). */
	uint64_t key;
	uint32_t rank;
	uint32_t size;	    /* 0 if unknown */
	bool is_from_group; /* and not from variables: see groups.h */
};

/** Fill @ret with what @proc's variables claim, the innermost launcher first. Return: the count. */
uint32_t launchers_claims(const struct proc *proc, struct claim ret[CLAIMS_MAX]);

/** True if @proc is the process of some launcher. */
bool launchers_include(const struct proc *proc);

/** Add to @key the place where a job's ranks meet, as the process with @traits knows it. */
uint64_t hash_address(uint64_t key, const char *address, const struct traits *traits);

/** Add the Kubernetes namespace to @key: two teams may call their jobs and services the same. */
uint64_t hash_namespace(uint64_t key, const struct traits *traits);

/** The key of @claim's job, given that @top is the topmost process to make the claim. */
uint64_t claim_key(const struct claim *claim, const struct proc *top);

/** The ranks that were started on this host together with @claim's, as far as is certain. */
struct rankset claim_neighbours(const struct claim *claim, const struct proc *proc,
				struct arena *arena);
