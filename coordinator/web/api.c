// SPDX-License-Identifier: MIT
#include "coordinator/web/api.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/text.h"
#include "coordinator/analysis/analysis.h"
#include "coordinator/cli/options.h"
#include "coordinator/report/chronicle.h"
#include "coordinator/report/json.h"
#include "coordinator/report/listing.h"
#include "coordinator/web/metrics.h"
#include "protocol/capture_file.h"

#define HISTORY_LIMIT_DEFAULT 100

static int give(struct product *product, const char *media_type, const void *bytes, size_t size)
{
	int failure = file_write_all(product->body_fd, bytes, size);

	snprintf(product->media_type, sizeof(product->media_type), "%s", media_type);
	return failure ? error_set(&product->error, failure, "cannot hold the answer") : 0;
}

/* Takes @json, which may be NULL. */
static int give_json(struct product *product, json_t *json)
{
	_cleanup_(freep) char *text = json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(12));

	json_decref(json);
	return text ? give(product, "application/json", text, strlen(text))
		    : error_set(&product->error, -ENOMEM, "cannot make the answer");
}

static int write_capture(const struct capture *capture, int fd, struct error *err)
{
	msgpack_sbuffer bytes = { 0 };
	int failure =
		capture_file_encode(capture, &bytes) ?: file_write_all(fd, bytes.data, bytes.size);

	msgpack_sbuffer_destroy(&bytes);
	return failure ? error_set(err, failure, "cannot hold the capture") : 0;
}

static int give_report(const struct answer *answer, const struct parameters *parameters,
		       struct product *product)
{
	struct report_options options = { .format = parameters->format ?: "json",
					  .tree = parameters->tree,
					  .all_frames = parameters->all_frames,
					  .has_rank = parameters->has_rank,
					  .rank = parameters->rank };
	struct rendering made = { .media_type = "application/octet-stream", .extension = "hdx" };
	int failure = text_equal(options.format, "hdx")
			      ? write_capture(answer->capture, product->body_fd, &product->error)
			      : report_render(answer->capture, answer->verdict, &options,
					      &product->error, &made);
	_cleanup_(freep) char *bytes = made.bytes;

	if (failure)
		return failure;
	/* Saved and not shown, so that no report's script runs as part of this site. */
	if (!text_equal(made.extension, "json"))
		snprintf(product->file_name, sizeof(product->file_name), "hangdx.%s",
			 made.extension);
	return give(product, made.media_type, bytes, made.size);
}

static int consult(struct api *api, struct query query, struct product *product, struct answer *ret)
{
	query.timeout_ns = api->timeout_ns;
	query.backend = api->backend;
	if (ask(&api->shelf.route, &query, ret))
		product->error = ret->error;
	return ret->error.code;
}

static int give_listing(struct api *api, enum query_kind kind, struct product *product)
{
	_cleanup_(answer_deinit) struct answer answer = ANSWER_INIT;

	return consult(api, (struct query){ .kind = kind }, product, &answer)
		       ?: give_json(product, json_of_listing(&answer.arena, &answer.listing, kind));
}

static int get_jobs(struct api *api, const struct parameters *given _unused_,
		    struct product *product)
{
	return give_listing(api, QUERY_JOBS, product);
}

static int get_nodes(struct api *api, const struct parameters *given _unused_,
		     struct product *product)
{
	return give_listing(api, QUERY_NODES, product);
}

/* Having no history is no failure: the page also serves a host that nothing watches. */
static int list_history(struct api *api, const struct history_filter *filter,
			struct product *product, struct answer *ret)
{
	int failure = stored_list(&api->shelf, filter, ret);

	if (!failure || failure == -ENOENT || failure == -ENOTSUP)
		return 0;
	product->error = ret->error;
	return failure;
}

static int get_history(struct api *api, const struct parameters *given, struct product *product)
{
	_cleanup_(answer_deinit) struct answer answer = ANSWER_INIT;
	struct history_filter filter = { .job = given->job,
					 .limit = given->limit ?: HISTORY_LIMIT_DEFAULT,
					 .incidents_only = given->incidents };

	return list_history(api, &filter, product, &answer)
		       ?: give_json(product,
				    json_with_key(json_of_history(&answer.listing.history),
						  "is_kept", json_boolean(!answer.error.code)));
}

static int get_snapshots(struct api *api, const struct parameters *given _unused_,
			 struct product *product)
{
	json_t *entries = json_array();

	for_each_item(snapshot, &api->snapshots.items[0], api->snapshots.count)
		entries = json_with_item(entries, json_incref(snapshot->entry));
	return give_json(product, json_pack("{si so}", "schema", JSON_SCHEMA, "entries", entries));
}

