// SPDX-License-Identifier: MIT
#include "coordinator/logs/stack_lines.h"

#include <ctype.h>
#include <limits.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/text.h"
#include "protocol/libraries/libraries.h"
#include "protocol/log_text.h"

/* After a line of a stack, which other ranks' lines may follow. */
#define CLOSE_READING_LINES 8192
#define STRANGE_LINES_MAX 100  /* of its writer, between two frames */
#define CHAIN_GAP_LINES_MAX 40 /* between two tracebacks of a chain: the rest of a message */
#define SOURCES_MAX 65536
#define FILE_MARK "File \""

enum stack_form {
	FORM_NONE,
	FORM_TRACEBACK,	      /* outermost first, and then the error */
	FORM_AFTER_TRACEBACK, /* another may be chained to it */
	FORM_DUMP,	      /* threads, each innermost first */
	FORM_ISSUER,	      /* "#0 all_reduce from c10d.py:12" */
};

struct open_stack {
	struct frame frames[LOGGED_FRAMES_MAX]; /* of a traceback, in turn */
	struct logged_thread *threads;
	struct logged_thread thread;
	struct log_writer *issuer; /* whose timeout the frames belong to */
	enum stack_form form;
	uint32_t frame_count;
	uint32_t thread_count;
	uint32_t strange_count;
	size_t column; /* at which its lines begin, after a logger's prefix */
	bool is_chained;
	bool is_tagged; /* by PyTorch, which does that only for an exception that ends the rank */
	bool is_quoted; /* by the exception before it */
	bool quotes_itself;
	bool is_outermost;
	bool wants_source;
};

static struct open_stack *begin(struct log_reading *reading, struct log_writer *writer,
				enum stack_form form)
{
	if (!writer)
		return NULL;
	writer->open = writer->open ?: arena_new(&reading->events->arena, struct open_stack, 1);
	if (!writer->open)
		return NULL;
	stack_lines_end(reading, writer);
	writer->open->form = form;
	writer->open->frame_count = writer->open->thread_count = writer->open->strange_count = 0;
	reading->close_until = reading->moment.line + CLOSE_READING_LINES;
	return writer->open;
}

static const struct stack *keep_stack(struct log_reading *reading, struct frame *frames,
				      uint32_t count, bool is_cut)
{
	const struct stack *kept =
		dictionary_add_stack(&reading->events->stacks,
				     &(struct stack){ .frames = frames,
						      .frame_count = count,
						      .incomplete = is_cut ? "too deep" : "" });

	reading->events->arena.failed |= !kept;
	return kept;
}

/* `File "train.py", line 8, in load`, where faulthandler leaves out the last comma. */
static bool read_python_frame(struct log_reading *reading, const char *text, struct frame *ret)
{
	const char *file = text + strlen(FILE_MARK), *end = strstr(file, "\", line ");
	const char *function = end ? text_after(end, " in ") : "";

	if (!*function)
		return false;
	*ret = (struct frame){ .kind = FRAME_PYTHON,
			       .file = reading_keep(reading, file, end - file),
			       .line = MAX(prefix_number_after(end, "line"), 0),
			       .function = reading_keep(reading, function, strcspn(function, " ")),
			       .module = "" };
	return true;
}

void stack_lines_begin_traceback(struct log_reading *reading)
{
	struct log_writer *writer = reading_writer(reading, &reading->line, true);
	bool is_chained = writer && writer->open && writer->open->form == FORM_AFTER_TRACEBACK &&
			  writer->open->is_chained;
	/* A checkpoint's error quotes that of each rank at fault, as "(RANK 5)". */
	int64_t quoted = prefix_number_after(reading->line.text, "): (RANK");
	bool is_quoted =
		quoted >= 0 && writer && writer->open && writer->open->form == FORM_AFTER_TRACEBACK;
	struct open_stack *open = begin(reading, writer, FORM_TRACEBACK);

	if (!open)
		return;
	open->is_chained = is_chained || is_quoted;
	open->is_quoted = is_quoted;
	open->quotes_itself = is_quoted && quoted == reading->line.tag;
	open->is_tagged =
		reading->line.tag >= 0 && text_starts_with(reading->line.text, "Traceback");
	open->wants_source = false;
}

