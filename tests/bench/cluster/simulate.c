// SPDX-License-Identifier: MIT
/*
 * The parts of tests/bench/cluster/run.py that have to be fast:
 *
 *	simulate agents FIRST END ADDRESS KEY BEATS [JOB]	those hosts' agents, over CURVE
 *	simulate bare HOSTS ADDRESS KEY		a peer that only sends a request and counts replies
 *	simulate merge JOB			the hub's merge and the analysis, with no sockets
 *
 * JOB is CAPTURE HOSTS AGE_S FORM, where FORM is "summary" or "whole". An agent works its replies
 * out before it dials, and sends each round when the order says. With no JOB it answers anything
 * with 1 KB. It sends its first BEATS heartbeats without a pause, and a line is printed when all
 * agents have.
 */
#include <sys/epoll.h>
#include <sys/param.h>
#include <zmq.h>

#include "base/clock.h"
#include "base/loop.h"
#include "base/text.h"
#include "coordinator/analysis/analysis.h"
#include "coordinator/hub/requests/capture_builder.h"
#include "protocol/capture_file.h"
#include "protocol/keys.h"
#include "tests/bench/cluster/model.h"

#define ARENA_BYTES (256 << 20)
#define WINDOW_NS (5 * NS_PER_S)
#define REPLIES_MAX 65
#define EVENTS_MAX 256
#define TICK_MS 100
#define UNANSWERED_NS (10 * NS_PER_S) /* a busy hub closes some new connections */
#define BARE_REPLY_BYTES 1024
#define MERGED_ROUNDS 2 /* which settle an old hang */
#define JOB_WORDS 4
#define ROUTE_SIZE 5
#define REQUEST_OFFSET 2 /* in a message */

struct simulated {
	void *socket;
	uint32_t host;
	uint32_t beats;
	int64_t hello_due_ns;
	bool is_welcomed;
	msgpack_sbuffer *replies;
	uint32_t request; /* 0 with no capture under way */
	uint32_t next_reply;
};

struct fleet {
	struct model model;
	struct capture_order order;
	int64_t due_ns[REPLIES_MAX]; /* on the wall clock */
	int64_t next_due_ns;
	uint32_t reply_count;
	uint32_t age;
	uint32_t young_count;
	msgpack_sbuffer out;
};

static uint32_t number(const char *text)
{
	return strtoul(text, NULL, 10);
}

/* Return: the order that the hub will give. */
static struct capture_order load_job(char **argv, struct model *ret)
{
	model_load(ret, argv[0], number(argv[1]), number(argv[2]) * NS_PER_S);
	return (struct capture_order){
		.schedule = schedule_for(WINDOW_NS, NS_PER_S, ret->host_count * MODEL_RANKS),
		.wants_summary = text_equal(argv[3], "summary"),
	};
}

static void set_option(void *socket, int option, int value)
{
	model_check(zmq_setsockopt(socket, option, &value, sizeof(value)) ? -errno : 0, NULL);
}

static struct keys load_keys(const char *path)
{
	struct error err = { 0 };
	struct keys keys;

	model_check(keys_load(path, &err, &keys), &err);
	return keys;
}

static void say_hello(struct fleet *fleet, struct simulated *agent, uint32_t request,
		      bool with_jobs)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(ARENA_BYTES);
	struct found_job found = model_job(&fleet->model, &arena, agent->host);
	const struct hello hello = { .name = model_host_name(&arena, agent->host),
				     .version = HANGDX_VERSION,
				     .instance = agent->host,
				     .sent_ns = clock_wall_ns(),
				     .jobs = &found,
				     .job_count = with_jobs,
				     .has_jobs = with_jobs };

	model_check(message_encode(MESSAGE_HELLO, request, &hello, &fleet->out), NULL);
	zmq_send(agent->socket, fleet->out.data, fleet->out.size, ZMQ_DONTWAIT);
	agent->hello_due_ns = agent->is_welcomed ? 0 : clock_monotonic_ns() + UNANSWERED_NS;
}

