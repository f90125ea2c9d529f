// SPDX-License-Identifier: MIT
/* The coordinator on real sockets, against peers that break the rules; and its list of keys. */
#include "coordinator/hub/transport/service.h"

#include <ftw.h>
#include <limits.h>
#include <netinet/in.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/file.h"
#include "coordinator/hub/transport/allowed_keys.h"
#include "coordinator/hub/transport/connection_table.h"
#include "protocol/socket.h"
#include "tests/unit/unit.h"

#define LIMIT_NS (60 * NS_PER_S)
#define DESCRIPTORS 1024
#define KEY_A "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define KEY_B "FEDCBA9876543210FEDCBA9876543210FEDCBA9876543210FEDCBA9876543210"
#define KEY_B_LOWER "fedcba9876543210fedcba9876543210fedcba9876543210fedcba9876543210"

static struct {
	char folder[32];
	char list[PATH_MAX];
	char address[32];
	uint16_t port;
	uv_loop_t loop;
	struct service *service;
	struct hub_state *hub_state;
	struct keys keys; /* an agent's */
	void *zmq;
	struct socket *peer;
	uint32_t received[UINT8_MAX + 1];
	uint32_t disconnections;
	char refusal[ERROR_TEXT_MAX];
} rig;

#define run_until(condition)                                                    \
	for (int64_t end_ns = clock_monotonic_ns() + LIMIT_NS; !(condition);) { \
		require(clock_monotonic_ns() < end_ns);                         \
		uv_run(&rig.loop, UV_RUN_ONCE);                                 \
	}

static void on_message(void *context _unused_, struct frames *frames)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(1 << 22);
	union message_body body;
	struct message message;

	require(!message_open(zmq_msg_data(frames->items), zmq_msg_size(frames->items), NULL,
			      &message));
	require(!message_decode(&message, &arena, NULL, &body));
	rig.received[message.kind]++;
	if (message.kind == MESSAGE_WELCOME)
		snprintf(rig.refusal, sizeof(rig.refusal), "%s", body.welcome.refusal);
}

static void on_disconnected(void *context _unused_, struct frames *frames _unused_)
{
	rig.disconnections++;
}

/* With no @keys, it tries to come in without CURVE. */
static void dial(const struct keys *keys)
{
	socket_close(rig.peer);
	require(!socket_create(&rig.loop, rig.zmq, ZMQ_DEALER, on_message, NULL, NULL, &rig.peer));

	void *handle = socket_handle(rig.peer);
	if (keys) {
		zmq_setsockopt(handle, ZMQ_CURVE_SERVERKEY, &keys->coordinator, KEY_BYTES);
		zmq_setsockopt(handle, ZMQ_CURVE_PUBLICKEY, &keys->public, KEY_BYTES);
		zmq_setsockopt(handle, ZMQ_CURVE_SECRETKEY, &keys->secret, KEY_BYTES);
	}
	require(!zmq_connect(handle, rig.address));
}

/* Send @bytes, and wait for the coordinator to hang up. */
static void assert_is_thrown_out(const struct keys *keys, const void *bytes, size_t size)
{
	struct socket *monitor;

	dial(keys);
	require(!socket_create(&rig.loop, rig.zmq, ZMQ_PAIR, on_disconnected, NULL, NULL,
			       &monitor));
	require(!zmq_socket_monitor(socket_handle(rig.peer), "inproc://m", ZMQ_EVENT_DISCONNECTED));
	require(!zmq_connect(socket_handle(monitor), "inproc://m"));
	socket_send(rig.peer, bytes, size, false);
	run_until(rig.disconnections);
	zmq_socket_monitor(socket_handle(rig.peer), NULL, 0);
	socket_close(monitor);
	assert_null(rig.hub_state->host_table.nodes);
}

static void say(enum message_kind kind, uint32_t request, const void *body)
{
	_cleanup_(msgpack_sbuffer_destroy) msgpack_sbuffer bytes = { 0 };

	require(!message_encode(kind, request, body, &bytes));
	require(!socket_send(rig.peer, bytes.data, bytes.size, false));
}

static void greet(void)
{
	uint32_t before = rig.received[MESSAGE_WELCOME];

	say(MESSAGE_HELLO, 0, &(struct hello){ .name = "gpu1" });
	run_until(rig.received[MESSAGE_WELCOME] > before);
}

static void write_list(const char *text)
{
	require(!file_replace(rig.list, text, strlen(text), 0600, NULL));
}

