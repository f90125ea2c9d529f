// SPDX-License-Identifier: MIT
/* Recorded hangs go through the agent's summarizer, the hub's merge and a file, and must stay. */
#include <glob.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "coordinator/analysis/analysis.h"
#include "coordinator/hub/requests/capture_builder.h"
#include "coordinator/report/report.h"
#include "node/agent/summarizer.h"
#include "protocol/capture_file.h"
#include "tests/unit/trial.h"

#define ARENA_BYTES (64 << 20)
#define IDLE_WORKER                                                       \
	"poll@libc.so.6 get@/lib/python3.12/multiprocessing/queues.py:9 " \
	"_worker_loop@/site-packages/torch/utils/data/_utils/worker.py:9"

struct replay {
	const struct capture *whole;
	struct capture_builder *builder;
	uint32_t host;
};

static void deliver(struct replay *replay, enum message_kind kind, const void *body)
{
	_cleanup_(msgpack_sbuffer_destroy) msgpack_sbuffer bytes = { 0 };
	struct error err = { 0 };
	struct message message;

	require(!message_encode(kind, 1, body, &bytes));
	if (message_open(bytes.data, bytes.size, &err, &message) ||
	    capture_builder_add(replay->builder, replay->host, &message, &err))
		fail_msg("%s", err.message);
}

static void on_part(void *context, const struct summary_part *part)
{
	deliver(context, MESSAGE_SUMMARY, part);
}

/* Only what the hub asks for reaches its dictionary. */
static void on_fetch(void *context, uint32_t index _unused_, const struct fetch *fetch)
{
	struct replay *replay = context;
	struct dictionary *dictionary = &(*capture_builder_capture(replay->builder))->dictionary;

	for_each_item(id, fetch->ids, fetch->id_count) {
		const struct stack *stack = dictionary_stack(&replay->whole->dictionary, *id);
		const struct members *members = dictionary_members(&replay->whole->dictionary, *id);

		if (stack)
			dictionary_add_stack(dictionary, stack);
		if (members)
			dictionary_add_members(dictionary, members);
	}
}

static void replay_host(struct replay *replay, uint32_t round_count)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(ARENA_BYTES);
	_cleanup_(summarizer_destroyp) struct summarizer *summarizer = NULL;
	const struct capture *whole = replay->whole;
	const struct process **told = NULL;
	uint32_t told_count = 0;

	require(!summarizer_create(&whole->dictionary, &summarizer));
	for (uint32_t round = 0; round < round_count; round++) {
		struct selection found = { .job = whole->info.job,
					   .host = whole->hosts[replay->host] };

		for_each_item(process, whole->processes, whole->process_count) {
			if (process->host != replay->host ||
			    (process->sample_count ? process->samples->round : 0) != round)
				continue;
			arena_push(&arena, found.processes, found.process_count, *process);
			arena_push(&arena, told, told_count, process);
		}
		if (!round || found.process_count)
			require(!summarizer_add_selection(summarizer, &found));
		for (uint32_t i = 0; i < told_count; i++)
			for_each_item(sample, told[i]->samples, told[i]->sample_count)
				require(sample->round != round ||
					!summarizer_add_sample(summarizer, i, sample));
		require(!summarizer_end_round(summarizer, round, on_part, replay));
	}
}

static struct capture *summarize(const struct capture *whole)
{
	_cleanup_(msgpack_sbuffer_destroy) msgpack_sbuffer file = { 0 };
	struct capture_info info = whole->info;
	struct replay replay = { .whole = whole };
	struct capture *summary = NULL;
	struct error err = { 0 };
	uint32_t round_count = 1;

	for_each_item(process, whole->processes, whole->process_count)
		for_each_item(sample, process->samples, process->sample_count)
			round_count = MAX(round_count, sample->round + 1);
	info.is_summary = true;
	require(!capture_builder_create(&info, whole->hosts, whole->host_count, round_count,
					on_fetch, &replay, &replay.builder));
	for (; replay.host < whole->host_count; replay.host++)
		if (whole->hosts[replay.host].status == HOST_ANSWERED)
			replay_host(&replay, round_count);
	require(!capture_file_encode(*capture_builder_capture(replay.builder), &file));
	capture_builder_destroy(replay.builder);
	if (capture_file_decode(file.data, file.size, "the summary", &err, &summary))
		fail_msg("%s", err.message);
	return summary;
}

