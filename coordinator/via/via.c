// SPDX-License-Identifier: MIT
#include "coordinator/via/via.h"

#include "base/clock.h"
#include "base/detached.h"
#include "base/text.h"
#include "coordinator/via/engine.h"
#include "protocol/capture.h"

static const struct engine {
	const char *name;
	int (*plan)(struct plan *plan);
	bool finds_hosts; /* given the job */
	bool has_pods;
} engines[] = {
	{ "slurm", slurm_plan, .finds_hosts = true },
	{ "ssh", ssh_plan, .finds_hosts = false },
	{ "kubectl", kubectl_plan, .finds_hosts = true, .has_pods = true },
};

/* @ret_job is what follows the colon in "slurm:81234", or NULL. */
static const struct engine *find_engine(const char *text, const char **ret_job)
{
	for_each_item(engine, engines, ARRAY_SIZE(engines)) {
		if (!text_starts_with(text, engine->name))
			continue;

		const char *rest = text + strlen(engine->name);

		*ret_job = *rest ? rest + 1 : NULL;
		if (!*rest || (*rest == ':' && rest[1] && engine->finds_hosts))
			return engine;
	}
	return NULL;
}

int via_parse_engine(const char *text, struct error *err, void *value)
{
	const char *job;

	if (!find_engine(text, &job))
		return error_say(err, -EINVAL,
				 "expected slurm, ssh, kubectl, slurm:JOB or kubectl:JOB");
	*(const char **)value = text;
	return 0;
}

int via_parse_argument(const char *text, struct error *err, void *value)
{
	struct via_arguments *arguments = value;

	if (arguments->count == VIA_ARGUMENTS_MAX)
		return error_say(err, -E2BIG, "expected at most %d of these", VIA_ARGUMENTS_MAX);
	arguments->items[arguments->count++] = text;
	return 0;
}

const char *via_namespace_limit(const struct via_options *options)
{
	const char *job;
	const struct engine *engine = options->via ? find_engine(options->via, &job) : NULL;

	return engine && engine->has_pods ? NULL : options->pod_namespace;
}

int via_check(const struct via_options *options, struct error *err)
{
	const char *job = NULL;
	const struct engine *engine = options->via ? find_engine(options->via, &job) : NULL;
	bool has_hosts = options->hosts || options->host_file;

	if ((options->container || options->debug_image) && !(engine && engine->has_pods))
		return error_say(err, -EINVAL, "--container and --debug-image need --via kubectl");
	if (!engine && (has_hosts || options->arguments.count))
		return error_say(
			err, -EINVAL,
			"--hosts, --hostfile and --via-option need --via, as in --via ssh");
	if (!engine)
		return 0;
	if (!has_hosts && !engine->finds_hosts)
		return error_say(err, -EINVAL, "--via %s needs --hosts or --hostfile",
				 engine->name);
	if (options->remote_path && options->remote_path[0] == '-')
		return error_say(err, -EINVAL, "--remote-path must not start with a dash");
	return 0;
}

/* True once via_plan() has found pods by their labels. */
static bool takes_any_job(const struct via_options *options)
{
	return options->labelled_job && options->job && text_equal(options->job, JOB_ANY);
}

int via_plan(struct via_options *options, struct arena *arena, struct error *err,
	     struct agent_launch **ret, uint32_t *ret_count)
{
	struct plan plan = {
		.options = options, .began_ns = clock_monotonic_ns(), .arena = arena, .err = err
	};
	const struct engine *engine = find_engine(options->via, &plan.job);
	int result =
		engine ? via_check(options, err) : via_parse_engine(options->via, err, &plan.job);

	if (!result && options->hosts)
		result = hostlist_add_text(&plan.hosts, options->hosts, arena, err);
	if (!result && options->host_file)
		result = detached_check_file(options->host_file,
					     plan.began_ns + (options->timeout_ns ?: NS_PER_S), err)
				 ?: hostlist_add_file(&plan.hosts, options->host_file, arena, err);
	if (result || !engine)
		return error_code(result);

	plan.allocation = &options->allocation;
	plan.job_is_explicit = plan.job;
	plan.job = plan.job ?: takes_any_job(options) ? options->labelled_job : options->job;
	options->labelled_job = engine->has_pods ? plan.job : NULL;
	result = engine->plan(&plan);
	if (!plan.job_is_explicit || !options->job)
		options->job = plan.job;
	*ret = plan.launches;
	*ret_count = plan.launch_count;
	return result;
}

void via_explain(const struct via_options *options, struct error *err)
{
	const char *name = options->labelled_job;

	if (!takes_any_job(options))
		return;
	if (err->code == -ENOTUNIQ)
		error_remedy(err, "choose one with --via kubectl:%s --job NAME", name);
	if (err->code == -ENOENT) {
		error_say(err, -ENOENT, "no rank is in sight in the pods of %s", name);
		error_remedy(err,
			     "name the job's container with --container; `hangdx jobs --via "
			     "kubectl:%s` says if a pod did not answer",
			     name);
	}
}
