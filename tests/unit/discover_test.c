// SPDX-License-Identifier: MIT
/*
 * Discovery on real processes that carry the variables of each launcher.
 *
 * A shell script plays the job. Its processes have reached their state when they are all `sleep`.
 */
#include "node/discover/discover.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "node/discover/table.h"
#include "node/process/doctor_checks.h"
#include "tests/unit/unit.h"

#define START_LIMIT_NS (60 * NS_PER_S)
#define SCRIPTS_MAX 4
#define NOBODY 65534

/* `as NAME COMMANDS` runs the commands in a shell that has this name. `py CODE` ends as `sleep`. */
#define PRELUDE                                                                                   \
	"as() { exec bash -c \"printf $1 > /proc/self/comm; $2\nwait\"; }\n"                      \
	"nap() { exec sleep 600; }\n"                                                             \
	"py() { exec -a \"${TITLE:-/usr/bin/python3}\" /usr/bin/python3 -S -c \"\n"               \
	"import ctypes, os, threading, time\n"                                                    \
	"def name(text): ctypes.CDLL(None).prctl(15, text, 0, 0, 0)\n"                            \
	"def nap(): name(b'sleep'); time.sleep(600)\n"                                            \
	"def join_group():\n"                                                                     \
	"    name(b'pt_gloo_runloop'); threading.Thread(target=time.sleep, args=[600]).start()\n" \
	"    name(b'python3')\n"                                                                  \
	"$1\nnap()\"; }\n"                                                                        \
	"worker() { export RANK=$1 LOCAL_RANK=${2:-$1} TORCHELASTIC_RUN_ID=${RUN:-$ID} "          \
	"WORLD_SIZE=${SIZE:-4} LOCAL_WORLD_SIZE=4 MASTER_ADDR=${ADDRESS:-127.0.0.1} "             \
	"MASTER_PORT=${PORT:-29500}; }\n"                                                         \
	"workers() { for r; do (worker $r; nap) & done; }\n"                                      \
	"task() { export SLURM_JOB_ID=$ID SLURM_STEP_ID=$1 SLURM_PROCID=$2 SLURM_NTASKS=$3 "      \
	"SLURM_GTIDS=$4; }\n"                                                                     \
	"export -f as nap py worker workers task\n"

static struct arena arena;
static struct error err;
static struct discover_options options;
static struct selection selection;
static pid_t scripts[SCRIPTS_MAX];
static int script_count;
static const char *id;

static int set_up(void **state _unused_)
{
	static int serial;

	arena = ARENA_INIT(1 << 26);
	options = (struct discover_options){ .uid = ANY_USER };
	id = arena_printf(&arena, "9%d%03d", getpid(), serial++);
	return 0;
}

static int tear_down(void **state _unused_)
{
	while (script_count) {
		kill(-scripts[--script_count], SIGKILL);
		waitpid(scripts[script_count], NULL, 0);
	}
	arena_deinit(&arena);
	return 0;
}

/* A process has its new name a moment before exec has given it its variables. */
static bool has_settled(uint32_t pid)
{
	char path[32], status[512];

	snprintf(path, sizeof(path), "/proc/%u/status", pid);
	file_read_start(AT_FDCWD, path, status, sizeof(status));
	return strstr(status, "State:\tS") || strstr(status, "State:\tZ");
}

static int count_named(pid_t script, const char *name)
{
	_cleanup_(table_deinit) struct proc_table table = TABLE_INIT;
	int count = 0;

	require(table_scan(&table, NULL) == 0);
	for_each_item(proc, table.procs, table.count)
		count += getpgid(proc->pid) == script && text_equal(proc->name, name) &&
			 !proc_is_zombie(proc) &&
			 (!text_equal(name, "sleep") || has_settled(proc->pid));
	return count;
}

static void wait_for(pid_t script, int count, const char *name)
{
	int64_t deadline_ns = clock_monotonic_ns() + START_LIMIT_NS;

	while (count_named(script, name) != count) {
		require(clock_monotonic_ns() < deadline_ns);
		usleep(10000);
	}
}

