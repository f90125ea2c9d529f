/* SPDX-License-Identifier: MIT */
/* `hangdx watch`: the coordinator's watch over one job, in the foreground and with no services. */
#pragma once

int watch_command(int argc, char **argv);
