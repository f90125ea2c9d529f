// SPDX-License-Identifier: MIT
#include "coordinator/cli/snapshot.h"

#include <sys/param.h>

#include "base/text.h"
#include "coordinator/cli/options.h"
#include "coordinator/cli/send_query.h"
#include "coordinator/history/saving.h"
#include "coordinator/report/report.h"
#include "coordinator/via/rank_file.h"

#define SAVED_AS_WAIT_NS NS_PER_S /* for a format that says where the capture is */

struct capture_copy {
	struct query_result *answer;
	const char *wanted;
	int64_t deadline_ns;
	bool has_begun;
	struct saving saving;
};

static const char *save_until(struct capture_copy *copy, int64_t until_ns)
{
	struct query_result *answer = copy->answer;
	int64_t least_ns = clock_monotonic_ns() + SAVING_WAIT_S * NS_PER_S;
	int result = copy->has_begun || answer->file.size
			     ? 0
			     : capture_file_encode(answer->capture, &answer->file);

	if (result) {
		error_set(&copy->saving.state.error, result, "cannot save the capture");
		copy->saving.is_over = true;
	} else if (!copy->has_begun) {
		saving_start(&answer->file,
			     answer->text ? &answer->text->info : &answer->capture->info,
			     copy->wanted, "", MAX(copy->deadline_ns, least_ns), &copy->saving);
	}
	copy->has_begun = true;
	return saving_wait(&copy->saving, until_ns);
}

/* Return: false unless the capture is where it was wanted. */
static bool finish_saving(struct capture_copy *copy, const struct report_options *report)
{
	const char *path = save_until(copy, INT64_MAX);
	char shown[TEXT_ESCAPED_SIZE(PATH_MAX)];

	if (copy->saving.is_elsewhere)
		error_print(&copy->saving.first_error);
	if (!path)
		return !error_print(&copy->saving.state.error);
	text_escape(path, strlen(path), shown);
	if (!report->saved_as)
		fprintf(text_equal(report->format, "text") ? stdout : stderr,
			"saved as %s; `hangdx show --tree` on it gives all stacks\n", shown);
	return !copy->wanted || !copy->saving.is_elsewhere;
}

/* The verdict comes first: the folder may be on the mount that has hung the job. */
static int conclude(struct capture_copy *copy, struct report_options report)
{
	const struct query_result *answer = copy->answer;
	enum exit_code code = verdict_exit_code(answer->verdict);
	bool is_stuck = verdict_is_stuck(answer->verdict);
	bool saves = copy->wanted || is_stuck;
	struct error err = { 0 };

	if (saves && text_equal(report.format, "json"))
		report.saved_as = save_until(copy, clock_monotonic_ns() + SAVED_AS_WAIT_NS);
	report_verdict(answer->capture, answer->verdict, &report, &err);
	if (saves && !finish_saving(copy, &report) && !is_stuck)
		code = EXIT_CODE_FAILED;
	return err.code ? error_print(&err) : (int)code;
}

/* The coordinator's report has been printed. It stands even if the capture has failed to come. */
static int conclude_printed(struct capture_copy *copy, const struct report_options *report)
{
	const struct query_result *answer = copy->answer;
	bool is_done = !copy->wanted && !answer->text->is_stuck;

	if (answer->error.code)
		error_print(&answer->error);
	else if (!is_done)
		is_done = finish_saving(copy, report);
	return is_done || answer->text->is_stuck ? answer->text->exit_code : EXIT_CODE_FAILED;
}

static int check_usage(const char *command, const struct options *options, struct route *route)
{
	struct error err = { 0 };

	if (report_check_format(options->format, &err))
		return flags_refuse(command, "%s", err.message);
	return route_check(command, route);
}

static struct query query_of(const struct options *options, enum selector_kind kind)
{
	return (struct query){
		.kind = QUERY_CAPTURE,
		.selector = { .kind = kind, .job = options->job, .pid = options->pid },
		.duration_ns = options->duration_ns,
		.timeout_ns = options->timeout_ns,
		.patience.base_ns = options->patience_ns,
		.backend = options->backend,
		.may_ptrace = options->may_ptrace,
		.omits_job_text = options->omits_job_text
	};
}

