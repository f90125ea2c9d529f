/* SPDX-License-Identifier: MIT */
/* From a capture to a verdict. It does no I/O and reads no clock, so it is the same anywhere. */
#pragma once

#include "coordinator/analysis/verdict.h"

/**
 * Judge @capture, which may still be growing.
 *
 * The verdict points into @capture: destroy it before the capture changes or is destroyed.
 * Return: 0 or -ENOMEM.
 */
int analysis_judge(const struct capture *capture, struct verdict **ret);
