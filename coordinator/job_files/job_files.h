/* SPDX-License-Identifier: MIT */
/* Whatever a job has left behind, as one capture: logs, Flight Recorder dumps and saved stacks. */
#pragma once

#include "base/error.h"
#include "protocol/capture.h"

#define JOB_FILES_MAX (1 << 20)
#define JOB_FOLDER_DEPTH_MAX 32

/**
 * Read the files, folders and pipes at @paths, where "-" is standard input. Nothing in a file is
 * ever run. Files of other kinds are counted, and damaged ones named, in gaps. One path alone may
 * also be a capture.
 *
 * Return: 0, -ENOMSG if nothing there tells of a job's trouble, or another negative errno.
 */
int job_files_load(const char *const *paths, size_t count, struct error *err, struct capture **ret);
