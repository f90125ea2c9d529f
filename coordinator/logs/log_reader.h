/* SPDX-License-Identifier: MIT */
/*
 * Reading logs, in memory that grows with the number of ranks and not with that of lines.
 *
 * It knows NCCL's watchdog from PyTorch 1.12 to 2.16 (timeouts, dump signals, a stuck watchdog,
 * CUDA errors), tracebacks, the errors of torchrun, mpirun and srun, the desync report,
 * monitored_barrier, waits in the store, Horovod's stalls, the output of ncclras, Xid lines that
 * have a rank's prefix or process ID, and saved stacks. It does not read the tables that
 * torch.distributed.debug makes of the Flight Recorder.
 */
#pragma once

#include "coordinator/logs/events.h"
#include "coordinator/logs/lines.h"

#define LOG_EVENTS_BYTES_MAX (4ULL << 30) /* past it, the command fails */

struct log_reader;

int log_reader_create(struct log_reader **ret);
void log_reader_destroy(struct log_reader *reader);
DEFINE_CLEANUP(struct log_reader, log_reader_destroy)

/**
 * Add the log at @path, which was last written at @modified_ns. Give the oldest first.
 *
 * @err says what is wrong without naming the file. What came before a failure is kept.
 * Return: 0, -EFBIG past a limit, -ENOMEM, or what @read gave.
 */
int log_reader_add(struct log_reader *reader, const char *path, int64_t modified_ns,
		   lines_read_function read, void *source, struct error *err);

/** Add what `py-spy dump --json` has written. Return: 0, -ENOMSG if it is not that, or -ENOMEM. */
int log_reader_add_json(struct log_reader *reader, const char *path, int64_t modified_ns,
			const char *text, size_t size);

/** All that was found. It lasts as @reader does. */
struct log_events *log_reader_events(struct log_reader *reader);
