// SPDX-License-Identifier: MIT
#include "coordinator/watch/notifier.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <utlist.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/relay.h"
#include "base/text.h"
#include "coordinator/http/http.h"
#include "coordinator/report/report.h"
#include "coordinator/watch/notification.h"

#define DELIVERIES_MAX 1024
#define REPEATS_MAX 256
#define COMMAND_MAX_MS 120000
#define COMMAND_POLL_MS 20
#define POST_MAX_NS (10 * NS_PER_S)
#define DELIVERY_ATTEMPTS_MAX 7 /* with 1, 2, 4 ... s in between: about a minute */
#define RETRY_FIRST_MS 1000
#define FINISH_MAX_MS 12000
#define DELIVERY_BYTES_MAX (128 << 20)

/* Each has its own order of deliveries, so that none waits for another. */
enum receiver {
	RECEIVER_COMMAND,
	RECEIVER_WEBHOOK,
	RECEIVER_KUBERNETES,
	RECEIVER_COUNT,
};

/* One event of an incident, for one receiver. */
struct delivery {
	struct notifier *notifier; /* NULL once that is closed, while a post is still under way */
	uint64_t id;
	uint64_t key;
	enum receiver receiver;
	const char *what; /* for the log */
	bool is_started;
	bool is_repeat;	   /* it is tried once, and is owed to nobody */
	uv_timer_t *timer; /* polls the command, or waits for the next attempt */

	const char *command;
	char **environment;
	struct arena arena;
	struct rendering input;
	struct child child;

	/* While @is_posting, these belong to the thread that does so. */
	struct http_request request; /* its text is in @arena */
	int status;
	struct error failure;

	uv_work_t post;
	uint32_t attempts;
	bool is_posting;
	struct delivery *prev;
	struct delivery *next;
};

/* A hang that is posted again and again, until its end. */
struct repeat {
	uint64_t id;
	uint64_t key;
	char *body;
};

struct notifier {
	uv_loop_t *loop;
	const struct notifier_config *config;
	notifier_callback callback;
	void *context;
	struct delivery *deliveries;
	uint32_t count;
	uv_timer_t *repeat_timer;
	struct repeat repeats[REPEATS_MAX];
	uint32_t repeat_count;
};

static void delivery_close(struct delivery *delivery)
{
	struct notifier *notifier = take_ptr(delivery->notifier);

	if (notifier) {
		DL_DELETE(notifier->deliveries, delivery);
		notifier->count--;
	}
	loop_handle_close(take_ptr(delivery->timer));
	if (delivery->is_posting)
		return;
	free(delivery->input.bytes);
	arena_deinit(&delivery->arena);
	free(delivery);
}

static void on_start_command(uv_timer_t *timer);
static void on_retry(uv_timer_t *timer);

/*
 * Start the incident's next delivery of each kind, unless an earlier one is still under way.
 * Return: true if any is owed.
 */
static bool start_next(struct notifier *notifier, uint64_t key)
{
	bool is_busy[RECEIVER_COUNT] = { false }, is_any_owed = false;

	for (struct delivery *next = notifier->deliveries; next; next = next->next) {
		bool *has_earlier = &is_busy[next->receiver];

		is_any_owed |= next->key == key && !next->is_repeat;
		if (next->key != key || *has_earlier)
			continue;
		if (!next->is_started)
			uv_timer_start(next->timer, next->command ? on_start_command : on_retry, 0,
				       0);
		*has_earlier = next->is_started = true;
	}
	return is_any_owed;
}

static void advance(struct notifier *notifier, uint64_t key, uint64_t id)
{
	if (!start_next(notifier, key))
		notifier->callback(notifier->context, id);
}

static void end_delivery(struct delivery *delivery)
{
	struct notifier *notifier = delivery->notifier;
	uint64_t key = delivery->key, id = delivery->id;
	bool is_repeat = delivery->is_repeat;

	delivery_close(delivery);
	if (is_repeat)
		start_next(notifier, key);
	else
		advance(notifier, key, id);
}

