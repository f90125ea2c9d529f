// SPDX-License-Identifier: MIT
/* One `kubectl exec` into each running pod of the job. */
#include "base/text.h"
#include "coordinator/via/engine.h"

/* The labels in which controllers put their object's name. */
static const char *const job_labels[] = {
	"training.kubeflow.org/job-name",   /* PyTorchJob, MPIJob, JAXJob */
	"jobset.sigs.k8s.io/jobset-name",   /* JobSet, and the TrainJob that makes one */
	"leaderworkerset.sigs.k8s.io/name", /* LeaderWorkerSet */
	"job-name",			    /* Job */
	"ray.io/cluster",		    /* RayCluster */
};

static struct command_line start_line(struct plan *plan)
{
	struct command_line line = { 0 };

	engine_add(plan, &line, "kubectl",
		   engine_flag(plan, "--namespace", plan->options->pod_namespace));
	engine_add_user_arguments(plan, &line);
	return line;
}

static int add_labelled_pods(struct plan *plan, const char *label)
{
	_cleanup_(freep) char *answer = NULL;
	struct command_line line = start_line(plan);

	engine_add(plan, &line, "get", "pods", "--field-selector=status.phase=Running",
		   arena_printf(plan->arena, "--selector=%s=%s", label, plan->job),
		   "--output=jsonpath={.items[*].metadata.name}");

	int result = engine_ask(plan, &line, &answer);

	if (result || !answer[strspn(answer, " \n")])
		return result;
	return hostlist_add_text(&plan->hosts, answer, plan->arena, plan->err);
}

static int find_pods(struct plan *plan)
{
	if (!plan->job || !plan->job[0])
		return error_say(plan->err, -EINVAL,
				 "--via kubectl needs a job, as in --via kubectl:NAME, or the pods "
				 "in --hosts");
	/* A comma or an operator would change what the selector means. */
	if (!hostlist_is_name(plan->job))
		return error_say(plan->err, -EINVAL, "'%s' is not the name of a Kubernetes job",
				 plan->job);
	for_each_item(label, job_labels, ARRAY_SIZE(job_labels)) {
		int result = add_labelled_pods(plan, *label);

		if (result || plan->hosts.count)
			return result;
	}
	error_say(plan->err, -ENOENT, "no running pod in %s%s belongs to a job named %s",
		  plan->options->pod_namespace ? "namespace " : "",
		  plan->options->pod_namespace ?: "the current namespace", plan->job);
	error_remedy(plan->err, "check --namespace, or name the pods with --hosts");
	return -ENOENT;
}

int kubectl_plan(struct plan *plan)
{
	int result = plan->hosts.count ? 0 : find_pods(plan);

	for (uint32_t i = 0; i < plan->hosts.count && !result; i++) {
		const char **pod = &plan->hosts.names[i];
		struct command_line line = start_line(plan);

		engine_add(plan, &line, "exec", "--stdin", *pod,
			   engine_flag(plan, "--container", plan->options->container), "--",
			   plan->options->remote_path ?: "hangdx", "agent", "--stdio",
			   engine_flag(plan, "--name", *pod));
		result = engine_launch(plan, &line, pod, 1);
	}
	return result;
}
