// SPDX-License-Identifier: MIT
#include "protocol/capture_file.h"

#include <zstd.h>

#include "tests/unit/unit.h"

/* Files are also put together here byte by byte, as docs/reference/capture-format.md describes
 * them. */
#define HEADER "\x89HDX\r\n\x1a\n\1\0\0\0"
#define HEADER_SIZE (sizeof(HEADER) - 1)
#define VERSION_AT 8
#define EMPTY_MAP "\1\0\0\0\x80"
#define INFO "\1" EMPTY_MAP
#define HOST "\4" EMPTY_MAP
#define PROCESS "\5" EMPTY_MAP
#define SAMPLE "\6" EMPTY_MAP
#define END "\0\0\0\0\0"
#define DECODE_RECORDS(literal) decode_records(literal, sizeof(literal) - 1)

static struct capture *original, *decoded;
static msgpack_sbuffer file;
static struct error err;

static void add_rank(uint32_t rank, uint64_t stack_id, uint64_t members_id)
{
	struct operation operation = { .name = "all_reduce", .sequence = 9, .peer = -1 };
	struct comm_group group = {
		.name = "0", .members_id = members_id, .pending = &operation, .pending_count = 1
	};
	struct activity activity = { .stack_id = stack_id,
				     .wait = { .kind = WAIT_FILE, .object = "/data" },
				     .variables =
					     &(struct variable){ .name = "step", .integer = -3 },
				     .variable_count = 1 };
	struct thread thread = { .tid = 100 + rank, .activity = &activity };
	struct sample sample = { .threads = &thread,
				 .thread_count = 1,
				 .recorder =
					 &(struct recorder){ .groups = &group, .group_count = 1 },
				 .gaps = &(struct gap){ "unseen", "look" },
				 .gap_count = 1 },
		      copy;
	int index = capture_add_process(
		original,
		&(struct process){ .pid = thread.tid, .rank = rank, .role = PROCESS_RANK });

	for (sample.round = 0; sample.round < 3; sample.round++) {
		thread.cpu_us += 10;
		activity.holds_gil = sample.round == 2;
		require(codec_copy(&sample_codec, &sample, &original->arena, &copy) == 0);
		require(capture_add_sample(original, index, &copy) == 0);
	}
}

static int start(void **state _unused_)
{
	struct capture_info info = { .job = { .id = "81234", .world_size = 2 }, .start_ns = 1 };
	struct frame frame = { .function = "step\x1b", .line = 88, .kind = FRAME_PYTHON };

	require(capture_create(&info, &original) == 0);
	const struct stack *stack = dictionary_add_stack(
		&original->dictionary, &(struct stack){ .frames = &frame, .frame_count = 1 });
	const struct members *members = dictionary_add_members(
		&original->dictionary,
		&(struct members){ .ranks = (uint32_t[]){ 0, 1 }, .count = 2 });
	require(stack && members);

	capture_add_gap(original, "GPU kernels", NULL);
	capture_add_host(original, &(struct host){ .name = "gpu017",
						   .ranks = { &(struct rank_range){ 0, 1 }, 1 } });
	add_rank(0, stack->id, members->id);
	add_rank(1, stack->id, members->id);
	msgpack_sbuffer_init(&file);
	return capture_file_encode(original, &file);
}

static int finish(void **state _unused_)
{
	capture_destroy(original);
	capture_destroy(take_ptr(decoded));
	msgpack_sbuffer_destroy(&file);
	return 0;
}

static int decode(const void *bytes, size_t size)
{
	capture_destroy(take_ptr(decoded));
	err = (struct error){ 0 };
	return capture_file_decode(bytes, size, "a.hdx", &err, &decoded);
}

static int decode_records(const void *records, size_t size)
{
	static char bytes[1 << 16] = HEADER;
	size_t packed =
		ZSTD_compress(bytes + HEADER_SIZE, sizeof(bytes) - HEADER_SIZE, records, size, 1);

	require(!ZSTD_isError(packed));
	return decode(bytes, HEADER_SIZE + packed);
}

static void assert_same_process(const struct process *a, const struct process *b)
{
	assert_true(codec_equal(&process_codec, a, b));
	require(a->sample_count == b->sample_count);
	for (uint32_t i = 0; i < a->sample_count; i++)
		assert_true(codec_equal(&sample_codec, &a->samples[i], &b->samples[i]));
}

static void assert_decoded_is_original(void)
{
	const struct stack *stack = dictionary_next_stack(&original->dictionary, NULL);
	const struct members *members = dictionary_next_members(&original->dictionary, NULL);

	require(decoded && decoded->host_count == 1 && decoded->process_count == 2);
	assert_true(codec_equal(&capture_info_codec, &original->info, &decoded->info));
	assert_true(codec_equal(&host_codec, original->hosts, decoded->hosts));
	assert_non_null(dictionary_stack(&decoded->dictionary, stack->id));
	assert_non_null(dictionary_members(&decoded->dictionary, members->id));
	for (uint32_t i = 0; i < decoded->process_count; i++)
		assert_same_process(&original->processes[i], &decoded->processes[i]);
}

TEST(test_a_capture_survives_saving_and_loading)
{
	char path[] = "/tmp/hangdx-test-XXXXXX";
	_cleanup_(closep) int fd = mkstemp(path);

	assert_int_equal(capture_file_save(original, path, &err), 0);
	assert_int_equal(capture_file_load(path, &err, &decoded), 0);
	unlink(path);
	assert_decoded_is_original();
	assert_memory_equal(file.data, HEADER, HEADER_SIZE);
	assert_int_equal(capture_file_load(path, &err, &decoded), -ENOENT);
	assert_contains(err.message, path);
}

