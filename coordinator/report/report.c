// SPDX-License-Identifier: MIT
#include "coordinator/report/report.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>

#include "base/file.h"
#include "base/text.h"
#include "coordinator/report/gpu_text.h"
#include "coordinator/report/job_text.h"

#define REPORT_BYTES_MAX (4ULL << 30)
#define WIDTH_MIN 60
#define WIDTH_MAX 240
#define PLAIN_TEXT "text/plain; charset=utf-8"
#define BINARY "application/octet-stream"

struct format {
	const char *name;
	void (*write)(const struct report *report);
	const char *media_type;
	const char *extension;
	bool takes_summary;
};

static void text_write(const struct report *report)
{
	if (report->options->profile)
		gpu_text_write(report);
	else if (report->verdict && !report->options->has_rank)
		text_write_verdict(report);
	if (report->options->tree)
		text_write_tree(report);
	else if (!report->verdict || report->options->has_rank)
		text_write_threads(report);
	if (report->options->summary)
		text_write_summary(report);
}

static const struct format formats[] = {
	{ "text", text_write, PLAIN_TEXT, "txt", true },
	{ "json", json_write, "application/json", "json", true },
	{ "markdown", markdown_write, "text/markdown; charset=utf-8", "md", true },
	{ "html", html_write, "text/html; charset=utf-8", "html", true },
	{ "folded", folded_write, PLAIN_TEXT, "folded", false },
	{ "svg", svg_write, "image/svg+xml", "svg", false },
	{ "pprof", pprof_write, BINARY, "pb.gz", false },
	{ "chrometrace", chrometrace_write, "application/json", "trace.json", false },
};

static const struct format gpu_formats[] = {
	{ "text", text_write, PLAIN_TEXT, "txt", true },
	{ "json", json_write, "application/json", "json", true },
	{ "folded", folded_write_profile, PLAIN_TEXT, "folded", false },
	{ "chrometrace", chrometrace_write, "application/json", "trace.json", false },
};

/* What the live page draws. It is not offered to users, since it may change at any time. */
static const struct format view_format = { "view", view_write, "application/json", "json", true };

static const struct format *find_format(const char *name, bool has_profile, struct error *err)
{
	const struct format *table = has_profile ? gpu_formats : formats;
	size_t count = has_profile ? ARRAY_SIZE(gpu_formats) : ARRAY_SIZE(formats);
	char names[ERROR_TEXT_MAX] = "";
	size_t used = 0;

	for_each_item(format, table, count) {
		if (text_equal(format->name, name))
			return format;
		used += snprintf(names + used, sizeof(names) - used, "%s%s", used ? ", " : "",
				 format->name);
	}
	error_say(err, -EINVAL, "there is no format \"%s\"; the formats are %s", name, names);
	return NULL;
}

int report_check_format(const char *format, struct error *err)
{
	return find_format(format, false, err) ? 0 : -EINVAL;
}

int report_check_gpu_format(const char *format, struct error *err)
{
	return find_format(format, true, err) ? 0 : -EINVAL;
}

bool report_takes_summary(const char *format)
{
	const struct format *found = find_format(format, false, NULL);

	return found && found->takes_summary;
}

static struct terminal_style style_for(bool is_terminal)
{
	const char *columns = getenv("COLUMNS"), *no_colour = getenv("NO_COLOR");
	const char *terminal = getenv("TERM");
	struct winsize size = { 0 };
	uint64_t width = REPORT_WIDTH_DEFAULT;

	if (is_terminal && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col)
		width = size.ws_col;
	else if (!columns || text_to_number(columns, UINT16_MAX, &width))
		width = REPORT_WIDTH_DEFAULT;
	return (struct terminal_style){ .width = MIN(MAX(width, WIDTH_MIN), WIDTH_MAX),
					.has_colour = is_terminal && !(no_colour && *no_colour) &&
						      terminal && !text_equal(terminal, "dumb") };
}

struct terminal_style report_terminal_style(void)
{
	struct statx status;

	/* Asking a file whether it is a terminal goes to its mount, which may be dead. */
	return style_for(!statx(STDOUT_FILENO, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE,
				&status) &&
			 S_ISCHR(status.stx_mode) && isatty(STDOUT_FILENO));
}

static void fit_terminal(struct report *report)
{
	struct terminal_style style = style_for(!report->options->output && isatty(STDOUT_FILENO));

	report->width = style.width;
	report->has_colour = style.has_colour;
}

