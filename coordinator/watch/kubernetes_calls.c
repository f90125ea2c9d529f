// SPDX-License-Identifier: MIT
#include "coordinator/watch/kubernetes_calls.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"
#include "coordinator/report/history_listing.h"
#include "coordinator/report/json.h"
#include "coordinator/watch/notification.h"

#define ACTION_AGE_MAX_S                                                         \
	300 /* of the evidence; on older, no pod is deleted and no node cordoned \
	     */
#define TOKEN_BYTES_MAX 16384
#define SUMMARY_BYTES_MAX 800 /* an Event's message may have 1,024 */
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-."

struct call_list {
	const struct history_entry *incident;
	struct arena *arena;
	struct kubernetes_calls *calls;
};

static const char *server_host(void)
{
	return getenv("KUBERNETES_SERVICE_HOST") ?: "";
}

int kubernetes_check(const struct kubernetes_settings *settings, struct error *err)
{
	if (!(settings->makes_events || settings->deletes_pods || settings->cordons_nodes) ||
	    (*server_host() && !access(KUBERNETES_ACCOUNT "/token", R_OK)))
		return 0;
	return error_say(err, -ENOENT,
			 "the --kubernetes flags work only in a pod that has its service account's "
			 "token");
}

/* It goes into a path. */
static bool is_name(const char *text)
{
	return *text && *text != '.' && !text[strspn(text, NAME_CHARACTERS)];
}

static struct http_request *add_call(struct call_list *list, const char *what, const char *method,
				     const char *path, json_t *body)
{
	struct kubernetes_call *call = &list->calls->items[list->calls->count++];
	_cleanup_(freep) char *text = json_dumps(body, JSON_COMPACT);
	bool is_ipv6 = strchr(server_host(), ':');

	json_decref(body);
	list->arena->failed |= !text;
	*call = (struct kubernetes_call){
		what,
		{ .url = arena_printf(list->arena, "https://%s%s%s:%s/api/v1/%s",
				      is_ipv6 ? "[" : "", server_host(), is_ipv6 ? "]" : "",
				      getenv("KUBERNETES_SERVICE_PORT") ?: "443", path),
		  .json = arena_printf(list->arena, "%s", text ?: ""),
		  .method = method,
		  .ca_file = KUBERNETES_ACCOUNT "/ca.crt" },
	};
	return &call->request;
}

static const char *describe_hang(const struct call_list *list, bool is_culprit)
{
	const struct history_entry *incident = list->incident;
	int length = (int)strnlen(incident->summary, SUMMARY_BYTES_MAX);

	while ((incident->summary[length] & 0xc0) == 0x80)
		length--;
	return arena_printf(
		list->arena, "The job %s: %.*s (%s, %s confidence).%s%s",
		incident->timeout_ns ? "has timed out" : "is hung", length, incident->summary,
		incident->cause, incident->confidence,
		is_culprit ? "" : " No pod is blamed; this is the job's first.",
		incident->id
			? arena_printf(list->arena, " Report: hangdx show %" PRIu64, incident->id)
			: "");
}

static void add_event(struct call_list *list, const struct culprit_pod *pod, bool is_culprit)
{
	const struct history_entry *incident = list->incident;
	const char *space = incident->job.pod_namespace;
	bool is_hang = incident->state == INCIDENT_OPEN;
	const char *message = is_hang ? describe_hang(list, is_culprit) : "The job moves again.";
	uint64_t key = hash_text(hash_text(notification_key(incident), pod->uid), message);
	json_auto_t *now = json_of_time(clock_wall_ns());

	/* clang-format off */
	add_call(list, arena_printf(list->arena, "the Event for pod %s/%s", space, pod->name), "POST",
		 arena_printf(list->arena, "namespaces/%s/events", space),
		 json_pack("{s{ss} s{ss ss ss ss ss ss} ss ss ss s{ss} ss sO sO si}",
			"metadata", "name", arena_printf(list->arena, "hangdx.%016" PRIx64, key),
			"involvedObject", "apiVersion", "v1", "kind", "Pod", "namespace", space,
				"name", pod->name, "uid", pod->uid, "fieldPath",
				arena_printf(list->arena, "spec.containers{%s}", pod->container),
			"type", is_hang ? "Warning" : "Normal",
			"reason", is_hang ? "TrainingJobHung" : "TrainingJobRecovered",
			"message", message,
			"source", "component", "hangdx",
			"reportingComponent", "hangdx",
			"firstTimestamp", now, "lastTimestamp", now, "count", 1));
	/* clang-format on */
}

