// SPDX-License-Identifier: MIT
#include "base/cleanup.h"
#include "coordinator/cli/command.h"

static const struct command commands[] = {};

int main(int argc, char **argv)
{
	return command_main(commands, ARRAY_SIZE(commands), argc, argv);
}
