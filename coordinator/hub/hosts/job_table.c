// SPDX-License-Identifier: MIT
#include "coordinator/hub/hosts/job_table.h"

#include <sys/param.h>

#include "base/array.h"
#include "base/text.h"

#define NAMED_MAX 6 /* jobs in a message */

struct announced_job {
	const struct found_job *found;
	struct node *node;
};

static int compare_jobs(const struct job *a, const struct job *b)
{
	return strcmp(a->name, b->name) ?: array_order(a->uid, b->uid) ?: strcmp(a->pod_namespace, b->pod_namespace);
}

static uint32_t lowest_rank(const struct found_job *found)
{
	return found->ranks.range_count ? found->ranks.ranges[0].first : RANKS_MAX;
}

/* By job; within one, the hosts that are up come first, in the order of their ranks. */
static int compare_mentions(const void *left, const void *right)
{
	const struct announced_job *a = left, *b = right;

	return compare_jobs(&a->found->job, &b->found->job)
		       ?: array_order(a->node->state != NODE_UP, b->node->state != NODE_UP)
		       ?: array_order(lowest_rank(a->found), lowest_rank(b->found));
}

static struct rankset unite(struct arena *arena, const struct job_part *parts, uint32_t count)
{
	struct rank_range *ranges = NULL;
	uint32_t total = 0;

	for_each_item(part, parts, count)
		for_each_item(range, part->ranks.ranges, part->ranks.range_count)
			arena_push(arena, ranges, total, *range);
	return rankset_of_ranges(arena, ranges, total);
}

static void add_job(struct job_table *job_table, const struct announced_job *mentions,
		    uint32_t count)
{
	struct cluster_job *job =
		arena_append(&job_table->arena, job_table->jobs, job_table->job_count);
	struct job_part *parts = arena_new(&job_table->arena, struct job_part, count);

	if (!job || !parts)
		return;

	struct found_job *whole = &job->listed.found;
	*job = (struct cluster_job){ { *mentions->found, mentions->node->name, 0 }, parts, 0 };
	for_each_item(mention, mentions, count) {
		if (mention->node->state != NODE_UP)
			break;
		parts[job->part_count++] =
			(struct job_part){ mention->node, mention->found->ranks };
		whole->job.world_size = MAX(whole->job.world_size, mention->found->job.world_size);
		whole->liveliness = MAX(whole->liveliness, mention->found->liveliness);
	}
	job->listed.host_count = job->part_count;
	whole->ranks = unite(&job_table->arena, parts, job->part_count);
	for_each_item(mention, mentions + job->listed.host_count, count - job->listed.host_count) {
		if (!rankset_contains(&whole->ranks, lowest_rank(mention->found)))
			parts[job->part_count++] =
				(struct job_part){ mention->node, mention->found->ranks };
	}
}

static int compare_names(const void *job, const void *mention)
{
	return compare_jobs(job, &((const struct announced_job *)mention)->found->job);
}

/* @found under the name that its alias at @index is, with its own name as that alias. */
static const struct found_job *rename_job(struct arena *arena, const struct found_job *found,
					  uint32_t index)
{
	struct found_job *renamed = arena_new(arena, struct found_job, 1);

	if (!renamed || codec_copy(&found_job_codec, found, arena, renamed))
		return found;
	renamed->job.name = found->job.aliases[index].id;
	renamed->job.aliases[index].id = found->job.name;
	if (text_equal(found->job.id, found->job.name))
		renamed->job.id = renamed->job.name;
	return renamed;
}

/* A first node that calls its store "localhost" has the other nodes' name as an alias. */
static void join_first_nodes(struct arena *arena, struct announced_job *mentions, uint32_t count)
{
	const struct found_job **renamed = arena_new(arena, const struct found_job *, count + 1);

	for (uint32_t i = 0; renamed && i < count; i++) {
		const struct job *job = &mentions[i].found->job;

		for (uint32_t at = 0; at < job->alias_count && !lowest_rank(mentions[i].found);
		     at++)
			if (bsearch(&(struct job){ .name = job->aliases[at].id,
						   .uid = job->uid,
						   .pod_namespace = job->pod_namespace },
				    mentions, count, sizeof(*mentions), compare_names))
				renamed[i] = rename_job(arena, mentions[i].found, at);
	}
	for (uint32_t i = 0; renamed && i < count; i++)
		mentions[i].found = renamed[i] ?: mentions[i].found;
	array_sort(mentions, count, compare_mentions);
}

