// SPDX-License-Identifier: MIT
#include "coordinator/logs/report_lines.h"

#include <sys/param.h>

#include "base/text.h"

#define HOROVOD_GAP_LINES_MAX 16 /* that other ranks may write in between */
#define RAS_GAP_LINES_MAX 200
#define NAMED_RANKS_MAX 4096 /* in one line */
#define OPERATION_BYTES_MAX 80

static void add_missing(struct log_reading *reading, int64_t rank, struct logged_absence absence)
{
	reading_add(reading, reading_writer_of(reading, WRITER_RANK, rank),
		    (struct log_event){ .kind = EVENT_MISSING,
					.moment.time_ns = reading->time_ns,
					.missing = absence });
}

/* "2, 7]" or "2, 7 failed". */
static void add_all_missing(struct log_reading *reading, const char *list,
			    struct logged_absence absence)
{
	for (int i = 0; i < NAMED_RANKS_MAX && prefix_number_after(list, "") >= 0; i++) {
		add_missing(reading, prefix_number_after(list, ""), absence);
		list += strspn(list, " ");
		list += strspn(list, "0123456789");
		list += *list == ',';
	}
}

/* "[7] finished collective #182, but didn't join collective #183", in its group's ranks. */
void report_lines_read_desync(struct log_reading *reading)
{
	const char *whole = reading->line.whole, *end = strstr(whole, "] finished collective");
	const char *list = end ? memrchr(whole, '[', end - whole) : NULL;
	char operation[OPERATION_BYTES_MAX];

	if (!list || !strstr(end, "didn't join"))
		return;
	snprintf(operation, sizeof(operation), "collective #%lld",
		 (long long)prefix_number_after(end, "join collective #"));
	add_all_missing(reading, list + 1,
			(struct logged_absence){
				"PyTorch's desync report",
				reading_keep(reading, operation, strlen(operation)),
				.is_sure = true, .is_timeout = true, .is_in_group = true });
}

/* "[1] is setting up NCCL communicator and retrieving ncclUniqueId from [0] via c10d ...". */
void report_lines_read_store_wait(struct log_reading *reading)
{
	const char *whole = reading->line.whole, *end = strstr(whole, "] is setting up");
	const char *own = end ? memrchr(whole, '[', end - whole) : NULL;
	const char *key = own ? text_after(end, "by key '") : "";

	/* A key such as '0:1' is that of a send and a receive, whose communicator has two ranks. */
	if (!own ||
	    (reading->line.tag >= 0 && reading->line.tag != prefix_number_after(own, "[")) ||
	    key[strspn(key, "0123456789")] == ':')
		return;
	add_missing(reading, prefix_number_after(end, "ncclUniqueId from ["),
		    (struct logged_absence){ "a rank that waited for it in the store",
					     "the first collective of a group",
					     .is_timeout = strcasestr(end, "timeout") ||
							   strcasestr(end, "timed out") });
}

/* "[Rank 0]: Ranks 1, 2 failed to pass monitoredBarrier in 5000 ms". Often it stops at the first.
 */
void report_lines_read_barrier(struct log_reading *reading)
{
	const char *text = reading->line.text, *list = text_after(text, "]: Rank");

	if (reading->line.tag <= 0 && strstr(text, "[Rank 0]: Rank"))
		add_all_missing(reading, list + (*list == 's'),
				(struct logged_absence){ "rank 0", "monitored_barrier",
							 .is_timeout = true });
}

/* "NVRM: Xid (PCI:0000:3b:00): 79, pid=412, name=python, GPU has fallen off the bus." */
void report_lines_read_xid(struct log_reading *reading)
{
	const char *rest = text_after(reading->line.text, "NVRM: Xid (");
	int64_t code = prefix_number_after(rest, "):"), pid = prefix_number_after(rest, "pid=");
	bool is_named = reading->line.tag >= 0 || reading->line.origin;

	if (code < 0)
		return;
	reading_add(reading,
		    pid > 0 && !is_named ? reading_writer_of(reading, WRITER_PID, pid)
					 : reading_writer(reading, &reading->line, true),
		    (struct log_event){
			    .kind = EVENT_XID,
			    .xid = { .text = reading_keep_masked(
					     reading, text_after(text_after(rest, "):"), ", ")),
				     .code = code,
				     .names_process = true } });
}

/* "CheckpointException ranks:dict_keys([5])", which every rank raises. */
void report_lines_read_checkpoint(struct log_reading *reading)
{
	add_all_missing(reading, text_after(reading->line.text, "dict_keys(["),
			(struct logged_absence){ .reporter = "the other ranks",
						 .operation = "the checkpoint" });
}

