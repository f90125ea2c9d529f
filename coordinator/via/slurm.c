// SPDX-License-Identifier: MIT
/* Job steps in the job's own allocation, which overlap those that it is running. */
#include <sys/param.h>

#include "base/array.h"
#include "base/text.h"
#include "coordinator/via/slurm_job.h"

/* A node that fails to launch takes its step with it, so the nodes are spread over several. */
#define STEPS_MAX 32

/*
 * A step that names no GPUs asks for what its job did: too many after --gpus, and too few after
 * --gpus-per-task. With --gres=none, the device cgroup would hide them from nvidia-smi, and Slurm
 * 22.05 refuses a count for one node if another has fewer. But Slurm counts no GPUs by the socket
 * for a step, and gives one that asks so all that the job has on each node (20.11 to 26.05). As a
 * flag, this would draw a warning from 23.11 on.
 */
#define ALL_GPUS "SLURM_GPUS_PER_SOCKET=1"

struct job_node {
	const char *name;
	const struct slurm_component *component;
	uint32_t order;
};

struct job_nodes {
	struct job_node *items;
	uint32_t count;
};

static int find_job(struct plan *plan, struct slurm_job *ret)
{
	struct via_allocation *allocation = plan->allocation;
	const char *step = plan->job ? slurm_step_of(plan->job) : NULL;
	bool is_again = *allocation->id;
	int result = slurm_job_find(plan, is_again ? allocation->id : plan->job, ret);

	if (!is_again) {
		/* --job may be a name that only the agents know, in the user's only job. */
		allocation->has_inner_name =
			plan->job && !step && !plan->job_is_explicit &&
			(result ? result == -ENOENT : slurm_job_check_state(plan, ret) == -ENOENT);
		if (allocation->has_inner_name)
			result = slurm_job_find(plan, NULL, ret);
		if (allocation->has_inner_name && result == -ENOENT)
			error_say(plan->err, result, "no Slurm job named %s is running or pending",
				  plan->job);
	}
	if (result)
		return result;
	if (ret->uid != geteuid() && geteuid()) {
		error_say(plan->err, -EPERM, "Slurm job %s belongs to another user (UID %u)",
			  ret->id, ret->uid);
		error_remedy(plan->err, "ask as that user or as root");
		return -EPERM;
	}
	snprintf(allocation->id, sizeof(allocation->id), "%s", ret->id);
	if (!is_again)
		allocation->outlasts_ranks = !allocation->has_inner_name && !(step && *step) &&
					     !(plan->job_is_explicit && plan->options->job) &&
					     !text_equal(getenv("SLURM_JOB_ID") ?: "", ret->number);
	result = slurm_job_check_state(plan, ret);
	/* A node may run several of the user's jobs, and each task is sure to know its number. */
	if (!result && !allocation->has_inner_name)
		plan->job = arena_printf(plan->arena, "%s%s", ret->number, step ?: "");
	return result;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct job_node *)a)->name, ((const struct job_node *)b)->name);
}

static int compare_names_in_order(const void *left, const void *right)
{
	const struct job_node *a = left, *b = right;

	return compare_names(a, b) ?: array_order(a->order, b->order);
}

static int compare_components_in_order(const void *left, const void *right)
{
	const struct job_node *a = left, *b = right;

	return array_order(a->component, b->component) ?: array_order(a->order, b->order);
}

static struct job_node *find_node(const struct job_nodes *nodes, const char *name)
{
	return nodes->count ? bsearch(&(struct job_node){ .name = name }, nodes->items,
				      nodes->count, sizeof(*nodes->items), compare_names)
			    : NULL;
}

/* By name. A node that is in two components gets one agent, which sees the ranks of both. */
static int list_nodes(struct plan *plan, const struct slurm_job *job, struct job_nodes *ret)
{
	struct job_nodes all = { 0 };

	for_each_item(component, job->components, job->component_count) {
		struct hostlist hosts = { 0 };
		int result = hostlist_add_text(&hosts, component->nodes, plan->arena, plan->err);

		if (result)
			return result;
		for_each_item(name, hosts.names, hosts.count) {
			struct job_node node = { *name, component, .order = all.count };

			arena_push(plan->arena, all.items, all.count, node);
		}
	}
	array_sort(all.items, all.count, compare_names_in_order);
	*ret = (struct job_nodes){ .items = all.items };
	for_each_item(node, all.items, all.count)
		if (!ret->count || compare_names(node, &ret->items[ret->count - 1]))
			ret->items[ret->count++] = *node;
	return 0;
}

