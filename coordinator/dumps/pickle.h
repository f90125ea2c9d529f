/* SPDX-License-Identifier: MIT */
/*
 * Python's pickle format, protocols 2 to 5, as plain data only.
 *
 * The instructions that name a class, call something or build an object are not implemented, so a
 * pickle that has one is refused. Time and memory are linear in the size of the input.
 */
#pragma once

#include "coordinator/dumps/value.h"

/** True if @bytes start as a pickle of a supported protocol does. */
bool pickle_has_magic(const char *bytes, size_t size);

/** Parse into @arena. Text points into @bytes. Return: 0, -EBADMSG or -ENOMEM. */
int pickle_parse(const char *bytes, size_t size, struct arena *arena, struct error *err,
		 struct value **ret);
