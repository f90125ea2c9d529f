// SPDX-License-Identifier: MIT
#include "base/cleanup.h"
#include "coordinator/cli/command.h"
#include "coordinator/cli/show.h"

static const struct command commands[] = {
	{ "show", "Report on a saved capture, or on Flight Recorder dumps", show_command },
};

int main(int argc, char **argv)
{
	return command_main(commands, ARRAY_SIZE(commands), argc, argv);
}