TEST(test_malformed_messages_are_counted_and_the_service_carries_on)
{
	static const uint8_t huge_array[] = {
		PROTOCOL_VERSION, MESSAGE_HELLO, 0, 0, 0, 0, 0xdd, 0xff, 0xff, 0xff, 0xff
	};

	dial(&rig.keys);
	socket_send(rig.peer, "abc", 3, false);
	socket_send(rig.peer, huge_array, sizeof(huge_array), false);
	for (int frames = 3 * SOCKET_FRAMES_MAX; frames--;)
		socket_send(rig.peer, "frame", 5, frames);
	say(MESSAGE_SAMPLES, 7, &(struct samples){ 0 });
	say(MESSAGE_HELLO, 0, &(struct hello){ .name = "two words" });
	say(MESSAGE_QUERY, 1, &(struct query){ 0 });
	greet();
	assert_int_equal(rig.hub_state->refused_messages, 6);
	assert_int_equal(rig.received[MESSAGE_FAILURE], 1);
	assert_string_equal(rig.refusal, "");
	assert_int_equal(HASH_COUNT(rig.hub_state->host_table.nodes), 1);
}

TEST(test_an_oversized_message_is_counted_and_the_service_carries_on)
{
	_cleanup_(freep) char *bytes = calloc(1, MESSAGE_BYTES_MAX + 1);

	dial(&rig.keys);
	socket_send(rig.peer, bytes, MESSAGE_BYTES_MAX + 1, false);
	greet();
	assert_int_equal(rig.hub_state->refused_messages, 1);
}

TEST(test_a_frame_too_large_to_buffer_is_counted_and_ends_only_its_connection)
{
	_cleanup_(freep) char *bytes = calloc(1, SOCKET_FRAME_BYTES_MAX + 1);

	dial(&rig.keys);
	greet();
	socket_send(rig.peer, bytes, SOCKET_FRAME_BYTES_MAX + 1, false);
	run_until(rig.hub_state->refused_messages);
	for (int i = 0; i < 3; i++) { /* peers that merely leave are not counted */
		dial(&rig.keys);
		greet();
	}
	assert_int_equal(rig.hub_state->refused_messages, 1);
}

static bool has_ended(int fd)
{
	char bytes[64];
	ssize_t size;

	while ((size = recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT)) > 0)
		;
	return !size || errno != EAGAIN;
}

