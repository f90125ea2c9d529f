/* SPDX-License-Identifier: MIT */
/*
 * A process that is being read: its /proc folder, its memory and its thread IDs.
 *
 * Nothing here pauses, signals or writes to the process. A target belongs to one thread.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "node/process/mappings.h"

#define TARGET_READ_MAX (64 << 20)

/** Read the public fields freely; only this module changes them. */
struct target {
	uint32_t pid;
	uint32_t uid; /* the real IDs, as the agent sees them */
	uint32_t gid;
	uint64_t start_ticks; /* field 22 of /proc/PID/stat */
	int proc_fd;	      /* for procfs.h */
	bool in_pid_namespace;

	/* private */
	uint32_t live_tid; /* memory is reached through a thread, and the first may exit early */
	int live_fd;
	struct mappings mappings;
	struct tid_pair *tids;
	size_t tid_count;
};

/**
 * Open the process @pid that started at @start_ticks, or whichever has that ID if it is 0.
 *
 * Never blocks, and needs no right to read the process's memory.
 * Return: 0, or -ESRCH if it has exited or its ID was reused.
 */
int target_create(uint32_t pid, uint64_t start_ticks, struct error *err, struct target **ret);
void target_destroy(struct target *target);
DEFINE_CLEANUP(struct target, target_destroy)

/**
 * Copy exactly @size bytes, at most TARGET_READ_MAX, from @address. May block for ever.
 *
 * Mapped data files are refused once the mappings have been listed: a stray pointer must not lead
 * into a dead mount.
 * Return: 0, -EFAULT, -ESRCH, -EPERM or -E2BIG.
 */
int target_read(struct target *target, uint64_t address, size_t size, void *ret);

/** As target_read(), but stop at the first unreadable page. Return: the size, or an errno. */
ssize_t target_read_some(struct target *target, uint64_t address, size_t size, void *ret);

static inline int target_read_u64(struct target *target, uint64_t address, uint64_t *ret)
{
	return target_read(target, address, sizeof(*ret), ret);
}

/** Copy a C string, cut to fit @size bytes with its terminator. Return: as target_read(). */
int target_read_string(struct target *target, uint64_t address, size_t size, char *ret);

/**
 * The mappings as last listed; the first call lists them, which may block for ever.
 *
 * The result, and pointers into it, last until target_refresh_mappings().
 * Return: 0, -ESRCH, -EPERM or another negative errno.
 */
int target_mappings(struct target *target, const struct mappings **ret);

/** List the mappings again. It costs a millisecond or two for a PyTorch rank. */
int target_refresh_mappings(struct target *target);

/** True if the file mapping @mapping is still in place. Far cheaper than listing them again. */
bool target_still_maps(const struct target *target, const struct mapping *mapping);

/**
 * Open the file behind @mapping for reading, even if it has since been deleted or replaced, or
 * lies in a container. May block for ever.
 *
 * Return: a descriptor, -ESTALE if only another file has that path now, or a negative errno.
 */
int target_open_mapping(const struct target *target, const struct mapping *mapping);

/** Open the regular file @path as the process would: below its root, with its user's rights. */
int target_open_path(const struct target *target, const char *path);

/** The ID that the thread @tid has in the process's own PID namespace, or 0 if it has gone. */
uint32_t target_inner_tid(struct target *target, uint32_t tid);

/** The reverse, for IDs found in the process's memory. 0 if none of its threads has @inner_tid. */
uint32_t target_outer_tid(struct target *target, uint32_t inner_tid);
