// SPDX-License-Identifier: MIT
#include "coordinator/report/report.h"

#include <sys/ioctl.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/text.h"
#include "coordinator/report/format.h"

#define REPORT_BYTES_MAX (4ULL << 30)
#define WIDTH_DEFAULT 100
#define WIDTH_MIN 60
#define WIDTH_MAX 240

struct format {
	const char *name;
	void (*write)(const struct report *report);
};

static void text_write(const struct report *report)
{
	if (report->verdict && !report->options->has_rank)
		text_write_verdict(report);
	if (report->options->tree)
		text_write_tree(report);
	else if (!report->verdict || report->options->has_rank)
		text_write_threads(report);
}

static const struct format formats[] = {
	{ "text", text_write },
	{ "json", json_write },
};

static const struct format *find_format(const char *name, struct error *err)
{
	char names[ERROR_TEXT_MAX] = "";
	size_t used = 0;

	for_each_item(format, &formats[0], ARRAY_SIZE(formats)) {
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
	return find_format(format, err) ? 0 : -EINVAL;
}

bool report_lists_process(const struct report *report, const struct process *process)
{
	if (!report->options->has_rank)
		return !report->verdict;
	return process->role != PROCESS_PLAIN && process->rank == report->options->rank;
}

static void fit_terminal(struct report *report)
{
	const char *columns = getenv("COLUMNS"), *no_colour = getenv("NO_COLOR");
	const char *terminal = getenv("TERM");
	bool is_terminal = !report->options->output && isatty(STDOUT_FILENO);
	struct winsize size = { 0 };
	uint64_t width = WIDTH_DEFAULT;

	if (is_terminal && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col)
		width = size.ws_col;
	else if (!columns || text_to_number(columns, UINT16_MAX, &width))
		width = WIDTH_DEFAULT;
	report->width = MIN(MAX(width, WIDTH_MIN), WIDTH_MAX);
	report->has_colour = is_terminal && !(no_colour && *no_colour) && terminal &&
			     !text_equal(terminal, "dumb");
}

/* The report is made whole first, so that a failure leaves no half of one behind. */
static int write_report(const struct capture *capture, const struct verdict *verdict,
			const struct report_options *options, struct error *err)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(REPORT_BYTES_MAX);
	_cleanup_(freep) char *bytes = NULL;
	const struct format *format = find_format(options->format, err);
	size_t size = 0;

	if (!format)
		return -EINVAL;

	struct report report = { .capture = capture,
				 .verdict = verdict,
				 .options = options,
				 .arena = &arena,
				 .out = open_memstream(&bytes, &size) };

	if (!report.out)
		return error_set(err, -ENOMEM, "cannot make the report");
	fit_terminal(&report);
	format->write(&report);
	arena.failed |= ferror(report.out);
	if (fclose(report.out) || arena.failed)
		return error_set(err, -ENOMEM, "cannot make the report");
	if (options->output)
		return file_replace(options->output, bytes, size, 0666, err);

	int failure = file_write_all(STDOUT_FILENO, bytes, size);

	/* A reader such as `head` has had all that it wanted. */
	return failure && failure != -EPIPE ? error_set(err, failure, "cannot write the report")
					    : 0;
}

int report_verdict(const struct capture *capture, const struct verdict *verdict,
		   const struct report_options *options, struct error *err)
{
	if (options->has_rank && options->rank >= verdict->world_size)
		return error_say(err, -ENOENT, "there is no rank %u: the job has %u", options->rank,
				 verdict->world_size);
	return write_report(capture, verdict, options, err);
}

int report_dump(const struct capture *capture, const struct report_options *options,
		struct error *err)
{
	return write_report(capture, NULL, options, err);
}
