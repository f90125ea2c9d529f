// SPDX-License-Identifier: MIT
#include "base/cleanup.h"
#include "coordinator/cli/command.h"
#include "coordinator/cli/coordinator.h"
#include "coordinator/cli/gpu.h"
#include "coordinator/cli/help.h"
#include "coordinator/cli/history.h"
#include "coordinator/cli/keygen.h"
#include "coordinator/cli/listings.h"
#include "coordinator/cli/run.h"
#include "coordinator/cli/show.h"
#include "coordinator/cli/snapshot.h"
#include "coordinator/cli/watch.h"
#include "coordinator/web/web_command.h"
#include "node/agent/agent_command.h"

static const struct command commands[] = {
	{ "snapshot", "Say whether a job is hung, and which rank it waits for", snapshot_command },
	{ "dump", "Print the stack of every thread of a process", dump_command },
	{ "show", "Report on a capture, an incident, Flight Recorder dumps or a log",
	  show_command },
	{ "watch", "Follow a job, and report when it hangs", watch_command },
	{ "run", "Start a job so that hangdx can see more of it", run_command },
	{ "history", "List stored samples and incidents", history_command },
	{ "diff", "Say which ranks moved between two captures", diff_command },
	{ "gpu", "Trace CUDA calls and kernel times for a while", gpu_command },
	{ "jobs", "List the running jobs", jobs_command },
	{ "nodes", "List the hosts, and say whose agents answer", nodes_command },
	{ "doctor", "Say what works, and how to fix what does not", doctor_command },
	{ "web", "Serve a web page, a JSON API and metrics", web_command },
	{ "agent", "Run the service that reads this host's jobs for a coordinator", agent_command },
	{ "coordinator", "Run the service for a whole cluster", coordinator_command },
	{ "keygen", "Make a key for an agent, a user, a team or an operator", keygen_command },
	{ "help", "Explain a command; print the manual page or shell completions", help_command },
};

int main(int argc, char **argv)
{
	return command_main(commands, ARRAY_SIZE(commands), argc, argv);
}
