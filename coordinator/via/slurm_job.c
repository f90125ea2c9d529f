// SPDX-License-Identifier: MIT
#include "coordinator/via/slurm_job.h"

#include <ctype.h>

#include "base/log.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define SQUEUE_COLUMNS                                                \
	"JobID:|,JobArrayID:|,State:|,UserID:|,GroupID:|,NodeList:|," \
	"tres-per-job:;,tres-per-node:;,tres-per-socket:;,tres-per-task:;"

/* In the order in which one job is preferred to another that fits as well. */
enum phase {
	PHASE_ENDED,
	PHASE_WAITING,
	PHASE_RUNNING
};

struct job_list {
	struct slurm_job *jobs;
	uint32_t count;
};

static bool starts_with_any(const char *text, const char *const *prefixes)
{
	while (*prefixes && !text_starts_with(text, *prefixes))
		prefixes++;
	return *prefixes;
}

#define STARTS_WITH_ANY(text, ...) starts_with_any(text, (const char *[]){ __VA_ARGS__, NULL })

static bool is_passed_on(const char *entry, bool is_for_other_user)
{
	if (STARTS_WITH_ANY(entry, "SLURM_CONF", "SLURM_CLUSTERS="))
		return true;
	/* That user can read the variables, and ours may hold secrets. */
	if (is_for_other_user)
		return STARTS_WITH_ANY(entry, "PATH=", "LD_LIBRARY_PATH=", "HANGDX_NO_");
	return text_starts_with(entry, "SLURM_JWT=") ||
	       !STARTS_WITH_ANY(entry, "SLURM_", "_SLURM_", "SRUN_", "SQUEUE_", "SCONTROL_");
}

char **slurm_environment(struct plan *plan, bool is_for_other_user, const char *extra)
{
	char **kept = NULL;
	uint32_t count = 0;

	for (char **entry = environ; *entry; entry++)
		if (is_passed_on(*entry, is_for_other_user))
			arena_push(plan->arena, kept, count, *entry);
	if (extra)
		arena_push(plan->arena, kept, count, (char *)extra);
	arena_push(plan->arena, kept, count, NULL);
	return kept;
}

/* Of the "81234", "81230_4" or "81234+1" that @text starts with; or 0. */
static size_t id_length(const char *text)
{
	size_t length = strspn(text, DIGITS);

	if (length && (text[length] == '_' || text[length] == '+') &&
	    isdigit((unsigned char)text[length + 1]))
		length += 1 + strspn(text + length + 1, DIGITS);
	return length;
}

static bool is_number(const char *text)
{
	return *text && !text[strspn(text, DIGITS)];
}

const char *slurm_step_of(const char *text)
{
	const char *rest = text + id_length(text);

	return rest > text && (!*rest || (*rest == '.' && is_number(rest + 1))) ? rest : NULL;
}

static const char *copy_until(struct plan *plan, const char *text, const char *ends)
{
	return arena_printf(plan->arena, "%.*s", (int)strcspn(text, ends), text);
}

static enum phase phase_of(const struct slurm_job *job)
{
	if (text_equal(job->state, "RUNNING"))
		return PHASE_RUNNING;
	return STARTS_WITH_ANY(job->state, "PENDING", "CONFIGURING", "REQUEUE", "RESV_DEL_HOLD",
			       "SPECIAL_EXIT", "RESIZING", "SIGNALING", "SUSPENDED", "STOPPED")
		       ? PHASE_WAITING
		       : PHASE_ENDED;
}

/* The items are as "gres/gpu", "gres/gpu=2" or "gres/gpu:a100:2"; before 23.11, as "gres:gpu:2". */
static bool names_gpus(char *requests)
{
	for (char *item; (item = strsep(&requests, ";,"));) {
		item += STARTS_WITH_ANY(item, "gres/", "gres:") ? strlen("gres/") : 0;
		if ((text_equal(item, "gpu") || STARTS_WITH_ANY(item, "gpu:", "gpu=")) &&
		    !text_ends_with(item, ":0") && !text_ends_with(item, "=0"))
			return true;
	}
	return false;
}

/* Sorted by ID, the components of a job follow each other. */
static void add_row(struct plan *plan, struct job_list *list, char *text)
{
	enum {
		NUMBER,
		SHOWN,
		STATE,
		UID,
		GID,
		NODES,
		FIELD_COUNT
	};
	const char *fields[FIELD_COUNT];
	uint64_t uid, gid;

	for_each_item(field, &fields[0], FIELD_COUNT)
		*field = arena_printf(plan->arena, "%s", strsep(&text, "|") ?: "");
	if (!is_number(fields[NUMBER]) || !slurm_step_of(fields[SHOWN]) ||
	    *slurm_step_of(fields[SHOWN]) || text_to_number(fields[UID], UINT32_MAX - 1, &uid) ||
	    text_to_number(fields[GID], UINT32_MAX - 1, &gid))
		return;

	const char *id = copy_until(plan, fields[SHOWN], "+"), *plus = strchr(fields[SHOWN], '+');
	struct slurm_job *job = list->count ? &list->jobs[list->count - 1] : NULL;

	if (!job || !text_equal(job->id, id))
		job = arena_append(plan->arena, list->jobs, list->count);
	if (!job)
		return;
	if (!job->component_count)
		*job = (struct slurm_job){ .number = plus ? id : fields[NUMBER],
					   .id = id,
					   .state = fields[STATE],
					   .uid = uid,
					   .gid = gid };
	if (phase_of(job) == PHASE_RUNNING)
		job->state = fields[STATE];
	arena_push(plan->arena, job->components, job->component_count,
		   (struct slurm_component){ plus ? plus + 1 : NULL, fields[NODES],
					     names_gpus(text) });
}

