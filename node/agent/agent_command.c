// SPDX-License-Identifier: MIT
#include "node/agent/agent_command.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/random.h>

#include "base/flags.h"
#include "base/log.h"
#include "base/relay.h"
#include "node/agent/agent.h"
#include "node/discover/pods.h"
#include "protocol/dialer.h"
#include "protocol/stdio_framing.h"

#define STDIO_SILENCES_MAX 5 /* two minutes or so: srun can be slow to start all its tasks */

struct agent_process {
	const char *address;
	const char *key_path;
	uint32_t trusted_uid;
	bool allows_ptrace;
	bool on_stdio;
	bool is_private;
	bool is_spawner;
	struct watch_order watch;
	struct watched_log logs[WATCH_LOGS_MAX];
	const char *spool_folder;
	bool avoids_watching;

	uv_loop_t loop;
	struct agent *agent;
	struct dialer *dialer;
	struct stdio_framing *framing;
	uint32_t tag;
	uint32_t silences;
	int trouble; /* the last that was logged */
};

static int send_bytes(void *context, const void *bytes, size_t size)
{
	struct agent_process *service = context;

	return service->framing ? stdio_framing_send(service->framing, service->tag, bytes, size)
				: dialer_send(service->dialer, bytes, size);
}

static void on_silent(void *context)
{
	struct agent_process *service = context;
	struct error err = { 0 };

	if (service->is_private) {
		/* Nobody else can say so if `hangdx watch` itself is stopped. */
		if (service->trouble || !agent_is_watching(service->agent))
			return;
		log_line("process %d does not answer; until it does, nothing is watched",
			 getppid());
		service->trouble = -ETIMEDOUT;
		return;
	}
	if (service->on_stdio) {
		if (++service->silences == STDIO_SILENCES_MAX)
			uv_stop(&service->loop);
		return;
	}
	if (!service->trouble)
		log_line("%s does not answer; dialling again", service->address);
	service->trouble = service->trouble ?: -ETIMEDOUT;
	if (dialer_redial(service->dialer, &err))
		log_line("%s", err.message);
}

static void on_trouble(void *context, const struct error *err)
{
	struct agent_process *service = context;

	if (err->code != service->trouble)
		log_line("%s; %s", err->message, *err->remedy ? err->remedy : "still trying");
	service->trouble = err->code;
}

/* Anyone may have put a socket at an ipc:// path, so a stranger's hub sees only its own user. */
static void on_dialled_message(void *context, uint32_t hub_uid, const void *bytes, size_t size)
{
	struct agent_process *service = context;
	bool trusted = hub_uid == DIALER_NO_UID || hub_uid == 0 || hub_uid == geteuid() ||
		       hub_uid == service->trusted_uid;

	if (service->is_private && service->trouble)
		log_line("process %d answers again", getppid());
	service->trouble = 0;
	agent_receive(service->agent, trusted ? ANY_USER : hub_uid, bytes, size);
}

static void on_line_message(void *context, uint32_t tag _unused_, const void *bytes, size_t size)
{
	struct agent_process *service = context;

	service->silences = 0;
	agent_receive(service->agent, ANY_USER, bytes, size);
}

static void on_lines_ended(void *context)
{
	uv_stop(&((struct agent_process *)context)->loop);
}

static int connect_hub(struct agent_process *service, struct error *err)
{
	static const struct stdio_framing_events on_lines = { on_line_message, on_lines_ended };
	static const struct dialer_events quietly = { on_dialled_message, NULL };
	static const struct dialer_events logging = { on_dialled_message, on_trouble };

	if (!service->on_stdio)
		return dialer_create(&service->loop, service->address, service->key_path,
				     service->is_private ? &quietly : &logging, service, err,
				     &service->dialer);
	/* Copies, since libuv does not close descriptors 0 to 2. */
	if (stdio_framing_create(&service->loop, fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0),
				 fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), service->tag, &on_lines,
				 service, &service->framing)) {
		error_say(err, -EBADF, "--stdio needs pipes as its standard input and output");
		error_remedy(err,
			     "it is what `hangdx snapshot --via` starts; kubectl exec needs -i");
		return -EBADF;
	}
	agent_greet(service->agent);
	return 0;
}

