// SPDX-License-Identifier: MIT
#include "coordinator/cli/watch_options.h"

#include <ctype.h>

#include "base/text.h"
#include "base/text_file.h"
#include "coordinator/http/http.h"
#include "coordinator/report/report.h"
#include "coordinator/watch/notification.h"

#define INTERVAL_MIN_NS (500 * NS_PER_MS)
#define SIZE_COUNT_MAX (1 << 20)
#define BLANKS " \t\r\n"

int watch_flag_interval(const char *text, struct error *err, void *value)
{
	int64_t *interval_ns = value;

	if (flag_duration(text, err, value))
		return -EINVAL;
	if (*interval_ns && *interval_ns < INTERVAL_MIN_NS)
		return error_say(err, -EINVAL, "expected at least 500ms, or 0 for never");
	return 0;
}

int watch_flag_size(const char *text, struct error *err, void *value)
{
	static const char units[] = "MGT";
	char *rest;
	unsigned long long count = strtoull(text, &rest, 10);
	const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;

	if (!isdigit((unsigned char)*text) || !count || count > SIZE_COUNT_MAX || !unit ||
	    (rest[1] && strcasecmp(rest + 1, "B") && strcasecmp(rest + 1, "iB")))
		return error_say(err, -EINVAL, "expected a size, such as 500M or 2G");
	*(uint64_t *)value = count << (20 + 10 * (unit - units));
	return 0;
}

int watch_flag_format(const char *text, struct error *err, void *value)
{
	return report_check_format(text, err) ?: flag_text(text, err, value);
}

/* The address is a secret: it is wiped from the arguments, which anyone can list, and from errors.
 */
int watch_flag_webhook(const char *text, struct error *err, void *value)
{
	_cleanup_(freep) char *copy = NULL;
	const char *checked;
	bool is_address = strstr(text, "://");
	int result = is_address ? ((copy = strdup(text)) ? 0 : -ENOMEM)
				: text_file_read(text, WATCH_URL_MAX, NULL, &copy);

	if (is_address)
		memset((char *)text, '*', strlen(text));
	else if (result == -EILSEQ || (!result && !text_is_ascii(copy)))
		return error_say(err, -EILSEQ, "the file " TEXT_FILE_NOT_ASCII);
	if (result)
		return error_set(err, result, "cannot read the address");

	char *url = copy + strspn(copy, BLANKS);
	size_t length = strcspn(url, BLANKS);

	if (length >= WATCH_URL_MAX || url[length + strspn(url + length, BLANKS)])
		return error_say(err, -EINVAL, "expected one address, and nothing else");
	url[length] = '\0';
	memcpy(value, url, length + 1);
	return http_flag_url(value, err, &checked);
}

int watch_flag_webhook_format(const char *text, struct error *err, void *value)
{
	enum webhook_format format;

	if (webhook_format_named(text, &format))
		return error_say(err, -EINVAL, "expected " WEBHOOK_FORMATS_HELP);
	return flag_text(text, err, value);
}

/* The key is a secret, so no message quotes it. */
static int take_routing_key(const char *text, struct error *err, char *ret)
{
	size_t length = 0;

	text += strspn(text, BLANKS);
	while (isalnum((unsigned char)text[length]))
		length++;
	if (length != WATCH_ROUTING_KEY_LENGTH || text[length + strspn(text + length, BLANKS)])
		return error_say(err, -EINVAL,
				 "expected PagerDuty's integration key, of %d letters and digits",
				 WATCH_ROUTING_KEY_LENGTH);
	memcpy(ret, text, length);
	return 0;
}

int watch_flag_routing_key_file(const char *text, struct error *err, void *value)
{
	_cleanup_(freep) char *content = NULL;
	int result = text_file_read(text, WATCH_URL_MAX, NULL, &content);

	if (result == -EILSEQ || (!result && !text_is_ascii(content)))
		return error_say(err, -EILSEQ, "the file " TEXT_FILE_NOT_ASCII);
	if (result)
		return error_set(err, result, "cannot read the key");
	return take_routing_key(content, err, value);
}

int watch_options_settle(const char *command, struct watch_options *options)
{
	struct webhook *webhook = &options->settings.notifier.webhook;
	const char *key = getenv(NOTIFICATION_ROUTING_KEY_VARIABLE);
	struct error err = { 0 };

	if (kubernetes_check(&options->settings.notifier.kubernetes, &err))
		return flags_refuse(command, "%s", err.message);
	if (!*options->routing_key && key && *key &&
	    take_routing_key(key, &err, options->routing_key))
		return flags_refuse(command, NOTIFICATION_ROUTING_KEY_VARIABLE ": %s", err.message);
	*webhook =
		(struct webhook){ *options->webhook ? options->webhook : NULL, options->routing_key,
				  webhook_format_of_url(options->webhook), webhook->has_job_text };
	if (options->webhook_format)
		webhook_format_named(options->webhook_format, &webhook->format);

	bool is_pagerduty = webhook->url && webhook->format == WEBHOOK_PAGERDUTY;

	if (is_pagerduty && !*options->routing_key)
		return flags_refuse(command,
				    "PagerDuty needs an integration key: give "
				    "--pagerduty-key-file or " NOTIFICATION_ROUTING_KEY_VARIABLE);
	if (!is_pagerduty && *options->routing_key)
		return flags_refuse(command,
				    "there is a key for PagerDuty, but no webhook in its format: "
				    "give --webhook https://events.pagerduty.com/v2/enqueue");
	return 0;
}