static void send_due(struct fleet *fleet, struct simulated *agent, int64_t now_ns)
{
	for (; agent->request && agent->next_reply < fleet->reply_count; agent->next_reply++) {
		msgpack_sbuffer *reply = &agent->replies[agent->next_reply];

		if (fleet->due_ns[agent->next_reply] > now_ns) {
			fleet->next_due_ns =
				MIN(fleet->next_due_ns, fleet->due_ns[agent->next_reply]);
			return;
		}
		if (!reply->size)
			continue;
		memcpy(reply->data + REQUEST_OFFSET, &agent->request, sizeof(agent->request));
		zmq_send(agent->socket, reply->data, reply->size, 0);
	}
}

static void begin_capture(struct fleet *fleet, struct simulated *agent, uint32_t request,
			  const struct capture_order *order)
{
	struct error err = { 0 };

	if (schedule_round_count(&order->schedule) + 1 != fleet->reply_count ||
	    order->wants_summary != fleet->order.wants_summary)
		model_check(error_say(&err, -EINVAL, "the hub has given another order"), &err);
	for (uint32_t i = 1; i < fleet->reply_count; i++)
		fleet->due_ns[i] =
			order->schedule.start_ns + schedule_offset_ns(&order->schedule, i - 1);
	agent->request = request;
	agent->next_reply = 0;
	send_due(fleet, agent, clock_wall_ns());
}

static void answer(struct fleet *fleet, struct simulated *agent, zmq_msg_t *frame)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(ARENA_BYTES);
	struct error err = { 0 };
	union message_body body;
	struct message message;

	model_check(message_open(zmq_msg_data(frame), zmq_msg_size(frame), &err, &message)
			    ?: message_decode(&message, &arena, &err, &body),
		    &err);
	if (message.kind == MESSAGE_WELCOME && agent->beats < fleet->age) {
		say_hello(fleet, agent, 0, false);
		if (++agent->beats == fleet->age && !--fleet->young_count)
			dprintf(STDOUT_FILENO, "aged\n");
	} else if (message.kind == MESSAGE_WELCOME && body.welcome.echo_ns) {
		agent->is_welcomed = true;
		agent->hello_due_ns = clock_monotonic_ns() + body.welcome.interval_ms * NS_PER_MS;
	} else if (message.kind == MESSAGE_WELCOME || message.kind == MESSAGE_LIST) {
		say_hello(fleet, agent, message.request, true);
	} else if (message.kind == MESSAGE_FETCH) {
		model_entries(&fleet->model, message.request, &body.fetch, &fleet->out);
		zmq_send(agent->socket, fleet->out.data, fleet->out.size, 0);
	} else if (message.kind == MESSAGE_CAPTURE) {
		begin_capture(fleet, agent, message.request, &body.order);
	} else if (message.kind == MESSAGE_CANCEL) {
		agent->request = 0;
	}
}

static void drain(struct fleet *fleet, struct simulated *agent)
{
	static const char bare_reply[BARE_REPLY_BYTES];
	zmq_msg_t frame;

	zmq_msg_init(&frame);
	while (zmq_msg_recv(&frame, agent->socket, ZMQ_DONTWAIT) >= 0) {
		if (fleet->model.capture)
			answer(fleet, agent, &frame);
		else
			zmq_send(agent->socket, bare_reply, sizeof(bare_reply), 0);
	}
	zmq_msg_close(&frame);
}

static void prepare(const struct fleet *fleet, struct model *model, struct simulated *agent)
{
	msgpack_sbuffer roomy[REPLIES_MAX] = { 0 };

	model_replies(model, agent->host, &fleet->order, roomy);
	agent->replies = calloc(fleet->reply_count, sizeof(*agent->replies));
	for (uint32_t i = 0; i < fleet->reply_count; i++)
		agent->replies[i] =
			(msgpack_sbuffer){ roomy[i].size, realloc(roomy[i].data, roomy[i].size),
					   roomy[i].size };
}

static void dial(struct simulated *agent, void *zmq, int epoll_fd, const char *address,
		 const struct keys *keys)
{
	int fd;

	agent->socket = zmq_socket(zmq, ZMQ_DEALER);
	model_check(agent->socket ? 0 : -errno, NULL);
	set_option(agent->socket, ZMQ_PROBE_ROUTER, 1);
	set_option(agent->socket, ZMQ_HANDSHAKE_IVL, 0);
	zmq_setsockopt(agent->socket, ZMQ_CURVE_SERVERKEY, &keys->coordinator, KEY_BYTES);
	zmq_setsockopt(agent->socket, ZMQ_CURVE_PUBLICKEY, &keys->public, KEY_BYTES);
	zmq_setsockopt(agent->socket, ZMQ_CURVE_SECRETKEY, &keys->secret, KEY_BYTES);
	zmq_getsockopt(agent->socket, ZMQ_FD, &fd, &(size_t){ sizeof(fd) });
	epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN, { .ptr = agent } });
	model_check(zmq_connect(agent->socket, address) ? -errno : 0, NULL);
}

