// SPDX-License-Identifier: MIT
/* Messages, their schedule, and the lines that carry them on standard streams. */
#include "protocol/message.h"

#include <fcntl.h>
#include <zstd.h>

#include "base/clock.h"
#include "base/file.h"
#include "node/agent/clock_offset.h"
#include "protocol/stdio_framing.h"
#include "tests/unit/unit.h"

#define HEAD_SIZE 6
#define COMPRESSED 0x80

static int decode(const void *bytes, size_t size, struct arena *arena, union message_body *ret)
{
	struct error err = { 0 };
	struct message message;
	int result = message_open(bytes, size, &err, &message)
			     ?: message_decode(&message, arena, &err, ret);

	assert_true(!result || *err.message);
	return result;
}

static void encode_large_fetch(msgpack_sbuffer *ret)
{
	uint64_t ids[500];

	for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
		ids[i] = i % 7;
	assert_int_equal(message_encode(MESSAGE_FETCH, 9, &(struct fetch){ ids, 500 }, ret), 0);
}

TEST(test_a_large_message_is_compressed_and_comes_back_whole)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(1 << 20);
	_cleanup_(msgpack_sbuffer_destroy) msgpack_sbuffer bytes = { 0 };
	union message_body body;

	encode_large_fetch(&bytes);
	assert_in_range(bytes.size, HEAD_SIZE, 500);
	require(decode(bytes.data, bytes.size, &arena, &body) == 0);
	assert_int_equal(body.fetch.id_count, 500);
	assert_int_equal(body.fetch.ids[499], 499 % 7);
}

TEST(test_a_cut_message_is_refused_and_a_damaged_one_does_no_harm)
{
	_cleanup_(msgpack_sbuffer_destroy) msgpack_sbuffer bytes = { 0 };
	union message_body body;

	encode_large_fetch(&bytes);
	for (size_t bit = 0; bit < 8 * bytes.size; bit++) {
		_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(1 << 20);

		assert_int_equal(decode(bytes.data, bit / 8, &arena, &body), -EBADMSG);
		bytes.data[bit / 8] ^= 1 << bit % 8;
		decode(bytes.data, bytes.size, &arena, &body);
		bytes.data[bit / 8] ^= 1 << bit % 8;
	}
}

TEST(test_a_body_that_unpacks_past_the_limit_is_refused)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(1 << 20);
	_cleanup_(freep) char *zeros = calloc(1, MESSAGE_BYTES_MAX + 1);
	uint8_t bytes[4096] = { PROTOCOL_VERSION, MESSAGE_PING | COMPRESSED };
	size_t size = ZSTD_compress(bytes + HEAD_SIZE, sizeof(bytes) - HEAD_SIZE, zeros,
				    MESSAGE_BYTES_MAX + 1, 1);
	union message_body body;

	require(!ZSTD_isError(size));
	assert_int_equal(decode(bytes, HEAD_SIZE + size, &arena, &body), -EBADMSG);
}

TEST(test_unknown_fields_are_skipped_and_only_a_greeting_crosses_versions)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(1 << 20);
	/* {1: "a", 50: [1, 2]} */
	uint8_t bytes[] = { 1, MESSAGE_HELLO, 0, 0, 0, 0, 0x82, 1, 0xa1, 'a', 50, 0x92, 1, 2 };
	union message_body body;

	bytes[0] = PROTOCOL_VERSION + 1;
	require(decode(bytes, sizeof(bytes), &arena, &body) == 0);
	assert_string_equal(body.hello.name, "a");
	bytes[1] = MESSAGE_CANCEL;
	assert_int_equal(decode(bytes, sizeof(bytes), &arena, &body), -EPROTO);
	bytes[0] = PROTOCOL_VERSION;
	assert_int_equal(decode(bytes, sizeof(bytes), &arena, &body), 0);
	bytes[1] = 100;
	assert_int_equal(decode(bytes, sizeof(bytes), &arena, &body), -ENOTSUP);
}

