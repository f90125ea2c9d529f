/* SPDX-License-Identifier: MIT */
/* What all that load BPF programs share. */
#pragma once

#include "base/error.h"

/** Call this before opening a skeleton. libbpf then keeps quiet, unless HANGDX_BPF_LOG is set. */
void bpf_load_prepare(void);

/** Say in @err why loading the BPF @what has failed with @code. Return: @code. */
int bpf_load_explain(struct error *err, int code, const char *what);
