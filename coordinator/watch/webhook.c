// SPDX-License-Identifier: MIT
#include "coordinator/watch/webhook.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "coordinator/report/history_listing.h"
#include "coordinator/report/json.h"
#include "coordinator/watch/notification.h"

#define SCRATCH_BYTES_MAX (64 << 20)
#define FIELD_BYTES_MAX 1024	    /* PagerDuty's limit on a summary; a longer field is cut */
#define SLACK_REPORT_BYTES_MAX 3000 /* Slack's limit on a text in a block */
/* Teams takes 28 KB. JSON may double the text, and adds about 120 bytes to each line. */
#define TEAMS_REPORT_BYTES_MAX 8000
#define TEAMS_LINES_MAX 60
#define PAGERDUTY_REPORT_BYTES_MAX (64 << 10) /* it takes 512 KB */
/* Alertmanager tells nobody of an alert that ends within its group_wait, 30 s by default. */
#define ALERT_MIN_NS (60 * NS_PER_S)
#define ELLIPSIS "..."
#define NO_BREAK_SPACE "\u00a0"

struct webhook_event {
	struct arena *arena;
	const struct webhook *webhook;
	const struct history_entry *incident;
	const char *key;
	const char *report;
	bool is_hang;
};

struct replacement {
	const char *from; /* NULL ends a list */
	const char *to;
};

static const struct replacement no_markup[] = { { 0 } };

/* <!channel> would wake everyone, and three backticks would end the block. */
static const struct replacement slack_markup[] = {
	{ "&", "&amp;" }, { "<", "&lt;" },    { ">", "&gt;" }, { "`", "'" },
	{ "@", "[@]" },	  { "://", "[:]//" }, { 0 },
};

/*
 * For services that have no escapes, or that pass text on to a chat or a page: tags, mentions,
 * addresses, Markdown's links and code, and the {{DATE()}} of an Adaptive Card.
 */
static const struct replacement any_markup[] = {
	{ "<", "\u2039" },    { ">", "\u203a" }, { "`", "'" }, { "@", "[@]" }, { "://", "[:]//" },
	{ "www.", "www[.]" }, { "](", "] (" },	 { "{", "(" }, { "}", ")" },   { 0 },
};

/* Teams would fold the spaces that line the columns up. */
static const struct replacement indents[] = { { "  ", NO_BREAK_SPACE NO_BREAK_SPACE }, { 0 } };

/* @text with its @replacements, and cut between two characters to fit in @limit bytes. */
static const char *rewrite(struct arena *arena, const char *text,
			   const struct replacement *replacements, size_t limit)
{
	char *result = arena_new(arena, char, limit + 1);
	size_t length = 0;

	while (result && *text) {
		const struct replacement *found = replacements;
		size_t size = 1;

		while (found->from && strncasecmp(text, found->from, strlen(found->from)) != 0)
			found++;
		while ((text[size] & 0xc0) == 0x80)
			size++;
		if (found->from)
			size = strlen(found->to);
		if (length + size + strlen(ELLIPSIS) > limit) {
			memcpy(result + length, ELLIPSIS, sizeof(ELLIPSIS));
			break;
		}
		memcpy(result + length, found->from ? found->to : text, size);
		length += size;
		text += found->from ? strlen(found->from) : size;
	}
	return result ?: "";
}

static const char *field(const struct webhook_event *event, const char *text)
{
	return rewrite(event->arena, text, any_markup, FIELD_BYTES_MAX);
}

static const char *optional_field(const struct webhook_event *event, const char *text)
{
	return text && *text ? field(event, text) : NULL;
}

/* It has no text from the job. */
static const char *heading(const struct webhook_event *event)
{
	if (!event->incident->id)
		return arena_printf(event->arena, "hangdx: incident %s", event->key);
	return arena_printf(event->arena, "hangdx: incident %" PRIu64 " (%s)", event->incident->id,
			    event->key);
}

static const char *summary(const struct webhook_event *event)
{
	const struct history_entry *incident = event->incident;

	return field(event, arena_printf(event->arena, "Job %s %s: %s",
					 job_title(&incident->job, event->arena),
					 incident->timeout_ns ? "has timed out" : "is hung",
					 incident->summary));
}

