// SPDX-License-Identifier: MIT
#include "coordinator/hub/hosts/host_table.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/index.h"
#include "base/log.h"
#include "base/text.h"

#define HEARTBEAT_MS 2000
#define HEARTBEATS_PER_S 500 /* of all agents: in a large cluster, each beats more slowly */
#define HEARTBEAT_MAX_MS 30000
#define HEARTBEATS_MISSED_MAX 4
#define CHALLENGE_NS (2 * NS_PER_S)
#define REMEMBER_NS (24 * NS_PER_S * 3600)
#define JOBS_BYTES_MAX (256 << 10) /* a longer list is cut, counted and logged */
#define VERSION_BYTES_MAX 32

static bool replace_text(char **text, const char *by, size_t most)
{
	char *copy = strndup(by, most);

	if (copy) {
		free(*text);
		*text = copy;
	}
	return copy;
}

static void node_destroy(struct node *node)
{
	if (!node)
		return;
	if (node->connection)
		node->connection->node = NULL;
	free(node->name);
	free(node->stem);
	free(node->version);
	free(node->trouble);
	free(node->jobs);
	free(node);
}
DEFINE_CLEANUP(struct node, node_destroy)

static struct node *find_exactly(const struct host_table *host_table, const char *name)
{
	struct node *node;

	HASH_FIND_STR(host_table->nodes, name, node);
	return node;
}

static struct node *find_stem(const struct host_table *host_table, const char *name,
			      char ret_stem[HOST_NAME_BYTES_MAX + 1])
{
	size_t length = 0;
	struct node *node;

	for (; length < HOST_NAME_BYTES_MAX && name[length] && name[length] != '.'; length++)
		ret_stem[length] = tolower((unsigned char)name[length]);
	ret_stem[length] = '\0';
	HASH_FIND(by_stem, host_table->stems, ret_stem, length, node);
	return node;
}

static bool index_node(struct host_table *host_table, struct node *node)
{
	char stem[HOST_NAME_BYTES_MAX + 1];
	struct node *twin = find_stem(host_table, node->name, stem);

	HASH_ADD_KEYPTR(hh, host_table->nodes, node->name, strlen(node->name), node);
	if (!node->hh.tbl)
		return false;
	if (twin)
		twin->shares_stem = true;
	else if ((node->stem = strdup(stem)))
		HASH_ADD_KEYPTR(by_stem, host_table->stems, node->stem, strlen(stem), node);
	return true;
}

static void unindex_node(struct host_table *host_table, struct node *node)
{
	HASH_DEL(host_table->nodes, node);
	if (node->stem && node->by_stem.tbl)
		HASH_DELETE(by_stem, host_table->stems, node);
	free(take_ptr(node->stem));
}

static struct node *add_node(struct host_table *host_table, const char *name, const char *trouble)
{
	_cleanup_(node_destroyp) struct node *node = calloc(1, sizeof(*node));

	if (!node || HASH_COUNT(host_table->nodes) == LISTING_NODES_MAX ||
	    !(node->name = strdup(name)) || !(node->version = strdup("")) ||
	    !(node->trouble = strdup(trouble)))
		return NULL;
	node->state = NODE_LOST;
	node->heard_ns = clock_monotonic_ns();
	return index_node(host_table, node) ? take_ptr(node) : NULL;
}

void host_table_deinit(struct host_table *host_table)
{
	struct node *node = host_table->nodes;

	HASH_CLEAR(hh, host_table->nodes);
	HASH_CLEAR(by_stem, host_table->stems);
	for (struct node *next; node; node = next) {
		next = node->hh.next;
		node_destroy(node);
	}
	msgpack_sbuffer_destroy(&host_table->out);
}

static bool is_called(const struct node *node, const char *name)
{
	return *name && rank_map_entry_is_on(&(struct rank_map_entry){ .host = name }, node->name);
}

struct node *host_table_find(const struct host_table *host_table, const char *name)
{
	struct node *node = find_exactly(host_table, name);
	char stem[HOST_NAME_BYTES_MAX + 1];

