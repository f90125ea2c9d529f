// SPDX-License-Identifier: MIT
/* The hub against scripted agents, each with one rank, that fail in every way. */
#include "coordinator/hub/hub.h"

#include "base/clock.h"
#include "base/text.h"
#include "tests/unit/unit.h"

#define HOST_COUNT 4
#define INBOX_MAX 64
#define OWNER 1000

enum fault {
	FAULT_NONE,
	FAULT_SILENT,	    /* partitioned after its hello */
	FAULT_CLOSED,	    /* its connection is gone */
	FAULT_NO_ENTRIES,   /* sends its samples, and then nothing */
	FAULT_RESTARTS,	    /* comes back as a new agent instead of answering */
	FAULT_WILD_INDEX,   /* sends a sample of a process that it never told of */
	FAULT_OLD_PROTOCOL, /* from its first hello */
	FAULT_JOB_ENDED,
	FAULT_TOO_LARGE,
};

struct scripted {
	struct agent_connection connection;
	uint32_t rank;
	enum fault fault;
	msgpack_sbuffer inbox[INBOX_MAX];
	uint32_t inbox_count;
	uint32_t received[MESSAGE_PART];
	struct capture_order order; /* its numbers */
};

static struct {
	uv_loop_t loop;
	struct arena arena;
	struct hub *hub;
	struct scripted agents[HOST_COUNT + 1]; /* the last is for a restart */
	struct dictionary dictionary;
	uint64_t stack_id;
	struct query_result answer;
	bool answered;
} rig;

static int on_send(struct agent_connection *connection, const void *bytes, size_t size)
{
	struct scripted *agent = (struct scripted *)connection;

	if (agent->fault == FAULT_CLOSED)
		return -EHOSTUNREACH;
	require(agent->inbox_count < INBOX_MAX);
	return msgpack_sbuffer_write(&agent->inbox[agent->inbox_count++], bytes, size);
}

static void say(struct scripted *agent, enum message_kind kind, uint32_t request, const void *body)
{
	_cleanup_(msgpack_sbuffer_destroy) msgpack_sbuffer bytes = { 0 };
	struct message message;

	require(!message_encode(kind, request, body, &bytes));
	require(!message_open(bytes.data, bytes.size, NULL, &message));
	message.version -= agent->fault == FAULT_OLD_PROTOCOL;
	hub_receive(rig.hub, &agent->connection, &message);
}

static struct found_job job_of(const struct scripted *agent)
{
	return (struct found_job){
		.job = { .id = "81234", .name = "srun-1", .uid = OWNER, .world_size = HOST_COUNT },
		.ranks = rankset_of(&rig.arena, &agent->rank, 1),
	};
}

static void say_hello(struct scripted *agent, uint32_t request)
{
	struct found_job job = job_of(agent);

	say(agent, MESSAGE_HELLO, request,
	    &(struct hello){ .name = arena_printf(&rig.arena, "gpu%u", agent->rank),
			     .version = "0.0.9",
			     .instance = agent - rig.agents,
			     .jobs = &job,
			     .job_count = !request || agent->fault != FAULT_JOB_ENDED,
			     .has_jobs = true });
}

static void send_capture(struct scripted *agent, uint32_t request)
{
	struct process process = { .pid = 100, .rank = agent->rank, .role = PROCESS_RANK };
	struct thread thread = { &(struct activity){ .stack_id = rig.stack_id }, .tid = 100 };
	struct sample sample = { .threads = &thread, .thread_count = 1 };
	uint32_t index = agent->fault == FAULT_WILD_INDEX;
	struct found_job job = job_of(agent);

	say(agent, MESSAGE_FOUND, request,
	    &(struct selection){
		    job.job, { .ranks = job.ranks, .fully_scanned = true }, &process, 1 });
	say(agent, MESSAGE_SAMPLES, request, &(struct samples){ &sample, &index, 1, 1, 0, true });
}

static void restart(struct scripted *agent)
{
	rig.agents[HOST_COUNT] =
		(struct scripted){ .connection.send = on_send, .rank = agent->rank };
	agent->fault = FAULT_CLOSED;
	say_hello(&rig.agents[HOST_COUNT], 0);
}