static void on_command_poll(uv_timer_t *timer)
{
	struct delivery *delivery = timer->data;
	bool was_killed = delivery->child.is_killed;
	bool is_running = child_is_running(&delivery->child);
	int status = delivery->child.status;

	if (delivery->child.is_killed && !was_killed)
		log_line("incident %" PRIu64 ": %s has run for %d s, and is killed", delivery->id,
			 delivery->what, COMMAND_MAX_MS / 1000);
	if (is_running)
		return;
	if (status)
		log_line("incident %" PRIu64 ": %s ended with %s %d", delivery->id, delivery->what,
			 WIFSIGNALED(status) ? "signal" : "status",
			 WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
	end_delivery(delivery);
}

static int start_command(struct delivery *delivery)
{
	const struct rendering *input = &delivery->input;
	_cleanup_(closep) int input_fd = input->bytes ? memfd_create("report", MFD_CLOEXEC) : -1;

	if (input->bytes && (input_fd < 0 || file_write_all(input_fd, input->bytes, input->size) ||
			     lseek(input_fd, 0, SEEK_SET)))
		return error_code(-errno);

	int log_fd = relay_has_room(STDERR_FILENO) ? STDERR_FILENO : -1;
	const struct child_options options = {
		.argv = (char *[]){ "/bin/sh", "-c", (char *)delivery->command, "sh", NULL },
		.environment = delivery->environment,
		/* Standard output is for reports alone. */
		.fds = { input_fd, log_fd, log_fd },
		.has_own_session = true,
		.timeout_ns = COMMAND_MAX_MS * NS_PER_MS,
	};

	return child_start(&options, &delivery->child);
}

static void try_again_later(struct delivery *delivery, uv_timer_cb attempt)
{
	uv_timer_start(delivery->timer, attempt, RETRY_FIRST_MS << (delivery->attempts - 1), 0);
}

/* A sick host may be short of descriptors, memory or processes for a while. */
static void on_start_command(uv_timer_t *timer)
{
	struct delivery *delivery = timer->data;
	int result = start_command(delivery);
	bool tries_again = ++delivery->attempts < DELIVERY_ATTEMPTS_MAX;

	if (!result) {
		uv_timer_start(timer, on_command_poll, 0, COMMAND_POLL_MS);
		return;
	}
	log_line("incident %" PRIu64 ": cannot start %s: %s; %s", delivery->id, delivery->what,
		 strerror(-result), tries_again ? "trying again" : "giving up");
	if (tries_again)
		try_again_later(delivery, on_start_command);
	else
		end_delivery(delivery);
}

static void post(uv_work_t *work)
{
	struct delivery *delivery = work->data;
	struct http_reply reply;

	delivery->status = 0;
	delivery->request.timeout_ns = POST_MAX_NS;
	if ((delivery->receiver == RECEIVER_KUBERNETES ? kubernetes_call : http_post)(
		    &delivery->request, &delivery->failure, &reply))
		return;
	free(reply.body);
	delivery->status = reply.status;
	error_say(&delivery->failure, -EIO, "it answered with status %d", reply.status);
}

static void on_posted(uv_work_t *work, int result _unused_)
{
	struct delivery *delivery = work->data;
	int status = delivery->status;
	bool may_pass =
		status ? status >= 500 || status == 408 || status == 429
		       : delivery->failure.code != -ENOENT && delivery->failure.code != -EINVAL;
	bool tries_again =
		may_pass && !delivery->is_repeat && ++delivery->attempts < DELIVERY_ATTEMPTS_MAX;

	delivery->is_posting = false;
	if (!delivery->notifier) {
		delivery_close(delivery);
		return;
	}
	if (status / 100 != 2)
		log_line("incident %" PRIu64 ": %s failed: %s; %s", delivery->id, delivery->what,
			 delivery->failure.message,
			 tries_again || delivery->is_repeat ? "trying again" : "giving up");
	else if (delivery->receiver == RECEIVER_KUBERNETES)
		log_line("incident %" PRIu64 ": %s is done", delivery->id, delivery->what);
	if (tries_again)
		try_again_later(delivery, on_retry);
	else
		end_delivery(delivery);
}

static void on_retry(uv_timer_t *timer)
{
	struct delivery *delivery = timer->data;

	delivery->is_posting = true;
	uv_queue_work(timer->loop, &delivery->post, post, on_posted);
}

static struct delivery *add_delivery(struct notifier *notifier, enum receiver receiver, uint64_t id,
				     uint64_t key)
{
	struct delivery *delivery =
		notifier->count < DELIVERIES_MAX ? malloc(sizeof(*delivery)) : NULL;
	uv_timer_t *timer = delivery ? loop_timer_create(notifier->loop, delivery) : NULL;

	if (!timer) {
		free(delivery);
		log_line("incident %" PRIu64 ": too many notifications are under way", id);
		return NULL;
	}
	*delivery = (struct delivery){ .notifier = notifier,
				       .receiver = receiver,
				       .id = id,
				       .key = key,
				       .timer = timer,
				       .arena = ARENA_INIT(DELIVERY_BYTES_MAX),
				       .post.data = delivery };
	DL_APPEND(notifier->deliveries, delivery);
	notifier->count++;
	return delivery;
}

static void add_command(struct notifier *notifier, const struct history_entry *incident,
			const struct capture *capture, const struct verdict *verdict)
{
	const struct notifier_config *config = notifier->config;
	bool is_hang = incident->state == INCIDENT_OPEN;
	const char *hang_command = incident->closed_ns ? NULL : config->hang_command;
	const char *command = is_hang ? hang_command : config->end_command;
	struct delivery *delivery = command ? add_delivery(notifier, RECEIVER_COMMAND, incident->id,
							   notification_key(incident))
					    : NULL;
	struct error err = { 0 };

	if (!delivery)
		return;
	delivery->what = is_hang ? "the --on-hang command" : "the --on-end command";
	delivery->command = command;
	delivery->environment = notification_environment(incident, &delivery->arena);
	if (!delivery->environment)
		error_set(&err, -ENOMEM, "cannot start %s", delivery->what);
	else if (is_hang)
		report_render(
			capture, verdict,
			&(struct report_options){ .format = config->command_format,
						  .has_job_text = config->webhook.has_job_text },
			&err, &delivery->input);
	if (!err.code)
		return;
	log_line("incident %" PRIu64 ": %s", incident->id, err.message);
	delivery_close(delivery);
}

/* @body may be NULL, for one that could not be written. */
static struct delivery *add_post(struct notifier *notifier, uint64_t id, uint64_t key,
				 const char *body)
{
	struct delivery *delivery = add_delivery(notifier, RECEIVER_WEBHOOK, id, key);

	if (!delivery)
		return NULL;
	delivery->what = "the webhook";
	delivery->request.url = arena_printf(&delivery->arena, "%s", notifier->config->webhook.url);
	delivery->request.json = arena_printf(&delivery->arena, "%s", body ?: "");
	if (body && !delivery->arena.failed)
		return delivery;
	log_line("incident %" PRIu64 ": cannot write the webhook's message", id);
	delivery_close(delivery);
	return NULL;
}

static void add_kubernetes_calls(struct notifier *notifier, const struct history_entry *incident,
				 const struct capture *capture)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(DELIVERY_BYTES_MAX);
	struct kubernetes_calls calls;

	kubernetes_calls_for(&notifier->config->kubernetes, incident, capture, &arena, &calls);
	for_each_item(call, &calls.items[0], calls.count) {
		struct delivery *delivery = add_delivery(notifier, RECEIVER_KUBERNETES,
							 incident->id, notification_key(incident));

		if (!delivery)
			return;
		delivery->what = arena_printf(&delivery->arena, "%s", call->what);
		delivery->request = call->request;
		delivery->request.url = arena_printf(&delivery->arena, "%s", call->request.url);
		delivery->request.json = arena_printf(&delivery->arena, "%s", call->request.json);
	}
}