/* "Stalled ops:allreduce.a [missing ranks: 1, 2]", up to Horovod 0.18. */
void report_lines_read_old_horovod(struct log_reading *reading)
{
	add_all_missing(reading, text_after(reading->line.text, "[missing ranks: "),
			(struct logged_absence){ "Horovod", "an operation", .is_sure = true });
}

void report_lines_begin_horovod(struct log_reading *reading)
{
	reading->events->report_line = reading->moment.line;
	reading->report = REPORT_HOROVOD;
	reading->report_until = reading->moment.line + HOROVOD_GAP_LINES_MAX;
}

/* "1: [allreduce.a, allreduce.b]", or with "1!:" once that rank is to be shut down. */
static void continue_horovod(struct log_reading *reading)
{
	const char *text = reading->line.label ?: reading->line.text;
	const char *rest = text + strspn(text, " 0123456789!");

	if (!text_starts_with(rest, ": [") || prefix_number_after(text, "") < 0)
		return;
	rest += strlen(": [");
	add_missing(
		reading, prefix_number_after(text, ""),
		(struct logged_absence){
			"Horovod",
			reading_keep(reading, rest, MIN(strcspn(rest, ",]"), OPERATION_BYTES_MAX)),
			.is_sure = true });
	reading->report_until = reading->moment.line + HOROVOD_GAP_LINES_MAX;
}

void report_lines_begin_ras(struct log_reading *reading)
{
	reading->events->report_line = reading->moment.line;
	reading->report = REPORT_RAS;
	reading->report_until = reading->moment.line + RAS_GAP_LINES_MAX;
	reading->ras = (struct ras_reading){ .most = NO_NUMBER };
}

/* A row of numbers: of the job, "Nodes, processes per node, GPUs per process, processes, GPUs". */
static void read_ras_row(struct ras_reading *ras, const char *text)
{
	int64_t numbers[6];
	size_t count = 0;

	for (; count < ARRAY_SIZE(numbers) && (numbers[count] = prefix_number_after(text, "")) >= 0;
	     count++) {
		text += strspn(text, " ");
		text += strspn(text, "0123456789-");
	}
	if (count == 5 && !text[strspn(text, " ")])
		ras->gpu_count = numbers[4];
	/* Of communicators, "Group, comms in it, nodes, ranks per node, ranks per comm, ranks". */
	if (count == 6 && numbers[0] < 64 && numbers[4] == ras->gpu_count)
		ras->whole_groups |= 1ULL << numbers[0];
}

/*
 * RAS numbers ranks within each communicator, so only one of the whole job names a rank. Counts
 * differ in a job that works too, and a rank that is behind may wait elsewhere: this proves
 * nothing.
 */
static void continue_ras(struct log_reading *reading)
{
	struct ras_reading *ras = &reading->ras;
	const char *text = reading->line.text + strspn(reading->line.text, " ");
	int64_t group = *text == '#' ? prefix_number_after(text, "#") : NO_NUMBER;
	int64_t count = strstr(text, "not launched any")
				? 0
				: prefix_number_after(text, "launched up to operation");
	bool is_missing = strstr(text, "missing rank") || ras->lists_missing;

	reading->report_until = reading->moment.line + RAS_GAP_LINES_MAX;
	read_ras_row(ras, text);
	reading->events->world_size =
		MAX(reading->events->world_size, MIN(ras->gpu_count, RANKS_MAX));
	if (group >= 0) {
		ras->is_whole = group < 64 && ras->whole_groups >> group & 1;
		ras->lists_missing = ras->is_behind = false;
		ras->most = NO_NUMBER;
	} else if (strstr(text, "operation counts")) {
		ras->most = NO_NUMBER;
	} else if (count >= 0) {
		/* The count that most ranks have comes first. */
		ras->most = ras->most < 0 ? count : ras->most;
		ras->is_behind = count < ras->most;
	}
	ras->lists_missing = is_missing && group < 0 && count < 0;
	if (!ras->is_whole || !strstr(text, "managed by process") ||
	    !(is_missing || ras->is_behind))
		return;

	int64_t rank = MAX(prefix_number_after(text, "Rank"), prefix_number_after(text, "rank:"));

	add_missing(
		reading, rank,
		(struct logged_absence){ .reporter = "NCCL's RAS",
					 .operation = is_missing ? "" : "the latest collective" });
}

void report_lines_continue(struct log_reading *reading)
{
	if (reading->moment.line > reading->report_until)
		reading->report = REPORT_NONE;
	else if (reading->report == REPORT_HOROVOD)
		continue_horovod(reading);
	else
		continue_ras(reading);
}
