/* SPDX-License-Identifier: MIT */
/* The parameters in a request's query. */
#pragma once

#include "coordinator/report/options.h"

#define PARAMETERS_MAX 6 /* of one endpoint */

/** Each endpoint takes some of them. Text that was not given is NULL. */
struct parameters {
	const char *tail; /* what follows the endpoint's path */
	const char *job;
	const char *host;
	struct report_options report;
	int64_t duration_ns;
	uint32_t pid;
	uint32_t limit;
	bool incidents;
};

/** Set the defaults. */
void parameters_init(struct parameters *parameters);

/**
 * Store one parameter, if it is among @known, which ends in NULL. @value must outlive @parameters.
 *
 * Return: 0 or -EINVAL.
 */
int parameters_set(struct parameters *parameters, const char *const *known, const char *name,
		   const char *value, struct error *err);
