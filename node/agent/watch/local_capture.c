// SPDX-License-Identifier: MIT
#include "node/agent/watch/local_capture.h"

#include "node/agent/workers/host_scan.h"
#include "node/agent/workers/sample_round.h"

#define LOCAL_CAPTURE_TIMEOUT_NS                                        \
	(5 * NS_PER_S) /* to find the processes, and again to read them \
			*/

struct local_capture {
	struct local_capture_order order;
	local_capture_callback callback;
	void *context;
	struct host_scan *search;
	struct sample_round *sampling;
	struct capture *capture;
	uv_timer_t *timer; /* sampling may not be closed from its events */
};

static void on_done(uv_timer_t *timer)
{
	struct local_capture *local = timer->data;

	if (local->capture && dictionary_add_all(&local->capture->dictionary,
						 sample_round_dictionary(local->sampling)))
		capture_destroy(take_ptr(local->capture));
	local->callback(local->context, local->capture);
}

static void on_round_ended(void *context)
{
	uv_timer_start(((struct local_capture *)context)->timer, on_done, 0, 0);
}

static void on_sampled(void *context, uint32_t index, const struct sample *sample)
{
	struct capture *capture = ((struct local_capture *)context)->capture;
	struct sample copy;

	if (!codec_copy(&sample_codec, sample, &capture->arena, &copy))
		capture_add_sample(capture, index, &copy);
}

static int add_selection(struct local_capture *local, struct selection selection)
{
	const struct capture_info info = {
		.job = selection.job,
		.version = HANGDX_VERSION,
		.start_ns = clock_wall_ns() - local->order.clock_offset_ns,
	};
	int result = capture_create(&info, &local->capture);

	selection.host.name = local->order.host_name;
	selection.host.status = HOST_ANSWERED;
	selection.host.clock_offset_ns = local->order.clock_offset_ns;
	result = result ?: capture_add_host(local->capture, &selection.host);
	for_each_item(process, selection.processes, selection.process_count) {
		if (result >= 0)
			result = sample_round_add(local->sampling, process)
					 ?: capture_add_process(local->capture, process);
	}
	return result < 0 ? result : 0;
}

static void on_found(void *context, const union message_body *result,
		     const struct error *err _unused_)
{
	struct local_capture *local = context;

	if (result && !add_selection(local, result->selection)) {
		sample_round_start(local->sampling, 0, false,
				   clock_monotonic_ns() + LOCAL_CAPTURE_TIMEOUT_NS);
		return;
	}
	capture_destroy(take_ptr(local->capture));
	on_round_ended(local);
}

int local_capture_create(struct pool *pool, const struct local_capture_order *order,
			 local_capture_callback callback, void *context, struct local_capture **ret)
{
	static const struct sample_round_events events = { on_sampled, on_round_ended };
	const struct capture_order reading = { .schedule.timeout_ns = 2 * LOCAL_CAPTURE_TIMEOUT_NS,
					       .uid = order->job.uid,
					       .backend = order->backend,
					       .omits_job_text = order->omits_job_text };
	const struct task search = { .kind = TASK_SELECT,
				     .selector.job = order->job.name,
				     .uid = order->job.uid };
	struct local_capture *local = calloc(1, sizeof(*local));

	if (!local)
		return -ENOMEM;
	*local = (struct local_capture){ .order = *order,
					 .callback = callback,
					 .context = context,
					 .timer = loop_timer_create(pool_loop(pool), local) };
	if (!local->timer || host_scan_create(pool, on_found, local, &local->search) ||
	    sample_round_create(pool, &reading, &events, local, &local->sampling)) {
		local_capture_close(local);
		return -ENOMEM;
	}
	host_scan_start(local->search, &search, clock_monotonic_ns() + LOCAL_CAPTURE_TIMEOUT_NS,
			false);
	*ret = local;
	return 0;
}

void local_capture_close(struct local_capture *local)
{
	if (!local)
		return;
	host_scan_close(local->search);
	sample_round_close(local->sampling);
	capture_destroy(local->capture);
	loop_handle_close(local->timer);
	free(local);
}
