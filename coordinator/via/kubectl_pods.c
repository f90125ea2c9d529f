// SPDX-License-Identifier: MIT
/* Ask kubectl for a job's pods, and choose the job's container in each. */
#include <jansson.h>

#include "base/text.h"
#include "coordinator/via/kubectl.h"

#define PODS_ASKED_BY_NAME_MAX 32 /* kubectl makes a request for each */

/* The labels in which controllers put their object's name. */
static const char *const job_labels[] = {
	"training.kubeflow.org/job-name",   /* PyTorchJob, MPIJob, JAXJob */
	"jobset.sigs.k8s.io/jobset-name",   /* JobSet, and the TrainJob that makes one */
	"leaderworkerset.sigs.k8s.io/name", /* LeaderWorkerSet */
	"volcano.sh/job-name",		    /* Volcano's Job */
	"ray.io/cluster",		    /* RayCluster */
};

/* What a PyTorchJob, a JAXJob and a TrainJob call the job's container. */
static const char *const job_containers[] = { "pytorch", "jax", "node" };

struct command_line kubectl_line(struct plan *plan)
{
	struct command_line line = { 0 };

	engine_add(plan, &line, "kubectl",
		   engine_flag(plan, "--namespace", plan->options->pod_namespace));
	engine_add_user_arguments(plan, &line);
	return line;
}

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

/* A copy, or NULL unless it is safe as an argument. */
static const char *name_at(struct plan *plan, const json_t *object, const char *key)
{
	const char *name = text_at(object, key);

	return hostlist_is_name(name) ? arena_printf(plan->arena, "%s", name) : NULL;
}

/* Devices come from a claim, or are resources with a domain, such as nvidia.com/gpu. */
static bool has_devices(const json_t *container)
{
	const json_t *resources = json_object_get(container, "resources");
	const char *resource;
	json_t *amount;

	json_object_foreach(json_object_get(resources, "limits"), resource, amount) {
		if (strchr(resource, '/') && !text_equal(json_string_value(amount) ?: "", "0"))
			return true;
	}
	return json_array_size(json_object_get(resources, "claims"));
}

static bool has_job_name(const json_t *container)
{
	for_each_item(name, job_containers, ARRAY_SIZE(job_containers))
		if (text_equal(text_at(container, "name"), *name))
			return true;
	return false;
}

/* Agents stay out of sidecars, whose small memory limits they could exceed. */
static const json_t *choose_container(const json_t *pod)
{
	const json_t *annotations =
		json_object_get(json_object_get(pod, "metadata"), "annotations");
	const char *usual = text_at(annotations, "kubectl.kubernetes.io/default-container");
	const json_t *best = NULL, *container;
	int best_score = -1;
	size_t index;

	json_array_foreach(json_object_get(json_object_get(pod, "spec"), "containers"), index,
			   container) {
		int score = 4 * has_devices(container) + 2 * has_job_name(container) +
			    text_equal(text_at(container, "name"), usual);

		if (score > best_score) {
			best = container;
			best_score = score;
		}
	}
	return best;
}

static const char *read_label(const void *labels, const char *key)
{
	return json_string_value(json_object_get(labels, key));
}

static struct pod_owner owner_of(struct plan *plan, const json_t *labels)
{
	struct pod_owner owner = pod_owner_of(labels, read_label);

	if (!owner.name || !hostlist_is_name(owner.name))
		return (struct pod_owner){ "", "" };
	return (struct pod_owner){ owner.kind, arena_printf(plan->arena, "%s", owner.name) };
}

static void add_pod(struct plan *plan, const json_t *object, struct kubectl_pods *pods)
{
	const json_t *metadata = json_object_get(object, "metadata");
	const struct kubectl_pod pod = {
		.name = name_at(plan, metadata, "name"),
		.namespace_name = name_at(plan, metadata, "namespace"),
		.container =
			plan->options->container ?: name_at(plan, choose_container(object), "name"),
		.uid = name_at(plan, metadata, "uid"),
		.owner = owner_of(plan, json_object_get(metadata, "labels")),
	};

	if (pod.name)
		arena_push(plan->arena, pods->items, pods->count, pod);
}

