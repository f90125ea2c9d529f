/* SPDX-License-Identifier: MIT */
/* The commands that take a capture. */
#pragma once

int snapshot_command(int argc, char **argv);
int dump_command(int argc, char **argv);
