/* SPDX-License-Identifier: MIT */
/* PyTorch's Flight Recorder dump files, read into a capture. */
#pragma once

#include "base/error.h"
#include "protocol/capture.h"

/**
 * Read a folder of dumps, or one dump, as pickles or JSON. Nothing in a file is ever run.
 *
 * A file's rank is the number that ends its name. Each rank becomes one process with one sample,
 * which has a recorder and no threads. A damaged dump is named in a gap and skipped, and other
 * files are ignored.
 *
 * Return: 0, -ENOMSG if @path holds nothing that looks like a dump, or another negative errno.
 */
int dumps_load(const char *path, struct error *err, struct capture **ret);
