/* SPDX-License-Identifier: MIT */
/* `hangdx coordinator`: the service that answers commands for a whole cluster. */
#pragma once

int coordinator_command(int argc, char **argv);