TEST(test_connections_that_never_shake_hands_make_room_and_an_agent_stays)
{
	struct sockaddr_in name = { AF_INET, htons(rig.port),
				    .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int silent[DESCRIPTORS / DESCRIPTOR_PARTS + 50];

	dial(&rig.keys);
	greet();
	for_each_item(fd, &silent[0], ARRAY_SIZE(silent)) {
		*fd = socket(AF_INET, SOCK_STREAM, 0);
		require(!connect(*fd, (struct sockaddr *)&name, sizeof(name)));
	}
	run_until(rig.hub_state->refused_connections == 50);
	assert_true(has_ended(silent[0]) && has_ended(silent[49]) && !has_ended(silent[50]));
	greet();
	assert_int_equal(rig.hub_state->refused_connections, 50);
	dial(&rig.keys);
	greet();
	for_each_item(fd, &silent[0], ARRAY_SIZE(silent))
		close(*fd);
}

TEST(test_connections_without_a_key_cannot_fill_memory_with_unfinished_frames)
{
	/* ZMTP 3.0's greeting, and then the head of a command of 16 MiB. */
	static const uint8_t head[64 + 9] = { 0xff, [9] = 0x7f, 3,   0,	       'C',	'U',
					      'R',  'V',	'E', [64] = 6, [69] = 1 };
	struct sockaddr_in name = { AF_INET, htons(rig.port),
				    .sin_addr = { htonl(INADDR_LOOPBACK) } };
	const size_t size = 15 << 20;
	_cleanup_(freep) char *bytes = calloc(1, size);
	int senders[UNPROVEN_BYTES_MAX / (15 << 20) + 2];

	dial(&rig.keys);
	greet();
	for_each_item(fd, &senders[0], ARRAY_SIZE(senders)) {
		*fd = socket(AF_INET, SOCK_STREAM, 0);
		require(!connect(*fd, (struct sockaddr *)&name, sizeof(name)));
		require(!file_write_all(*fd, head, sizeof(head)) &&
			!file_write_all(*fd, bytes, size));
	}
	run_until(rig.hub_state->refused_connections == 2);
	assert_true(!has_ended(senders[0]) && has_ended(senders[ARRAY_SIZE(senders) - 1]));
	greet();
	for_each_item(fd, &senders[0], ARRAY_SIZE(senders))
		close(*fd);
}

TEST(test_a_users_key_has_few_connections_and_an_agents_has_many)
{
	struct socket *peers[CONNECTIONS_PER_USER_MAX + 1];
	struct keys user;

	require(!keys_generate(&rig.keys.coordinator, NULL, &user));
	require(!allowed_keys_add(rig.folder, "user", &user.public, "1234", "", NULL));
	for (uint64_t is_user = 0; is_user < 2; is_user++) {
		for_each_item(peer, &peers[0], ARRAY_SIZE(peers)) {
			dial(is_user ? &user : &rig.keys);
			greet();
			*peer = take_ptr(rig.peer);
		}
		assert_int_equal(rig.hub_state->refused_connections, is_user);
		for_each_item(peer, &peers[0], ARRAY_SIZE(peers))
			socket_close(*peer);
	}
}

TEST(test_knowing_the_coordinators_public_key_is_not_enough)
{
	struct keys unlisted;

	require(!keys_generate(&rig.keys.coordinator, NULL, &unlisted));
	assert_is_thrown_out(&unlisted, "", 0);
	assert_true(rig.hub_state->refused_connections >= 1);
}

TEST(test_tcp_without_a_key_is_refused)
{
	assert_is_thrown_out(NULL, "", 0);
	assert_int_equal(rig.received[MESSAGE_WELCOME], 0);
}

TEST(test_a_key_that_is_taken_off_the_list_loses_its_open_connection)
{
	dial(&rig.keys);
	greet();
	write_list("# nobody\n");
	run_until((greet(), *rig.refusal));
	assert_contains(rig.refusal, "no longer allowed");
	assert_int_equal(rig.hub_state->host_table.nodes->state, NODE_LOST);
}

TEST(test_the_list_is_read_as_people_write_it)
{
	_cleanup_(allowed_keys_destroyp) struct allowed_keys *allowed = NULL;

	write_list("\xef\xbb\xbf# keys\r\n\r\n  Operator\t" KEY_A " # Ada\ruser " KEY_B " 1234");
	require(!allowed_keys_create(rig.folder, &(struct error){ 0 }, &allowed));
	assert_int_equal(allowed_keys_rights(allowed, KEY_A).uid, ANY_USER);
	assert_false(allowed_keys_rights(allowed, KEY_A).may_serve);
	assert_true(allowed_keys_rights(allowed, KEY_B_LOWER).may_ask);
	assert_int_equal(allowed_keys_rights(allowed, KEY_B_LOWER).uid, 1234);
}

TEST(test_a_bad_line_stops_a_start_and_costs_only_itself_later)
{
	static const char *const lines[] = { "admin " KEY_B,
					     "user " KEY_B,
					     "agent 0123",
					     "user " KEY_B " no-such-user",
					     "operator " KEY_B " ada",
					     "agent " KEY_A };
	_cleanup_(allowed_keys_destroyp) struct allowed_keys *running = NULL;
	struct error err = { 0 };
	struct allowed_keys *starting;
	char text[256];

	require(!allowed_keys_create(rig.folder, &err, &running));
	for_each_item(line, lines, ARRAY_SIZE(lines)) {
		snprintf(text, sizeof(text), "operator " KEY_A "\n%s\n", *line);
		write_list(text);
		assert_int_equal(allowed_keys_create(rig.folder, &err, &starting), -EBADMSG);
		assert_contains(err.message, ALLOWED_LIST_NAME ":2: ");
		assert_int_equal(allowed_keys_read(running, &err), -EBADMSG);
		assert_int_equal(allowed_keys_read(running, &err), 0);
		allowed_keys_apply(running);
		assert_true(allowed_keys_rights(running, KEY_A).may_ask);
		assert_false(allowed_keys_rights(running, KEY_B_LOWER).may_ask);
	}
}

TEST(test_a_no_break_space_is_named_in_a_key_and_allowed_in_a_comment)
{
	_cleanup_(allowed_keys_destroyp) struct allowed_keys *allowed = NULL;
	struct error err = { 0 };
	struct keys keys;

	write_list("secret " KEY_A "\xc2\xa0\n");
	assert_int_equal(keys_load(rig.list, &err, &keys), -EBADMSG);
	assert_contains(err.message, "no-break space");
	write_list("agent\xc2\xa0" KEY_A "\n");
	assert_int_equal(allowed_keys_create(rig.folder, &err, &allowed), -EBADMSG);
	assert_contains(err.message, "no-break space");
	write_list("agent " KEY_A " #\xc2\xa0J\xfcrgen\n");
	assert_int_equal(allowed_keys_create(rig.folder, &err, &allowed), 0);
}

TEST(test_a_key_is_added_on_a_line_of_its_own_and_never_to_utf16)
{
	_cleanup_(allowed_keys_destroyp) struct allowed_keys *allowed = NULL;
	struct error err = { 0 };
	struct key key;

	require(key_from_text(KEY_A, &key));
	write_list("# no line end");
	assert_int_equal(allowed_keys_add(rig.folder, "agent", &key, NULL, "", &err), 0);
	require(!allowed_keys_create(rig.folder, &err, &allowed));
	assert_true(allowed_keys_rights(allowed, KEY_A).may_serve);
	require(!file_replace(rig.list, "\xff\xfe#\0", 4, 0600, &err));
	assert_int_equal(allowed_keys_add(rig.folder, "agent", &key, NULL, "", &err), -EILSEQ);
	assert_contains(err.message, "is not UTF-8");
}

static uint16_t free_port(void)
{
	_cleanup_(closep) int fd = socket(AF_INET, SOCK_STREAM, 0);
	struct sockaddr_in name = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };

	require(!bind(fd, (struct sockaddr *)&name, sizeof(name)));
	require(!getsockname(fd, (struct sockaddr *)&name, &(socklen_t){ sizeof(name) }));
	return ntohs(name.sin_port);
}

