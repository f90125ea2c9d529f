// SPDX-License-Identifier: MIT
#include "coordinator/history/history.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "tests/unit/sketch.h"

#define HOUR_NS (3600 * NS_PER_S)
#define KILLS 12

static const struct history_limits roomy = { HOUR_NS, 10 * HOUR_NS, 1 << 30 };
static char folder[64];
static struct arena arena;
static struct capture *capture;

static int set_up(void **state _unused_)
{
	char noise[8001] = "";

	snprintf(folder, sizeof(folder), "/tmp/hangdx-history-XXXXXX");
	arena = ARENA_INIT(64 << 20);
	capture = sketch_job(4);
	for (uint32_t i = 0, seed = 1; i + 1 < sizeof(noise); i++, seed = seed * 1103515245 + 12345)
		noise[i] = (char)('0' + (seed >> 16) % 64);
	capture_add_gap(capture, noise, ""); /* so that it takes a few pages */
	return !mkdtemp(folder);
}

static int tear_down(void **state _unused_)
{
	umount(folder);
	unlink(arena_printf(&arena, "%s/history.db", folder));
	unlink(arena_printf(&arena, "%s/history.db-journal", folder));
	capture_destroy(capture);
	arena_deinit(&arena);
	return rmdir(folder);
}

static struct history *open_history(const struct history_limits *limits)
{
	struct history *history = NULL;
	struct error err = { 0 };

	if (history_create(folder, limits, &err, &history))
		fail_msg("%s", err.message);
	return history;
}

static struct history_entry entry_of(enum history_kind kind, int64_t age_ns)
{
	static struct rank_range second = { 1, 1 };
	struct history_entry entry = { .time_ns = clock_wall_ns() - age_ns,
				       .job = { .id = "81234", .name = "srun-1", .uid = 1000 },
				       .kind = kind };

	*(kind == HISTORY_SAMPLE ? &entry.awaited : &entry.culprits) =
		(struct rankset){ &second, 1 };
	entry.state = kind == HISTORY_INCIDENT ? INCIDENT_ENDED : INCIDENT_NONE;
	return entry;
}

static uint64_t put(struct history *history, struct history_entry entry)
{
	struct error err = { 0 };

	if (history_put(history, &entry, capture, &err))
		fail_msg("%s", err.message);
	return entry.id;
}

static struct history_list list(struct history *history, struct history_filter filter, uint32_t uid)
{
	struct history_list found;

	assert_int_equal(history_list(history, &filter, uid, &arena, NULL, &found), 0);
	return found;
}

static bool has(struct history *history, uint64_t id)
{
	_cleanup_(capture_destroyp) struct capture *loaded = NULL;

	return !history_load(history, id, ANY_USER, NULL, &loaded);
}

TEST(test_entries_are_selected_by_job_time_and_user)
{
	_cleanup_(history_destroyp) struct history *history = open_history(&roomy);
	uint64_t old = put(history, entry_of(HISTORY_INCIDENT, HOUR_NS));
	uint64_t new = put(history, entry_of(HISTORY_SAMPLE, 0));
	int64_t between_ns = clock_wall_ns() - HOUR_NS / 2;
	struct capture *loaded;

	assert_int_equal(
		list(history, (struct history_filter){ .job = "srun-1" }, 1000).entry_count, 2);
	assert_int_equal(list(history, (struct history_filter){ .job = "8123" }, 1000).entry_count,
			 0);
	assert_int_equal(list(history, (struct history_filter){ 0 }, 1001).entry_count, 0);
	assert_int_equal(
		list(history, (struct history_filter){ .since_ns = between_ns }, 1000).entries->id,
		new);
	assert_int_equal(
		list(history, (struct history_filter){ .until_ns = between_ns }, 1000).entries->id,
		old);
	assert_true(list(history, (struct history_filter){ .limit = 1 }, ANY_USER).is_cut);
	assert_int_equal(history_load(history, old, 1001, NULL, &loaded), -ENOENT);
}

static struct history_entry hang_that_is(enum incident_state state)
{
	struct history_entry entry = entry_of(HISTORY_INCIDENT, 0);

	entry.raised_ns = entry.time_ns;
	entry.state = state;
	return entry;
}

TEST(test_a_stall_or_a_hang_that_recovered_counts_against_no_host)
{
	_cleanup_(history_destroyp) struct history *history = open_history(&roomy);
	struct history_entry open = hang_that_is(INCIDENT_OPEN);

	put(history, entry_of(HISTORY_INCIDENT, 0));
	put(history, hang_that_is(INCIDENT_RECOVERED));
	put(history, hang_that_is(INCIDENT_ENDED));
	open.id = put(history, open);

	struct history_list before = list(history, (struct history_filter){ 0 }, 1000);

	assert_int_equal(before.offenders->count, 2);
	assert_int_equal(before.offenders->total, 2);
	open.state = INCIDENT_RECOVERED;
	assert_int_equal(history_put(history, &open, NULL, NULL), 0);
	assert_int_equal(list(history, (struct history_filter){ 0 }, 1000).offender_count, 0);
}