	if (node)
		return node;
	node = find_stem(host_table, name, stem);
	return node && !node->shares_stem && is_called(node, name) ? node : NULL;
}

struct node *host_table_expect(struct host_table *host_table, const char *name)
{
	struct node *node = find_exactly(host_table, name)
				    ? NULL
				    : add_node(host_table, name, "its agent did not start in time");

	if (node) {
		node->state = NODE_EXPECTED;
		host_table->expected_count++;
	}
	return node;
}

static void set_state(struct host_table *host_table, struct node *node, enum node_state state)
{
	host_table->expected_count -= node->state == NODE_EXPECTED;
	node->state = state;
	node->has_left &= state == NODE_LOST;
}

void host_table_set_trouble(struct node *node, const char *why)
{
	char escaped[TEXT_ESCAPED_SIZE(NODE_TROUBLE_MAX)];

	text_escape(why, strnlen(why, NODE_TROUBLE_MAX), escaped);
	replace_text(&node->trouble, escaped, sizeof(escaped));
}

void host_table_lose(struct host_table *host_table, struct node *node, const char *why)
{
	if (host_table->is_service && node->state == NODE_UP && !node->has_left)
		log_line("lost %s: %s", node->name, why);
	host_table_set_trouble(node, why);
	set_state(host_table, node, NODE_LOST);
	node->generation++;
}

void host_table_disconnect(struct host_table *host_table, struct agent_connection *connection,
			   const char *why)
{
	struct node *node = take_ptr(connection->node);

	if (!node)
		return;
	node->connection = NULL;
	if (node->state != NODE_LOST)
		host_table_lose(host_table, node, why);
}

int host_table_send(struct host_table *host_table, struct node *node,
		    const msgpack_sbuffer *message)
{
	int result = node->connection ? node->connection->send(node->connection, message->data,
							       message->size)
				      : -EHOSTUNREACH;

	if (result && result != -EAGAIN && node->connection)
		host_table_disconnect(host_table, node->connection,
				      "its agent's connection has closed");
	return result;
}

static uint32_t heartbeat_ms(const struct host_table *host_table)
{
	uint32_t spread_ms = HASH_COUNT(host_table->nodes) * 1000 / HEARTBEATS_PER_S;

	return MIN(MAX(spread_ms, HEARTBEAT_MS), HEARTBEAT_MAX_MS);
}

static void welcome(struct host_table *host_table, struct agent_connection *connection,
		    int64_t echo_ns, const char *refusal)
{
	const struct welcome body = { echo_ns, clock_wall_ns(), heartbeat_ms(host_table), refusal };

	if (!message_encode(MESSAGE_WELCOME, 0, &body, &host_table->out) &&
	    connection->send(connection, host_table->out.data, host_table->out.size) ==
		    -EHOSTUNREACH)
		host_table_disconnect(host_table, connection, "its agent's connection has closed");
}

void host_table_greet(struct host_table *host_table, struct agent_connection *connection)
{
	welcome(host_table, connection, 0, "");
}

void host_table_refuse(struct host_table *host_table, struct agent_connection *connection,
		       const struct hello *hello, const char *why)
{
	welcome(host_table, connection, hello->sent_ns ?: 1, why);
}

/* The host that was meant keeps the name that the user knows it by. */
static struct node *choose_candidate(struct host_table *host_table,
				     const struct agent_connection *connection, const char *name)
{
	struct node *spare = NULL;

	for_each_item(candidate, connection->candidates, connection->candidate_count) {
		if ((*candidate)->connection)
			continue;
		if (connection->candidate_count == 1 || is_called(*candidate, name))
			return *candidate;
		spare = *candidate;
	}
	if (!spare || find_exactly(host_table, name))
		return spare;

	/* Its scheduler knows it by another name, and which one cannot be told. */
	unindex_node(host_table, spare);
	replace_text(&spare->name, name, HOST_NAME_BYTES_MAX);
	index_node(host_table, spare);
	return spare;
}

