/* SPDX-License-Identifier: MIT */
/* What the API server of the cluster that we run in is asked to do about an incident. */
#pragma once

#include "coordinator/http/http.h"
#include "protocol/history.h"

#define KUBERNETES_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount"
#define KUBERNETES_CALLS_MAX (2 * HISTORY_PODS_MAX + 1)

struct kubernetes_settings {
	bool makes_events;
	bool deletes_pods;
	bool cordons_nodes;
};

struct kubernetes_calls {
	struct kubernetes_call {
		const char *what;	     /* for the log, as in "deleting pod team/llm-1" */
		struct http_request request; /* without a token, since that is renewed */
	} items[KUBERNETES_CALLS_MAX];
	uint32_t count;
};

/** Return: 0, or -ENOENT if @settings ask for something, and we are not in a pod with a token. */
int kubernetes_check(const struct kubernetes_settings *settings, struct error *err);

/**
 * The calls for a hang, if @incident is open, or else for its recovery, in their order. Each can
 * be repeated. @capture may be NULL. A failure shows in @arena, which holds all of their text.
 */
void kubernetes_calls_for(const struct kubernetes_settings *settings,
			  const struct history_entry *incident, const struct capture *capture,
			  struct arena *arena, struct kubernetes_calls *ret);

/** Make a call with the pod's token. One that an earlier attempt has done gives status 200. */
int kubernetes_call(const struct http_request *request, struct error *err, struct http_reply *ret);
