/* SPDX-License-Identifier: MIT */
/* The commands that list what runs, which agents answer, and what works. */
#pragma once

int jobs_command(int argc, char **argv);
int nodes_command(int argc, char **argv);
int doctor_command(int argc, char **argv);
