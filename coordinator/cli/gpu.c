// SPDX-License-Identifier: MIT
#include "coordinator/cli/gpu.h"

#include <sys/param.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"
#include "coordinator/analysis/analysis.h"
#include "coordinator/analysis/gpu_profile.h"
#include "coordinator/cli/options.h"
#include "coordinator/cli/send_query.h"
#include "coordinator/cli/summarize.h"
#include "coordinator/history/saving.h"
#include "protocol/capture_file.h"

#define DURATION_NS (10 * NS_PER_S)
#define DURATION_MAX_S 1800
#define DURATION_MAX_NS (DURATION_MAX_S * NS_PER_S)

_Static_assert(2 * DURATION_MAX_S * 1000 <= GPU_LEASE_MAX_MS, "a lease also covers the timeout");
#define EVENT_NAMES "collective, transfer, sync, graph, alloc, kernel, copy, launch"
#define PROBES_GAP "GPU calls: "

static uint32_t events_named(const char *word, size_t length)
{
	if (length == strlen("all") && text_starts_with(word, "all"))
		return GPU_EVENTS_ALL;
	for (int event = 0; event < GPU_EVENT_COUNT; event++)
		if (length == strlen(gpu_event_name(event)) &&
		    text_starts_with(word, gpu_event_name(event)))
			return 1U << event;
	return 0;
}

static int parse_events(const char *text, struct error *err, void *value)
{
	uint32_t events = 0;

	do {
		text += strspn(text, " ");

		size_t length = strcspn(text, ", ");
		uint32_t named = events_named(text, length);

		text += length + strspn(text + length, " ");
		if (!named || (*text && *text != ','))
			return error_say(err, -EINVAL,
					 "expected `all`, or some of these with commas between: %s",
					 EVENT_NAMES);
		events |= named;
	} while (*text++);
	*(uint32_t *)value = events;
	return 0;
}

static int explain_no_probes(const struct query_result *answer, bool is_saved, struct error *err)
{
	if (is_saved) {
		error_say(err, -ENODATA, "the capture has no probed GPU calls");
		error_remedy(err, "make one with `hangdx gpu --save FILE`");
		return -ENODATA;
	}
	for_each_item(gap, answer->verdict->gaps, answer->verdict->gap_count) {
		if (!text_starts_with(gap->what, PROBES_GAP) && answer->verdict->seen_count)
			continue;
		error_say(err, -ENOTSUP, "%s", gap->what);
		error_remedy(err, "%s", gap->remedy);
		return -ENOTSUP;
	}
	error_say(err, -ENODATA,
		  "nothing to probe: no rank has loaded the CUDA driver and the library of any of "
		  "those events");
	error_remedy(err, "`hangdx snapshot` says where the ranks are");
	return -ENODATA;
}

static int load(const char *path, struct query_result *ret)
{
	int result = capture_file_load(path, &ret->error, &ret->capture);

	if (!result && analysis_judge(ret->capture, &ret->verdict))
		return error_set(&ret->error, -ENOMEM, "cannot analyse %s", path);
	return result;
}

static int trace(const struct options *options, struct gpu_request request, struct route *route,
		 struct query_result *ret)
{
	/* Its own probes, which the agents take off by themselves if we vanish. */
	request.id = hash_number(clock_wall_ns(), getpid());
	request.lease_ms =
		MIN((options->duration_ns + options->timeout_ns) / NS_PER_MS, GPU_LEASE_MAX_MS);
	request.with_spans |= text_equal(options->format, "chrometrace");
	return send_query(
		route,
		&(struct query){ .kind = QUERY_CAPTURE,
				 .omits_job_text = true,
				 .selector = { .kind = options->pid ? SELECT_LAUNCHER : SELECT_JOB,
					       .job = options->job,
					       .pid = options->pid },
				 .duration_ns = options->duration_ns,
				 .timeout_ns = options->timeout_ns,
				 .gpu = request },
		ret);
}

static int conclude(struct query_result *answer, struct report_options report,
		    const struct summary_options *asking, bool is_saved)
{
	_cleanup_(profile_destroyp) struct gpu_profile *profile = NULL;
	struct error *err = &answer->error;

	if (profile_create(answer->capture, &profile)) {
		error_set(err, -ENOMEM, "cannot sum up the GPU calls");
		return error_print(err);
	}
	report.profile = profile;
	if (!profile->rank_count && explain_no_probes(answer, is_saved, err))
		return error_print(err);
	return summarize_and_report(answer->capture, answer->verdict, report, asking,
				    profile->hang ? verdict_exit_code(profile->hang)
						  : EXIT_CODE_OK);
}

