// SPDX-License-Identifier: MIT
#include "node/discover/schedulers.h"

#include <ctype.h>

#include "base/text.h"

#define JOB_ID_MAX 255

/* Copy label @index, from 0, of a DNS name. Return: @ret, or NULL if there is no such label. */
static char *dns_label(const char *name, int index, char ret[POD_NAME_MAX])
{
	for (; name && index; index--)
		name = strchr(name, '.') ? strchr(name, '.') + 1 : NULL;
	if (!name || !*name)
		return NULL;
	snprintf(ret, POD_NAME_MAX, "%.*s", (int)strcspn(name, ".:"), name);
	return ret;
}

static bool cut_suffix(char *name, const char *suffix)
{
	if (!text_ends_with(name, suffix))
		return false;
	name[strlen(name) - strlen(suffix)] = '\0';
	return true;
}

/* Cut "-12" from the end of @name. */
static bool cut_index(char *name)
{
	char *dash = strrchr(name, '-');

	return dash && isdigit(dash[1]) && !dash[1 + strspn(dash + 1, "0123456789")] &&
	       cut_suffix(name, dash);
}

/* A JobSet's pods are JOBSET-GROUP-I-J, in the subdomain JOBSET. */
static const char *jobset_name(const struct variables *variables, const char *host,
			       char ret[POD_NAME_MAX])
{
	static const enum variable_name addresses[] = { VAR_PET_MASTER_ADDR, VAR_MASTER_ADDR,
							VAR_JAX_COORDINATOR_ADDRESS };

	for_each_item(name, addresses, ARRAY_SIZE(addresses))
		if (dns_label(variables->values[*name], 1, ret) && text_starts_with(host, ret) &&
		    host[strlen(ret)] == '-')
			return ret;
	return NULL;
}

const char *kubernetes_job(const struct traits *traits, char ret[POD_NAME_MAX])
{
	const struct variables *variables = &traits->variables;
	const char *const *values = variables->values;
	const char *pod = traits->pod ? traits->pod->name : NULL;

	if (values[VAR_LWS_LEADER_ADDRESS])
		return dns_label(values[VAR_LWS_LEADER_ADDRESS], 0, ret);
	if (!pod)
		return NULL;
	if (values[VAR_JOB_COMPLETION_INDEX]) {
		/* An indexed Job's pod is JOB-INDEX-RANDOM, and its host name is JOB-INDEX. */
		if (jobset_name(variables, pod, ret))
			return ret;
		if (!dns_label(pod, 0, ret))
			return NULL;
		if ((*traits->pod->container || values[VAR_POD_NAME]) && strrchr(ret, '-'))
			*strrchr(ret, '-') = '\0';
		return cut_index(ret) ? ret : NULL;
	}
	/* Kubeflow's operators name pods JOB-master-0 and JOB-worker-N. */
	if (dns_label(pod, 0, ret) && cut_index(ret) &&
	    (cut_suffix(ret, "-master") || cut_suffix(ret, "-worker")))
		return ret;
	return NULL;
}

const char *ray_job(const struct variables *variables)
{
	const char *id = variables->values[VAR_RAY_JOB_ID];

	return id && !text_equal(id, "ffffffff") ? id : NULL;
}

void job_add_id(struct job *job, struct arena *arena, const char *id)
{
	if (!id || !*id || strlen(id) > JOB_ID_MAX || job_answers_to(job, id))
		return;
	id = arena_printf(arena, "%s", id);
	if (!job->id[0])
		job->id = id;
	else if (job->alias_count < JOB_ALIASES_MAX)
		arena_push(arena, job->aliases, job->alias_count, (struct job_alias){ id });
}

static void add_joined_id(struct job *job, struct arena *arena, const char *first, char joint,
			  const char *second)
{
	char id[JOB_ID_MAX + 2];

	if (!first || !second)
		return;
	snprintf(id, sizeof(id), "%s%c%s", first, joint, second);
	job_add_id(job, arena, id);
}

static const char *slurm_task(const struct variables *variables, char ret[JOB_ID_MAX + 1])
{
	const char *array = variables->values[VAR_SLURM_ARRAY_JOB_ID];
	const char *index = variables->values[VAR_SLURM_ARRAY_TASK_ID];

	if (!array || !index)
		return NULL;
	snprintf(ret, JOB_ID_MAX + 1, "%s_%s", array, index);
	return ret;
}

/* A name such as "17" or "17_2" would be taken for the ID of another job. */
static const char *slurm_name(const struct variables *variables)
{
	const char *name = variables->values[VAR_SLURM_JOB_NAME];

	return name && variables->values[VAR_SLURM_JOB_ID] && name[strspn(name, "0123456789_+.")]
		       ? name
		       : NULL;
}

static void add_pod(struct job *job, struct arena *arena, const struct traits *traits)
{
	const struct pod *pod = traits->pod;
	char name[POD_NAME_MAX];

	/* Each group of a LeaderWorkerSet is a job of its own, and has its leader's name. */
	if (!pod || !pod->owner.name || traits->variables.values[VAR_LWS_LEADER_ADDRESS])
		job_add_id(job, arena, kubernetes_job(traits, name));
	if (!pod)
		return;
	job_add_id(job, arena, pod->owner.name);
	job->pod_namespace = job->pod_namespace ?: pod->namespace_name;
	if (!job->owner && pod->owner.name)
		job->owner = arena_printf(arena, "%s/%s", pod->owner.kind, pod->owner.name);
}

void schedulers_name_job(const struct traits *traits, struct arena *arena, struct job *job)
{
	const struct variables *variables = &traits->variables;
	const char *const *values = variables->values;
	const char *run = values[VAR_TORCHELASTIC_RUN_ID];
	char name[POD_NAME_MAX];
	char task_text[JOB_ID_MAX + 1];
	const char *task = slurm_task(variables, task_text);

	/* An array's last task has the array's number, which to scancel means all its tasks. */
	job_add_id(job, arena, task);
	/* Any other could be a plain job that a task has submitted, since sbatch exports it all. */
	if (task && values[VAR_SLURM_JOB_ID] &&
	    !text_equal(values[VAR_SLURM_JOB_ID], values[VAR_SLURM_ARRAY_JOB_ID]))
		job->number = job->number
				      ?: arena_printf(arena, "%.*s", JOB_ID_MAX,
						      values[VAR_SLURM_JOB_ID]);
	job_add_id(job, arena, values[VAR_SLURM_JOB_ID]);
	add_pod(job, arena, traits);
	job_add_id(job, arena, ray_job(variables));
	job_add_id(job, arena, run && !text_equal(run, "none") ? run : NULL);
	job_add_id(job, arena, dns_label(values[VAR_LWS_LEADER_ADDRESS], 1, name));
	job_add_id(job, arena, slurm_name(variables));
	add_joined_id(job, arena, task, '.', values[VAR_SLURM_STEP_ID]);
	add_joined_id(job, arena, values[VAR_SLURM_JOB_ID], '.', values[VAR_SLURM_STEP_ID]);
}
