/* SPDX-License-Identifier: MIT */
/*
 * A slot is a part of the process tree that makes one claim: a rank, with the wrappers above it
 * and the children that inherit its variables; or what is left of those.
 *
 * The rank is the process with process-group threads, or else the first below shells and wrappers
 * such as nsys. The others are captured as its children.
 */
#pragma once

#include "node/discover/launchers.h"

enum slot_origin {
	ORIGIN_ADOPTED,	 /* whatever started it is gone or out of sight */
	ORIGIN_PARENT,	 /* its parent seems to have started it, and is no known launcher */
	ORIGIN_LAUNCHER, /* its launcher lives */
};

struct slot {
	struct claim claim; /* with its final key */
	struct proc *top;
	struct proc *main;	     /* the process that is the rank, if this slot is the rank's */
	const struct proc *launcher; /* NULL if adopted, or hidden by hidepid */
	enum slot_origin origin;
	bool is_remnant;   /* its top is a fork of a process that has ended */
	bool is_outer;	   /* it numbers a launcher, such as torchrun under srun, and no rank */
	bool is_tool;	   /* it is someone's shell, hangdx itself, or MPI with no launcher */
	bool is_overruled; /* its process group has given it another rank than its variables */

	struct local_job *job; /* these two are set by jobs_find() */
	enum process_role role;
};

/**
 * Set the slot of every process that has one. The traits of all processes must have been read.
 *
 * Return: the slots, in the table's arena. A failure shows in that arena.
 */
struct slot **slots_build(struct proc_table *table, uint32_t *ret_count);

/** Give @top, and those below it that share its slot, a copy of @like. NULL if memory is short. */
struct slot *slots_adopt(struct proc_table *table, struct proc *top, const struct slot *like);

/** As slots_adopt(), with a new slot for @claim, which has its final key. */
struct slot *slots_claim(struct proc_table *table, struct proc *proc, const struct claim *claim);