static void add_event_for_first_pod(struct call_list *list, const struct capture *capture)
{
	const struct process *first = NULL;

	for_each_item(process, capture->processes, capture->process_count)
		if (process->role == PROCESS_RANK && *process->pod_uid &&
		    (!first || process->rank < first->rank))
			first = process;
	if (first)
		add_event(list,
			  &(struct culprit_pod){ first->pod, first->pod_uid, first->container },
			  false);
}

/* With its UID, so that a new pod of the same name is left alone. */
static void add_deletion(struct call_list *list, const struct culprit_pod *pod)
{
	const char *space = list->incident->job.pod_namespace;

	add_call(list, arena_printf(list->arena, "deleting pod %s/%s", space, pod->name), "DELETE",
		 arena_printf(list->arena, "namespaces/%s/pods/%s", space, pod->name),
		 json_pack("{s{ss}}", "preconditions", "uid", pod->uid));
}

/* Only for one host, and a cause that points to its hardware. */
static void add_cordon(struct call_list *list)
{
	const struct history_entry *incident = list->incident;

	if (!is_name(incident->hosts) ||
	    (!text_equal(incident->cause, cause_name(CAUSE_GPU_FAULT)) &&
	     !text_equal(incident->cause, cause_name(CAUSE_FELL_BEHIND))))
		return;
	add_call(list, arena_printf(list->arena, "cordoning node %s", incident->hosts), "PATCH",
		 arena_printf(list->arena, "nodes/%s", incident->hosts),
		 json_pack("{s{s{ss}} s{sb}}", "metadata", "annotations", "hangdx/cordoned-for",
			   arena_printf(list->arena, "incident %" PRIu64 ", %s", incident->id,
					incident->cause),
			   "spec", "unschedulable", true))
		->media_type = "application/merge-patch+json";
}

/* After hangdx has been away, the same pod may be training again. */
static bool is_recent(const struct history_entry *incident, const struct capture *capture)
{
	int64_t seen_ns = MAX(capture ? capture->info.start_ns : 0, incident->timeout_ns);

	return seen_ns > clock_wall_ns() - ACTION_AGE_MAX_S * NS_PER_S;
}

void kubernetes_calls_for(const struct kubernetes_settings *settings,
			  const struct history_entry *incident, const struct capture *capture,
			  struct arena *arena, struct kubernetes_calls *ret)
{
	struct call_list list = { incident, arena, ret };
	bool is_hang = incident->state == INCIDENT_OPEN;
	bool may_act = is_hang && !incident->closed_ns && is_recent(incident, capture) &&
		       text_equal(incident->confidence, confidence_name(CONFIDENCE_HIGH));
	struct culprit_pod pods[HISTORY_PODS_MAX];
	uint32_t count = 0;

	ret->count = 0;
	if (!is_name(incident->job.pod_namespace ?: "") ||
	    (!is_hang && incident->state != INCIDENT_RECOVERED))
		return;
	for_each_item(pod, incident->pods, incident->pod_count)
		if (*pod->uid && is_name(pod->name) && count < ARRAY_SIZE(pods))
			pods[count++] = *pod;
	for_each_item(pod, &pods[0], settings->makes_events ? count : 0)
		add_event(&list, pod, true);
	if (settings->makes_events && !count && is_hang && capture)
		add_event_for_first_pod(&list, capture);
	/* First, so that the pod's replacement goes elsewhere. */
	if (settings->cordons_nodes && may_act)
		add_cordon(&list);
	for_each_item(pod, &pods[0], settings->deletes_pods && may_act ? count : 0)
		add_deletion(&list, pod);
}

int kubernetes_call(const struct http_request *request, struct error *err, struct http_reply *ret)
{
	_cleanup_(freep) char *token = NULL;
	struct http_request with_token = *request;
	int result =
		file_read(AT_FDCWD, KUBERNETES_ACCOUNT "/token", TOKEN_BYTES_MAX, &token, NULL);

	if (result)
		return error_set(err, result, "cannot read the service account's token");
	token[strcspn(token, "\n")] = '\0';
	with_token.token = token;
	result = http_post(&with_token, err, ret);
	/* The Event exists, or the pod is gone or has been replaced. */
	if (!result && ((ret->status == 409 && !text_equal(request->method, "PATCH")) ||
			(ret->status == 404 && text_equal(request->method, "DELETE"))))
		ret->status = 200;
	return result;
}
