// SPDX-License-Identifier: MIT
#include "coordinator/via/srun.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "coordinator/via/slurm_job.h"

#define ENVIRON_BYTES_MAX (4 << 20)

bool srun_has_pid(uint32_t pid)
{
	char path[32], name[16];

	snprintf(path, sizeof(path), "/proc/%u/comm", pid);
	return file_read_start(AT_FDCWD, path, name, sizeof(name)) > 0 &&
	       text_equal(name, "srun\n");
}

/* srun forks a helper of the same name, which cleans up if srun is killed. */
static uint32_t main_srun(struct arena *arena, uint32_t pid)
{
	char status[512] = "";

	file_read_start(AT_FDCWD, arena_printf(arena, "/proc/%u/status", pid), status,
			sizeof(status));

	uint32_t parent = strtoul(text_after(status, "\nPPid:"), NULL, 10);

	return srun_has_pid(parent) ? parent : pid;
}

/* The job in which @pid was started, or NULL. */
static const char *job_around(struct arena *arena, uint32_t pid)
{
	_cleanup_(freep) char *entries = NULL;
	size_t size = 0;

	if (file_read(AT_FDCWD, arena_printf(arena, "/proc/%u/environ", pid), ENVIRON_BYTES_MAX,
		      &entries, &size))
		return NULL;
	for (const char *at = entries; at < entries + size; at += strlen(at) + 1)
		if (text_starts_with(at, "SLURM_JOB_ID=") && slurm_step_of(text_after(at, "=")))
			return arena_printf(arena, "%s", text_after(at, "="));
	return NULL;
}

/* Among the steps of @job, or of all jobs for NULL. @ret stays NULL if none has @srun_line. */
static int search_steps(struct plan *plan, const char *job, const char *srun_line, uint32_t uid,
			const char **ret)
{
	struct command_line line = { .environment = slurm_environment(plan, false, NULL) };
	_cleanup_(freep) char *answer = NULL;
	const char *id = "";

	engine_add(plan, &line, "scontrol", "--all", "show", "step", job);

	int result = engine_ask(plan, &line, &answer);

	for (char *rest = answer, *text; !result && !*ret && (text = strsep(&rest, "\n"));) {
		struct slurm_job found;

		/* Cut what follows the ID, and the step's component in "81234.0+1". */
		if (text_starts_with(text, "StepId=")) {
			char *step = strchrnul(text, '.');

			step[strcspn(step, "+ ")] = '\0';
			id = text_after(text, "=");
		}
		if (!text_equal(text + strspn(text, " "), srun_line) || !slurm_step_of(id))
			continue;
		result = slurm_job_find(plan, id, &found);
		if (!result && found.uid == uid)
			*ret = arena_printf(plan->arena, "%s%s", found.number, slurm_step_of(id));
	}
	return result;
}

int srun_find_step(uint32_t pid, int64_t timeout_ns, struct arena *arena, struct error *err,
		   const char **ret)
{
	const struct via_options options = { .via = "slurm", .timeout_ns = timeout_ns };
	struct plan plan = { .options = &options,
			     .began_ns = clock_monotonic_ns(),
			     .arena = arena,
			     .err = &(struct error){ 0 } };
	char host[HOST_NAME_MAX + 1] = "";
	struct stat process;

	if (stat(arena_printf(arena, "/proc/%u", pid), &process))
		return error_say(err, -ENOENT, "there is no process %u", pid);
	gethostname(host, sizeof(host) - 1);

	const char *job = job_around(arena, pid);
	const char *line = arena_printf(arena, "SrunHost:Pid=%.*s:%u", (int)strcspn(host, "."),
					host, main_srun(arena, pid));

	/* The list of all steps is long, and in Slurm 22.05 it lacks those of arrays. */
	*ret = NULL;
	if (job && !search_steps(&plan, job, line, process.st_uid, ret) && *ret)
		return 0;
	plan.err = err;

	int result = search_steps(&plan, NULL, line, process.st_uid, ret);

	if (*ret || (result && !strstr(err->message, "Invalid job id")))
		return result;
	return error_say(err, -EINPROGRESS, "srun (process %u) has no running step", pid);
}
