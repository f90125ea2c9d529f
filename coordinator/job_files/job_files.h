/* SPDX-License-Identifier: MIT */
/*
 * Whatever a job has left behind, as one capture: logs, Flight Recorder dumps and saved stacks.
 *
 * Each file is known by its contents, but a tar archive has to be named as one. Hidden files and
 * FIFOs in a folder are passed over. A rank's dump replaces what its log says of operations. If
 * dumps and logs disagree on the counts, or are SAME_RUN_NS apart, only the later are read.
 */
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
