/* SPDX-License-Identifier: MIT */
/* `hangdx run`. It becomes the command, so signals and the exit status need no passing on. */
#pragma once

int run_command(int argc, char **argv);
