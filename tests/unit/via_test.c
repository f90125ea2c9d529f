// SPDX-License-Identifier: MIT
/* Host lists, rank maps, and the commands that --via plans. Nothing here reaches a host. */
#include "coordinator/via/via.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "coordinator/via/hostlist.h"
#include "coordinator/via/rank_file.h"
#include "tests/unit/unit.h"

static struct arena arena;
static struct error err;
static char folder[] = "/tmp/hangdx-via-XXXXXX";
static struct agent_launch *launches;
static uint32_t launch_count;

static const char *in_folder(const char *name)
{
	return arena_printf(&arena, "%s/%s", folder, name);
}

static int set_up(void **state _unused_)
{
	arena = ARENA_INIT(1 << 28);
	return !mkdtemp(folder) || setenv("PATH", folder, 1);
}

static int tear_down(void **state _unused_)
{
	unlink(in_folder("file"));
	unlink(in_folder("squeue"));
	arena_deinit(&arena);
	return rmdir(folder);
}

static const char *write_file(const char *name, const char *bytes, size_t size)
{
	require(file_replace(in_folder(name), bytes, size, 0755, NULL) == 0);
	return in_folder(name);
}

static const char *joined(const char *const *words, uint32_t count)
{
	const char *text = "";

	for (uint32_t i = 0; i < count && words[i]; i++)
		text = arena_printf(&arena, "%s%s%s", text, i ? " " : "", words[i]);
	return text;
}

/* These give what was read, or the error. */

static const char *hosts_of(const char *text)
{
	struct hostlist list = { 0 };

	return hostlist_add_text(&list, text, &arena, &err) ? err.message
							    : joined(list.names, list.count);
}

static const char *hosts_in_bytes(const char *bytes, size_t size)
{
	struct hostlist list = { 0 };

	return hostlist_add_file(&list, write_file("file", bytes, size), &arena, &err)
		       ? err.message
		       : joined(list.names, list.count);
}

static const char *hosts_in(const char *text)
{
	return hosts_in_bytes(text, strlen(text));
}

static const char *ranks_in(const char *text)
{
	struct rank_map map;

	if (rank_file_load(write_file("file", text, strlen(text)), &arena, &err, &map))
		return err.message;
	text = arena_printf(&arena, "%u:", map.world_size);
	for_each_item(entry, map.entries, map.entry_count)
		text = arena_printf(&arena, "%s %u=%s/%u", text, entry->rank, entry->host,
				    entry->pid);
	return text;
}

static const char *first_command(struct via_options *options)
{
	options->remote_path = options->remote_path ?: "/opt/hangdx";
	if (via_plan(options, &arena, &err, &launches, &launch_count))
		return err.message;
	return joined((const char *const *)launches[0].argv, UINT32_MAX);
}

#define PLAN(...) first_command(&(struct via_options){ __VA_ARGS__ })

/* `row NUMBER ID STATE NODES REQUESTS` lists a job of this user. */
static void set_squeue(const char *commands)
{
	const char *script =
		arena_printf(&arena, "#!/bin/sh\nrow() { echo \"$1|$2|$3|%u|0|$4|$5\"; }\n%s\n",
			     geteuid(), commands);

	write_file("squeue", script, strlen(script));
}

static bool has_variable(const struct agent_launch *launch, const char *start)
{
	char **entry = launch->environment;

	while (*entry && strncmp(*entry, start, strlen(start)) != 0)
		entry++;
	return *entry;
}

TEST(test_ranges_expand_as_in_slurm_ansible_and_the_shell)
{
	assert_string_equal(hosts_of("gpu[008-010,7],login"), "gpu008 gpu009 gpu010 gpu7 login");
	assert_string_equal(hosts_of("r[1-2]n[9-10].ib"), "r1n9.ib r1n10.ib r2n9.ib r2n10.ib");
	assert_string_equal(hosts_of(" a{01..02}; b[1:2, 5] ,"), "a01 a02 b1 b2 b5");
	assert_string_equal(hosts_of("a:8,A:8 me@10.0.0.[1-2] fd00::1"),
			    "a me@10.0.0.1 me@10.0.0.2 fd00::1");
}

