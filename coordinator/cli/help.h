/* SPDX-License-Identifier: MIT */
/* `hangdx help`: a command's help, or a document made from the tables of commands and flags. */
#pragma once

int help_command(int argc, char **argv);
