/* SPDX-License-Identifier: MIT */
/* The step that a framework has got to, by the STEP rows of protocol/libraries/. */
#pragma once

#include "node/python/held.h"

/** Add STEP_VARIABLE to @activity's variables, in @arena, if one of the @held objects has it. */
void python_read_step(struct python_reader *reader, struct held_objects held, struct arena *arena,
		      struct activity *activity);
