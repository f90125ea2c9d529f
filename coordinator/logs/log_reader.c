// SPDX-License-Identifier: MIT
#include "coordinator/logs/log_reader.h"

#include <jansson.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/text.h"
#include "coordinator/logs/launcher_lines.h"
#include "coordinator/logs/path_numbers.h"
#include "coordinator/logs/phrases.h"
#include "coordinator/logs/report_lines.h"
#include "coordinator/logs/stack_lines.h"
#include "coordinator/logs/watchdog_lines.h"

#define STACKS_BYTES_MAX (1ULL << 30)
#define FOLLOWED_LABELS_MAX 16384 /* a higher one is followed only from its first event on */

struct log_reader {
	struct log_events events;
	struct phrases phrases;
	struct log_reading reading;
	uint64_t line_count;
	uint32_t first_writer; /* of the file that is being read */
	struct cached_writer cache[WRITER_CACHE_SLOTS];
};

static void note_size(struct log_reading *reading, int64_t size)
{
	if (size > reading->events->world_size && size <= RANKS_MAX)
		reading->events->world_size = size;
}

/* NCCL's "comm 0x55 rank 2 nranks 8 cudaDev 2 busId 3b000 - Init COMPLETE". */
static void read_nccl_size(struct log_reading *reading)
{
	note_size(reading, prefix_number_after(reading->line.text, " nranks"));
}

/* "Timed out after 601 seconds waiting for clients. 3/4 clients joined." */
static void read_store_size(struct log_reading *reading)
{
	note_size(reading, prefix_number_after(text_after(reading->line.text, "for clients"), "/"));
}

static void read_folding(struct log_reading *reading)
{
	reading->events->has_folded_lines = true;
}

static void read_network_error(struct log_reading *reading)
{
	if (!strstr(reading->line.text, "No device") &&
	    !strstr(reading->line.text, "Unable to open"))
		reading_add_remark(reading, REMARK_NETWORK);
}

static void read_memory_kill(struct log_reading *reading)
{
	reading_add_remark(reading, REMARK_MEMORY);
}

static void read_culprit(struct log_reading *reading)
{
	reading_add_remark(reading, REMARK_CULPRIT);
}

/* "in store based barrier on rank: 5, for key: K (world_size=8, worker_count=7, timeout=T)" */
static void read_barrier_size(struct log_reading *reading)
{
	note_size(reading, prefix_number_after(reading->line.text, "(world_size="));
}

static const struct phrase {
	const char *text;
	void (*read)(struct log_reading *reading);
} phrases[] = {
	{ "ProcessGroupNCCL", watchdog_lines_begin },
	{ "Watchdog caught", watchdog_lines_begin },
	{ "timed out in blocking wait", watchdog_lines_begin },
	{ "[TC][rank=", watchdog_lines_begin },
	{ "Timed out waiting", watchdog_lines_begin },
	{ "thread terminated with exception", watchdog_lines_begin },
	{ "failed collective: ", stack_lines_begin_issuer },
	{ "Traceback (most recent call last)", stack_lines_begin_traceback },
	{ "(most recent call first)", stack_lines_begin_dump },
	{ "Python v3.", stack_lines_begin_dump },
	{ "] finished collective", report_lines_read_desync },
	{ "ncclUniqueId from [", report_lines_read_store_wait },
	{ "monitoredBarrier in", report_lines_read_barrier },
	{ "NVRM: Xid (", report_lines_read_xid },
	{ "Missing ranks:", report_lines_begin_horovod },
	{ "Stalled ranks:", report_lines_begin_horovod },
	{ "[missing ranks: ", report_lines_read_old_horovod },
	{ "CheckpointException ranks", report_lines_read_checkpoint },
	{ "Job summary", report_lines_begin_ras },
	{ "Root Cause (first", launcher_lines_begin_failures },
	{ "ChildFailedError", launcher_lines_begin_failures },
	{ "will restart worker", launcher_lines_read_restart },
	{ "srun: error:", launcher_lines_read_srun },
	{ "noticed that process rank", launcher_lines_read_mpirun },
	{ "exits with return code", launcher_lines_read_ending },
	{ "terminated with the following", launcher_lines_read_ending },
	{ "ProcessExitedException: ", launcher_lines_read_ending },
	{ "] Child process with PID", launcher_lines_read_ending },
	{ " CANCELLED AT ", launcher_lines_read_cancellation },
	{ "closing signal", launcher_lines_read_torchrun },
	{ "failed (exitcode", launcher_lines_read_torchrun },
	{ "NCCL WARN NET/", read_network_error },
	{ "out-of-memory handler", read_memory_kill },
	{ "have been OOM Killed", read_memory_kill },
	{ "Out of memory: Killed", read_memory_kill },
	{ "CULPRIT  rank", read_culprit },
	{ "store based barrier", read_barrier_size },
	{ "Init COMPLETE", read_nccl_size },
	{ "clients joined", read_store_size },
	{ "x across cluster]", read_folding },
};

