// SPDX-License-Identifier: MIT
#include "node/agent/capture_session.h"

#include <sys/param.h>

#include "node/agent/summarizer.h"
#include "node/agent/workers/host_scan.h"
#include "node/agent/workers/sample_round.h"

#define BATCH_THREADS_MAX 4096 /* in one message, give or take a process */
#define BATCH_SAMPLES_MAX 256
#define BATCH_ENTRY_BYTES (1 << 20)
#define SEARCH_INTERVAL_NS (400 * NS_PER_MS)
#define SEARCH_MAX_NS (2 * NS_PER_S) /* in the window, where it holds up the rounds */
#define LINGER_NS (2 * NS_PER_S)     /* past the deadline, for the last fetches */
#define START_AHEAD_MAX_NS (30 * NS_PER_S)
/* The last round is this late on every host, so that a full window lies behind it on most. */
#define WINDOW_SLACK_NS (50 * NS_PER_MS)

struct capture_session {
	const struct capture_session_events *events;
	void *context;
	struct arena arena;
	struct capture_order order;
	int64_t clock_offset_ns;
	int64_t clock_set_ns;
	struct host_scan *search;
	struct sample_round *sampling;
	struct summarizer *summarizer; /* NULL if whole samples are wanted */
	uv_timer_t *timer;
	bool failed;

	/* On the monotonic clock. */
	int64_t start_ns;
	int64_t end_ns;
	int64_t deadline_ns;
	int64_t searched_ns;

	bool has_host;
	struct host host; /* as last sent */
	bool has_sample;
	uint32_t round; /* the one under way, or else the next */
	uint32_t round_count;

	struct sample samples[BATCH_SAMPLES_MAX];
	uint32_t indexes[BATCH_SAMPLES_MAX];
	uint32_t sample_count;
	uint32_t thread_count;
};

static void on_expired(uv_timer_t *timer)
{
	struct capture_session *session = timer->data;

	session->events->ended(session->context);
}

static void fail(struct capture_session *session)
{
	session->failed = true;
	uv_timer_start(session->timer, on_expired, 0, 0);
}

static void tell(struct capture_session *session, enum message_kind kind, const void *body)
{
	if (!session->failed && session->events->send(session->context, kind, body))
		fail(session);
}

static int64_t due_ns(const struct capture_session *session, uint32_t round)
{
	if (round && round + 1 == session->round_count)
		return session->end_ns;
	return session->start_ns + schedule_offset_ns(&session->order.schedule, round);
}

static void on_round_due(uv_timer_t *timer)
{
	struct capture_session *session = timer->data;
	int64_t now_ns = clock_monotonic_ns();

	/* A host that has fallen behind goes straight to the round that is due. */
	while (session->round && session->round + 1 < session->round_count &&
	       due_ns(session, session->round + 1) <= now_ns)
		session->round++;
	sample_round_start(
		session->sampling, session->round, session->round + 1 == session->round_count,
		MIN(session->deadline_ns, now_ns + session->order.schedule.timeout_ns * 9 / 10));
}

static void await_round(struct capture_session *session)
{
	if (session->failed)
		return;
	if (session->round < session->round_count)
		loop_timer_start_at(session->timer, on_round_due, due_ns(session, session->round));
	else
		loop_timer_start_at(session->timer, on_expired, session->deadline_ns + LINGER_NS);
}

static void send_batch(struct capture_session *session, bool ends_round)
{
	tell(session, MESSAGE_SAMPLES,
	     &(struct samples){ .samples = session->samples,
				.processes = session->indexes,
				.sample_count = session->sample_count,
				.process_count = session->sample_count,
				.round = session->round,
				.ends_round = ends_round });
	session->sample_count = session->thread_count = 0;
}

static void send_summary(void *context, const struct summary_part *part)
{
	tell(context, MESSAGE_SUMMARY, part);
}

static void on_sampled(void *context, uint32_t index, const struct sample *changes)
{
	struct capture_session *session = context;

	if (!session->has_sample) {
		int64_t first_ns = sample_round_monotonic_ns(session->sampling, changes);

		session->end_ns =
			MAX(session->end_ns, first_ns + session->order.schedule.duration_ns);
		session->has_sample = true;
	}
	if (session->summarizer) {
		if (summarizer_add_sample(session->summarizer, index, changes))
			fail(session);
		return;
	}
	if (session->sample_count == BATCH_SAMPLES_MAX || session->thread_count > BATCH_THREADS_MAX)
		send_batch(session, false);
	session->samples[session->sample_count] = *changes;
	session->indexes[session->sample_count++] = index;
	session->thread_count += changes->thread_count;
}

static void start_search(struct capture_session *session, int64_t deadline_ns)
{
	const struct task task = { .kind = TASK_SELECT,
				   .selector = session->order.selector,
				   .uid = session->order.uid };

	host_scan_start(session->search, &task, deadline_ns, true);
}

/* New children are looked for after a round, so that the search does not delay the next. */
static void on_round_ended(void *context)
{
	struct capture_session *session = context;
	int64_t now_ns = clock_monotonic_ns();

	if (!session->summarizer)
		send_batch(session, true);
	else if (summarizer_end_round(session->summarizer, session->round, send_summary, session))
		fail(session);
	/* The first round attaches the probes, so a trace lasts from its end, if time allows. */
	if (!session->round && session->order.gpu.events)
		session->end_ns +=
			MIN(now_ns - session->start_ns, session->order.schedule.timeout_ns / 2);
	session->round++;
	if (session->round < session->round_count && now_ns < session->end_ns &&
	    now_ns - session->searched_ns >= SEARCH_INTERVAL_NS)
		start_search(session, now_ns + SEARCH_MAX_NS);
	else
		await_round(session);
}

