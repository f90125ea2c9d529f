// SPDX-License-Identifier: MIT
#include "coordinator/hub/requests/targets.h"

#include "base/array.h"

static void add(struct capture_plan *plan, struct arena *arena, struct capture_target target)
{
	target.name = target.node ? target.node->name : target.name;
	arena_push(arena, plan->targets, plan->target_count, target);
}

static int check_memory(const struct arena *arena, struct error *err)
{
	return arena->failed ? error_set(err, -ENOMEM, "cannot list the job's hosts") : 0;
}

int targets_find_host(const struct host_table *host_table, const char *name, struct error *err,
		      struct node **ret)
{
	uint32_t count = HASH_COUNT(host_table->nodes);

	*ret = *name ? host_table_find(host_table, name) : count == 1 ? host_table->nodes : NULL;
	if (*ret)
		return 0;
	if (*name)
		error_say(err, -ENOENT, "no agent is known on %s", name);
	else
		error_say(err, -ENOTUNIQ, "a process ID needs a host, and there are %u", count);
	error_remedy(err, "give --host NAME; `hangdx nodes` lists the hosts");
	return err->code;
}

int targets_of_host(const struct host_table *host_table, struct arena *arena, struct error *err,
		    struct capture_plan *plan)
{
	struct node *node;
	int result = targets_find_host(host_table, plan->query.selector.host_name, err, &node);

	if (result)
		return result;
	add(plan, arena, (struct capture_target){ .node = node });
	return check_memory(arena, err);
}

int targets_of_job(const struct host_table *host_table, const struct cluster_job *job,
		   struct arena *arena, struct error *err, struct capture_plan *plan)
{
	plan->job = job->listed.found.job;
	plan->query.selector.job = plan->job.name;
	for_each_item(part, job->parts, job->part_count)
		add(plan, arena,
		    (struct capture_target){ .node = part->node, .ranks = part->ranks });
	if (cluster_job_is_whole(job))
		return check_memory(arena, err);
	for_each_node(node, host_table)
	{
		if ((!node->jobs_size && !node->has_left && !*plan->query.selector.namespaces) ||
		    (node->state == NODE_UP && node_has_lost_job(node, &plan->job)))
			add(plan, arena, (struct capture_target){ .node = node });
	}
	return check_memory(arena, err);
}

/* An agent of a release that knows no namespaces would ignore the limit, and announces none. */
int targets_check_namespaces(const struct capture_plan *plan, struct arena *arena,
			     struct error *err)
{
	const char *namespaces = plan->query.selector.namespaces;

	for_each_item(target, plan->targets, *namespaces ? plan->target_count : 0) {
		struct hello hello =
			target->node ? host_table_jobs(target->node, arena) : (struct hello){ 0 };
		bool has_job = false;

		for_each_item(found, hello.jobs, hello.job_count)
			has_job |= namespaces_allow(namespaces, found->job.pod_namespace);
		if (!has_job)
			return error_say(err, -EPERM, "%s runs no job of namespace %s",
					 target->name, namespaces);
	}
	return 0;
}

struct placed_entry {
	struct rank_map_entry entry;
	struct node *node;
};

static int compare_hosts(const void *left, const void *right)
{
	const struct placed_entry *a = left, *b = right;

	if (a->node || b->node)
		return strcmp(a->node ? a->node->name : "", b->node ? b->node->name : "");
	return strcasecmp(a->entry.host, b->entry.host);
}

static void add_share(struct capture_plan *plan, struct arena *arena,
		      const struct placed_entry *placed, uint32_t count)
{
	struct rank_map_entry *entries = arena_new(arena, struct rank_map_entry, count);
	struct rank_map *share = arena_new(arena, struct rank_map, 1);
	uint32_t *ranks = arena_new(arena, uint32_t, count);

	if (!entries || !share || !ranks)
		return;
	for (uint32_t i = 0; i < count; i++) {
		entries[i] =
			(struct rank_map_entry){ "", placed[i].entry.pid, placed[i].entry.rank };
		ranks[i] = entries[i].rank;
	}
	*share = (struct rank_map){ entries, count, plan->query.selector.rank_map->world_size };
	add(plan, arena,
	    (struct capture_target){ placed->node, placed->entry.host,
				     rankset_of(arena, ranks, count), share });
}

int targets_of_rank_map(const struct host_table *host_table, struct arena *arena, struct error *err,
			struct capture_plan *plan)
{
	const struct selector *selector = &plan->query.selector;
	uint32_t count = selector->rank_map ? selector->rank_map->entry_count : 0;
	struct placed_entry *placed = arena_new(arena, struct placed_entry, count);

	if (!count || !placed)
		return check_memory(arena, err) ?: error_say(err, -EINVAL, "the rank map is empty");
	for (uint32_t i = 0; i < count; i++) {
		const struct rank_map_entry *entry = &selector->rank_map->entries[i];

		placed[i].entry = *entry;
		if (entry->rank >= RANKS_MAX)
			return error_say(err, -EINVAL, "the rank map has rank %u", entry->rank);
		if (i && !strcmp(entry->host, entry[-1].host))
			placed[i].node = placed[i - 1].node;
		else if (*entry->host)
			placed[i].node = host_table_find(host_table, entry->host);
		else if (targets_find_host(host_table, selector->host_name, err, &placed[i].node))
			return err->code;
	}
	array_sort(placed, count, compare_hosts);
	for (uint32_t first = 0, end = 0; first < count; first = end) {
		while (end < count && !compare_hosts(&placed[first], &placed[end]))
			end++;
		add_share(plan, arena, placed + first, end - first);
	}
	plan->job.world_size = selector->rank_map->world_size;
	return check_memory(arena, err);
}