/* All are strings, as Alertmanager's annotations have to be. */
static json_t *details(const struct webhook_event *event)
{
	const struct history_entry *incident = event->incident;

	/* clang-format off */
	return json_pack("{ss ss ss ss ss ss ss ss* ss* ss* ss*}",
		"incident", arena_printf(event->arena, "%" PRIu64, incident->id),
		"state", incident_state_name(incident->state),
		"job_id", field(event, incident->job.id),
		"cause", incident->cause,
		"confidence", incident->confidence,
		"culprits", rankset_text(&incident->culprits, event->arena, FIELD_BYTES_MAX),
		"hosts", field(event, incident->hosts),
		"namespace", optional_field(event, incident->job.pod_namespace),
		"owner", optional_field(event, incident->job.owner),
		"pods", optional_field(event, history_entry_pods(incident, event->arena)),
		"container", optional_field(event, incident->pods ? incident->pods->container : ""));
	/* clang-format on */
}

static json_t *own_body(const struct webhook_event *event)
{
	return json_pack("{si ss ss so ss}", "schema", JSON_SCHEMA, "event",
			 notification_event(event->incident), "key", event->key, "incident",
			 json_of_entry(event->incident), "report", event->report);
}

/* Slack shows the blocks, and parses nothing in rich text. Its imitators show only `text`. */
static json_t *slack_body(const struct webhook_event *event)
{
	struct arena *arena = event->arena;
	const char *report = rewrite(arena, event->report, no_markup, SLACK_REPORT_BYTES_MAX);
	const char *escaped = rewrite(arena, event->report, slack_markup, SLACK_REPORT_BYTES_MAX);

	/* clang-format off */
	return json_pack("{ss sb sb s[{ss s[{ss s[{ss ss}]} {ss s[{ss ss}]}]}]}",
		"text", arena_printf(arena, "%s\n```\n%s```", heading(event), escaped),
		"unfurl_links", false,
		"unfurl_media", false,
		"blocks", "type", "rich_text", "elements",
			"type", "rich_text_section",
				"elements", "type", "text", "text", heading(event),
			"type", "rich_text_preformatted",
				"elements", "type", "text", "text", report);
	/* clang-format on */
}

/* A TextRun, unlike a TextBlock, is not read as Markdown. */
static json_t *card_line(const char *text, size_t length, bool follows_gap)
{
	return json_pack("{ss ss s[{ss ss% ss}]}", "type", "RichTextBlock", "spacing",
			 follows_gap ? "Medium" : "None", "inlines", "type", "TextRun", "text",
			 text, length, "fontType", "Monospace");
}

static json_t *teams_body(const struct webhook_event *event)
{
	const char *text = rewrite(event->arena, event->report, any_markup, TEAMS_REPORT_BYTES_MAX);
	json_t *lines = json_pack("[{ss ss ss sb}]", "type", "TextBlock", "text", heading(event),
				  "weight", "Bolder", "wrap", true);
	size_t breaks = 2;

	text = rewrite(event->arena, text, indents, TEAMS_REPORT_BYTES_MAX);
	for (uint32_t count = 0; *text && count < TEAMS_LINES_MAX; count++) {
		size_t length = strcspn(text, "\n");

		lines = json_with_item(lines, card_line(text, length, breaks > 1));
		breaks = strspn(text + length, "\n");
		text += length + breaks;
	}
	if (*text)
		lines = json_with_item(lines, card_line(ELLIPSIS, strlen(ELLIPSIS), false));

	/* clang-format off */
	return json_pack("{ss s[{ss sn s{ss ss ss s{ss} so}}]}",
		"type", "message",
		"attachments", "contentType", "application/vnd.microsoft.card.adaptive",
			"contentUrl",
			"content", "$schema", "http://adaptivecards.io/schemas/adaptive-card.json",
				"type", "AdaptiveCard", "version", "1.2",
				"msteams", "width", "Full", "body", lines);
	/* clang-format on */
}

static json_t *pagerduty_body(const struct webhook_event *event)
{
	const struct history_entry *incident = event->incident;
	json_t *body =
		json_pack("{ss ss ss}", "routing_key", event->webhook->routing_key, "event_action",
			  event->is_hang ? "trigger" : "resolve", "dedup_key", event->key);

	if (!event->is_hang)
		return body;

	const char *report =
		rewrite(event->arena, event->report, any_markup, PAGERDUTY_REPORT_BYTES_MAX);

	/* clang-format off */
	return json_with_key(body, "payload", json_pack("{ss ss ss so ss so}",
		"summary", summary(event),
		"source", *incident->hosts ? field(event, incident->hosts) : "hangdx",
		"severity", "critical",
		"timestamp", json_of_time(incident->time_ns),
		"class", incident->cause,
		"custom_details", json_with_key(details(event), "report", json_string(report))));
	/* clang-format on */
}