/* kubectl gives a list; or, if it was given one name, that pod or nothing. */
static int ask_for_pods(struct plan *plan, struct command_line *line, struct kubectl_pods *pods)
{
	_cleanup_(freep) char *text = NULL;
	json_error_t problem;

	engine_add(plan, line, "--output=json");

	int result = engine_ask(plan, line, &text);
	if (result || !*text)
		return result;

	json_t *answer = json_loads(text, JSON_ALLOW_NUL, &problem), *item;
	size_t index;

	if (!answer)
		return error_say(plan->err, -EBADMSG, "kubectl's list of pods is not JSON: %s",
				 problem.text);
	add_pod(plan, answer, pods);
	json_array_foreach(json_object_get(answer, "items"), index, item)
		add_pod(plan, item, pods);
	json_decref(answer);
	return plan->arena->failed ? error_set(plan->err, -ENOMEM, "cannot list the pods") : 0;
}

static int find_named(struct plan *plan, struct kubectl_pods *ret)
{
	struct command_line line = kubectl_line(plan);
	struct kubectl_pods found = { 0 };

	engine_add(plan, &line, "get", "pods");
	if (plan->hosts.count <= PODS_ASKED_BY_NAME_MAX)
		engine_add_all(plan, &line, plan->hosts.names, plan->hosts.count);
	engine_add(plan, &line, "--ignore-not-found");

	int result = ask_for_pods(plan, &line, &found);

	for_each_item(name, plan->hosts.names, plan->hosts.count) {
		struct kubectl_pod pod = { .name = *name };

		for_each_item(candidate, found.items, found.count)
			if (text_equal(candidate->name, *name))
				pod = *candidate;
		arena_push(plan->arena, ret->items, ret->count, pod);
	}
	return result;
}

static int find_labelled(struct plan *plan, const char *label, const char *value,
			 struct kubectl_pods *ret)
{
	struct command_line line = kubectl_line(plan);

	engine_add(plan, &line, "get", "pods", "--field-selector=status.phase=Running",
		   arena_printf(plan->arena, "--selector=%s=%s", label, value));
	return ask_for_pods(plan, &line, ret);
}

/* A RayJob's pods have only their cluster's name. Most clusters have no RayJobs, and refuse. */
static int find_of_ray_job(struct plan *plan, struct kubectl_pods *ret)
{
	_cleanup_(freep) char *cluster = NULL;
	struct command_line line = kubectl_line(plan);
	struct plan quiet = *plan;

	quiet.err = NULL;
	engine_add(plan, &line, "get", "rayjobs.ray.io", plan->job,
		   "--output=jsonpath={.status.rayClusterName}");
	if (engine_ask(&quiet, &line, &cluster) || !hostlist_is_name(cluster))
		return 0;
	return find_labelled(plan, "ray.io/cluster", cluster, ret);
}

int kubectl_find_pods(struct plan *plan, struct kubectl_pods *ret)
{
	int result = 0;

	if (plan->hosts.count)
		return find_named(plan, ret);
	if (!plan->job || !plan->job[0])
		return error_say(plan->err, -EINVAL,
				 "--via kubectl needs a job, as in --via kubectl:NAME, or the pods "
				 "in --hosts");
	/* A comma or an operator would change what the selector means. */
	if (!hostlist_is_name(plan->job))
		return error_say(plan->err, -EINVAL, "'%s' is not the name of a Kubernetes job",
				 plan->job);
	for (size_t i = 0; i < ARRAY_SIZE(job_labels) && !result && !ret->count; i++)
		result = find_labelled(plan, job_labels[i], plan->job, ret);
	if (!result && !ret->count)
		result = find_of_ray_job(plan, ret);
	/* Last, since a RayJob's submitter is a Job with the same name. */
	if (!result && !ret->count)
		result = find_labelled(plan, "job-name", plan->job, ret);
	if (result || ret->count)
		return result;
	error_say(plan->err, -ENOENT, "no running pod in %s%s belongs to a job named %s",
		  plan->options->pod_namespace ? "namespace " : "",
		  plan->options->pod_namespace ?: "the current namespace", plan->job);
	error_remedy(plan->err, "check --namespace, or name the pods with --hosts");
	return -ENOENT;
}
