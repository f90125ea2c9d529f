/* SPDX-License-Identifier: MIT */
/*
 * The pod that a process is in.
 *
 * The node's own records say so, and a job cannot change them: the process's cgroup has the ID of
 * its container, the kubelet's link to that container's log has the names, and the runtime has the
 * pod's labels. An agent that runs inside a pod is told by kubectl. Where neither says, the job's
 * own word is taken.
 *
 * The job's own word is its POD_NAME or HOSTNAME. Such a pod gets no Event, and is never deleted.
 */
#pragma once

#include "node/discover/variables.h"
#include "node/process/container.h"
#include "protocol/kubernetes.h"

/* Where --via kubectl has started us: NAMESPACE/POD/CONTAINER/UID/OWNER'S KIND/OWNER. */
#define POD_VARIABLE "HANGDX_AGENT_POD"
#define POD_CONTAINERS_MAX 4096 /* the rest are named by their variables */
#define POD_OWNERS_MAX 256
#define POD_OWNER_SIZE 64 /* a label's value */

/** Each text is "" if it is not known. */
struct pod {
	const char *name;
	const char *namespace_name;
	const char *container;
	const char *uid; /* the job's own word gives none */
	struct pod_owner owner;
};

/** The owners of the pods that were seen last, so that the runtime is asked once. Starts zeroed. */
struct pod_owners {
	struct known_owner {
		uint64_t pod;	  /* a hash of its UID */
		int64_t retry_ns; /* when to ask again, if the runtime did not answer; or 0 */
		const char *kind;
		char name[POD_OWNER_SIZE];
	} items[POD_OWNERS_MAX];
	uint32_t next;
};

/** The node's containers at one moment. Starts zeroed. */
struct pod_list {
	struct pod_container {
		char id[CONTAINER_ID_LENGTH + 1];
		struct pod pod;
	} * items;
	uint32_t count;
	bool is_read;
};

/** The pod of @pid by the node's records, or NULL. It lives in @arena, and has no owner yet. */
struct pod *pods_find(struct pod_list *list, uint32_t pid, struct arena *arena);

/** Give @pod its owner, unless it has one or none is known. May block for a second or two. */
void pods_find_owner(struct pod_owners *owners, struct pod *pod, struct arena *arena);

/** The pod that the process with the folder @proc_fd says it is in, or NULL. May block for ever. */
struct pod *pods_find_from_inside(int proc_fd, const struct variables *variables,
				  struct arena *arena);
