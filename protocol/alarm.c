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
	CODEC_BOOL(4, watch_order, avoids_probes));

const struct codec_type alarm_codec = CODEC_TYPE(alarm,
	CODEC_STRUCT(1, alarm, job, job_codec),
	CODEC_INT(2, alarm, time_ns),
	CODEC_ENUM(3, alarm, kind, ALARM_BUSY),
	CODEC_ENUM(4, alarm, trigger, TRIGGER_LOG));

const struct codec_type testimony_codec = CODEC_TYPE(testimony,
	CODEC_UINT(1, testimony, id),
	CODEC_STRUCT(2, testimony, alarm, alarm_codec),
	CODEC_NUMBERS(3, testimony, before, before_size, TESTIMONY_CAPTURE_BYTES_MAX),
	CODEC_NUMBERS(4, testimony, after, after_size, TESTIMONY_CAPTURE_BYTES_MAX),
	CODEC_UINT(5, testimony, rank_count));

const struct codec_type receipt_codec = CODEC_TYPE(receipt,
	CODEC_UINT(1, receipt, id));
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
	return a->uid == b->uid && text_equal(a->name, b->name);
}
