// SPDX-License-Identifier: MIT
#include "coordinator/hub/requests/capture_request.h"

#include <sys/param.h>

#include "base/clock.h"
#include "coordinator/analysis/analysis.h"
#include "coordinator/hub/requests/capture_builder.h"
#include "protocol/summary.h"

/* For the order to reach every agent, and for each to find the job, before the common instant. */
#define LEAD_NS (60 * NS_PER_MS)
#define LEAD_PER_HOST_NS (12 * NS_PER_US)
#define RETRY_INTERVAL_NS (50 * NS_PER_MS)
#define JUDGING_SHARE 4 /* at most one part in so many of the time goes to early verdicts */

struct capture_request {
	struct fanout *fanout; /* a target has the same index as its host */
	struct capture_builder *builder;
	struct schedule schedule;
	struct query_result *answer;
	void (*done)(void *context);
	void *context;

	/* On the monotonic clock. */
	int64_t start_ns;
	int64_t retried_ns;
	int64_t judge_after_ns;

	uint32_t rounds_judged;
	bool is_tracing;       /* it lasts its whole window, however sure the verdict */
	bool has_window_ended; /* on some host, so the final verdict is not far off */
	bool has_checked_ranks;
	struct error first_failure;
};

static void on_fetch(void *context, uint32_t index, const struct fetch *fetch)
{
	struct capture_request *request = context;

	fanout_send(request->fanout, &request->fanout->targets[index], MESSAGE_FETCH, fetch);
}

static int on_replied(void *context, struct fanout_target *target, const struct message *message,
		      struct error *err)
{
	struct capture_request *request = context;
	int result = capture_builder_add(request->builder, target->index, message, err);
	uint32_t rounds = capture_builder_host_rounds(request->builder, target->index);

	if (rounds == capture_builder_progress(request->builder)->round_count) {
		fanout_mark_done(request->fanout, target);
		request->has_window_ended = true;
	}
	target->due_ns = MAX(clock_monotonic_ns(),
			     request->start_ns + schedule_offset_ns(&request->schedule, rounds));
	return result;
}

static void on_failed(void *context, struct fanout_target *target, const struct error *err)
{
	struct capture_request *request = context;
	struct gap why = { err->message, err->remedy };
	bool is_of_host = err->code == -EHOSTUNREACH || err->code == -ETIMEDOUT ||
			  request->fanout->target_count > 1;

	/* The agent's own words list other jobs, which differ from host to host. */
	if (err->code == -ENOENT)
		why = (struct gap){ "the job no longer runs on the host", "" };
	capture_builder_lose(request->builder, target->index, &why);
	if (request->first_failure.code)
		return;
	request->first_failure = *err;
	if (is_of_host) {
		error_say(&request->first_failure, err->code, "%s: %s", target->node->name,
			  err->message);
		error_remedy(&request->first_failure, "%s", err->remedy);
	}
}

static void on_refused(void *context, struct fanout_target *target, const struct failure *failure)
{
	struct capture_request *request = context;
	struct capture *capture = *capture_builder_capture(request->builder);

	if (capture && failure->gpus.device_count && !target->done)
		codec_copy(&host_gpus_codec, &failure->gpus, &capture->arena,
			   &capture->hosts[target->index].gpus);
}

static void check_ranks(struct capture_request *request)
{
	struct capture *capture = *capture_builder_capture(request->builder);
	uint64_t placed = 0;

	request->has_checked_ranks = true;
	for_each_item(host, capture->hosts, capture->host_count)
		placed += rankset_size(&host->ranks);
	if (request->fanout->hub_state->host_table.is_service &&
	    placed < capture->info.job.world_size)
		capture_add_gap(
			capture, "some ranks: no agent has told of their hosts",
			"check with `hangdx nodes` that every host of the job runs an agent");
}

/* Return: true if the capture is over. */
static bool judge(struct capture_request *request, bool is_final)
{
	_cleanup_(verdict_destroyp) struct verdict *verdict = NULL;
	struct capture **capture = capture_builder_capture(request->builder);
	int64_t began_ns = clock_monotonic_ns();

	if (!request->has_checked_ranks)
		check_ranks(request);
	request->rounds_judged = capture_builder_progress(request->builder)->rounds_done;
	if (request->schedule.duration_ns && analysis_judge(*capture, &verdict) && is_final)
		error_set(&request->answer->error, -ENOMEM, "cannot judge the capture");
	request->judge_after_ns = began_ns + JUDGING_SHARE * (clock_monotonic_ns() - began_ns);
	if (!is_final && !(verdict && verdict->is_sure))
		return false;
	request->answer->verdict = take_ptr(verdict);
	request->answer->capture = take_ptr(*capture);
	return true;
}

