/* SPDX-License-Identifier: MIT */
/*
 * One rank under watch: its count of collectives, its main thread's CPU time and position, and its
 * probes. A reading takes a few small reads, any of which may block for ever.
 */
#pragma once

#include "node/collectives/locate.h"
#include "node/watch/pause_tracker.h"
#include "node/watch/stack_position.h"
#include "node/watch/timeout_probes.h"

/** What all rank monitors share. */
struct rank_monitor_tools {
	struct module_cache *modules;
	struct stack_position_reader *positions;
	struct timeout_probes *probes; /* NULL where there are no probes */
};

struct rank_monitor {
	struct target *target;
	struct pause_tracker main_thread;
	bool is_mpi; /* it has loaded MPI, and not PyTorch */
	bool has_counter;
	bool is_stopped; /* by a signal, since the reading before */
	bool has_moved;	 /* the counter, since the reading before */
	bool has_torch;
	bool needs_log;	 /* it uses PyTorch, and probes do not cover that */
	bool is_blocked; /* its memory must not be read; set by the owner */

	/* private */
	uint32_t age_s;
	uint32_t torch_sightings;
	uint64_t issued;
	uint64_t finishes; /* 0 while it issues operations */
	uint64_t main_cpu_ns;
	struct stack_position position;
	struct locator locator;
	struct recorder_places places;
	struct timeout_probe_set probes;
};

/** Return: 0, -ENOMEM or -ESRCH. */
int rank_monitor_init(struct rank_monitor *monitor, uint32_t pid, uint64_t start_ticks);
void rank_monitor_deinit(struct rank_monitor *monitor, const struct rank_monitor_tools *tools);

/** Take the next reading, a second after the last. Return: false if the process has gone. */
bool rank_monitor_read(struct rank_monitor *monitor, const struct rank_monitor_tools *tools);

/**
 * After rank_monitor_read(): true if the main thread has got to another position. This costs far
 * more.
 */
bool rank_monitor_read_position(struct rank_monitor *monitor,
				const struct rank_monitor_tools *tools);