TEST(test_a_host_is_an_offender_from_its_second_hang)
{
	_cleanup_(history_destroyp) struct history *history = open_history(&roomy);

	put(history, hang_that_is(INCIDENT_ENDED));
	put(history, entry_of(HISTORY_SAMPLE, 0));
	assert_int_equal(list(history, (struct history_filter){ 0 }, 1000).offender_count, 0);
	put(history, hang_that_is(INCIDENT_ENDED));
	assert_int_equal(list(history, (struct history_filter){ 0 }, 1000).offenders->count, 2);
	assert_int_equal(list(history, (struct history_filter){ 0 }, 1001).offender_count, 0);
}

TEST(test_age_takes_samples_sooner_than_incidents_and_spares_an_open_one)
{
	_cleanup_(history_destroyp) struct history *history = open_history(&roomy);
	struct history_entry unfinished = entry_of(HISTORY_INCIDENT, 20 * HOUR_NS);

	unfinished.state = INCIDENT_OPEN;

	uint64_t sample = put(history, entry_of(HISTORY_SAMPLE, 2 * HOUR_NS));
	uint64_t incident = put(history, entry_of(HISTORY_INCIDENT, 2 * HOUR_NS));
	uint64_t ancient = put(history, entry_of(HISTORY_INCIDENT, 20 * HOUR_NS));
	uint64_t open = put(history, unfinished);

	assert_int_equal(history_prune(history, NULL), 0);
	assert_false(has(history, sample) || has(history, ancient));
	assert_true(has(history, incident) && has(history, open));
}

TEST(test_size_takes_the_oldest_samples_before_any_incident)
{
	_cleanup_(history_destroyp) struct history *history =
		open_history(&(struct history_limits){ HOUR_NS, HOUR_NS, 128 << 10 });
	uint64_t incident = put(history, entry_of(HISTORY_INCIDENT, 0)), last = 0;

	for (int i = 0; i < 30; i++)
		last = put(history, entry_of(HISTORY_SAMPLE, 0));
	assert_true(has(history, incident) && has(history, last));
	assert_false(has(history, incident + 1));
}

static void assert_unfinished(struct history *history, int open_count, int hangs, int ends)
{
	struct history_list open, owed, owed_ends;

	assert_int_equal(history_list_unfinished(history, &arena, NULL, &open, &owed, &owed_ends),
			 0);
	assert_int_equal(open.entry_count, open_count);
	assert_int_equal(owed.entry_count, hangs);
	assert_int_equal(owed_ends.entry_count, ends);
}

TEST(test_a_notification_and_then_its_end_are_owed_until_each_is_marked)
{
	_cleanup_(history_destroyp) struct history *history = open_history(&roomy);
	struct history_entry entry = entry_of(HISTORY_INCIDENT, 0);

	entry.raised_ns = 1;
	entry.state = INCIDENT_OPEN;
	entry.id = put(history, entry);
	assert_unfinished(history, 1, 1, 0);
	assert_int_equal(history_mark_notified(history, entry.id, NULL), 0);
	put(history, entry);
	assert_unfinished(history, 1, 0, 0);
	entry.state = INCIDENT_RECOVERED;
	put(history, entry);
	assert_unfinished(history, 0, 0, 1);
	assert_int_equal(history_mark_notified(history, entry.id, NULL), 0);
	put(history, entry);
	assert_unfinished(history, 0, 0, 0);
}

TEST(test_only_the_newest_stalls_of_a_job_are_kept_but_all_its_hangs)
{
	_cleanup_(history_destroyp) struct history *history = open_history(&roomy);
	struct history_entry stall = entry_of(HISTORY_INCIDENT, 0), hang = stall, other = stall;

	hang.raised_ns = 1;
	other.job.name = "srun-2";
	hang.id = put(history, hang);
	other.id = put(history, other);
	for (int i = 0; i < 17; i++)
		put(history, stall);
	assert_int_equal(history_prune(history, NULL), 0);
	assert_true(has(history, hang.id) && has(history, other.id) && has(history, other.id + 2));
	assert_false(has(history, other.id + 1));
}

static _Noreturn void write_for_ever(int acknowledgements_fd)
{
	struct history *history;

	if (history_create(folder, &roomy, NULL, &history))
		_exit(1);
	for (;;) {
		struct history_entry entry = entry_of(HISTORY_INCIDENT, 0);

		if (history_put(history, &entry, capture, NULL) ||
		    write(acknowledgements_fd, &entry.id, sizeof(entry.id)) < 0)
			_exit(1);
	}
}

