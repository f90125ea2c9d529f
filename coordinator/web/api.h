/* SPDX-License-Identifier: MIT */
/* The endpoints behind the page. docs/web.md describes them, and scripts depend on them. */
#pragma once

#include "coordinator/cli/stored.h"
#include "coordinator/web/chore.h"
#include "coordinator/web/snapshots.h"

#define API_DURATION_MAX_NS (60 * NS_PER_S)

/** Where the answers come from. */
struct api {
	struct shelf shelf;
	struct snapshots snapshots;
	int64_t timeout_ns;
	enum backend backend;
};

/** A request's parameters. Each endpoint takes some of them, and the others are zero. */
struct parameters {
	const char *tail; /* what follows the endpoint's path */
	const char *job;
	const char *host;
	const char *format;
	int64_t duration_ns;
	uint32_t pid;
	uint32_t limit;
	uint32_t rank;
	bool has_rank;
	bool tree;
	bool all_frames;
	bool incidents;
};

struct endpoint {
	const char *path; /* if it ends in a slash, an ID follows */
	bool is_post;
	const char *parameters; /* their names, with a space before and after each */
	/* Runs in a chore. A failure is in @product->error. */
	int (*answer)(struct api *api, const struct parameters *parameters,
		      struct product *product);
};

/** Return: 0, -ENOENT if nothing is at @path, or -ENOTSUP if it does not take this method. */
int api_find(const char *path, bool is_post, const struct endpoint **ret);

/** Store one parameter, whose @value must outlive @parameters. Return: 0 or -EINVAL. */
int api_parse(const struct endpoint *endpoint, const char *name, const char *value,
	      struct error *err, struct parameters *parameters);
