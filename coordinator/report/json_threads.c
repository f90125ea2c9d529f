// SPDX-License-Identifier: MIT
#include "coordinator/report/json_threads.h"

#include <inttypes.h>
#include <math.h>

#include "coordinator/analysis/ranks/rank_table.h"
#include "coordinator/report/gpu_json.h"
#include "coordinator/report/job_text.h"
#include "coordinator/report/label.h"
#include "coordinator/report/progress.h"

static json_t *json_of_variables(const struct activity *activity)
{
	json_t *array = json_array();

	for_each_item(variable, activity->variables, activity->variable_count) {
		json_t *value = !variable->is_real	   ? json_integer(variable->integer)
				: isfinite(variable->real) ? json_real(variable->real)
							   : json_sprintf("%g", variable->real);

		array = json_with_item(array,
				       json_pack("{ss so sI sb}", "name", variable->name, "value",
						 value, "frame", (json_int_t)variable->frame,
						 "global", variable->is_global));
	}
	return array;
}

static json_t *json_of_wait(const struct thread_wait *wait)
{
	return json_pack("{ss ss ss so sI sI sb}", "kind", wait_kind_name(wait->kind), "verb",
			 wait->verb, "object", wait->object, "address",
			 json_of_address(wait->address), "holder_pid", (json_int_t)wait->holder_pid,
			 "holder_tid", (json_int_t)wait->holder_tid, "timed", wait->timed);
}

static json_t *json_of_stack(const struct stack *stack, json_t *stacks)
{
	char key[sizeof("ffffffffffffffff")];

	snprintf(key, sizeof(key), "%" PRIx64, stack ? stack->id : 0);

	json_t *frames = json_object_get(stacks, key);

	if (frames)
		return json_incref(frames);
	frames = json_of_frames(stack);
	json_object_set(stacks, key, frames);
	return frames;
}

static json_t *json_of_coroutines(const struct capture *capture, const struct activity *activity,
				  json_t *stacks)
{
	json_t *array = json_array();

	for_each_item(coroutine, activity->coroutines, activity->coroutine_count) {
		const struct stack *stack =
			dictionary_stack(&capture->dictionary, coroutine->stack_id);

		array = json_with_item(
			array, json_pack("{ss sI ss so}", "task", coroutine->task_name, "count",
					 (json_int_t)coroutine->task_count, "incomplete",
					 stack ? stack->incomplete : "no stack was read", "frames",
					 json_of_stack(stack, stacks)));
	}
	return array;
}

static json_t *json_of_exceptions(const struct report *report, const struct activity *activity,
				  json_t *stacks)
{
	json_t *array = json_array();

	/* clang-format off */
	for_each_item(exception, activity->exceptions, activity->exception_count)
		array = json_with_item(array, json_pack("{ss ss ss ss so}",
			"kind", exception_kind_name(exception->kind),
			"type", exception->type,
			"message", job_text_message(report, exception),
			"task", exception->task_name,
			"frames", json_of_stack(dictionary_stack(&report->capture->dictionary,
								 exception->stack_id), stacks)));
	/* clang-format on */
	return array;
}

static json_t *json_of_logs(const struct report *report, const struct process *process)
{
	struct excerpts logs = job_text_logs(report, process);
	json_t *array = json_array();

	for_each_item(log, logs.logs, logs.log_count) {
		json_t *lines = json_array();

		for_each_item(line, log->lines, log->line_count)
			lines = json_with_item(lines, json_string(line->text));
		array = json_with_item(array,
				       json_pack("{ss sI so}", "path", log->path, "written_ns",
						 (json_int_t)log->written_ns, "lines", lines));
	}
	return array;
}

static json_t *json_of_thread(const struct report *report, const struct thread *thread,
			      json_t *stacks)
{
	static const char *const unwound[] = {
		[UNWINDER_NONE] = "none",
		[UNWINDER_PROC] = "host",
		[UNWINDER_BPF] = "bpf",
		[UNWINDER_BPF_AND_HOST] = "bpf+host",
	};
	const struct capture *capture = report->capture;
	const struct activity *activity = thread->activity;
	const struct stack *stack = dictionary_stack(&capture->dictionary, activity->stack_id);
	bool is_bpf = thread->unwinder == UNWINDER_BPF || thread->unwinder == UNWINDER_BPF_AND_HOST;
	const char *incomplete = stack ? stack->incomplete : "no stack was read";

	/* clang-format off */
	return json_pack("{sI ss ss ss ss ss sb ss sb so sI sI so so so so}",
		"tid", (json_int_t)thread->tid,
		"name", label_thread(thread),
		"kernel_name", activity->name,
		"state", thread_state_name(thread->state),
		"backend", is_bpf ? "bpf" : "proc",
		"unwound", unwound[thread->unwinder],
		"complete", !*incomplete,
		"incomplete", incomplete,
		"holds_gil", activity->holds_gil,
		"wait", json_of_wait(&activity->wait),
		"cpu_us", (json_int_t)thread->cpu_us,
		"switches", (json_int_t)thread->switches,
		"variables", json_of_variables(activity),
		"frames", json_of_stack(stack, stacks),
		"exceptions", json_of_exceptions(report, activity, stacks),
		"coroutines", json_of_coroutines(capture, activity, stacks));
	/* clang-format on */
}

