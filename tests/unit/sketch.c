// SPDX-License-Identifier: MIT
#include "tests/unit/sketch.h"

#include "base/hash.h"
#include "protocol/log_text.h"

#define SKETCH_FRAMES_MAX 16

struct capture *sketch_job(uint32_t world_size)
{
	struct capture_info info = { .job = { .id = "81234", .world_size = world_size },
				     .patience.base_ns = SKETCH_PATIENCE_NS,
				     .start_ns = SKETCH_START_NS };
	struct host host = { .name = "gpu001",
			     .status = HOST_ANSWERED,
			     .ranks = { &(struct rank_range){ 0, world_size - 1 }, 1 },
			     .fully_scanned = true,
			     .launcher_alive = true };
	struct capture *capture;

	require(capture_create(&info, &capture) == 0);
	require(capture_add_host(capture, &host) == 0);
	return capture;
}

void sketch_silent_host(struct capture *capture, uint32_t rank)
{
	struct host host = { .name = "silent", .ranks = { &(struct rank_range){ rank, rank }, 1 } };

	require(capture_add_host(capture, &host) > 0);
}

static uint64_t add_stack(struct capture *capture, const char *text)
{
	_cleanup_(freep) char *copy = strdup(text);
	struct frame frames[SKETCH_FRAMES_MAX] = { 0 };
	struct stack stack = { .frames = frames };
	char *rest;

	require(copy);
	for (char *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
		char *where = strchr(word, '@');

		require(where && stack.frame_count < SKETCH_FRAMES_MAX);
		*where++ = '\0';

		char *line = strchr(where, ':');

		if (line)
			*line++ = '\0';
		frames[stack.frame_count++] = (struct frame){
			.function = word,
			.kind = line ? FRAME_PYTHON : FRAME_NATIVE,
			.file = line ? where : "",
			.module = line ? "" : where,
			.line = line ? strtoul(line, NULL, 10) : 0,
		};
	}

	const struct stack *added = dictionary_add_stack(&capture->dictionary, &stack);

	require(added);
	return added->id;
}

static struct excerpts *add_logs(struct capture *capture, const struct sketched *process)
{
	struct excerpts *excerpts = arena_new(&capture->arena, struct excerpts, 1);

	require(excerpts);
	for (size_t i = 0; i < ARRAY_SIZE(process->logs) && process->logs[i]; i++) {
		_cleanup_(freep) char *text = strdup(process->logs[i]);
		struct log_excerpt log = { .path = "job.log",
					   .file_id = hash_text(0, process->logs[i]) };

		require(text);
		log_text_excerpt(text, strlen(text), process->rank + 1, &capture->arena, &log);
		require(arena_push(&capture->arena, excerpts->logs, excerpts->log_count, log));
	}
	return excerpts;
}

static void add_exceptions(struct capture *capture, const struct sketched *process,
			   struct activity *activity)
{
	for_each_item(item, &process->exceptions[0], ARRAY_SIZE(process->exceptions))
		if (item->type)
			require(arena_push(
				&capture->arena, activity->exceptions, activity->exception_count,
				(struct exception){
					item->type, item->message ?: "", "",
					item->traceback ? add_stack(capture, item->traceback) : 0,
					item->kind }));
}

static void add_samples(struct capture *capture, uint32_t index, const struct sketched *process,
			struct thread *threads, uint32_t thread_count)
{
	for (uint32_t round = 0; round < SKETCH_ROUNDS; round++) {
		struct recorder recorder =
			process->recorder ? *process->recorder : (struct recorder){ 0 };
		int64_t elapsed_ns = SKETCH_WINDOW_NS * round / (SKETCH_ROUNDS - 1);
		struct sample copy, sample = { .time_ns = SKETCH_START_NS + elapsed_ns,
					       .round = round,
					       .status = process->status,
					       .threads = threads,
					       .thread_count = thread_count,
					       .recorder = process->recorder ? &recorder : NULL };

		recorder.issued += (uint64_t)round * process->finishes;
		threads->switches = process->wakes ? round : 0;
		threads->cpu_us = threads->state == THREAD_RUNNING ? elapsed_ns / NS_PER_US : 0;
		if (process->asleep_s)
			threads->last_run_ns =
				SKETCH_START_NS + SKETCH_WINDOW_NS - process->asleep_s * NS_PER_S;
		sample.cpu_us = threads->cpu_us;
		sample.sent_bytes = (uint64_t)round * process->sends;
		sample.gpu = (struct gpu_state *)(process->gpu_changes ? &process->gpu[round]
								       : process->gpu);
		sample.gpu_trace = (struct gpu_trace *)process->gpu_trace;
		sample.progress = (struct gpu_progress *)process->progress;
		sample.excerpts = !round && *process->logs ? add_logs(capture, process) : NULL;
		require(codec_copy(&sample_codec, &sample, &capture->arena, &copy) == 0);
		require(capture_add_sample(capture, index, &copy) == 0);
	}
}

