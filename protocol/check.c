// SPDX-License-Identifier: MIT
#include "protocol/check.h"

/* clang-format off */
const struct codec_type check_codec = CODEC_TYPE(check,
	CODEC_TEXT(1, check, name),
	CODEC_ENUM(2, check, status, CHECK_OK),
	CODEC_TEXT(3, check, detail),
	CODEC_TEXT(4, check, remedy));
/* clang-format on */
