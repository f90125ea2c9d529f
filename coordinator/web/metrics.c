// SPDX-License-Identifier: MIT
#include "coordinator/web/metrics.h"

#include <inttypes.h>

#include "base/clock.h"

#define SCRATCH_BYTES_MAX (64 << 20)
#define CULPRITS_COLUMNS 60

static void begin(FILE *out, const char *name, const char *type, const char *help)
{
	fprintf(out, "# HELP hangdx_%s %s\n# TYPE hangdx_%s %s\n", name, help, name, type);
}

/*
 * @labels are names and values in turn, up to a NULL name. A later one whose value is NULL is left
 * out. A capture's text holds no line break.
 */
static void put(FILE *out, const char *name, const char *const *labels, int64_t value)
{
	fprintf(out, "hangdx_%s", name);
	for (const char *const *label = labels; *label; label += 2) {
		if (!label[1])
			continue;
		fprintf(out, "%c%s=\"", label == labels ? '{' : ',', label[0]);
		for (const char *at = label[1]; *at; at++)
			fprintf(out, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
		fputc('"', out);
	}
	fprintf(out, "%s %" PRId64 "\n", *labels ? "}" : "", value);
}

#define LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define NO_LABELS ((const char *const[]){ NULL })

static void put_nodes(FILE *out, const struct listing *listing)
{
	int64_t silent = 0;

	begin(out, "node_silent", "gauge", "1 for each host whose agent does not answer.");
	for_each_item(node, listing->nodes, listing->node_count) {
		if (*node->trouble)
			put(out, "node_silent", LABELS("host", node->name), 1);
		silent += *node->trouble != '\0';
	}
	begin(out, "nodes", "gauge", "Hosts, by whether their agents answer.");
	put(out, "nodes", LABELS("state", "answering"), listing->node_count - silent);
	put(out, "nodes", LABELS("state", "silent"), silent);
	begin(out, "refused_total", "counter",
	      "What the coordinator has refused since it started.");
	put(out, "refused_total", LABELS("what", "messages"), (int64_t)listing->refused_messages);
	put(out, "refused_total", LABELS("what", "connections"),
	    (int64_t)listing->refused_connections);
}

static const char *unless_empty(const char *text)
{
	return *text ? text : NULL;
}

/* Prometheus keeps the label `job` for itself, and under Kubernetes also `namespace` and `pod`. */
#define JOB_LABELS(job)                                              \
	"job_id", (job).id, "job_name", (job).name, "job_namespace", \
		unless_empty((job).pod_namespace), "job_owner", unless_empty((job).owner)

static void put_jobs(FILE *out, const struct listing *listing)
{
	begin(out, "jobs", "gauge", "Jobs in sight.");
	put(out, "jobs", NO_LABELS, listing->job_count);
	begin(out, "job_ranks", "gauge", "Ranks of a job that are alive on hosts that answer.");
	for_each_item(job, listing->jobs, listing->job_count)
		put(out, "job_ranks", LABELS(JOB_LABELS(job->found.job)),
		    rankset_size(&job->found.ranks));
	begin(out, "job_world_size", "gauge", "Ranks that a job should have; 0 if unknown.");
	for_each_item(job, listing->jobs, listing->job_count)
		put(out, "job_world_size", LABELS(JOB_LABELS(job->found.job)),
		    job->found.job.world_size);
}

/* Return: how many there are. */
static int64_t put_open(FILE *out, struct arena *arena, const struct history_list *list,
			const char *name, bool are_stalls)
{
	int64_t count = 0;

	for_each_item(entry, list->entries, list->entry_count) {
		if (entry->state != INCIDENT_OPEN || history_entry_is_stall(entry) != are_stalls)
			continue;
		put(out, name,
		    LABELS(JOB_LABELS(entry->job), "incident",
			   arena_printf(arena, "%" PRIu64, entry->id), "cause", entry->cause,
			   "confidence", entry->confidence, "culprits",
			   rankset_text(&entry->culprits, arena, CULPRITS_COLUMNS), "hosts",
			   entry->hosts, "status", entry->status, "pods",
			   unless_empty(history_entry_pods(entry, arena)), "pod_container",
			   entry->pods ? unless_empty(entry->pods->container) : NULL),
		    entry->time_ns / NS_PER_S);
		count++;
	}
	return count;
}

static void put_stalls(FILE *out, struct arena *arena, const struct history_list *list)
{
	begin(out, "stall_start_time_seconds", "gauge",
	      "When each stall that is not yet a hang was found.");

	int64_t count = put_open(out, arena, list, "stall_start_time_seconds", true);

	begin(out, "stalled_jobs", "gauge", "Jobs that are stalled, and not yet hung.");
	put(out, "stalled_jobs", NO_LABELS, count);
}

static void put_incidents(FILE *out, struct arena *arena, const struct history_list *list)
{
	begin(out, "incident_start_time_seconds", "gauge",
	      "When each open hang was found, as a stall or as a hang.");

	int64_t open = put_open(out, arena, list, "incident_start_time_seconds", false), closed = 0;

	for_each_item(entry, list->entries, list->entry_count)
		closed += entry->state != INCIDENT_OPEN && !history_entry_is_stall(entry);
	begin(out, "incidents", "gauge", "Hangs in the history, by state.");
	put(out, "incidents", LABELS("state", "open"), open);
	put(out, "incidents", LABELS("state", "closed"), closed);
	begin(out, "host_blamed_incidents", "gauge",
	      "Hangs that did not recover and blame a host and GPU, if more than one does.");
	for_each_item(tally, list->offenders, list->offender_count)
		put(out, "host_blamed_incidents", LABELS("host", tally->host, "gpu", tally->gpu),
		    tally->count);
}

char *metrics_make(const struct listing *nodes, const struct listing *jobs,
		   const struct history_list *incidents)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(SCRATCH_BYTES_MAX);
	_cleanup_(freep) char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return NULL;
	put_nodes(out, nodes);
	put_jobs(out, jobs);
	put_stalls(out, &arena, incidents);
	put_incidents(out, &arena, incidents);
	arena.failed |= ferror(out);
	return fclose(out) || arena.failed ? NULL : take_ptr(text);
}