static int check_usage(const char *command, const struct options *options, const char *path,
		       const char *save)
{
	struct error err = { 0 };

	if (report_check_gpu_format(options->format, &err))
		return flags_refuse(command, "%s", err.message);
	if (!!options->job + !!options->pid + !!path > 1)
		return flags_refuse(command, "give only one of --job, --pid and a capture");
	if (!options->duration_ns || options->duration_ns > DURATION_MAX_NS)
		return flags_refuse(command, "give a --duration above 0, of at most %d minutes",
				    (int)(DURATION_MAX_NS / NS_PER_S / 60));
	if (options->output &&
	    ((path && file_is_same(options->output, path)) ||
	     (save && (text_equal(options->output, save) || file_is_same(options->output, save)))))
		return flags_refuse(command, "-o names the capture itself, which would be lost");
	return 0;
}

static bool save_capture(struct query_result *answer, const char *path, int64_t timeout_ns)
{
	int result = answer->file.size ? 0 : capture_file_encode(answer->capture, &answer->file);
	struct saving saving;

	if (result) {
		error_set(&answer->error, result, "cannot save the capture");
		return !error_print(&answer->error);
	}
	saving_start(&answer->file, &answer->capture->info, path, NULL,
		     clock_monotonic_ns() + timeout_ns, &saving);

	const char *saved = saving_wait(&saving, INT64_MAX);

	if (saved && !saving.is_elsewhere)
		return true;
	if (saved)
		error_remedy(&saving.first_error, "it is saved as %s instead", saved);
	return !error_print(&saving.first_error);
}

int gpu_command(int argc, char **argv)
{
	_cleanup_(query_result_deinit) struct query_result answer = QUERY_RESULT_INIT;
	struct gpu_request request = { .events = GPU_EVENTS_DEFAULT };
	struct options options = OPTIONS_INIT;
	struct report_options report = { 0 };
	struct summary_options asking = { 0 };
	struct route route = { 0 };
	const char *save = NULL;
	bool no_stacks = false;
	const struct flag flags[] = {
		FLAG_HEADING("Common flags"),
		{ "job", 0, "JOB", "The job, as for `hangdx snapshot`", flag_text, &options.job,
		  NULL },
		OPTION_PID(options, "Look at this process, such as torchrun, and all below it"),
		{ "duration", 'd', "TIME", "How long to trace (default: 10s)", flag_duration,
		  &options.duration_ns, NULL },
		OPTION_JSON(options),
		OPTIONS_ROUTE(route),
		OPTION_TIMEOUT(options),
		OPTION_HOST(route, "The host of --pid; with --job, trace this host alone"),
		FLAG_HEADING("What to trace"),
		{ "events", 'e', "LIST",
		  "What to probe: all, or some of " EVENT_NAMES " (default: all but the last two, "
		  "which are frequent enough to slow a job)",
		  parse_events, &request.events, NULL },
		{ "args", 0, NULL, "Also show the raw arguments of each rank's latest calls",
		  flag_switch, &request.with_arguments, NULL },
		{ "no-stacks", 0, NULL, "Do not record stacks, which slows the job much less",
		  flag_switch, &no_stacks, NULL },
		FLAG_HEADING("The report"),
		OPTION_FORMAT(options, "Format of the report: " REPORT_GPU_FORMATS_HELP),
		OPTION_OUTPUT(options, "Write the report to FILE"),
		{ "save", 0, "FILE",
		  "Save the capture, for `hangdx gpu FILE` and `hangdx show FILE`", flag_text,
		  &save, NULL },
		OPTION_ALL_FRAMES(report),
		OPTIONS_SUMMARY(asking),
	};
	const struct usage usage = {
		.summary =
			"Trace a job's NCCL and CUDA calls and its kernels for a while, or report "
			"on a saved trace. This has never run on a GPU.",
		.examples = "  hangdx gpu --job 81234 -d 10s\n"
			    "  hangdx gpu --pid 14590 --events all -f chrometrace -o step.json",
		.operands = "[CAPTURE]",
		.operands_max = 1,
		.flags = flags,
		.flag_count = ARRAY_SIZE(flags),
	};

	options.duration_ns = DURATION_NS;

	const char *command = argv[0], *path = argv[flags_parse(&usage, argc, argv)];

	if (check_usage(command, &options, path, save) ||
	    summarize_check_usage(command, &asking, options.format) || route_check(command, &route))
		return EXIT_CODE_USAGE;
	request.with_stacks = !no_stacks;
	request.with_spans = save;
	report.format = options.format;
	report.output = options.output;
	if (path ? load(path, &answer) : trace(&options, request, &route, &answer))
		return error_print(&answer.error);

	int code = conclude(&answer, report, &asking, path);
	bool is_lost = save && !save_capture(&answer, save, options.timeout_ns);

	return is_lost && !code ? EXIT_CODE_FAILED : code;
}
