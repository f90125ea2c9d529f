// SPDX-License-Identifier: MIT
/* The last lines and the last traceback, from logs as launchers and loggers write them. */
#include "protocol/log_text.h"

#include "tests/unit/unit.h"

#define START "Traceback (most recent call last):\n"
#define OUTER "  File \"train.py\", line 30, in <module>\n"
#define INNER "  File \"data.py\", line 8, in load\n"
#define SOURCE "    Batch: dict = load()\n"
#define ERROR "KeyError: 'label'\n"
#define TRACEBACK(prefix) prefix START prefix OUTER prefix SOURCE prefix INNER prefix ERROR
#define FOUND "KeyError: 'label' load@data.py:8 <module>@train.py:30"
#define ANY_RANK UINT32_MAX

static struct arena arena;
static struct log_excerpt excerpt;

static int set_up(void **state _unused_)
{
	arena = ARENA_INIT(16 << 20);
	return 0;
}

static int clean_up(void **state _unused_)
{
	arena_deinit(&arena);
	return 0;
}

static void read_bytes(const char *bytes, size_t size, uint32_t rank)
{
	char *copy = arena_new(&arena, char, size + 1);

	require(copy);
	excerpt = (struct log_excerpt){ 0 };
	log_text_excerpt(memcpy(copy, bytes, size), size, rank + 1, &arena, &excerpt);
	assert_false(arena.failed);
}

static const char *kept_lines(void)
{
	const char *all = "";

	for_each_item(line, excerpt.lines, excerpt.line_count)
		all = arena_printf(&arena, "%s%s\n", all, line->text);
	return all;
}

static const char *lines_of(const char *text, uint32_t rank)
{
	read_bytes(text, strlen(text), rank);
	return kept_lines();
}

static const char *traceback_of(const char *text, uint32_t rank)
{
	read_bytes(text, strlen(text), rank);
	if (!excerpt.traceback)
		return "";

	const char *all = excerpt.traceback->error.text;

	for_each_item(frame, excerpt.traceback->frames, excerpt.traceback->frame_count)
		all = arena_printf(&arena, "%s %s@%s:%u", all, frame->function, frame->file,
				   frame->line);
	return all;
}

TEST(test_a_blank_log_has_no_lines)
{
	assert_string_equal(lines_of("", 0), "");
	assert_string_equal(lines_of("\n \r\n\033[0m\n\033[", 0), "");
}

TEST(test_lines_are_as_a_terminal_shows_them)
{
	static const char with_nuls[] = "\0\0first\0line\nlast";

	assert_string_equal(lines_of("\033[1;31mred\033[0m\r\n 10%|#\r 90%|###\r   \r", 0),
			    "red\n90%|###\n");
	read_bytes(with_nuls, sizeof(with_nuls) - 1, 0);
	assert_string_equal(kept_lines(), "first line\nlast\n");
}

TEST(test_a_prefix_names_the_rank)
{
	lines_of("[rank3]: a\n[Rank 3] b\n[rank: 3] c\n[1,3]<stderr>:d\n[default0]:[rank3]: e\n",
		 3);
	assert_int_equal(excerpt.line_count, 5);
	for_each_item(line, excerpt.lines, excerpt.line_count)
		assert_int_equal(line->tag, 4);
}

TEST(test_other_numbers_name_no_rank)
{
	lines_of("[default3]:a\n3: b\nshape [1,3]\n[rank99999999999]: c\n[rank-1] d\n[rank", 3);
	assert_int_equal(excerpt.line_count, 6);
	for_each_item(line, excerpt.lines, excerpt.line_count)
		assert_int_equal(line->tag, LOG_TAG_NONE);
}

TEST(test_the_last_of_repeated_lines_stands_for_all)
{
	assert_string_equal(lines_of("skipped\nstep 9 loss 2.5\nstep 10 loss 2.25\n", 0),
			    "skipped\nstep 10 loss 2.25\n");
}