static void add_selection(struct capture_session *session, struct selection *selection)
{
	uint32_t added = 0;

	for_each_item(process, selection->processes, selection->process_count) {
		if (!sample_round_add(session->sampling, process))
			selection->processes[added++] = *process;
	}
	selection->process_count = added;
	selection->host.clock_offset_ns = session->clock_offset_ns;
	selection->host.clock_set_ns = session->clock_set_ns;
	if (session->has_host && !added &&
	    codec_equal(&host_codec, &session->host, &selection->host))
		return;

	/* From now on, not whichever job is the only one, or answers to an alias. */
	if (!session->has_host && session->order.selector.kind == SELECT_JOB)
		session->order.selector.job =
			arena_printf(&session->arena, "%s", selection->job.name);
	session->has_host = true;
	if (!session->summarizer)
		tell(session, MESSAGE_FOUND, selection);
	else if (summarizer_add_selection(session->summarizer, selection))
		fail(session);
	if (codec_copy(&host_codec, &selection->host, &session->arena, &session->host))
		fail(session);
}

static void on_found(void *context, const union message_body *result, const struct error *err)
{
	struct capture_session *session = context;
	struct selection selection = { .host = session->host };

	session->searched_ns = clock_monotonic_ns();
	if (result) {
		selection = result->selection;
		add_selection(session, &selection);
	} else if (!session->has_host) {
		struct failure failure = failure_of(err);

		failure.gpus = host_scan_gpus(session->search);
		tell(session, MESSAGE_FAILURE, &failure);
		fail(session);
	} else if (err->code == -ENOENT || err->code == -ESRCH) {
		selection.host.launcher_alive = false; /* the job has ended here */
		if (host_scan_gpus(session->search).device_count)
			selection.host.gpus = host_scan_gpus(session->search);
		add_selection(session, &selection);
	}
	await_round(session);
}

void capture_session_fetch(struct capture_session *session, const struct fetch *fetch)
{
	for (uint32_t first = 0, end = 0; first < fetch->id_count; first = end) {
		_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(MESSAGE_DECODED_MAX);
		struct entries entries = { 0 };

		for (size_t bytes = 0; end < fetch->id_count && bytes < BATCH_ENTRY_BYTES; end++)
			bytes += entries_add(&entries, sample_round_dictionary(session->sampling),
					     fetch->ids[end], &arena);
		if (session->events->send(session->context, MESSAGE_ENTRIES, &entries) == -EMSGSIZE)
			tell(session, MESSAGE_ENTRIES,
			     &(struct entries){ .unknown_ids = fetch->ids + first,
						.unknown_count = end - first });
	}
}

static void plan(struct capture_session *session)
{
	const struct schedule *schedule = &session->order.schedule;
	int64_t ahead_ns = schedule->start_ns - (clock_wall_ns() - session->clock_offset_ns);

	session->start_ns = clock_monotonic_ns();
	if (schedule->start_ns && ahead_ns < START_AHEAD_MAX_NS && ahead_ns > -START_AHEAD_MAX_NS)
		session->start_ns += ahead_ns;
	session->end_ns = session->start_ns + schedule->duration_ns;
	/* Early enough that what there is reaches the hub before the hub gives up. */
	session->deadline_ns = session->end_ns + schedule->timeout_ns * 9 / 10;
	session->end_ns += schedule->start_ns ? WINDOW_SLACK_NS : 0;
	session->round_count = schedule_round_count(schedule);
}

int capture_session_create(struct pool *pool, const struct capture_order *order,
			   int64_t clock_offset_ns, int64_t clock_set_ns,
			   const struct capture_session_events *events, void *context,
			   struct capture_session **ret)
{
	static const struct sample_round_events sample_round_events = { on_sampled,
									on_round_ended };
	struct capture_session *session = calloc(1, sizeof(*session));

	if (!session)
		return -ENOMEM;
	session->events = events;
	session->context = context;
	session->arena = ARENA_INIT(MESSAGE_DECODED_MAX);
	session->clock_offset_ns = clock_offset_ns;
	session->clock_set_ns = clock_set_ns;
	session->timer = loop_timer_create(pool_loop(pool), session);
	if (!session->timer ||
	    codec_copy(&capture_order_codec, order, &session->arena, &session->order) ||
	    host_scan_create(pool, on_found, session, &session->search) ||
	    sample_round_create(pool, order, &sample_round_events, session, &session->sampling) ||
	    (order->wants_summary &&
	     summarizer_create(sample_round_dictionary(session->sampling), &session->summarizer))) {
		capture_session_close(session);
		return -ENOMEM;
	}
	plan(session);
	start_search(session, session->start_ns + order->schedule.timeout_ns * 9 / 10);
	*ret = session;
	return 0;
}

void capture_session_close(struct capture_session *session)
{
	if (!session)
		return;
	host_scan_close(session->search);
	summarizer_destroy(session->summarizer);
	sample_round_close(session->sampling);
	loop_handle_close(session->timer);
	arena_deinit(&session->arena);
	free(session);
}
