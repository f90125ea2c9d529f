/* SPDX-License-Identifier: MIT */
/* Where a command finds an earlier capture: in a file, a history's folder or the coordinator. */
#pragma once

#include "coordinator/cli/send_query.h"

/** Starts zeroed. */
struct capture_source {
	struct route route;
	const char *folder;
};

/* clang-format off */
/** Rows for a command's flags. */
#define OPTIONS_CAPTURE_SOURCE(source) \
	FLAG_HEADING("Where the history is"), OPTIONS_COORDINATOR((source).route), OPTION_HISTORY_FOLDER(source)
#define OPTION_HISTORY_FOLDER(source) \
	{ "state-dir", 0, "DIR", "Read the history in this folder (default: the coordinator's " \
	  "history, or else that of `hangdx watch`)", flag_text, &(source).folder, "HANGDX_STATE_DIR" }
/* clang-format on */

/** Where `hangdx watch` keeps its history by default, or NULL. The caller frees it. */
char *capture_source_default_folder(void);

/** List what fits @filter in @ret->listing.history. Either way, @ret needs query_result_deinit().
 */
int capture_source_list(struct capture_source *source, const struct history_filter *filter,
			struct query_result *ret);

int capture_source_load_entry(struct capture_source *source, uint64_t id, struct error *err,
			      struct capture **ret);

/** Load a capture file, the history's entry with an ID, or the files that a job has left behind. */
int capture_source_load(struct capture_source *source, const char *const *names, size_t count,
			struct error *err, struct capture **ret);
