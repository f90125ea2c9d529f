// SPDX-License-Identifier: MIT
#include "protocol/alarm.h"

#include "base/flags.h"
#include "base/text.h"

/* clang-format off */
static const struct codec_type log_codec = CODEC_TYPE(watched_log,
	CODEC_TEXT(1, watched_log, path));

const struct codec_type watch_order_codec = CODEC_TYPE(watch_order,
	CODEC_STRUCT(1, watch_order, selector, selector_codec),
	CODEC_ARRAY(2, watch_order, logs, log_count, log_codec, WATCH_LOGS_MAX),
	CODEC_ENUM(3, watch_order, backend, BACKEND_PROC),
	CODEC_BOOL(4, watch_order, avoids_probes),
	CODEC_BOOL(5, watch_order, omits_job_text));

const struct codec_type alarm_codec = CODEC_TYPE(alarm,
	CODEC_STRUCT(1, alarm, job, job_codec),
	CODEC_INT(2, alarm, time_ns),
	CODEC_ENUM(3, alarm, kind, ALARM_UNWATCHED),
	CODEC_ENUM(4, alarm, trigger, TRIGGER_LOG),
	CODEC_ENUM(5, alarm, death, DEATH_CUDA_ERROR));

const struct codec_type timeout_capture_codec = CODEC_TYPE(timeout_capture,
	CODEC_UINT(1, timeout_capture, id),
	CODEC_STRUCT(2, timeout_capture, alarm, alarm_codec),
	CODEC_NUMBERS(3, timeout_capture, before, before_size, TIMEOUT_CAPTURE_BYTES_MAX),
	CODEC_NUMBERS(4, timeout_capture, after, after_size, TIMEOUT_CAPTURE_BYTES_MAX),
	CODEC_UINT(5, timeout_capture, rank_count));

const struct codec_type timeout_ack_codec = CODEC_TYPE(timeout_ack,
	CODEC_UINT(1, timeout_ack, id));
/* clang-format on */

int watch_flag_log(const char *text, struct error *err, void *value)
{
	struct watch_order *order = value;

	if (order->log_count == WATCH_LOGS_MAX)
		return error_say(err, -EINVAL, "expected at most %d logs", WATCH_LOGS_MAX);
	if (!text_is_plain(text, strlen(text)))
		return error_say(err, -EINVAL, "expected a path of printable characters");
	return flag_text(text, err, &order->logs[order->log_count++].path);
}

bool job_is_same(const struct job *a, const struct job *b)
{
	return job_has_same_user(a, b) &&
	       (job_answers_to(a, b->name) || job_answers_to(b, a->name));
}
