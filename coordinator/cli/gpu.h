/* SPDX-License-Identifier: MIT */
/* `hangdx gpu`. */
#pragma once

int gpu_command(int argc, char **argv);