int log_reader_create(struct log_reader **ret)
{
	struct log_reader *reader = calloc(1, sizeof(*reader));

	if (!reader)
		return -ENOMEM;
	reader->events.arena = ARENA_INIT(LOG_EVENTS_BYTES_MAX);
	reader->events.stacks = DICTIONARY_INIT(STACKS_BYTES_MAX);
	for_each_item(phrase, &phrases[0], ARRAY_SIZE(phrases))
		phrases_add(&reader->phrases, phrase->text);
	*ret = reader;
	return 0;
}

void log_reader_destroy(struct log_reader *reader)
{
	if (!reader)
		return;
	dictionary_deinit(&reader->events.stacks);
	arena_deinit(&reader->events.arena);
	free(reader);
}

struct log_events *log_reader_events(struct log_reader *reader)
{
	return &reader->events;
}

static void keep_line(struct log_reading *reading, struct log_writer *writer)
{
	size_t length = MIN(reading->line.length, WRITER_LINE_BYTES);
	size_t slot = writer->line_count++ % WRITER_LINES;

	writer->lines =
		writer->lines
			?: arena_alloc(&reading->events->arena, WRITER_LINES, WRITER_LINE_BYTES);
	writer->last_line = reading->moment.line;
	if (writer->lines) {
		memcpy(writer->lines[slot], reading->line.text, length);
		writer->lengths[slot] = length;
	}
}

static void end_stacks(struct log_reader *reader)
{
	for (uint32_t i = reader->first_writer; i < reader->events.writer_count; i++)
		stack_lines_end(&reader->reading, reader->events.writers[i]);
}

/* torch.distributed.debug's "=== Rank 3: URL ===", and py-spy's "Process 12: python train.py". */
static void read_heading(struct log_reading *reading)
{
	const char *text = reading->line.text;
	bool is_process = text_starts_with(text, "Process ");
	const char *number = is_process ? text + strlen("Process ") : text + strspn(text, "=#-* ");

	if (!is_process && strncasecmp(number, "rank", strlen("rank")))
		return;
	number += is_process ? 0 : strlen("rank") + strspn(number + strlen("rank"), " _");

	const char *end = number + strspn(number, "0123456789");
	int64_t value = prefix_number_after(number, "");

	if (value < 0 || (is_process ? *end != ':' : value >= RANKS_MAX))
		return;

	struct log_writer *writer = reading_writer(reading, &reading->line, false);

	if (writer)
		stack_lines_end(reading, writer);
	reading->heading_line = reading->moment.line;
	if (is_process)
		reading->dumped_pid = value;
	else
		reading->section_rank = value;
}

static void read_phrases(struct log_reading *reading, uint64_t found, bool is_continued)
{
	void (*last)(struct log_reading *) = is_continued ? watchdog_lines_begin : NULL;

	for (; found; found &= found - 1) {
		const struct phrase *phrase = &phrases[__builtin_ctzll(found)];

		if (phrase->read != last)
			phrase->read(reading);
		last = phrase->read;
	}
}

/* A job's own lines can begin as srun's labels do, with the number of a step. */
static bool is_of_one_process(const struct log_reading *reading)
{
	return reading->origin->is_one_process ||
	       (reading->line.hint >= 0 && reading->line.hint < FOLLOWED_LABELS_MAX);
}

