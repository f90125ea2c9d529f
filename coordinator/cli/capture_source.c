// SPDX-License-Identifier: MIT
#include "coordinator/cli/capture_source.h"

#include <sys/stat.h>

#include "base/text.h"
#include "coordinator/cli/options.h"
#include "coordinator/history/history.h"
#include "coordinator/job_files/job_files.h"

char *capture_source_default_folder(void)
{
	const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
	char *folder;

	if (state && *state == '/')
		return asprintf(&folder, "%s/hangdx", state) < 0 ? NULL : folder;
	if (home && *home)
		return asprintf(&folder, "%s/.local/state/hangdx", home) < 0 ? NULL : folder;
	return NULL;
}

/* A folder that is given as a flag goes before a coordinator, and one in a variable after it. */
static bool is_at_coordinator(const struct capture_source *source)
{
	return source->route.coordinator &&
	       (!source->folder || option_is_from_variable(source->folder, "HANGDX_STATE_DIR"));
}

static int query_history(struct capture_source *source, enum query_kind kind,
			 const struct history_filter *filter, struct query_result *ret)
{
	const struct query query = { .kind = kind,
				     .selector.namespaces = source->route.via.pod_namespace,
				     .history = *filter,
				     .timeout_ns = OPTIONS_TIMEOUT_NS };

	if (is_at_coordinator(source))
		return send_query(&source->route, &query, ret);

	_cleanup_(freep) char *usual = source->folder ? NULL : capture_source_default_folder();
	_cleanup_(history_destroyp) struct history *history = NULL;
	struct error *err = &ret->error;

	*ret = QUERY_RESULT_INIT;
	if (!source->folder && !usual)
		error_say(err, -ENOENT, "there is no home folder to look for a history in");
	else if (!history_create(source->folder ?: usual, NULL, err, &history))
		return history_answer(history, &query, ANY_USER, ret);
	if (!*err->remedy)
		error_remedy(err, "give --coordinator ADDRESS, or the --state-dir of a coordinator "
				  "or of `hangdx watch`");
	return err->code;
}

int capture_source_list(struct capture_source *source, const struct history_filter *filter,
			struct query_result *ret)
{
	return query_history(source, QUERY_HISTORY, filter, ret);
}

int capture_source_load_entry(struct capture_source *source, uint64_t id, struct error *err,
			      struct capture **ret)
{
	_cleanup_(query_result_deinit) struct query_result answer = QUERY_RESULT_INIT;

	if (query_history(source, QUERY_STORED, &(struct history_filter){ .id = id }, &answer)) {
		*err = answer.error;
		return err->code;
	}
	*ret = take_ptr(answer.capture);
	return 0;
}

int capture_source_load(struct capture_source *source, const char *const *names, size_t count,
			struct error *err, struct capture **ret)
{
	struct stat status;
	uint64_t id;

	if (count == 1 && stat(*names, &status) && !text_to_number(*names, INT64_MAX, &id))
		return capture_source_load_entry(source, id, err, ret);
	return job_files_load(names, count, err, ret);
}
