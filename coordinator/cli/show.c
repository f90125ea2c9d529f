// SPDX-License-Identifier: MIT
#include "coordinator/cli/show.h"

#include <limits.h>

#include "base/file.h"
#include "coordinator/analysis/analysis.h"
#include "coordinator/cli/capture_source.h"
#include "coordinator/cli/options.h"
#include "coordinator/cli/summarize.h"

int show_command(int argc, char **argv)
{
	struct options options = OPTIONS_INIT;
	struct report_options report = { 0 };
	struct capture_source source = { 0 };
	struct summary_options asking = { 0 };
	const struct flag flags[] = {
		FLAG_HEADING("Common flags"),
		{ "rank", 0, "N", "Show every thread of this rank and of its children",
		  report_flag_rank, &report, NULL },
		{ "tree", 0, NULL, "Also show the stacks of all ranks, merged", flag_switch,
		  &report.tree, NULL },
		OPTION_FORMAT(options, "Format of the report: " REPORT_FORMATS_HELP),
		OPTION_JSON(options),
		OPTION_OUTPUT(options, "Write the report to FILE"),
		OPTION_ALL_FRAMES(report),
		OPTION_NO_JOB_TEXT(options.omits_job_text, "the report"),
		OPTIONS_CAPTURE_SOURCE(source),
		OPTIONS_SUMMARY(asking),
		{ "send-job-text", 0, NULL,
		  "Let --summarize send the job's exception messages, log lines and source too",
		  flag_switch, &asking.has_job_text, NULL },
	};
	const struct usage usage = {
		.summary = "Report on a saved capture, an entry of `hangdx history`, or whatever a "
			   "dead job has left: logs, Flight Recorder dumps and saved stacks, as "
			   "files, folders or pipes. - is standard input.",
		.examples = "  hangdx show hangdx-81234-20261225T031502.hdx\n"
			    "  hangdx show --rank 137 hangdx-81234-20261225T031502.hdx\n"
			    "  hangdx show -f html -o hang.html hangdx-81234-20261225T031502.hdx\n"
			    "  hangdx show slurm-81234.out /logs/flight-recorder/\n"
			    "  kubectl logs --prefix --tail=-1 -l job-name=llm | hangdx show -",
		.operands = "PATH...|ID",
		.operands_min = 1,
		.operands_max = INT_MAX,
		.flags = flags,
		.flag_count = ARRAY_SIZE(flags),
	};
	int first = flags_parse(&usage, argc, argv);
	const char *command = argv[0], *const *paths = (const char *const *)argv + first;
	_cleanup_(capture_destroyp) struct capture *capture = NULL;
	_cleanup_(verdict_destroyp) struct verdict *verdict = NULL;
	struct error err = { 0 };

	report.format = options.format;
	report.has_job_text = !options.omits_job_text;
	report.output = options.output;
	if (report_check_format(report.format, &err))
		return flags_refuse(command, "%s", err.message);
	if (report.has_rank && report.tree)
		return flags_refuse(command, "give --rank or --tree, not both");
	if (summarize_check_usage(command, &asking, report.format))
		return EXIT_CODE_USAGE;
	for_each_item(path, paths, argc - first)
		if (report.output && file_is_same(report.output, *path))
			return flags_refuse(command, "-o names %s itself, which would be lost",
					    argc - first == 1 ? "the capture" : "an input");
	if (capture_source_load(&source, paths, argc - first, &err, &capture))
		return error_print(&err);
	if (analysis_judge(capture, &verdict)) {
		error_set(&err, -ENOMEM, "cannot analyse %s", *paths);
		return error_print(&err);
	}
	return summarize_and_report(capture, verdict, report, &asking, verdict_exit_code(verdict));
}
