/* SPDX-License-Identifier: MIT */
/* What the name and the tensors of one Flight Recorder entry say. */
#pragma once

#include "protocol/flight_log.h"
#include "protocol/recorder.h"

/**
 * Describe the entry at @index of @log, all but its order. Text is copied into @arena.
 *
 * @group is the entry's row of pg_config, or NULL.
 */
void flight_operation(const struct flight_log *log, uint32_t index,
		      const struct flight_group *group, struct arena *arena, struct operation *ret);

/** The backend that the newest entry of @log names, or else the log's own. */
const char *flight_backend(const struct flight_log *log, struct arena *arena);

/** True for the entry that stands for a whole batch of the operations recorded before it. */
bool flight_closes_batch(const char *recorded_name);
