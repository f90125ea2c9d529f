// SPDX-License-Identifier: MIT
#include "node/watch/host_monitor.h"

#include <malloc.h>
#include <poll.h>
#include <sys/param.h>
#include <utlist.h>

#include "base/clock.h"
#include "node/process/procfs.h"
#include "node/watch/job_monitor.h"

#define JOB_MONITORS_MAX 256
#define SCAN_BYTES_MAX (256 << 20)
#define SCAN_INTERVAL_MAX_S 60
#define SCAN_DELAY_MAX_S 10
/* Where processes come and go, one part in so many of a core goes to finding jobs. */
#define SCAN_SHARE 500
#define SCAN_SHARE_IDLE 100 /* while there is no job that it would be taken from */
#define HIT_REST_MS 20
#define REMOVAL_MAX_NS (300 * NS_PER_MS) /* in each second */

struct host_monitor {
	const struct watch_order *order;
	struct job_monitor_tools tools;
	struct stack_position_reader positions;
	struct job_monitor *job_monitors;
	struct log_tail *logs[WATCH_LOGS_MAX];

	uint64_t processes; /* a hash of the host's PIDs at the last scan */
	uint32_t since_scan_s;
	uint32_t scan_interval_s; /* doubles while they stay the same */
	int64_t scan_cpu_ns;
};

static struct job_monitor *find_job_monitor(const struct host_monitor *monitor,
					    const struct job *job)
{
	struct job_monitor *job_monitor = monitor->job_monitors;

	while (job_monitor && !job_is_same(&job_monitor->job, job))
		job_monitor = job_monitor->next;
	return job_monitor;
}

/* Only someone who has asked for that very job needs to know. */
static void tell_unwatched(const struct host_monitor *monitor, const struct job *job)
{
	const struct selector *selector = &monitor->order->selector;

	if (selector->kind != SELECT_JOB || *selector->job)
		monitor->tools.raise(monitor->tools.context,
				     &(struct alarm){ .job = *job,
						      .time_ns = clock_wall_ns(),
						      .kind = ALARM_UNWATCHED });
}

static void add_ranks(struct host_monitor *monitor, const struct discover_options *options,
		      const struct selector *selector, struct arena *arena)
{
	struct selection selection;
	struct job_monitor *job_monitor;
	uint32_t count;

	if (discover_select(options, selector, arena, NULL, &selection) ||
	    !selection.process_count || selection.processes->role != PROCESS_RANK)
		return;
	if (selection.job.is_unwatched) {
		tell_unwatched(monitor, &selection.job);
		return;
	}
	LL_COUNT(monitor->job_monitors, job_monitor, count);
	job_monitor = find_job_monitor(monitor, &selection.job);
	if (!job_monitor && count < JOB_MONITORS_MAX &&
	    !job_monitor_create(&monitor->tools, &selection.job, &job_monitor))
		LL_PREPEND(monitor->job_monitors, job_monitor);
	if (job_monitor)
		job_monitor_add_ranks(job_monitor, &selection);
}

static void scan(struct host_monitor *monitor)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(SCAN_BYTES_MAX);
	struct discover_options options = monitor->tools.discover;
	const struct watch_order *order = monitor->order;
	uint32_t pid = order->selector.kind == SELECT_LAUNCHER ? order->selector.pid : 0;
	struct found_job *jobs;
	uint32_t count;

	if (order->selector.kind != SELECT_JOB && !pid) {
		add_ranks(monitor, &options, &order->selector, &arena);
		return;
	}
	if (discover_jobs(&options, pid, &arena, NULL, &jobs, &count))
		return;
	for_each_item(found, jobs, count) {
		const struct job_monitor *job_monitor = find_job_monitor(monitor, &found->job);

		options.uid = found->job.uid;
		if (!found->job.is_forming &&
		    (pid || !*order->selector.job ||
		     job_answers_to(&found->job, order->selector.job)) &&
		    (!job_monitor || job_monitor->rank_count < rankset_size(&found->ranks)))
			add_ranks(monitor, &options, &(struct selector){ .job = found->job.name },
				  &arena);
	}
}

/* A process can become a rank long after it has started, so a quiet host is still scanned. */
static void scan_if_due(struct host_monitor *monitor)
{
	int64_t rest_ns =
		monitor->scan_cpu_ns * (monitor->job_monitors ? SCAN_SHARE : SCAN_SHARE_IDLE);

	/* Even to list the processes takes a time that grows with the host's threads. */
	if (++monitor->since_scan_s % MIN(rest_ns / NS_PER_S ?: 1, SCAN_DELAY_MAX_S))
		return;

	uint64_t processes = procfs_hash_processes();
	bool has_changed = processes != monitor->processes;
	int64_t cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);

	if (!has_changed && monitor->since_scan_s < monitor->scan_interval_s)
		return;
	scan(monitor);
	malloc_trim(0);
	monitor->scan_cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns;
	monitor->processes = processes;
	monitor->since_scan_s = 0;
	monitor->scan_interval_s =
		has_changed ? 1 : MIN(2 * monitor->scan_interval_s, SCAN_INTERVAL_MAX_S);
}