/* A deletion or a cordon that has not gone out yet must not hit a job that has recovered. */
static void cancel_actions(struct notifier *notifier, uint64_t key)
{
	for (struct delivery *delivery = notifier->deliveries, *next; delivery; delivery = next) {
		next = delivery->next;
		if (delivery->key == key && delivery->receiver == RECEIVER_KUBERNETES &&
		    !text_equal(delivery->request.method, "POST"))
			delivery_close(delivery);
	}
}

static bool has_post(const struct notifier *notifier, uint64_t key)
{
	const struct delivery *delivery = notifier->deliveries;

	while (delivery && (delivery->key != key || delivery->receiver != RECEIVER_WEBHOOK))
		delivery = delivery->next;
	return delivery;
}

static void on_repeat(uv_timer_t *timer)
{
	struct notifier *notifier = timer->data;

	for_each_item(repeat, &notifier->repeats[0], notifier->repeat_count) {
		struct delivery *delivery =
			has_post(notifier, repeat->key)
				? NULL
				: add_post(notifier, repeat->id, repeat->key, repeat->body);

		if (!delivery)
			continue;
		delivery->is_repeat = true;
		start_next(notifier, repeat->key);
	}
}

static void stop_repeating(struct notifier *notifier, uint64_t key)
{
	for_each_item(repeat, &notifier->repeats[0], notifier->repeat_count) {
		if (repeat->key == key) {
			free(repeat->body);
			*repeat = notifier->repeats[--notifier->repeat_count];
			return;
		}
	}
}