static pid_t start(int sleepers, const char *script)
{
	const char *env[] = { "PATH=/usr/bin:/bin", arena_printf(&arena, "ID=%s", id), NULL };
	const char *text = arena_printf(&arena, "%s%s\nwait", PRELUDE, script);
	pid_t pid = fork();

	require(pid >= 0 && script_count < SCRIPTS_MAX);
	if (!pid) {
		setpgid(0, 0);
		execle("/bin/bash", "bash", "--norc", "-c", text, NULL, env);
		_exit(1);
	}
	scripts[script_count++] = pid;
	wait_for(pid, sleepers, "sleep");
	return pid;
}

static void end_launcher(pid_t pid)
{
	siginfo_t ended;

	kill(pid, SIGKILL);
	require(waitid(P_PID, pid, &ended, WEXITED | WNOWAIT) == 0);
}

/* As in "torchrun of 4, here 0-3: r0 r1 r3 o2", for three ranks and an orphan; or the error. */
static const char *describe(struct selector selector)
{
	const char *text;

	if (discover_select(&options, &selector, &arena, &err, &selection))
		return err.message;
	text = arena_printf(&arena, "%s of %u, here %s%s%s:", selection.job.launcher,
			    selection.job.world_size,
			    rankset_text(&selection.host.ranks, &arena, 80),
			    selection.host.fully_scanned ? "" : ", in doubt",
			    selection.host.launcher_alive ? "" : ", no launcher");
	for_each_item(process, selection.processes, selection.process_count)
		text = arena_printf(&arena, "%s %c%u", text, "prcod"[process->role],
				    process -> rank);
	return text;
}

static const char *named(const char *job)
{
	return describe((struct selector){ .kind = SELECT_JOB, .job = job });
}

static const char *below(pid_t pid)
{
	return describe((struct selector){ .kind = SELECT_LAUNCHER, .pid = pid });
}

static void pass_over(uint32_t first, uint32_t second)
{
	static uint32_t pids[2];

	pids[0] = first;
	pids[1] = second;
	options.passed_over = pids;
	options.passed_over_count = 2;
}

TEST(test_children_belong_to_their_rank_and_wrappers_are_not_ranks)
{
	pid_t pid = start(5, "as torchrun 'workers 0 3; (worker 1; as bash \"nap &\") & (worker 2; "
			     "py \"os.fork()\") &'");

	assert_string_equal(named(id), "torchrun of 4, here 0-3: r0 r1 r2 r3 c2");
	assert_string_equal(selection.processes[1].name, "sleep");
	assert_int_equal(selection.processes[2].parent_pid, pid);
	assert_string_equal(below(selection.processes[4].pid),
			    "torchrun of 4, here 0-3: r0 r1 r2 r3 c2");
	assert_string_equal(below(pid), named(selection.job.name));
}

TEST(test_the_process_with_a_process_group_is_the_rank)
{
	pid_t pid = start(
		5, "as torchrun 'workers 1 2 3; (worker 0; py \"os.fork() or join_group()\") &'");

	assert_string_equal(named(id), "torchrun of 4, here 0-3: r0 r1 r2 r3");
	assert_int_not_equal(selection.processes[0].parent_pid, pid);
}

TEST(test_what_an_exited_rank_leaves_is_an_orphan_whether_forked_or_executed)
{
	pid_t pid =
		start(4, "as torchrun 'workers 0 3; (worker 1; as gone \"nap & exit\") &"
			 "(worker 2; py \"name(b\\\"gone\\\"); os.fork() and os._exit(0)\") &'");

	wait_for(pid, 0, "gone");
	assert_contains(named(id), "torchrun of 4, here 0-3: r0 r3 o");
	assert_int_equal(selection.process_count, 4);
	assert_int_equal(selection.processes[3].role, PROCESS_ORPHAN);
}

