/* SPDX-License-Identifier: MIT */
/*
 * Where the arguments of a USDT probe are. libbpf can work this out, but only by parsing the job's
 * file itself, with our privileges.
 */
#pragma once

#include "bpf/gpu.h"

/** Parse @text, such as "8@%rdi -4@16(%rsp)". A form that it does not know is USDT_UNKNOWN. */
void usdt_parse(const char *text, struct usdt_argument ret[USDT_ARGUMENTS_MAX]);
