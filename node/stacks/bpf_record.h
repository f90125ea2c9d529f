/* SPDX-License-Identifier: MIT */
/*
 * The host's half of a walk that any program which includes bpf/unwind.h has begun.
 *
 * Rules are made on demand, each from one row of .eh_frame. Where BPF has none, it hands over the
 * registers and a copy of the stack. The host finishes the walk and stores the rules that it used,
 * so the next walk of that stack ends in BPF.
 */
#pragma once

#include "bpf/record.h"
#include "node/stacks/trace.h"

/**
 * Turn @record into @trace, without kernel frames, and add the rules that it lacked to @rules_fd.
 *
 * Return: true if the trace is right only if the thread has not run since.
 */
bool bpf_record_finish(const struct unwind_record *record, int rules_fd,
		       struct code_regions *regions, bool was_running, struct trace *trace);
