// SPDX-License-Identifier: MIT
/*
 * The threads of every rank, in a few megabytes whatever the size of the job.
 *
 * The most telling ranks are exact. The rest are shown without what sets one rank apart from the
 * next (IDs, variables, peers and paths), and so share a few dozen "looks" between them.
 */
#include "base/hash.h"
#include "coordinator/analysis/operations/process_groups.h"
#include "coordinator/analysis/stacks/frame_class.h"
#include "coordinator/report/flame.h"
#include "coordinator/report/gpu_text.h"
#include "coordinator/report/html/view.h"
#include "coordinator/report/job_text.h"
#include "coordinator/report/label.h"
#include "coordinator/report/progress.h"
#include "coordinator/report/rank_choice.h"

/* Before compression. Past the first no further rank is exact; past the second none adds a look. */
#define EXACT_BYTES_MAX (4 << 20)
#define TABLES_BYTES_MAX (8 << 20)
#define NO_LOOK (-1)

static json_t *find(const struct view_table *table, uint64_t key)
{
	uint32_t number = index_find(&table->index, key);

	return number == INDEX_NONE ? NULL : json_integer(number);
}

/* Takes @item. Return: its number, or NULL. */
static json_t *add(struct view *view, struct view_table *table, uint64_t key, json_t *item)
{
	view->bytes += json_dumpb(item, NULL, 0, JSON_COMPACT);
	table->items = json_with_item(table->items, item);
	view->arena->failed |= !table->items;
	return json_integer(index_add(&table->index, view->arena, key));
}

json_t *view_frame(struct view *view, const struct frame *frame)
{
	if (!frame)
		return json_null();

	uint64_t key = hash_text(hash_text(frame->kind, frame->function), frame->file);

	key = hash_number(hash_text(key, frame->module), frame->line);
	key = hash_number(key, *frame->function ? 0 : frame->address);
	return find(&view->frames, key)
		       ?: add(view, &view->frames, key,
			      json_pack("{ss ss ss ss ss}", "source",
					job_text_source(view->report, frame), "kind",
					flame_kind(frame), "name",
					label_function(view->arena, frame), "place",
					label_location(view->arena, frame, false), "path",
					label_location(view->arena, frame, true)));
}

static json_t *describe_stack(struct view *view, const struct stack *stack)
{
	json_t *frames = json_array(), *folded = json_array();

	for (uint32_t i = 0; i < stack->frame_count; i++) {
		frames = json_with_item(frames, view_frame(view, &stack->frames[i]));
		if (stack_folds_frame(stack, i))
			folded = json_with_item(folded, json_integer(i));
	}
	return json_pack("{so so ss}", "frames", frames, "folded", folded, "incomplete",
			 stack->incomplete);
}

static json_t *view_stack(struct view *view, uint64_t id)
{
	const struct stack *stack = dictionary_stack(&view->report->capture->dictionary, id);

	if (!stack)
		return json_null();
	return find(&view->stacks, id) ?: add(view, &view->stacks, id, describe_stack(view, stack));
}

static uint64_t thread_key(const struct thread *thread)
{
	const struct activity *activity = thread->activity;
	const uint64_t facts[] = { activity->stack_id, thread->state, activity->wait.kind,
				   activity->holds_gil };
	uint64_t key = hash_text(XXH3_64bits(facts, sizeof(facts)), label_thread(thread));

	for_each_item(coroutine, activity->coroutines, activity->coroutine_count)
		key = hash_number(key, coroutine->stack_id);
	return key;
}

static json_t *describe_variables(struct view *view, const struct activity *activity)
{
	json_t *object = json_object();

	for_each_item(variable, activity->variables, activity->variable_count) {
		const char *key = arena_printf(view->arena, "%u", variable->frame);

		if (!json_object_get(object, key))
			object = json_with_key(object, key,
					       json_string(label_variables(view->arena, activity,
									   variable->frame)));
	}
	return object;
}