/* A restarted agent takes its name back, but not from one that still answers. */
static bool gives_way(struct host_table *host_table, struct node *node, const struct hello *hello)
{
	int64_t now_ns = clock_monotonic_ns();

	if (node->state != NODE_UP || node->instance == hello->instance)
		return true;
	if (node->challenged_ns > node->heard_ns)
		return now_ns - node->challenged_ns >= CHALLENGE_NS;
	node->challenged_ns = now_ns;
	host_table_greet(host_table, node->connection);
	return !node->connection;
}

static const char *attach(struct host_table *host_table, struct agent_connection *connection,
			  const struct hello *hello)
{
	struct node *node = connection->candidates ? choose_candidate(host_table, connection, hello->name)
					     : find_exactly(host_table, hello->name)
						       ?: add_node(host_table, hello->name, "");

	if (!node)
		return "the hub has no room for another host";
	if (!gives_way(host_table, node, hello))
		return "another agent has the same name; give each its own with --name";
	if (node->connection)
		host_table_disconnect(host_table, node->connection, "its agent has connected anew");
	node->connection = connection;
	node->instance = hello->instance;
	connection->node = node;
	if (strlen(hello->version) <= VERSION_BYTES_MAX)
		replace_text(&node->version, hello->version, VERSION_BYTES_MAX);
	return NULL;
}

/* Of a list that is too long, the first jobs are kept: it may be one user's doing. */
static uint64_t key_of_job(const struct job *job)
{
	return hash_text(job->uid, job->name) | 1;
}

bool node_has_lost_job(const struct node *node, const struct job *job)
{
	for_each_item(ended, &node->ended_jobs[0], NODE_ENDED_JOBS_MAX)
		if (ended->key == key_of_job(job))
			return clock_monotonic_ns() - ended->ended_ns < NODE_ENDED_JOB_S * NS_PER_S;
	return false;
}

static void note_ended_jobs(struct node *node, const struct hello *hello)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(MESSAGE_DECODED_MAX);
	struct hello before = host_table_jobs(node, &arena);
	struct index running = { 0 };

	for_each_item(found, hello->jobs, hello->job_count) {
		uint64_t key = key_of_job(&found->job);

		index_add(&running, &arena, key);
		for_each_item(ended, &node->ended_jobs[0], NODE_ENDED_JOBS_MAX)
			if (ended->key == key)
				ended->key = 0;
	}
	for_each_item(found, before.jobs, arena.failed ? 0 : before.job_count) {
		uint64_t key = key_of_job(&found->job);

		if (index_find(&running, key) != INDEX_NONE)
			continue;
		memmove(&node->ended_jobs[1], &node->ended_jobs[0],
			(NODE_ENDED_JOBS_MAX - 1) * sizeof(*node->ended_jobs));
		node->ended_jobs[0] = (struct ended_job){ key, clock_monotonic_ns() };
	}
}

static int keep_jobs(struct host_table *host_table, struct node *node, const struct hello *hello,
		     struct error *err)
{
	struct hello jobs = { .jobs = hello->jobs, .job_count = hello->job_count };

	for_each_item(found, jobs.jobs, jobs.job_count) {
		if (!rankset_is_valid(&found->ranks) || found->job.world_size > RANKS_MAX)
			return error_say(err, -EBADMSG, "it lists impossible ranks for a job");
	}
	note_ended_jobs(node, hello);
	for (;; jobs.job_count /= 2) {
		msgpack_sbuffer_clear(&host_table->out);
		if (codec_encode(&hello_codec, &jobs, &host_table->out))
			return error_set(err, -ENOMEM, "cannot keep its jobs");
		if (host_table->out.size <= JOBS_BYTES_MAX)
			break;
	}

