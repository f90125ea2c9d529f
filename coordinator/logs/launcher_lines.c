// SPDX-License-Identifier: MIT
#include "coordinator/logs/launcher_lines.h"

#include <signal.h>
#include <sys/param.h>

#include "base/text.h"

#define FAILURE_LINES_MAX 400 /* of one entry, which may quote a traceback */

void launcher_lines_read_torchrun(struct log_reading *reading)
{
	struct log_writer *writer = reading_writer(reading, &reading->line, true);

	reading_note_time(reading, NULL);
	if (writer)
		writer->origin->has_launcher = true;
}

/* These give no rank, or only one within a host. */
void launcher_lines_read_ending(struct log_reading *reading)
{
	reading_add_remark(reading, REMARK_ENDED);
}

/* srun also cancels a step because a task of it has failed. */
void launcher_lines_read_cancellation(struct log_reading *reading)
{
	if (strstr(reading->line.text, "*** JOB ") || strstr(reading->line.text, " DUE TO "))
		reading_add_remark(reading, REMARK_CANCELLED);
}

void launcher_lines_begin_failures(struct log_reading *reading)
{
	launcher_lines_read_torchrun(reading);
	reading->failure = (struct torchrun_failure){
		.rank = NO_NUMBER,
		.until = reading->moment.line + FAILURE_LINES_MAX,
		.is_root = strstr(reading->line.text, "Root Cause"),
	};
}

/* The value of a line such as "  host      : gpu-7", or NULL. */
static const char *find_field(const char *text, const char *name)
{
	const char *at = strstr(text, name);

	if (!at)
		return NULL;
	at += strlen(name);
	at += strspn(at, " ");
	return *at == ':' ? at + 1 + strspn(at + 1, " ") : NULL;
}

static void add_exit(struct log_reading *reading, struct log_writer *writer, const char *host,
		     int code, bool is_first)
{
	if (!writer)
		return;
	writer->host = host ?: writer->host;
	reading_add(reading, writer,
		    (struct log_event){ .kind = EVENT_EXIT,
					.moment.time_ns = reading->time_ns,
					.exit = { host, code, is_first } });
}

void launcher_lines_continue_failures(struct log_reading *reading)
{
	struct torchrun_failure *failure = &reading->failure;
	const char *text = reading->line.text, *value;

	if ((value = find_field(text, "  host"))) {
		failure->host = reading_keep(reading, value, strcspn(value, " "));
	} else if ((value = find_field(text, "  rank"))) {
		failure->rank = prefix_number_after(value, "");
	} else if ((value = find_field(text, "  exitcode"))) {
		struct log_writer *writer = reading_writer_of(reading, WRITER_RANK, failure->rank);
		int64_t code = prefix_number_after(value + (*value == '-'), "");

		if (writer)
			writer->pid = MAX(prefix_number_after(value, "pid:"), 0);
		if (code > 0)
			add_exit(reading, writer, failure->host,
				 (int)(*value == '-' ? -code : code), failure->is_root);
		failure->rank = NO_NUMBER;
		failure->until = reading->moment.line + FAILURE_LINES_MAX;
	}
}

void launcher_lines_read_restart(struct log_reading *reading)
{
	reading_add(reading, reading_writer(reading, &reading->line, true),
		    (struct log_event){ .kind = EVENT_RESTART });
}

/* "srun: error: gpu-7: task 3: Out Of Memory". Several tasks that end together were ended. */
void launcher_lines_read_srun(struct log_reading *reading)
{
	static const struct {
		const char *text;
		int signal;
	} endings[] = { { ": Out Of Memory", SIGKILL },
			{ ": Segmentation fault", SIGSEGV },
			{ ": Bus error", SIGBUS } };
	const char *text = reading->line.text, *host = text_after(text, "srun: error: ");
	int64_t task = prefix_number_after(text, ": task");

	for_each_item(ending, &endings[0], ARRAY_SIZE(endings)) {
		if (!strstr(text, ending->text))
			continue;
		reading_add_remark(reading, REMARK_ENDED);
		add_exit(reading, reading_writer_of(reading, WRITER_HINT, task),
			 reading_keep(reading, host, strcspn(host, ":")), -ending->signal, true);
	}
}

/* "mpirun noticed that process rank 2 with PID 0 on node gpu-7 exited on signal 9 (Killed)." */
void launcher_lines_read_mpirun(struct log_reading *reading)
{
	const char *text = reading->line.text, *host = text_after(text, " on node ");
	int64_t signal = prefix_number_after(text, "on signal");

	if (signal > 0)
		add_exit(reading,
			 reading_writer_of(reading, WRITER_RANK,
					   prefix_number_after(text, "process rank")),
			 reading_keep(reading, host, strcspn(host, " ")), (int)-signal, true);
}
