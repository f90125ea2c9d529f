/* SPDX-License-Identifier: MIT */
/* One finding of `doctor` about a host. */
#pragma once

#include "protocol/codec.h"

#define CHECKS_MAX 64

enum check_status {
	CHECK_FAILED = 0,
	CHECK_LIMITED = 1, /* hangdx works, and sees less */
	CHECK_OK = 2,
};

struct check {
	const char *name;   /* "BPF", "Yama" */
	const char *detail; /* what was found */
	const char *remedy; /* or "" */
	uint8_t status;	    /* enum check_status */
};

extern const struct codec_type check_codec;