static void obey(struct scripted *agent, const msgpack_sbuffer *bytes)
{
	struct entries entries = { 0 };
	union message_body body;
	struct message message;

	require(!message_open(bytes->data, bytes->size, NULL, &message));
	require(!message_decode(&message, &rig.arena, NULL, &body));
	agent->received[message.kind]++;
	if (agent->fault == FAULT_SILENT)
		return;
	if (message.kind == MESSAGE_LIST)
		say_hello(agent, message.request);
	if (message.kind == MESSAGE_FETCH && agent->fault != FAULT_NO_ENTRIES) {
		entries_add(&entries, &rig.dictionary, body.fetch.ids[0], &rig.arena);
		say(agent, MESSAGE_ENTRIES, message.request, &entries);
	}
	if (message.kind != MESSAGE_CAPTURE)
		return;
	agent->order = body.order;
	if (agent->fault == FAULT_RESTARTS)
		restart(agent);
	else if (agent->fault == FAULT_TOO_LARGE)
		say(agent, MESSAGE_FAILURE, message.request, &failure_too_large);
	else if (agent->fault == FAULT_JOB_ENDED)
		say(agent, MESSAGE_FAILURE, message.request,
		    &(struct failure){
			    "no job",
			    "",
			    ENOENT,
			    { &(struct gpu_device){ .address = "0000:3b:00" }, 1, false } });
	else
		send_capture(agent, message.request);
}

static void let_agents_answer(void)
{
	for_each_item(agent, rig.agents, ARRAY_SIZE(rig.agents)) {
		for (uint32_t i = 0; i < agent->inbox_count; i++) {
			obey(agent, &agent->inbox[i]);
			free(msgpack_sbuffer_release(&agent->inbox[i]));
		}
		agent->inbox_count = 0;
	}
}

/* Every agent announces the job, and then the one at @index gets its @fault. */
static void connect_agents(uint32_t index, enum fault fault)
{
	for (uint32_t i = 0; i < HOST_COUNT; i++) {
		rig.agents[i] = (struct scripted){ .connection.send = on_send, .rank = i };
		rig.agents[i].fault =
			i == index && fault == FAULT_OLD_PROTOCOL ? fault : FAULT_NONE;
		say_hello(&rig.agents[i], 0);
	}
	rig.agents[index].fault = fault;
}

static void on_answer(void *context _unused_, struct query_result *answer)
{
	rig.answer = *answer;
	rig.answered = true;
}

static struct query_result *ask(enum query_kind kind, const char *job, uint32_t uid)
{
	const struct query query = { .kind = kind,
				     .selector.job = job,
				     .timeout_ns = 3 * NS_PER_S / 2 };
	struct hub_request *request;

	query_result_deinit(&rig.answer);
	rig.answered = false;
	require(!hub_ask(rig.hub, &query, uid, on_answer, NULL, NULL, &request));
	while (!rig.answered) {
		uv_run(&rig.loop, UV_RUN_ONCE);
		let_agents_answer();
	}
	let_agents_answer();
	return &rig.answer;
}

static uint32_t count_received(enum message_kind kind)
{
	uint32_t count = 0;

	for_each_item(agent, rig.agents, HOST_COUNT)
		count += agent->received[kind];
	return count;
}

/* The capture has every rank but that of gpu1, and says @why. */
static void assert_one_host_is_missing(const char *why)
{
	const struct capture *capture = ask(QUERY_CAPTURE, "81234", ANY_USER)->capture;
	uint32_t sampled = 0;

	require(capture && capture->host_count == HOST_COUNT);
	for_each_item(process, capture->processes, capture->process_count)
		sampled += process->sample_count;
	assert_int_equal(sampled, HOST_COUNT - 1);
	assert_non_null(dictionary_stack(&capture->dictionary, rig.stack_id));
	for_each_item(host, capture->hosts, HOST_COUNT) {
		require(host->gap_count == text_equal(host->name, "gpu1"));
		if (!host->gap_count)
			continue;
		assert_contains(host->gaps->what, why);
		assert_false(host->fully_scanned);
		assert_true(rig.agents[1].fault == FAULT_OLD_PROTOCOL ||
			    rankset_contains(&host->ranks, 1));
	}
}

