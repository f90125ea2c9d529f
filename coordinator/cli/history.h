/* SPDX-License-Identifier: MIT */
/* `hangdx history` and `hangdx diff`. */
#pragma once

int history_command(int argc, char **argv);
int diff_command(int argc, char **argv);
