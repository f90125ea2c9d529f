/* SPDX-License-Identifier: MIT */
/* The commands that set a coordinator up and run it. */
#pragma once

int coordinator_command(int argc, char **argv);
int keygen_command(int argc, char **argv);