TEST(test_a_stack_that_all_hosts_share_is_fetched_once)
{
	connect_agents(0, FAULT_NONE);

	const struct capture *capture = ask(QUERY_CAPTURE, "81234", OWNER)->capture;
	require(capture);
	assert_int_equal(capture->process_count, HOST_COUNT);
	assert_non_null(dictionary_stack(&capture->dictionary, rig.stack_id));
	assert_int_equal(count_received(MESSAGE_FETCH), 1);
	assert_int_equal(count_received(MESSAGE_LIST), 0);
	assert_int_equal(count_received(MESSAGE_CANCEL), HOST_COUNT);
	for_each_item(agent, rig.agents, HOST_COUNT) {
		assert_int_equal(agent->order.schedule.start_ns, capture->info.start_ns);
		assert_int_equal(agent->order.uid, OWNER);
	}
}

TEST(test_a_stack_that_does_not_come_is_fetched_from_another_host)
{
	connect_agents(0, FAULT_NO_ENTRIES);

	const struct capture *capture = ask(QUERY_CAPTURE, "81234", ANY_USER)->capture;
	require(capture);
	assert_non_null(dictionary_stack(&capture->dictionary, rig.stack_id));
	assert_int_equal(count_received(MESSAGE_FETCH), 2);
}

TEST(test_a_silent_host_is_named_with_its_ranks)
{
	connect_agents(1, FAULT_SILENT);
	assert_one_host_is_missing("did not answer within 1.5 s");
}

TEST(test_a_closed_connection_is_not_waited_for)
{
	connect_agents(1, FAULT_CLOSED);
	assert_one_host_is_missing("connection has closed");
}

TEST(test_an_agent_that_restarts_misses_one_capture_and_is_in_the_next)
{
	connect_agents(1, FAULT_RESTARTS);
	assert_one_host_is_missing("connection has closed");

	const struct capture *capture = ask(QUERY_CAPTURE, "81234", ANY_USER)->capture;
	require(capture);
	assert_int_equal(capture->process_count, HOST_COUNT);
}

TEST(test_nonsense_costs_only_its_host_and_is_counted)
{
	connect_agents(1, FAULT_WILD_INDEX);
	assert_one_host_is_missing("a reply that cannot be read");
	assert_int_equal(ask(QUERY_NODES, NULL, ANY_USER)->listing.refused_messages, 1);
}

TEST(test_a_reply_that_is_too_large_is_named_and_counted)
{
	connect_agents(1, FAULT_TOO_LARGE);
	assert_one_host_is_missing("too large");
	assert_int_equal(ask(QUERY_NODES, NULL, ANY_USER)->listing.refused_messages, 1);
}

TEST(test_an_agent_with_another_protocol_is_named_and_not_asked)
{
	connect_agents(1, FAULT_OLD_PROTOCOL);
	assert_one_host_is_missing("hangdx 0.0.9, speaks protocol 0");
	assert_int_equal(rig.agents[1].received[MESSAGE_CAPTURE], 0);
}

TEST(test_a_job_that_has_ended_since_it_was_announced_is_looked_for_again)
{
	connect_agents(0, FAULT_NONE);
	for_each_item(agent, rig.agents, HOST_COUNT)
		agent->fault = FAULT_JOB_ENDED;
	assert_contains(ask(QUERY_CAPTURE, "81234", ANY_USER)->error.message, "no job 81234");
	assert_int_equal(count_received(MESSAGE_LIST), HOST_COUNT);
}

TEST(test_a_host_that_has_lost_its_ranks_is_still_asked_what_its_gpus_have_logged)
{
	connect_agents(1, FAULT_JOB_ENDED);
	say_hello(&rig.agents[1], UINT32_MAX);

	const struct capture *capture = ask(QUERY_CAPTURE, "81234", OWNER)->capture;

	require(capture && capture->host_count == HOST_COUNT);
	for_each_item(host, capture->hosts, HOST_COUNT) {
		assert_int_equal(host->gpus.device_count, text_equal(host->name, "gpu1"));
		assert_int_equal(host->ranks.range_count, !text_equal(host->name, "gpu1"));
	}
}