static json_t *json_of_background(const struct report *report, const struct thread *thread,
				  json_t *stacks)
{
	const struct activity *activity = thread->activity;

	/* clang-format off */
	return json_pack("{sI sb ss ss ss so}",
		"count", (json_int_t)thread->count,
		"of_children", thread->owner != OWNER_SELF,
		"name", label_thread(thread),
		"state", thread_state_name(thread->state),
		"wait", wait_kind_name(activity->wait.kind),
		"frames", json_of_stack(dictionary_stack(&report->capture->dictionary,
							 activity->stack_id), stacks));
	/* clang-format on */
}

static json_t *json_of_operation(const struct capture *capture, const struct sample *sample,
				 const struct comm_group *group, const struct operation *operation)
{
	if (!operation)
		return json_null();
	/* clang-format off */
	return json_pack("{ss sI ss ss so sI sI sb sb so so}",
		"name", operation->name,
		"sequence", (json_int_t)operation->sequence,
		"input", operation->input,
		"output", operation->output,
		"peer", operation->peer < 0 ? json_null() : json_integer(operation->peer),
		"issued_ns", (json_int_t)comm_group_issued_ns(group, operation),
		"timeout_ms", (json_int_t)operation->timeout_ms,
		"started", operation->state == OPERATION_STARTED ||
			   operation->state == OPERATION_FINISHED,
		"queued", operation->state == OPERATION_QUEUED,
		"tid", operation->tid ? json_integer(sample_plain_tid(sample, operation->tid))
				      : json_null(),
		"frame", json_of_frame(label_issuing_frame(capture, operation)));
	/* clang-format on */
}

static json_t *json_of_group(const struct capture *capture, const struct sample *sample,
			     const struct comm_group *group)
{
	const struct members *members = dictionary_members(&capture->dictionary, group->members_id);
	json_t *pending = json_array(), *ranks = members ? json_array() : json_null();

	for_each_item(operation, group->pending, group->pending_count)
		pending = json_with_item(pending,
					 json_of_operation(capture, sample, group, operation));
	for (uint32_t i = 0; members && i < members->count; i++)
		ranks = json_with_item(ranks, json_integer(members->ranks[i]));
	/* clang-format off */
	return json_pack("{ss ss ss so sI sI sb so sI so}",
		"name", group->name,
		"description", group->description,
		"backend", group->backend,
		"members", ranks,
		"last_issued", (json_int_t)group->last_issued,
		"last_finished", (json_int_t)group->last_finished,
		"counts_exact", group->counts == COUNTS_EXACT,
		"pending", pending,
		"pending_total", (json_int_t)group->pending_total,
		"latest", json_of_operation(capture, sample, group, group->latest));
	/* clang-format on */
}

static json_t *json_of_recorder(const struct capture *capture, const struct sample *sample)
{
	const struct recorder *recorder = sample->recorder;

	if (!recorder)
		return json_null();

	json_t *groups = json_array();

	for_each_item(group, recorder->groups, recorder->group_count)
		groups = json_with_item(groups, json_of_group(capture, sample, group));
	return json_pack("{sI sI sI so}", "issued", (json_int_t)recorder->issued, "unfinished",
			 (json_int_t)recorder->unfinished, "longest_gap_ns",
			 (json_int_t)recorder->longest_gap_ns, "groups", groups);
}

json_t *json_of_process(const struct report *report, const struct process *process, json_t *stacks)
{
	static const char *const roles[] = {
		[PROCESS_PLAIN] = "process", [PROCESS_RANK] = "rank",
		[PROCESS_CHILD] = "child",   [PROCESS_ORPHAN] = "orphan",
		[PROCESS_DRIVER] = "driver", [PROCESS_HELPER] = "helper",
	};
	const struct capture *capture = report->capture;
	static const struct sample nothing = { .status = SAMPLE_FAILED };
	const struct sample *sample = process_best_sample(process) ?: &nothing;
	json_t *threads = json_array(), *background = json_array();

	for_each_item(thread, sample->threads, sample->thread_count)
		threads = json_with_item(threads, json_of_thread(report, thread, stacks));
	for_each_item(thread, sample->background, sample->background_count)
		background = json_with_item(background, json_of_background(report, thread, stacks));
	/* clang-format off */
	return json_pack("{sI sI ss ss ss ss ss ss ss so ss so so so so so so so}",
		"pid", (json_int_t)process->pid,
		"parent_pid", (json_int_t)process->parent_pid,
		"host", capture->hosts[process->host].name,
		"namespace", capture->info.job.pod_namespace,
		"pod", process->pod,
		"container", process->container,
		"name", process->name,
		"program", process->program,
		"role", roles[process->role],
		"rank", process_has_rank(process) ? json_integer(process->rank) : json_null(),
		"status", sample_status_name(sample->status),
		"not_seen", json_of_gaps(sample->gaps, sample->gap_count),
		"recorder", json_of_recorder(capture, sample),
		"gpu", gpu_json_of_sample(capture, sample),
		"progress", progress_json_of_sample(capture, sample),
		"logs", json_of_logs(report, process),
		"threads", threads,
		"background_threads", background);
	/* clang-format on */
}
