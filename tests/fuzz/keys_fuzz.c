// SPDX-License-Identifier: MIT
/* A key file, and the coordinator's list of allowed keys. */
#include "coordinator/hub/allowed.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_(allowed_destroyp) struct allowed *allowed = NULL;
	struct error err = { 0 };
	struct keys keys;

	keys_load(fuzz_file(ALLOWED_LIST_NAME, bytes, size), &err, &keys);
	if (!allowed_create(fuzz_folder(), &err, &allowed))
		allowed_rights(allowed, "no key");
	return 0;
}