TEST(test_ranks_outlive_their_launcher)
{
	end_launcher(start(3, "as torchrun 'workers 0 1 3'"));
	assert_string_equal(named(id), "torchrun of 4, here 0-3, no launcher: r0 r1 r3");
}

TEST(test_a_rank_that_cleared_its_variables_is_not_taken_for_exited)
{
	start(4, "as torchrun 'workers 0 1 3; env -i sleep 600 &'");
	assert_string_equal(named(id), "torchrun of 4, here 0-3, in doubt: r0 r1 r3");
	assert_int_equal(selection.host.gap_count, 1);
}

static void fail_if_passed_over(void *count, uint32_t pid)
{
	assert_true(pid != options.passed_over[0] && pid != options.passed_over[1]);
	*(int *)count += pid ? 1 : -1;
}

TEST(test_a_blocked_rank_is_placed_only_when_that_is_certain)
{
	int unfinished = 0;

	start(5, "as torchrun 'workers 0 1 2; (worker 3; py \"os.fork()\") &'");
	named(id);

	const struct process *ranks = selection.processes;

	options.announce = fail_if_passed_over;
	options.context = &unfinished;
	pass_over(ranks[1].pid, ranks[3].pid);
	assert_string_equal(named(id), "torchrun of 4, here 0-3: r0 r1 r2 r3 c3");
	assert_int_equal(selection.processes[1].pid, ranks[1].pid);
	assert_int_equal(selection.processes[3].pid, ranks[3].pid);
	pass_over(ranks[1].pid, ranks[2].pid);
	assert_string_equal(named(id), "torchrun of 4, here 0-3, in doubt: r0 r3 c3");
	assert_int_equal(unfinished, 0);
}

TEST(test_a_host_of_a_larger_job_has_its_own_run_of_ranks)
{
	start(2,
	      "export SIZE=10 GROUP_RANK=2; as torchrun '(worker 6 0; nap) & (worker 8 2; nap) &'");
	assert_string_equal(named(id), "torchrun of 10, here 6-9: r6 r8");
}

TEST(test_a_virtual_local_rank_places_no_rank_of_another_host_here)
{
	start(2,
	      "export SIZE=12 GROUP_RANK=1; as torchrun '(worker 6 0; nap) & (worker 7 0; nap) &'");
	assert_string_equal(named(id), "torchrun of 12, here 6-7: r6 r7");
}

TEST(test_a_reused_id_is_refused_with_the_names_that_tell_the_jobs_apart)
{
	pid_t first = start(4, "as torchrun 'workers 0 1 2 3'");

	start(1, "export PORT=29501; as torchrun 'workers 0'");
	below(first);

	const char *name = selection.job.name;

	assert_contains(named(id), "2 jobs fit");
	assert_int_equal(err.code, -ENOTUNIQ);
	assert_contains(err.message, name);
	assert_string_equal(named(name), "torchrun of 4, here 0-3: r0 r1 r2 r3");
}

TEST(test_the_ranks_of_an_earlier_run_do_not_stand_in_for_missing_ones)
{
	end_launcher(start(4, "as torchrun 'workers 0 1 2 3'"));
	start(3, "as torchrun 'workers 0 1 3'");
	assert_string_equal(named(id), "torchrun of 4, here 0-3: r0 r1 r3");
}

TEST(test_what_an_earlier_attempt_left_is_no_part_of_a_restarted_job)
{
	pid_t pid = start(5, "as torchrun '(export TORCHELASTIC_RESTART_COUNT=0; worker 1; as gone "
			     "\"nap & exit\"); "
			     "export TORCHELASTIC_RESTART_COUNT=1; workers 0 1 2 3'");

	wait_for(pid, 0, "gone");
	assert_string_equal(named(id), "torchrun of 4, here 0-3: r0 r1 r2 r3");
}

