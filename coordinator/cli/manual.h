/* SPDX-License-Identifier: MIT */
/* The documents that describe every command, each printed to standard output in three steps. */
#pragma once

#include "base/flags.h"
#include "coordinator/cli/command.h"

struct manual {
	void (*begin)(const struct command *commands, size_t count);
	/* Called for each command, each time in a new child process. */
	void (*describe)(const struct command *command, const struct usage *usage);
	const char *ending;
};

extern const struct manual manual_page, manual_bash, manual_zsh, manual_fish;
