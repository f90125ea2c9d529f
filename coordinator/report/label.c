// SPDX-License-Identifier: MIT
#include "coordinator/report/label.h"

#include <inttypes.h>

#include "base/text.h"
#include "coordinator/analysis/phrase.h"

#define CYCLE_SHOWN_MAX 10

const char *label_function(struct arena *arena, const struct frame *frame)
{
	return *frame->function ? frame->function
				: arena_printf(arena, "%#" PRIx64, frame->address);
}

const char *label_location(struct arena *arena, const struct frame *frame, bool is_full)
{
	const char *path = *frame->file ? frame->file : frame->module;
	const char *name = is_full ? path : text_basename(path);

	if (frame->kind == FRAME_KERNEL)
		return "[kernel]";
	return *frame->file && frame->line ? arena_printf(arena, "%s:%u", name, frame->line) : name;
}

const char *label_group(struct arena *arena, const struct wait_row *row)
{
	if (!row->sequence)
		return row->group;
	return arena_printf(arena, "%s%s#%" PRIu64, row->group, *row->group ? " " : "",
			    row->sequence);
}

const char *label_finding(struct arena *arena, const struct finding *finding)
{
	const char *text = phrase_ranks(arena, &finding->ranks);
	bool has_host = finding->host && *finding->host->name;

	if (has_host && rankset_size(&finding->ranks) > 1)
		text = arena_printf(arena, "%s; shown: rank %u", text,
				    finding->ranks.ranges->first);
	if (has_host)
		text = arena_printf(arena, "%s on %s", text, finding->host->name);
	if (finding->process && *finding->process->pod)
		text = arena_printf(arena, "%s, pod %s", text, finding->process->pod);
	if (finding->process && finding->process->pid)
		text = arena_printf(arena, "%s, pid %u", text, finding->process->pid);
	return text;
}

const char *label_job(struct arena *arena, const struct job *job)
{
	return *job->id ? arena_printf(arena, "job %s", job->id) : "the job";
}

const char *label_coverage(struct arena *arena, const struct capture *capture,
			   const struct verdict *verdict)
{
	const char *ranks = phrase_count(arena, verdict->world_size, "rank");

	if (capture->info.source == CAPTURE_DUMPS)
		return arena_printf(arena, "Flight Recorder dumps of %u of %s", verdict->seen_count,
				    ranks);
	return arena_printf(arena, "%u of %s seen on %s, captured within %s", verdict->seen_count,
			    ranks, phrase_count(arena, verdict->host_count, "host"),
			    phrase_duration(arena, verdict->spread_ns));
}

const char *label_cycle(struct arena *arena, const struct finding *finding)
{
	const char *text = "";

	if (!finding->cycle_count)
		return text;
	for (uint32_t i = 0; i < finding->cycle_count && i < CYCLE_SHOWN_MAX; i++)
		text = arena_printf(arena, "%s%u -> ", text, finding->cycle[i]);
	if (finding->cycle_length > CYCLE_SHOWN_MAX)
		text = arena_printf(arena, "%s(%u more) -> ", text,
				    finding->cycle_length - CYCLE_SHOWN_MAX);
	return arena_printf(arena, "%s%u", text, finding->cycle[0]);
}

const char *label_gap(struct arena *arena, const struct gap *gap)
{
	return *gap->remedy ? arena_printf(arena, "%s (%s)", gap->what, gap->remedy) : gap->what;
}
