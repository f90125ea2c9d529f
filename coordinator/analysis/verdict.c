// SPDX-License-Identifier: MIT
#include "coordinator/analysis/verdict.h"

void verdict_destroy(struct verdict *verdict)
{
	if (!verdict)
		return;
	arena_deinit(&verdict->arena);
	free(verdict);
}

struct clue *finding_add_clue(struct finding *finding, struct arena *arena, const char *text)
{
	struct clue *clue = arena_append(arena, finding->clues, finding->clue_count);

	if (clue)
		clue->text = text;
	return clue;
}

void clue_add_frame(struct clue *clue, const struct frame *frame)
{
	if (frame && clue->frame_count < CLUE_FRAMES_MAX)
		clue->frames[clue->frame_count++] = frame;
}

enum exit_code verdict_exit_code(const struct verdict *verdict)
{
	if (verdict->status == VERDICT_HUNG)
		return EXIT_CODE_HUNG;
	return verdict->status == VERDICT_UNKNOWN ? EXIT_CODE_UNKNOWN : EXIT_CODE_OK;
}

const char *verdict_status_name(enum verdict_status status)
{
	static const char *const names[] = {
		[VERDICT_UNKNOWN] = "unknown",
		[VERDICT_HEALTHY] = "healthy",
		[VERDICT_SLOW] = "slow",
		[VERDICT_HUNG] = "hung",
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
