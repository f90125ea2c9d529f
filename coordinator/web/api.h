/* SPDX-License-Identifier: MIT */
/* The endpoints behind the page. Scripts depend on them: see docs/reference/web.md. */
#pragma once

#include "coordinator/cli/capture_source.h"
#include "coordinator/web/parameters.h"
#include "coordinator/web/request_process.h"
#include "coordinator/web/snapshots.h"

#define HEALTH_PATH "/healthz" /* the only endpoint that needs no token */

/** Where the answers come from. */
struct api {
	struct capture_source source;
	struct snapshots snapshots;
	int64_t timeout_ns;
	int64_t patience_ns; /* 0 for the default */
	enum backend backend;
	bool omits_job_text;
};

struct endpoint {
	const char *path; /* if it ends in a slash, an ID follows */
	bool is_post;
	const char *parameters[PARAMETERS_MAX + 1]; /* their names, up to a NULL */
	/* Runs in a request process. A failure is in @response->error. */
	int (*answer)(struct api *api, const struct parameters *parameters,
		      struct response *response);
};

/** Return: 0, -ENOENT if nothing is at @path, or -ENOTSUP if it does not take this method. */
int api_find(const char *path, bool is_post, const struct endpoint **ret);