static void tick(struct fleet *fleet, struct simulated *agents, uint32_t count)
{
	int64_t now_ns = clock_monotonic_ns(), wall_ns = clock_wall_ns();

	fleet->next_due_ns = wall_ns + TICK_MS * NS_PER_MS;
	for_each_item(agent, agents, count) {
		uint32_t next_reply = agent->next_reply;
		bool beats = agent->hello_due_ns && agent->hello_due_ns < now_ns;

		send_due(fleet, agent, wall_ns);
		if (beats)
			say_hello(fleet, agent, 0, !agent->is_welcomed);
		if (beats || agent->next_reply != next_reply)
			drain(fleet, agent);
	}
}

static _Noreturn void run_agents(char **argv)
{
	uint32_t first = number(argv[0]), count = number(argv[1]) - first;
	struct simulated *agents = calloc(count, sizeof(*agents));
	struct fleet fleet = { .age = number(argv[4]), .young_count = count };
	struct keys keys = load_keys(argv[3]);
	int epoll_fd = epoll_create1(0);
	void *zmq = zmq_ctx_new();

	if (argv[5])
		fleet.order = load_job(argv + 5, &fleet.model);
	fleet.reply_count = argv[5] ? 1 + schedule_round_count(&fleet.order.schedule) : 0;
	zmq_ctx_set(zmq, ZMQ_MAX_SOCKETS, count);
	for_each_item(agent, agents, count) {
		agent->host = first + (agent - agents);
		if (fleet.reply_count)
			prepare(&fleet, &fleet.model, agent);
	}
	for_each_item(agent, agents, count) {
		dial(agent, zmq, epoll_fd, argv[2], &keys);
		agent->hello_due_ns = argv[5] ? clock_monotonic_ns() + UNANSWERED_NS : 0;
		drain(&fleet, agent);
	}
	for (;;) {
		struct epoll_event events[EVENTS_MAX];
		int64_t left_ns = MAX(fleet.next_due_ns - clock_wall_ns(), 0);
		int ready = epoll_wait(epoll_fd, events, EVENTS_MAX, howmany(left_ns, NS_PER_MS));

		for (int i = 0; i < ready; i++)
			drain(&fleet, events[i].data.ptr);
		if (clock_wall_ns() >= fleet.next_due_ns)
			tick(&fleet, agents, count);
	}
}

static void receive(void *socket, char route[ROUTE_SIZE])
{
	char nothing;

	zmq_recv(socket, route, ROUTE_SIZE, 0);
	zmq_recv(socket, &nothing, 0, 0);
}

/* For each line of input, prints the seconds of a round trip. */
static int run_bare(char **argv)
{
	uint32_t count = number(argv[0]);
	const struct capture_order order = { .selector.job = "job",
					     .schedule = schedule_for(WINDOW_NS, NS_PER_S, count) };
	_cleanup_(freep) char(*routes)[ROUTE_SIZE] = calloc(count + 1, ROUTE_SIZE);
	_cleanup_(msgpack_sbuffer_destroy) msgpack_sbuffer request = { 0 };
	void *socket = zmq_socket(zmq_ctx_new(), ZMQ_ROUTER);
	struct keys keys = load_keys(argv[2]);

	set_option(socket, ZMQ_BACKLOG, count);
	set_option(socket, ZMQ_HANDSHAKE_IVL, 0);
	set_option(socket, ZMQ_CURVE_SERVER, 1);
	zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, &keys.secret, KEY_BYTES);
	model_check(zmq_bind(socket, argv[1]) ? -errno : 0, NULL);
	model_check(message_encode(MESSAGE_CAPTURE, 1, &order, &request), NULL);
	for (uint32_t i = 0; i < count; i++)
		receive(socket, routes[i]);
	while (getchar() == '\n') {
		int64_t start_ns = clock_monotonic_ns();

		for (uint32_t i = 0; i < count; i++) {
			zmq_send(socket, routes[i], ROUTE_SIZE, ZMQ_SNDMORE);
			zmq_send(socket, request.data, request.size, 0);
		}
		for (uint32_t i = 0; i < count; i++)
			receive(socket, routes[count]);
		printf("%f\n", (double)(clock_monotonic_ns() - start_ns) / NS_PER_S);
		fflush(stdout);
	}
	return EXIT_CODE_OK;
}

