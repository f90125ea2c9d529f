/* SPDX-License-Identifier: MIT */
/*
 * Where each release of PyTorch keeps the members of its Flight Recorder, and whether some bytes
 * have that shape.
 *
 * A layout is recognised by shape and not by version, so nightly and vendor builds are read too.
 * Every entry must have the expected ID, well-formed strings and vectors, and a possible time. A
 * release that only swapped two counters would pass; scripts/flight_layout.py would show it.
 */
#pragma once

#include <pthread.h>

#include "node/collectives/stl.h"
#include "protocol/flight.h"

#define LAYOUT_RECORDER_SIZE 320 /* enough for every member that is read */
#define LAYOUT_ENTRY_SIZE_MAX 1024

/** Offsets. An epoch's is 0 in a release that has none. */
struct flight_layout {
	struct {
		uint16_t entries, capacity, next, issued, epoch, statuses, groups;
	} recorder; /* see layout_recorder_offset() */
	uint16_t entry_size;
	struct {
		uint16_t id, epoch, group_id, group_name, collective_sequence, transfer_sequence;
		uint16_t operation_id, name, traceback, issued_ns, timeout_ms;
		uint16_t is_transfer, started, completed, thread, retired;
		uint16_t input_dimensions, input_types, output_dimensions, output_types, sizes;
	} entry;
	struct {
		uint16_t enqueued, started, completed;
	} status;
	struct {
		uint16_t frames;
	} traceback;
};

/* libstdc++ lays a tuple out backwards. These are within a (name, description) pair. */
#define LAYOUT_PAIR_NAME STL_STRING_SIZE
#define LAYOUT_PAIR_DESCRIPTION 0
#define LAYOUT_PAIR_SIZE (2UL * STL_STRING_SIZE)

/* A row of the statuses: an ID and a shared pointer. */
#define LAYOUT_STATUS_PAIR_SIZE 24
#define LAYOUT_STATUS_POINTER (STL_MAP_NODE_VALUE + 8)

/** The counters of a recorder, at one instant. */
struct ring_state {
	struct stl_span entries;
	uint64_t capacity;
	uint64_t next;	 /* the slot that the next entry takes */
	uint64_t issued; /* in this epoch; also the ID of the next entry */
	uint64_t epoch;	 /* how often the job has reset the recorder */
	uint64_t group_count;
	bool enabled;
};

extern const struct flight_layout flight_layouts[]; /* newest first */
extern const size_t flight_layout_count;

/** The table counts from the end of the recorder's mutex, whose size depends on the CPU. */
static inline size_t layout_recorder_offset(uint16_t member)
{
	return sizeof(uint64_t) + sizeof(pthread_mutex_t) + member;
}

/** False unless @recorder has the shape of one. */
bool layout_read_state(const struct flight_layout *layout, struct stl_object *recorder,
		       struct ring_state *ret);

/** The same in any release, for a recorder that is on. One that is off has too plain a shape. */
bool layout_any_fits(struct stl_object *recorder, struct ring_state *ret);

/** As layout_any_fits(), for what lies at @address. May block for ever. */
bool layout_peek(struct target *target, uint64_t address, struct ring_state *ret);

/** A number that changes when an operation of the recorder at @address finishes. May block too. */
uint64_t layout_peek_finishes(struct target *target, uint64_t address);

/** Fill all of @ret but its text. False unless @entry has the shape of one from @epoch. */
bool layout_read_entry(const struct flight_layout *layout, struct stl_object *entry, uint64_t epoch,
		       struct flight_entry *ret);

/** Read an entry's name into @name, and its tensors. Return: 0, -EBADMSG or as target_read(). */
int layout_read_details(const struct flight_layout *layout, struct target *target,
			struct stl_object *entry, char name[FLIGHT_NAME_MAX],
			struct flight_details *ret);
