// SPDX-License-Identifier: MIT
#include "protocol/kubernetes.h"

#include "base/cleanup.h"
#include "base/text.h"

#define NAMESPACE_BYTES_MAX 63
#define KUBEFLOW_JOB "training.kubeflow.org/job-name"
#define KUBEFLOW_OPERATOR "training.kubeflow.org/operator-name"

bool namespaces_are_valid(const char *list)
{
	for (const char *name = list;; name++) {
		size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-");

		name += length;
		if (!length || length > NAMESPACE_BYTES_MAX || *name != ',')
			return length && length <= NAMESPACE_BYTES_MAX && !*name &&
			       name - list <= NAMESPACES_BYTES_MAX;
	}
}

bool namespaces_allow(const char *list, const char *name)
{
	if (!list || !*list)
		return true;
	for (size_t length; name && (length = strcspn(list, ",")); list += length + !!list[length])
		if (strlen(name) == length && !memcmp(list, name, length))
			return true;
	return false;
}

/* Those that make others come first: a JobSet makes Jobs, and so does an MPIJob. */
static const struct owner_label {
	const char *kind;
	const char *label;
	const char *kubeflow_operator;
} owner_labels[] = {
	{ "JobSet", "jobset.sigs.k8s.io/jobset-name", NULL },
	{ "LeaderWorkerSet", "leaderworkerset.sigs.k8s.io/name", NULL },
	{ "PyTorchJob", KUBEFLOW_JOB, "pytorchjob-controller" },
	{ "JAXJob", KUBEFLOW_JOB, "jaxjob-controller" },
	{ "MPIJob", KUBEFLOW_JOB, "mpijob-controller" },
	{ "MPIJob", KUBEFLOW_JOB, "mpi-operator" },
	{ "RayCluster", "ray.io/cluster", NULL },
	{ "vcjob", "volcano.sh/job-name", NULL },
	{ "Job", "job-name", NULL },
	{ "Job", "batch.kubernetes.io/job-name", NULL },
};

struct pod_owner pod_owner_of(const void *pod, pod_label_reader label)
{
	const char *kubeflow_operator = label(pod, KUBEFLOW_OPERATOR) ?: "";

	for_each_item(row, owner_labels, ARRAY_SIZE(owner_labels)) {
		const char *name = label(pod, row->label);

		if (name && *name &&
		    (!row->kubeflow_operator ||
		     text_equal(row->kubeflow_operator, kubeflow_operator)))
			return (struct pod_owner){ row->kind, name };
	}
	return (struct pod_owner){ 0 };
}
