/* SPDX-License-Identifier: MIT */
/* Timeout captures that the coordinator has not acknowledged. A full spool drops the oldest. */
#pragma once

#include "base/disk_thread.h"
#include "protocol/alarm.h"

#define SPOOL_ITEMS_MAX 256 /* past it, what is least needed is dropped */
#define SPOOL_BYTES_MAX (16 << 20)

struct spool;

/**
 * With a @folder, which is made if it is absent and must outlive the spool, each is also a file
 * there, and those of an earlier run are taken up. That is done on a thread, and a failure is only
 * logged. Return: 0 or a negative errno.
 */
int spool_create(uv_loop_t *loop, const char *folder, struct spool **ret);
void spool_close(struct spool *spool);

/** Add a copy. Return: 0 or a negative errno. */
int spool_add(struct spool *spool, const struct timeout_capture *timeout_capture);

void spool_remove(struct spool *spool, uint64_t id);

/** The capture at @index, oldest first; or NULL. */
const struct timeout_capture *spool_get(const struct spool *spool, uint32_t index);
