// SPDX-License-Identifier: MIT
#include "node/watch/job_monitor.h"

#include "base/array.h"
#include "base/clock.h"

#define JOB_BYTES_MAX (1 << 20)
#define START_UP_S 20	  /* a job that has no counter yet is left alone for so long */
#define RETAKE_FIRST_S 16 /* of quiet, after which the local capture is taken again */
#define RETAKE_INTERVAL_S 120

static void raise_alarm(const struct job_monitor *monitor, enum alarm_kind kind,
			enum history_trigger trigger, enum watchdog_death death)
{
	monitor->tools->raise(
		monitor->tools->context,
		&(struct alarm){ monitor->job, clock_wall_ns(), kind, trigger, death });
}

static void tell(const struct job_monitor *monitor, enum alarm_kind kind)
{
	raise_alarm(monitor, kind, TRIGGER_STALL, DEATH_NONE);
}

static void announce(const struct job_monitor *monitor, uint32_t pid)
{
	monitor->tools->discover.announce(monitor->tools->discover.context, pid);
}

int job_monitor_create(const struct job_monitor_tools *tools, const struct job *job,
		       struct job_monitor **ret)
{
	_cleanup_(freep) struct job_monitor *monitor = calloc(1, sizeof(*monitor));

	if (!monitor)
		return -ENOMEM;
	monitor->tools = tools;
	monitor->arena = ARENA_INIT(JOB_BYTES_MAX);
	if (codec_copy(&job_codec, job, &monitor->arena, &monitor->job)) {
		arena_deinit(&monitor->arena);
		return -ENOMEM;
	}
	tell(monitor, ALARM_SEEN);
	*ret = take_ptr(monitor);
	return 0;
}

static void drop_rank(struct job_monitor *monitor, struct watched_rank *rank)
{
	struct log_tail *errors = rank->errors;

	rank_monitor_deinit(&rank->rank_monitor, &monitor->tools->rank_monitor);
	*rank = monitor->ranks[--monitor->rank_count];
	/* The others may have been leaving that file to it. */
	for_each_item(other, monitor->ranks, monitor->rank_count) {
		if (errors && !other->errors && other->has_sought_errors)
			other->errors = take_ptr(errors);
	}
	log_tail_destroy(errors);
}

void job_monitor_destroy(struct job_monitor *monitor)
{
	tell(monitor, ALARM_ENDED);
	while (monitor->rank_count)
		drop_rank(monitor, monitor->ranks);
	arena_deinit(&monitor->arena);
	free(monitor->ranks);
	free(monitor);
}

bool job_monitor_has_stalled(const struct job_monitor *monitor)
{
	return monitor->is_stalled ||
	       (monitor->is_at_one_position && monitor->positions.moves == PAUSE_MOVES_MIN);
}

bool job_monitor_has_pid(const struct job_monitor *monitor, uint32_t pid)
{
	for_each_item(rank, monitor->ranks, monitor->rank_count) {
		if (rank->rank_monitor.target->pid == pid)
			return true;
	}
	return false;
}

bool job_monitor_tools_pass_over(const struct job_monitor_tools *tools, uint32_t pid)
{
	for_each_item(blocked, tools->discover.passed_over, tools->discover.passed_over_count) {
		if (*blocked == pid)
			return true;
	}
	return false;
}

static bool is_past_start_up(const struct process *process)
{
	return clock_read_ns(CLOCK_BOOTTIME) / NS_PER_S >=
	       (int64_t)(process->start_ticks / sysconf(_SC_CLK_TCK)) + START_UP_S;
}

void job_monitor_add_ranks(struct job_monitor *monitor, const struct selection *selection)
{
	for_each_item(process, selection->processes, selection->process_count) {
		struct watched_rank rank = { 0 };

		if (process->role != PROCESS_RANK || job_monitor_has_pid(monitor, process->pid) ||
		    array_reserve(monitor->ranks, monitor->rank_capacity,
				  monitor->rank_count + 1) ||
		    rank_monitor_init(&rank.rank_monitor, process->pid, process->start_ticks))
			continue;
		rank.rank_monitor.is_blocked =
			job_monitor_tools_pass_over(monitor->tools, process->pid);
		if (!monitor->rank_count && is_past_start_up(process))
			monitor->age_s = START_UP_S - 1;
		monitor->ranks[monitor->rank_count++] = rank;
	}
}

void job_monitor_time_out(struct job_monitor *monitor, enum history_trigger trigger,
			  enum watchdog_death death)
{
	int64_t now_ns = clock_monotonic_ns();

	if (monitor->timed_out_ns && now_ns - monitor->timed_out_ns < TIMEOUT_ECHO_NS)
		return;
	monitor->timed_out_ns = now_ns;
	raise_alarm(monitor, ALARM_TIMEOUT, trigger, death);
}

bool job_monitor_writes_to(const struct job_monitor *monitor, const struct log_tail *log)
{
	bool found = false;

	for_each_item(rank, monitor->ranks, monitor->rank_count) {
		struct log_tail *errors = NULL;

		if (!found && !rank->rank_monitor.is_blocked &&
		    !log_tail_create_of_errors(rank->rank_monitor.target, &errors))
			found = log_tail_is_same(errors, log);
		log_tail_destroy(errors);
	}
	return found;
}

