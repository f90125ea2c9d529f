/* SPDX-License-Identifier: MIT */
/* `hangdx keygen`: make a key, and let its holder in to a coordinator. */
#pragma once

int keygen_command(int argc, char **argv);
