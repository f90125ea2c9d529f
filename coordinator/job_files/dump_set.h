/* SPDX-License-Identifier: MIT */
/*
 * Of the Flight Recorder dumps that were found, those of the last run: one for each rank.
 *
 * A dump is named and skipped if it is damaged, if its name gives no clear rank, if it is from a
 * job of another size than the newest, or if it is older than that by more than an operation's
 * timeout.
 */
#pragma once

#include "coordinator/dumps/dump.h"

/** Start with zeros, and an arena. A failure shows in that. */
struct dump_set {
	struct arena *arena;
	struct dump_entry *files;
	uint32_t file_count;
	uint32_t usable_count;
	const char *first_problem; /* with the name of its file, or NULL */
	const char *first_empty;   /* the path of a file, or NULL */
	int64_t newest_ns;	   /* of the last operation that any has */
};

/** Add a file that is a dump. If it cannot be used, @problem says why. */
void dump_set_add(struct dump_set *set, const char *path, int64_t modified_ns,
		  const struct dump *dump, const char *problem);

/** Add another file. If it is named as the dumps are, it is one that is damaged beyond recognition.
 */
void dump_set_add_other(struct dump_set *set, const char *path, bool is_empty);

/** Choose, and say in gaps of @capture what is left out. Return: @set->newest_ns. */
int64_t dump_set_choose(struct dump_set *set, struct capture *capture);

/** Add a process for each, in ascending order, with one sample that has only a recorder. */
int dump_set_fill(const struct dump_set *set, struct capture *capture);

typedef int dump_compare_function(const void *context, uint32_t rank, const struct recorder *dump);

/** The first result of @compare that is not 0, over the chosen dumps; or 0. */
int dump_set_compare(const struct dump_set *set, dump_compare_function *compare,
		     const void *context);