static void read_message(struct log_reader *reader, const char *text, size_t length, uint64_t found)
{
	struct log_reading *reading = &reader->reading;
	struct log_line_parts *line = &reading->line;
	uint64_t number = reading->moment.line = ++reader->line_count;

	prefix_read(text, length, line);
	if (found || number <= reading->close_until) {
		/* hangdx's own report, which may be in the log, quotes the job's lines. */
		if (text_starts_with(line->text, JOB_TEXT_MARGIN))
			return;
		prefix_find_tag(line);
	}
	if (line->tag < 0 && *line->text && strchr("P=#-*", *line->text))
		read_heading(reading);

	bool is_continued = reading->record.length && watchdog_lines_continue(reading);
	struct log_writer *writer = reading_writer(reading, line, is_of_one_process(reading));

	if (writer)
		keep_line(reading, writer);
	if (writer && writer->open)
		stack_lines_continue(reading, writer);
	/* A heading holds for the dump that follows it, and for nothing else. */
	if (reading->heading_line && number > reading->heading_line + 2 &&
	    !(writer && stack_lines_is_in_dump(writer)) && !found) {
		reading->section_rank = NO_NUMBER;
		reading->heading_line = reading->dumped_pid = 0;
	}
	if (reading->report)
		report_lines_continue(reading);
	if (number <= reading->failure.until)
		launcher_lines_continue_failures(reading);
	read_phrases(reading, found, is_continued);
}

/* A message and its line's end are two writes, so another rank's message can come between. */
static void read_line(void *context, char *text, size_t length)
{
	struct log_reader *reader = context;
	uint64_t found = phrases_find(&reader->phrases, text, length);
	char *end = text + length;

	if (!found) {
		/* Copies from a terminal are padded. Only a wrapped line needs its width. */
		while (length && text[length - 1] == ' ' && !reader->reading.record.length)
			text[--length] = '\0';
		read_message(reader, text, length, 0);
		return;
	}
	if (text_starts_with(text, JOB_TEXT_MARGIN))
		return;
	for (char *at = text, *next; (next = prefix_next_tag(at + 1)); at = next) {
		uint64_t own = phrases_find(&reader->phrases, at, next - at);

		*next = '\0';
		if (own) {
			read_message(reader, text, next - text, own);
			text = next;
		}
		*next = '[';
	}
	if (text != end - length)
		found = phrases_find(&reader->phrases, text, end - text);
	read_message(reader, text, end - text, found);
}

static int begin_file(struct log_reader *reader, const char *path, int64_t modified_ns)
{
	struct log_events *events = &reader->events;
	struct path_numbers numbers = path_numbers_of_log(path);
	uint64_t key = XXH3_64bits(path, numbers.origin_length);
	struct log_origin *origin =
		index_item(&events->origin_index, &events->arena, key, sizeof(*origin));

	if (!origin ||
	    !arena_push(&events->arena, events->files, events->file_count,
			(struct log_file){ .path = arena_text(&events->arena, path, strlen(path)),
					   .modified_ns = modified_ns }))
		return -ENOMEM;
	if (!origin->is_one_process)
		*origin = (struct log_origin){ .hint = numbers.rank,
					       .tag = NO_NUMBER,
					       .attempt = numbers.attempt,
					       .is_one_process = numbers.rank >= 0,
					       .is_in_name = true,
					       .is_local = numbers.has_attempt };
	reader->first_writer = events->writer_count;
	reader->reading = (struct log_reading){
		.events = events,
		.line = { .whole = "", .text = "", .hint = NO_NUMBER, .tag = NO_NUMBER },
		.moment = { .file = events->file_count - 1,
			    .attempt = numbers.attempt,
			    .is_of_attempt = numbers.has_attempt },
		.origin = origin,
		.origin_key = key,
		.section_rank = NO_NUMBER,
		.cache = reader->cache,
	};
	return 0;
}