TEST(test_a_killed_writer_loses_nothing_that_it_acknowledged)
{
	for (int round = 0; round < KILLS; round++) {
		uint64_t id;
		int fds[2];

		require(pipe(fds) == 0);

		pid_t writer = fork();

		require(writer >= 0);
		if (!writer)
			write_for_ever(fds[1]);
		close(fds[1]);
		require(read(fds[0], &id, sizeof(id)) == sizeof(id));
		usleep(round * 170); /* to a different point of the next transaction */
		kill(writer, SIGKILL);
		waitpid(writer, NULL, 0);

		_cleanup_(history_destroyp) struct history *history = open_history(NULL);

		do
			assert_true(has(history, id));
		while (read(fds[0], &id, sizeof(id)) == sizeof(id));
		close(fds[0]);
	}
}

static void mount_small_disk(void)
{
	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("tmpfs", folder, "tmpfs", 0, "size=2m"))
		skip_because("mounting a small file system needs root");
}

static const char *fill_disk(void)
{
	const char *path = arena_printf(&arena, "%s/filler", folder);
	_cleanup_(closep) int filler = creat(path, 0600);

	while (write(filler, folder, sizeof(folder)) > 0)
		;
	return path;
}

static uint32_t count_timeout_captures(struct history *history, const struct alarm *alarm)
{
	struct stored_timeout_capture *found;
	uint32_t count;

	assert_int_equal(history_list_timeout_captures(history, &alarm->job, alarm->time_ns, &arena,
						       NULL, &found, &count),
			 0);
	return count;
}

TEST(test_a_timeout_capture_that_a_full_disk_refuses_is_new_when_it_is_offered_again)
{
	static uint8_t bytes[64 << 10];
	const struct alarm alarm = { entry_of(HISTORY_INCIDENT, 0).job, clock_wall_ns(),
				     ALARM_TIMEOUT, .trigger = TRIGGER_PROBE };
	struct stored_timeout_capture given = { .host = "gpu1",
						.timeout_capture = { .id = 7,
								     .alarm = alarm,
								     .after = bytes,
								     .after_size =
									     sizeof(bytes) } };

	mount_small_disk();

	_cleanup_(history_destroyp) struct history *history = open_history(&roomy);
	const char *filler = fill_disk();

	assert_int_equal(history_add_timeout_captures(history, &given, 1, NULL), -ENOSPC);
	assert_false(given.is_new);
	unlink(filler);
	assert_int_equal(history_add_timeout_captures(history, &given, 1, NULL), 0);
	assert_true(given.is_new);
	assert_int_equal(count_timeout_captures(history, &alarm), 1);
}

TEST(test_on_a_full_disk_samples_make_way_and_all_stays_readable)
{
	mount_small_disk();

	struct history *history = open_history(&roomy);
	struct history_entry entry;
	struct error err = { 0 };
	uint32_t stored = 0;

	for (int i = 0; i < 10; i++)
		put(history, entry_of(HISTORY_SAMPLE, 0));
	fill_disk();
	while (entry = entry_of(HISTORY_INCIDENT, 0), !history_put(history, &entry, capture, &err))
		stored++;
	assert_contains(err.message, "the disk is full");
	assert_true(stored >= 5);
	history_destroy(history);

	history = open_history(NULL);

	struct history_list found =
		list(history, (struct history_filter){ .incidents_only = true }, 1000);

	assert_int_equal(found.entry_count, stored);
	for_each_item(kept, found.entries, found.entry_count)
		assert_true(has(history, kept->id));
	history_destroy(history);
	history_destroy(open_history(&roomy)); /* a coordinator can start there too */
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FOLDER(test_entries_are_selected_by_job_time_and_user),
		IN_FOLDER(test_a_host_is_an_offender_from_its_second_hang),
		IN_FOLDER(test_a_stall_or_a_hang_that_recovered_counts_against_no_host),
		IN_FOLDER(test_age_takes_samples_sooner_than_incidents_and_spares_an_open_one),
		IN_FOLDER(test_size_takes_the_oldest_samples_before_any_incident),
		IN_FOLDER(test_a_notification_and_then_its_end_are_owed_until_each_is_marked),
		IN_FOLDER(test_only_the_newest_stalls_of_a_job_are_kept_but_all_its_hangs),
		IN_FOLDER(test_a_killed_writer_loses_nothing_that_it_acknowledged),
		IN_FOLDER(
			test_a_timeout_capture_that_a_full_disk_refuses_is_new_when_it_is_offered_again),
		IN_FOLDER(test_on_a_full_disk_samples_make_way_and_all_stays_readable),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
