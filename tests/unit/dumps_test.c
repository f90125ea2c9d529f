// SPDX-License-Identifier: MIT
#include "coordinator/job_files/job_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <uchar.h>

#include "base/file.h"
#include "base/text.h"
#include "tests/unit/unit.h"

#define DUMP_FORMAT                                                                            \
	"{\"entries\":[{\"record_id\":7,\"pg_id\":0,\"process_group\":[\"0\",\"default_pg\"]," \
	"\"collective_seq_id\":8,\"profiling_name\":\"nccl:all_\\u001breduce\","               \
	"\"time_created_ns\":%d,\"state\":\"scheduled\",\"retired\":false}],"                  \
	"\"pg_config\":{\"0\":{\"desc\":\"default_pg\",\"ranks\":%s}},\"pg_status\":{\"0\":{"  \
	"\"last_enqueued_collective\":\"8\",\"last_completed_collective\":\"-1\"}}}"
#define FOUR_RANKS "\"[0, 1, 2, 3]\""
#define NOBODY 65534

static char folder[64];
static int folder_fd;
static struct capture *capture;
static struct error err;

static int set_up(_unused_ void **state)
{
	snprintf(folder, sizeof(folder), "/tmp/hangdx-dumps-XXXXXX");
	folder_fd = mkdtemp(folder) ? open(folder, O_RDONLY | O_CLOEXEC) : -1;
	return folder_fd < 0;
}

static int tear_down(_unused_ void **state)
{
	_cleanup_(closedirp) DIR *dir = fdopendir(folder_fd);

	capture_destroy(take_ptr(capture));
	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		unlinkat(folder_fd, entry->d_name, 0);
	return rmdir(folder);
}

static void put(const char *name, const char *text)
{
	_cleanup_(closep) int fd = openat(folder_fd, name, O_WRONLY | O_CREAT | O_TRUNC, 0600);

	assert_int_equal(file_write_all(fd, text, strlen(text)), 0);
}

static void put_dump_of(const char *name, int time_ns, const char *ranks)
{
	char text[1024];

	snprintf(text, sizeof(text), DUMP_FORMAT, time_ns, ranks);
	put(name, text);
}

static void put_dump(const char *name)
{
	put_dump_of(name, 100, FOUR_RANKS);
}

static int load(const char *path)
{
	return job_files_load(&path, 1, &err, &capture);
}

/* @ranks has one digit for each. */
static void assert_loads(const char *ranks, uint32_t gap_count)
{
	assert_int_equal(load(folder), 0);
	assert_int_equal(capture->process_count, strlen(ranks));
	for (uint32_t i = 0; i < capture->process_count; i++)
		assert_int_equal(capture->processes[i].rank, ranks[i] - '0');
	assert_int_equal(capture->info.gap_count, gap_count);
}

TEST(test_missing_ranks_and_unrelated_files_are_no_obstacle)
{
	put_dump("node7_trace_3.json");
	put_dump("node6_trace_01");
	put("train_0.log", "entries and pg_config");
	put("metrics_2.json", "{\"entries\": [1, 2]}");
	put("checkpoint_2", "\x80\x02\x63torch\nTensor\n.");
	assert_int_equal(mkfifoat(folder_fd, "trace_0.pipe", 0600), 0);
	assert_int_equal(symlinkat("nowhere", folder_fd, "trace_2"), 0);
	assert_loads("13", 1);
	assert_contains(capture->info.gaps->what, "3 other files were ignored");
	assert_int_equal(capture->info.job.world_size, 4);
	assert_int_equal(capture->info.source, CAPTURE_DUMPS);

	const struct recorder *recorder = capture->processes->samples->recorder;
	assert_true(recorder->pending_only);
	assert_int_equal(recorder->issued, 8);
	assert_int_equal(recorder->groups->last_finished, 7);
	assert_string_equal(recorder->groups->pending->name, "all_\\x1breduce");
}

TEST(test_damaged_dumps_are_named_and_skipped)
{
	put_dump("t0");
	put("t1", "");
	put("t2", "{\"entries\":[{\"record_id\":");
	put("t3", "{\"pg_config\":{},\"entries\":[{\"record_id\":-1}]}");
	put_dump_of("t4", 1, "\"[0, x]\"");
	put_dump("t5");
	put("t6", "{\"pg_config\":{},\"pg_status\":{\"0\":{}}}");
	assert_loads("0", 6);
	assert_contains(capture->info.gaps[5].what, "t6: row 0 of pg_status is not usable");
	assert_contains(capture->info.gaps[0].what, "t1: it is empty");
	assert_contains(capture->info.gaps[1].what, "t2: bad JSON");
	assert_contains(capture->info.gaps[2].what, "t3: entry 0 has no usable record_id");
	assert_contains(capture->info.gaps[3].what, "t4: group \"0\" has no usable list of ranks");
	assert_contains(capture->info.gaps[4].what, "t5: its name gives rank 5, but its job has 4");
}

