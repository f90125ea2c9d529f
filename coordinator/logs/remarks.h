/* SPDX-License-Identifier: MIT */
/* The lines that no rule can use, mostly for want of a rank, and that a reader should see. */
#pragma once

#include "coordinator/logs/logged_ranks.h"

/** Give @capture the most telling ones, with their secrets masked. */
void remarks_fill(const struct logged_ranks *ranks, struct capture *capture);

/** The last remark of @kind, or NULL. */
const struct log_event *remarks_find(const struct logged_ranks *ranks, enum remark_kind kind);
