// SPDX-License-Identifier: MIT
#include "coordinator/analysis/verdict.h"

void verdict_destroy(struct verdict *verdict)
{
	if (!verdict)
		return;
	arena_deinit(&verdict->arena);
	free(verdict);
}

struct evidence_line *finding_add_evidence(struct finding *finding, struct arena *arena,
					   const char *text)
{
	struct evidence_line *line =
		arena_append(arena, finding->evidence, finding->evidence_count);

	if (line)
		line->text = text;
	return line;
}

void evidence_add_frame(struct evidence_line *line, const struct frame *frame)
{
	if (frame && line->frame_count < EVIDENCE_FRAMES_MAX)
		line->frames[line->frame_count++] = frame;
}

void evidence_add_quote(struct evidence_line *line, const char *quote)
{
	if (line && line->quote_count < EVIDENCE_QUOTES_MAX)
		line->quotes[line->quote_count++] = quote;
}

enum exit_code verdict_exit_code(const struct verdict *verdict)
{
	if (verdict->status == VERDICT_HUNG || verdict->status == VERDICT_FAILED)
		return EXIT_CODE_HUNG;
	return verdict->status == VERDICT_UNKNOWN || verdict->status == VERDICT_STALLED
		       ? EXIT_CODE_UNKNOWN
		       : EXIT_CODE_OK;
}

const char *verdict_status_name(enum verdict_status status)
{
	static const char *const names[] = {
		[VERDICT_UNKNOWN] = "unknown", [VERDICT_HEALTHY] = "healthy",
		[VERDICT_SLOW] = "slow",       [VERDICT_STALLED] = "stalled",
		[VERDICT_HUNG] = "hung",       [VERDICT_FAILED] = "failed",
	};

	return names[status];
}

const char *confidence_name(enum confidence confidence)
{
	static const char *const names[] = {
		[CONFIDENCE_LOW] = "low",
		[CONFIDENCE_MEDIUM] = "medium",
		[CONFIDENCE_HIGH] = "high",
	};

	return names[confidence];
}

const char *doubt_name(unsigned int number)
{
	static const char *const names[] = {
#define DOUBT(constant, name, most) name,
#include "coordinator/analysis/doubts.inc"
	};

	return names[number];
}
