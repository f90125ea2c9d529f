/* SPDX-License-Identifier: MIT */
/*
 * Finding Python objects by name, from a module or from a call's local variables.
 *
 * A path is names with dots between them. Each is an attribute, or a key if the object is a dict.
 * What is not there, or cannot be read, comes back as 0 or false, and may be passed on.
 */
#pragma once

#include "node/python/calls.h"

#define TYPE_BASES_MAX 8
/* A set has up to eight times as many as it has had members. The report tells of a larger one. */
#define SET_SLOTS_MAX 65536
#define INTERPRETERS_MAX 256
#define THREAD_STATES_MAX (2 * SAMPLE_THREADS_MAX)

/** Addresses of objects, in the reader's arena. */
struct python_objects {
	uint64_t *items;
	uint32_t count;
	bool is_cut;
};

/** The module @name, if the main interpreter has imported it. */
uint64_t python_module(struct python_reader *reader, const char *name);

uint64_t python_follow(struct python_reader *reader, uint64_t object, const char *path);

/** As python_follow(), where the first name is a local variable of @call. */
uint64_t python_follow_local(struct python_reader *reader, const struct python_call *call,
			     const char *path);

/** The local variable number @slot of @call. */
uint64_t python_local_at(struct python_reader *reader, const struct python_call *call,
			 uint64_t slot);

/** The short C string at @address, or "". */
const char *python_c_string(struct python_reader *reader, uint64_t address);

/** The name of @object's class, or "". A class written in C may have its module before it. */
const char *python_type_name(struct python_reader *reader, uint64_t object);

/** True if @object's class, or one that it derives its layout from, has that @name. */
bool python_is_instance(struct python_reader *reader, uint64_t object, const char *name);

/** Up to @most members of a list or a set. Any other object has none. */
struct python_objects python_members(struct python_reader *reader, uint64_t object, uint32_t most);

/** True if @object is an int from 0 to @most. */
bool python_count(struct python_reader *reader, uint64_t object, uint32_t most, uint32_t *ret);

/** The number of items in a dict. */
uint64_t python_dict_size(struct python_reader *reader, uint64_t dict);

/** True if @call is one of @function, in a file whose path ends with @file. */
bool python_call_is(const struct python_call *call, const char *file, const char *function);

uint64_t python_innermost_frame(struct python_reader *reader, uint64_t thread_state);

/**
 * Call @visit with each call of each thread of the main interpreter, or of @only_main, the
 * innermost first. They have no lines. The threads are not paused, so this suits calls that last.
 */
void python_visit_calls(struct python_reader *reader, bool only_main,
			void (*visit)(void *context, const struct python_call *call),
			void *context);