static json_t *describe_snapshot(const struct capture *capture, const struct verdict *verdict)
{
	struct history_entry entry = { .time_ns = capture->info.start_ns,
				       .job = capture->info.job,
				       .status = verdict_status_name(verdict->status),
				       .cause = cause_name(verdict->cause),
				       .confidence = confidence_name(verdict->confidence),
				       .summary = verdict->summary,
				       .culprits = verdict->culprits,
				       .hosts = "",
				       .seen_count = verdict->seen_count,
				       .world_size = verdict->world_size };
	json_t *json = json_of_entry(&entry);

	json_object_del(json, "trigger");
	json_object_del(json, "awaited");
	json_object_del(json_object_get(json, "verdict"), "hosts");
	/* By the time, so that a link from before a restart never leads to another capture. */
	json = json_with_key(json, "id", json_sprintf("s%" PRId64, clock_wall_ns() / NS_PER_US));
	return json_with_key(json, "kind", json_string("snapshot"));
}

static int post_snapshot(struct api *api, const struct parameters *given, struct product *product)
{
	_cleanup_(answer_deinit) struct answer answer = ANSWER_INIT;
	struct query query = { .kind = QUERY_CAPTURE,
			       .selector = { .kind = SELECT_JOB, .job = given->job },
			       .duration_ns = given->duration_ns ?: OPTIONS_DURATION_NS };

	if (!given->job)
		return error_say(&product->error, -EINVAL, "give the parameter job");
	return consult(api, query, product, &answer)
		       ?: write_capture(answer.capture, product->capture_fd, &product->error)
		       ?: give_json(product, describe_snapshot(answer.capture, answer.verdict));
}

static int load_capture(struct api *api, const char *id, struct error *err, struct capture **ret)
{
	const struct snapshot *snapshot = snapshots_find(&api->snapshots, id);
	uint64_t number;

	if (snapshot)
		return capture_file_decode(snapshot->bytes, snapshot->size, id, err, ret);
	if (text_to_number(id, INT64_MAX, &number) == 0)
		return stored_load_entry(&api->shelf, number, err, ret);
	error_say(err, -ENOENT, "there is no such capture");
	error_remedy(err, "the page keeps its last %d snapshots, until it is restarted",
		     SNAPSHOTS_MAX);
	return -ENOENT;
}

static int get_capture(struct api *api, const struct parameters *given, struct product *product)
{
	_cleanup_(answer_deinit) struct answer answer = ANSWER_INIT;

	if (load_capture(api, given->tail, &product->error, &answer.capture))
		return product->error.code;
	if (analysis_judge(answer.capture, &answer.verdict))
		return error_set(&product->error, -ENOMEM, "cannot judge the capture");
	return give_report(&answer, given, product);
}

static bool has_rank(const struct capture *capture, uint32_t rank)
{
	for_each_item(process, capture->processes, capture->process_count)
		if (process->role != PROCESS_PLAIN && process->rank == rank)
			return true;
	return false;
}

static int get_stacks(struct api *api, const struct parameters *given, struct product *product)
{
	_cleanup_(answer_deinit) struct answer answer = ANSWER_INIT;
	struct route *route = &api->shelf.route;
	struct query query = { .kind = QUERY_CAPTURE,
			       .selector = { .kind = given->pid ? SELECT_TREE : SELECT_JOB,
					     .job = given->job,
					     .pid = given->pid } };

	if (given->pid ? given->job || given->has_rank : !given->job || !given->has_rank)
		return error_say(&product->error, -EINVAL, "give job and rank, or else pid");
	if (given->host && !route->coordinator && !route->via.via)
		return error_say(&product->error, -EINVAL,
				 "this page sees one host: leave host out");
	route->host = given->host;
	if (consult(api, query, product, &answer))
		return product->error.code;
	if (given->has_rank && !has_rank(answer.capture, given->rank))
		return error_say(&product->error, -ENOENT, "no process of rank %u was seen",
				 given->rank);
	return give_report(&answer, given, product);
}

static int get_health(struct api *api, const struct parameters *given _unused_,
		      struct product *product)
{
	_cleanup_(answer_deinit) struct answer answer = ANSWER_INIT;

	return consult(api, (struct query){ .kind = QUERY_NODES }, product, &answer)
		       ?: give(product, "text/plain", "ok\n", strlen("ok\n"));
}

static int get_metrics(struct api *api, const struct parameters *given _unused_,
		       struct product *product)
{
	_cleanup_(answer_deinit) struct answer nodes = ANSWER_INIT, jobs = ANSWER_INIT,
					       history = ANSWER_INIT;
	struct history_filter filter = { .limit = HISTORY_ENTRIES_MAX, .incidents_only = true };
	_cleanup_(freep) char *text = NULL;