static void keep_source(struct log_reading *reading, const struct frame *frame, const char *text)
{
	struct log_events *events = reading->events;

	if (!frame_file_is_library(frame->file) && events->source_count < SOURCES_MAX &&
	    index_add(&events->source_index, &events->arena, hash_text(frame->line, frame->file)) ==
		    events->source_count)
		arena_push(&events->arena, events->sources, events->source_count,
			   (struct source_line){ frame->file, reading_keep_masked(reading, text),
						 frame->line });
}

static bool ends_in_call(const struct stack *stack)
{
	for_each_item(frame, stack->frames, stack->frame_count) {
		if (!frame_file_is_library(frame->file))
			break;
		if (library_find_call(frame->file, frame->function).kind != CALL_NONE &&
		    library_find_call(frame->file, frame->function).kind != CALL_GPU)
			return true;
	}
	return false;
}

static struct logged_exception make_exception(struct log_reading *reading,
					      const struct stack *stack, const char *text)
{
	const char *type = reading_keep(reading, text, strcspn(text, ":"));
	bool is_native = library_name_is(NAME_NATIVE_EXCEPTION, type);
	bool is_own = library_text_has(NAME_OWN_ERROR_TEXT, text) && !strcasestr(text, "peer") &&
		      !strcasestr(text, "nvlink");
	bool is_echo = !is_own && (library_name_is(NAME_TIMEOUT_EXCEPTION, type) ||
				   (is_native && (library_text_has(NAME_PEER_ERROR_TEXT, text) ||
						  ends_in_call(stack))));

	return (struct logged_exception){
		.stack = stack,
		.type = type,
		.text = reading_keep_masked(reading, text),
		.is_echo = is_echo,
		.is_timeout =
			is_echo && (strcasestr(text, "timed out") || strcasestr(text, "timeout")),
		.is_interrupt = library_name_is(NAME_SIGNAL_EXCEPTION, type) ||
				(is_native && library_text_has(NAME_SIGNAL_ERROR_TEXT, text)),
	};
}

static struct log_event *find_last_traceback(const struct log_writer *writer)
{
	for (uint32_t i = writer->event_count; i-- > 0;)
		if (writer->events[i].kind == EVENT_TRACEBACK)
			return &writer->events[i];
	return NULL;
}

static void end_traceback(struct log_reading *reading, struct log_writer *writer, const char *error)
{
	struct open_stack *open = writer->open;
	struct frame frames[LOGGED_FRAMES_MAX];
	uint32_t count = MIN(open->frame_count, LOGGED_FRAMES_MAX);

	for (uint32_t i = 0; i < count; i++)
		frames[i] = open->frames[(open->frame_count - 1 - i) % LOGGED_FRAMES_MAX];

	const struct stack *stack = keep_stack(reading, frames, count, count < open->frame_count);

	open->form = FORM_NONE;
	if (!stack || library_name_is(NAME_LAUNCHER_EXCEPTION,
				      reading_keep(reading, error, strcspn(error, ":"))))
		return;

	struct logged_exception exception = make_exception(reading, stack, error);
	struct log_event *last = open->is_chained ? find_last_traceback(writer) : NULL;
	struct log_event event = {
		.kind = EVENT_TRACEBACK,
		.traceback = { exception, exception,
			       reading_keep(reading, reading->line.whole,
					    reading->line.text - reading->line.whole),
			       .is_uncaught = open->is_outermost, .is_tagged = open->is_tagged,
			       .lines_before = writer->line_count }
	};

	if (last) {
		event.traceback.first = open->quotes_itself ? exception : last->traceback.first;
		last->traceback = event.traceback;
	} else {
		/* Before a process group exists, only the error's own words give its rank. */
		struct log_writer *named = reading_writer_of(
			reading, WRITER_RANK, prefix_number_after(error, "based barrier on rank:"));

		event.traceback.lines_before = named ? named->line_count : writer->line_count;
		reading_add(reading, named ?: writer, event);
	}
	open->form = FORM_AFTER_TRACEBACK;
	open->is_chained = false;
	open->strange_count = 0;
}

