// SPDX-License-Identifier: MIT
#include "coordinator/cli/watch.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/process_end.h"
#include "base/relay.h"
#include "base/text.h"
#include "coordinator/cli/capture_source.h"
#include "coordinator/cli/private_agent.h"
#include "coordinator/cli/run_watch.h"
#include "coordinator/cli/watch_options.h"
#include "coordinator/hub/transport/stdio_agents.h"
#include "coordinator/report/report.h"
#include "coordinator/via/srun.h"
#include "coordinator/watch/cluster_watch.h"

#define TICK_MS 250
#define REPORT_WAIT_MS 1000
#define WIND_DOWN_MAX_NS (30 * NS_PER_S)
#define END_WAIT_MS 2000   /* for a job that may have been sent the same signal as the watch */
#define START_LEAD_MS 3000 /* for a job that has just started, so that its own step goes first */
#define START_POLL_FIRST_MS 1000
#define START_POLL_MAX_MS 15000 /* the time between questions grows no further */
#define START_FAILURES_MAX 40	/* questions in a row that the scheduler fails to answer */

struct watching {
	struct options options;
	struct watch_options watch;
	struct watch_order order;
	struct watched_log logs[WATCH_LOGS_MAX];
	struct via_options via;
	const char *folder;
	struct terminal_style style; /* of standard output, before it is relayed */
	uint32_t life_pid;	     /* the watch lasts as long as this process; or 0 */
	bool ends_at_first;
	bool follows_srun; /* @life_pid is srun, and the job is its step */

	uv_loop_t loop;
	struct private_agent agent;
	struct hub *hub;
	struct agent_launch *launches; /* of --via */
	uint32_t launch_count;
	struct stdio_agents *agents;
	struct cluster_watch *cluster_watch;
	int pid_fd;
	int64_t busy_ns; /* when there last was a job to watch, or the launcher lived */
	bool has_raised;
	bool has_told_of_no_job;

	int64_t began_ns;
	uint32_t lost_count;	 /* of the hosts, at the last tick */
	const struct node *lost; /* one of them */
	bool has_lost_all;	 /* for good */
};

static void on_raised(void *context, const struct history_entry *incident,
		      const struct capture *capture, const struct verdict *verdict)
{
	struct watching *watching = context;
	const struct report_options options = { .format = watching->options.format,
						.has_job_text = true,
						.style = watching->style };
	struct rendering report;
	struct error err = { 0 };

	watching->has_raised = true;
	if (report_render(capture, verdict, &options, &err, &report))
		log_line("%s", err.message);
	else if (!relay_write(STDOUT_FILENO, report.bytes, report.size, REPORT_WAIT_MS))
		log_line("the report is cut short: standard output is blocked");
	free(report.bytes);
	if (incident->id && watching->folder)
		log_line("all stacks: hangdx show --tree --state-dir %s %" PRIu64, watching->folder,
			 incident->id);
}

static void note_losses(struct watching *watching)
{
	bool is_late = clock_monotonic_ns() - watching->began_ns > watching->options.timeout_ns;
	uint32_t count = 0, lost_count = 0, unlinked_count = 0;

	for_each_node(node, &hub_get_state(watching->hub)->host_table)
	{
		count++;
		if (node->state == NODE_UP || (node->state == NODE_EXPECTED && !is_late))
			continue;
		lost_count++;
		unlinked_count += node->state == NODE_LOST && !node->connection;
		if (lost_count == 1 || node->heard_ns > watching->lost->heard_ns)
			watching->lost = node;
	}
	watching->has_lost_all = watching->via.via ? count && unlinked_count == count
						   : !private_agent_keep_alive(&watching->agent);
	if (lost_count > watching->lost_count && !watching->has_lost_all)
		log_line("%u of %u hosts are not watched; on %s, %s", lost_count, count,
			 watching->lost->name, watching->lost->trouble);
	watching->lost_count = lost_count;
}