/* srun refuses those that are not the job's. */
static void keep_named(struct plan *plan, const struct slurm_job *job, struct job_nodes *nodes)
{
	struct job_nodes named = { 0 };

	for_each_item(name, plan->hosts.names, plan->hosts.count) {
		struct job_node other = { *name, job->components,
					  .order = nodes->count + named.count };

		arena_push(plan->arena, named.items, named.count,
			   *(find_node(nodes, *name) ?: &other));
	}
	*nodes = named;
}

static const char *join(struct arena *arena, const char **names, uint32_t count)
{
	size_t size = 0;

	for_each_item(name, names, count)
		size += strlen(*name) + 1;

	char *text = arena_alloc(arena, size + 1, 1), *end = text;

	for (uint32_t i = 0; text && i < count; i++)
		end += sprintf(end, "%s%s", i ? "," : "", names[i]);
	return text;
}

static int add_step(struct plan *plan, const struct slurm_job *job, const char *path,
		    const struct job_node *nodes, uint32_t count)
{
	const char *number = arena_printf(plan->arena, "%u", count), **names = NULL;
	const char *gpus = nodes->component->has_gpus ? ALL_GPUS : NULL;
	bool is_other_users = job->uid != geteuid();
	struct command_line line = { .environment = slurm_environment(plan, is_other_users, gpus),
				     .is_other_users = is_other_users };
	uint32_t name_count = 0;

	for_each_item(node, nodes, count)
		arena_push(plan->arena, names, name_count, node->name);
	/* Slurm starts steps only for the job's user. So nothing of the job's runs as root. */
	if (is_other_users)
		engine_add(plan, &line, "env", "--chdir=/", "setpriv", "--init-groups",
			   arena_printf(plan->arena, "--reuid=%u", job->uid),
			   arena_printf(plan->arena, "--regid=%u", job->gid), "--");
	engine_add(plan, &line, "srun", engine_flag(plan, "--jobid", job->number), "--overlap",
		   engine_flag(plan, "--het-group", nodes->component->group),
		   engine_flag(plan, "--nodelist", join(plan->arena, names, name_count)),
		   engine_flag(plan, "--nodes", number), engine_flag(plan, "--ntasks", number),
		   "--ntasks-per-node=1", "--job-name=hangdx", "--mpi=none", "--kill-on-bad-exit=0",
		   "--wait=0", "--input=all", "--chdir=/", "--quiet");
	engine_add_user_arguments(plan, &line);
	engine_add(plan, &line, "--", path, "agent", "--stdio",
		   count == 1 ? engine_flag(plan, "--name", nodes->name) : NULL);
	return engine_launch(plan, &line, names, name_count);
}

int slurm_plan(struct plan *plan)
{
	struct slurm_job job = { 0 };
	struct job_nodes nodes = { 0 };
	const char *path = NULL;
	int result = engine_remote_path(plan, &path)
			     ?: find_job(plan, &job) ?: list_nodes(plan, &job, &nodes);

	if (result)
		return result;
	if (plan->arena->failed)
		return error_set(plan->err, -ENOMEM, "cannot plan --via");
	if (plan->hosts.count)
		keep_named(plan, &job, &nodes);
	array_sort(nodes.items, nodes.count, compare_components_in_order);

	uint32_t per_step = howmany(nodes.count, STEPS_MAX);

	for (uint32_t at = 0, count; at < nodes.count && !result; at += count) {
		const struct job_node *first = &nodes.items[at];

		for (count = 1; count < MIN(per_step, nodes.count - at); count++)
			if (first[count].component != first->component)
				break;
		result = add_step(plan, &job, path, first, count);
	}
	return result;
}
