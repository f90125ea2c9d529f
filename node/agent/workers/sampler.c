// SPDX-License-Identifier: MIT
#include "node/agent/workers/sampler.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <uthash.h>

#include "base/clock.h"
#include "node/agent/workers/sleepers.h"
#include "node/agent/workers/sources.h"
#include "node/process/doctor_checks.h"
#include "node/process/owner.h"
#include "node/symbols/module.h"

#define KNOWN_MAX 8192
#define KNOWN_IDLE_NS (120 * NS_PER_S)
#define ROUTINE_PARTIALS_MAX 2 /* before the stacks, and after them */
#define SWEEP_INTERVAL_NS NS_PER_S

/* A process that has been sampled before. */
struct known {
	uint32_t pid;
	struct target *target;
	void *memos[SOURCES_MAX];
	struct sleepers sleepers;
	int64_t used_ns;
	UT_hash_handle hh;
};

struct sampler {
	void *states[SOURCES_MAX];
	struct module_cache *modules;
	sampler_callback before_blocking;
	void *context;
	struct known *known; /* the longest unused first */
	int64_t swept_ns;
};

static void known_destroy(struct sampler *sampler, struct known *known)
{
	for (size_t i = 0; i < source_count; i++) {
		if (known->memos[i] && sources[i]->forget)
			sources[i]->forget(sampler->states[i], known->memos[i]);
		else
			free(known->memos[i]);
	}
	sleepers_deinit(&known->sleepers);
	target_destroy(known->target);
	free(known);
}

static struct known *take_known(struct sampler *sampler, uint32_t pid)
{
	struct known *known;

	HASH_FIND(hh, sampler->known, &pid, sizeof(pid), known);
	if (known)
		HASH_DEL(sampler->known, known);
	return known;
}

int sampler_create(sampler_callback before_blocking, void *context, struct sampler **ret)
{
	_cleanup_(sampler_destroyp) struct sampler *sampler = calloc(1, sizeof(*sampler));

	if (!sampler || module_cache_create(NULL, &sampler->modules))
		return -ENOMEM;
	for (size_t i = 0; i < source_count; i++) {
		sampler->states[i] = calloc(1, sources[i]->state_size ?: 1);
		if (!sampler->states[i])
			return -ENOMEM;
	}
	sampler->before_blocking = before_blocking;
	sampler->context = context;
	*ret = take_ptr(sampler);
	return 0;
}

void sampler_destroy(struct sampler *sampler)
{
	if (!sampler)
		return;
	while (sampler->known)
		known_destroy(sampler, take_known(sampler, sampler->known->pid));
	for (size_t i = source_count; i-- > 0;) {
		if (sampler->states[i] && sources[i]->deinit)
			sources[i]->deinit(sampler->states[i]);
		free(sampler->states[i]);
	}
	module_cache_destroy(sampler->modules);
	free(sampler);
}

/* Else a worker would grow with the rate at which jobs come and go. */
static void forget_ended(struct sampler *sampler)
{
	struct known *known, *next;

	if (clock_monotonic_ns() - sampler->swept_ns < SWEEP_INTERVAL_NS)
		return;
	sampler->swept_ns = clock_monotonic_ns();
	HASH_ITER(hh, sampler->known, known, next) {
		if (faccessat(known->target->proc_fd, "stat", F_OK, 0))
			known_destroy(sampler, take_known(sampler, known->pid));
	}
}

static int open_known(struct sampler *sampler, const struct task *task, struct error *err,
		      struct known **ret)
{
	struct known *known = take_known(sampler, task->pid);

	if (known && known->target->start_ticks == task->start_ticks) {
		*ret = known;
		return 0;
	}
	if (known)
		known_destroy(sampler, known);
	forget_ended(sampler);
	known = calloc(1, sizeof(*known));
	if (!known)
		return error_set(err, -ENOMEM, "cannot open the process");
	known->pid = task->pid;

	int result = target_create(task->pid, task->start_ticks, err, &known->target);
	if (result)
		free(known);
	else
		*ret = known;
	return result;
}

static void keep_known(struct sampler *sampler, struct known *known)
{
	known->used_ns = clock_monotonic_ns();
	while (sampler->known && (HASH_COUNT(sampler->known) >= KNOWN_MAX ||
				  known->used_ns - sampler->known->used_ns > KNOWN_IDLE_NS))
		known_destroy(sampler, take_known(sampler, sampler->known->pid));
	HASH_ADD(hh, sampler->known, pid, sizeof(known->pid), known);
	if (!known->hh.tbl)
		known_destroy(sampler, known);
}