TEST(test_another_users_job_is_neither_listed_nor_named_nor_asked_for)
{
	connect_agents(0, FAULT_NONE);
	assert_int_equal(ask(QUERY_JOBS, NULL, OWNER)->listing.job_count, 1);
	assert_int_equal(ask(QUERY_JOBS, NULL, OWNER + 1)->listing.job_count, 0);
	assert_int_equal(ask(QUERY_CAPTURE, "81234", OWNER + 1)->error.code, -ENOENT);
	assert_null(strstr(rig.answer.error.message, "srun-1"));
	assert_int_equal(count_received(MESSAGE_CAPTURE), 0);
}

TEST(test_a_list_of_jobs_that_is_too_long_is_cut_and_counted)
{
	struct found_job *jobs = arena_new(&rig.arena, struct found_job, HELLO_JOBS_MAX);
	const char *program = arena_printf(&rig.arena, "%1000s", "train.py");

	connect_agents(0, FAULT_NONE);
	for_each_item(job, jobs, HELLO_JOBS_MAX)
		job->program = program;
	say(rig.agents, MESSAGE_HELLO, 0,
	    &(struct hello){
		    .name = "gpu0", .jobs = jobs, .job_count = HELLO_JOBS_MAX, .has_jobs = true });
	assert_in_range(rig.agents->connection.node->job_count, 2, HELLO_JOBS_MAX - 1);
	assert_int_equal(ask(QUERY_NODES, NULL, ANY_USER)->listing.refused_messages, 1);
}

TEST(test_a_host_is_found_without_its_domain_unless_that_is_ambiguous)
{
	struct host_table *host_table = &hub_get_state(rig.hub)->host_table;
	const struct node *first = host_table_expect(host_table, "gpu1.east");
	const struct node *second = host_table_expect(host_table, "gpu2");

	assert_ptr_equal(host_table_find(host_table, "GPU1"), first);
	assert_ptr_equal(host_table_find(host_table, "gpu2.east"), second);
	assert_null(host_table_find(host_table, "gpu1.west"));
	assert_null(host_table_find(host_table, "gpu"));
	host_table_expect(host_table, "gpu1.west");
	assert_null(host_table_find(host_table, "gpu1"));
	assert_ptr_equal(host_table_find(host_table, "gpu1.east"), first);
}

static int set_up(void **state _unused_)
{
	struct frame frame = { .function = "all_reduce" };

	memset(&rig, 0, sizeof(rig));
	rig.arena = ARENA_INIT(1 << 20);
	rig.dictionary = DICTIONARY_INIT(1 << 20);
	rig.stack_id = dictionary_add_stack(&rig.dictionary,
					    &(struct stack){ .frames = &frame, .frame_count = 1 })
			       ->id;
	return loop_init(&rig.loop, NULL) ?: hub_create(&rig.loop, false, &rig.hub);
}

static int tear_down(void **state _unused_)
{
	query_result_deinit(&rig.answer);
	hub_close(rig.hub);
	dictionary_deinit(&rig.dictionary);
	arena_deinit(&rig.arena);
	uv_run(&rig.loop, UV_RUN_DEFAULT);
	return uv_loop_close(&rig.loop);
}

#define WITH_HUB(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_HUB(test_a_stack_that_all_hosts_share_is_fetched_once),
		WITH_HUB(test_a_stack_that_does_not_come_is_fetched_from_another_host),
		WITH_HUB(test_a_silent_host_is_named_with_its_ranks),
		WITH_HUB(test_a_closed_connection_is_not_waited_for),
		WITH_HUB(test_an_agent_that_restarts_misses_one_capture_and_is_in_the_next),
		WITH_HUB(test_nonsense_costs_only_its_host_and_is_counted),
		WITH_HUB(test_a_reply_that_is_too_large_is_named_and_counted),
		WITH_HUB(test_an_agent_with_another_protocol_is_named_and_not_asked),
		WITH_HUB(test_a_job_that_has_ended_since_it_was_announced_is_looked_for_again),
		WITH_HUB(
			test_a_host_that_has_lost_its_ranks_is_still_asked_what_its_gpus_have_logged),
		WITH_HUB(test_another_users_job_is_neither_listed_nor_named_nor_asked_for),
		WITH_HUB(test_a_list_of_jobs_that_is_too_long_is_cut_and_counted),
		WITH_HUB(test_a_host_is_found_without_its_domain_unless_that_is_ambiguous),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
