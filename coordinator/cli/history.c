// SPDX-License-Identifier: MIT
#include "coordinator/cli/history.h"

#include "base/text.h"
#include "coordinator/cli/capture_source.h"
#include "coordinator/cli/options.h"
#include "coordinator/report/diff_report.h"
#include "coordinator/report/history_listing.h"

#define LIMIT_DEFAULT 50
#define YEAR_MIN 1971
#define YEAR_MAX 2200

/* As the list prints it, so that a time can be copied from there. */
static bool parse_date(const char *text, int64_t *ret)
{
	static const char *const forms[] = { "%F %T", "%FT%T", "%F %R", "%FT%R", "%F" };

	for_each_item(form, &forms[0], ARRAY_SIZE(forms)) {
		struct tm parts = { 0 };
		const char *rest = strptime(text, *form, &parts);
		int year = parts.tm_year + 1900, day = parts.tm_mday;

		if (!rest || year < YEAR_MIN || year > YEAR_MAX)
			continue;
		*ret = timegm(&parts) * NS_PER_S;
		if (*rest == '.')
			*ret += (int64_t)(strtod(rest, NULL) < 1 ? strtod(rest, NULL) * NS_PER_S
								 : 0);
		rest += *rest == '.' ? 1 + strspn(rest + 1, "0123456789") : 0;
		if (parts.tm_mday == day &&
		    (!*rest || text_equal(rest, "Z") || text_equal(rest, " UTC")))
			return true;
	}
	return false;
}

static int flag_moment(const char *text, struct error *err, void *value)
{
	int64_t age_ns;

	if (parse_date(text, value))
		return 0;
	/* A bare number may be a year, or seconds since 1970. */
	if (!text[strspn(text, "0123456789.")] || option_age(text, NULL, &age_ns))
		return error_say(err, -EINVAL,
				 "expected an age, such as 90m or 3d, or a time in UTC, such as "
				 "'2026-12-25 03:15'");
	*(int64_t *)value = clock_wall_ns() - age_ns;
	return 0;
}

int history_command(int argc, char **argv)
{
	_cleanup_(query_result_deinit) struct query_result answer = QUERY_RESULT_INIT;
	struct history_filter filter = { .limit = LIMIT_DEFAULT };
	struct options options = OPTIONS_INIT;
	struct capture_source source = { 0 };
	const struct flag flags[] = {
		FLAG_HEADING("Common flags"),
		{ "job", 0, "JOB", "Only this job", flag_text, &filter.job, NULL },
		{ "namespace", 0, "NAME", "Only jobs in this Kubernetes namespace", flag_text,
		  &source.route.via.pod_namespace, NULL },
		{ "since", 0, "TIME", "Only entries newer than this age (90m, 3d) or time in UTC",
		  flag_moment, &filter.since_ns, NULL },
		{ "until", 0, "TIME", "Only entries older than this age or time", flag_moment,
		  &filter.until_ns, NULL },
		{ "incidents", 0, NULL, "List only incidents, without the periodic samples",
		  flag_switch, &filter.incidents_only, NULL },
		{ "limit", 'n', "N", "List the newest N (default: 50)", option_history_limit,
		  &filter.limit, NULL },
		OPTIONS_TEXT_OR_JSON(options),
		OPTIONS_CAPTURE_SOURCE(source),
	};

	flags_parse(&(struct usage){ .summary = "List stored samples and incidents, and the hosts "
						"that are blamed repeatedly. `hangdx show ID` "
						"opens one.",
				     .examples = "  hangdx history --incidents --since 3d\n"
						 "  hangdx history --job 81234",
				     .flags = flags,
				     .flag_count = ARRAY_SIZE(flags) },
		    argc, argv);
	if (filter.until_ns && filter.until_ns < filter.since_ns)
		return flags_refuse(argv[0], "--until is earlier than --since");
	if (capture_source_list(&source, &filter, &answer) ||
	    history_listing_print(&answer.listing.history, text_equal(options.format, "json"),
				  &answer.error))
		return error_print(&answer.error);
	return EXIT_CODE_OK;
}

int diff_command(int argc, char **argv)
{
	_cleanup_(capture_destroyp) struct capture *a = NULL;
	_cleanup_(capture_destroyp) struct capture *b = NULL;
	struct options options = OPTIONS_INIT;
	struct capture_source source = { 0 };
	struct error err = { 0 };
	const struct flag flags[] = { FLAG_HEADING("Common flags"), OPTIONS_TEXT_OR_JSON(options),
				      OPTIONS_CAPTURE_SOURCE(source) };
	const struct usage usage = {
		.summary =
			"Say which ranks moved between two captures of a job. Each is a file, or "
			"an ID from `hangdx history`.",
		.examples = "  hangdx diff 1041 1042\n  hangdx diff before.hdx after.hdx",
		.operands = "A B",
		.operands_min = 2,
		.operands_max = 2,
		.flags = flags,
		.flag_count = ARRAY_SIZE(flags),
	};
	char **names = argv + flags_parse(&usage, argc, argv);

	if (capture_source_load(&source, (const char *[]){ names[0] }, 1, &err, &a) ||
	    capture_source_load(&source, (const char *[]){ names[1] }, 1, &err, &b))
		return error_print(&err);
	if (a->info.source == CAPTURE_LIVE && b->info.source == CAPTURE_LIVE &&
	    !text_equal(a->info.job.id, b->info.job.id)) {
		error_say(&err, -EINVAL, "%s is of job '%s', and %s of job '%s'", names[0],
			  a->info.job.id, names[1], b->info.job.id);
		return error_print(&err);
	}

	bool is_in_order = a->info.start_ns <= b->info.start_ns;

	if (diff_report_print(is_in_order ? a : b, is_in_order ? b : a,
			      text_equal(options.format, "json"), &err))
		return error_print(&err);
	return EXIT_CODE_OK;
}