static int serve(struct agent_process *service, const char *name, struct error *err)
{
	_cleanup_(spawner_deinit) struct spawner spawner = { .fd = -1 };
	struct agent_config config = { .name = name,
				       .is_service = !service->on_stdio && !service->is_private,
				       .allows_ptrace = service->allows_ptrace ||
							service->on_stdio || service->is_private,
				       .avoids_probes = service->watch.avoids_probes,
				       .omits_job_text = service->watch.omits_job_text,
				       .send = send_bytes,
				       .silent = on_silent,
				       .context = service };
	struct pool *pool = NULL;

	if (getrandom(&config.instance, sizeof(config.instance), GRND_NONBLOCK) < 0)
		config.instance = clock_wall_ns() ^ getpid();
	service->tag = (uint32_t)config.instance ?: 1;
	loop_raise_descriptor_limit();
	/* Discovery knows us by this name, which a copy that runs from a descriptor lacks. */
	prctl(PR_SET_NAME, "hangdx");

	loop_ignore_warning_signals();
	if (service->is_private)
		prctl(PR_SET_PDEATHSIG, SIGKILL);

	int result = (config.is_service ? relay_start(err) : 0) ?: spawner_init(&spawner, err) ?: loop_init(&service->loop, err);
	if (result)
		return result;
	if (pool_create(&service->loop, &spawner, &pool) ||
	    agent_create(pool, &config, &service->agent))
		result = error_set(err, -ENOMEM, "cannot start the agent");
	if (!result && config.is_service && !service->avoids_watching)
		result = agent_watch(service->agent, &service->watch, ANY_USER,
				     service->spool_folder, err);
	result = result ?: connect_hub(service, err);
	if (!result && loop_run_until_signal(&service->loop) && config.is_service)
		agent_leave(service->agent);
	agent_close(service->agent);
	pool_close(pool);
	stdio_framing_close(service->framing);
	dialer_close(service->dialer);
	loop_deinit(&service->loop);
	return result;
}

static int flag_name(const char *text, struct error *err, void *value)
{
	if (!message_is_host_name(text))
		return error_say(err, -EINVAL,
				 "expected 1 to %d printable characters, with no space",
				 HOST_NAME_BYTES_MAX);
	return flag_text(text, err, value);
}

/* The workers read it. */
static int flag_pod(const char *text, struct error *err, void *value _unused_)
{
	return setenv(POD_VARIABLE, text, true) ? error_set(err, -errno, "cannot keep it") : 0;
}

int agent_command(int argc, char **argv)
{
	struct agent_process service = { .watch.logs = service.logs };
	char own_name[HOST_NAME_BYTES_MAX + 1];
	const char *name = message_own_host_name(own_name);
	struct error err = { 0 };
	const struct flag flags[] = {
		FLAG_HEADING("Common flags"),
		{ "coordinator", 0, "ADDRESS",
		  "The coordinator to connect to: tcp://HOST:PORT or ipc://PATH",
		  socket_flag_address, &service.address, "HANGDX_COORDINATOR" },
		{ "key", 0, "FILE", "The agent's key, which tcp:// needs", flag_text,
		  &service.key_path, "HANGDX_KEY" },
		{ "name", 0, "NAME", "What reports call this host (default: its host name)",
		  flag_name, &name, "HANGDX_NAME" },
		FLAG_HEADING("Watching"),
		{ "no-watch", 0, NULL,
		  "Only answer requests, and do not look for stalls or timeouts", flag_switch,
		  &service.avoids_watching, "HANGDX_NO_WATCH" },
		{ "watch-job", 0, "JOB", "Watch this job alone (default: every job)", flag_text,
		  &service.watch.selector.job, "HANGDX_WATCH_JOB" },
		OPTIONS_WATCH_ORDER(service.watch),
		{ "spool-dir", 0, "DIR",
		  "Where captures wait for the coordinator, so that they outlast the agent "
		  "(default: in memory)",
		  flag_text, &service.spool_folder, "HANGDX_SPOOL_DIR" },
		FLAG_HEADING("What it allows"),
		{ "trust-user", 0, "USER",
		  "Show every job to a coordinator that runs as USER behind an ipc:// address",
		  flag_user, &service.trusted_uid, NULL },
		{ "allow-ptrace", 0, NULL,
		  "Let `hangdx snapshot --ptrace` pause threads on this host", flag_switch,
		  &service.allows_ptrace, NULL },
		{ "no-job-text", 0, NULL, "Never read a job's exception messages, logs or source",
		  flag_switch, &service.watch.omits_job_text, "HANGDX_NO_JOB_TEXT" },
		FLAG_HEADING("Without a coordinator"),
		{ "stdio", 0, NULL,
		  "Take requests on standard input until it closes. --via uses this", flag_switch,
		  &service.on_stdio, NULL },
		{ "pod", 0, "POD", NULL, flag_pod, NULL, NULL },
		{ "spawner", 0, NULL, NULL, flag_switch, &service.is_spawner, NULL },
		{ "private", 0, NULL, NULL, flag_switch, &service.is_private, NULL },
	};

	flags_parse(&(struct usage){ .summary = "Serve this host's jobs to a coordinator, in the "
						"foreground. Run it as root to see every job.",
				     .examples = "  hangdx agent --coordinator tcp://head:7400 "
						 "--key /etc/hangdx/agent.key",
				     .flags = flags,
				     .flag_count = ARRAY_SIZE(flags) },
		    argc, argv);
	if (service.is_spawner)
		spawner_serve_inherited();
	if (!service.address && !service.on_stdio)
		return flags_refuse(argv[0], "give --coordinator ADDRESS");

	/* One srun starts many agents, and knows them by the names that Slurm has for their hosts.
	 */
	const char *node_name = getenv("SLURMD_NODENAME");
	if (service.on_stdio && name == own_name && node_name && message_is_host_name(node_name))
		name = node_name;
	return serve(&service, name, &err) ? error_print(&err) : EXIT_CODE_OK;
}
