// SPDX-License-Identifier: MIT
#include "coordinator/report/listing.h"

#include <inttypes.h>
#include <pwd.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/clock.h"
#include "coordinator/report/json.h"
#include "coordinator/report/table.h"

#define LISTING_BYTES_MAX (1ULL << 30)
#define RANKS_WIDTH 24
#define SILENT_NAMED_MAX 8

static const char *user_name(struct arena *arena, uint32_t uid)
{
	const struct passwd *user = getpwuid(uid);

	return user ? arena_text(arena, user->pw_name, strlen(user->pw_name))
		    : arena_printf(arena, "%u", uid);
}

static const char *hosts_text(struct arena *arena, const char *first, uint32_t count)
{
	return count > 1 ? arena_printf(arena, "%s +%u", first, count - 1) : first;
}

static const char *ranks_text(struct arena *arena, const struct found_job *found, size_t width)
{
	return rankset_is_valid(&found->ranks) ? rankset_text(&found->ranks, arena, width) : "";
}

static void print_jobs(struct table *table, const struct listing *listing)
{
	struct arena *arena = &table->arena;

	if (listing->job_count)
		TABLE_ADD(table, "JOB", "NAME", "USER", "LAUNCHER", "RANKS", "HOSTS", "PROGRAM");
	else
		puts("No job is in sight. For a launcher that is not known, give snapshot --pid or "
		     "--rank-map.");
	for_each_item(listed, listing->jobs, listing->job_count) {
		const struct job *job = &listed->found.job;
		const char *ranks = ranks_text(arena, &listed->found, RANKS_WIDTH);

		TABLE_ADD(table, job_title(job, arena), job->name, user_name(arena, job->uid),
			  *job->launcher ? job->launcher : "-",
			  job->world_size ? arena_printf(arena, "%s of %u", ranks, job->world_size)
					  : ranks,
			  hosts_text(arena, listed->first_host, listed->host_count),
			  listed->found.program);
	}
	table_print(table);
	for_each_item(node, listing->nodes, MIN(listing->node_count, SILENT_NAMED_MAX))
		printf("NOT SEEN  %s: %s\n", node->name, node->trouble);
	if (listing->node_count > SILENT_NAMED_MAX)
		printf("NOT SEEN  %u more hosts; see `hangdx nodes`\n",
		       listing->node_count - SILENT_NAMED_MAX);
}

static void print_nodes(struct table *table, const struct listing *listing)
{
	struct arena *arena = &table->arena;
	uint32_t up = 0;

	if (listing->node_count)
		TABLE_ADD(table, "HOST", "VERSION", "CLOCK", "HEARD", "STATE");
	for_each_item(node, listing->nodes, listing->node_count) {
		bool has_spoken = *node->version;

		up += !*node->trouble;
		TABLE_ADD(table, node->name, has_spoken ? node->version : "-",
			  has_spoken ? arena_printf(arena, "%+.1f ms",
						    (double)node->clock_offset_ns / NS_PER_MS)
				     : "-",
			  has_spoken ? arena_printf(arena, "%" PRId64 " s ago",
						    node->heard_ago_ns / NS_PER_S)
				     : "never",
			  *node->trouble ? arena_printf(arena, "lost: %s", node->trouble) : "up");
	}
	table_print(table);
	printf("%u of %u hosts answer\n", up, listing->node_count);
	if (listing->refused_messages || listing->refused_connections)
		printf("refused so far: %" PRIu64 " messages and %" PRIu64 " connections\n",
		       listing->refused_messages, listing->refused_connections);
}

static const char *status_name(enum check_status status)
{
	return status == CHECK_OK ? "ok" : status == CHECK_LIMITED ? "limited" : "failed";
}

struct node_check {
	struct check check;
	uint32_t place; /* in its host's list */
	uint32_t node;
};

static int compare_checks(const struct node_check *a, const struct node_check *b)
{
	return array_order(a->place, b->place) ?: strcmp(a->check.name, b->check.name)
		       ?: array_order(a->check.status, b->check.status)
		       ?: strcmp(a->check.detail, b->check.detail);
}

static int compare_mentions(const void *a, const void *b)
{
	return compare_checks(a, b)
		       ?: array_order(((const struct node_check *)a)->node,
				      ((const struct node_check *)b)->node);
}

static struct node_check *list_mentions(struct arena *arena, const struct listing *listing,
					uint32_t *ret_count)
{
	struct node_check *mentions = NULL;

	for_each_item(node, listing->nodes, listing->node_count) {
		struct check silent = { "Agent", node->trouble, "", CHECK_FAILED };
		struct check *checks = *node->trouble ? &silent : node->checks;
		uint32_t count = *node->trouble ? 1 : node->check_count;

		for (uint32_t i = 0; i < count; i++)
			arena_push(arena, mentions, *ret_count,
				   (struct node_check){ checks[i], i, node - listing->nodes });
	}
	array_sort(mentions, *ret_count, compare_mentions);
	return mentions;
}

