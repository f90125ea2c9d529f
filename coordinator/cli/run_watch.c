// SPDX-License-Identifier: MIT
#include "coordinator/cli/run_watch.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/process_end.h"
#include "base/text.h"
#include "coordinator/cli/command.h"

#define SRUN_LEAD_MS 3000
#define WATCH_RESTARTS_MAX 10
#define RESTART_PAUSE_MS 1000
#define LAST_WORK_MAX_S 30 /* of the watch, once the job of a container has ended */
#define EXIT_CODE_SIGNAL 128

static int watch(pid_t job, bool is_srun)
{
	char pid[16], *allocation = getenv("SLURM_JOB_ID");

	snprintf(pid, sizeof(pid), "%d", job);
	if (!is_srun || !allocation || !*allocation)
		return command_call((char *[]){ "hangdx", "watch", "--pid", pid, NULL });
	return command_call((char *[]){ "hangdx", "watch", "--via", "slurm", "--job", allocation,
					"--while", pid, NULL });
}

/* Return: the signal that has killed the watch, or 0. */
static int run_once(pid_t job, bool is_srun, int killed_by)
{
	pid_t child = fork();
	int status = 0;

	if (!child) {
		/* Here, since the watch can bear a log that blocks. */
		if (killed_by)
			setenv(RUN_WATCH_KILLED_BY, strsignal(killed_by), true);
		exit(watch(job, is_srun));
	}
	while (child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, WUNTRACED)) > 0 &&
	       WIFSTOPPED(status))
		kill(child, SIGCONT);
	return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

/* In a session of its own, since what is sent to the job's group is meant for the job. */
static _Noreturn void keep_watching(pid_t job, const char *program)
{
	bool is_srun = text_equal(text_basename(program), "srun");
	int job_fd = process_end_open(job), killed_by = 0;

	setsid();
	loop_ignore_warning_signals();
	signal(SIGCHLD, SIG_DFL);
	/* Standard input and output are the job's. */
	if (job_fd < 0 || !freopen("/dev/null", "r", stdin) ||
	    dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
		_exit(EXIT_CODE_FAILED);
	/* srun's step goes first, so that it never waits for ours. */
	if (is_srun && process_ends_within(job_fd, SRUN_LEAD_MS))
		_exit(EXIT_CODE_OK);
	for (int restarts = 0; (killed_by = run_once(job, is_srun, killed_by)); restarts++) {
		if (process_ends_within(job_fd, RESTART_PAUSE_MS))
			break;
		if (restarts < WATCH_RESTARTS_MAX)
			continue;
		log_line("the watch has been killed %d times; the job is no longer watched",
			 restarts + 1);
		break;
	}
	_exit(EXIT_CODE_OK);
}

/* Return: the status of @job. */
static int serve_as_init(pid_t job, pid_t *watcher, const sigset_t *all)
{
	for (;;) {
		int status, number = sigwaitinfo(all, NULL);

		if (number > 0 && number != SIGCHLD)
			kill(job, number);
		for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
			if (pid == job)
				return status;
			*watcher = pid == *watcher ? 0 : *watcher;
		}
	}
}

/* So that no signal reaches the job twice: by its group or its terminal, and through us. */
static void lead_own_group(void)
{
	_cleanup_(closep) int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
	bool is_foreground = terminal >= 0 && tcgetpgrp(terminal) == getpgrp();

	if (!setpgid(0, 0) && is_foreground)
		tcsetpgrp(terminal, getpid());
}

/*
 * The first process adopts every orphan, so a job in its place would wait for the watch. And its
 * end kills all others, while the watch may still have a timeout to tell of.
 */
static int start_below_init(const char *program, struct error *err)
{
	sigset_t all, before;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);

	pid_t job = fork(), watcher = job > 0 ? fork() : 0;

	if (!job)
		lead_own_group();
	if (job <= 0 || !watcher)
		sigprocmask(SIG_SETMASK, &before, NULL);
	if (job <= 0)
		return job ? error_set(err, -errno, "cannot start the job") : 0;
	if (!watcher)
		keep_watching(job, program);
	signal(SIGCHLD, SIG_DFL);

	int status = serve_as_init(job, &watcher, &all);

	if (watcher > 0)
		process_ends_within(process_end_open(watcher), LAST_WORK_MAX_S * 1000);
	_exit(WIFSIGNALED(status) ? EXIT_CODE_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status));
}

/* As a grandchild, so that a command that waits for all its children does not wait for it. */
int run_watch_start(const char *program, struct error *err)
{
	pid_t job = getpid();
	int status = 0, adopts_orphans = 0;

	if (job == 1)
		return start_below_init(program, err);
	prctl(PR_GET_CHILD_SUBREAPER, &adopts_orphans);
	prctl(PR_SET_CHILD_SUBREAPER, 0);

	pid_t child = fork();

	if (child == 0) {
		child = fork();
		if (child == 0)
			keep_watching(job, program);
		_exit(child < 0);
	}
	if (child > 0)
		waitpid(child, &status, 0);
	prctl(PR_SET_CHILD_SUBREAPER, adopts_orphans);
	return child < 0 || status ? error_set(err, -EAGAIN, "cannot start `hangdx watch`") : 0;
}