TEST(test_srun_says_which_tasks_are_here_and_a_task_may_copy_its_number)
{
	start(2, "export SLURM_ARRAY_JOB_ID=1$ID SLURM_ARRAY_TASK_ID=7; as slurmstepd '(task 2 1 8 "
		 "1,3,5; nap) &"
		 "(task 2 5 8 1,3,5; as bash \"RANK=5 WORLD_SIZE=8 nap &\") &'");
	assert_string_equal(named(id), "srun of 8, here 1,3,5: r1 r5");
	assert_string_equal(named(arena_printf(&arena, "%s.2", id)), named(id));
	assert_string_equal(named(arena_printf(&arena, "1%s_7", id)), named(id));
	assert_string_equal(selection.job.number, id);
}

TEST(test_a_task_of_an_array_is_named_as_in_squeue_and_answers_to_its_other_names)
{
	start(1, "export SLURM_ARRAY_JOB_ID=$ID SLURM_ARRAY_TASK_ID=1 SLURM_JOB_NAME=llm-$ID; "
		 "as slurmstepd '(task 0 0 1 0; nap) &'");
	start(1, "export SLURM_JOB_NAME=$ID; as slurmstepd '(ID=9$ID; task 0 0 2 0; nap) &'");
	assert_string_equal(named(id), "srun of 1, here 0: r0");
	assert_string_equal(selection.job.id, arena_printf(&arena, "%s_1", id));
	assert_string_equal(selection.job.number ?: "", "");
	assert_true(job_answers_to(&selection.job, arena_printf(&arena, "%s_1.0", id)));
	assert_true(job_answers_to(&selection.job, arena_printf(&arena, "llm-%s", id)));
}

TEST(test_under_srun_torchrun_numbers_the_ranks_and_a_monitoring_step_yields)
{
	start(4, "export RUN=none; as slurmstepd '(task 0 1 2 1; as torchrun \"workers 0 1 2; "
		 "(worker 3; py join_group\\(\\)) &\") &'");
	start(1, "as slurmstepd '(task 1 0 1 0; nap) &'");
	assert_string_equal(named(id), "torchrun of 4, here 0-3: r0 r1 r2 r3");
	assert_string_equal(selection.job.id, id);
	assert_false(job_answers_to(&selection.job, "none"));
	assert_string_equal(named(arena_printf(&arena, "%s.1", id)), "srun of 1, here 0: r0");
}

TEST(test_a_batch_script_and_hangdx_itself_are_no_jobs)
{
	pid_t pid = start(
		1,
		"(export SLURM_JOB_ID=$ID SLURM_PROCID=0 SLURM_NTASKS=4; nap) &"
		"as slurmstepd '(task 3 0 1 0; py \"name(b\\\"hangdx\\\"); time.sleep(600)\") &'");

	wait_for(pid, 1, "hangdx");
	assert_contains(named(id), "there is no job");
	assert_int_equal(err.code, -ENOENT);
	below(pid);
	for_each_item(process, selection.processes, selection.process_count)
		assert_string_not_equal(process->name, "hangdx");
}