static void continue_traceback(struct log_reading *reading, struct log_writer *writer)
{
	struct open_stack *open = writer->open;
	const char *text = reading->line.text, *mark = strstr(text, "  " FILE_MARK);
	struct frame *frame = &open->frames[open->frame_count % LOGGED_FRAMES_MAX];
	const char *own = text + MIN(open->column, reading->line.length);

	if (mark && read_python_frame(reading, mark + strlen("  "), frame)) {
		if (!open->frame_count++ && !open->is_quoted)
			open->is_outermost =
				library_name_is(NAME_OUTERMOST_FUNCTION, frame->function) &&
				!strstr(frame->file, "/threading.py");
		open->column = mark - text;
		open->wants_source = true;
		open->strange_count = 0;
	} else if (open->frame_count && log_text_names_error(own)) {
		end_traceback(reading, writer, own);
	} else if (open->wants_source && text_starts_with(own, "    ")) {
		keep_source(reading, &open->frames[(open->frame_count - 1) % LOGGED_FRAMES_MAX],
			    own);
		open->wants_source = false;
	} else if (++open->strange_count > STRANGE_LINES_MAX) {
		open->form = FORM_NONE;
	}
}

/* py-spy shortens the paths of libraries, by which they are told from the user's code. */
static const char *restore_path(struct log_reading *reading, const char *file, size_t length)
{
	char path[PATH_MAX];
	const char *first = reading_keep(reading, file, MIN(strcspn(file, "/"), length));
	const char *home = library_name_is(NAME_KNOWN_PACKAGE, first)	  ? "/site-packages/"
			   : library_name_is(NAME_STANDARD_MODULE, first) ? "/lib/python3/"
									  : "";

	snprintf(path, sizeof(path), "%s%.*s", home, (int)MIN(length, PATH_MAX / 2), file);
	return reading_keep(reading, path, strlen(path));
}

/* "    load (train.py:8)", or with --native "    read (libc.so.6)". */
static bool read_spied_frame(struct log_reading *reading, const char *text, struct frame *ret)
{
	const char *place = strrchr(text, '('), *end = text + strlen(text) - 1;

	if (strspn(text, " ") != strlen("    ") || !place || place < text + strlen("    x ") ||
	    *end != ')')
		return false;

	const char *colon = memrchr(place, ':', end - place), *name = text + strlen("    ");
	const char *file = place + 1, *file_end = colon ?: end;
	bool is_python = colon && (*file == '<' || text_starts_with(colon - strlen(".py"), ".py:"));

	*ret = (struct frame){
		.kind = is_python ? FRAME_PYTHON : FRAME_NATIVE,
		.function = text_starts_with(name, "0x")
				    ? ""
				    : reading_keep(reading, name, place - 1 - name),
		.file = is_python ? restore_path(reading, file, file_end - file) : "",
		.module = is_python ? "" : reading_keep(reading, file, file_end - file),
		.line = is_python ? MAX(prefix_number_after(colon, ":"), 0) : 0,
	};
	return true;
}

static void end_thread(struct log_reading *reading, struct open_stack *open)
{
	uint32_t count = MIN(open->frame_count, LOGGED_FRAMES_MAX);

	open->thread.stack =
		count ? keep_stack(reading, open->frames, count, count < open->frame_count) : NULL;
	open->frame_count = 0;
	open->threads = open->threads
				?: arena_new(&reading->events->arena, struct logged_thread,
					     LOGGED_THREADS_MAX);
	if (!open->thread.stack || !open->threads)
		return;

	/* The main thread is the one that runs the program, wherever it comes in the dump. */
	const struct frame *outermost = &open->thread.stack->frames[count - 1];
	bool is_main = text_equal(open->thread.name, "MainThread") ||
		       (!*open->thread.name && !strstr(outermost->file, "/threading.py") &&
			library_name_is(NAME_OUTERMOST_FUNCTION, outermost->function));
	uint32_t at = MIN(open->thread_count, LOGGED_THREADS_MAX - 1);

	open->thread_count = at + 1;
	open->threads[at] = open->threads[0];
	open->threads[is_main ? 0 : at] = open->thread;
}

/* py-spy's `Thread 12 (idle): "MainThread"`, and faulthandler's "Thread 0x7f (most recent ...". */
static bool begin_thread(struct log_reading *reading, struct open_stack *open)
{
	const char *text = reading->line.text, *name = text_after(text, "): \"");

	if (!text_starts_with(text, "Thread ") && !text_starts_with(text, "Current thread ") &&
	    !text_starts_with(text, "Stack (most"))
		return false;
	end_thread(reading, open);
	open->thread = (struct logged_thread){
		.name = reading_keep(reading, name, strcspn(name, "\"")),
		.tid = MAX(prefix_number_after(text, "Thread"), 0),
		.state = strstr(text, "(active") ? THREAD_RUNNING
			 : strstr(text, "(idle") ? THREAD_SLEEPING
						 : THREAD_UNKNOWN,
	};
	return true;
}

