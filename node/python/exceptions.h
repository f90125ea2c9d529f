/* SPDX-License-Identifier: MIT */
/*
 * The exceptions that may explain where a thread is.
 *
 * Python prints an exception only when it leaves the program. Until then it is in the state of the
 * thread that handles it, or in a task or future that nobody has asked for its result.
 *
 * Tasks are sought in the event loop and in the variables of the user's calls. Futures are sought
 * in those variables, in the lists, sets and dicts there, and in the attributes of `self`.
 */
#pragma once

#include "node/evidence/evidence.h"
#include "node/python/held.h"

#define TRACEBACK_FRAMES_MAX 256 /* the innermost are kept */
#define EXCEPTION_CHAIN_MAX 8	 /* of causes, in search of the first */

/** What they are added to. */
struct exception_reader {
	const struct evidence_context *context;
	struct python_reader *python;
	struct activity *activity;
};

/** Add the one that the thread state @state handles, in `except`, `finally` or `with`. */
void python_read_handled(const struct exception_reader *reader, uint64_t state);

/** Add the one that has ended the program, or else an interactive command. */
void python_read_uncaught(const struct exception_reader *reader);

/** Add that of @object, if it has failed unnoticed. Return: false if it is no task or future. */
bool python_read_failure(const struct exception_reader *reader, uint64_t object);

/** The same for each of the user's @held objects, and for what those hold in turn. */
void python_read_failures(const struct exception_reader *reader, struct held_objects held);
