/* SPDX-License-Identifier: MIT */
/* What `jobs`, `nodes` and `doctor` print. */
#pragma once

#include <jansson.h>

#include "protocol/query.h"

/** A new reference, or NULL if memory ran out. */
json_t *json_of_listing(struct arena *arena, const struct listing *listing, enum query_kind kind);

/** Write the answer to a query of @kind to standard output. Return: 0 or -ENOMEM. */
int listing_print(const struct listing *listing, enum query_kind kind, bool as_json,
		  struct error *err);
