// SPDX-License-Identifier: MIT
#include "coordinator/cli/private_agent.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/log.h"
#include "coordinator/cli/command.h"

#define AGENT_RESTARTS_MAX 10		 /* in a row; then no other is started */
#define RESTARTS_SPAN_NS (60 * NS_PER_S) /* between two that count as in a row */

static _Noreturn void become_agent(struct private_agent *agent, pid_t parent)
{
	char *argv[] = { "hangdx",	 "agent",  "--private", "--coordinator",
			 agent->address, "--name", agent->name, NULL };

	close(agent->listen_fd);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	_exit(getppid() == parent ? command_call(argv) : EXIT_CODE_FAILED);
}

int private_agent_fork(struct private_agent *agent, struct error *err)
{
	pid_t parent = getpid();

	message_own_host_name(agent->name);
	/* It listens before the fork, so the child's first attempt to connect succeeds. */
	snprintf(agent->address, sizeof(agent->address), "ipc://@hangdx-%d-%" PRIx64, parent,
		 (uint64_t)clock_wall_ns());
	agent->listen_fd = listener_open_ipc(agent->address, err);
	if (agent->listen_fd < 0)
		return agent->listen_fd;
	agent->pid = fork();
	if (!agent->pid)
		become_agent(agent, parent);
	return agent->pid < 0 ? error_set(err, -errno, "cannot start the agent") : 0;
}

static struct rights rights_of(void *context _unused_, const struct credential *credential)
{
	return (struct rights){ .may_serve = !credential->key && credential->uid == geteuid() };
}

int private_agent_join(struct private_agent *agent, struct hub *hub, struct error *err)
{
	static const struct listener_events events = { .rights_of = rights_of };

	if (!host_table_expect(&hub_get_state(hub)->host_table, agent->name))
		return error_set(err, -ENOMEM, "cannot start the agent");
	return listener_create(hub, 1, &events, NULL, err, &agent->listener)
		       ?: listener_listen(agent->listener, agent->address, NULL,
					  take_fd(&agent->listen_fd), err);
}

bool private_agent_keep_alive(struct private_agent *agent)
{
	const struct child_options options = {
		.argv = (char *[]){ "/proc/self/exe", "agent", "--private", "--coordinator",
				    agent->address, "--name", agent->name, NULL },
		.fds = { -1, -1, STDERR_FILENO },
		.closes_other_fds = true,
	};
	int64_t now_ns = clock_monotonic_ns();
	struct child child;
	int status;

	if (agent->pid > 0 && waitpid(agent->pid, &status, WNOHANG | WUNTRACED) <= 0)
		return true;
	if (agent->pid > 0 && WIFSTOPPED(status))
		return !kill(agent->pid, SIGCONT);
	agent->pid = 0;
	if (now_ns - agent->restarted_ns >= RESTARTS_SPAN_NS)
		agent->restarts = 0;
	if (agent->restarts == AGENT_RESTARTS_MAX)
		return false;

	int result = child_start(&options, &child);

	/* A sick host may be short of descriptors, memory or processes for a while. */
	if (result) {
		agent->failing_ns = agent->failing_ns ?: now_ns;
		return now_ns - agent->failing_ns < RESTARTS_SPAN_NS;
	}
	log_line("the agent of this watch has ended; starting another");
	agent->pid = child.pid;
	agent->restarts++;
	agent->restarted_ns = now_ns;
	agent->failing_ns = 0;
	return true;
}

void private_agent_deinit(struct private_agent *agent)
{
	if (agent->pid > 0)
		kill(agent->pid, SIGKILL);
	listener_close(agent->listener);
	closep(&agent->listen_fd);
	if (agent->pid > 0)
		waitpid(agent->pid, NULL, 0);
}