static int compare_lines(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Threads come in another order, so stacks are compared as a set of lines. */
static char *sort_lines(char *text)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(ARENA_BYTES);
	char **lines = NULL, *sorted = calloc(strlen(text) + 2, 1), *end = sorted, *rest = NULL;
	uint32_t count = 0;

	require(sorted);
	/* Nameless frames that are merged show the address of whichever came first. */
	for (char *at = text; (at = strstr(at, ";0x")); at++) {
		const char *after = at + 3 + strspn(at + 3, "0123456789abcdef");

		memmove(at + 3, after, strlen(after) + 1);
	}
	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
		arena_push(&arena, lines, count, line);
	if (count)
		qsort(lines, count, sizeof(*lines), compare_lines);
	for_each_item(line, lines, count)
		end = stpcpy(stpcpy(end, *line), "\n");
	free(text);
	return sorted;
}

static char *report(const struct capture *capture, struct report_options options)
{
	_cleanup_(verdict_destroyp) struct verdict *judged = NULL;
	struct rendering rendering;
	struct error err = { 0 };
	char *text = NULL;

	options.has_job_text = true;
	require(!analysis_judge(capture, &judged));
	report_render(capture, judged, &options, &err, &rendering);
	require(asprintf(&text, "%s%.*s\nsure %d, pause %jd, patience %jd, site %jx\n", err.message,
			 (int)rendering.size, rendering.bytes ?: "", judged->is_sure,
			 (intmax_t)judged->pause_ns, (intmax_t)judged->patience_ns,
			 (uintmax_t)judged->site) > 0);
	free(rendering.bytes);
	return text_equal(options.format, "folded") ? sort_lines(text) : text;
}

static uint32_t count_differences(const char *path, const struct capture *whole)
{
	static const struct report_options reports[] = {
		{ .format = "text" },
		{ .format = "folded", .all_frames = true },
	};
	_cleanup_(capture_destroyp) struct capture *summary = summarize(whole);
	uint32_t count = 0;

	for_each_item(options, &reports[0], ARRAY_SIZE(reports)) {
		_cleanup_(freep) char *expected = report(whole, *options);
		_cleanup_(freep) char *got = report(summary, *options);
		size_t at = 0;

		if (text_equal(expected, got))
			continue;
		while (expected[at] == got[at])
			at++;
		while (at && got[at - 1] != '\n')
			at--;
		printf("%s as %s:\n  whole   %.300s\n  summary %.300s\n", path, options->format,
		       expected + at, got + at);
		count++;
	}
	return count;
}

static struct capture *load(const char *path)
{
	struct capture *capture = NULL;
	struct error err = { 0 };

	if (capture_file_load(path, &err, &capture))
		fail_msg("%s", err.message);
	require(capture);
	return capture;
}

static void compare_corpus(void (*change)(struct capture *capture))
{
	uint32_t count = 0;
	glob_t paths;

	require(glob("tests/corpus/captures/*.hdx", 0, NULL, &paths) == 0);
	for_each_item(path, paths.gl_pathv, paths.gl_pathc) {
		_cleanup_(capture_destroyp) struct capture *whole = load(*path);

		if (change)
			change(whole);
		count += count_differences(*path, whole);
	}
	globfree(&paths);
	assert_int_equal(count, 0);
}

TEST(test_every_recorded_hang_gets_the_same_report_from_its_summary)
{
	compare_corpus(NULL);
}

/* A summary of an old hang leaves more out, and the hub judges it after two rounds. */
static void make_old_and_short(struct capture *capture)
{
	for_each_item(process, capture->processes, capture->process_count) {
		process->sample_count = MIN(process->sample_count, 2);
		for_each_item(sample, process->samples, process->sample_count)
			sample->time_ns += 200 * NS_PER_S;
	}
}

TEST(test_so_does_each_after_two_rounds_when_it_is_old)
{
	compare_corpus(make_old_and_short);
}

static uint32_t count_threads(const struct capture *capture, bool with_background)
{
	uint32_t count = 0;

	for_each_item(process, capture->processes, capture->process_count)
		for_each_any_thread(thread, process->samples)
			count += !thread->count ? 1 : with_background * thread->count;
	return count;
}

