// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "coordinator/analysis/explain/wording.h"
#include "coordinator/report/gpu_text.h"
#include "coordinator/report/label.h"
#include "coordinator/report/terminal.h"

#define SHOWN_ROWS_MAX 12
#define SHOWN_SITES_MAX 3
#define SHOWN_RANKS_MAX 8
#define SHOWN_CALLS_MAX 8
#define SITE_FRAMES_MAX 2
#define NUMBER_COLUMNS 50 /* what the five numbers of a row take */
#define TITLE_COLUMNS 11

static bool is_gpu_library(const struct frame *frame)
{
	return strstr(frame->module, "/libcuda") || strstr(frame->module, "/libcupti") ||
	       strstr(frame->module, "/libnccl") || strstr(frame->module, "/libparcagpu");
}

/* The user's own lines if there are any, or else whatever called the GPU's libraries. */
static const char *label_callers(struct arena *arena, const struct stack *stack)
{
	const struct frame *fallback = NULL;
	const char *text = "";
	uint32_t count = 0;

	for (uint32_t i = 0; stack && i < stack->frame_count && count < SITE_FRAMES_MAX; i++) {
		const struct frame *frame = &stack->frames[i];

		if (!fallback && !is_gpu_library(frame))
			fallback = frame;
		if (frame->kind == FRAME_PYTHON && !frame_file_is_library(frame->file))
			text = arena_printf(arena, "%s%s%s", text, count++ ? " < " : "",
					    label_frame(arena, frame));
	}
	return !count && fallback ? label_frame(arena, fallback) : text;
}

static void write_line(const struct report *report, const char *start, const char *text)
{
	unsigned int used = MIN(terminal_width(start), report->width - NUMBER_COLUMNS / 2);

	fprintf(report->out, "%s%s\n", start,
		terminal_shorten(report->arena, text, report->width - used));
}

static void write_site(const struct report *report, const struct profile_row *row,
		       const struct profile_site *site)
{
	struct arena *arena = report->arena;
	const char *callers = label_callers(arena, site->stack);
	double share = row->timing.total_ns
			       ? (double)site->timing.total_ns / (double)row->timing.total_ns
			       : (double)site->timing.count / (double)MAX(row->timing.count, 1);

	if (*site->details || *callers)
		write_line(report,
			   arena_printf(arena, "%*.0f%%  ", NUMBER_COLUMNS / 5 - 1, 100 * share),
			   arena_printf(arena, "%s%s%s", site->details,
					*site->details && *callers ? "  " : "", callers));
}

static void write_row(const struct report *report, const struct profile_row *row)
{
	struct arena *arena = report->arena;
	const uint64_t times[] = { row->timing.total_ns, row->median_ns, row->p99_ns,
				   row->timing.longest_ns };

	fprintf(report->out, "%10" PRIu64, row->timing.count);
	for_each_item(time, &times[0], ARRAY_SIZE(times))
		fprintf(report->out, "%10s", row->is_timed ? label_span(arena, *time) : "-");
	fputs("  ", report->out);
	terminal_put(report, INK_BOLD,
		     terminal_shorten(arena, row->name,
				      MAX(report->width - NUMBER_COLUMNS - 2, NUMBER_COLUMNS / 2)),
		     0);
	fputc('\n', report->out);
	for_each_item(site, row->sites, MIN(row->site_count, SHOWN_SITES_MAX))
		write_site(report, row, site);
}

static void write_rows(const struct report *report, const char *title, bool are_kernels)
{
	const struct gpu_profile *profile = report->options->profile;
	uint32_t count = 0;

	for_each_item(row, profile->rows, profile->row_count) {
		if ((row->event == GPU_EVENT_KERNEL) != are_kernels)
			continue;
		if (!count++) {
			fputc('\n', report->out);
			terminal_put(report, INK_BOLD, title, 0);
			fprintf(report->out, "\n%10s%10s%10s%10s%10s\n", "count", "total", "median",
				"p99", "longest");
		}
		if (count <= SHOWN_ROWS_MAX)
			write_row(report, row);
	}
	if (count > SHOWN_ROWS_MAX)
		fprintf(report->out, "  and %u more (see --json)\n", count - SHOWN_ROWS_MAX);
}

