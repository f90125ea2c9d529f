// SPDX-License-Identifier: MIT
#include "protocol/delta.h"

#include "protocol/capture_file.h"
#include "tests/unit/unit.h"

#define ARENA_BYTES (256 << 20)
#define CAPTURE "tests/corpus/captures/nccl_real_loader_blocked.2-of-4.torch-2.16.0.hdx"

static struct capture *load(void)
{
	struct capture *capture = NULL;

	require(!capture_file_load(CAPTURE, &(struct error){ 0 }, &capture) && capture);
	return capture;
}

static int take(const void *bytes, size_t size, const struct codec_type *type, const void *base,
		struct arena *arena, void *ret)
{
	return delta_take(&READER_INIT(bytes, size), type, base, arena, NULL, ret);
}

TEST(test_any_sample_comes_back_against_any_other)
{
	_cleanup_(capture_destroyp) struct capture *capture = load();
	_cleanup_(freep) struct delta_cache *cache = calloc(1, sizeof(*cache));

	for_each_item(process, capture->processes, capture->process_count) {
		for_each_item(other, capture->processes, capture->process_count) {
			for_each_item(sample, process->samples, process->sample_count) {
				_cleanup_(delta_writer_deinit) struct delta_writer writer = { 0 };
				const struct sample *base =
					other == process ? NULL : other->samples;
				struct sample decoded;

				delta_put(&writer, &sample_codec, sample, base);
				require(!delta_take(
					&READER_INIT(writer.bytes.data, writer.bytes.size),
					&sample_codec, base, &capture->arena, cache, &decoded));
				assert_true(codec_equal(&sample_codec, sample, &decoded));
			}
		}
	}
}

TEST(test_what_is_equal_takes_no_bytes_and_no_memory)
{
	_cleanup_(capture_destroyp) struct capture *capture = load();
	_cleanup_(delta_writer_deinit) struct delta_writer writer = { 0 };
	struct arena none = ARENA_INIT(0);
	const struct sample *base = capture->processes->samples;
	struct sample later, decoded;

	require(!codec_copy(&sample_codec, base, &capture->arena, &later));
	later.time_ns += 50;
	delta_put(&writer, &sample_codec, &later, base);
	assert_int_equal(writer.bytes.size, 3);
	require(!take(writer.bytes.data, writer.bytes.size, &sample_codec, base, &none, &decoded));
	assert_int_equal(decoded.time_ns, later.time_ns);
	assert_ptr_equal(decoded.threads, base->threads);
	assert_ptr_equal(decoded.recorder, base->recorder);
}

TEST(test_a_later_releases_fields_are_skipped_and_text_is_escaped)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(ARENA_BYTES);
	const uint8_t bytes[] = { 9, 60 << 2, 0x81, 1, 61 << 2 | 2, 1, 9, 1 << 2 | 2, 1, '\033' };
	struct gap gap;

	require(!take(bytes, sizeof(bytes), &gap_codec, NULL, &arena, &gap));
	assert_string_equal(gap.what, "\\x1b");
	assert_string_equal(gap.remedy, "");
}

TEST(test_malformed_values_are_refused)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(ARENA_BYTES);
	static const uint8_t cases[][8] = {
		{ 9, 1 << 2, 1 },			     /* longer than its bytes */
		{ 2, 1 << 2, 0x80 },			     /* a number with no end */
		{ 2, 1 << 2 | 3, 0 },			     /* no such form */
		{ 2, 1 << 2 | 2, 0 },			     /* bytes for a number */
		{ 2, 7 << 2, 1 },			     /* a number for a list */
		{ 2, 9 << 2, 2 },			     /* neither true nor false */
		{ 6, 1 << 2, 0x80, 0x80, 0x80, 0x80, 0x10 }, /* over 32 bits */
		{ 3, 7 << 2 | 2, 1, 100 },		     /* more threads than bytes */
		{ 5, 8 << 2 | 2, 3, 2, 0, 0 },		     /* two recorders */
	};
	struct sample sample;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(
			take(cases[i], sizeof(*cases), &sample_codec, NULL, &arena, &sample),
			-EBADMSG);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_any_sample_comes_back_against_any_other),
		cmocka_unit_test(test_what_is_equal_takes_no_bytes_and_no_memory),
		cmocka_unit_test(test_a_later_releases_fields_are_skipped_and_text_is_escaped),
		cmocka_unit_test(test_malformed_values_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