TEST(test_every_truncation_is_called_one)
{
	for (size_t size = 0; size < file.size; size++) {
		assert_int_equal(decode(file.data, size), -ENODATA);
		assert_contains(err.message, size ? "a.hdx is truncated" : "a.hdx is empty");
		assert_null(decoded);
	}
}

TEST(test_no_flipped_bit_changes_a_capture_unnoticed)
{
	for (size_t bit = 0; bit < 8 * file.size; bit++) {
		unsigned char *byte = (unsigned char *)file.data + bit / 8;

		*byte ^= 1 << bit % 8;
		if (decode(file.data, file.size))
			assert_contains(err.message, "a.hdx");
		else
			assert_decoded_is_original();
		*byte ^= 1 << bit % 8;
	}
}

/* The checksum catches accidents. These files have none, so the damage reaches the records. */
TEST(test_damaged_records_give_an_error_or_a_sound_capture)
{
	static unsigned char records[4096];
	size_t size = ZSTD_decompress(records, sizeof(records), file.data + HEADER_SIZE,
				      file.size - HEADER_SIZE);

	require(!ZSTD_isError(size));
	for (size_t bit = 0; bit < 8 * size; bit++) {
		records[bit / 8] ^= 1 << bit % 8;
		if (decode_records(records, size)) {
			assert_contains(err.message, "a.hdx");
		} else {
			msgpack_sbuffer_clear(&file);
			assert_int_equal(capture_file_encode(decoded, &file), 0);
			assert_int_equal(decode(file.data, file.size), 0);
		}
		records[bit / 8] ^= 1 << bit % 8;
	}
}

TEST(test_a_newer_format_asks_for_a_newer_hangdx)
{
	file.data[VERSION_AT] = CAPTURE_FILE_VERSION + 1;
	assert_int_equal(decode(file.data, file.size), -ENOTSUP);
	assert_contains(err.remedy, "newer hangdx");
}

TEST(test_another_kind_of_file_is_called_one)
{
	assert_int_equal(decode("{}", 2), -ENOMSG);
	assert_contains(err.message, "a.hdx is not a hangdx capture");
}

TEST(test_records_of_a_later_release_are_passed_over)
{
	require(DECODE_RECORDS(INFO "\x63\3\0\0\0new" HOST PROCESS SAMPLE END) == 0);
	assert_int_equal(decoded->processes[0].sample_count, 1);
}

TEST(test_records_out_of_place_are_refused)
{
	assert_int_equal(DECODE_RECORDS(END), -EBADMSG);
	assert_int_equal(DECODE_RECORDS(HOST INFO END), -EBADMSG);
	assert_int_equal(DECODE_RECORDS(INFO INFO END), -EBADMSG);
	assert_int_equal(DECODE_RECORDS(INFO PROCESS END), -EBADMSG);
	assert_int_equal(DECODE_RECORDS(INFO HOST SAMPLE END), -EBADMSG);
	assert_int_equal(DECODE_RECORDS(INFO HOST PROCESS SAMPLE SAMPLE END), -EBADMSG);
	assert_int_not_equal(DECODE_RECORDS(INFO HOST), 0);
	assert_int_not_equal(DECODE_RECORDS(INFO END HOST), 0);
}

TEST(test_a_record_over_the_limit_is_refused_before_it_is_read)
{
	assert_int_equal(DECODE_RECORDS("\1\xff\xff\xff\xff"), -EBADMSG);
	assert_contains(err.message, "claims 4294967295 bytes");
}

TEST(test_a_small_file_cannot_unpack_without_limit)
{
	static const char record[1 << 20] =
		"\x63\xfb\xff\x0f"; /* of an unknown kind, filling this */
	static char bytes[1 << 16] = HEADER;
	ZSTD_outBuffer output = { bytes, sizeof(bytes), HEADER_SIZE };
	ZSTD_CCtx *zstd = ZSTD_createCCtx();

	for (int i = 0; i < 600; i++)
		ZSTD_compressStream(zstd, &output, &(ZSTD_inBuffer){ record, sizeof(record), 0 });
	assert_int_equal(ZSTD_endStream(zstd, &output), 0);
	ZSTD_freeCCtx(zstd);
	assert_int_equal(decode(bytes, output.pos), -EFBIG);
	assert_contains(err.message, "times its size");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(test_a_capture_survives_saving_and_loading, start,
						finish),
		cmocka_unit_test_setup_teardown(test_every_truncation_is_called_one, start, finish),
		cmocka_unit_test_setup_teardown(test_no_flipped_bit_changes_a_capture_unnoticed,
						start, finish),
		cmocka_unit_test_setup_teardown(
			test_damaged_records_give_an_error_or_a_sound_capture, start, finish),
		cmocka_unit_test_setup_teardown(test_a_newer_format_asks_for_a_newer_hangdx, start,
						finish),
		cmocka_unit_test_setup_teardown(test_another_kind_of_file_is_called_one, start,
						finish),
		cmocka_unit_test_setup_teardown(test_records_of_a_later_release_are_passed_over,
						start, finish),
		cmocka_unit_test_setup_teardown(test_records_out_of_place_are_refused, start,
						finish),
		cmocka_unit_test_setup_teardown(
			test_a_record_over_the_limit_is_refused_before_it_is_read, start, finish),
		cmocka_unit_test_setup_teardown(test_a_small_file_cannot_unpack_without_limit,
						start, finish),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