static const char *label_rank(const struct report *report, const struct process *process)
{
	const char *host = report->capture->hosts[process->host].name;

	if (process->role == PROCESS_RANK)
		return arena_printf(report->arena, "rank %u on %s", process->rank, host);
	return arena_printf(report->arena, "pid %u on %s", process->pid, host);
}

static void write_share(const struct report *report, const struct profile_rank *rank,
			enum gpu_event event, uint64_t part_ns)
{
	if (rank->latest->events & 1U << event &&
	    !(event == GPU_EVENT_SYNC && rank->has_untimed_waits))
		fprintf(report->out, "%13.0f%%", profile_percent(rank, part_ns));
	else
		fprintf(report->out, "%14s", "-");
}

static void write_ranks(const struct report *report)
{
	const struct gpu_profile *profile = report->options->profile;
	uint32_t count = 0;

	fputc('\n', report->out);
	terminal_put(report, INK_BOLD, "RANKS", 0);
	fprintf(report->out, "\n%14s%14s%14s%14s\n", "own kernels", "NCCL kernels", "host waits",
		"NCCL calls");
	for (int wanted = true; wanted >= false; wanted--) {
		for_each_item(rank, profile->ranks, profile->rank_count) {
			if (rank->is_straggler != wanted || count++ >= SHOWN_RANKS_MAX)
				continue;
			write_share(report, rank, GPU_EVENT_KERNEL, rank->compute_ns);
			write_share(report, rank, GPU_EVENT_KERNEL, rank->communication_ns);
			write_share(report, rank, GPU_EVENT_SYNC, rank->waiting_ns);
			fprintf(report->out, "%14" PRIu64 "  %s\n", rank->exchange_count,
				label_rank(report, rank->process));
		}
	}
	if (count > SHOWN_RANKS_MAX)
		fprintf(report->out, "  and %u more (see --json)\n", count - SHOWN_RANKS_MAX);
}

static void write_call(const struct report *report, const struct gpu_call *call, const char *whose)
{
	struct arena *arena = report->arena;
	const struct stack *stack = dictionary_stack(&report->capture->dictionary, call->stack_id);
	const char *text = arena_printf(arena, "%s%s", whose, call->name);

	if (call->sequence)
		text = arena_printf(arena, "%s #%" PRIu64, text, call->sequence);
	if (*call->details)
		text = arena_printf(arena, "%s %s", text, call->details);
	if (call->state == GPU_CALL_OPEN)
		text = arena_printf(arena, "%s, not returned", text);
	if (call->result)
		text = arena_printf(arena, "%s, failed with %u", text, call->result);
	write_line(report,
		   arena_printf(arena, "%10s  ",
				call->state == GPU_CALL_UNTIMED
					? "-"
					: label_span(arena, call->duration_ns)),
		   arena_printf(arena, "%s  %s", text, label_callers(arena, stack)));
	if (!call->argument_count)
		return;
	text = "";
	for_each_item(word, call->arguments, call->argument_count)
		text = arena_printf(arena, "%s%s%#" PRIx64, text, *text ? " " : "", *word);
	terminal_put(report, INK_PLAIN, "", TITLE_COLUMNS + 3);
	terminal_paragraph(report, TITLE_COLUMNS + 3, text);
}

static void write_latest_calls(const struct report *report, const struct gpu_trace *trace)
{
	for (uint32_t i = 0; i < trace->call_count; i++)
		if (i + SHOWN_CALLS_MAX >= trace->call_count ||
		    trace->calls[i].state == GPU_CALL_OPEN)
			write_call(report, &trace->calls[i], "");
}

