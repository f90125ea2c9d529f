// SPDX-License-Identifier: MIT
/* A real agent with real workers, on a child of this test, against a scripted hub. */
#include "node/agent/agent.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/file.h"
#include "tests/unit/unit.h"

#define LIMIT_NS (60 * NS_PER_S)
#define REQUEST 7
#define ROUNDS_MAX 64
#define STRANGER 54321

static struct spawner spawner;
static pid_t sleeper;

static struct {
	uv_loop_t loop;
	struct arena arena;
	struct pool *pool;
	struct agent *agent;
	uint32_t counts[UINT8_MAX + 1];
	union message_body last[UINT8_MAX + 1];
	struct samples rounds[ROUNDS_MAX];
} rig;

static int on_send(void *context _unused_, const void *bytes, size_t size)
{
	struct message message;

	require(!message_open(bytes, size, NULL, &message));
	require(!message_decode(&message, &rig.arena, NULL, &rig.last[message.kind]));
	if (message.kind == MESSAGE_SAMPLES && rig.counts[message.kind] < ROUNDS_MAX)
		rig.rounds[rig.counts[message.kind]] = rig.last[message.kind].samples;
	rig.counts[message.kind]++;
	return 0;
}

static void on_silent(void *context _unused_)
{
}

static void say_as(uint32_t request, uint32_t hub_uid, enum message_kind kind, const void *body)
{
	_cleanup_(msgpack_sbuffer_destroy) msgpack_sbuffer bytes = { 0 };

	require(!message_encode(kind, request, body, &bytes));
	agent_receive(rig.agent, hub_uid, bytes.data, bytes.size);
}

static void say(uint32_t hub_uid, enum message_kind kind, const void *body)
{
	say_as(REQUEST, hub_uid, kind, body);
}

/* Wait for one more message of @kind. */
static const union message_body *next(enum message_kind kind)
{
	int64_t end_ns = clock_monotonic_ns() + LIMIT_NS;

	for (uint32_t before = rig.counts[kind]; rig.counts[kind] == before;) {
		require(clock_monotonic_ns() < end_ns);
		uv_run(&rig.loop, UV_RUN_ONCE);
		say(ANY_USER, MESSAGE_PING, NULL);
	}
	return &rig.last[kind];
}

static struct capture_order order_for(uint32_t uid, int64_t duration_ns)
{
	return (struct capture_order){ .selector = { .kind = SELECT_PROCESS, .pid = sleeper },
				       .schedule = schedule_for(duration_ns, LIMIT_NS, 1),
				       .uid = uid,
				       .backend = BACKEND_PROC };
}

TEST(test_a_full_window_is_sampled_and_only_changes_are_sent)
{
	struct capture_order order = order_for(getuid(), 300 * NS_PER_MS);

	say(ANY_USER, MESSAGE_CAPTURE, &order);
	while (next(MESSAGE_SAMPLES)->samples.round + 1 < schedule_round_count(&order.schedule))
		;

	const struct sample *first = rig.rounds[0].samples;
	const struct sample *last = rig.last[MESSAGE_SAMPLES].samples.samples;

	assert_int_equal(rig.counts[MESSAGE_FOUND], 1);
	require(first->thread_count == 1 && last->thread_count == 1);
	assert_int_equal(first->threads->state, THREAD_SLEEPING);
	assert_non_null(first->threads->activity);
	assert_null(last->threads->activity);
	assert_true(last->time_ns - first->time_ns >= order.schedule.duration_ns);
}

TEST(test_the_first_round_waits_for_the_common_instant_on_the_hubs_clock)
{
	struct capture_order order = order_for(ANY_USER, 0);
	int64_t now_ns = clock_wall_ns(), behind_ns = 20 * NS_PER_S;

	say(ANY_USER, MESSAGE_WELCOME, &(struct welcome){ now_ns, now_ns + behind_ns, 1000, "" });
	order.schedule.start_ns = now_ns + behind_ns + 300 * NS_PER_MS;
	say(ANY_USER, MESSAGE_CAPTURE, &order);

	int64_t taken_ns = next(MESSAGE_SAMPLES)->samples.samples->time_ns -
			   rig.last[MESSAGE_FOUND].selection.host.clock_offset_ns;
	assert_in_range(taken_ns, order.schedule.start_ns - NS_PER_MS,
			order.schedule.start_ns + behind_ns / 2);
}