TEST(test_a_bad_list_is_refused_with_the_cause)
{
	assert_contains(hosts_of("gpu[1-4"), "not closed");
	assert_contains(hosts_of("gpu[4-1]"), "backwards");
	assert_contains(hosts_of("gpu[a-c]"), "other than numbers");
	assert_contains(hosts_of("gpu[]"), "other than numbers");
	assert_contains(hosts_of("gpu1,2"), "'2' is not a host name");
	assert_contains(hosts_of(" , "), "empty");
	assert_contains(hosts_of("n[1-70000]"), "more than 65536");
	assert_contains(hosts_of("n[1-999999999][1-999999999]"), "too many");
	assert_contains(hosts_of(arena_printf(&arena, "n%0300d", 1)), "too long");
	hosts_of("./hosts");
	assert_contains(err.remedy, "--hostfile");
}

TEST(test_no_name_can_be_an_option_or_mean_something_to_a_shell)
{
	static const char *const names[] = { "-oProxyCommand=x",
					     "-v",
					     "me@-v",
					     "-l@a",
					     "$(x)",
					     "`x`",
					     "a|b",
					     "a&",
					     "a'b",
					     "a>b",
					     "a*",
					     "~",
					     "a\\b",
					     "a@b@c",
					     "a\033" };

	for_each_item(name, names, ARRAY_SIZE(names))
		assert_contains(PLAN(.via = "ssh", .hosts = *name), "is not a host name");
}

TEST(test_host_files_are_read_as_each_tool_writes_them)
{
	static const char *const files[] = {
		"a1\na2",
		"\xef\xbb\xbf# ours\r\n\r\n  a1  # first\r\na2\r\n",
		"a1\xc2\xa0slots=8 # f\xfcr uns\n\xef\xbb\xbf\ta2\xc2\xa0\n",
		"a1 slots=8 max_slots=8\na2 slots = 8\n",
		"a1:8\ra2:8 ifhn=x\r",
		"a1\na1\na2\na2\n",
		"a1 8\na2\t8\n",
		"a1, a2\n",
		"a[1-2]\n",
		"- a1\n- a2\n",
		"[gpu]\na[1:2] ansible_user=x\n[gpu:vars]\nx=y\n",
		"Our cluster\nrack;Host\n7;\"a1\"\n;\n7;a2\n",
		"host,slots\na1,8\na2,8\nTotal,16\n",
		"NODELIST NODES STATE\na[1,2] 2 idle\n",
	};
	static const char utf16[] = "\xff\xfe"
				    "a\0"
				    "1\0"
				    "\n\0"
				    "a\0"
				    "2";

	for_each_item(file, files, ARRAY_SIZE(files))
		assert_string_equal(hosts_in(*file), "a1 a2");
	assert_contains(hosts_in_bytes(utf16, sizeof(utf16)), "is not UTF-8");
	assert_string_equal(hosts_in("10.0.0.1 a1 a1.example\n"), "10.0.0.1");
	assert_contains(hosts_in("a1\n\na$2\n"), "line 3: 'a$2' is not a host name");
	assert_contains(hosts_in("# none\n"), "names no host");
	assert_contains(hosts_in_bytes("a\0b", 3), "is not UTF-8");
}

TEST(test_the_output_of_schedulers_is_read_as_a_host_file)
{
	static const char *const files[] = {
		"a1 slots=8, a2 slots=8\n",
		"a1 8 a2 8\n",
		"a1 a1 a2 a2\n",
		"a1:8,a2:8\n",
		"a1 8 all.q@a1.example UNDEFINED\na2 8 all.q@a2 0,0:0,1\n",
		"node/a1\nnode/a2\n",
		"pod/a1\npod/a2\n",
		"NAME STATUS OS-IMAGE\na1 Ready Ubuntu 22.04\na2 Ready,SchedulingDisabled Talos\n",
		"NAME READY RESTARTS AGE\na1 1/1 0 5m\na2 1/1 2 (3m ago) 5m\n",
		"HOST_NAME STATUS JL/U MAX\na1 ok - 8\na2 closed - 8\n",
		"PARTITION NODES NODELIST\ngpu* 2 a1,a2\n",
		"PARTITION NODES NODELIST\ngpu* 3 a1,a2,a1\n",
		"Sat Jan 02 10:00:00 2027\nNODELIST REASON\na1 none\na2 Not responding\n",
		"JOBID NAME NODELIST(REASON)\n7 train a[1-2]\n8 next (Nodes are DOWN, DRAINED)\n",
		"rack,host,note\n7,\"a1,a2\",a; b\n",
		"rack\thost\tnote\n7\ta1\n7\ta2\tnew fan\n",
		"host\na1, a2\n",
	};

	for_each_item(file, files, ARRAY_SIZE(files))
		assert_string_equal(hosts_in(*file), "a1 a2");
	assert_string_equal(hosts_in("a[1-2],login\n"), "a1 a2 login");
	assert_string_equal(hosts_in("master slots=8\nnode slots=8\n"), "master node");
	assert_string_equal(hosts_in("10.0.0.1 10.0.0.12\n"), "10.0.0.1 10.0.0.12");
	assert_string_equal(
		hosts_in("127.0.0.1\tlocalhost\n::1 localhost ip6-localhost\n"
			 "ff02::1\tip6-allnodes\n10.0.0.1 a1\nfd00::2\ta2 a2.example\n"),
		"10.0.0.1 fd00::2");
}

