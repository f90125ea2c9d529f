/* SPDX-License-Identifier: MIT */
/* The open descriptors of processes, from /proc. Nothing here touches the files behind them. */
#pragma once

#include <limits.h>

#include "node/evidence/evidence.h"

#define DESCRIPTORS_MAX 65536 /* looked at in one process; the rest are left out */

struct descriptor {
	uint32_t pid;
	int proc_fd;
	int number;
	char link[PATH_MAX]; /* a path, "pipe:[7]", "socket:[7]" and so on */
};

/** Read what the descriptor that the other members name leads to. False if there is none. */
bool descriptor_read_link(struct descriptor *descriptor);

/** The same for descriptor @number of @target, where AT_FDCWD is its working folder. */
bool descriptor_read(const struct target *target, int number, struct descriptor *ret);

/** True if @descriptor is like "@type:[7]", and then @ret is the 7. */
bool descriptor_inode(const struct descriptor *descriptor, const char *type, uint64_t *ret);

/** The type and inode of the file, as the kernel remembers them. Lustre may still block. */
bool descriptor_stat(const struct descriptor *descriptor, mode_t *ret_mode, uint64_t *ret_inode);

/** Read the start of its `fdinfo`. */
bool descriptor_info(const struct descriptor *descriptor, char *text, size_t size);

/** S_IRUSR and S_IWUSR, for how it was opened. */
mode_t descriptor_access(const struct descriptor *descriptor);

/** Call @visit for each descriptor of the process @pid. Return: false as soon as it does. */
bool descriptors_visit_process(uint32_t pid,
			       bool (*visit)(void *data, const struct descriptor *descriptor),
			       void *data);

/** The same for the target and the rest of its job. */
void descriptors_visit(const struct evidence_context *context,
		       bool (*visit)(void *data, const struct descriptor *descriptor), void *data);