static void note_no_job(struct watching *watching)
{
	if (watching->has_told_of_no_job ||
	    (!watching->life_pid && !watching->via.allocation.outlasts_ranks) ||
	    cluster_watch_jobs_ever(watching->cluster_watch) ||
	    cluster_watch_has_unwatched(watching->cluster_watch) ||
	    clock_monotonic_ns() - watching->began_ns < watching->options.timeout_ns)
		return;
	watching->has_told_of_no_job = true;
	if (watching->life_pid)
		log_line("no job has been found yet, so nothing is watched; the search goes on "
			 "while "
			 "process %u runs",
			 watching->life_pid);
	else
		log_line("no rank has been found yet, so nothing is watched; the search goes on "
			 "while job %s runs",
			 watching->via.allocation.id);
}

static bool is_over(struct watching *watching)
{
	const struct cluster_watch *cluster_watch = watching->cluster_watch;
	int64_t now_ns = clock_monotonic_ns(), idle_ns = now_ns - watching->busy_ns;
	bool has_pid = watching->pid_fd >= 0;

	if (cluster_watch_is_notifying(cluster_watch))
		return false;
	if (watching->has_lost_all || (watching->has_raised && watching->ends_at_first))
		return true;
	if (has_pid ? !process_ends_within(watching->pid_fd, 0)
		    : cluster_watch_job_count(cluster_watch) > 0) {
		watching->busy_ns = now_ns;
		return false;
	}
	/* A batch script may take long to start its ranks, and may start others after them. */
	if (!has_pid && watching->via.allocation.outlasts_ranks)
		return false;
	/* A job by its name may be between two attempts of an elastic launcher. */
	return has_pid ? !cluster_watch_job_count(cluster_watch) || idle_ns > WIND_DOWN_MAX_NS
		       : idle_ns > watching->options.timeout_ns;
}

static void on_tick(uv_timer_t *timer)
{
	note_losses(timer->data);
	note_no_job(timer->data);
	if (is_over(timer->data))
		uv_stop(timer->loop);
}

static int plan_agents(struct watching *watching, struct arena *arena, struct error *err)
{
	struct via_options *via = &watching->via;
	int result = 0;

	via->job = watching->options.job;
	via->timeout_ns = watching->options.timeout_ns;
	if (watching->follows_srun)
		result = srun_find_step(watching->life_pid, via->timeout_ns, arena, err, &via->job);
	result = result ?: via_plan(via, arena, err, &watching->launches, &watching->launch_count);
	watching->order.selector.kind = SELECT_JOB;
	watching->order.selector.job = via->job;
	return result;
}

/* Return: 0 with the agents planned, -ECANCELED if the job will never start, or another errno. */
static int wait_for_start(struct watching *watching, struct arena *arena, struct error *err)
{
	int result = plan_agents(watching, arena, err), failures = 0;

	if (result != -EINPROGRESS)
		return result;
	log_line("%s; waiting for it to start", err->message);
	for (int wait_ms = START_POLL_FIRST_MS; result && failures < START_FAILURES_MAX;
	     wait_ms = MIN(wait_ms + wait_ms / 2, START_POLL_MAX_MS)) {
		if (process_ends_within(watching->pid_fd, wait_ms))
			return error_say(err, -ECANCELED, "process %u has ended",
					 watching->life_pid);
		arena_deinit(arena);
		*arena = ARENA_INIT(ANSWER_BYTES_MAX);
		*err = (struct error){ 0 };
		result = plan_agents(watching, arena, err);
		if (result == -ENOENT)
			return -ECANCELED;
		failures = result == -EINPROGRESS ? 0 : failures + 1;
	}
	if (!result && !watching->follows_srun)
		process_ends_within(watching->pid_fd, START_LEAD_MS);
	return result;
}

static int start_agents(struct watching *watching, struct error *err)
{
	if (!watching->via.via)
		return private_agent_join(&watching->agent, watching->hub, err);
	return stdio_agents_create(watching->hub, watching->launches, watching->launch_count, err,
				   &watching->agents);
}