TEST(test_rounds_start_at_once_rise_and_end_with_the_window)
{
	static const int64_t durations_ms[] = { 0, 1, 100, 5000, 60000, 7 * 24 * 3600 * 1000 };

	for_each_item(duration_ms, durations_ms, ARRAY_SIZE(durations_ms)) {
		for (uint32_t ranks = 1; ranks <= RANKS_MAX; ranks *= 8) {
			struct schedule schedule = schedule_for(*duration_ms * NS_PER_MS, 0, ranks);
			uint32_t count = schedule_round_count(&schedule);

			struct schedule two = schedule_of_two_rounds(schedule);

			assert_true(schedule_is_valid(&schedule) && schedule_is_valid(&two));
			assert_int_equal(schedule_round_count(&two), *duration_ms ? 2 : 1);
			assert_in_range(count, *duration_ms ? 2 : 1, ranks > 100000 ? 4 : 64);
			assert_true(schedule_offset_ns(&schedule, 1) <= 100 * NS_PER_MS);
			assert_int_equal(schedule_offset_ns(&schedule, 0), 0);
			assert_int_equal(schedule_offset_ns(&schedule, count - 1),
					 schedule.duration_ns);
			for (uint32_t round = 1; round < count; round++)
				assert_true(schedule_offset_ns(&schedule, round) >
					    schedule_offset_ns(&schedule, round - 1));
		}
	}
	assert_false(schedule_is_valid(&(struct schedule){ 0, NS_PER_S, 0, 0 }));
	assert_false(schedule_is_valid(&(struct schedule){ 0, 3600 * NS_PER_S, NS_PER_MS, 0 }));
}

TEST(test_a_clock_offset_narrows_with_each_exchange_and_follows_a_step)
{
	struct clock_offset offset = { 0 };

	clock_offset_add(&offset, 1000, 1040, 1100);
	assert_int_equal(clock_offset_estimate_ns(&offset), 0);
	clock_offset_add(&offset, 2000, 1980, 2010); /* between 20 and 30 ahead */
	clock_offset_add(&offset, 3000, 2990, 3900); /* a slow exchange spoils nothing */
	assert_int_equal(clock_offset_estimate_ns(&offset), 25);
	clock_offset_add(&offset, 4000, 9005, 4010);
	clock_offset_add(&offset, 5000, INT64_MIN, 5010);
	assert_int_equal(clock_offset_estimate_ns(&offset), -5000);
}

TEST(test_only_a_leap_ahead_counts_as_a_clock_set_forward)
{
	struct clock_steps steps = { 0 };

	clock_steps_add(&steps, 5000 * NS_PER_S, 10 * NS_PER_S);
	clock_steps_add(&steps, 5060 * NS_PER_S + NS_PER_MS, 70 * NS_PER_S);
	clock_steps_add(&steps, 4000 * NS_PER_S, 72 * NS_PER_S);
	assert_int_equal(steps.forward_ns, 0);
	clock_steps_add(&steps, 4300 * NS_PER_S, 74 * NS_PER_S);
	clock_steps_add(&steps, 4302 * NS_PER_S, 76 * NS_PER_S);
	assert_int_equal(steps.forward_ns, 4300 * NS_PER_S);
}

struct heard {
	size_t sizes[4];
	uint32_t tags[4];
	uint32_t count;
};

static void on_message(void *context, uint32_t tag, const void *bytes, size_t size)
{
	struct heard *heard = context;

	require(heard->count < ARRAY_SIZE(heard->sizes));
	for (size_t i = 0; i < size; i++)
		require(((const uint8_t *)bytes)[i] == (uint8_t)i);
	heard->tags[heard->count] = tag;
	heard->sizes[heard->count++] = size;
}

static void on_ended(void *context _unused_)
{
}

/* Be @own_tag on streams that bring @input, after sending @size bytes for @tag into @ret_text. */
static struct heard converse(uint32_t own_tag, const char *input, uint32_t tag, size_t size,
			     char ret_text[BUFSIZ])
{
	static const struct stdio_framing_events events = { on_message, on_ended };
	struct heard heard = { 0 };
	struct stdio_framing *framing;
	uint8_t bytes[2000];
	int in[2], out[2];
	uv_loop_t loop;

	for (size_t i = 0; i < size; i++)
		bytes[i] = i;
	require(!pipe(in) && !pipe(out) && !loop_init(&loop, NULL));
	require(!file_write_all(in[1], input, strlen(input)) && !close(in[1]));
	require(!stdio_framing_create(&loop, in[0], out[1], own_tag, &events, &heard, &framing));
	assert_int_equal(stdio_framing_send(framing, tag, bytes, size), 0);
	uv_run(&loop, UV_RUN_DEFAULT);
	stdio_framing_close(framing);
	loop_deinit(&loop);
	memset(ret_text, 0, BUFSIZ);
	require(read(out[0], ret_text, BUFSIZ - 1) > 0);
	close(out[0]);
	return heard;
}