static void write_open_calls(const struct report *report)
{
	const struct gpu_profile *profile = report->options->profile;
	uint32_t count = 0;

	for_each_item(rank, profile->ranks, profile->rank_count) {
		for_each_item(call, rank->latest->calls, rank->latest->call_count) {
			if (call->state != GPU_CALL_OPEN || call->duration_ns < NS_PER_S)
				continue;
			if (!count++)
				terminal_put(report, INK_BOLD, "\nUNFINISHED\n", 0);
			if (count <= SHOWN_CALLS_MAX)
				write_call(report, call,
					   arena_printf(report->arena,
							"%s: ", label_rank(report, rank->process)));
		}
	}
	if (count > SHOWN_CALLS_MAX)
		fprintf(report->out, "  and %u more (see --json)\n", count - SHOWN_CALLS_MAX);
}

/* Raw words differ from call to call, so they are shown for the latest calls of one rank. */
static void write_arguments(const struct report *report)
{
	const struct profile_rank *rank = report->options->profile->ranks;
	bool has_any = false;

	for_each_item(call, rank->latest->calls, rank->latest->call_count)
		has_any |= call->argument_count > 0;
	if (!has_any)
		return;
	terminal_put(report, INK_BOLD, "\nLATEST CALLS", 0);
	fprintf(report->out, " of %s (all ranks: --json)\n", label_rank(report, rank->process));
	write_latest_calls(report, rank->latest);
}

static void write_note(const struct report *report, enum ink ink, const char *title,
		       const char *text)
{
	terminal_put(report, ink, title, TITLE_COLUMNS);
	terminal_paragraph(report, TITLE_COLUMNS, text);
}

static bool has_gap_on_kernels(const struct verdict *verdict)
{
	for_each_item(gap, verdict->gaps, verdict->gap_count)
		if (text_starts_with(gap->what, "GPU kernels"))
			return true;
	return false;
}

static void write_notes(const struct report *report)
{
	const struct gpu_profile *profile = report->options->profile;
	struct arena *arena = report->arena;

	fputc('\n', report->out);
	if (*profile->straggler)
		write_note(report, INK_RED, "STRAGGLER", profile->straggler);
	write_note(report, profile->dropped_events ? INK_YELLOW : INK_BOLD, "DROPPED",
		   arena_printf(arena, "%s; %s",
				wording_count(arena, profile->dropped_events, "event"),
				wording_count(arena, profile->dropped_stacks, "stack")));
	if (!(profile->events & 1U << GPU_EVENT_KERNEL) && !has_gap_on_kernels(report->verdict))
		write_note(
			report, INK_BOLD, "NOT SEEN",
			"kernels' names and times (they need the event `kernel`, and `hangdx run "
			"--kernels` or parcagpu)");
	if (profile->hang)
		return;
	for_each_item(absence, report->verdict->absences, report->verdict->absence_count)
		write_note(report, INK_BOLD, "NOT SEEN",
			   arena_printf(arena, "%s: %s", wording_ranks(arena, &absence->ranks),
					absence->why));
	for_each_item(gap, report->verdict->gaps, report->verdict->gap_count)
		write_note(report, INK_BOLD, "NOT SEEN", label_gap(arena, gap));
}

void gpu_text_write(const struct report *report)
{
	const struct gpu_profile *profile = report->options->profile;
	struct arena *arena = report->arena;
	const char *events = "";

	for (int event = 0; event < GPU_EVENT_COUNT; event++)
		if (profile->events & 1U << event)
			events = arena_printf(arena, "%s%s%s", events, *events ? "," : "",
					      gpu_event_name(event));
	terminal_put(report, INK_BOLD, "GPU", 5);
	terminal_paragraph(
		report, 5,
		arena_printf(arena, "%s: %u of %s probed for %s; events: %s",
			     label_job(arena, &report->capture->info.job), profile->rank_count,
			     wording_count(arena,
					   MAX(report->verdict->world_size, profile->rank_count),
					   report->verdict->world_size ? "rank" : "program"),
			     label_span(arena, profile->traced_ns), events));
	if (!profile->row_count)
		fputs("\nNo probed call ended in that time.\n", report->out);
	write_rows(report, "KERNELS", true);
	write_rows(report, "CALLS", false);
	write_ranks(report);
	write_open_calls(report);
	write_arguments(report);
	write_notes(report);
	if (!profile->hang)
		return;

	struct report hang = *report;

	hang.verdict = profile->hang;
	fputc('\n', report->out);
	text_write_verdict(&hang);
}

