/* SPDX-License-Identifier: MIT */
/* What one process's GPU has yet to finish, if `hangdx run` started it. */
#pragma once

#include "coordinator/report/json.h"

void progress_text_write(const struct report *report, const struct sample *sample);

/** JSON's null for any other process. */
json_t *progress_json_of_sample(const struct capture *capture, const struct sample *sample);
