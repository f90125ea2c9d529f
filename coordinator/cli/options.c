// SPDX-License-Identifier: MIT
#include "coordinator/cli/options.h"

#include "base/text.h"

int option_json(const char *text _unused_, struct error *err _unused_, void *value)
{
	*(const char **)value = "json";
	return 0;
}

int option_backend(const char *text, struct error *err, void *value)
{
	static const char *const names[] = {
		[BACKEND_AUTO] = "auto",
		[BACKEND_BPF] = "bpf",
		[BACKEND_PROC] = "proc",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (text_equal(text, names[i])) {
			*(enum backend *)value = i;
			return 0;
		}
	}
	return error_say(err, -EINVAL, "expected auto, bpf or proc");
}