TEST(test_idle_threads_and_workers_are_counted_and_not_listed)
{
	_cleanup_(capture_destroyp) struct capture *whole =
		load("tests/corpus/captures/loader_worker_stopped.2-of-4.hdx");
	_cleanup_(capture_destroyp) struct capture *summary = summarize(whole);
	_cleanup_(freep) char *text = report(
		summary, (struct report_options){ .format = "text", .has_rank = true, .rank = 3 });

	assert_true(summary->process_count < whole->process_count);
	assert_true(count_threads(summary, false) < count_threads(whole, false) / 3);
	assert_int_equal(count_threads(summary, true), count_threads(whole, false));
	assert_contains(text, "2 threads (QueueFeederThread) sleeping");
	assert_contains(text, "idle workers (MainThread)");
}

static void add_idle_worker(uint32_t rank)
{
	add((struct sketched){ .rank = rank,
			       .child_pid = 77,
			       .stack = IDLE_WORKER,
			       .wait = { .kind = WAIT_PIPE, .verb = "reading", .timed = true },
			       .asleep_s = 6 });
}

TEST(test_a_counted_worker_that_polls_for_a_task_does_not_keep_the_look_going)
{
	start_with_waiters(3);
	add((struct sketched){ .rank = 3,
			       .stack = "clock_nanosleep@libc.so.6 await_file@train.py:12",
			       .wait = { .kind = WAIT_SLEEP, .timed = true },
			       .asleep_s = 47,
			       .recorder = paused_in(NULL) });
	add_idle_worker(3);
	job->info.patience.base_ns = 0;
	for_each_item(process, job->processes, job->process_count)
		process->sample_count = 2;

	_cleanup_(capture_destroyp) struct capture *summary = summarize(job);

	verdict = sketch_judge(summary);
	assert_int_equal(summary->process_count, 4);
	assert_string_equal(sketch_culprits(verdict), "3");
	assert_true(verdict->is_sure);
}

/* A watch's periodic sample reads children only in its first round, and keeps only that round. */
TEST(test_a_worker_that_is_awaited_after_its_only_sample_is_counted_once)
{
	job = sketch_job(2);
	add((struct sketched){ .rank = 0, .stack = WAITING });
	add((struct sketched){ .rank = 1,
			       .stack = "_get_data@/site-packages/torch/utils/data/dataloader.py:9 "
					"train@train.py:18" });
	add_idle_worker(0);
	job->processes[0].samples[1].threads->activity =
		job->processes[1].samples->threads->activity;
	job->processes[0].sample_count = job->processes[1].sample_count = 2;
	job->processes[2].sample_count = 1;

	_cleanup_(capture_destroyp) struct capture *summary = summarize(job);

	assert_int_equal(summary->process_count, 3);
	assert_int_equal(count_threads(summary, true), count_threads(job, false));
}

/* Rank 3 comes 90 s late to each collective, and has just let the others go on. */
TEST(test_a_straggler_that_is_minutes_late_gets_the_same_report)
{
	static uint32_t ages_us[] = { 0, 100000000, 200000000, 300000000 };

	job = sketch_job(4);
	for (uint32_t rank = 0; rank < 4; rank++) {
		struct recorder *recorder = sketch_recorder(job, rank == 3 ? 0.2 : 90.2, 100);
		struct comm_group *world = sketch_group(job, recorder, "0", 10);

		world->arrival_ages_us = ages_us;
		world->arrival_count = ARRAY_SIZE(ages_us);
		recorder->progress_ns = SKETCH_START_NS + SKETCH_WINDOW_NS - 100 * NS_PER_MS;
		add((struct sketched){ .rank = rank,
				       .stack = rank == 3 ? "generate@train.py:15" : WAITING,
				       .state = THREAD_RUNNING,
				       .recorder = recorder,
				       .finishes = 1 });
	}
	expect(VERDICT_SLOW, "straggler", "3");
	assert_int_equal(count_differences("a straggler", job), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_recorded_hang_gets_the_same_report_from_its_summary),
		cmocka_unit_test(test_so_does_each_after_two_rounds_when_it_is_old),
		cmocka_unit_test(test_idle_threads_and_workers_are_counted_and_not_listed),
		CASE(test_a_counted_worker_that_polls_for_a_task_does_not_keep_the_look_going),
		CASE(test_a_worker_that_is_awaited_after_its_only_sample_is_counted_once),
		CASE(test_a_straggler_that_is_minutes_late_gets_the_same_report),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
