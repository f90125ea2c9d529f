// SPDX-License-Identifier: MIT
#include "coordinator/watch/timeout_incident.h"

#include <sys/param.h>

#include "base/hash.h"
#include "base/index.h"
#include "base/log.h"
#include "base/text.h"
#include "coordinator/analysis/analysis.h"
#include "coordinator/watch/incident.h"
#include "protocol/capture_file.h"

#define MERGE_BYTES_MAX (4ULL << 30)
#define LATE_CAPTURE_NS (10 * NS_PER_S) /* a stall found so long after a timeout is its own */

struct timeout_incident {
	struct history_task task;
	struct watch_context *shared;
	const struct job *job;
	int64_t time_ns;
	timeout_incident_callback callback;
	void *context;

	/* Filled in on the history's thread. */
	struct arena arena;
	struct stored_timeout_capture *records;
	uint32_t count;
	const struct alarm *timeout; /* the first; NULL if none of them tells of one */
	struct history_entry stored; /* the job's last incident by then */
	struct capture *capture;
	struct verdict *verdict;
	struct rank_position position;
	struct capture *after_timeout;
};

static int add_process(struct capture *whole, uint32_t host, const struct process *process)
{
	struct process placed = *process;
	struct sample copy;

	placed.host = host;

	int index = capture_add_process(whole, &placed);

	if (index < 0 || !process->sample_count)
		return MIN(index, 0);
	return codec_copy(&sample_codec, process->samples, &whole->arena, &copy)
		       ?: capture_add_sample(whole, index, &copy);
}

/* A part that cannot be read is left out, and its ranks then count as unseen. */
static int add_part(struct capture *whole, const char *host_name, const void *bytes, size_t size)
{
	_cleanup_(capture_destroyp) struct capture *part = NULL;

	if (capture_file_decode(bytes, size, host_name, NULL, &part) || part->host_count != 1)
		return 0;

	struct host host = *part->hosts;

	host.name = host_name;
	/* A rank that is missing after a timeout is its victim. */
	host.fully_scanned &= part->info.start_ns < whole->info.timeout_ns;
	whole->info.job.world_size = MAX(whole->info.job.world_size, part->info.job.world_size);

	int index = capture_add_host(whole, &host), result = MIN(index, 0);

	for_each_item(process, part->processes, part->process_count)
		result = result ?: add_process(whole, index, process);
	return result ?: dictionary_add_all(&whole->dictionary, &part->dictionary);
}

/*
 * Add each host that @seen lacks, from the first of its timeout captures that has the wanted part.
 */
static int add_parts(struct timeout_incident *merge, struct capture *whole, struct index *seen,
		     bool is_after)
{
	int result = 0;

	for_each_item(record, merge->records, merge->count) {
		const struct timeout_capture *timeout_capture = &record->timeout_capture;
		uint32_t size =
			is_after ? timeout_capture->after_size : timeout_capture->before_size;
		uint32_t fresh = seen->count;

		if (size && !result &&
		    index_add(seen, &merge->arena, hash_text(0, record->host)) == fresh)
			result = add_part(
				whole, record->host,
				is_after ? timeout_capture->after : timeout_capture->before, size);
	}
	return result;
}

static void mark_late_ranks(struct timeout_incident *merge, struct capture *whole)
{
	uint32_t *ranks = arena_new(&merge->arena, uint32_t, whole->process_count), count = 0;

	for_each_item(process, whole->processes, whole->process_count) {
		if (ranks && process->role == PROCESS_RANK &&
		    capture_is_after_timeout(whole, process))
			ranks[count++] = process->rank;
	}

	struct rankset late = rankset_of(&merge->arena, ranks, count);

	if (count)
		capture_add_gap(
			whole,
			arena_printf(&merge->arena,
				     "the hang itself, on rank%s %s: captured after the timeout, "
				     "which aborts the operation",
				     count > 1 ? "s" : "", rankset_text(&late, &merge->arena, 48)),
			"");
}

/* With @is_after, the job just after the timeout; else the last that is known from before it. */
static int compose(struct timeout_incident *merge, bool is_after, struct capture **ret)
{
	struct index seen = { 0 };
	const struct alarm *timeout = merge->timeout;
	const struct capture_info info = { .job = timeout->job,
					   .version = HANGDX_VERSION,
					   .start_ns = timeout->time_ns + is_after,
					   .timeout_ns = timeout->time_ns,
					   .death = timeout->death };
	int result = capture_create(&info, ret);

	if (!result && !is_after)
		result = add_parts(merge, *ret, &seen, false);
	result = result ?: add_parts(merge, *ret, &seen, true);
	if (!result)
		mark_late_ranks(merge, *ret);
	return result;
}

static bool is_of_that_time(const struct history_entry *entry, int64_t began_ns, int64_t timeout_ns)
{
	if (!entry->state || began_ns > timeout_ns + LATE_CAPTURE_NS)
		return false;
	return entry->state == INCIDENT_OPEN || entry->closed_ns >= timeout_ns ||
	       (entry->timeout_ns && timeout_ns - entry->timeout_ns <= TIMEOUT_CAPTURE_SPAN_NS);
}

