/* SPDX-License-Identifier: MIT */
/* The two halves of --via kubectl: finding a job's pods, and starting an agent in each. */
#pragma once

#include "coordinator/via/engine.h"
#include "protocol/kubernetes.h"

/** Only @name is set for a pod that the user named and that was not found. */
struct kubectl_pod {
	const char *name;
	const char *namespace_name;
	const char *container; /* the one that runs the job */
	const char *uid;
	struct pod_owner owner;
};

struct kubectl_pods {
	struct kubectl_pod *items;
	uint32_t count;
};

/** kubectl, with the namespace and the user's arguments. */
struct command_line kubectl_line(struct plan *plan);

/** The pods that @plan->hosts names, or else the running pods of @plan->job. @ret starts zeroed. */
int kubectl_find_pods(struct plan *plan, struct kubectl_pods *ret);
