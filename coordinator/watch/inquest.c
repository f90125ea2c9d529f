// SPDX-License-Identifier: MIT
#include "coordinator/watch/inquest.h"

#include <sys/param.h>

#include "base/hash.h"
#include "base/index.h"
#include "base/text.h"
#include "coordinator/analysis/analysis.h"
#include "protocol/capture_file.h"

#define INQUEST_BYTES_MAX (4ULL << 30)
#define LATE_LOOK_NS                                                                \
	(10 * NS_PER_S) /* a stall that is found so long after a timeout is its own \
			 */

struct inquest {
	struct arena arena;
	struct deposition *depositions;
	uint32_t count;
	const struct alarm *timeout; /* the first */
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

/* Add each host that @seen lacks, from the first of its testimonies that has the wanted capture. */
static int add_parts(struct inquest *inquest, struct capture *whole, struct index *seen,
		     bool is_after)
{
	int result = 0;

	for_each_item(deposition, inquest->depositions, inquest->count) {
		const struct testimony *testimony = &deposition->testimony;
		uint32_t size = is_after ? testimony->after_size : testimony->before_size;
		uint32_t fresh = seen->count;

		if (size && !result &&
		    index_add(seen, &inquest->arena, hash_text(0, deposition->host)) == fresh)
			result = add_part(whole, deposition->host,
					  is_after ? testimony->after : testimony->before, size);
	}
	return result;
}

static void mark_late_ranks(struct inquest *inquest, struct capture *whole)
{
	uint32_t *ranks = arena_new(&inquest->arena, uint32_t, whole->process_count), count = 0;

	for_each_item(process, whole->processes, whole->process_count) {
		if (ranks && process->role == PROCESS_RANK &&
		    capture_is_after_timeout(whole, process))
			ranks[count++] = process->rank;
	}

	struct rankset late = rankset_of(&inquest->arena, ranks, count);

	if (count)
		capture_add_gap(
			whole,
			arena_printf(&inquest->arena,
				     "the hang itself, on rank%s %s: captured after the timeout, "
				     "which aborts the operation",
				     count > 1 ? "s" : "",
				     rankset_text(&late, &inquest->arena, 48)),
			"");
}

/* With @is_after, the job just after the timeout; else the last that is known from before it. */
static int compose(struct inquest *inquest, bool is_after, struct capture **ret)
{
	_cleanup_(index_deinit) struct index seen = { 0 };
	const struct alarm *timeout = inquest->timeout;
	const struct capture_info info = { .job = timeout->job,
					   .version = HANGDX_VERSION,
					   .start_ns = timeout->time_ns + is_after,
					   .timeout_ns = timeout->time_ns };
	int result = capture_create(&info, ret);

	if (!result && !is_after)
		result = add_parts(inquest, *ret, &seen, false);
	result = result ?: add_parts(inquest, *ret, &seen, true);
	if (!result)
		mark_late_ranks(inquest, *ret);
	return result;
}

static bool is_of_that_time(const struct history_entry *entry, int64_t timeout_ns)
{
	if (!entry->state || entry->time_ns > timeout_ns + LATE_LOOK_NS)
		return false;
	return entry->state == INCIDENT_OPEN || entry->closed_ns >= timeout_ns ||
	       (entry->timeout_ns && timeout_ns - entry->timeout_ns <= INQUEST_SPAN_NS);
}

/* What has been notified stays, unless more hosts have since been heard or it named no hang. */
static bool is_better(const struct verdict *verdict, const struct history_entry *entry)
{
	if (!entry->state)
		return true;

	bool was_hung = text_equal(entry->status, verdict_status_name(VERDICT_HUNG));

	if (was_hung != (verdict->status == VERDICT_HUNG))
		return !was_hung;
	return verdict->seen_count > entry->seen_count ||
	       (!entry->raised_ns && verdict->seen_count == entry->seen_count);
}

static int store_aftermath(struct inquest *inquest, struct office *office,
			   struct history_entry *incident)
{
	_cleanup_(capture_destroyp) struct capture *capture = NULL;
	struct history_entry entry = { .id = incident->aftermath_id,
				       .kind = HISTORY_AFTERMATH,
				       .trigger = inquest->timeout->trigger };
	int result = compose(inquest, true, &capture);

	if (!result && capture->process_count && office_store(office, &entry, capture))
		incident->aftermath_id = entry.id;
	return result;
}

static int conclude(struct inquest *inquest, struct office *office, struct incident *incident)
{
	_cleanup_(capture_destroyp) struct capture *capture = NULL;
	_cleanup_(verdict_destroyp) struct verdict *verdict = NULL;
	struct history_entry *entry = &incident->entry;
	int result = compose(inquest, false, &capture) ?: analysis_judge(capture, &verdict);

	if (result)
		return result;
	entry->timeout_ns = entry->timeout_ns ?: inquest->timeout->time_ns;
	entry->trigger = entry->trigger ?: inquest->timeout->trigger;

	bool is_untold = !entry->raised_ns;

	if (is_better(verdict, entry)) {
		incident_record(incident, office, &capture, verdict, true);
	} else if (is_untold) {
		entry->raised_ns = clock_wall_ns();
		if (incident_save(incident, office))
			incident_tell_again(entry, office);
	}
	result = store_aftermath(inquest, office, entry);
	return result ?: incident_save(incident, office) ? 0 : -EIO;
}

static int hear(struct inquest *inquest, struct office *office, const struct job *job,
		struct incident *current, struct error *err)
{
	_cleanup_(incident_deinit) struct incident other = { 0 };
	int64_t timeout_ns = inquest->timeout->time_ns;
	struct incident *incident = current;
	struct history_entry stored;

	if (!is_of_that_time(&current->entry, timeout_ns)) {
		if (history_find_incident(office->history, job, timeout_ns + LATE_LOOK_NS,
					  &inquest->arena, err, &stored))
			return err->code;

		/* One that is open and not ours was left by a watch that was killed. */
		bool is_stored =
			stored.state != INCIDENT_OPEN && is_of_that_time(&stored, timeout_ns);

		if (is_stored && incident_adopt(&other, &stored))
			return error_set(err, -ENOMEM, "cannot read an incident");
		incident = is_stored || current->entry.state ? &other : current;
	}

	int result = conclude(inquest, office, incident);

	/* The job has had a later incident, so it got over this one. */
	if (!result)
		incident_close(&other, office, INCIDENT_RECOVERED);
	return result ? error_set(err, result, "cannot store the timeout of job %s", job->name) : 0;
}

bool inquest_hold(struct office *office, const struct job *job, int64_t time_ns,
		  struct incident *current)
{
	struct inquest inquest = { .arena = ARENA_INIT(INQUEST_BYTES_MAX) };
	int64_t since_ns = time_ns - INQUEST_SPAN_NS, until_ns = time_ns + INQUEST_SPAN_NS;
	struct error err = { 0 };
	int result =
		history_list_depositions(office->history, job, since_ns, until_ns, &inquest.arena,
					 &err, &inquest.depositions, &inquest.count);

	for_each_item(deposition, inquest.depositions, inquest.count) {
		if (!inquest.timeout && deposition->testimony.alarm.kind == ALARM_TIMEOUT)
			inquest.timeout = &deposition->testimony.alarm;
	}
	if (!result && inquest.timeout)
		result = hear(&inquest, office, job, current, &err)
				 ?: history_mark_heard(office->history, job, since_ns, until_ns,
						       &err);
	arena_deinit(&inquest.arena);
	return office_check(office, result, &err);
}