/* How much a status says of who is at fault. */
static int weigh(const char *status)
{
	return text_equal(status, verdict_status_name(VERDICT_HUNG))
		       ? 2
		       : text_equal(status, verdict_status_name(VERDICT_STALLED));
}

/* What has been notified stays, unless more hosts have since sent captures or it said less. */
static bool is_better(const struct verdict *verdict, const struct history_entry *entry)
{
	if (!entry->state)
		return true;

	int gain = weigh(verdict_status_name(verdict->status)) - weigh(entry->status);

	if (gain)
		return gain > 0;
	return verdict->seen_count > entry->seen_count ||
	       (!entry->raised_ns && verdict->seen_count == entry->seen_count);
}

static bool find_timeout(struct timeout_incident *merge)
{
	for_each_item(record, merge->records, merge->count) {
		if (!merge->timeout && record->timeout_capture.alarm.kind == ALARM_TIMEOUT)
			merge->timeout = &record->timeout_capture.alarm;
	}
	return merge->timeout;
}

static int judge(struct timeout_incident *merge, struct error *err)
{
	int result = compose(merge, false, &merge->capture)
			     ?: analysis_judge(merge->capture, &merge->verdict)
					?: compose(merge, true, &merge->after_timeout);

	if (result)
		return error_set(err, result, "cannot judge the timeout of job %s",
				 merge->job->name);
	merge->position = rank_position_choose(merge->capture);
	if (!merge->after_timeout->process_count)
		capture_destroy(take_ptr(merge->after_timeout));
	return 0;
}

static int load_and_merge(void *context, struct history *history, struct error *err)
{
	struct timeout_incident *merge = context;

	if (history_list_timeout_captures(history, merge->job, merge->time_ns, &merge->arena, err,
					  &merge->records, &merge->count))
		return err->code;
	if (!find_timeout(merge))
		return 0;
	return history_find_incident(history, merge->job, merge->timeout->time_ns + LATE_CAPTURE_NS,
				     &merge->arena, err, &merge->stored)
		       ?: judge(merge, err);
}

static struct incident *choose_incident(const struct timeout_incident *merge)
{
	const struct alarm *timeout = merge->timeout;
	struct incident *incident = NULL, *newest = NULL;

	while ((incident = incidents_next(merge->shared, incident))) {
		const struct history_entry *entry = incident_entry(incident);

		if (job_is_same(&entry->job, merge->job) &&
		    is_of_that_time(entry, incident_began_ns(incident), timeout->time_ns))
			newest = incident;
	}
	if (newest)
		return newest;
	/* One that is open and not ours was left by a watch that was killed. */
	if (merge->stored.state != INCIDENT_OPEN &&
	    is_of_that_time(&merge->stored, merge->stored.time_ns, timeout->time_ns))
		return incident_create(merge->shared, &merge->stored);
	return incident_create(merge->shared,
			       &(struct history_entry){ .trigger = timeout->trigger });
}

static bool conclude(struct timeout_incident *merge)
{
	const struct incident *current = incident_of(merge->shared, merge->job);
	struct incident *incident = choose_incident(merge);

	if (incident && is_better(merge->verdict, incident_entry(incident)))
		incident_record(incident, &merge->capture, &merge->verdict);
	if (!incident || !incident_entry(incident)->state)
		return false;
	incident_time_out(incident, merge->timeout, merge->time_ns, &merge->after_timeout);
	/* The job has had a later incident, so it got over this one. */
	if (current && current != incident)
		incident_close(incident, INCIDENT_RECOVERED);
	return true;
}

static void merge_deinit(struct timeout_incident *merge)
{
	verdict_destroy(merge->verdict);
	capture_destroy(merge->capture);
	capture_destroy(merge->after_timeout);
	arena_deinit(&merge->arena);
}

static void on_merged(void *context, bool has_succeeded)
{
	struct timeout_incident *merge = context;

	merge->callback(merge->context, merge->time_ns,
			has_succeeded && (!merge->timeout || conclude(merge)),
			merge->timeout ? &merge->position : NULL);
	merge_deinit(merge);
	free(merge);
}

int timeout_incident_start(struct watch_context *shared, const struct job *job, int64_t time_ns,
			   timeout_incident_callback callback, void *context)
{
	struct timeout_incident *merge = malloc(sizeof(*merge));

	if (!merge)
		return -ENOMEM;
	*merge = (struct timeout_incident){
		.task = { .run = load_and_merge, .done = on_merged, .context = merge },
		.shared = shared,
		.job = job,
		.time_ns = time_ns,
		.callback = callback,
		.context = context,
		.arena = ARENA_INIT(MERGE_BYTES_MAX)
	};
	history_thread_submit(shared->history_thread, &merge->task);
	return 0;
}

struct rank_position timeout_incident_merge(struct watch_context *shared, const struct job *job,
					    struct stored_timeout_capture *records, uint32_t count)
{
	_cleanup_(merge_deinit) struct timeout_incident merge = {
		.shared = shared,
		.job = job,
		.time_ns = records->timeout_capture.alarm.time_ns,
		.arena = ARENA_INIT(MERGE_BYTES_MAX),
		.records = records,
		.count = count,
	};
	struct error err = { 0 };

	if (find_timeout(&merge) && judge(&merge, &err))
		log_line("%s", err.message);
	else if (merge.timeout)
		conclude(&merge);
	return merge.position;
}