/* Ranks that share a description differ in their tasks' names and numbers, and in exceptions. */
static json_t *describe_coroutines(struct view *view, const struct thread *thread)
{
	const struct activity *activity = thread->activity;
	json_t *array = json_array();

	for_each_item(coroutine, activity->coroutines, activity->coroutine_count)
		array = json_with_item(
			array, json_pack("{ss so}", "title",
					 thread->tid ? label_coroutine(view->arena, coroutine)
						     : "tasks await",
					 "stack", view_stack(view, coroutine->stack_id)));
	for_each_item(exception, activity->exceptions,
		      thread->tid ? activity->exception_count : 0) {
		const char *message = job_text_message(view->report, exception);
		const char *title =
			arena_printf(view->arena, "%s%s%s", label_exception(view->arena, exception),
				     *message ? ": " : "", message);

		array = json_with_item(array, json_pack("{ss so}", "title", title, "stack",
							view_stack(view, exception->stack_id)));
	}
	return array;
}

static json_t *describe_thread(struct view *view, const struct thread *thread)
{
	return json_pack("{ss sI ss so so so}", "name", label_thread(thread), "tid",
			 (json_int_t)thread->tid, "doing", label_activity(view->arena, thread),
			 "stack", view_stack(view, thread->activity->stack_id), "variables",
			 describe_variables(view, thread->activity), "coroutines",
			 describe_coroutines(view, thread));
}

static json_t *view_thread(struct view *view, const struct thread *thread, bool is_exact)
{
	uint64_t key = is_exact ? hash_number(0, (uintptr_t)thread) : thread_key(thread);
	struct activity activity = *thread->activity;
	struct thread common = { .activity = &activity, .state = thread->state };

	activity.wait =
		(struct thread_wait){ .kind = activity.wait.kind, .verb = "", .object = "" };
	if (activity.wait.kind == WAIT_MUTEX) /* which would be given an address */
		activity.wait.kind = WAIT_FUTEX;
	activity.variable_count = 0;
	return find(&view->threads, key)
		       ?: add(view, &view->threads, key,
			      describe_thread(view, is_exact ? thread : &common));
}

static json_t *describe_operations(struct view *view, const struct recorder *recorder,
				   bool is_exact)
{
	json_t *array = json_array();

	for (uint32_t i = 0; recorder && i < recorder->group_count; i++) {
		const struct comm_group *group = &recorder->groups[i];

		for_each_item(operation, group->pending, group->pending_count) {
			const char *text = operation->name;

			if (is_exact)
				text = arena_printf(view->arena, "%s of group %s",
						    label_operation(view->arena, operation),
						    comm_group_label(group));
			array = json_with_item(array,
					       json_pack("{ss ss so}", "name", text, "input",
							 is_exact ? operation->input : "", "stack",
							 view_stack(view, operation->stack_id)));
		}
	}
	return array;
}

static const struct sample *sample_of(const struct process *process)
{
	static const struct sample nothing = { .status = SAMPLE_FAILED };

	return process_best_sample(process) ?: &nothing;
}

static uint64_t process_key(const struct process *process, bool is_exact)
{
	if (is_exact)
		return hash_number(0, (uintptr_t)process);

	const struct sample *sample = sample_of(process);
	uint64_t key = hash_text(hash_number(process->role, sample->status), process->name);

	for_each_any_thread(thread, sample)
		key = hash_number(hash_number(key, thread_key(thread)), thread->count);
	for (uint32_t i = 0; sample->recorder && i < sample->recorder->group_count; i++) {
		const struct comm_group *group = &sample->recorder->groups[i];

		for_each_item(operation, group->pending, group->pending_count)
			key = hash_text(hash_number(key, operation->stack_id), operation->name);
	}
	return key;
}

static void write_gpu(const struct report *report)
{
	gpu_text_write_sample(report, report->sample);
	progress_text_write(report, report->sample);
}

static const char *describe_gpu(struct view *view, const struct sample *sample)
{
	struct report part = *view->report;

	part.sample = sample;
	return sample->gpu || sample->progress ? report_nested(&part, write_gpu) : "";
}

