/* SPDX-License-Identifier: MIT */
/*
 * A rank is a process that holds a process group. Where a launcher's variables agree with the
 * group, their slot stands, since it also covers the ranks that have yet to join. Where they do
 * not, or there are none, the group gives the slot.
 *
 * The two agree if the size is the same. Otherwise the ranks with one store are one job. A group of
 * one does not overrule a launcher.
 */
#pragma once

#include "node/discover/slots.h"

/** Correct the @count slots of slots_build(), and add to them. A failure shows in the arena. */
void groups_apply(struct proc_table *table, struct slot ***slots, uint32_t *count);

/** What the group of @proc makes it, with its final key. A failure shows in the table's arena. */
struct claim group_claim(struct proc_table *table, const struct proc *proc);

/** The ranks of @slot's group that must be on this host, as far as its store shows. */
struct rankset group_neighbours(const struct slot *slot, struct arena *arena);
