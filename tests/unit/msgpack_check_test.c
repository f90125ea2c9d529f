// SPDX-License-Identifier: MIT
#include "protocol/msgpack_check.h"

#include <msgpack.h>

#include "tests/unit/unit.h"

static bool library_accepts(const uint8_t *bytes, size_t size)
{
	msgpack_unpacked unpacked = { 0 };
	size_t offset = 0;
	int result = msgpack_unpack_next(&unpacked, (const char *)bytes, size, &offset);

	msgpack_unpacked_destroy(&unpacked);
	return result == MSGPACK_UNPACK_SUCCESS && offset == size;
}

/* A 2 at each place where a length can end covers every format, whole, cut and with a tail. */
TEST(test_every_format_has_the_size_that_msgpack_c_gives_it)
{
	for (unsigned first = 0; first <= UINT8_MAX; first++) {
		bool counts_in_32_bits = first == 0xdd || first == 0xdf;

		for (size_t place = counts_in_32_bits ? 4 : 1; place <= 4; place++) {
			uint8_t bytes[40] = { first };

			bytes[place] = 2;
			for (size_t size = 0; size <= sizeof(bytes); size++) {
				if (msgpack_check(bytes, size, 100) != library_accepts(bytes, size))
					fail_msg("first byte %#x, %zu bytes", first, size);
			}
		}
	}
}

TEST(test_counts_that_the_bytes_cannot_hold_are_refused)
{
	assert_false(msgpack_check("\xdd\xff\xff\xff\xff", 5, SIZE_MAX));
	assert_false(msgpack_check("\xdf\x80\x00\x00\x00", 5, SIZE_MAX));
	assert_false(msgpack_check("\xc9\xff\xff\xff\xff", 5, SIZE_MAX));
	assert_false(msgpack_check("\x92\x92\x01\x01", 4, SIZE_MAX));
}

TEST(test_the_object_limit_counts_containers_and_keys)
{
	assert_true(msgpack_check("\x81\x01\x92\x02\x03", 5, 5));
	assert_false(msgpack_check("\x81\x01\x92\x02\x03", 5, 4));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_format_has_the_size_that_msgpack_c_gives_it),
		cmocka_unit_test(test_counts_that_the_bytes_cannot_hold_are_refused),
		cmocka_unit_test(test_the_object_limit_counts_containers_and_keys),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