static void write_device(const struct report *report, const struct gpu_device *device)
{
	fprintf(report->out, "  GPU %s", device->address);
	if (*device->uuid)
		fprintf(report->out, " %s (%s)", device->name, device->uuid);
	if (device->has_busy_percent)
		fprintf(report->out, ": %u%% busy", device->busy_percent);
	fputc('\n', report->out);
	if (*device->trouble)
		fprintf(report->out, "      nvidia-smi says: %s\n", device->trouble);
	if (device->uncorrected_errors)
		fprintf(report->out, "      uncorrected memory errors: %u\n",
			device->uncorrected_errors);
	for_each_item(xid, device->xids, device->xid_count)
		fprintf(report->out, "      Xid %u at %s: %s\n", xid->code,
			label_time(report->arena, xid->time_ns), xid->text);
}

static void write_end(const struct report *report, const struct link_end *end)
{
	fprintf(report->out,
		"      %s its rank %u by %s, connection %u: ", end->is_send ? "to" : "from",
		end->peer, end->adapter, end->connection);
	if (!end->step_count)
		fprintf(report->out, "all %" PRIu64 " steps are sent\n", end->base);
	else
		fprintf(report->out,
			"%" PRIu64 " of %" PRIu64 " steps %s, and the GPU has %s %" PRIu64 "\n",
			end->base + end->completed, end->base + end->step_count,
			end->is_send ? "are sent" : "have arrived",
			end->is_send ? "produced" : "consumed", end->base + end->by_gpu);
}

static void write_communicator(const struct report *report, const struct communicator *own)
{
	fprintf(report->out, "  nccl:%016" PRIx64 ", rank %u of %u: launched %" PRIu64, own->hash,
		own->rank, own->size, communicator_total(own));
	for (int kind = 0; kind < COUNTED_KINDS; kind++)
		if (communicator_launched(own, kind))
			fprintf(report->out, ", %s %" PRIu64, counted_collective_name(kind),
				communicator_launched(own, kind));
	if (own->has_progress)
		fprintf(report->out, "; the GPU has finished %" PRIu64 ", and is %s", own->finished,
			own->is_running ? "in another" : "in none");
	if (own->error || own->network_error)
		fprintf(report->out, "; met %s",
			wording_nccl_error(report->arena, own->error ?: own->network_error));
	fputc('\n', report->out);
	for_each_item(end, own->ends, own->end_count)
		write_end(report, end);
}

void gpu_text_write_sample(const struct report *report, const struct sample *sample)
{
	const struct gpu_state *state = sample->gpu;

	if (!state)
		return;
	fputc('\n', report->out);
	if (state->driver == DRIVER_SILENT)
		fputs("  the GPU driver does not answer nvidia-smi\n", report->out);
	for_each_item(device, state->devices, state->device_count)
		write_device(report, device);
	for_each_item(port, state->ports, state->port_count)
		fprintf(report->out, "  port %s is %s; %s since its driver was loaded\n",
			port->name, port->state,
			wording_count(report->arena, port->errors, "error"));
	for_each_item(own, state->communicators, state->communicator_count)
		write_communicator(report, own);
	if (sample->gpu_trace && sample->gpu_trace->call_count) {
		fputs("  latest GPU calls:\n", report->out);
		write_latest_calls(report, sample->gpu_trace);
	}
}