void stack_lines_begin_dump(struct log_reading *reading)
{
	struct log_writer *writer = reading_writer(reading, &reading->line, true);

	if (writer && writer->open && writer->open->form == FORM_DUMP &&
	    !text_starts_with(reading->line.text, "Python v"))
		return;

	struct open_stack *open = begin(reading, writer, FORM_DUMP);

	if (open) {
		open->thread = (struct logged_thread){ .name = "" };
		begin_thread(reading, open);
	}
}

static void continue_dump(struct log_reading *reading, struct log_writer *writer)
{
	struct open_stack *open = writer->open;
	const char *text = reading->line.text;
	struct frame frame;

	if (begin_thread(reading, open))
		return;
	if (text_starts_with(text, "  " FILE_MARK)
		    ? read_python_frame(reading, text + strlen("  "), &frame)
		    : read_spied_frame(reading, text, &frame)) {
		if (open->frame_count < LOGGED_FRAMES_MAX)
			open->frames[open->frame_count] = frame;
		open->frame_count++;
	} else if (*text != ' ' && *text) {
		stack_lines_end(reading, writer);
	}
}

void stack_lines_begin_issuer(struct log_reading *reading)
{
	/* The frames come on lines of their own, with no tag. */
	struct log_line_parts untagged = reading->line;
	struct log_writer *writer = reading_writer(reading, &reading->line, true);

	untagged.tag = NO_NUMBER;

	struct open_stack *open =
		begin(reading, reading_writer(reading, &untagged, true), FORM_ISSUER);

	if (open)
		open->issuer = writer;
}

static void continue_issuer(struct log_reading *reading, struct log_writer *writer)
{
	struct open_stack *open = writer->open;
	const char *text = reading->line.text, *name = text_after(text, " ");
	const char *file = text_after(name, " from "), *colon = strrchr(file, ':');

	if (*text != '#' || !isdigit((unsigned char)text[1]) || !colon)
		stack_lines_end(reading, writer);
	else if (open->frame_count < LOGGED_FRAMES_MAX)
		open->frames[open->frame_count++] =
			(struct frame){ .kind = FRAME_PYTHON,
					.function = reading_keep(reading, name, strcspn(name, " ")),
					.file = reading_keep(reading, file, colon - file),
					.line = MAX(prefix_number_after(colon, ":"), 0),
					.module = "" };
}

static void end_issuer(struct log_reading *reading, struct open_stack *open)
{
	for (uint32_t i = open->issuer && open->frame_count ? open->issuer->event_count : 0;
	     i-- > 0;) {
		if (log_event_is_timeout(&open->issuer->events[i])) {
			open->issuer->events[i].watchdog.stack =
				keep_stack(reading, open->frames, open->frame_count, false);
			return;
		}
	}
}

void stack_lines_end(struct log_reading *reading, struct log_writer *writer)
{
	struct open_stack *open = writer->open;
	enum stack_form form = open ? open->form : FORM_NONE;

	if (open)
		open->form = FORM_NONE;
	if (form == FORM_ISSUER)
		end_issuer(reading, open);
	if (form != FORM_DUMP)
		return;
	end_thread(reading, open);
	if (open->thread_count)
		reading_add(reading, writer,
			    (struct log_event){ .kind = EVENT_STACKS,
						.stacks = { open->threads, open->thread_count } });
}

void stack_lines_continue(struct log_reading *reading, struct log_writer *writer)
{
	struct open_stack *open = writer->open;
	const char *text = reading->line.text;

	if (open->form == FORM_TRACEBACK) {
		continue_traceback(reading, writer);
	} else if (open->form == FORM_DUMP) {
		continue_dump(reading, writer);
	} else if (open->form == FORM_ISSUER) {
		continue_issuer(reading, writer);
	} else if (open->form == FORM_AFTER_TRACEBACK) {
		open->is_chained |= strstr(text, "During handling of the above") ||
				    strstr(text, "The above exception was the direct");
		if (++open->strange_count > CHAIN_GAP_LINES_MAX)
			open->form = FORM_NONE;
	}
	if (open->form != FORM_NONE)
		reading->close_until = reading->moment.line + CLOSE_READING_LINES;
}

bool stack_lines_is_in_dump(const struct log_writer *writer)
{
	return writer->open && writer->open->form == FORM_DUMP;
}
