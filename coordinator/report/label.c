// SPDX-License-Identifier: MIT
#include "coordinator/report/label.h"

#include <ctype.h>
#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "coordinator/analysis/explain/wording.h"
#include "coordinator/analysis/stacks/stack_info.h"

#define STACK_INFO_BYTES_MAX (1 << 20)
#define DATED_PAUSE_NS (12 * NS_PER_S * 3600)
#define CYCLE_SHOWN_MAX 10

const char *label_function(struct arena *arena, const struct frame *frame)
{
	return *frame->function ? frame->function
				: arena_printf(arena, "%#" PRIx64, frame->address);
}

const char *label_location(struct arena *arena, const struct frame *frame, bool is_full)
{
	if (frame->kind == FRAME_KERNEL)
		return "[kernel]";
	if (!is_full)
		return wording_location(arena, frame);
	if (*frame->file && frame->line)
		return arena_printf(arena, "%s:%u", frame->file, frame->line);
	return *frame->file ? frame->file : frame->module;
}

const char *label_frame(struct arena *arena, const struct frame *frame)
{
	const char *function = label_function(arena, frame);
	const char *location = label_location(arena, frame, false);

	if (!*location)
		return function;
	return arena_printf(arena, *location == '[' ? "%s %s" : "%s (%s)", function, location);
}

const char *label_status(enum verdict_status status)
{
	static const char *const words[] = {
		[VERDICT_UNKNOWN] = "CANNOT TELL", [VERDICT_HEALTHY] = "HEALTHY",
		[VERDICT_SLOW] = "SLOW",	   [VERDICT_STALLED] = "STALLED",
		[VERDICT_HUNG] = "HUNG",	   [VERDICT_FAILED] = "FAILED",
	};

	return words[status];
}

const char *label_role(const struct verdict *verdict, const struct finding *finding)
{
	if (finding->link_count)
		return finding->link_count == 1 ? "STOPPED LINK" : "STOPPED LINKS";
	if (finding->is_blamed)
		return verdict->status == VERDICT_SLOW ? "STRAGGLER" : "CULPRIT";
	if (cause_has(finding->cause, TRAIT_BLAMES_NO_RANK) && finding->cause != CAUSE_RANKS_UNSEEN)
		return "NOT BLAMED";
	return "SUSPECT";
}

const char *label_rows(const struct verdict *verdict)
{
	if (verdict->status == VERDICT_HEALTHY || verdict->status == VERDICT_SLOW)
		return "LAST SEEN";
	return verdict->row_count && *verdict->rows->operation ? "WAITING" : "RANKS";
}

const char *label_title(struct arena *arena, const struct capture *capture,
			const struct verdict *verdict)
{
	if (!verdict)
		return "Threads";
	return arena_printf(arena, "%s: %s", label_status(verdict->status),
			    label_job(arena, &capture->info.job));
}

const char *label_time(struct arena *arena, int64_t time_ns)
{
	time_t seconds = time_ns / NS_PER_S;
	char text[64] = "";
	struct tm parts;

	if (gmtime_r(&seconds, &parts))
		strftime(text, sizeof(text), "%F %T UTC", &parts);
	return arena_printf(arena, "%s", text);
}

/* In the reader's own time zone, as the logs beside the report most likely are. */
static const char *label_local_time(struct arena *arena, const struct terminal_style *style,
				    int64_t time_ns, bool has_date)
{
	time_t seconds = time_ns / NS_PER_S + (style->zone ? style->utc_offset_s : 0);
	char text[64] = "";
	struct tm parts;

	if (!(style->zone ? gmtime_r : localtime_r)(&seconds, &parts))
		return "";
	parts.tm_zone = style->zone ?: parts.tm_zone;
	strftime(text, sizeof(text), has_date ? "%T %Z on %F" : "%T", &parts);
	return arena_printf(arena, "%s", text);
}

const char *label_since(struct arena *arena, const struct terminal_style *style,
			const struct verdict *verdict)
{
	if (!verdict->since_ns)
		return "";
	return arena_printf(arena, ", since %s",
			    label_local_time(arena, style, verdict->since_ns,
					     verdict->pause_ns > DATED_PAUSE_NS));
}