TEST(test_other_ranks_do_not_crowd_out_a_rank)
{
	const char *text = "";

	for (int rank = 0; rank < 2; rank++)
		for (int letter = 'a'; letter <= 'z'; letter++)
			text = arena_printf(&arena, "%s[rank%d]: %c\n", text, rank, letter);
	lines_of(text, 0);
	assert_int_equal(excerpt.line_count, 2 * LOG_LINES_MAX);
	assert_string_equal(excerpt.lines[LOG_LINES_MAX - 1].text, "[rank0]: z");
}

TEST(test_a_traceback_is_read_behind_any_prefix)
{
	static const char *const logs[] = {
		TRACEBACK(""),
		TRACEBACK("[rank0]: "),
		TRACEBACK("[default0]:[rank0]: "),
		TRACEBACK(" 3: "),
		TRACEBACK("[1,0]<stderr>:"),
		TRACEBACK("\033[36m(Worker pid=71, ip=10.0.0.7)\033[0m "),
		TRACEBACK("(EngineCore_0 pid=71) ERROR 01-02 05:45:18 [core.py:700] "),
		"05:45:59,998 " START "05:45:59,999 " OUTER "05:46:00,000 " INNER
		"05:46:00,001 " ERROR,
		"ERROR:root:cannot load: " TRACEBACK(""),
	};

	for_each_item(log, &logs[0], ARRAY_SIZE(logs))
		assert_string_equal(traceback_of(*log, 0), FOUND);
}

TEST(test_a_traceback_may_begin_on_the_line_of_a_progress_bar)
{
	assert_string_equal(
		traceback_of(arena_printf(&arena, "%100s" TRACEBACK("[rank2]: "), "|"), 2), FOUND);
	assert_int_equal(excerpt.traceback->error.tag, 3);
}

static const char *interleave(const char *first, const char *second)
{
	return arena_printf(&arena,
			    "%s" START "%s" START "%s" OUTER "%s  File \"b.py\", line 1, in b\n"
			    "%sOSError: full\n%s" INNER "%s" ERROR,
			    second, first, first, second, second, first, first);
}

TEST(test_each_rank_gets_its_own_of_two_interleaved_tracebacks)
{
	const char *text = interleave("[rank1]: ", "[rank2]: ");

	assert_string_equal(traceback_of(text, 1), FOUND);
	assert_string_equal(traceback_of(text, 2), "OSError: full b@b.py:1");
}

TEST(test_prefixes_that_name_no_rank_still_keep_tracebacks_apart)
{
	assert_string_equal(traceback_of(interleave("1: ", "2: "), 0), FOUND);
	assert_string_equal(traceback_of(interleave("[default1]:", "[default2]:"), 0), FOUND);
	assert_string_equal(
		traceback_of(interleave("(A pid=1234567, b) ", "(A pid=1234568, b) "), 0), FOUND);
}

TEST(test_the_traceback_of_another_rank_keeps_its_tag)
{
	assert_string_equal(traceback_of(TRACEBACK("[rank1]: ") "[rank0]: a\n[rank1]: b\nc\n", 0),
			    FOUND);
	assert_int_equal(excerpt.traceback->error.tag, 2);
	assert_int_equal(excerpt.traceback->lines_after, 2);
}

TEST(test_a_rank_in_the_message_is_no_tag)
{
	assert_string_equal(traceback_of(START INNER "OSError: [Rank 1] is gone\n", 0),
			    "OSError: [Rank 1] is gone load@data.py:8");
	assert_int_equal(excerpt.traceback->error.tag, LOG_TAG_NONE);
}

TEST(test_the_last_of_chained_exceptions_is_kept)
{
	assert_string_equal(traceback_of(START INNER
					 "OSError: full\n\nDuring handling of the above "
					 "exception, another exception occurred:\n\n" TRACEBACK(""),
					 0),
			    FOUND);
}

