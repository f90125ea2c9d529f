/* SPDX-License-Identifier: MIT */
/* `hangdx show`: the report on a saved capture, or on Flight Recorder dumps. */
#pragma once

int show_command(int argc, char **argv);