static int explain_no_job(const struct watching *watching, struct error *err)
{
	if (cluster_watch_has_unwatched(watching->cluster_watch))
		return 0;
	if (watching->life_pid) {
		log_line("nothing was watched: process %u ended with no rank in sight",
			 watching->life_pid);
		return 0;
	}
	error_say(err, -ENOENT, "no job %s has come into sight", watching->order.selector.job);
	error_remedy(err, "`hangdx jobs` lists the jobs; --timeout sets the wait");
	via_explain(&watching->via, err);
	return -ENOENT;
}

/* A scheduler ends the agents with their job, and then knows it no longer as running. */
static bool has_stopped_running(const struct watching *watching)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(ANSWER_BYTES_MAX);
	struct via_options via = watching->via;
	struct error err = { 0 };
	struct agent_launch *launches;
	uint32_t count;
	int result = via.via ? via_plan(&via, &arena, &err, &launches, &count) : 0;

	return result == -ENOENT || result == -EINPROGRESS;
}

static bool has_job_ended(const struct watching *watching, int wait_ms)
{
	return !cluster_watch_job_count(watching->cluster_watch) ||
	       (watching->pid_fd >= 0 && process_ends_within(watching->pid_fd, wait_ms)) ||
	       has_stopped_running(watching);
}

static int explain_loss(const struct watching *watching, struct error *err)
{
	if (!watching->via.via)
		return error_say(err, -ECHILD,
				 "nothing can be watched, since the agent keeps ending");
	return error_say(err, -EHOSTUNREACH, "no host can be watched; on %s, %s",
			 watching->lost->name, watching->lost->trouble);
}

static int keep_watch(struct watching *watching, struct error *err)
{
	uv_timer_t *timer = loop_timer_create(&watching->loop, watching);
	int result = 0;

	if (!timer || hub_create(&watching->loop, false, &watching->hub))
		result = error_set(err, -ENOMEM, "cannot start the hub");
	result = result ?: start_agents(watching, err)
		 ?: cluster_watch_create(watching->hub, watching->folder, &watching->watch.settings,
				  &watching->order, err, &watching->cluster_watch);
	if (!result) {
		watching->began_ns = watching->busy_ns = clock_monotonic_ns();
		uv_timer_start(timer, on_tick, TICK_MS, TICK_MS);

		int signal_number = loop_run_until_signal(&watching->loop);
		bool has_watched = cluster_watch_jobs_ever(watching->cluster_watch);
		bool is_cut_off = signal_number ? watching->has_raised : watching->has_lost_all;

		if (is_cut_off && has_watched && has_job_ended(watching, END_WAIT_MS))
			cluster_watch_note_end(watching->cluster_watch);
		else if (!signal_number && watching->has_lost_all && has_stopped_running(watching))
			log_line("nothing was watched: the job ended with no rank in sight");
		else if (!signal_number && watching->has_lost_all)
			result = explain_loss(watching, err);
		else if (!signal_number && !has_watched)
			result = explain_no_job(watching, err);
		else if (!has_watched && !cluster_watch_has_unwatched(watching->cluster_watch))
			log_line("nothing was watched: no job was found");
	}
	loop_handle_close(timer);
	cluster_watch_close(watching->cluster_watch);
	stdio_agents_close(watching->agents);
	return result;
}

static int run(struct watching *watching, struct error *err)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(ANSWER_BYTES_MAX);
	uint32_t pid = watching->life_pid;
	_cleanup_(closep) int pid_fd = pid ? process_end_open(pid) : -1;

	if (pid && pid_fd < 0)
		return error_set(err, pid_fd, "cannot watch process %u", pid);
	watching->pid_fd = pid_fd;
	watching->style = report_terminal_style();
	loop_ignore_warning_signals();
	if (relay_start(err))
		return err->code;
	if (!watching->folder)
		log_line("there is no home folder and no --state-dir, so nothing is stored");
	if (getenv(RUN_WATCH_KILLED_BY))
		log_line("the watch has been started again, after the signal '%s'",
			 getenv(RUN_WATCH_KILLED_BY));

	int result = watching->via.via ? wait_for_start(watching, &arena, err)
				       : private_agent_fork(&watching->agent, err);

	if (result == -ECANCELED) {
		log_line("nothing was watched: %s", err->message);
		return 0;
	}

	bool has_loop = !result && !(result = loop_init(&watching->loop, err));

	result = result ?: keep_watch(watching, err);
	private_agent_deinit(&watching->agent);
	hub_close(watching->hub);
	if (has_loop)
		loop_deinit(&watching->loop);
	return result;
}