/* An alert is known by all of its labels, so whatever can change is an annotation. */
static json_t *alertmanager_body(const struct webhook_event *event)
{
	const struct history_entry *incident = event->incident;
	int64_t earliest_end_ns = MAX(incident->time_ns, incident->raised_ns) + ALERT_MIN_NS;

	/* clang-format off */
	json_t *alert = json_pack("{s{ss ss ss ss ss* ss} so so}",
		"labels", "alertname", "TrainingJobHung", "severity", "page",
			"incident_key", event->key,
			"job_name", field(event, incident->job.name),
			"namespace", optional_field(event, incident->job.pod_namespace),
			"uid", arena_printf(event->arena, "%u", incident->job.uid),
		"annotations", json_with_key(details(event), "summary",
					     json_string(summary(event))),
		"startsAt", json_of_time(incident->time_ns));
	/* clang-format on */

	if (!event->is_hang)
		alert = json_with_key(alert, "endsAt",
				      json_of_time(MAX(incident->closed_ns, earliest_end_ns)));
	return json_pack("[o]", alert);
}

static const struct {
	const char *name;
	json_t *(*body)(const struct webhook_event *event);
} formats[] = {
	[WEBHOOK_JSON] = { "json", own_body },
	[WEBHOOK_EVENTS] = { "events", own_body },
	[WEBHOOK_SLACK] = { "slack", slack_body },
	[WEBHOOK_TEAMS] = { "teams", teams_body },
	[WEBHOOK_PAGERDUTY] = { "pagerduty", pagerduty_body },
	[WEBHOOK_ALERTMANAGER] = { "alertmanager", alertmanager_body },
};

int webhook_format_named(const char *name, enum webhook_format *ret)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (text_equal(name, formats[i].name)) {
			*ret = (enum webhook_format)i;
			return 0;
		}
	}
	return -EINVAL;
}

enum webhook_format webhook_format_of_url(const char *url)
{
	static const struct {
		const char *host;
		const char *path;
		enum webhook_format format;
	} services[] = {
		{ "hooks.slack.com", "*", WEBHOOK_SLACK },
		{ "hooks.slack-gov.com", "*", WEBHOOK_SLACK },
		{ "*.logic.azure.com", "*", WEBHOOK_TEAMS },
		{ "*.api.powerplatform.com", "*", WEBHOOK_TEAMS },
		{ "*", "*/v2/enqueue", WEBHOOK_PAGERDUTY },
		{ "*", "*/api/v2/alerts", WEBHOOK_ALERTMANAGER },
	};
	const char *authority = strstr(url, "://");

	if (!authority)
		return WEBHOOK_JSON;
	authority += strlen("://");

	const char *rest = authority + strcspn(authority, "/?#");
	_cleanup_(freep) char *host = strndup(authority, strcspn(authority, ":/?#"));
	_cleanup_(freep) char *path = strndup(rest, strcspn(rest, "?#"));

	for (size_t i = 0; host && path && i < ARRAY_SIZE(services); i++) {
		if (!fnmatch(services[i].host, host, FNM_CASEFOLD) &&
		    !fnmatch(services[i].path, path, 0))
			return services[i].format;
	}
	return WEBHOOK_JSON;
}

bool webhook_takes(const struct webhook *webhook, enum incident_state state)
{
	if (!webhook->url || state == INCIDENT_OPEN)
		return webhook->url;
	/* A job that is no longer watched may still be hung, so that resolves nothing. */
	if (webhook->format == WEBHOOK_PAGERDUTY || webhook->format == WEBHOOK_ALERTMANAGER)
		return state != INCIDENT_UNWATCHED;
	return webhook->format != WEBHOOK_JSON;
}

bool webhook_needs_repeats(const struct webhook *webhook)
{
	return webhook->url && webhook->format == WEBHOOK_ALERTMANAGER;
}

char *webhook_body(const struct webhook *webhook, const struct history_entry *incident,
		   const struct capture *capture, const struct verdict *verdict)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(SCRATCH_BYTES_MAX);
	_cleanup_(freep) char *report =
		webhook_needs_repeats(webhook)
			? strdup("")
			: notification_text(incident, capture, verdict, webhook->has_job_text);
	const struct webhook_event event = {
		.arena = &arena,
		.webhook = webhook,
		.incident = incident,
		.key = arena_printf(&arena, NOTIFICATION_KEY_FORMAT, notification_key(incident)),
		.report = report,
		.is_hang = incident->state == INCIDENT_OPEN,
	};
	json_auto_t *body = report ? formats[webhook->format].body(&event) : NULL;

	return body && !arena.failed ? json_dumps(body, JSON_COMPACT) : NULL;
}
