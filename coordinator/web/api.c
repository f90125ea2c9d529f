// SPDX-License-Identifier: MIT
#include "coordinator/web/api.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "coordinator/analysis/analysis.h"
#include "coordinator/history/entry_summary.h"
#include "coordinator/report/history_listing.h"
#include "coordinator/report/json.h"
#include "coordinator/report/listing.h"
#include "coordinator/report/report.h"
#include "coordinator/web/metrics.h"
#include "protocol/capture_file.h"

static int give(struct response *response, const char *media_type, const void *bytes, size_t size)
{
	int failure = file_write_all(response->body_fd, bytes, size);

	snprintf(response->media_type, sizeof(response->media_type), "%s", media_type);
	return failure ? error_set(&response->error, failure, "cannot hold the answer") : 0;
}

/* Takes @json, which may be NULL. */
static int give_json(struct response *response, json_t *json)
{
	_cleanup_(freep) char *text = json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(12));

	json_decref(json);
	return text ? give(response, "application/json", text, strlen(text))
		    : error_set(&response->error, -ENOMEM, "cannot make the answer");
}

static int write_capture(const struct capture *capture, int fd, struct error *err)
{
	msgpack_sbuffer bytes = { 0 };
	int failure =
		capture_file_encode(capture, &bytes) ?: file_write_all(fd, bytes.data, bytes.size);

	msgpack_sbuffer_destroy(&bytes);
	return failure ? error_set(err, failure, "cannot hold the capture") : 0;
}

static int give_report(const struct api *api, const struct query_result *answer,
		       const struct report_options *options, struct response *response)
{
	struct rendering made = { .media_type = "application/octet-stream", .extension = "hdx" };
	struct report_options whole = *options;

	whole.has_job_text = !api->omits_job_text;

	int failure = text_equal(options->format, "hdx")
			      ? write_capture(answer->capture, response->body_fd, &response->error)
			      : report_render(answer->capture, answer->verdict, &whole,
					      &response->error, &made);
	_cleanup_(freep) char *bytes = made.bytes;

	if (failure)
		return failure;
	/* Saved and not shown, so that no report's script runs as part of this site. */
	if (!text_equal(made.extension, "json"))
		snprintf(response->file_name, sizeof(response->file_name), "hangdx.%s",
			 made.extension);
	return give(response, made.media_type, bytes, made.size);
}

static int from_history(struct api *api, struct query query, struct response *response,
			struct query_result *ret)
{
	query.timeout_ns = api->timeout_ns;
	query.backend = api->backend;
	query.omits_job_text = api->omits_job_text;
	if (send_query(&api->source.route, &query, ret))
		response->error = ret->error;
	return ret->error.code;
}

static int give_listing(struct api *api, enum query_kind kind, struct response *response)
{
	_cleanup_(query_result_deinit) struct query_result answer = QUERY_RESULT_INIT;

	return from_history(api, (struct query){ .kind = kind }, response, &answer)
		       ?: give_json(response,
				    json_of_listing(&answer.arena, &answer.listing, kind));
}

static int get_jobs(struct api *api, const struct parameters *given _unused_,
		    struct response *response)
{
	return give_listing(api, QUERY_JOBS, response);
}

static int get_nodes(struct api *api, const struct parameters *given _unused_,
		     struct response *response)
{
	return give_listing(api, QUERY_NODES, response);
}

/* Having no history is no failure: the page also serves a host that nothing watches. */
static int list_history(struct api *api, const struct history_filter *filter,
			struct response *response, struct query_result *ret)
{
	int failure = capture_source_list(&api->source, filter, ret);

	if (!failure || failure == -ENOENT || failure == -ENOTSUP)
		return 0;
	response->error = ret->error;
	return failure;
}

static int get_history(struct api *api, const struct parameters *given, struct response *response)
{
	_cleanup_(query_result_deinit) struct query_result answer = QUERY_RESULT_INIT;
	struct history_filter filter = { .job = given->job,
					 .limit = given->limit,
					 .incidents_only = given->incidents };

	return list_history(api, &filter, response, &answer)
		       ?: give_json(response,
				    json_with_key(json_of_history(&answer.listing.history),
						  "is_kept", json_boolean(!answer.error.code)));
}

static int get_snapshots(struct api *api, const struct parameters *given _unused_,
			 struct response *response)
{
	json_t *entries = json_array();

	for_each_item(snapshot, &api->snapshots.items[0], api->snapshots.count)
		entries = json_with_item(entries, json_incref(snapshot->entry));
	return give_json(response, json_pack("{si so}", "schema", JSON_SCHEMA, "entries", entries));
}

static json_t *describe_snapshot(const struct capture *capture, struct verdict *verdict)
{
	struct history_entry entry = { 0 };

	entry_summary_fill(capture, verdict, &entry);

	json_t *json = json_of_entry(&entry);

	json_object_del(json, "trigger");
	json_object_del(json, "awaited");
	/* By the time, so that a link from before a restart never leads to another capture. */
	json = json_with_key(json, "id", json_sprintf("s%" PRId64, clock_wall_ns() / NS_PER_US));
	return json_with_key(json, "kind", json_string("snapshot"));
}

