// SPDX-License-Identifier: MIT
#include "base/file.h"

#include <fcntl.h>
#include <ftw.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/unit/unit.h"

static int enter_folder(void **state)
{
	*state = strdup("/tmp/hangdx-test-XXXXXX");
	return !*state || !mkdtemp(*state) || chdir(*state);
}

static int remove_entry(const char *path, const struct stat *status _unused_, int kind _unused_,
			struct FTW *walk _unused_)
{
	return remove(path);
}

static int leave_folder(void **state)
{
	_cleanup_(freep) char *folder = *state;

	return chdir("/") || nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *path, const char *text)
{
	assert_int_equal(file_replace(path, text, strlen(text), 0644, NULL), 0);
}

static void assert_holds(const char *path, const char *expected)
{
	_cleanup_(freep) char *text = NULL;

	require(file_read(AT_FDCWD, path, 100, &text, NULL) == 0);
	assert_string_equal(text, expected);
}

static mode_t mode_of(const char *path)
{
	struct stat status;

	require(lstat(path, &status) == 0);
	return status.st_mode;
}

TEST(test_a_file_is_read_whole_up_to_the_limit)
{
	static char large[100000];
	_cleanup_(freep) char *bytes = NULL;
	size_t size = 0;

	for (size_t i = 0; i < sizeof(large); i++)
		large[i] = (char)(i % 127);
	assert_int_equal(file_replace("f", large, sizeof(large), 0644, NULL), 0);
	assert_int_equal(file_read(AT_FDCWD, "f", sizeof(large) - 1, &bytes, &size), -EFBIG);
	require(file_read(AT_FDCWD, "f", sizeof(large), &bytes, &size) == 0);
	assert_int_equal(size, sizeof(large));
	assert_memory_equal(bytes, large, size);
	assert_int_equal(bytes[size], 0);
}

TEST(test_reading_what_is_no_plain_file_returns)
{
	_cleanup_(freep) char *bytes = NULL;

	assert_int_equal(file_read(AT_FDCWD, "absent", 100, &bytes, NULL), -ENOENT);
	assert_int_equal(file_read(AT_FDCWD, ".", 100, &bytes, NULL), -EISDIR);
	assert_int_equal(file_read(AT_FDCWD, "/dev/zero", 100, &bytes, NULL), -EFBIG);
	assert_int_equal(mkfifo("fifo", 0600), 0);
	assert_holds("fifo", "");
}

TEST(test_the_start_of_a_file_is_terminated)
{
	char buffer[4];

	put("f", "abcdef");
	assert_int_equal(file_read_start(AT_FDCWD, "f", buffer, sizeof(buffer)), 3);
	assert_string_equal(buffer, "abc");
	assert_int_equal(file_read_start(AT_FDCWD, "absent", buffer, sizeof(buffer)), -ENOENT);
	assert_string_equal(buffer, "");
}

TEST(test_a_failed_write_keeps_the_old_file_and_leaves_nothing)
{
	struct error err = { 0 };
	struct rlimit usual;

	require(mkdir("out", 0700) == 0 && getrlimit(RLIMIT_FSIZE, &usual) == 0);
	put("out/f", "old");
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 4, usual.rlim_max });
	int result = file_replace("out/f", "much longer", 11, 0644, &err);
	setrlimit(RLIMIT_FSIZE, &usual);

	assert_int_equal(result, -EFBIG);
	assert_contains(err.message, "cannot write out/f");
	assert_holds("out/f", "old");
	assert_int_equal(unlink("out/f") || rmdir("out"), 0);
}

TEST(test_a_link_is_followed_even_to_a_file_that_is_not_there_yet)
{
	require(mkdir("out", 0700) == 0 && symlink("target", "out/link") == 0);
	put("out/link", "first");
	assert_holds("out/target", "first");
	put("out/link", "second");
	assert_holds("out/target", "second");
	assert_true(S_ISLNK(mode_of("out/link")));

	require(symlink("loop", "loop") == 0);
	assert_int_equal(file_replace("loop", "x", 1, 0644, NULL), -ELOOP);
}