static void update_repeats(struct notifier *notifier, const struct history_entry *incident)
{
	const struct webhook *webhook = &notifier->config->webhook;
	uint64_t key = notification_key(incident);

	stop_repeating(notifier, key);
	if (incident->state != INCIDENT_OPEN || !webhook_needs_repeats(webhook))
		return;
	if (notifier->repeat_count < REPEATS_MAX)
		notifier->repeats[notifier->repeat_count++] =
			(struct repeat){ incident->id, key,
					 webhook_body(webhook, incident, NULL, NULL) };
	else
		log_line("incident %" PRIu64 ": too many alerts are open, so its own will lapse",
			 incident->id);
}

void notifier_send(struct notifier *notifier, const struct history_entry *incident,
		   const struct capture *capture, const struct verdict *verdict)
{
	const struct webhook *webhook = &notifier->config->webhook;
	uint64_t key = notification_key(incident);

	if (incident->state == INCIDENT_RECOVERED)
		cancel_actions(notifier, key);
	add_command(notifier, incident, capture, verdict);
	if (webhook_takes(webhook, incident->state)) {
		_cleanup_(freep) char *body = webhook_body(webhook, incident, capture, verdict);

		add_post(notifier, incident->id, key, body);
	}
	add_kubernetes_calls(notifier, incident, capture);
	update_repeats(notifier, incident);
	advance(notifier, key, incident->id);
}

void notifier_resume(struct notifier *notifier, const struct history_entry *incident)
{
	if (incident->raised_ns)
		update_repeats(notifier, incident);
}

bool notifier_is_busy(const struct notifier *notifier)
{
	return notifier->count;
}

/* A command that has begun needs nothing more from hangdx. */
static const struct delivery *first_owed(const struct delivery *delivery)
{
	while (delivery && (delivery->child.pid || delivery->is_repeat))
		delivery = delivery->next;
	return delivery;
}

static bool is_owed(const struct notifier *notifier, uint64_t key)
{
	const struct delivery *owed = first_owed(notifier->deliveries);

	while (owed && owed->key != key)
		owed = first_owed(owed->next);
	return owed;
}

static void on_finish_overdue(uv_timer_t *timer _unused_)
{
}

void notifier_finish(struct notifier *notifier)
{
	uv_timer_t *limit = loop_timer_create(notifier->loop, NULL);

	uv_update_time(notifier->loop);
	if (limit)
		uv_timer_start(limit, on_finish_overdue, FINISH_MAX_MS, 0);
	while (limit && uv_is_active((uv_handle_t *)limit) && first_owed(notifier->deliveries))
		uv_run(notifier->loop, UV_RUN_ONCE);
	loop_handle_close(limit);
	for (const struct delivery *begun = notifier->deliveries; begun; begun = begun->next)
		if (begun->child.pid && !is_owed(notifier, begun->key))
			notifier->callback(notifier->context, begun->id);
	for (const struct delivery *left = notifier->deliveries; (left = first_owed(left));
	     left = left->next)
		log_line("incident %" PRIu64 ": %s has not %s, and hangdx is ending", left->id,
			 left->what, left->command ? "begun" : "taken it");
}

int notifier_create(uv_loop_t *loop, const struct notifier_config *config,
		    notifier_callback callback, void *context, struct notifier **ret)
{
	struct notifier *notifier = malloc(sizeof(*notifier));
	uv_timer_t *timer = notifier ? loop_timer_create(loop, notifier) : NULL;

	if (!timer) {
		free(notifier);
		return -ENOMEM;
	}
	*notifier = (struct notifier){ .loop = loop,
				       .config = config,
				       .callback = callback,
				       .context = context,
				       .repeat_timer = timer };
	if (webhook_needs_repeats(&config->webhook))
		uv_timer_start(timer, on_repeat, config->repeat_ms, config->repeat_ms);
	*ret = notifier;
	return 0;
}

void notifier_close(struct notifier *notifier)
{
	if (!notifier)
		return;
	for (struct delivery *delivery = notifier->deliveries, *next; delivery; delivery = next) {
		next = delivery->next;
		delivery_close(delivery);
	}
	for_each_item(repeat, &notifier->repeats[0], notifier->repeat_count)
		free(repeat->body);
	loop_handle_close(notifier->repeat_timer);
	free(notifier);
}