static int set_up(void **state _unused_)
{
	struct service_config config = { { rig.address }, 1, rig.folder };
	struct error err = { 0 };
	struct keys own;

	memset(&rig, 0, sizeof(rig));
	snprintf(rig.folder, sizeof(rig.folder), "/tmp/hangdx-test-XXXXXX");
	rig.port = free_port();
	snprintf(rig.address, sizeof(rig.address), "tcp://127.0.0.1:%u", rig.port);
	require(mkdtemp(rig.folder));
	snprintf(rig.list, sizeof(rig.list), "%s/" ALLOWED_LIST_NAME, rig.folder);
	if (allowed_keys_read_own(rig.folder, &err, &own) ||
	    keys_generate(&own.public, &err, &rig.keys) ||
	    allowed_keys_add(rig.folder, "agent", &rig.keys.public, NULL, "", &err) ||
	    loop_init(&rig.loop, &err) || service_create(&rig.loop, &config, &err, &rig.service) ||
	    socket_context_create(1, &err, &rig.zmq))
		return error_print(&err);
	rig.hub_state = hub_get_state(service_hub(rig.service));
	return 0;
}

static int remove_entry(const char *path, const struct stat *status _unused_, int kind _unused_,
			struct FTW *place _unused_)
{
	return remove(path);
}

static int tear_down(void **state _unused_)
{
	socket_close(rig.peer);
	socket_context_destroy(rig.zmq);
	service_close(rig.service);
	uv_run(&rig.loop, UV_RUN_DEFAULT);
	return uv_loop_close(&rig.loop) ?: nftw(rig.folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

#define WITH_SERVICE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_SERVICE(test_malformed_messages_are_counted_and_the_service_carries_on),
		WITH_SERVICE(test_an_oversized_message_is_counted_and_the_service_carries_on),
		WITH_SERVICE(
			test_a_frame_too_large_to_buffer_is_counted_and_ends_only_its_connection),
		WITH_SERVICE(test_connections_that_never_shake_hands_make_room_and_an_agent_stays),
		WITH_SERVICE(
			test_connections_without_a_key_cannot_fill_memory_with_unfinished_frames),
		WITH_SERVICE(test_a_users_key_has_few_connections_and_an_agents_has_many),
		WITH_SERVICE(test_knowing_the_coordinators_public_key_is_not_enough),
		WITH_SERVICE(test_tcp_without_a_key_is_refused),
		WITH_SERVICE(test_a_key_that_is_taken_off_the_list_loses_its_open_connection),
		WITH_SERVICE(test_the_list_is_read_as_people_write_it),
		WITH_SERVICE(test_a_no_break_space_is_named_in_a_key_and_allowed_in_a_comment),
		WITH_SERVICE(test_a_key_is_added_on_a_line_of_its_own_and_never_to_utf16),
		WITH_SERVICE(test_a_bad_line_stops_a_start_and_costs_only_itself_later),
	};

	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ DESCRIPTORS, DESCRIPTORS });
	return cmocka_run_group_tests(tests, NULL, NULL);
}
