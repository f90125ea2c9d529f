/* SPDX-License-Identifier: MIT */
/*
 * Taking a job's own text out of a timeout capture.
 *
 * An agent takes such a capture unasked, so it does not know that its coordinator keeps no text.
 */
#pragma once

#include "protocol/alarm.h"

/** Replace its capture files with copies in @arena. One that cannot be copied becomes empty. */
void text_removal_apply(struct timeout_capture *timeout_capture, struct arena *arena);
