/* SPDX-License-Identifier: MIT */
/* A job's log as a capture: which ranks timed out, and in what. A silent rank is only unseen. */
#pragma once

#include "protocol/capture.h"

/** Return: 0, -ENOMSG if no line of @path tells of a timeout, or another negative errno. */
int job_log_load(const char *path, struct error *err, struct capture **ret);
