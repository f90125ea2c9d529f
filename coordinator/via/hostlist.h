/* SPDX-License-Identifier: MIT */
/*
 * Lists of hosts, as Slurm, pdsh, MPI, DeepSpeed and Ansible write them.
 *
 * A name that gets into a list is safe as an argument and in a shell: see hostlist_is_name().
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"

#define HOSTLIST_HOSTS_MAX 65536
#define HOSTLIST_NAME_MAX 255 /* a longer name is refused */

/** Starts zeroed. In the order given, and without repeats. */
struct hostlist {
	const char **names;
	uint32_t count;
};

/** Add the hosts of @text, such as "gpu[001-064,070],login1 admin@10.0.0.7". */
int hostlist_add_text(struct hostlist *list, const char *text, struct arena *arena,
		      struct error *err);

/** Add the hosts of the file at @path. Having none is an error. */
int hostlist_add_file(struct hostlist *list, const char *path, struct arena *arena,
		      struct error *err);

/** True if @name is letters, digits and ".-_", starting with no punctuation; or an IPv6 address. */
bool hostlist_is_name(const char *name);