TEST(test_entries_are_served_until_the_capture_is_cancelled)
{
	struct capture_order order = order_for(ANY_USER, LIMIT_NS);
	uint64_t unknown = 1;

	say(ANY_USER, MESSAGE_CAPTURE, &order);
	next(MESSAGE_SAMPLES);
	say(ANY_USER, MESSAGE_FETCH, &(struct fetch){ &unknown, 1 });
	assert_int_equal(rig.last[MESSAGE_ENTRIES].entries.unknown_count, 1);
	say(ANY_USER, MESSAGE_CANCEL, NULL);
	say(ANY_USER, MESSAGE_FETCH, &(struct fetch){ &unknown, 1 });
	assert_int_equal(rig.counts[MESSAGE_ENTRIES], 1);
	assert_contains(rig.last[MESSAGE_FAILURE].failure.message, "has ended the capture");
}

TEST(test_a_process_that_is_not_the_askers_is_not_read)
{
	struct capture_order order = order_for(STRANGER, 0);

	say(ANY_USER, MESSAGE_CAPTURE, &order);
	assert_int_equal(next(MESSAGE_FAILURE)->failure.code, EPERM);
	assert_int_equal(rig.counts[MESSAGE_FOUND] + rig.counts[MESSAGE_SAMPLES], 0);
}

TEST(test_a_hub_that_is_not_trusted_cannot_ask_in_anothers_name)
{
	struct capture_order order = order_for(getuid(), 0);

	say(STRANGER, MESSAGE_CAPTURE, &order);
	assert_contains(rig.last[MESSAGE_FAILURE].failure.remedy, "--trust-user");
}

TEST(test_users_cannot_crowd_out_an_operator)
{
	struct capture_order order = order_for(STRANGER, LIMIT_NS);

	for (uint32_t request = REQUEST + 1; !rig.counts[MESSAGE_FAILURE]; request++, order.uid++)
		say_as(request, ANY_USER, MESSAGE_CAPTURE, &order);
	assert_int_equal(rig.last[MESSAGE_FAILURE].failure.code, EBUSY);
	order.uid = ANY_USER;
	say(ANY_USER, MESSAGE_CAPTURE, &order);
	assert_int_equal(rig.counts[MESSAGE_FAILURE], 1);
	assert_int_equal(next(MESSAGE_FOUND)->selection.process_count, 1);
}

TEST(test_what_the_agent_does_not_understand_is_refused)
{
	static const uint8_t later_kind[] = { PROTOCOL_VERSION, 100, REQUEST, 0, 0, 0, 0x80 };
	struct capture_order orders[3] = { order_for(0, 0), order_for(0, 0), order_for(0, 0) };

	orders[0].selector.kind = 99;
	orders[1].selector.kind = SELECT_RANK_MAP;
	orders[2].schedule.interval_ns = 0;
	for_each_item(order, orders, ARRAY_SIZE(orders))
		say(ANY_USER, MESSAGE_CAPTURE, order);
	agent_receive(rig.agent, ANY_USER, later_kind, sizeof(later_kind));
	agent_receive(rig.agent, ANY_USER, later_kind, 3);
	assert_int_equal(rig.counts[MESSAGE_FAILURE], 4);
	say(ANY_USER, MESSAGE_CHECK, NULL);
	assert_true(next(MESSAGE_CHECKS)->checks.check_count > 0);
}

static int set_up(void **state _unused_)
{
	const struct agent_config config = { .name = "gpu1", .send = on_send, .silent = on_silent };

	memset(&rig, 0, sizeof(rig));
	rig.arena = ARENA_INIT(1 << 24);
	return spawner_init(&spawner, NULL) || loop_init(&rig.loop, NULL) ||
	       pool_create(&rig.loop, &spawner, &rig.pool) ||
	       agent_create(rig.pool, &config, &rig.agent);
}

static int tear_down(void **state _unused_)
{
	agent_close(rig.agent);
	pool_close(rig.pool);
	spawner_deinit(&spawner);
	arena_deinit(&rig.arena);
	uv_run(&rig.loop, UV_RUN_DEFAULT);
	return uv_loop_close(&rig.loop);
}

static bool is_asleep(pid_t pid)
{
	char path[32], text[256];

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	file_read_start(AT_FDCWD, path, text, sizeof(text));
	return strstr(text, "(sleep) S");
}

#define WITH_AGENT(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_AGENT(test_a_full_window_is_sampled_and_only_changes_are_sent),
		WITH_AGENT(test_the_first_round_waits_for_the_common_instant_on_the_hubs_clock),
		WITH_AGENT(test_entries_are_served_until_the_capture_is_cancelled),
		WITH_AGENT(test_a_process_that_is_not_the_askers_is_not_read),
		WITH_AGENT(test_a_hub_that_is_not_trusted_cannot_ask_in_anothers_name),
		WITH_AGENT(test_users_cannot_crowd_out_an_operator),
		WITH_AGENT(test_what_the_agent_does_not_understand_is_refused),
	};

	sleeper = fork();
	if (!sleeper) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
		execlp("sleep", "sleep", "600", NULL);
		_exit(EXIT_FAILURE);
	}
	while (!is_asleep(sleeper))
		sched_yield();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