TEST(test_replacing_a_private_file_keeps_it_private)
{
	assert_int_equal(file_replace("f", "a", 1, 0600, NULL), 0);
	put("f", "b");
	assert_int_equal(mode_of("f") & 0777, 0600);
}

TEST(test_a_pipe_is_written_in_place_and_never_waited_for)
{
	char got[4] = "";

	require(mkfifo("fifo", 0600) == 0);
	assert_int_equal(file_replace("fifo", "abc", 3, 0644, NULL), -ENXIO);

	_cleanup_(closep) int fd = open("fifo", O_RDONLY | O_NONBLOCK);
	require(fd >= 0);
	put("fifo", "abc");
	assert_int_equal(read(fd, got, 3), 3);
	assert_string_equal(got, "abc");
}

TEST(test_standard_output_that_appends_to_a_log_keeps_the_log)
{
	put("log", "old ");

	_cleanup_(closep) int log = open("log", O_WRONLY | O_APPEND);
	_cleanup_(closep) int usual = dup(STDOUT_FILENO);
	require(log >= 0 && usual >= 0 && fflush(stdout) == 0);
	dup2(log, STDOUT_FILENO);
	int result = file_replace("/dev/stdout", "new", 3, 0644, NULL);
	dup2(usual, STDOUT_FILENO);

	assert_int_equal(result, 0);
	assert_holds("log", "old new");
}

/* As on a kernel older than 5.6. */
static bool forbid_openat2(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat2, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	       !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		      &(struct sock_fprog){ ARRAY_SIZE(code), code });
}

static bool stays_below(int root_fd)
{
	return file_open_below(root_fd, "/inside", 0) >= 0 &&
	       file_open_below(root_fd, "/../outside", 0) < 0 &&
	       file_open_below(root_fd, "/link/outside", 0) < 0;
}

TEST(test_no_path_leads_out_of_a_root_even_on_an_old_kernel)
{
	char folder[PATH_MAX];
	int status;

	require(getcwd(folder, sizeof(folder)) && !mkdir("root", 0700) &&
		!symlink(folder, "root/link"));
	put("outside", "");
	put("root/inside", "");

	_cleanup_(closep) int root_fd = open("root", O_PATH);
	pid_t child = fork();

	if (!child)
		_exit(!stays_below(root_fd) ? 1 : !forbid_openat2() ? 2 : !stays_below(root_fd));
	require(waitpid(child, &status, 0) == child);
	if (WIFEXITED(status) && WEXITSTATUS(status) == 2)
		skip_because("this kernel has no seccomp filters");
	assert_int_equal(status, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(test_a_file_is_read_whole_up_to_the_limit,
						enter_folder, leave_folder),
		cmocka_unit_test_setup_teardown(test_reading_what_is_no_plain_file_returns,
						enter_folder, leave_folder),
		cmocka_unit_test_setup_teardown(test_the_start_of_a_file_is_terminated,
						enter_folder, leave_folder),
		cmocka_unit_test_setup_teardown(
			test_a_failed_write_keeps_the_old_file_and_leaves_nothing, enter_folder,
			leave_folder),
		cmocka_unit_test_setup_teardown(
			test_a_link_is_followed_even_to_a_file_that_is_not_there_yet, enter_folder,
			leave_folder),
		cmocka_unit_test_setup_teardown(test_replacing_a_private_file_keeps_it_private,
						enter_folder, leave_folder),
		cmocka_unit_test_setup_teardown(
			test_a_pipe_is_written_in_place_and_never_waited_for, enter_folder,
			leave_folder),
		cmocka_unit_test_setup_teardown(
			test_standard_output_that_appends_to_a_log_keeps_the_log, enter_folder,
			leave_folder),
		cmocka_unit_test_setup_teardown(
			test_no_path_leads_out_of_a_root_even_on_an_old_kernel, enter_folder,
			leave_folder),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
