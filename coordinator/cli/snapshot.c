// SPDX-License-Identifier: MIT
#include "coordinator/cli/snapshot.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>

#include "coordinator/cli/options.h"
#include "coordinator/cli/send_query.h"
#include "coordinator/report/report.h"
#include "coordinator/via/rank_file.h"

#define NAME_JOB_MAX 48
#define NAME_ATTEMPTS_MAX 100

/* The file is created first, so that no other is replaced and no link in /tmp is followed. */
static int save_as_new(const struct query_result *answer, const char *folder, struct error *err,
		       char ret[PATH_MAX])
{
	const struct capture *capture = answer->capture;
	time_t seconds = capture->info.start_ns / NS_PER_S;
	char job[NAME_JOB_MAX], stamp[32], suffix[16] = "";
	struct tm parts;
	int fd = -1;

	snprintf(job, sizeof(job), "%s", *capture->info.job.id ? capture->info.job.id : "job");
	for (char *at = job; *at; at++)
		*at = isalnum((unsigned char)*at) || strchr("-._", *at) ? *at : '_';
	strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%S", localtime_r(&seconds, &parts));
	for (int attempt = 2; fd < 0; attempt++) {
		snprintf(ret, PATH_MAX, "%s%shangdx-%s-%s%s.hdx", folder, *folder ? "/" : "", job,
			 stamp, suffix);
		snprintf(suffix, sizeof(suffix), "-%d", attempt);
		fd = open(ret, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
		if (fd < 0 && (errno != EEXIST || attempt > NAME_ATTEMPTS_MAX))
			return error_set(err, -errno, "cannot write %s", ret);
	}
	close(fd);

	int result = query_result_save(answer, ret, err);
	if (result)
		unlink(ret);
	return result;
}

/*
 * Save at @wanted, or for NULL in the current folder; failing that, among the temporary files.
 * @ret is where, or "". Return: false if it is not at @wanted.
 */
static bool save(const struct query_result *answer, const char *wanted, char ret[PATH_MAX])
{
	const char *temporary = getenv("TMPDIR");
	struct error err = { 0 };

	snprintf(ret, PATH_MAX, "%s", wanted ?: "");
	if (!(wanted ? query_result_save(answer, wanted, &err)
		     : save_as_new(answer, "", &err, ret)))
		return true;
	error_print(&err);
	if (save_as_new(answer, temporary && *temporary ? temporary : "/tmp", &err, ret)) {
		error_print(&err);
		*ret = '\0';
	}
	return !wanted;
}

static int conclude(const struct query_result *answer, const char *output,
		    struct report_options report)
{
	enum exit_code code = verdict_exit_code(answer->verdict);
	struct error err = { 0 };
	char path[PATH_MAX] = "";

	bool is_stuck = code == EXIT_CODE_HUNG || answer->verdict->status == VERDICT_STALLED;

	if ((output || is_stuck) && !save(answer, output, path) && !is_stuck)
		code = EXIT_CODE_FAILED;
	report.saved_as = *path ? path : NULL;
	if (report_verdict(answer->capture, answer->verdict, &report, &err))
		return error_print(&err);
	return code;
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
		{ "job", 0, "JOB",
		  "A Slurm job's ID or name, a torchrun --rdzv-id, a Kubernetes or Ray job, or a "
		  "name from "
		  "`hangdx jobs` (default: the only job in sight)",
		  flag_text, &options.job, NULL },
		OPTION_PID(options, "A launcher, with all the processes below it"),
		OPTION_RANK_MAP(map_path),
		{ "duration", 'd', "TIME",
		  "How long to look, unless it is sure sooner (default: 5s)", flag_duration,
		  &options.duration_ns, "HANGDX_DURATION" },
		OPTION_PATIENCE(options.patience_ns),
		OPTION_OUTPUT(options, "Save the capture here, even if the job moves"),
		OPTION_FORMAT(options, "Of the report: " REPORT_FORMATS_HELP),
		OPTION_JSON(options),
		{ "tree", 0, NULL, "Add the merged stacks of all ranks", flag_switch, &report.tree,
		  NULL },
		OPTION_ALL_FRAMES(report),
		OPTION_NO_JOB_TEXT(options.omits_job_text, "the capture and the report"),
		OPTION_BACKEND(options),
		OPTION_PTRACE(options),
		OPTION_TIMEOUT(options),
		OPTION_HOST(route, "The host of --pid; with --job, look at this host alone"),
		OPTIONS_ROUTE(route),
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
	if ((map_path && rank_file_load(map_path, &arena, &answer.error, &map)) ||
	    send_query(&route, &query, &answer))
		return error_print(&answer.error);
	report.format = options.format;
	report.has_job_text = !options.omits_job_text;
	return conclude(&answer, options.output, report);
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
		OPTION_PID(options, "The process"),
		{ "subprocesses", 's', NULL, "Also every process below it", flag_switch,
		  &with_children, NULL },
		OPTION_OUTPUT(options, "Write here instead of to standard output"),
		OPTION_FORMAT(options, REPORT_FORMATS_HELP),
		OPTION_JSON(options),
		OPTION_ALL_FRAMES(report),
		OPTION_NO_JOB_TEXT(options.omits_job_text, "the report"),
		OPTION_BACKEND(options),
		OPTION_PTRACE(options),
		OPTION_TIMEOUT(options),
		OPTION_HOST(route, "The host of the process (default: this one)"),
		OPTIONS_ROUTE(route),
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
