// SPDX-License-Identifier: MIT
#include "coordinator/watch/notifier.h"

#include <arpa/inet.h>
#include <jansson.h>
#include <sys/resource.h>

#include "tests/unit/sketch.h"

#define POSTS_MAX 64

/* A webhook on loopback. It refuses its first @refusals posts. */
static struct {
	int fd;
	char url[64];
	uv_thread_t thread;
	uint32_t refusals;
	_Atomic uint32_t count;
	json_t *bodies[POSTS_MAX];
} server;

static uv_loop_t loop;
static struct notifier *notifier;
static struct capture *capture;
static struct verdict *verdict;
static uint32_t callbacks;
static char said[32];

static void serve(void *context _unused_)
{
	for (int fd; server.count < POSTS_MAX &&
		     (fd = accept4(server.fd, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
		FILE *in = fdopen(fd, "r");
		char line[256];

		while (fgets(line, sizeof(line), in) && strcmp(line, "\r\n") != 0)
			continue;
		server.bodies[server.count] = json_loadf(in, JSON_DISABLE_EOF_CHECK, NULL);
		dprintf(fd, "HTTP/1.0 %d x\r\n\r\n", server.count++ < server.refusals ? 503 : 200);
		fclose(in);
	}
}

static int set_up(void **state _unused_)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof(address);

	memset(&server, 0, sizeof(server));
	server.fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	require(server.fd >= 0 && !bind(server.fd, (struct sockaddr *)&address, size) &&
		!listen(server.fd, POSTS_MAX) &&
		!getsockname(server.fd, (struct sockaddr *)&address, &size));
	snprintf(server.url, sizeof(server.url), "http://127.0.0.1:%d/", ntohs(address.sin_port));
	snprintf(said, sizeof(said), "/tmp/hangdx-said-XXXXXX");
	close(mkstemp(said));
	setenv("SAID", said, true);
	capture = sketch_job(2);
	verdict = sketch_judge(capture);
	callbacks = 0;
	return 0;
}

static int tear_down(void **state _unused_)
{
	for_each_item(body, &server.bodies[0], server.count)
		json_decref(*body);
	close(server.fd);
	verdict_destroy(verdict);
	capture_destroy(capture);
	return unlink(said);
}

static void on_notified(void *context _unused_, uint64_t id _unused_)
{
	callbacks++;
}

static void start(const struct notifier_config *config)
{
	require(!loop_init(&loop, NULL));
	require(!uv_thread_create(&server.thread, serve, NULL));
	require(!notifier_create(&loop, config, on_notified, NULL, &notifier));
}

static void finish(void)
{
	while (notifier_is_busy(notifier))
		uv_run(&loop, UV_RUN_ONCE);
	notifier_close(notifier);
	loop_deinit(&loop);
	shutdown(server.fd, SHUT_RDWR);
	uv_thread_join(&server.thread);
}

static const struct history_entry hang = {
	.time_ns = SKETCH_START_NS,
	.job = { .id = "81234", .name = "srun-1", .uid = 1000 },
	.status = "hung",
	.cause = "blocked_io",
	.confidence = "high",
	.summary = "",
	.hosts = "gpu1",
	.kind = HISTORY_INCIDENT,
	.state = INCIDENT_OPEN,
	.raised_ns = SKETCH_START_NS,
};

/* The hang had no ID yet, and another verdict. */
static struct history_entry end_of_hang(enum incident_state state)
{
	struct history_entry end = hang;

	end.id = 7;
	end.cause = "thread_deadlock";
	end.hosts = "gpu2";
	end.state = state;
	end.closed_ns = SKETCH_START_NS + 600 * NS_PER_S;
	return end;
}

static void send_end(enum incident_state state)
{
	const struct history_entry end = end_of_hang(state);

	notifier_send(notifier, &end, NULL, NULL);
}

static void send_hang_and_end(enum incident_state state)
{
	notifier_send(notifier, &hang, capture, verdict);
	send_end(state);
}

static const char *posted(uint32_t index, const char *key)
{
	return json_string_value(json_object_get(server.bodies[index], key)) ?: "";
}

TEST(test_an_end_waits_for_the_retries_of_its_hang)
{
	const struct notifier_config config = { .webhook = { server.url,
							     .format = WEBHOOK_EVENTS } };

	server.refusals = 1;
	start(&config);
	send_hang_and_end(INCIDENT_RECOVERED);
	finish();
	assert_int_equal(server.count, 3);
	assert_string_equal(posted(0, "event"), "hang");
	assert_string_equal(posted(1, "event"), "hang");
	assert_string_equal(posted(2, "event"), "recovered");
	assert_int_equal(callbacks, 1);
}

TEST(test_a_receiver_of_plain_json_is_told_only_of_hangs)
{
	const struct notifier_config config = { .webhook = { server.url, .format = WEBHOOK_JSON } };

	start(&config);
	send_hang_and_end(INCIDENT_ENDED);
	finish();
	assert_int_equal(server.count, 1);
	assert_string_equal(posted(0, "event"), "hang");
}

TEST(test_the_command_for_an_end_follows_the_one_for_its_hang_with_the_same_key)
{
	const struct notifier_config config = {
		.hang_command = "sleep 0.2; echo on-hang $HANGDX_INCIDENT_EVENT "
				"$HANGDX_INCIDENT_KEY >> $SAID",
		.end_command = "echo on-end $HANGDX_INCIDENT_EVENT $HANGDX_INCIDENT_KEY >> $SAID",
		.command_format = "json",
	};
	char keys[2][17] = { "", "" }, more;

	start(&config);
	send_hang_and_end(INCIDENT_ENDED);
	finish();

	FILE *file = fopen(said, "re");

	require(file);
	assert_int_equal(
		fscanf(file, "on-hang hang %16s on-end ended %16s %c", keys[0], keys[1], &more), 2);
	assert_string_equal(keys[0], keys[1]);
	fclose(file);
}

TEST(test_a_command_is_run_once_there_are_descriptors_again)
{
	const struct notifier_config config = { .hang_command = "head -c 4 >> $SAID",
						.command_format = "text" };
	struct rlimit usual;
	char text[16] = "";

	start(&config);
	require(!getrlimit(RLIMIT_NOFILE, &usual));
	require(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, usual.rlim_max }));
	notifier_send(notifier, &hang, capture, verdict);
	uv_run(&loop, UV_RUN_NOWAIT);
	require(!setrlimit(RLIMIT_NOFILE, &usual));
	finish();

	FILE *file = fopen(said, "re");

	require(file);
	assert_int_equal(fread(text, 1, sizeof(text), file), 4);
	fclose(file);
}

