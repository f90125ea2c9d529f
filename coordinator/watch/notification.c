// SPDX-License-Identifier: MIT
#include "coordinator/watch/notification.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/text.h"
#include "coordinator/report/report.h"

#define VARIABLE_RANKS_WIDTH 4096
#define TITLE_BYTES_MAX (1 << 20)
#define OWN_VARIABLES 14

uint64_t notification_key(const struct history_entry *incident)
{
	return hash_text(hash_number(incident->time_ns, incident->job.uid), incident->job.name);
}

const char *notification_event(const struct history_entry *incident)
{
	return incident->state == INCIDENT_OPEN ? "hang" : incident_state_name(incident->state);
}

static char *describe_end(const struct history_entry *incident)
{
	static const char *const endings[] = { [INCIDENT_RECOVERED] = "moves again",
					       [INCIDENT_ENDED] = "has ended",
					       [INCIDENT_UNWATCHED] = "is no longer watched" };
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(TITLE_BYTES_MAX);
	char *text;

	if (asprintf(&text, "job %s %s\n", job_title(&incident->job, &arena),
		     endings[incident->state]) < 0)
		return NULL;
	return text;
}

static char *describe_hang(const struct capture *capture, const struct verdict *verdict,
			   bool has_job_text)
{
	struct rendering text;

	if (report_render(
		    capture, verdict,
		    &(struct report_options){ .format = "text", .has_job_text = has_job_text },
		    NULL, &text))
		return NULL;

	_cleanup_(freep) char *bytes = text.bytes;

	return strndup(bytes, text.size);
}

char *notification_text(const struct history_entry *incident, const struct capture *capture,
			const struct verdict *verdict, bool has_job_text)
{
	return incident->state == INCIDENT_OPEN ? describe_hang(capture, verdict, has_job_text)
						: describe_end(incident);
}

char **notification_environment(const struct history_entry *incident, struct arena *arena)
{
	const char *number = incident->job.number ?: "";
	const char *own[OWN_VARIABLES] = {
		arena_printf(arena, "HANGDX_INCIDENT=%" PRIu64, incident->id),
		arena_printf(arena, "HANGDX_INCIDENT_KEY=" NOTIFICATION_KEY_FORMAT,
			     notification_key(incident)),
		arena_printf(arena, "HANGDX_INCIDENT_EVENT=%s", notification_event(incident)),
		arena_printf(arena, "HANGDX_INCIDENT_JOB=%s", *number ? number : incident->job.id),
		arena_printf(arena, "HANGDX_INCIDENT_UID=%u", incident->job.uid),
		arena_printf(arena, "HANGDX_INCIDENT_STATUS=%s", incident->status),
		arena_printf(arena, "HANGDX_INCIDENT_CAUSE=%s", incident->cause),
		arena_printf(arena, "HANGDX_INCIDENT_CONFIDENCE=%s", incident->confidence),
		arena_printf(arena, "HANGDX_INCIDENT_CULPRITS=%s",
			     rankset_text(&incident->culprits, arena, VARIABLE_RANKS_WIDTH)),
		arena_printf(arena, "HANGDX_INCIDENT_HOSTS=%s", incident->hosts),
		arena_printf(arena, "HANGDX_INCIDENT_NAMESPACE=%s",
			     incident->job.pod_namespace ?: ""),
		arena_printf(arena, "HANGDX_INCIDENT_OWNER=%s", incident->job.owner ?: ""),
		arena_printf(arena, "HANGDX_INCIDENT_PODS=%s", history_entry_pods(incident, arena)),
		arena_printf(arena, "HANGDX_INCIDENT_CONTAINER=%s",
			     incident->pod_count ? incident->pods->container : ""),
	};
	size_t count = 0;

	while (environ[count])
		count++;

	char **variables = arena_new(arena, char *, count + OWN_VARIABLES + 1);

	if (arena->failed)
		return NULL;
	memcpy(variables, own, sizeof(own));
	count = OWN_VARIABLES;
	for (char **variable = environ; *variable; variable++) {
		/* A shell checks PWD as it starts, and the folder may be on a dead mount. */
		if (!text_starts_with(*variable, "HANGDX_WEBHOOK=") &&
		    !text_starts_with(*variable, "PWD=") &&
		    !text_starts_with(*variable, "OLDPWD=") &&
		    !text_starts_with(*variable, NOTIFICATION_ROUTING_KEY_VARIABLE "=") &&
		    !text_starts_with(*variable, "HANGDX_INCIDENT"))
			variables[count++] = *variable;
	}
	return variables;
}