	void *copy = realloc(node->jobs, host_table->out.size);
	if (!copy)
		return error_set(err, -ENOMEM, "cannot keep its jobs");
	node->jobs = memcpy(copy, host_table->out.data, host_table->out.size);
	node->jobs_size = host_table->out.size;
	node->job_count = jobs.job_count;
	if (jobs.job_count == hello->job_count)
		return 0;
	return error_say(err, -E2BIG, "its jobs take over %d KB, so only %u of %u are kept",
			 JOBS_BYTES_MAX >> 10, jobs.job_count, hello->job_count);
}

int host_table_hello(struct host_table *host_table, struct agent_connection *connection,
		     const struct hello *hello, uint8_t version, struct error *err)
{
	char why[NODE_TROUBLE_MAX];

	if (!message_is_host_name(hello->name))
		return error_say(err, -EBADMSG, "an agent gave no usable host name");

	const char *refusal = connection->node ? NULL : attach(host_table, connection, hello);
	struct node *node = connection->node;

	if (node) {
		node->heard_ns = clock_monotonic_ns();
		node->patience_ns = HEARTBEATS_MISSED_MAX * NS_PER_MS * heartbeat_ms(host_table);
		node->clock_offset_ns = hello->clock_offset_ns;
		if (node->fails_to_watch != hello->fails_to_watch)
			log_line(hello->fails_to_watch
					 ? "%s is not watched: its agent's workers do not run"
					 : "%s is watched again",
				 node->name);
		node->fails_to_watch = hello->fails_to_watch;
	}
	if (node && version != PROTOCOL_VERSION) {
		snprintf(why, sizeof(why),
			 "its agent, hangdx %s, speaks protocol %u, and hangdx %s speaks %d",
			 node->version, version, HANGDX_VERSION, PROTOCOL_VERSION);
		host_table_lose(host_table, node, refusal = why);
	}
	if (node && !refusal && hello->is_leaving) {
		if (!node->has_left)
			log_line("%s has left: its agent was shut down", node->name);
		node->has_left = true;
		host_table_lose(host_table, node, refusal = "its agent was shut down");
	}
	if (refusal || !node) {
		host_table_refuse(host_table, connection, hello, refusal);
		return 0;
	}
	if (host_table->is_service && node->state != NODE_UP)
		log_line("%s is up, with hangdx %s", node->name, node->version);
	set_state(host_table, node, NODE_UP);
	welcome(host_table, connection, hello->sent_ns ?: 1, "");
	return hello->has_jobs ? keep_jobs(host_table, node, hello, err) : 0;
}

int host_table_forget(struct host_table *host_table, const char *name, struct error *err)
{
	struct node *node = host_table_find(host_table, name);

	if (!node) {
		error_say(err, -ENOENT, "no agent is known on %s", name);
		error_remedy(err, "`hangdx nodes` lists the hosts");
		return -ENOENT;
	}
	if (node->state == NODE_UP) {
		error_say(err, -EBUSY, "the agent on %s still answers", node->name);
		error_remedy(err, "stop that agent, and the host leaves by itself");
		return -EBUSY;
	}
	log_line("%s is forgotten", node->name);
	node->has_left = true;
	node->job_count = 0;
	return 0;
}

void host_table_tick(struct host_table *host_table, int64_t excused_ns)
{
	int64_t now_ns = clock_monotonic_ns();
	struct node *node, *next;

	HASH_ITER(hh, host_table->nodes, node, next) {
		node->patience_ns += excused_ns;
		if (node->state == NODE_UP && now_ns - node->heard_ns > node->patience_ns)
			host_table_lose(host_table, node, "its agent has stopped answering");
		if (host_table->is_service && !node->pins &&
		    (now_ns - node->heard_ns > REMEMBER_NS ||
		     (node->has_left && !node->job_count))) {
			unindex_node(host_table, node);
			node_destroy(node);
		}
	}
}

struct hello host_table_jobs(const struct node *node, struct arena *arena)
{
	struct hello hello;

	if (!node->job_count ||
	    codec_decode(&hello_codec, node->jobs, node->jobs_size, arena, NULL, &hello))
		return (struct hello){ 0 };
	return hello;
}