static json_t *alerted(uint32_t index, const char *key)
{
	return json_object_get(json_array_get(server.bodies[index], 0), key);
}

static void assert_repeated_until_the_end(void)
{
	while (server.count < 3)
		uv_run(&loop, UV_RUN_ONCE);
	send_end(INCIDENT_RECOVERED);
	finish();

	uint32_t last = server.count - 1;

	for (uint32_t i = 0; i < last; i++) {
		assert_null(alerted(i, "endsAt"));
		assert_true(json_equal(alerted(i, "labels"), alerted(last, "labels")));
	}
	assert_string_equal(json_string_value(alerted(last, "endsAt")), "2027-01-15T08:10:00.000Z");
}

TEST(test_an_alert_is_repeated_until_its_end_under_the_same_labels)
{
	const struct notifier_config config = {
		.webhook = { server.url, .format = WEBHOOK_ALERTMANAGER }, .repeat_ms = 10
	};

	start(&config);
	notifier_send(notifier, &hang, capture, verdict);
	assert_repeated_until_the_end();
	assert_int_equal(callbacks, 2);
}

TEST(test_an_alert_of_an_earlier_coordinator_is_repeated_and_a_stall_is_not)
{
	const struct notifier_config config = {
		.webhook = { server.url, .format = WEBHOOK_ALERTMANAGER }, .repeat_ms = 10
	};
	struct history_entry stall = hang;

	stall.job.name = "srun-2";
	stall.raised_ns = 0;
	start(&config);
	notifier_resume(notifier, &stall);
	notifier_resume(notifier, &hang);
	assert_repeated_until_the_end();
}

TEST(test_a_watch_that_ends_first_resolves_no_page)
{
	const struct notifier_config config = { .webhook = { server.url, "key",
							     WEBHOOK_PAGERDUTY } };

	start(&config);
	send_hang_and_end(INCIDENT_UNWATCHED);
	finish();
	assert_int_equal(server.count, 1);
	assert_string_equal(posted(0, "event_action"), "trigger");
}