static bool is_over(struct capture_request *request)
{
	const struct progress *progress = capture_builder_progress(request->builder);
	const struct schedule *schedule = &request->schedule;
	int64_t now_ns = clock_monotonic_ns();
	bool expired = now_ns >= request->start_ns + schedule->duration_ns + schedule->timeout_ns;

	if (expired)
		fanout_expire(request->fanout);
	if (now_ns - request->retried_ns >= RETRY_INTERVAL_NS) {
		capture_builder_retry(request->builder, schedule->timeout_ns);
		request->retried_ns = now_ns;
	}
	if (!progress->hosts_answered) {
		if (!request->fanout->waiting_count)
			request->answer->error = request->first_failure;
		return !request->fanout->waiting_count;
	}
	if (expired || progress->rounds_done == progress->round_count)
		return judge(request, true);
	return !request->is_tracing && !request->has_window_ended &&
	       progress->rounds_done > request->rounds_judged &&
	       now_ns >= request->judge_after_ns && judge(request, false);
}

static void on_changed(void *context)
{
	struct capture_request *request = context;

	if (is_over(request))
		request->done(request->context);
}

static void send_orders(struct capture_request *request, const struct capture_plan *plan,
			const struct capture_target *const *targets)
{
	struct fanout *fanout = request->fanout;
	int64_t lead_ns =
		fanout->target_count > 1 ? LEAD_NS + fanout->target_count * LEAD_PER_HOST_NS : 0;
	struct capture_order order = { plan->query.selector,
				       request->schedule,
				       plan->uid,
				       plan->query.backend,
				       plan->query.may_ptrace,
				       plan->query.gpu,
				       plan->query.omits_job_text,
				       .is_routine = plan->query.is_routine };

	request->is_tracing = plan->query.gpu.events && !plan->query.gpu.stays;

	struct capture_info *info = &(*capture_builder_capture(request->builder))->info;

	info->is_summary = order.wants_summary =
		plan->job.world_size >= SUMMARY_RANKS_MIN && !request->is_tracing;
	/* One round settles next to nothing, and the time to judge it would hold up the second. */
	request->rounds_judged = info->is_summary;
	request->start_ns = clock_monotonic_ns() + lead_ns;
	info->start_ns = clock_wall_ns() + lead_ns;
	order.schedule.start_ns = lead_ns ? info->start_ns : 0;
	for_each_item(target, fanout->targets, fanout->target_count) {
		target->due_ns = request->start_ns;
		order.selector.rank_map = targets[target->index]->rank_map;
		order.selector.host_name = target->node->name;
		fanout_send(fanout, target, MESSAGE_CAPTURE, &order);
	}
}

static int start(struct capture_request *request, struct hub_state *hub_state,
		 const struct capture_plan *plan)
{
	static const struct fanout_events events = { on_replied, on_failed, on_changed,
						     on_refused };
	static const struct gap no_agent = { "the host has no agent that the hub knows of",
					     "check the host's name" };
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(ANSWER_BYTES_MAX);
	uint32_t count = plan->target_count, asked = 0, last = count;
	const struct capture_target **targets =
		arena_new(&arena, const struct capture_target *, count);
	struct node **nodes = arena_new(&arena, struct node *, count);
	struct host *hosts = arena_new(&arena, struct host, count);

	if (arena.failed)
		return -ENOMEM;
	for_each_item(target, plan->targets, count) {
		uint32_t index = target->node ? asked++ : --last;

		targets[index] = target;
		nodes[index] = target->node;
		hosts[index] = (struct host){ .name = target->name, .ranks = target->ranks };
	}

	int result =
		capture_builder_create(&(struct capture_info){ .job = plan->job,
							       .patience = plan->query.patience,
							       .version = HANGDX_VERSION },
				       hosts, count, schedule_round_count(&request->schedule),
				       on_fetch, request, &request->builder)
			?: fanout_create(hub_state, nodes, asked, plan->query.timeout_ns, &events,
					 request, &request->fanout);
	if (result)
		return result;
	for (uint32_t i = asked; i < count; i++)
		capture_builder_lose(request->builder, i, &no_agent);
	if (!asked)
		error_say(&request->first_failure, -ENOENT, "no agent runs on %s", hosts->name);
	send_orders(request, plan, targets);
	return 0;
}

int capture_request_create(struct hub_state *hub_state, const struct capture_plan *plan,
			   struct query_result *answer, void (*done)(void *context), void *context,
			   struct capture_request **ret)
{
	struct capture_request *request = calloc(1, sizeof(*request));

	if (!request)
		return -ENOMEM;
	request->schedule = schedule_for(plan->query.duration_ns, plan->query.timeout_ns,
					 MAX(plan->job.world_size, plan->target_count));
	if (plan->query.is_routine)
		request->schedule = schedule_of_two_rounds(request->schedule);
	request->answer = answer;
	request->done = done;
	request->context = context;

	int result = start(request, hub_state, plan);
	if (result)
		capture_request_close(request);
	else
		*ret = request;
	return result;
}

void capture_request_close(struct capture_request *request)
{
	if (!request)
		return;
	if (request->fanout)
		fanout_send(request->fanout, NULL, MESSAGE_CANCEL, NULL);
	fanout_close(request->fanout);
	capture_builder_destroy(request->builder);
	free(request);
}

const struct progress *capture_request_progress(const struct capture_request *request)
{
	return capture_builder_progress(request->builder);
}
