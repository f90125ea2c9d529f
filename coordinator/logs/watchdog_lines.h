/* SPDX-License-Identifier: MIT */
/* The lines of PyTorch's watchdogs, which a terminal or an editor may have wrapped. */
#pragma once

#include "coordinator/logs/reading.h"

/** Take the current line, which may be one of them or the start of one. */
void watchdog_lines_begin(struct log_reading *reading);

/** Take the current line if it is the rest of the last one. Return: true if it is. */
bool watchdog_lines_continue(struct log_reading *reading);

void watchdog_lines_end(struct log_reading *reading);