TEST(test_a_pod_is_not_deleted_once_its_job_has_recovered)
{
	const struct notifier_config config = { .kubernetes.deletes_pods = true };
	struct history_entry incident = hang;

	incident.job.pod_namespace = "team";
	incident.timeout_ns = clock_wall_ns();
	incident.pods = &(struct culprit_pod){ "llm-1-x7k2p", "0a1b", "trainer" };
	incident.pod_count = 1;
	start(&config);
	notifier_send(notifier, &incident, capture, verdict);
	assert_true(notifier_is_busy(notifier));
	send_end(INCIDENT_RECOVERED);
	assert_false(notifier_is_busy(notifier));
	finish();
}

/* Quotes double in JSON, ampersands grow in Slack's text, and a cut may fall inside a character. */
TEST(test_the_longest_texts_fit_what_each_service_takes)
{
	static const char *const fillers[] = { "\"", "&", "\u20ac", "<" };
	struct arena *arena = &verdict->arena;
	struct history_entry entry = hang;

	for_each_item(filler, &fillers[0], ARRAY_SIZE(fillers)) {
		const char *text = *filler;

		for (int i = 0; i < 19; i++)
			text = arena_printf(arena, "%s%s", text, text);
		verdict->summary = entry.summary = entry.hosts = entry.job.id = text;
		capture->info.job.id = text;

		_cleanup_(freep) char *slack = webhook_body(
			&(struct webhook){ .format = WEBHOOK_SLACK }, &entry, capture, verdict);
		_cleanup_(freep) char *teams = webhook_body(
			&(struct webhook){ .format = WEBHOOK_TEAMS }, &entry, capture, verdict);
		_cleanup_(freep) char *pagerduty =
			webhook_body(&(struct webhook){ "", "key", WEBHOOK_PAGERDUTY, false },
				     &entry, capture, verdict);

		require(slack && teams && pagerduty);

		json_auto_t *message = json_loads(slack, 0, NULL),
			    *event = json_loads(pagerduty, 0, NULL);

		assert_in_range(json_string_length(json_object_get(message, "text")), 2000, 4000);
		assert_in_range(strlen(teams), 7000, 28000);
		assert_in_range(strlen(pagerduty), 60000, 512000);
		assert_in_range(json_string_length(json_object_get(
					json_object_get(event, "payload"), "summary")),
				1000, 1024);
	}
}

TEST(test_the_format_follows_from_the_host_or_the_path_and_not_from_the_query)
{
	static const struct {
		const char *url;
		enum webhook_format format;
	} cases[] = {
		{ "https://hooks.slack.com/services/T0/B0/x", WEBHOOK_SLACK },
		{ "https://hooks.slack.com.example.org/services/T0", WEBHOOK_JSON },
		{ "https://prod-1.westus.logic.azure.com:443/workflows/1?sig=x", WEBHOOK_TEAMS },
		{ "https://a.b.environment.api.PowerPlatform.com/powerautomate/1", WEBHOOK_TEAMS },
		{ "https://events.eu.pagerduty.com/v2/enqueue", WEBHOOK_PAGERDUTY },
		{ "http://me:secret@head:9093/prefix/api/v2/alerts?x", WEBHOOK_ALERTMANAGER },
		{ "https://example.org/a.logic.azure.com/?to=/api/v2/alerts", WEBHOOK_JSON },
	};

	for_each_item(item, &cases[0], ARRAY_SIZE(cases))
		assert_int_equal(webhook_format_of_url(item->url), item->format);
}

#define WITH_SERVER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_SERVER(test_an_end_waits_for_the_retries_of_its_hang),
		WITH_SERVER(test_a_receiver_of_plain_json_is_told_only_of_hangs),
		WITH_SERVER(
			test_the_command_for_an_end_follows_the_one_for_its_hang_with_the_same_key),
		WITH_SERVER(test_a_command_is_run_once_there_are_descriptors_again),
		WITH_SERVER(test_an_alert_is_repeated_until_its_end_under_the_same_labels),
		WITH_SERVER(test_an_alert_of_an_earlier_coordinator_is_repeated_and_a_stall_is_not),
		WITH_SERVER(test_a_watch_that_ends_first_resolves_no_page),
		WITH_SERVER(test_a_pod_is_not_deleted_once_its_job_has_recovered),
		WITH_SERVER(test_the_longest_texts_fit_what_each_service_takes),
		cmocka_unit_test(
			test_the_format_follows_from_the_host_or_the_path_and_not_from_the_query),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