/* Hosts that say the same share a line, so the odd one stands out in a cluster of any size. */
static void print_checks(struct table *table, const struct listing *listing)
{
	struct arena *arena = &table->arena;
	uint32_t count = 0;
	const struct node_check *mentions = list_mentions(arena, listing, &count);
	bool names_hosts = listing->node_count > 1;

	if (!listing->node_count)
		puts("No agent has dialled in to the coordinator.");
	for (uint32_t first = 0, end = 0; first < count; first = end) {
		const struct check *check = &mentions[first].check;
		const char *detail = check->detail;

		while (end < count && !compare_checks(&mentions[first], &mentions[end]))
			end++;
		if (names_hosts)
			detail = arena_printf(
				arena, "%s: %s",
				end - first == listing->node_count
					? "all hosts"
					: hosts_text(arena,
						     listing->nodes[mentions[first].node].name,
						     end - first),
				detail);
		TABLE_ADD(table, status_name(check->status), check->name, detail);
		if (*check->remedy)
			TABLE_ADD(table, "", "", arena_printf(arena, "fix: %s", check->remedy));
	}
	table_print(table);
}

static json_t *json_of_job(struct arena *arena, const struct listed_job *listed)
{
	const struct found_job *found = &listed->found;
	json_t *aliases = json_array();

	for_each_item(alias, found->job.aliases, found->job.alias_count)
		aliases = json_with_item(aliases, json_string(alias->id));
	return json_pack("{ss ss so ss sI ss sI ss ss sI ss sI ss ss}", "id", found->job.id, "name",
			 found->job.name, "aliases", aliases, "launcher", found->job.launcher,
			 "uid", (json_int_t)found->job.uid, "user",
			 user_name(arena, found->job.uid), "world_size",
			 (json_int_t)found->job.world_size, "ranks",
			 ranks_text(arena, found, CODEC_TEXT_MAX), "program", found->program,
			 "host_count", (json_int_t)listed->host_count, "first_host",
			 listed->first_host, "launcher_pid", (json_int_t)found->launcher_pid,
			 "namespace", found->job.pod_namespace, "owner", found->job.owner);
}

static json_t *json_of_node(const struct listed_node *node, bool with_checks)
{
	json_t *object =
		json_pack("{ss sb ss ss sf sf}", "name", node->name, "answers", !*node->trouble,
			  "trouble", node->trouble, "version", node->version, "clock_offset_s",
			  (double)node->clock_offset_ns / NS_PER_S, "heard_ago_s",
			  (double)node->heard_ago_ns / NS_PER_S);

	if (!with_checks)
		return object;

	json_t *checks = json_array();
	for_each_item(check, node->checks, node->check_count)
		checks = json_with_item(checks,
					json_pack("{ss ss ss ss}", "name", check->name, "status",
						  status_name(check->status), "detail",
						  check->detail, "remedy", check->remedy));
	return json_with_key(object, "checks", checks);
}

json_t *json_of_listing(struct arena *arena, const struct listing *listing, enum query_kind kind)
{
	json_t *nodes = json_array();

	for_each_item(node, listing->nodes, listing->node_count)
		nodes = json_with_item(nodes, json_of_node(node, kind == QUERY_DOCTOR));
	if (kind != QUERY_JOBS)
		return json_pack("{si so s{sI sI}}", "schema", JSON_SCHEMA, "nodes", nodes,
				 "refused", "messages", (json_int_t)listing->refused_messages,
				 "connections", (json_int_t)listing->refused_connections);

	json_t *jobs = json_array();
	for_each_item(job, listing->jobs, listing->job_count)
		jobs = json_with_item(jobs, json_of_job(arena, job));
	return json_pack("{si so so}", "schema", JSON_SCHEMA, "jobs", jobs, "not_seen", nodes);
}

int listing_print(const struct listing *listing, enum query_kind kind, bool as_json,
		  struct error *err)
{
	static void (*const printers[])(struct table *, const struct listing *) = {
		[QUERY_NODES] = print_nodes,
		[QUERY_JOBS] = print_jobs,
		[QUERY_DOCTOR] = print_checks,
	};
	struct table table = { .arena = ARENA_INIT(LISTING_BYTES_MAX) };
	bool failed = as_json && json_print(json_of_listing(&table.arena, listing, kind), NULL);

	if (!as_json)
		printers[kind](&table, listing);
	failed |= table.arena.failed;
	arena_deinit(&table.arena);
	return failed ? error_set(err, -ENOMEM, "cannot print the list") : 0;
}