TEST(test_a_host_file_with_a_word_of_unknown_meaning_is_refused)
{
	static const char *const cases[][2] = {
		{ "a1 Ready worker 12d\n", "line 1: 'Ready' may be another host" },
		{ "a1 1 batch idle\n", "'batch' may be another host" },
		{ "a1,idle\na2,idle\n", "'idle' may be another host" },
		{ "a1,8,idle\n", "'idle' may be another host" },
		{ "a1 slots=8 spare\n", "'spare' may be another host" },
		{ "a1 a1-ib\n", "'a1-ib' may be another host" },
		{ "a1 10.0.0.1\n", "'10.0.0.1' may be another host" },
		{ "10.0.0.1,a2\n", "'a2' may be another host" },
		{ "a1 2 3\n", "'3' is not a host name" },
		{ "rank 0=a1 slot=0\n", "'0=a1' is not a host name" },
		{ "127.0.1.1 a1\n10.0.0.2 a2\n", "any host has for itself" },
		{ "master\nnode\nnode2\n", "line 2: 'node' may be a host or a heading" },
		{ "Host a1\n  User me\nHost a2\n", "line 3: 'Host' may be a host or another" },
		{ "NAME RESTARTS NODE\nw-0 0 a1\n", "'NODE' lists nodes, while NAME lists pods" },
		{ "REASON USER NODELIST\nNot responding root a1\n", "more values than headings" },
		{ "rack host note\na1 spare\n", "fewer values than headings" },
		{ "rack\thost\tnote\n\ta1\tspare\n", "fewer values than headings" },
		{ "host,slots\na1,a2,8\n", "more values than headings" },
		{ "host slots\na1, a2 8\n", "goes on in the next column" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_contains(hosts_in(cases[i][0]), cases[i][1]);
}

TEST(test_a_rank_is_read_from_a_line_as_jobs_log_it)
{
	static const char *const lines[] = {
		"2026-12-31 10:00:00,123 INFO rank=2 host=b pid=30",
		"10:00:00 | INFO | rank=2 host=b pid=30",
		"[10:00:00] (rank=2, host='b', pid=30)",
		"INFO:root:Rank: 2/8, local rank: 0, hostname: b, PID: 30.",
		"global_rank=2 rank=0 node=1 host=b pid=30",
		"{\"rank\": 2, \"host\": \"b\", \"pid\": 30}",
		"2: b 30",
		" 2: b:30",
		"2: 2 b 30",
		"2\tb 30",
	};

	for_each_item(line, lines, ARRAY_SIZE(lines))
		assert_string_equal(ranks_in(*line), "3: 2=b/30");
	assert_string_equal(ranks_in("0 node:10\n"), "1: 0=node/10");
	assert_string_equal(ranks_in("0 localhost 10\n1 127.0.0.1 11\n"), "2: 0=/10 1=/11");
	assert_string_equal(ranks_in("0 localhost 10\n1 b 11\n"), "2: 0=localhost/10 1=b/11");
	assert_contains(ranks_in("rank=0 pid=10 rank=1 pid=11\n"), "has two values");
	assert_contains(ranks_in("local rank: 0 pid: 10\n"), "there is no rank");
	assert_contains(ranks_in("1: 2 b 30\n"), "found 4");
	assert_contains(ranks_in("rank,pid,host\n0,10\n"), "there is no host");
}

TEST(test_rank_maps_are_read_by_position_heading_or_key)
{
	static const char *const files[] = {
		"2 b 30\n0 a 10\n",
		"0,a,10,\r\n2,b,30,\r\n0,a,10,\r\n",
		"0 a:10 # first\n2 b:30\n",
		"Job 7\nPID;local_rank;Node;Rank\n10.0;0;a;0\n\"30\";0;b;2\n",
		"| rank | host | pid |\n|---|---|---|\n| 0 | a | 10 |\n| 2 | b | 30 |\n",
		"INFO pid=10 rank=0 host=a\nINFO local_rank=0 rank=2 pid=30 host=b\n",
	};

	for_each_item(file, files, ARRAY_SIZE(files))
		assert_string_equal(ranks_in(*file), "3: 0=a/10 2=b/30");
	assert_string_equal(ranks_in("0 10\n1 11\n"), "2: 0=/10 1=/11");
}

TEST(test_a_doubtful_rank_map_is_refused_with_its_line)
{
	assert_contains(ranks_in("0 a 10\n0 a 11\n"),
			"line 2: rank 0 is already process 10, on line 1");
	assert_contains(ranks_in("0 a 10\n1 a 10\n"), "line 2: process 10 is already rank 0");
	assert_contains(ranks_in("4242 0\n"), "'0' is not a PID");
	assert_contains(ranks_in("a 0 10\n"), "'a' is not a rank");
	assert_contains(ranks_in("0 a 10\n1 11\n"), "has a host");
	assert_contains(ranks_in("0,14,603\n"), "'14' is not a host name");
	assert_contains(ranks_in("rank,pid\n0,14,603\n"), "more values than headings");
	assert_contains(ranks_in("rank,host,pid\n0,a\n"), "there is no PID");
	assert_contains(ranks_in("#REF!,a,10\n"), "'#REF!' is not a rank");
	assert_contains(ranks_in("0,,10\n"), "there is no host");
	assert_contains(ranks_in("rank pid\n"), "names no rank");
}

TEST(test_ssh_gets_the_host_after_its_options_and_the_path_as_one_word)
{
	assert_contains(PLAN(.via = "ssh", .hosts = "me@a[1-3]", .remote_path = "/it's $here"),
			" -- me@a1 exec '/it'\\''s $here' agent --stdio --name a1");
	assert_int_equal(launch_count, 3);
	assert_string_equal(launches[2].hosts[0], "a3");
	assert_contains(PLAN(.via = "ssh", .hosts = "a[1-3000]"), "at most 2048 hosts");
}

TEST(test_slurm_covers_every_node_of_the_job_in_a_few_steps)
{
	struct via_options options = { .via = "slurm", .job = "80_4.2" };
	uint32_t nodes = 0;

	set_squeue("case $* in *--jobs=80_4) row 85 80_4 RUNNING 'n[001-100]'; esac");
	setenv("SLURM_CPUS_PER_TASK", "64", 1);
	assert_contains(first_command(&options), "srun --jobid=85 --overlap "
						 "--nodelist=n001,n002,n003,n004 --nodes=4");
	assert_string_equal(options.job, "85.2");
	assert_false(has_variable(&launches[0], "SLURM_CPUS_PER_TASK="));
	for_each_item(launch, launches, launch_count)
		nodes += launch->host_count;
	assert_int_equal(nodes, 100);
	assert_int_equal(launch_count, 25);
}

TEST(test_slurm_takes_an_arrays_number_for_its_last_task)
{
	struct via_options options = { .via = "slurm", .job = "2" };

	set_squeue("row 3 2_0 RUNNING a; row 2 2_1 RUNNING b");
	assert_contains(first_command(&options), "--jobid=2 --overlap --nodelist=b ");
	assert_string_equal(options.allocation.id, "2_1");
	set_squeue("row 3 2_0 RUNNING a; row 4 2_1 RUNNING b; row 2 2_2 PENDING");
	assert_contains(PLAN(.via = "slurm", .job = "2"), "2 Slurm jobs fit: 2_0, 2_1");
}

TEST(test_slurm_gives_each_node_one_agent_in_its_component_with_any_gpus)
{
	set_squeue("row 7 7+0 RUNNING a 'N/A;gres/gpumem:9;gres/gpu:0;'; "
		   "row 8 7+1 RUNNING a,b 'N/A;N/A;N/A;cpu=2,gres/gpu=1;'");
	assert_contains(PLAN(.via = "slurm", .job = "7+1"), "--het-group=0 --nodelist=a ");
	assert_int_equal(launch_count, 2);
	assert_contains(joined((const char *const *)launches[1].argv, UINT32_MAX),
			"--jobid=7 --overlap --het-group=1 --nodelist=b ");
	assert_false(has_variable(&launches[0], "SLURM_GPUS_PER_SOCKET="));
	assert_true(has_variable(&launches[1], "SLURM_GPUS_PER_SOCKET="));
}

TEST(test_slurm_leaves_a_name_that_it_does_not_know_to_the_agents)
{
	struct via_options options = { .via = "slurm", .job = "pretrain" };

	set_squeue("case $* in *--name=*) ;; *) row 5 5 RUNNING a; esac");
	assert_contains(first_command(&options), "--jobid=5 ");
	assert_string_equal(options.job, "pretrain");
}

TEST(test_slurm_says_why_there_is_no_one_job)
{
	set_squeue("row 1 1 RUNNING a; row 2 2 RUNNING b");
	assert_contains(PLAN(.via = "slurm"), "2 Slurm jobs fit: 1, 2");
	set_squeue("");
	assert_contains(PLAN(.via = "slurm:--help"), "Slurm has no job --help");
	assert_contains(PLAN(.via = "slurm", .job = "llm"), "no Slurm job named llm");
	set_squeue("row 1 1 PENDING");
	assert_contains(PLAN(.via = "slurm", .job = "1"), "is PENDING");
	set_squeue("echo 'Invalid job id specified' >&2; exit 1");
	assert_contains(PLAN(.via = "slurm", .job = "1"), "squeue failed: Invalid job id");
	set_squeue("exec /bin/sleep 600");
	assert_contains(PLAN(.via = "slurm", .timeout_ns = 20 * NS_PER_MS),
			"did not answer in time");
}

TEST(test_flags_that_do_not_go_together_are_refused)
{
	assert_contains(PLAN(.via = "ssh"), "needs --hosts");
	assert_contains(PLAN(.via = "kubectl"), "needs a job");
	assert_contains(PLAN(.via = "rsh"), "expected slurm");
	assert_contains(PLAN(.via = "slurm", .container = "a"), "need --via kubectl");
	assert_contains(PLAN(.via = "kubectl", .job = "a,b!=c"),
			"not the name of a Kubernetes job");
	assert_contains(PLAN(.via = "kubectl", .job = "a"), "cannot run kubectl");
	assert_int_equal(via_check(&(struct via_options){ .hosts = "a" }, &err), -EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_ranges_expand_as_in_slurm_ansible_and_the_shell),
		cmocka_unit_test(test_a_bad_list_is_refused_with_the_cause),
		cmocka_unit_test(test_no_name_can_be_an_option_or_mean_something_to_a_shell),
		cmocka_unit_test(test_host_files_are_read_as_each_tool_writes_them),
		cmocka_unit_test(test_the_output_of_schedulers_is_read_as_a_host_file),
		cmocka_unit_test(test_a_host_file_with_a_word_of_unknown_meaning_is_refused),
		cmocka_unit_test(test_a_rank_is_read_from_a_line_as_jobs_log_it),
		cmocka_unit_test(test_rank_maps_are_read_by_position_heading_or_key),
		cmocka_unit_test(test_a_doubtful_rank_map_is_refused_with_its_line),
		cmocka_unit_test(test_ssh_gets_the_host_after_its_options_and_the_path_as_one_word),
		cmocka_unit_test(test_slurm_covers_every_node_of_the_job_in_a_few_steps),
		cmocka_unit_test(test_slurm_takes_an_arrays_number_for_its_last_task),
		cmocka_unit_test(
			test_slurm_gives_each_node_one_agent_in_its_component_with_any_gpus),
		cmocka_unit_test(test_slurm_leaves_a_name_that_it_does_not_know_to_the_agents),
		cmocka_unit_test(test_slurm_says_why_there_is_no_one_job),
		cmocka_unit_test(test_flags_that_do_not_go_together_are_refused),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