TEST(test_each_launcher_is_known_by_its_variables)
{
	static const char *const cases[][3] = {
		{ "prted",
		  "OMPI_COMM_WORLD_RANK=$r OMPI_COMM_WORLD_SIZE=8 OMPI_COMM_WORLD_LOCAL_SIZE=4 "
		  "PMIX_RANK=$r PMIX_NAMESPACE=$ID",
		  "mpirun of 8, here 1,3: r1 r3" },
		{ "hydra_pmi_proxy", "PMI_RANK=$r PMI_SIZE=4 MPI_LOCALNRANKS=4",
		  "mpiexec of 4, here 0-3: r1 r3" },
		{ "daemon", "PMIX_RANK=$r PMIX_NAMESPACE=$ID", "pmix of 0, here 1,3: r1 r3" },
		{ "python", "RANK=$((r+4)) LOCAL_RANK=$r WORLD_SIZE=8 LOCAL_SIZE=4 CROSS_RANK=1",
		  "deepspeed of 8, here 4-7: r5 r7" },
		{ "raylet", "RANK=$r WORLD_SIZE=8 RAY_RAYLET_PID=1 MASTER_ADDR=$ID",
		  "ray of 8, here 1,3: r1 r3" },
		{ "python", "JAX_PROCESS_ID=$r JAX_NUM_PROCESSES=4 JAX_COORDINATOR_ADDRESS=$ID:1",
		  "jax of 4, here 1,3: r1 r3" },
		{ "python", "RANK=$r WORLD_SIZE=4 MASTER_ADDR=localhost MASTER_PORT=$ID",
		  "env of 4, here 0-3: r1 r3" },
		{ "python", "RANK=$r WORLD_SIZE=3", "env of 3, here 1: r1" },
		{ "python", "RANK=-$r WORLD_SIZE=99999999999",
		  " of 0, here , in doubt, no launcher: p0 p0 p0" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		pid_t pid = start(2, arena_printf(&arena, "as %s 'for r in 1 3; do %s nap & done'",
						  cases[i][0], cases[i][1]));

		assert_string_equal(below(pid), cases[i][2]);
		tear_down(NULL);
		set_up(NULL);
	}
}

TEST(test_a_pod_is_reported_and_its_job_is_known_by_name)
{
	static const char *const cases[][3] = {
		{ "RANK=2 WORLD_SIZE=4 MASTER_ADDR=j$ID-master-0", "worker-1", "env of 4, here 2" },
		{ "JOB_COMPLETION_INDEX=1 PET_NNODES=2 PET_MASTER_ADDR=j$ID-node-0-0.j$ID",
		  "node-0-1", "indexed-job of 2, here 1" },
		{ "JOB_COMPLETION_INDEX=3", "3", "indexed-job of 0, here 3" },
		{ "LWS_WORKER_INDEX=1 LWS_GROUP_SIZE=2 LWS_LEADER_ADDRESS=j$ID-0.j$ID.team", "0-1",
		  "leaderworkerset of 2, here 1" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		start(1, arena_printf(&arena,
				      "as containerd-shim 'KUBERNETES_SERVICE_HOST=a "
				      "HOSTNAME=j$ID-%s %s nap &'",
				      cases[i][1], cases[i][0]));
		assert_contains(named(arena_printf(&arena, "j%s", id)), cases[i][2]);
		assert_string_equal(selection.processes[0].pod,
				    arena_printf(&arena, "j%s-%s", id, cases[i][1]));
		tear_down(NULL);
		set_up(NULL);
	}
}

TEST(test_neither_torchrun_nor_a_shell_in_its_pod_is_a_rank)
{
	start(5, "as containerd-shim 'export KUBERNETES_SERVICE_HOST=a HOSTNAME=j$ID-worker-0 "
		 "RANK=1 WORLD_SIZE=8 "
		 "MASTER_ADDR=j$ID-master-0 SIZE=8 ADDRESS=j$ID-master-0; nap & "
		 "as torchrun \"for r in 0 1 2 3; do (worker \\$((r+4)) \\$r; nap) & done\" &'");
	assert_string_equal(named(arena_printf(&arena, "j%s", id)),
			    "torchrun of 8, here 4-7: r4 r5 r6 r7");
}

#define SET_RANK "os.environ.update(RANK='$r', WORLD_SIZE='2', MASTER_ADDR='$ID')\n"
/* What setproctitle does: move the variables, and write over the block from exec. */
#define SET_TITLE                                                                \
	"for pair in os.environ.items(): os.putenv(*pair)\n"                     \
	"start, end = map(int, open('/proc/self/stat').read().split()[49:51])\n" \
	"ctypes.memset(start, 0, end - start)\n"

TEST(test_variables_set_after_the_start_are_found)
{
	assert_string_equal(below(start(2, "for r in 0 1; do py \"" SET_RANK "\" & done")),
			    "env of 2, here 0-1: r0 r1");
}

TEST(test_a_worker_that_has_not_set_its_variables_yet_is_not_taken_for_exited)
{
	pid_t pid = start(2, "export MASTER_ADDR=localhost MASTER_PORT=$ID; py "
			     "\"os.environ.update(RANK='0', WORLD_SIZE='2')\" & py &");

	assert_string_equal(below(pid), "env of 2, here 0-1, in doubt: r0");
}

TEST(test_variables_are_found_after_a_title_has_overwritten_them)
{
	start(2, "for r in 0 1; do (worker $r; py \"" SET_TITLE "\") & done");
	assert_string_equal(named(id), "torchrun of 4, here 0-3: r0 r1");
}

TEST(test_a_rank_whose_main_thread_has_ended_is_alive)
{
	start(4,
	      "as torchrun 'workers 0 1 2; (worker 3; py \"threading.Thread(target=nap).start(); "
	      "name(b\\\"sleep\\\"); ctypes.CDLL(None).pthread_exit(0)\") &'");
	assert_string_equal(named(id), "torchrun of 4, here 0-3: r0 r1 r2 r3");
}

TEST(test_workers_with_no_group_are_no_ranks_whatever_their_titles)
{
	assert_contains(below(start(4, "py \"\nfor r in range(3): os.fork() or nap()\"")),
			": p0 p0 p0 p0");
	assert_contains(below(start(2, "for t in 0 1; do TITLE=VLLM::Worker_TP$t py & done")),
			": p0 p0 p0");
}

TEST(test_cray_pals_numbers_its_ranks)
{
	assert_string_equal(below(start(2, "as palsd 'for r in 2 3; do "
					   "(export PALS_APID=$ID PALS_RANKID=$r; nap) & done'")),
			    "pals of 0, here 2-3: r2 r3");
}

TEST(test_a_rank_map_names_ranks_and_never_says_that_one_exited)
{
	pid_t parent = start(2, "py 'os.fork()'"), single = start(1, "nap");
	struct rank_map_entry entries[] = { { "GPU1.example", single, 2 },
					    { "gpu1", parent, 0 },
					    { "gpu2", getpid(), 1 },
					    { "gpu1", 1 << 22, 3 } };
	struct rank_map map = { entries, ARRAY_SIZE(entries), 4 };
	struct selector selector = { .kind = SELECT_RANK_MAP,
				     .rank_map = &map,
				     .host_name = "gpu1" };

	assert_string_equal(describe(selector),
			    " of 4, here 0,2-3, in doubt, no launcher: r0 r2 c0");
	selector.host_name = "gpu3";
	assert_contains(describe(selector), "no rank on gpu3");
}

TEST(test_another_users_job_is_neither_listed_nor_selected)
{
	pid_t pid = start(4, "as torchrun 'workers 0 1 2 3'");
	struct found_job *jobs;
	uint32_t count;

	options.uid = getuid() == NOBODY ? NOBODY - 1 : NOBODY;
	require(discover_jobs(&options, 0, &arena, &err, &jobs, &count) == 0);
	for_each_item(job, jobs, count)
		assert_int_equal(job->job.uid, options.uid);
	assert_contains(named(id), "there is no job");
	assert_contains(below(pid), "belongs to another user");
	assert_int_equal(err.code, -EPERM);
}

TEST(test_another_users_child_is_left_out_with_a_gap)
{
	if (geteuid())
		skip_because("starting another user's process needs root");

	pid_t pid = start(2, "nap & setpriv --reuid=65534 sleep 600 &");

	options.uid = 0;
	describe((struct selector){ .kind = SELECT_TREE, .pid = pid });
	assert_int_equal(selection.process_count, 2);
	require(selection.host.gap_count == 1);
	assert_contains(selection.host.gaps->what, "another user's");
}

TEST(test_a_listed_job_has_safe_text_and_no_argument)
{
	struct found_job *jobs;
	uint32_t count, found = 0;
	pid_t pid =
		start(1, "export RUN=$ID$'\\e[2J'; as torchrun '(worker 1; py \"secret=1\") &'");

	require(discover_jobs(&options, 0, &arena, &err, &jobs, &count) == 0);
	for_each_item(job, jobs, count) {
		if (job->launcher_pid != (uint32_t)pid)
			continue;
		assert_string_equal(job->job.id, arena_printf(&arena, "%s\\x1b[2J", id));
		assert_true(text_starts_with(job->program, "/usr/bin/python3"));
		assert_null(strstr(job->program, "secret"));
		found++;
	}
	assert_int_equal(found, 1);
}

TEST(test_a_plain_process_is_selected_alone_or_with_its_tree)
{
	pid_t pid = start(2, "nap & nap &");

	assert_contains(describe((struct selector){ .kind = SELECT_TREE, .pid = pid }),
			": p0 p0 p0");
	describe((struct selector){ .kind = SELECT_PROCESS, .pid = pid });
	assert_int_equal(selection.process_count, 1);
	assert_int_equal(selection.processes[0].pid, pid);
	assert_string_equal(below(1 << 22), "there is no process 4194304");
}

TEST(test_every_check_that_is_not_ok_has_a_remedy)
{
	struct check *checks;
	uint32_t count;

	doctor_checks_run(&arena, &checks, &count);
	assert_in_range(count, 8, CHECKS_MAX);
	for_each_item(check, checks, count) {
		assert_true(check->name[0] && check->detail[0]);
		assert_int_equal(check->status == CHECK_OK, !check->remedy[0]);
	}
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_children_belong_to_their_rank_and_wrappers_are_not_ranks),
		CASE(test_the_process_with_a_process_group_is_the_rank),
		CASE(test_what_an_exited_rank_leaves_is_an_orphan_whether_forked_or_executed),
		CASE(test_ranks_outlive_their_launcher),
		CASE(test_a_rank_that_cleared_its_variables_is_not_taken_for_exited),
		CASE(test_a_blocked_rank_is_placed_only_when_that_is_certain),
		CASE(test_a_host_of_a_larger_job_has_its_own_run_of_ranks),
		CASE(test_a_virtual_local_rank_places_no_rank_of_another_host_here),
		CASE(test_a_reused_id_is_refused_with_the_names_that_tell_the_jobs_apart),
		CASE(test_the_ranks_of_an_earlier_run_do_not_stand_in_for_missing_ones),
		CASE(test_what_an_earlier_attempt_left_is_no_part_of_a_restarted_job),
		CASE(test_srun_says_which_tasks_are_here_and_a_task_may_copy_its_number),
		CASE(test_a_task_of_an_array_is_named_as_in_squeue_and_answers_to_its_other_names),
		CASE(test_under_srun_torchrun_numbers_the_ranks_and_a_monitoring_step_yields),
		CASE(test_a_batch_script_and_hangdx_itself_are_no_jobs),
		CASE(test_each_launcher_is_known_by_its_variables),
		CASE(test_a_pod_is_reported_and_its_job_is_known_by_name),
		CASE(test_neither_torchrun_nor_a_shell_in_its_pod_is_a_rank),
		CASE(test_variables_set_after_the_start_are_found),
		CASE(test_a_worker_that_has_not_set_its_variables_yet_is_not_taken_for_exited),
		CASE(test_variables_are_found_after_a_title_has_overwritten_them),
		CASE(test_a_rank_whose_main_thread_has_ended_is_alive),
		CASE(test_workers_with_no_group_are_no_ranks_whatever_their_titles),
		CASE(test_cray_pals_numbers_its_ranks),
		CASE(test_a_rank_map_names_ranks_and_never_says_that_one_exited),
		CASE(test_another_users_job_is_neither_listed_nor_selected),
		CASE(test_another_users_child_is_left_out_with_a_gap),
		CASE(test_a_listed_job_has_safe_text_and_no_argument),
		CASE(test_a_plain_process_is_selected_alone_or_with_its_tree),
		CASE(test_every_check_that_is_not_ok_has_a_remedy),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