static int render(struct report report, struct error *err, struct rendering *ret)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(REPORT_BYTES_MAX);
	const struct report_options *options = report.options;
	const struct format *format = text_equal(options->format, view_format.name)
					      ? &view_format
					      : find_format(options->format, options->profile, err);

	*ret = (struct rendering){ 0 };
	if (!format)
		return -EINVAL;
	if (report.verdict && options->has_rank && options->rank >= report.verdict->world_size)
		return error_say(err, -ENOENT, "there is no rank %u: the job has %u", options->rank,
				 report.verdict->world_size);
	ret->media_type = format->media_type;
	ret->extension = format->extension;
	report.arena = &arena;
	job_text_prepare(&report);
	if (report_run_writer(report, format->write, &ret->bytes, &ret->size))
		return error_set(err, -ENOMEM, "cannot make the report");
	if (ret->size || format->write == text_write)
		return 0;
	free(take_ptr(ret->bytes));
	error_say(err, -ENODATA, "the format %s shows only stacks, and none was captured",
		  format->name);
	error_remedy(err, "the format text says what was seen, and why the rest was not");
	return -ENODATA;
}

int report_render(const struct capture *capture, const struct verdict *verdict,
		  const struct report_options *options, struct error *err, struct rendering *ret)
{
	struct report report = { .capture = capture,
				 .verdict = verdict,
				 .options = options,
				 .width = options->style.width ?: REPORT_WIDTH_DEFAULT,
				 .has_colour = options->style.has_colour };

	return render(report, err, ret);
}

static int print(const char *bytes, size_t size, struct error *err)
{
	int failure = file_write_all(STDOUT_FILENO, bytes, size);

	/* A reader such as `head` has had all that it wanted. */
	return failure && failure != -EPIPE ? error_set(err, failure, "cannot write the report")
					    : 0;
}

struct text_request report_request_text(const struct report_options *options)
{
	struct terminal_style style = report_terminal_style();
	time_t now = time(NULL);
	struct tm parts = { 0 };

	if (!text_equal(options->format, "text") || options->tree || !localtime_r(&now, &parts))
		return (struct text_request){ 0 };
	return (struct text_request){ .zone = parts.tm_zone,
				      .utc_offset_s = parts.tm_gmtoff,
				      .width = style.width,
				      .has_colour = style.has_colour,
				      .all_frames = options->all_frames };
}

int report_render_text(const struct capture *capture, const struct verdict *verdict,
		       const struct text_request *request, bool has_job_text, struct rendering *ret)
{
	const struct report_options options = {
		.style = { MIN(MAX(request->width, WIDTH_MIN), WIDTH_MAX), request->has_colour,
			   request->zone, request->utc_offset_s },
		.format = "text",
		.has_job_text = has_job_text,
		.all_frames = request->all_frames,
	};

	return report_render(capture, verdict, &options, &(struct error){ 0 }, ret);
}

/* True if nothing in @text steers a terminal, apart from line ends and colours. */
static bool is_safe_report(const char *text, size_t size)
{
	for (size_t at = 0; at < size; at++) {
		size_t start = at;

		while (at < size && text[at] != '\n' && text[at] != '\033')
			at++;
		if (!text_is_plain(text + start, at - start))
			return false;
		if (at == size || text[at] == '\n')
			continue;
		if (++at == size || text[at] != '[')
			return false;
		while (++at < size && (isdigit((unsigned char)text[at]) || text[at] == ';'))
			;
		if (at == size || text[at] != 'm')
			return false;
	}
	return true;
}

int report_print_text(const struct verdict_text *text, struct error *err)
{
	if (!is_safe_report((const char *)text->bytes, text->size))
		return error_say(err, -EBADMSG, "the coordinator's report is not plain text");
	return print((const char *)text->bytes, text->size, err);
}

int report_summary(const struct summary *summary, struct error *err)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(REPORT_BYTES_MAX);
	struct report_options options = { .summary = summary };
	struct report report = { .options = &options, .arena = &arena };
	_cleanup_(freep) char *bytes = NULL;
	size_t size;

	fit_terminal(&report);
	if (report_run_writer(report, text_write_summary, &bytes, &size))
		return error_set(err, -ENOMEM, "cannot show the summary");
	return print(bytes, size, err);
}

/* The report is made whole first, so that a failure leaves no half of one behind. */
int report_verdict(const struct capture *capture, const struct verdict *verdict,
		   const struct report_options *options, struct error *err)
{
	struct report report = { .capture = capture, .verdict = verdict, .options = options };
	struct rendering rendering;

	fit_terminal(&report);

	int failure = render(report, err, &rendering);
	_cleanup_(freep) char *bytes = rendering.bytes;

	if (failure)
		return failure;
	if (options->output)
		return file_replace(options->output, bytes, rendering.size, 0666, err);
	if (text_equal(rendering.media_type, BINARY) && isatty(STDOUT_FILENO))
		return error_say(err, -EINVAL,
				 "the format %s is binary: send it to a file or a pipe",
				 options->format);
	return print(bytes, rendering.size, err);
}
