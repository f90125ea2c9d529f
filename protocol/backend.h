/* SPDX-License-Identifier: MIT */
/* How stacks are to be read: the value of --backend. */
#pragma once

enum backend {
	BACKEND_AUTO = 0, /* BPF where it works; else proc, with a gap that says why */
	BACKEND_BPF = 1,
	BACKEND_PROC = 2,
};
