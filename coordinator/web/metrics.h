/* SPDX-License-Identifier: MIT */
/* The cluster in Prometheus's text format. */
#pragma once

#include "protocol/query.h"

#define METRICS_MEDIA_TYPE "text/plain; version=0.0.4; charset=utf-8"

/** Return: the text, which the caller frees; or NULL. */
char *metrics_make(const struct listing *nodes, const struct listing *jobs,
		   const struct history_list *incidents);
