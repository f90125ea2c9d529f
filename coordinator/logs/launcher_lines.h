/* SPDX-License-Identifier: MIT */
/* What launchers say of how ranks have ended. Each function takes the current line. */
#pragma once

#include "coordinator/logs/reading.h"

/** A heading of torchrun's list of failures. */
void launcher_lines_begin_failures(struct log_reading *reading);

/** Any line while that list is being read. */
void launcher_lines_continue_failures(struct log_reading *reading);

void launcher_lines_read_restart(struct log_reading *reading);
void launcher_lines_read_srun(struct log_reading *reading);
void launcher_lines_read_mpirun(struct log_reading *reading);
void launcher_lines_read_torchrun(struct log_reading *reading);
void launcher_lines_read_ending(struct log_reading *reading);
void launcher_lines_read_cancellation(struct log_reading *reading);
