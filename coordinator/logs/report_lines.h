/* SPDX-License-Identifier: MIT */
/* Lines that name the rank which others wait for, or its failed GPU. Each takes the current line.
 */
#pragma once

#include "coordinator/logs/reading.h"

void report_lines_read_desync(struct log_reading *reading);
void report_lines_read_store_wait(struct log_reading *reading);
void report_lines_read_barrier(struct log_reading *reading);
void report_lines_read_xid(struct log_reading *reading);
void report_lines_begin_horovod(struct log_reading *reading);
void report_lines_begin_ras(struct log_reading *reading);

/** Any line while one of the last two is being read. */
void report_lines_continue(struct log_reading *reading);
void report_lines_read_old_horovod(struct log_reading *reading);
void report_lines_read_checkpoint(struct log_reading *reading);
