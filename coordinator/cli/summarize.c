// SPDX-License-Identifier: MIT
#include "coordinator/cli/summarize.h"

#include "base/text.h"

#define DIGEST_WORK_BYTES_MAX (1ULL << 30)

int summarize_check_usage(const char *command, const struct summary_options *asking,
			  const char *format)
{
	if (!asking->is_wanted)
		return asking->is_dry_run ? flags_refuse(command, "--dry-run needs --summarize")
					  : 0;
	if (!asking->is_dry_run && !asking->endpoint)
		return flags_refuse(command, "--summarize has no default endpoint: give --endpoint "
					     "URL, or --dry-run to see what it would send");
	if (!report_takes_summary(format))
		return flags_refuse(command, "the format %s has no place for a summary", format);
	return 0;
}

/* Where it can, the report goes out before the model is asked, so that nobody waits for it. */
int summarize_and_report(const struct capture *capture, const struct verdict *verdict,
			 struct report_options report, const struct summary_options *asking,
			 enum exit_code code)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(DIGEST_WORK_BYTES_MAX);
	const char *digest =
		asking->is_wanted ? report_digest(capture, verdict, report.profile, &arena) : "";
	bool asks_last = !report.output && text_equal(report.format, "text");
	struct error err = { 0 };

	if (asking->is_dry_run)
		return summary_print_request(asking, digest);
	if (*digest && !asks_last)
		report.summary = summary_ask(asking, digest, &arena);
	if (report_verdict(capture, verdict, &report, &err))
		return error_print(&err);
	if (*digest && asks_last) {
		const struct summary *summary = summary_ask(asking, digest, &arena);

		if (summary && report_summary(summary, &err))
			error_print(&err);
	}
	return code;
}