/* A log belongs to the jobs that write to it; else to the only job; else to the stalled ones. */
static void attribute_log(struct host_monitor *monitor, const struct log_tail *log,
			  struct log_news news)
{
	bool has_writer = false;

	if (!news.has_timeout && !news.death)
		return;
	for (struct job_monitor *job_monitor = monitor->job_monitors; job_monitor;
	     job_monitor = job_monitor->next) {
		if (!job_monitor_writes_to(job_monitor, log))
			continue;
		has_writer = true;
		job_monitor_time_out(job_monitor, TRIGGER_LOG, news.death);
	}
	for (struct job_monitor *job_monitor = monitor->job_monitors; job_monitor && !has_writer;
	     job_monitor = job_monitor->next) {
		if (!monitor->job_monitors->next || job_monitor_has_stalled(job_monitor))
			job_monitor_time_out(job_monitor, TRIGGER_LOG, news.death);
	}
}

static void read_logs(struct host_monitor *monitor)
{
	const struct discover_options *options = &monitor->tools.discover;

	if (job_monitor_tools_pass_over(&monitor->tools, HOST_MONITOR_LOGS))
		return;
	options->announce(options->context, HOST_MONITOR_LOGS);
	for (uint32_t i = 0; i < monitor->order->log_count; i++) {
		if (!monitor->logs[i])
			log_tail_create(monitor->order->logs[i].path, &monitor->logs[i]);
		else
			attribute_log(monitor, monitor->logs[i], log_tail_read(monitor->logs[i]));
	}
	options->announce(options->context, 0);
}

static void on_hit(void *context, uint32_t pid, enum watchdog_death death)
{
	for (struct job_monitor *job_monitor = ((struct host_monitor *)context)->job_monitors;
	     job_monitor; job_monitor = job_monitor->next) {
		if (job_monitor_has_pid(job_monitor, pid))
			job_monitor_time_out(job_monitor, TRIGGER_PROBE, death);
	}
}

static void make_rounds(struct host_monitor *monitor)
{
	module_cache_trim(monitor->tools.rank_monitor.modules);
	scan_if_due(monitor);
	if (monitor->tools.rank_monitor.probes)
		timeout_probes_collect(monitor->tools.rank_monitor.probes);
	read_logs(monitor);
	for (struct job_monitor **link = &monitor->job_monitors, *job_monitor;
	     (job_monitor = *link);) {
		job_monitor_check(job_monitor);
		if (job_monitor->rank_count) {
			link = &job_monitor->next;
			continue;
		}
		*link = job_monitor->next;
		job_monitor_destroy(job_monitor);
	}
}

static void wait_until(struct timeout_probes *probes, int64_t due_ns)
{
	struct pollfd hits = { probes ? timeout_probes_fd(probes) : -1, POLLIN, 0 };
	int64_t remove_until_ns = clock_monotonic_ns() + REMOVAL_MAX_NS;

	while (probes && clock_monotonic_ns() < remove_until_ns &&
	       timeout_probes_remove_retired(probes))
		timeout_probes_collect(probes);
	for (int64_t left_ns; (left_ns = due_ns - clock_monotonic_ns()) > 0;) {
		if (poll(&hits, 1, (int)(left_ns / NS_PER_MS) + 1) <= 0 || !probes)
			continue;
		timeout_probes_collect(probes);
		poll(NULL, 0, HIT_REST_MS);
	}
}

int host_monitor_run(const struct watch_order *order, const struct discover_options *options,
		     void (*raise)(void *context, const struct alarm *alarm), void *context)
{
	struct host_monitor monitor = {
		.order = order,
		.tools = { .discover = *options, .raise = raise, .context = context },
	};
	struct rank_monitor_tools *tools = &monitor.tools.rank_monitor;

	if (module_cache_create(NULL, &tools->modules))
		return -ENOMEM;
	monitor.positions = (struct stack_position_reader){ .modules = tools->modules,
							    .backend = order->backend };
	tools->positions = &monitor.positions;
	if (!order->avoids_probes && order->backend != BACKEND_PROC)
		timeout_probes_create(on_hit, &monitor, &tools->probes);
	/* Late rounds are not made up for, since each counts as a second in a pause. */
	for (;;) {
		int64_t began_ns = clock_monotonic_ns();

		make_rounds(&monitor);
		options->announce(options->context, 0);
		wait_until(tools->probes,
			   MAX(began_ns + NS_PER_S, clock_monotonic_ns() + NS_PER_S * 9 / 10));
	}
}