	if (consult(api, (struct query){ .kind = QUERY_NODES }, product, &nodes) ||
	    consult(api, (struct query){ .kind = QUERY_JOBS }, product, &jobs) ||
	    list_history(api, &filter, product, &history))
		return product->error.code;
	text = metrics_make(&nodes.listing, &jobs.listing, &history.listing.history);
	return text ? give(product, METRICS_MEDIA_TYPE, text, strlen(text))
		    : error_set(&product->error, -ENOMEM, "cannot make the metrics");
}

static const struct endpoint endpoints[] = {
	{ "/api/v1/jobs", false, "", get_jobs },
	{ "/api/v1/nodes", false, "", get_nodes },
	{ "/api/v1/history", false, " job incidents limit ", get_history },
	{ "/api/v1/snapshots", false, "", get_snapshots },
	{ "/api/v1/snapshots", true, " job duration ", post_snapshot },
	{ "/api/v1/captures/", false, " format rank tree all_frames ", get_capture },
	{ "/api/v1/stacks", false, " job rank host pid format all_frames ", get_stacks },
	{ "/metrics", false, "", get_metrics },
	{ "/healthz", false, "", get_health },
};

int api_find(const char *path, bool is_post, const struct endpoint **ret)
{
	int failure = -ENOENT;

	for_each_item(endpoint, &endpoints[0], ARRAY_SIZE(endpoints)) {
		if (!(text_ends_with(endpoint->path, "/") ? text_starts_with
							  : text_equal)(path, endpoint->path))
			continue;
		*ret = endpoint;
		if (endpoint->is_post == is_post)
			return 0;
		failure = -ENOTSUP;
	}
	return failure;
}

static int parse_number(const char *text, uint32_t least, uint32_t most, struct error *err,
			uint32_t *ret)
{
	uint64_t number;

	if (text_to_number(text, most, &number) || number < least)
		return error_say(err, -EINVAL, "expected a number from %u to %u", least, most);
	*ret = number;
	return 0;
}

static int parse_switch(const char *text, struct error *err, bool *ret)
{
	*ret = text_equal(text, "1") || text_equal(text, "true");
	return *ret || text_equal(text, "0") || text_equal(text, "false")
		       ? 0
		       : error_say(err, -EINVAL, "expected 1 or 0");
}

static int parse_duration(const char *text, struct error *err, int64_t *ret)
{
	if (flag_duration(text, err, ret))
		return -EINVAL;
	return *ret && *ret <= API_DURATION_MAX_NS
		       ? 0
		       : error_say(err, -EINVAL,
				   "expected a time above 0, and at most %" PRId64 "s",
				   API_DURATION_MAX_NS / NS_PER_S);
}

static int parse_value(const char *name, const char *value, struct error *err,
		       struct parameters *ret)
{
	if (!text_is_plain(value, strlen(value)))
		return error_say(err, -EINVAL, "expected UTF-8 with no control character");
	if (text_equal(name, "job"))
		return flag_text(value, err, &ret->job);
	if (text_equal(name, "host"))
		return flag_text(value, err, &ret->host);
	if (text_equal(name, "format"))
		return flag_text(value, err, &ret->format);
	if (text_equal(name, "pid"))
		return flag_pid(value, err, &ret->pid);
	if (text_equal(name, "duration"))
		return parse_duration(value, err, &ret->duration_ns);
	if (text_equal(name, "limit"))
		return parse_number(value, 1, HISTORY_ENTRIES_MAX, err, &ret->limit);
	if (text_equal(name, "tree"))
		return parse_switch(value, err, &ret->tree);
	if (text_equal(name, "all_frames"))
		return parse_switch(value, err, &ret->all_frames);
	if (text_equal(name, "incidents"))
		return parse_switch(value, err, &ret->incidents);
	ret->has_rank = true;
	return parse_number(value, 0, RANKS_MAX - 1, err, &ret->rank);
}

int api_parse(const struct endpoint *endpoint, const char *name, const char *value,
	      struct error *err, struct parameters *parameters)
{
	char word[PRODUCT_NAME_MAX];
	struct error cause = { 0 };

	if (snprintf(word, sizeof(word), " %s ", name) >= (int)sizeof(word) || strchr(name, ' ') ||
	    !strstr(endpoint->parameters, word))
		return error_say(err, -EINVAL, "there is no parameter \"%.40s\"; this takes (%s)",
				 name, *endpoint->parameters ? endpoint->parameters : "none");
	if (parse_value(name, value, &cause, parameters))
		return error_say(err, -EINVAL, "%s: %s", name, cause.message);
	return 0;
}