static int check_usage(const char *command, struct watching *watching)
{
	const struct options *options = &watching->options;
	struct via_options *via = &watching->via;
	struct error err = { 0 };

	if (options->pid && option_is_from_variable(via->via, "HANGDX_VIA"))
		via->via = NULL;
	watching->follows_srun = options->pid && srun_has_pid(options->pid);
	if (watching->follows_srun && !via->via)
		via->via = "slurm";
	if (options->job && options->pid)
		return flags_refuse(command, "give only one of --job and --pid");
	if (!options->job && !options->pid && !(via->via && strchr(via->via, ':')))
		return flags_refuse(command, "give --job JOB or --pid PID");
	if (options->pid && via->via && !watching->follows_srun)
		return flags_refuse(command, "--via needs --job, since --pid is of this host");
	if (report_check_format(options->format, &err) || via_check(via, &err))
		return flags_refuse(command, "%s", err.message);
	return 0;
}

int watch_command(int argc, char **argv)
{
	_cleanup_(freep) char *usual_folder = capture_source_default_folder();
	struct watching watching = { .options = OPTIONS_INIT,
				     .watch = WATCH_OPTIONS_INIT,
				     .order.logs = watching.logs,
				     .folder = usual_folder,
				     .agent = PRIVATE_AGENT_INIT };
	struct watch_settings *settings = &watching.watch.settings;
	struct options *options = &watching.options;
	struct error err = { 0 };
	const struct flag flags[] = {
		FLAG_HEADING("Common flags"),
		{ "job", 0, "JOB", "The job, as for `hangdx snapshot`", flag_text, &options->job,
		  NULL },
		OPTION_PID(*options, "Watch the jobs below this process, until it ends"),
		{ "once", 0, NULL, "Exit after the first hang", flag_switch,
		  &watching.ends_at_first, NULL },
		OPTION_FORMAT(*options, "Format of the reports: " REPORT_FORMATS_HELP),
		OPTION_JSON(*options),
		OPTION_VIA(watching.via),
		OPTIONS_WATCH(watching.watch),
		{ "state-dir", 0, "DIR", "Keep the history here (default: ~/.local/state/hangdx)",
		  flag_text, &watching.folder, "HANGDX_STATE_DIR" },
		FLAG_HEADING("Watching"),
		{ "while", 0, "PID", "With --job: stop watching when this process ends", flag_pid,
		  &watching.life_pid, NULL },
		OPTIONS_WATCH_ORDER(watching.order),
		OPTION_BACKEND(*options),
		OPTION_TIMEOUT(*options),
		OPTIONS_VIA_DETAILS(watching.via),
	};

	flags_parse(
		&(struct usage){ .summary = "Follow a job until it ends, and report when it "
					    "hangs. The exit code is 3 if it did.",
				 .examples =
					 "  hangdx watch --job 81234 --via slurm\n"
					 "  hangdx watch --pid 14590 --on-hang 'cat > hang.json'",
				 .flags = flags,
				 .flag_count = ARRAY_SIZE(flags) },
		argc, argv);
	if (check_usage(argv[0], &watching) || watch_options_settle(argv[0], &watching.watch))
		return EXIT_CODE_USAGE;
	watching.life_pid = watching.life_pid ?: options->pid;
	settings->timeout_ns = options->timeout_ns;
	watching.order.omits_job_text = settings->omits_job_text;
	settings->backend = watching.order.backend = options->backend;
	settings->raised = on_raised;
	settings->context = &watching;
	watching.order.selector =
		(struct selector){ .kind = options->pid ? SELECT_LAUNCHER : SELECT_JOB,
				   .job = options->job,
				   .pid = options->pid,
				   .namespaces = via_namespace_limit(&watching.via) };

	int code = run(&watching, &err) ? error_print(&err) : EXIT_CODE_OK;

	return watching.has_raised ? EXIT_CODE_HUNG : code;
}
