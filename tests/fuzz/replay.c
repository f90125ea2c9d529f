// SPDX-License-Identifier: MIT
/* Give a fuzzer's function each file that is named, without libFuzzer. */
#include <fcntl.h>

#include "base/file.h"
#include "tests/fuzz/fuzz.h"

#define SEED_BYTES_MAX (1 << 20)

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		_cleanup_(freep) char *text = NULL;
		size_t size;

		fuzz_claim(file_read(AT_FDCWD, argv[i], SEED_BYTES_MAX, &text, &size) == 0);

		/* With no terminator after it, a read past the end shows. */
		_cleanup_(freep) uint8_t *bytes = malloc(size ?: 1);

		fuzz_claim(bytes);
		LLVMFuzzerTestOneInput(memcpy(bytes, text, size), size);
	}
	printf("%s: %d inputs replayed\n", argv[0], argc - 1);
	return argc < 2;
}