static void note_failure(struct sample *sample, struct arena *arena, uint32_t pid,
			 const struct error *err)
{
	struct gap gap = { err->message, err->remedy };

	if (err->code == -ESRCH) {
		sample->status = SAMPLE_EXITED;
		return;
	}
	if (err->code == -EPERM) {
		sample->status = SAMPLE_DENIED;
		gap = doctor_explain_denial(pid, arena);
	}
	sample_add_gap(sample, arena, gap.what, gap.remedy);
}

static void run_source(struct sampler *sampler, size_t index, struct known *known,
		       struct evidence_context *context)
{
	struct error err = { 0 };

	context->memo = &known->memos[index];

	int result = sources[index]->gather(sampler->states[index], context, &err);
	if (!result)
		return;
	if (!*err.message)
		error_set(&err, result, "%s", sources[index]->name);
	err.code = result;
	note_failure(context->sample, context->arena, known->pid, &err);
}

/* Return: false if the process is not the asker's to read, in which case nothing of it is kept. */
static bool check_owner(const struct task *task, struct evidence_context *context)
{
	struct sample *sample = context->sample;

	if (task->uid == ANY_USER)
		return true;

	bool is_own = process_belongs_to(context->target->proc_fd, task->uid);

	/* Of one that has ended meanwhile, nobody can say whose it was when it was read. */
	if (sample->status == SAMPLE_EXITED ||
	    faccessat(context->target->proc_fd, "mem", F_OK, 0)) {
		*sample = (struct sample){ .time_ns = sample->time_ns, .status = SAMPLE_EXITED };
		return false;
	}
	if (is_own)
		return true;
	*sample = (struct sample){ .time_ns = sample->time_ns, .status = SAMPLE_DENIED };
	sample_add_gap(sample, context->arena,
		       "a process that is another user's, or has asked not to be read",
		       "ask an operator to take the snapshot");
	return false;
}

static void run_sources(struct sampler *sampler, const struct task *task, struct known *known,
			struct evidence_context *context)
{
	uint32_t partial_count = 0;

	for (int may_block = 0; may_block <= !task->quick; may_block++) {
		for (size_t i = 0; i < source_count; i++) {
			if (sources[i]->may_block != may_block)
				continue;
			/* A routine sample that blocks is worth no more than its stacks. */
			if (may_block && sampler->before_blocking &&
			    (!task->is_routine || partial_count++ < ROUTINE_PARTIALS_MAX))
				sampler->before_blocking(sampler->context, context->sample);
			run_source(sampler, i, known, context);
			/* Checked after each source, since an exec can come at any time. */
			if (!check_owner(task, context) || context->sample->status != SAMPLE_READ)
				return;
			if (i == 0 && task->is_routine)
				sleepers_recall(&known->sleepers, context);
		}
	}
	if (task->is_routine && !task->quick && !task->is_last)
		sleepers_note(&known->sleepers, context);
}

void sampler_take(struct sampler *sampler, const struct task *task, struct arena *arena,
		  struct dictionary *dictionary, struct sample *ret)
{
	struct error err = { 0 };
	struct known *known;

	*ret = (struct sample){ .time_ns = clock_monotonic_ns() + task->wall_offset_ns };
	if (open_known(sampler, task, &err, &known)) {
		ret->status = SAMPLE_FAILED;
		note_failure(ret, arena, task->pid, &err);
		return;
	}

	struct evidence_context context = {
		.target = known->target,
		.modules = sampler->modules,
		.sample = ret,
		.arena = arena,
		.dictionary = dictionary,
		.backend = task->backend,
		.wall_offset_ns = task->wall_offset_ns,
		.may_ptrace = task->may_ptrace,
		.is_last = task->is_last,
		.gpu_request = &task->gpu,
		.omits_job_text = task->omits_job_text,
		.is_routine = task->is_routine,
		.role = task->role,
		.sleepers = task->is_routine ? &known->sleepers.sample : NULL,
		.rank_tag = task->rank_tag,
		.session = task->session,
		.job_pids = task->pids,
		.job_pid_count = task->pid_count,
	};
	module_cache_trim(sampler->modules);
	run_sources(sampler, task, known, &context);
	if (ret->status == SAMPLE_READ && !ret->thread_count)
		ret->status = SAMPLE_FAILED;
	if (ret->status == SAMPLE_EXITED)
		known_destroy(sampler, known);
	else
		keep_known(sampler, known);
}

void sampler_describe_host(struct sampler *sampler, const struct evidence_search *search,
			   struct arena *arena, struct host_gpus *ret)
{
	for (size_t i = 0; i < source_count; i++)
		if (sources[i]->describe_host)
			sources[i]->describe_host(sampler->states[i], search, arena, ret);
}

void sampler_check(struct sampler *sampler, struct arena *arena, struct check **checks,
		   uint32_t *count)
{
	for (size_t i = 0; i < source_count; i++)
		if (sources[i]->check)
			sources[i]->check(sampler->states[i], arena, checks, count);
}