int log_reader_add(struct log_reader *reader, const char *path, int64_t modified_ns,
		   lines_read_function read, void *source, struct error *err)
{
	struct log_reading *reading = &reader->reading;

	if (begin_file(reader, path, modified_ns))
		return error_say(err, -ENOMEM, "there is not enough memory");

	int result = lines_visit(read, source, read_line, reader);

	prefix_read("", 0, &reading->line);
	watchdog_lines_end(reading);
	end_stacks(reader);
	reader->events.files[reading->moment.file].last_line = reader->line_count;
	if (result == -ENOMEM || reader->events.arena.failed)
		return error_say(err, -ENOMEM, "there is not enough memory");
	if (reading->is_full)
		return error_say(err, -EFBIG, "more than %d processes have written to it",
				 LOG_WRITERS_MAX);
	if (result == -EFBIG && !err->code)
		return error_say(err, result, "it has a line of more than %d MiB",
				 LOG_LINE_BYTES_MAX >> 20);
	return result;
}

static const char *keep_string(struct log_reading *reading, const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key)) ?: "";

	return reading_keep(reading, text, strlen(text));
}

static struct logged_thread read_json_thread(struct log_reading *reading, const json_t *thread)
{
	const json_t *list = json_object_get(thread, "frames");
	struct frame frames[LOGGED_FRAMES_MAX];
	struct stack stack = { .frames = frames,
			       .frame_count = MIN(json_array_size(list), LOGGED_FRAMES_MAX),
			       .incomplete = json_array_size(list) > LOGGED_FRAMES_MAX ? "too deep"
										       : "" };

	for (uint32_t i = 0; i < stack.frame_count; i++) {
		const json_t *frame = json_array_get(list, i);
		const char *file = keep_string(reading, frame, "filename");
		const char *name = keep_string(reading, frame, "name");
		bool is_python = *file == '<' || text_ends_with(file, ".py");

		frames[i] = (struct frame){
			.kind = is_python ? FRAME_PYTHON : FRAME_NATIVE,
			.function = text_starts_with(name, "0x") ? "" : name,
			.file = is_python ? file : "",
			.module = is_python ? "" : file,
			.line = is_python ? (uint32_t)json_integer_value(
						    json_object_get(frame, "line"))
					  : 0,
		};
	}
	return (struct logged_thread){
		.stack = dictionary_add_stack(&reading->events->stacks, &stack),
		.name = keep_string(reading, thread, "thread_name"),
		.tid = json_integer_value(json_object_get(thread, "os_thread_id")),
		.state = json_is_true(json_object_get(thread, "active")) ? THREAD_RUNNING
									 : THREAD_SLEEPING,
	};
}

int log_reader_add_json(struct log_reader *reader, const char *path, int64_t modified_ns,
			const char *text, size_t size)
{
	json_auto_t *list = json_loadb(text, size, 0, NULL);
	struct log_reading *reading = &reader->reading;
	json_int_t pid = json_integer_value(json_object_get(json_array_get(list, 0), "pid"));
	struct log_event event = { .kind = EVENT_STACKS };

	if (pid <= 0 || !json_is_array(json_object_get(json_array_get(list, 0), "frames")))
		return -ENOMSG;
	if (begin_file(reader, path, modified_ns))
		return -ENOMEM;
	/* With --subprocesses, the threads of its children follow. */
	for (size_t i = 0; i < json_array_size(list) && event.stacks.count < LOGGED_THREADS_MAX;
	     i++) {
		const json_t *item = json_array_get(list, i);
		struct logged_thread thread = read_json_thread(reading, item);

		if (!thread.stack || json_integer_value(json_object_get(item, "pid")) != pid ||
		    !arena_push(&reader->events.arena, event.stacks.threads, event.stacks.count,
				thread))
			continue;
		if (text_equal(thread.name, "MainThread")) {
			event.stacks.threads[event.stacks.count - 1] = *event.stacks.threads;
			*event.stacks.threads = thread;
		}
	}
	reading->moment.line = ++reader->line_count;
	if (event.stacks.count)
		reading_add(reading, reading_writer_of(reading, WRITER_PID, pid), event);
	return reader->events.arena.failed ? -ENOMEM : 0;
}