const char *label_exception(struct arena *arena, const struct exception *exception)
{
	switch (exception->kind) {
	case EXCEPTION_HANDLED:
		return arena_printf(arena, "it is handling %s", exception->type);
	case EXCEPTION_UNCAUGHT:
		return arena_printf(arena, "nothing caught %s", exception->type);
	case EXCEPTION_EARLIER:
		return arena_printf(arena, "that followed from %s", exception->type);
	default:
		return *exception->task_name ? arena_printf(arena, "task \"%s\" has died of %s",
							    exception->task_name, exception->type)
					     : arena_printf(arena, "a future has failed with %s",
							    exception->type);
	}
}

const char *label_pass(struct arena *arena, const struct wait_row *row)
{
	return *row->pass ? arena_printf(arena, "%s pass", row->pass) : "";
}

const char *label_process(struct arena *arena, const struct capture *capture,
			  const struct process *process)
{
	const char *title = process->role == PROCESS_DRIVER   ? "driver, "
			    : process->role == PROCESS_HELPER ? "helper, "
							      : "";

	if (process_has_rank(process))
		title = arena_printf(arena, "%srank %u%s",
				     process->role == PROCESS_RANK ? "" : "child of ",
				     process->rank, process->pid ? ", " : "");
	if (!process->pid)
		return title;
	return arena_printf(arena, "%spid %u on %s: %s", title, process->pid,
			    capture->hosts[process->host].name,
			    *process->program ? process->program : process->name);
}

const char *label_thread(const struct thread *thread)
{
	const struct activity *activity = thread->activity;

	return *activity->python_name ? activity->python_name : activity->name;
}

const char *label_thread_id(struct arena *arena, const struct thread *thread)
{
	if (!thread->count)
		return arena_printf(arena, "thread %u", thread->tid);
	if (thread->owner == OWNER_CHILD_MAIN)
		return wording_count(arena, thread->count, "idle worker");
	return arena_printf(arena, "%s%s", wording_count(arena, thread->count, "thread"),
			    thread->owner == OWNER_CHILD ? " of idle workers" : "");
}

const char *label_coroutine(struct arena *arena, const struct coroutine *coroutine)
{
	return arena_printf(arena, "%s %s", wording_tasks(arena, coroutine),
			    coroutine->task_count > 1 ? "await" : "awaits");
}

const char *label_activity(struct arena *arena, const struct thread *thread)
{
	const struct thread_wait *wait = &thread->activity->wait;
	const char *text = wording_activity(arena, thread);

	if (thread->activity->holds_gil)
		text = arena_printf(arena, "holds the GIL and %s", text);
	if (!wait->holder_tid && !wait->holder_pid)
		return text;
	return arena_printf(arena, "%s [%s %u]", text, wait->holder_tid ? "thread" : "pid",
			    wait->holder_tid ?: wait->holder_pid);
}

const char *label_variables(struct arena *arena, const struct activity *activity, uint32_t frame)
{
	const char *text = "";

	for_each_item(variable, activity->variables, activity->variable_count) {
		if (variable->frame != frame)
			continue;
		text = variable->is_real ? arena_printf(arena, "%s %s=%g", text, variable->name,
							variable->real)
					 : arena_printf(arena, "%s %s=%" PRId64, text,
							variable->name, variable->integer);
	}
	return text + (*text == ' ');
}

const char *label_operation(struct arena *arena, const struct operation *operation)
{
	const char *text =
		arena_printf(arena, "%s #%" PRIu64, operation->name, operation->sequence);

	return operation->peer < 0 ? text
				   : arena_printf(arena, "%s with rank %d", text, operation->peer);
}

const struct frame *label_issuing_frame(const struct capture *capture,
					const struct operation *operation)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(STACK_INFO_BYTES_MAX);
	struct stack_infos infos = { .dictionary = &capture->dictionary, .arena = &arena };

	return stack_infos_get(&infos, operation->stack_id)->place;
}

const char *label_span(struct arena *arena, uint64_t duration_ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	double value = (double)duration_ns;
	size_t unit = 0;

	for (; value >= 999.5 && unit + 1 < ARRAY_SIZE(units); unit++)
		value /= 1000;
	return arena_printf(arena, "%.*f %s",
			    !unit || value >= 99.95 ? 0
			    : value >= 9.995	    ? 1
						    : 2,
			    value, units[unit]);
}

