/* SPDX-License-Identifier: MIT */
/* What discovery learns about one process beyond its place in the tree. */
#pragma once

#include "node/discover/membership.h"
#include "node/discover/options.h"
#include "node/discover/table.h"
#include "node/discover/variables.h"
#include "protocol/selection.h"

struct traits {
	struct variables variables;
	struct membership membership;
	const char *executable; /* "" if unknown, as is the other text */
	const char *program;	/* Python's script or module, else the executable */
	const char *title;	/* of a Python process: its first argument */
	uint64_t rendezvous; /* a hash of the arguments that say where its job's hosts meet, or 0 */
	uint64_t network;    /* its namespace's inode, if it has a store's address */
	struct pod *pod;     /* or NULL */
	bool readable;	     /* its variables are known */
	bool late_rank;	     /* RANK is in its memory, and not in the block from exec */
	bool is_lone_mpi;    /* MPI_Init() found no launcher, and gave it variables itself */
	bool spawned;	     /* by Python's multiprocessing, as a worker */
	bool tracks_resources; /* it is the helper that multiprocessing starts beside its workers */
	bool serves_forks;     /* it is the fork server of multiprocessing, or a fork of that */
	bool communicates;     /* it has a process group's threads */
};

enum traits_depth {
	TRAITS_PROGRAM, /* enough to describe the process; its memory is not searched */
	TRAITS_ALL,
};

/**
 * Set @proc->traits, which is never NULL afterwards. May block for ever, so it is announced.
 * With TRAITS_ALL, its parent's must have been read.
 *
 * A process that @options rule out is not read.
 */
void traits_read(struct proc_table *table, struct proc *proc,
		 const struct discover_options *options, enum traits_depth depth);

/** True if @options let @proc be read. Its own word on its namespace does not count. */
bool proc_is_permitted(struct proc_table *table, const struct proc *proc,
		       const struct discover_options *options);

/** True if the name or the program of @proc is one of @names, which are separated by spaces. */
bool proc_is_one_of(const struct proc *proc, const char *names);
