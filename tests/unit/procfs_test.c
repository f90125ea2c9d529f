// SPDX-License-Identifier: MIT
/* The files of /proc and a process's owner, on children that are put in odd states. */
#include "node/process/procfs.h"

#include <errno.h>
#include <grp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "node/process/owner.h"
#include "tests/unit/unit.h"

#define NOBODY 65534
#define GROUP_COUNT 5000
#define ODD_NAME ") R 1\nUid:\t7"
#define WAIT_LIMIT_NS (60 * NS_PER_S)

static pid_t child;
static int child_fd = -1;

static int tear_down(void **state _unused_)
{
	if (child > 0 && kill(child, SIGKILL) == 0)
		waitpid(child, NULL, 0);
	closep(&child_fd);
	child = 0;
	child_fd = -1;
	return 0;
}

static void *rest(void *unused)
{
	while (syscall(SYS_ppoll, NULL, 0, NULL, NULL, 77))
		;
	return unused;
}

/* Run @prepare in a child, and wait until its main thread rests or has ended. */
static void start(void (*prepare)(void))
{
	int64_t deadline_ns = clock_monotonic_ns() + WAIT_LIMIT_NS;
	struct procfs_syscall call;
	struct procfs_stat stat;

	child = fork();
	require(child >= 0);
	if (!child) {
		prepare();
		rest(NULL);
	}
	child_fd = procfs_open(child);
	while (procfs_read_stat(child_fd, 0, &stat) == 0 && stat.state != 'Z' &&
	       (procfs_read_syscall(child_fd, 0, &call) || call.number != SYS_ppoll)) {
		require(clock_monotonic_ns() < deadline_ns);
		usleep(1000);
	}
}

static void take_odd_name(void)
{
	prctl(PR_SET_NAME, ODD_NAME);
}

TEST(test_a_name_cannot_pass_for_other_fields)
{
	struct procfs_status status;
	struct procfs_syscall call;
	struct procfs_stat stat;

	start(take_odd_name);
	require(procfs_read_stat(child_fd, 0, &stat) == 0);
	assert_string_equal(stat.name, ODD_NAME);
	assert_int_equal(stat.state, 'S');
	assert_int_equal(stat.parent_pid, getpid());
	assert_true(stat.is_forked);
	require(procfs_read_status(child_fd, child, &status) == 0);
	assert_int_equal(status.uid, getuid());
	assert_int_equal(status.ids[0], child);
	require(procfs_read_syscall(child_fd, child, &call) == 0);
	assert_int_equal(call.arguments[4], 77);
}

TEST(test_a_process_that_has_been_reaped_has_gone)
{
	struct procfs_status status;

	start(take_odd_name);
	assert_true(procfs_has_thread(child_fd, child));
	assert_int_equal(procfs_read_status(child_fd, getpid(), &status), -ESRCH);
	require(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);

	pid_t reaped = child;

	child = 0;
	assert_int_equal(procfs_read_status(child_fd, 0, &status), -ESRCH);
	assert_false(procfs_has_thread(child_fd, reaped));
}

static void join_many_groups(void)
{
	static gid_t groups[GROUP_COUNT];

	for (int i = 0; i < GROUP_COUNT; i++)
		groups[i] = 1000 + i;
	if (setgroups(GROUP_COUNT, groups))
		_exit(1);
}

TEST(test_a_long_list_of_groups_hides_no_field)
{
	struct procfs_status status;

	if (geteuid())
		skip_because("joining groups needs root");
	start(join_many_groups);
	require(procfs_read_status(child_fd, 0, &status) == 0);
	assert_int_equal(status.state, 'S');
	assert_true(status.sleeps > 0);
}

/* A change of user leaves a process that may not be dumped. */
static void end_main_thread_in_secret(void)
{
	pthread_t thread;

	if (setresuid(NOBODY, NOBODY, NOBODY) || pthread_create(&thread, NULL, rest, NULL))
		_exit(1);
	syscall(SYS_exit, 0);
}

static void end_main_thread(void)
{
	if (setresuid(NOBODY, NOBODY, NOBODY) || prctl(PR_SET_DUMPABLE, 1))
		_exit(1);
	end_main_thread_in_secret();
}

TEST(test_a_process_is_still_its_users_when_its_main_thread_has_ended)
{
	if (geteuid())
		skip_because("becoming another user needs root");
	start(end_main_thread);
	assert_true(process_belongs_to(child_fd, NOBODY));
	assert_false(process_belongs_to(child_fd, NOBODY - 1));
	tear_down(NULL);
	start(end_main_thread_in_secret);
	assert_int_not_equal(procfs_other_thread(child_fd, 0), 0);
	assert_false(process_belongs_to(child_fd, NOBODY));
}

/* In a mount namespace of its own, where the thread's folder has only `stat`. */
static int find_child_without_the_list(void)
{
	char folder[64];
	uint32_t found[2];

	snprintf(folder, sizeof(folder), "/proc/self/task/%d", getpid());
	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("none", folder, "tmpfs", 0, NULL) || chdir(folder) || mkdir("stat", 0700))
		return EPERM;

	pid_t below = fork();

	if (below == 0)
		_exit(0);

	size_t count = procfs_list_children(getpid(), ARRAY_SIZE(found), found);

	waitpid(below, NULL, 0);
	return count == 1 && found[0] == (uint32_t)below ? 0 : ESRCH;
}

static void test_children_are_found_on_a_kernel_that_does_not_list_them(void **state _unused_)
{
	pid_t parent = fork();
	int status;

	if (parent == 0)
		_exit(find_child_without_the_list());
	assert_int_equal(waitpid(parent, &status, 0), parent);
	if (WEXITSTATUS(status) == EPERM) {
		print_message("needs the right to mount\n");
		skip();
	}
	assert_int_equal(status, 0);
}

#define CASE(name) cmocka_unit_test_teardown(name, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_a_name_cannot_pass_for_other_fields),
		CASE(test_a_process_that_has_been_reaped_has_gone),
		CASE(test_a_long_list_of_groups_hides_no_field),
		CASE(test_a_process_is_still_its_users_when_its_main_thread_has_ended),
		CASE(test_children_are_found_on_a_kernel_that_does_not_list_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
