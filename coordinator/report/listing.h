/* SPDX-License-Identifier: MIT */
/* What `jobs`, `nodes` and `doctor` print. */
#pragma once

#include "protocol/query.h"

/** Write the answer to a query of @kind to standard output. Return: 0 or -ENOMEM. */
int listing_print(const struct listing *listing, enum query_kind kind, bool as_json,
		  struct error *err);
