/* SPDX-License-Identifier: MIT */
/*
 * From the contents of PyTorch's Flight Recorder to a struct recorder.
 *
 * A process's memory and a dump file give the same raw form, so both get the same summary.
 */
#pragma once

#include "protocol/dictionary.h"
#include "protocol/flight_log.h"

/** What to tell the user when flight_summarise() leaves groups out. */
#define FLIGHT_GROUPS_GAP "collectives: a rank has too many groups, so the idlest were left out"

/**
 * Summarise up to FLIGHT_LOGS_MAX logs of one process. All text is copied into @arena.
 *
 * Return: 0, -ENOMEM, or -E2BIG with a valid @ret if some groups were left out.
 */
int flight_summarise(const struct flight_log *logs, size_t log_count, struct arena *arena,
		     struct dictionary *dictionary, struct recorder *ret);