const char *label_group(struct arena *arena, const struct wait_row *row)
{
	const char *name = isdigit((unsigned char)*row->group)
				   ? arena_printf(arena, "group %s", row->group)
				   : row->group;

	if (!row->sequence)
		return name;
	return arena_printf(arena, "%s%s#%" PRIu64, name, *name ? " " : "", row->sequence);
}

const char *label_finding(struct arena *arena, const struct finding *finding)
{
	const char *text = wording_ranks(arena, &finding->ranks);
	bool has_host = finding->host && *finding->host->name;

	if (finding->link_count == 1)
		return arena_printf(arena, "from rank %u to rank %u", finding->links->from.rank,
				    finding->links->to.rank);
	if (finding->link_count)
		return arena_printf(arena, "which hold up %s", text);
	if (has_host && rankset_size(&finding->ranks) > 1)
		text = arena_printf(arena, "%s; shown: rank %u", text,
				    finding->ranks.ranges->first);
	if (has_host)
		text = arena_printf(arena, "%s on %s", text, finding->host->name);
	if (finding->process && *finding->process->pod)
		text = arena_printf(arena, "%s, pod %s", text, finding->process->pod);
	if (finding->process && *finding->process->container)
		text = arena_printf(arena, "%s, container %s", text, finding->process->container);
	if (finding->process && finding->process->pid)
		text = arena_printf(arena, "%s, pid %u", text, finding->process->pid);
	return text;
}

const char *label_job(struct arena *arena, const struct job *job)
{
	const char *text = *job->id ? arena_printf(arena, "job %s", job->id) : "the job";

	if (*job->owner)
		text = arena_printf(arena, "%s (%s)", text, job->owner);
	if (*job->pod_namespace)
		text = arena_printf(arena, "%s in namespace %s", text, job->pod_namespace);
	return text;
}

const char *label_coverage(struct arena *arena, const struct terminal_style *style,
			   const struct capture *capture, const struct verdict *verdict)
{
	const char *ranks = wording_count(arena, verdict->world_size, "rank");

	if (capture->info.source == CAPTURE_LOG && !verdict->world_size)
		return "the files name no rank";
	if (capture->info.source == CAPTURE_LOG)
		return arena_printf(arena, "%u of at least %s found in the files",
				    verdict->seen_count, ranks);
	if (capture->info.source == CAPTURE_DUMPS)
		return arena_printf(arena, "Flight Recorder dumps of %u of %s", verdict->seen_count,
				    ranks);
	return arena_printf(
		arena, "%u of %s seen on %s, at %s", verdict->seen_count, ranks,
		wording_count(arena, verdict->host_count, "host"),
		label_local_time(arena, style, verdict->end_ns ?: capture->info.start_ns, true));
}

const char *label_cycle(struct arena *arena, const struct finding *finding)
{
	const char *text = "";

	if (!finding->cycle_count)
		return text;
	for (uint32_t i = 0; i < finding->cycle_count && i < CYCLE_SHOWN_MAX; i++)
		text = arena_printf(arena, "%s%u -> ", text, finding->cycle[i]);
	if (finding->cycle_length > CYCLE_SHOWN_MAX)
		text = arena_printf(arena, "%s(%u more) -> ", text,
				    finding->cycle_length - CYCLE_SHOWN_MAX);
	return arena_printf(arena, "%s%u", text, finding->cycle[0]);
}

uint32_t label_steps(struct arena *arena, const struct verdict *verdict,
		     const char *ret[LABEL_STEPS_MAX])
{
	uint32_t count = 0;
	bool differ = false;

	for_each_item(finding, verdict->findings, MIN(verdict->finding_count, LABEL_STEPS_MAX)) {
		if (!finding->is_blamed || !*finding->next_step)
			continue;
		differ |= count && !text_equal(finding->next_step, verdict->next_step);
		ret[count++] = arena_printf(arena, "%s: %s", wording_ranks(arena, &finding->ranks),
					    finding->next_step);
	}
	if (differ && text_equal(verdict->findings->next_step, verdict->next_step))
		return count;
	ret[0] = verdict->next_step;
	return *verdict->next_step != '\0';
}

const char *label_gap(struct arena *arena, const struct gap *gap)
{
	return *gap->remedy ? arena_printf(arena, "%s (%s)", gap->what, gap->remedy) : gap->what;
}
