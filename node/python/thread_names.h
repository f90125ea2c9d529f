/* SPDX-License-Identifier: MIT */
/* The names that the `threading` module has for threads. */
#pragma once

#include "node/python/interpreter.h"

/** Set `python_name` in @sample's threads, with text in @arena. @threads has one for each. */
void python_name_threads(struct python_reader *reader, const struct python_thread *threads,
			 struct sample *sample, struct arena *arena);