TEST(test_lines_of_two_agents_survive_mixing_banners_and_a_terminal)
{
	char first[BUFSIZ], second[BUFSIZ], mixed[4 * BUFSIZ], unused[BUFSIZ];

	converse(1, "", 1, 1441, first);
	converse(2, "", 2, 3, second);

	int head = strcspn(first, "\n");
	assert_in_range(head, 1, 1000);
	snprintf(mixed, sizeof(mixed), "Welcome!\n%9000s%.*s\r\n7: %shdx<damaged\n%s", "$ ", head,
		 first, second, first + head + 1);

	struct heard heard = converse(0, mixed, 1, 1, unused);
	assert_int_equal(heard.count, 2);
	assert_true(heard.tags[0] == 2 && heard.sizes[0] == 3);
	assert_true(heard.tags[1] == 1 && heard.sizes[1] == 1441);
}

TEST(test_an_agent_hears_neither_what_is_for_another_nor_its_own_echo)
{
	char for_one[BUFSIZ], from_one[BUFSIZ], unused[BUFSIZ];

	converse(0, "", 1, 720, for_one);
	converse(1, "", 1, 720, from_one);
	assert_int_equal(converse(1, for_one, 1, 1, unused).count, 1);
	assert_int_equal(converse(2, for_one, 2, 1, unused).count, 0);
	assert_int_equal(converse(1, from_one, 1, 1, unused).count, 0);
}

static void on_replaced(void *context, uint32_t tag _unused_, const void *bytes, size_t size)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(1 << 20);
	union message_body body;
	struct message message;

	require(!message_open(bytes, size, NULL, &message) && message.kind == MESSAGE_FAILURE);
	require(!message_decode(&message, &arena, NULL, &body));
	assert_int_equal(body.failure.code, EMSGSIZE);
	*(uint32_t *)context = message.request;
}

TEST(test_a_reply_that_is_too_large_is_encoded_as_the_failure_of_its_request)
{
	_cleanup_(msgpack_sbuffer_destroy) msgpack_sbuffer out = { 0 };
	static struct found_job jobs[HELLO_JOBS_MAX];
	static char name[CODEC_TEXT_MAX + 1];
	uint32_t request = 0;

	memset(name, 'a', CODEC_TEXT_MAX);
	for_each_item(job, &jobs[0], HELLO_JOBS_MAX)
		job->job.name = name;
	assert_int_equal(
		message_encode_or_fail(MESSAGE_HELLO, 7,
				       &(struct hello){ .jobs = jobs, .job_count = HELLO_JOBS_MAX },
				       &out),
		-EMSGSIZE);
	on_replaced(&request, 0, out.data, out.size);
	assert_int_equal(request, 7);
}

TEST(test_lines_that_make_too_large_a_message_fail_its_request)
{
	static const struct stdio_framing_events events = { on_replaced, on_ended };
	_cleanup_(freep) uint8_t *bytes = calloc(1, MESSAGE_BYTES_MAX + 1);
	struct stdio_framing *hub, *agent;
	uint32_t request = 0;
	int up[2], down[2];
	uv_loop_t loop;

	require(bytes && !pipe(up) && !pipe(down) && !loop_init(&loop, NULL));
	memcpy(bytes, (uint8_t[]){ PROTOCOL_VERSION, MESSAGE_SAMPLES, 7 }, 3);
	require(!stdio_framing_create(&loop, up[0], down[1], 0, &events, &request, &hub));
	require(!stdio_framing_create(&loop, down[0], up[1], 1, &events, NULL, &agent));
	require(!stdio_framing_send(agent, 1, bytes, MESSAGE_BYTES_MAX + 1));
	while (!request)
		uv_run(&loop, UV_RUN_ONCE);
	assert_int_equal(request, 7);
	stdio_framing_close(agent);
	stdio_framing_close(hub);
	loop_deinit(&loop);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_large_message_is_compressed_and_comes_back_whole),
		cmocka_unit_test(test_a_cut_message_is_refused_and_a_damaged_one_does_no_harm),
		cmocka_unit_test(test_a_body_that_unpacks_past_the_limit_is_refused),
		cmocka_unit_test(
			test_a_reply_that_is_too_large_is_encoded_as_the_failure_of_its_request),
		cmocka_unit_test(test_lines_that_make_too_large_a_message_fail_its_request),
		cmocka_unit_test(
			test_unknown_fields_are_skipped_and_only_a_greeting_crosses_versions),
		cmocka_unit_test(test_rounds_start_at_once_rise_and_end_with_the_window),
		cmocka_unit_test(test_only_a_leap_ahead_counts_as_a_clock_set_forward),
		cmocka_unit_test(test_a_clock_offset_narrows_with_each_exchange_and_follows_a_step),
		cmocka_unit_test(test_lines_of_two_agents_survive_mixing_banners_and_a_terminal),
		cmocka_unit_test(test_an_agent_hears_neither_what_is_for_another_nor_its_own_echo),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
