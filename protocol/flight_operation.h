/* SPDX-License-Identifier: MIT */
/* What the name and the tensors of one Flight Recorder entry say. */
#pragma once

#include "protocol/dictionary.h"
#include "protocol/flight_log.h"

/**
 * Describe the entry at @index of @log, but for its order, stack and site.
 *
 * Text is copied into @arena. @group is the entry's row of pg_config, or NULL.
 */
void flight_operation(const struct flight_log *log, uint32_t index,
		      const struct flight_group *group, struct arena *arena, struct operation *ret);

/**
 * A hash, never 0, of the files and lines of the Python frames in @stack, which may be NULL.
 *
 * Without any, as on autograd's threads, it is one of the entry's name, group and sizes.
 */
uint64_t flight_origin_hash(const struct flight_entry *entry, const struct flight_details *details,
			    const struct stack *stack);

/** Return: the ID of @stack in @dictionary, or 0 if @stack is NULL or there is no room for it. */
uint64_t flight_add_stack(const struct stack *stack, struct dictionary *dictionary);

/** The backend that the newest entry of @log names, or else the log's own. */
const char *flight_backend(const struct flight_log *log, struct arena *arena);

/** True if two entries of a group have the same numbers, as in a batch. False for NULL. */
static inline bool flight_same_launch(const struct flight_entry *a, const struct flight_entry *b)
{
	return a && b && a->collective_sequence == b->collective_sequence &&
	       a->transfer_sequence == b->transfer_sequence;
}

/** True for the entry that stands for a whole batch of the operations recorded before it. */
bool flight_closes_batch(const char *recorded_name);
