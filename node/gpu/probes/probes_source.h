/* SPDX-License-Identifier: MIT */
/*
 * What probes have seen of a process's GPU calls, if the request asks for that, or if a watch
 * has left standing probes in it.
 *
 * Events have to be read as they come, and probes removed even if nobody asks again. A worker does
 * neither between its tasks, so it forks a child for each user and request, which runs a tracer.
 *
 * Standing probes see only the start of a call, and walk no stack. Their calls are reported once
 * the process has made none for a second. A capture that overlaps another on the host may lack
 * them.
 */
#pragma once

#include "node/evidence/evidence.h"

extern const struct evidence_source probes_source;