void sketch_process(struct capture *capture, struct sketched process)
{
	uint32_t pid = process.child_pid ?: sketch_pid(process.rank);
	int index = capture_add_process(
		capture,
		&(struct process){ .name = "python",
				   .host = process.host,
				   .pid = pid,
				   .parent_pid = process.child_pid ? sketch_pid(process.rank) : 1,
				   .rank = process.rank,
				   .role = process.is_driver   ? PROCESS_DRIVER
					   : process.child_pid ? PROCESS_CHILD
							       : PROCESS_RANK });
	struct coroutine coroutine = {
		"Task-1", process.coroutine ? add_stack(capture, process.coroutine) : 0, 1
	};
	struct activity activities[] = {
		{ .name = "python",
		  .stack_id = process.stack ? add_stack(capture, process.stack) : 0,
		  .wait = process.wait,
		  .variables = &process.variable,
		  .variable_count = process.variable.name != NULL,
		  .coroutines = &coroutine,
		  .coroutine_count = process.coroutine != NULL },
		{ .name = "helper",
		  .stack_id = process.second_stack ? add_stack(capture, process.second_stack) : 0,
		  .wait = process.second_wait },
	};
	struct thread threads[] = {
		{ .activity = &activities[0],
		  .tid = pid,
		  .state = process.state ?: THREAD_SLEEPING },
		{ .activity = &activities[1], .tid = pid + 1, .state = THREAD_SLEEPING },
	};

	require(index >= 0);
	if (threads->state == THREAD_SLEEPING && process.wait.kind == WAIT_NONE)
		activities->wait.kind = WAIT_FUTEX;
	add_exceptions(capture, &process, activities);
	add_samples(capture, index, &process, threads, process.second_stack ? 2 : 1);
}

struct recorder *sketch_recorder(struct capture *capture, double pause_s, double gap_s)
{
	struct recorder *recorder = arena_new(&capture->arena, struct recorder, 1);

	require(recorder);
	*recorder = (struct recorder){
		.issued = 100,
		.last_issue_ns = SKETCH_START_NS + SKETCH_WINDOW_NS - (int64_t)(pause_s * NS_PER_S),
		.longest_gap_ns = (int64_t)(gap_s * NS_PER_S),
		.gap_count = gap_s > 0 ? 100 : 0,
	};
	return recorder;
}

struct comm_group *sketch_group(struct capture *capture, struct recorder *recorder,
				const char *name, uint64_t finished)
{
	struct comm_group *group =
		arena_append(&capture->arena, recorder->groups, recorder->group_count);

	require(group);
	*group = (struct comm_group){
		.name = name, .backend = "gloo", .last_issued = finished, .last_finished = finished
	};
	return group;
}

struct operation *sketch_issue(struct capture *capture, struct recorder *recorder,
			       struct comm_group *group, const char *name)
{
	struct operation *operation =
		arena_append(&capture->arena, group->pending, group->pending_count);

	require(operation);
	*operation = (struct operation){ .name = name,
					 .input = "Float[16]",
					 .sequence = ++group->last_issued,
					 .order = recorder->issued++,
					 .issued_ns = recorder->last_issue_ns,
					 .peer = -1 };
	group->pending_total++;
	recorder->unfinished++;
	return operation;
}

struct verdict *sketch_judge(const struct capture *capture)
{
	struct verdict *verdict;

	require(analysis_judge(capture, &verdict) == 0);
	return verdict;
}

const char *sketch_culprits(struct verdict *verdict)
{
	return rankset_text(&verdict->culprits, &verdict->arena, SIZE_MAX);
}