static int post_snapshot(struct api *api, const struct parameters *given, struct response *response)
{
	_cleanup_(query_result_deinit) struct query_result answer = QUERY_RESULT_INIT;
	struct query query = { .kind = QUERY_CAPTURE,
			       .selector = { .kind = SELECT_JOB, .job = given->job },
			       .duration_ns = given->duration_ns,
			       .patience.base_ns = api->patience_ns };

	if (!given->job)
		return error_say(&response->error, -EINVAL, "give the parameter job");
	return from_history(api, query, response, &answer)
		       ?: write_capture(answer.capture, response->capture_fd, &response->error)
		       ?: give_json(response, describe_snapshot(answer.capture, answer.verdict));
}

static int load_capture(struct api *api, const char *id, struct error *err, struct capture **ret)
{
	const struct snapshot *snapshot = snapshots_find(&api->snapshots, id);
	uint64_t number;

	if (snapshot)
		return capture_file_decode(snapshot->bytes, snapshot->size, id, err, ret);
	if (text_to_number(id, INT64_MAX, &number) == 0)
		return capture_source_load_entry(&api->source, number, err, ret);
	error_say(err, -ENOENT, "there is no such capture");
	error_remedy(err, "the page keeps its last %d snapshots, until it is restarted",
		     SNAPSHOTS_MAX);
	return -ENOENT;
}

static int get_capture(struct api *api, const struct parameters *given, struct response *response)
{
	_cleanup_(query_result_deinit) struct query_result answer = QUERY_RESULT_INIT;

	if (api->omits_job_text && text_equal(given->report.format, "hdx") &&
	    !snapshots_find(&api->snapshots, given->tail))
		return error_say(&response->error, -EPERM,
				 "a stored capture may hold the job's text, and this server has "
				 "--no-job-text");
	if (load_capture(api, given->tail, &response->error, &answer.capture))
		return response->error.code;
	if (analysis_judge(answer.capture, &answer.verdict))
		return error_set(&response->error, -ENOMEM, "cannot judge the capture");
	return give_report(api, &answer, &given->report, response);
}

static bool has_rank(const struct capture *capture, uint32_t rank)
{
	for_each_item(process, capture->processes, capture->process_count)
		if (process_has_rank(process) && process->rank == rank)
			return true;
	return false;
}

static int get_stacks(struct api *api, const struct parameters *given, struct response *response)
{
	_cleanup_(query_result_deinit) struct query_result answer = QUERY_RESULT_INIT;
	struct route *route = &api->source.route;
	struct query query = { .kind = QUERY_CAPTURE,
			       .selector = { .kind = given->pid ? SELECT_TREE : SELECT_JOB,
					     .job = given->job,
					     .pid = given->pid } };

	if (given->pid ? given->job || given->report.has_rank
		       : !given->job || !given->report.has_rank)
		return error_say(&response->error, -EINVAL, "give job and rank, or else pid");
	if (given->host && !route->coordinator && !route->via.via)
		return error_say(&response->error, -EINVAL,
				 "this page sees one host: leave host out");
	route->host = given->host;
	if (from_history(api, query, response, &answer))
		return response->error.code;
	if (given->report.has_rank && !has_rank(answer.capture, given->report.rank))
		return error_say(&response->error, -ENOENT, "no process of rank %u was seen",
				 given->report.rank);
	return give_report(api, &answer, &given->report, response);
}

static int get_health(struct api *api, const struct parameters *given _unused_,
		      struct response *response)
{
	_cleanup_(query_result_deinit) struct query_result answer = QUERY_RESULT_INIT;

	return from_history(api, (struct query){ .kind = QUERY_NODES }, response, &answer)
		       ?: give(response, "text/plain", "ok\n", strlen("ok\n"));
}

static int get_metrics(struct api *api, const struct parameters *given _unused_,
		       struct response *response)
{
	_cleanup_(query_result_deinit) struct query_result nodes = QUERY_RESULT_INIT,
							   jobs = QUERY_RESULT_INIT,
							   history = QUERY_RESULT_INIT;
	struct history_filter filter = { .limit = HISTORY_ENTRIES_MAX, .incidents_only = true };
	_cleanup_(freep) char *text = NULL;

	if (from_history(api, (struct query){ .kind = QUERY_NODES }, response, &nodes) ||
	    from_history(api, (struct query){ .kind = QUERY_JOBS }, response, &jobs) ||
	    list_history(api, &filter, response, &history))
		return response->error.code;
	text = metrics_make(&nodes.listing, &jobs.listing, &history.listing.history);
	return text ? give(response, METRICS_MEDIA_TYPE, text, strlen(text))
		    : error_set(&response->error, -ENOMEM, "cannot make the metrics");
}

static const struct endpoint endpoints[] = {
	{ "/api/v1/jobs", false, { NULL }, get_jobs },
	{ "/api/v1/nodes", false, { NULL }, get_nodes },
	{ "/api/v1/history", false, { "job", "incidents", "limit" }, get_history },
	{ "/api/v1/snapshots", false, { NULL }, get_snapshots },
	{ "/api/v1/snapshots", true, { "job", "duration" }, post_snapshot },
	{ "/api/v1/captures/", false, { "format", "rank", "tree", "all_frames" }, get_capture },
	{ "/api/v1/stacks",
	  false,
	  { "job", "rank", "host", "pid", "format", "all_frames" },
	  get_stacks },
	{ "/metrics", false, { NULL }, get_metrics },
	{ HEALTH_PATH, false, { NULL }, get_health },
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
