/* SPDX-License-Identifier: MIT */
/* A process and its threads as JSON. No frame is folded away. */
#pragma once

#include "coordinator/report/json.h"

/** @stacks is an object, empty at first, in which threads with one stack share its frames. */
json_t *json_of_process(const struct report *report, const struct process *process, json_t *stacks);