static json_t *describe_process(struct view *view, const struct process *process, bool is_exact)
{
	const struct sample *sample = sample_of(process);
	json_t *threads = json_array();

	for_each_any_thread(thread, sample)
		for (uint32_t i = 0;
		     i < (thread->count ?: 1U) && json_array_size(threads) < SAMPLE_THREADS_MAX;
		     i++)
			threads = json_with_item(
				threads, view_thread(view, thread, is_exact && !thread->count));
	/* clang-format off */
	return json_pack("{sb sI ss ss ss so so}",
		"child", process->role == PROCESS_CHILD || process->role == PROCESS_ORPHAN,
		"pid", (json_int_t)(is_exact ? process->pid : 0),
		"program", is_exact && *process->program ? process->program : process->name,
		"problem", sample->status == SAMPLE_READ ? "" : sample_status_name(sample->status),
		"gpu", is_exact ? describe_gpu(view, sample) : "",
		"operations", describe_operations(view, sample->recorder, is_exact),
		"threads", threads);
	/* clang-format on */
}

static json_t *view_process(struct view *view, const struct process *process, bool is_exact)
{
	uint64_t key = process_key(process, is_exact);

	return find(&view->processes, key)
		       ?: add(view, &view->processes, key,
			      describe_process(view, process, is_exact));
}

/* The process of @rank for NULL, if it has one; and then each of its children. */
static const struct process *next_of_rank(const struct rank_table *table, uint32_t rank,
					  const struct process *previous)
{
	const struct process *own = table->ranks[rank].process;

	if (!previous && own)
		return own;
	return rank_table_next_child(table, rank, previous == own ? NULL : previous);
}

static json_t *view_look(struct view *view, uint32_t rank)
{
	const struct process *first = next_of_rank(&view->table, rank, NULL);
	bool is_exact = view->bytes < EXACT_BYTES_MAX;
	uint64_t key = 0;

	for (const struct process *at = first; at; at = next_of_rank(&view->table, rank, at))
		key = hash_number(key, process_key(at, is_exact));

	json_t *known = find(&view->looks, key);

	if (known || view->bytes >= TABLES_BYTES_MAX)
		return known ?: json_integer(NO_LOOK);

	json_t *processes = json_array();

	for (const struct process *at = first; at; at = next_of_rank(&view->table, rank, at))
		processes = json_with_item(processes, view_process(view, at, is_exact));
	return add(view, &view->looks, key,
		   json_pack("{sb so}", "exact", is_exact, "processes", processes));
}

static json_t *with_each_rank(struct view *view, json_t *root)
{
	const struct capture *capture = view->report->capture;
	const uint32_t *order = rank_choice_order(view->report);
	json_t *names = json_array(), *hosts = json_array(), *pids = json_array();
	json_t *looks = json_array();

	for_each_item(host, capture->hosts, capture->host_count)
		names = json_with_item(names, json_string(host->name));
	for_each_item(entry, view->table.ranks, view->table.rank_count) {
		hosts = json_with_item(
			hosts, json_integer(entry->host ? entry->host - capture->hosts : -1));
		pids = json_with_item(pids, json_integer(entry->process ? entry->process->pid : 0));
		looks = json_with_item(looks, json_null());
	}
	for (uint32_t i = 0; order && i < view->table.rank_count; i++)
		view->arena->failed |=
			json_array_set_new(looks, order[i], view_look(view, order[i]));
	return json_with_key(root, "ranks",
			     json_pack("{so so so so}", "hostNames", names, "host", hosts, "pid",
				       pids, "look", looks));
}

static json_t *with_plain_processes(struct view *view, json_t *root)
{
	const struct capture *capture = view->report->capture;
	json_t *processes = json_array();

	for_each_item(process, capture->processes, capture->process_count)
		if (report_lists_process(view->report, process))
			processes = json_with_item(processes, view_process(view, process, true));
	return json_with_key(root, "dumped", processes);
}

json_t *view_with_ranks(struct view *view, json_t *root)
{
	view->bytes = 0; /* the flame graph has a limit of its own */
	root = (view->report->verdict ? with_each_rank : with_plain_processes)(view, root);
	root = json_with_key(root, "frames", json_incref(view->frames.items));
	root = json_with_key(root, "stacks", json_incref(view->stacks.items));
	root = json_with_key(root, "threads", json_incref(view->threads.items));
	root = json_with_key(root, "processes", json_incref(view->processes.items));
	return json_with_key(root, "looks", json_incref(view->looks.items));
}