int snapshot_command(int argc, char **argv)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(ANSWER_BYTES_MAX);
	_cleanup_(query_result_deinit) struct query_result answer = QUERY_RESULT_INIT;
	struct options options = OPTIONS_INIT;
	struct report_options report = { 0 };
	struct route route = { 0 };
	const char *map_path = NULL;
	struct rank_map map;
	const struct flag flags[] = {
		FLAG_HEADING("Common flags"),
		{ "job", 0, "JOB",
		  "A Slurm job's ID or name, a torchrun --rdzv-id, a Kubernetes or Ray job, or a "
		  "name from "
		  "`hangdx jobs` (default: the only job found)",
		  flag_text, &options.job, NULL },
		OPTION_PID(options, "Look at this process, such as torchrun, and all below it"),
		{ "tree", 0, NULL, "Also show the stacks of all ranks, merged", flag_switch,
		  &report.tree, NULL },
		OPTION_JSON(options),
		OPTION_OUTPUT(options, "Save the capture in FILE, even if the job is healthy"),
		OPTIONS_ROUTE(route),
		OPTION_TIMEOUT(options),
		OPTION_HOST(route, "The host of --pid; with --job, look at this host alone"),
		FLAG_HEADING("The report"),
		OPTION_FORMAT(options, "Format of the report: " REPORT_FORMATS_HELP),
		OPTION_ALL_FRAMES(report),
		OPTION_NO_JOB_TEXT(options.omits_job_text, "the capture and the report"),
		FLAG_HEADING("Reading the job"),
		{ "duration", 'd', "TIME", "The longest time to observe the job (default: 5s)",
		  flag_duration, &options.duration_ns, "HANGDX_DURATION" },
		OPTION_PATIENCE(options.patience_ns),
		OPTION_RANK_MAP(map_path),
		OPTION_BACKEND(options),
		OPTION_PTRACE(options),
	};

	flags_parse(&(struct usage){ .summary =
					     "Say whether a job is hung, and which rank it waits "
					     "for. The capture of a stall or a hang is saved in "
					     "the current folder.",
				     .examples = "  hangdx snapshot --job 81234\n"
						 "  hangdx snapshot --pid 14590 --json\n"
						 "  hangdx snapshot --job 81234 --via slurm",
				     .flags = flags,
				     .flag_count = ARRAY_SIZE(flags) },
		    argc, argv);
	if (!!options.job + !!options.pid + !!map_path > 1)
		return flags_refuse(argv[0], "give only one of --job, --pid and --rank-map");
	if (!options.duration_ns)
		return flags_refuse(argv[0], "a verdict needs a --duration above 0");
	if (check_usage(argv[0], &options, &route))
		return EXIT_CODE_USAGE;

	struct query query = query_of(&options, map_path      ? SELECT_RANK_MAP
						: options.pid ? SELECT_LAUNCHER
							      : SELECT_JOB);
	query.selector.rank_map = map_path ? &map : NULL;
	struct capture_copy copy = { .answer = &answer,
				     .wanted = options.output,
				     .deadline_ns = clock_monotonic_ns() + options.duration_ns +
						    options.timeout_ns };

	if (detached_check_file(map_path, clock_monotonic_ns() + options.timeout_ns,
				&answer.error) ||
	    (map_path && rank_file_load(map_path, &arena, &answer.error, &map)))
		return error_print(&answer.error);
	report.format = options.format;
	report.has_job_text = !options.omits_job_text;
	query.text = report_request_text(&report);
	query.text.wants_capture = options.output;
	send_query(&route, &query, &answer);
	if (answer.text)
		return conclude_printed(&copy, &report);
	return answer.error.code ? error_print(&answer.error) : conclude(&copy, report);
}

/* A dump that shows no stack at all has failed, although its report says why. */
static bool has_read_any(const struct capture *capture)
{
	for_each_item(process, capture->processes, capture->process_count) {
		for_each_item(sample, process->samples, process->sample_count) {
			for_each_item(thread, sample->threads, sample->thread_count) {
				if (thread->activity->stack_id)
					return true;
			}
		}
	}
	return false;
}

int dump_command(int argc, char **argv)
{
	_cleanup_(query_result_deinit) struct query_result answer = QUERY_RESULT_INIT;
	struct options options = OPTIONS_INIT;
	struct report_options report = { 0 };
	struct route route = { 0 };
	bool with_children = false;
	const struct flag flags[] = {
		FLAG_HEADING("Common flags"),
		OPTION_PID(options, "The process to show"),
		{ "subprocesses", 's', NULL, "Also show every process below it", flag_switch,
		  &with_children, NULL },
		OPTION_ALL_FRAMES(report),
		OPTION_JSON(options),
		OPTIONS_ROUTE(route),
		OPTION_TIMEOUT(options),
		OPTION_HOST(route, "The host of the process (default: this one)"),
		FLAG_HEADING("The report"),
		OPTION_FORMAT(options, "Format of the report: " REPORT_FORMATS_HELP),
		OPTION_OUTPUT(options, "Write the report to FILE"),
		OPTION_NO_JOB_TEXT(options.omits_job_text, "the report"),
		FLAG_HEADING("Reading the process"),
		OPTION_BACKEND(options),
		OPTION_PTRACE(options),
	};

	flags_parse(&(struct usage){ .summary = "Print the stack of every thread of a process, "
						"without pausing it.",
				     .examples =
					     "  hangdx dump --pid 14603\n"
					     "  hangdx dump -s --pid 14603 --host gpu017 --json",
				     .flags = flags,
				     .flag_count = ARRAY_SIZE(flags) },
		    argc, argv);
	if (!options.pid)
		return flags_refuse(argv[0], "give --pid PID");
	if (check_usage(argv[0], &options, &route))
		return EXIT_CODE_USAGE;
	options.duration_ns = 0;
	report.format = options.format;
	report.has_job_text = !options.omits_job_text;
	report.output = options.output;

	struct query query = query_of(&options, with_children ? SELECT_TREE : SELECT_PROCESS);
	if (send_query(&route, &query, &answer) ||
	    report_verdict(answer.capture, NULL, &report, &answer.error))
		return error_print(&answer.error);
	return has_read_any(answer.capture) ? EXIT_CODE_OK : EXIT_CODE_FAILED;
}