int job_table_init(struct job_table *job_table, const struct host_table *host_table, uint32_t uid,
		   const char *namespaces, struct error *err)
{
	struct announced_job *mentions = NULL;
	uint32_t count = 0;

	*job_table = (struct job_table){ .arena = ARENA_INIT(JOB_TABLE_BYTES_MAX) };
	for_each_node(node, host_table)
	{
		struct hello announced = host_table_jobs(node, &job_table->arena);

		job_table->lost_count += node->state != NODE_UP && !node->has_left;
		for_each_item(found, announced.jobs, announced.job_count)
			if ((uid == ANY_USER || uid == found->job.uid) &&
			    namespaces_allow(namespaces, found->job.pod_namespace))
				arena_push(&job_table->arena, mentions, count,
					   (struct announced_job){ found, node });
	}
	array_sort(mentions, count, compare_mentions);
	if (count > 1)
		join_first_nodes(&job_table->arena, mentions, count);
	for (uint32_t first = 0, end = 0, kept; first < count; first = end) {
		const struct job *job = &mentions[first].found->job;

		/* A host that names a job twice is asked once. */
		for (kept = first; end < count && !compare_jobs(job, &mentions[end].found->job);
		     end++) {
			if (kept == first || mentions[kept - 1].node != mentions[end].node)
				mentions[kept++] = mentions[end];
		}
		if (mentions[first].node->state == NODE_UP)
			add_job(job_table, mentions + first, kept - first);
	}
	return job_table->arena.failed ? error_set(err, -ENOMEM, "cannot list the jobs") : 0;
}

void job_table_deinit(struct job_table *job_table)
{
	arena_deinit(&job_table->arena);
}

static bool fits(const struct cluster_job *job, const char *text)
{
	return !*text || job_answers_to(&job->listed.found.job, text);
}

static const char *name_jobs(struct job_table *job_table, const char *text)
{
	const char *list = "";
	uint32_t count = 0;

	for_each_item(entry, job_table->jobs, job_table->job_count) {
		const struct job *job = &entry->listed.found.job;

		if (!fits(entry, text) || ++count > NAMED_MAX)
			continue;
		list = arena_printf(&job_table->arena, "%s%s%.40s", list, *list ? ", " : "",
				    job->name);
		if (!text_equal(job->id, job->name))
			list = arena_printf(&job_table->arena, "%s (%.80s)", list,
					    job_title(job, &job_table->arena));
	}
	return count > NAMED_MAX
		       ? arena_printf(&job_table->arena, "%s and %u more", list, count - NAMED_MAX)
		       : list;
}

static int refuse_unknown(struct job_table *job_table, const char *text, struct error *err)
{
	if (job_table->job_count)
		error_say(err, -ENOENT, "there is no job %s; the jobs in sight are %s", text,
			  name_jobs(job_table, ""));
	else
		error_say(err, -ENOENT, "there is no job %s%sin sight", text,
			  *text ? " or any other " : "");
	if (job_table->lost_count)
		error_remedy(err,
			     "%u of the hosts did not answer; `hangdx jobs` says which and why",
			     job_table->lost_count);
	else
		error_remedy(err, "`hangdx jobs` lists the jobs that you may see");
	return -ENOENT;
}

int job_table_pick(struct job_table *job_table, const char *text, struct error *err,
		   const struct cluster_job **ret)
{
	const struct cluster_job *best = NULL;
	bool is_tied = false, has_two_users = false;

	for_each_item(job, job_table->jobs, job_table->job_count) {
		if (!fits(job, text))
			continue;

		has_two_users |=
			best && !job_has_same_user(&best->listed.found.job, &job->listed.found.job);

		/* An ID may also cover what an earlier run left behind. */
		int order = !best   ? 1
			    : *text ? job->listed.found.liveliness - best->listed.found.liveliness
				    : 0;
		if (order > 0)
			best = job;
		if (order >= 0)
			is_tied = !order;
	}
	if (!best)
		return refuse_unknown(job_table, text, err);
	if (is_tied || has_two_users) {
		error_say(err, -ENOTUNIQ, "several jobs fit: %s", name_jobs(job_table, text));
		error_remedy(err, "%schoose one by its name, as in --job %s",
			     *best->listed.found.job.pod_namespace ? "give --namespace, or " : "",
			     best->listed.found.job.name);
		return -ENOTUNIQ;
	}
	*ret = best;
	return 0;
}

bool cluster_job_is_whole(const struct cluster_job *job)
{
	uint32_t world_size = job->listed.found.job.world_size;
	uint64_t placed = rankset_size(&job->listed.found.ranks);

	for (uint32_t i = job->listed.host_count; i < job->part_count; i++)
		placed += rankset_size(&job->parts[i].ranks);
	return world_size && placed >= world_size;
}