static void seek_errors(struct job_monitor *monitor, struct watched_rank *rank)
{
	rank->has_sought_errors = true;
	log_tail_create_of_errors(rank->rank_monitor.target, &rank->errors);
	for_each_item(other, monitor->ranks, monitor->rank_count) {
		if (rank->errors && other != rank && other->errors &&
		    log_tail_is_same(other->errors, rank->errors))
			log_tail_destroy(take_ptr(rank->errors));
	}
}

/*
 * Where probes see the timeouts, the log is read only for the watchdog's other deaths. If it then
 * lies on a dead mount, the log is given up and not the rank, which would lose its probes.
 */
static void read_errors(struct job_monitor *monitor, struct watched_rank *rank)
{
	monitor->needs_log |= rank->rank_monitor.needs_log;
	if (!monitor->needs_log && job_monitor_tools_pass_over(monitor->tools, HOST_MONITOR_LOGS))
		return;
	if (!monitor->needs_log)
		announce(monitor, HOST_MONITOR_LOGS);
	if (rank->rank_monitor.has_torch && !rank->has_sought_errors)
		seek_errors(monitor, rank);

	struct log_news news = rank->errors ? log_tail_read(rank->errors) : (struct log_news){ 0 };

	if (news.death || (news.has_timeout && monitor->needs_log))
		job_monitor_time_out(monitor, TRIGGER_LOG, news.death);
}

static void read_ranks(struct job_monitor *monitor)
{
	for (uint32_t i = monitor->rank_count; i-- > 0;) {
		struct watched_rank *rank = &monitor->ranks[i];

		announce(monitor, rank->rank_monitor.target->pid);

		bool is_alive =
			rank_monitor_read(&rank->rank_monitor, &monitor->tools->rank_monitor);

		/* After the rank, so that it has the last lines of a rank that has exited. */
		read_errors(monitor, rank);
		if (!is_alive)
			drop_rank(monitor, rank);
	}
	announce(monitor, 0);
}

/* Each way of stalling has its own edge, since a main thread may be idle for a job's whole life. */
static void note_stall(struct job_monitor *monitor, bool *state, bool is_stalled)
{
	if (is_stalled != *state)
		tell(monitor, is_stalled ? ALARM_STALL : ALARM_MOVED);
	*state = is_stalled;
}

static void note_pause(struct job_monitor *monitor, bool is_paused)
{
	uint32_t paused_s = monitor->paused_s;

	monitor->paused_s = is_paused ? paused_s + 1 : 0;
	if (!is_paused && paused_s)
		tell(monitor, ALARM_PAUSE_ENDED);
	if (is_paused && (paused_s == RETAKE_FIRST_S || paused_s % RETAKE_INTERVAL_S == 0))
		tell(monitor, ALARM_PAUSE_BEGAN);
}

/* One rank stands for the host's others, since a stall soon holds them all up. */
static void note_position(struct job_monitor *monitor)
{
	struct rank_monitor *rank_monitor = &monitor->ranks->rank_monitor;

	/* PyTorch's start-up is long, and ends with a counter. */
	if (!rank_monitor->is_mpi && monitor->age_s < START_UP_S) {
		monitor->positions = (struct pause_tracker){ 0 };
		return;
	}
	announce(monitor, rank_monitor->target->pid);
	pause_tracker_note(&monitor->positions,
			   rank_monitor_read_position(rank_monitor, &monitor->tools->rank_monitor));
	announce(monitor, 0);
}

void job_monitor_check(struct job_monitor *monitor)
{
	bool has_counter = false, has_moved = false, has_idle_rank = false,
	     has_stopped_rank = false;

	read_ranks(monitor);
	if (!monitor->rank_count)
		return;
	for_each_item(rank, monitor->ranks, monitor->rank_count) {
		const struct rank_monitor *rank_monitor = &rank->rank_monitor;

		has_counter |= rank_monitor->has_counter;
		has_moved |= rank_monitor->has_moved;
		has_stopped_rank |= rank_monitor->is_stopped;
		/* Another thread's heartbeats keep the counter moving when training has stopped. */
		has_idle_rank |= rank_monitor->main_thread.moves == PAUSE_MOVES_MIN &&
				 pause_tracker_is_stalled(&rank_monitor->main_thread);
	}
	/* A first capture loads the job's symbols, for which a timeout leaves no time. */
	if (has_moved && !monitor->counter_pauses.moves && !monitor->paused_s) {
		tell(monitor, ALARM_PAUSE_BEGAN);
		tell(monitor, ALARM_PAUSE_ENDED);
	}
	if (has_counter)
		pause_tracker_note(&monitor->counter_pauses, has_moved);
	else
		note_position(monitor);

	bool is_at_one_position = !has_counter && pause_tracker_is_stalled(&monitor->positions);

	note_pause(monitor, pause_tracker_is_paused(&monitor->counter_pauses) || has_idle_rank ||
				    is_at_one_position);
	note_stall(monitor, &monitor->is_at_one_position, is_at_one_position);
	note_stall(monitor, &monitor->is_stalled,
		   pause_tracker_is_stalled(&monitor->counter_pauses));
	note_stall(monitor, &monitor->has_idle_rank, has_idle_rank);
	note_stall(monitor, &monitor->has_stopped_rank, has_stopped_rank);
	monitor->age_s++;
}
