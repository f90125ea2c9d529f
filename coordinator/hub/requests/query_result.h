/* SPDX-License-Identifier: MIT */
/* What comes of a query. */
#pragma once

#include "coordinator/analysis/verdict.h"
#include "protocol/capture_file.h"
#include "protocol/message.h"

#define ANSWER_BYTES_MAX (1ULL << 30)

struct query_result {
	struct error error; /* its code is 0 unless the query has failed */
	struct capture *capture;
	msgpack_sbuffer file;	 /* the capture as a file, if it came as one */
	struct verdict *verdict; /* of a capture that has a window */
	/* If the coordinator has written the report, this and @file stand for the two above. */
	struct verdict_text *text;
	bool is_stored; /* the capture is from the history */
	struct listing listing;
	struct arena arena; /* holds the listing */
};

#define QUERY_RESULT_INIT ((struct query_result){ .arena = ARENA_INIT(ANSWER_BYTES_MAX) })

static inline void query_result_deinit(struct query_result *answer)
{
	verdict_destroy(answer->verdict);
	capture_destroy(answer->capture);
	msgpack_sbuffer_destroy(&answer->file);
	arena_deinit(&answer->arena);
	*answer = QUERY_RESULT_INIT;
}