static int ask_squeue(struct plan *plan, const char *filter, bool is_own, struct job_list *ret)
{
	_cleanup_(freep) char *answer = NULL;
	struct command_line line = { .environment = slurm_environment(plan, false, NULL) };

	engine_add(plan, &line, "squeue", "--noheader", "--all", "--array", "--sort=i",
		   engine_flag(plan, "--Format", SQUEUE_COLUMNS),
		   is_own ? arena_printf(plan->arena, "--user=%u", getuid()) : NULL,
		   filter ? "--states=all" : "--states=RUNNING", filter);

	int result = engine_ask(plan, &line, &answer);

	*ret = (struct job_list){ 0 };
	for (char *rest = answer, *text; (text = strsep(&rest, "\n"));)
		add_row(plan, ret, text);
	if (result == -EIO)
		error_remedy(plan->err, "`squeue --me` lists your jobs");
	if (!result)
		return 0;
	/* -ENOENT is for the job, which Slurm forgets some minutes after its end; not for squeue.
	 */
	plan->err->code = strstr(plan->err->message, "Invalid job id") ? -ENOENT : -EIO;
	return plan->err->code;
}

static void keep_liveliest(struct job_list *list)
{
	enum phase best = PHASE_ENDED;
	uint32_t kept = 0;

	for_each_item(job, list->jobs, list->count) {
		if (phase_of(job) > best) {
			best = phase_of(job);
			kept = 0;
		}
		if (phase_of(job) == best)
			list->jobs[kept++] = *job;
	}
	list->count = best == PHASE_ENDED && kept ? 1 : kept;
}

/* squeue takes the number of an array's last task for the whole array. */
static void keep_numbered_task(struct job_list *list, const char *number)
{
	struct slurm_job *task = NULL;
	uint32_t count = 0;

	/* Tasks that have yet to start all have the array's number. */
	for_each_item(job, list->jobs, list->count) {
		if (text_equal(job->number, number) && phase_of(job) != PHASE_ENDED) {
			task = job;
			count++;
		}
	}
	if (count != 1 || list->count == 1 || phase_of(task) != PHASE_RUNNING)
		return;
	if (!text_equal(getenv("SLURM_JOB_ID") ?: "", number))
		log_line("%s is task %s of an array; its other tasks are left out", number,
			 task->id);
	*list = (struct job_list){ task, 1 };
}

static int refuse_several(struct plan *plan, const struct job_list *list)
{
	const char *ids = list->jobs[0].id;

	for (uint32_t i = 1; i < list->count && strlen(ids) < ERROR_TEXT_MAX; i++)
		ids = arena_printf(plan->arena, "%s, %s", ids, list->jobs[i].id);
	error_say(plan->err, -ENOTUNIQ, "%u Slurm jobs fit: %s", list->count, ids);
	error_remedy(plan->err, "choose one, as in %s%s",
		     plan->job && !slurm_step_of(plan->job) ? "--via slurm:" : "--job ",
		     list->jobs[0].id);
	return -ENOTUNIQ;
}

static int find_one(struct plan *plan, const char *text, struct slurm_job *ret)
{
	const char *id = text && slurm_step_of(text) ? copy_until(plan, text, "+.") : NULL;
	const char *filter =
		id ? engine_flag(plan, "--jobs", id) : engine_flag(plan, "--name", text);
	struct job_list list;
	int result = ask_squeue(plan, filter, !text || (!id && geteuid()), &list);

	if (result)
		return result;
	if (id)
		keep_numbered_task(&list, id);
	keep_liveliest(&list);
	if (list.count > 1)
		return refuse_several(plan, &list);
	if (list.count) {
		*ret = list.jobs[0];
		return 0;
	}
	if (text)
		error_say(plan->err, -ENOENT, "Slurm has no job %s", text);
	else
		error_say(plan->err, -ENOENT, "you have no running Slurm job");
	return -ENOENT;
}

int slurm_job_find(struct plan *plan, const char *text, struct slurm_job *ret)
{
	int result = find_one(plan, text, ret);

	/* A component's own number or name lists no other component. */
	if (!result && ret->component_count && ret->components[0].group &&
	    !(text && text_equal(copy_until(plan, text, "+."), ret->id)))
		result = find_one(plan, ret->id, ret);
	return result;
}

int slurm_job_check_state(struct plan *plan, const struct slurm_job *job)
{
	if (phase_of(job) == PHASE_RUNNING)
		return 0;
	return error_say(plan->err, phase_of(job) == PHASE_WAITING ? -EINPROGRESS : -ENOENT,
			 "Slurm job %s is %s, not running", job->id, job->state);
}