struct merging {
	struct model model;
	struct capture_builder *builder;
	msgpack_sbuffer entries;
};

static void on_fetch(void *context, uint32_t host _unused_, const struct fetch *fetch)
{
	struct merging *merging = context;

	model_entries(&merging->model, 0, fetch, &merging->entries);
}

static void feed(struct merging *merging, uint32_t host, msgpack_sbuffer *bytes)
{
	struct error err = { 0 };
	struct message message;

	model_check(message_open(bytes->data, bytes->size, &err, &message)
			    ?: capture_builder_add(merging->builder, host, &message, &err),
		    &err);
	msgpack_sbuffer_clear(bytes);
}

static double cpu_s(void)
{
	return (double)clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) / NS_PER_S;
}

/*
 * Prints the CPU seconds of the merge, of the analysis and of making the file; the bytes from a
 * host, of the file and of the capture in memory; and the culprits.
 */
static int run_builder(char **argv)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(ARENA_BYTES);
	_cleanup_(verdict_destroyp) struct verdict *verdict = NULL;
	_cleanup_(msgpack_sbuffer_destroy) msgpack_sbuffer file = { 0 };
	struct merging merging = { 0 };
	struct fleet fleet = { .order = load_job(argv, &merging.model),
			       .reply_count = 1 + MERGED_ROUNDS };
	uint32_t count = merging.model.host_count;
	struct simulated *agents = arena_new(&arena, struct simulated, count);
	struct host *hosts = arena_new(&arena, struct host, count);
	size_t bytes = 0;

	fleet.order.schedule.duration_ns =
		schedule_offset_ns(&fleet.order.schedule, MERGED_ROUNDS - 1);
	for (uint32_t host = 0; host < count; host++) {
		hosts[host].name = model_host_name(&arena, host);
		agents[host].host = host;
		prepare(&fleet, &merging.model, &agents[host]);
	}

	const struct capture_info info = { .is_summary = fleet.order.wants_summary };
	double began_s = cpu_s();

	model_check(capture_builder_create(&info, hosts, count, MERGED_ROUNDS, on_fetch, &merging,
					   &merging.builder),
		    NULL);
	for (uint32_t i = 0; i < fleet.reply_count; i++) {
		for_each_item(agent, agents, count) {
			if (!agent->replies[i].size)
				continue;
			bytes += agent->replies[i].size;
			feed(&merging, agent->host, &agent->replies[i]);
			if (merging.entries.size)
				feed(&merging, agent->host, &merging.entries);
		}
	}

	const struct capture *capture = *capture_builder_capture(merging.builder);
	double merged_s = cpu_s();

	model_check(analysis_judge(capture, &verdict), NULL);

	double judged_s = cpu_s();

	model_check(capture_file_encode(capture, &file), NULL);
	printf("%f %f %f %zu %zu %zu %s\n", merged_s - began_s, judged_s - merged_s,
	       cpu_s() - judged_s, bytes / (count ?: 1), file.size, capture->arena.used,
	       rankset_text(&verdict->culprits, &arena, CODEC_TEXT_MAX));
	return EXIT_CODE_OK;
}

int main(int argc, char **argv)
{
	loop_raise_descriptor_limit();
	if ((argc == 7 || argc == 7 + JOB_WORDS) && text_equal(argv[1], "agents"))
		run_agents(argv + 2);
	if (argc == 5 && text_equal(argv[1], "bare"))
		return run_bare(argv + 2);
	if (argc == 2 + JOB_WORDS && text_equal(argv[1], "merge"))
		return run_builder(argv + 2);
	fputs("simulate: see the head of tests/bench/cluster/simulate.c for its usage\n", stderr);
	return EXIT_CODE_USAGE;
}