TEST(test_members_may_be_a_list_and_json_may_start_with_a_byte_order_mark)
{
	put_dump_of("t0", 1, "[0, 1, 2]");
	put("t1", "\xef\xbb\xbf\r\n{\"pg_config\": {}}");
	assert_loads("01", 0);
	assert_int_equal(capture->info.job.world_size, 3);
}

TEST(test_json_in_utf16_is_named)
{
	static const char16_t text[] =
		u"\ufeff{\r\n\"pg_config\": {\"0\": {\"ranks\": [0, 1, 2]}}}\r\n";
	_cleanup_(closep) int fd = openat(folder_fd, "t1", O_WRONLY | O_CREAT, 0600);

	assert_int_equal(file_write_all(fd, text, sizeof(text) - sizeof(*text)), 0);
	put_dump("t0");
	assert_loads("0", 1);
	assert_contains(capture->info.gaps[0].what, "t1: it is not UTF-8");
}

TEST(test_a_comment_in_json_is_named)
{
	static const char *const texts[] = {
		"\n# rank 0\n{\"pg_config\": {}}",
		"\r\n/* rank 0 */ // again\r\n{\"pg_config\": {}}",
		"{\"pg_config\":\n{}} // rank 0",
	};

	for_each_item(text, &texts[0], ARRAY_SIZE(texts)) {
		put("t0", *text);
		assert_int_equal(load(folder), -EBADMSG);
		assert_contains(err.message, "t0: line 2 has a comment");
	}
	put("t0", "# a log\nthat has {\"entries\"");
	assert_int_equal(load(folder), -ENOMSG);
}

TEST(test_dumps_that_may_not_be_read_are_not_called_absent)
{
	uid_t own = geteuid();

	put_dump("t0");
	assert_int_equal(fchmod(folder_fd, 0755) ?: fchmodat(folder_fd, "t0", 0, 0), 0);
	if (!own && seteuid(NOBODY))
		skip_because("root reads every file, and cannot become another user here");

	int result = load(folder);

	assert_int_equal(seteuid(own), 0);
	assert_int_equal(result, -EBADMSG);
	assert_contains(err.message, "t0: it cannot be read: Permission denied");
}

TEST(test_of_two_sets_the_larger_is_read)
{
	put_dump("a_0");
	put_dump("b_0");
	put_dump("b_1");
	assert_loads("01", 1);
	assert_contains(capture->info.gaps->what, "read b_*, and not other sets such as a_*");
}

TEST(test_rank_is_read_once)
{
	put_dump("t01");
	put_dump("t1");
	assert_loads("1", 1);
}

TEST(test_dump_left_by_a_job_of_another_size_is_skipped)
{
	put_dump_of("t0", 200, "\"[0, 1]\"");
	put_dump("t1");
	assert_loads("0", 1);
	assert_contains(capture->info.gaps->what, "t1: it is from a job of 4 ranks");
	assert_int_equal(capture->info.job.world_size, 2);
}

TEST(test_one_file_is_read_alone)
{
	char path[128];

	put_dump("t1");
	put_dump("t2");
	snprintf(path, sizeof(path), "%s/t2", folder);
	assert_int_equal(load(path), 0);
	assert_int_equal(capture->process_count, 1);
	assert_int_equal(capture->processes->rank, 2);
}

TEST(test_folder_with_nothing_usable_says_why)
{
	assert_int_equal(load("/nonexistent"), -ENOENT);
	put("notes", "nothing");
	assert_int_equal(load(folder), -ENOMSG);
	put("t0", "");
	assert_int_equal(load(folder), -ENOMSG);
	assert_contains(err.message, "t0 is empty");
	put_dump("trace");
	assert_int_equal(load(folder), -EBADMSG);
	assert_contains(err.message, "trace: its name gives no rank");
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_missing_ranks_and_unrelated_files_are_no_obstacle),
		CASE(test_damaged_dumps_are_named_and_skipped),
		CASE(test_members_may_be_a_list_and_json_may_start_with_a_byte_order_mark),
		CASE(test_json_in_utf16_is_named),
		CASE(test_a_comment_in_json_is_named),
		CASE(test_dumps_that_may_not_be_read_are_not_called_absent),
		CASE(test_of_two_sets_the_larger_is_read),
		CASE(test_rank_is_read_once),
		CASE(test_dump_left_by_a_job_of_another_size_is_skipped),
		CASE(test_one_file_is_read_alone),
		CASE(test_folder_with_nothing_usable_says_why),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