TEST(test_an_exception_group_stands_for_members_without_a_traceback)
{
	const char *group = "  + Exception Group " START "  | " OUTER
			    "  | ExceptionGroup: all (1 sub-exception)\n  +-+------ 1 ------\n";

	assert_string_equal(traceback_of(arena_printf(&arena, "%s" TRACEBACK("    | "), group), 0),
			    FOUND);
	assert_string_equal(traceback_of(arena_printf(&arena, "%s    | " ERROR, group), 0),
			    "ExceptionGroup: all (1 sub-exception) <module>@train.py:30");
}

TEST(test_a_cut_traceback_is_none)
{
	assert_string_equal(traceback_of(OUTER INNER ERROR, 0), "");
	assert_string_equal(traceback_of(START OUTER SOURCE "INFO: saved\n", 0), "");
	assert_string_equal(traceback_of(TRACEBACK("") START OUTER, 0), FOUND);
}

TEST(test_an_error_may_have_no_message_or_no_capital)
{
	assert_string_equal(traceback_of(START INNER "_queue.Empty\n", 0),
			    "_queue.Empty load@data.py:8");
	assert_string_equal(traceback_of(START INNER "socket.gaierror: no name\n", 0),
			    "socket.gaierror: no name load@data.py:8");
}

TEST(test_a_message_of_several_lines_gives_its_first)
{
	assert_string_equal(traceback_of(TRACEBACK("") "Hint: look again\n  and again\n", 0),
			    FOUND);
	assert_int_equal(excerpt.traceback->lines_after, 2);
}

TEST(test_a_deep_traceback_keeps_its_innermost_frames)
{
	const char *text = START;

	for (int line = 1; line <= 300; line++)
		text = arena_printf(&arena, "%s  File \"a.py\", line %d, in f\n", text, line);
	traceback_of(
		arena_printf(&arena, "%s  [Previous line repeated 9 more times]\n" ERROR, text),
		ANY_RANK);
	require(excerpt.traceback);
	assert_int_equal(excerpt.traceback->frame_count, LOG_TRACEBACK_FRAMES_MAX);
	assert_int_equal(excerpt.traceback->frames->line, 300);
}

TEST(test_all_that_is_kept_is_masked)
{
	assert_string_equal(traceback_of(START "  File \"s3://a:sesame@b/c.py\", line 1, in f\n"
					       "OSError: pass\033[0mword=sesame\n",
					 0),
			    "OSError: password=*** f@s3://***@b/c.py:1");
	assert_null(strstr(kept_lines(), "sesame"));
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, clean_up)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_a_blank_log_has_no_lines),
		CASE(test_lines_are_as_a_terminal_shows_them),
		CASE(test_a_prefix_names_the_rank),
		CASE(test_other_numbers_name_no_rank),
		CASE(test_the_last_of_repeated_lines_stands_for_all),
		CASE(test_other_ranks_do_not_crowd_out_a_rank),
		CASE(test_a_traceback_is_read_behind_any_prefix),
		CASE(test_a_traceback_may_begin_on_the_line_of_a_progress_bar),
		CASE(test_each_rank_gets_its_own_of_two_interleaved_tracebacks),
		CASE(test_prefixes_that_name_no_rank_still_keep_tracebacks_apart),
		CASE(test_the_traceback_of_another_rank_keeps_its_tag),
		CASE(test_a_rank_in_the_message_is_no_tag),
		CASE(test_the_last_of_chained_exceptions_is_kept),
		CASE(test_an_exception_group_stands_for_members_without_a_traceback),
		CASE(test_a_cut_traceback_is_none),
		CASE(test_an_error_may_have_no_message_or_no_capital),
		CASE(test_a_message_of_several_lines_gives_its_first),
		CASE(test_a_deep_traceback_keeps_its_innermost_frames),
		CASE(test_all_that_is_kept_is_masked),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
