// SPDX-License-Identifier: MIT
#include "coordinator/logs/log_capture.h"

#include <signal.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "coordinator/logs/failures.h"
#include "coordinator/logs/logged_groups.h"
#include "coordinator/logs/remarks.h"
#include "protocol/libraries/libraries.h"
#include "protocol/secrets.h"

#define SCRATCH_BYTES_MAX (4ULL << 30)
/* A rank that waited too would have logged its own timeout within this time of the others'. */
#define SILENCE_PROOF_NS (5 * NS_PER_S)
#define WAIT_FUNCTION "c10d::Work::wait"

struct filling {
	struct logged_job *job;
	struct capture *capture;
	struct arena *scratch;
	struct logged_groups groups;
	struct failures failures;
	struct index hosts;
	int64_t signaller; /* the rank whose timeout the others heard of, or NO_NUMBER */
	uint32_t dumped_count;
	uint32_t sources_sent;
};

static bool is_evidence(const struct logged_rank *rank, const struct log_event *event)
{
	if (event->kind == EVENT_TRACEBACK)
		return log_event_is_crash(event) && rank->rank < RANKS_MAX &&
		       event->traceback.is_tagged;
	if (event->kind == EVENT_WATCHDOG)
		return event->watchdog.line.kind != WATCHDOG_FAILURE;
	if (event->kind == EVENT_REMARK)
		return event->remark.kind == REMARK_ENDED || event->remark.kind == REMARK_MEMORY;
	return event->kind == EVENT_MISSING ||
	       (event->kind != EVENT_RESTART && rank->rank < RANKS_MAX);
}

bool log_capture_prepare(struct log_events *events, struct logged_job *ret)
{
	bool has_evidence = false, has_other_jobs = attempt_drop_other_jobs(events);

	*ret = (struct logged_job){ .events = events };
	logged_ranks_find(events, &ret->ranks);
	ret->attempt = attempt_keep_last(events, &ret->ranks);
	ret->attempt.has_earlier |= has_other_jobs;
	for_each_item(rank, ret->ranks.ranks, ret->ranks.count) {
		has_evidence |= failures_find_wait(rank) != NULL;
		for_each_event(event, rank)
			has_evidence |= is_evidence(rank, *event);
		if (rank->rank < RANKS_MAX)
			ret->ranks.world_size = MAX(ret->ranks.world_size, rank->rank + 1);
	}
	return has_evidence;
}

static int compare_rank(const void *rank, const void *item)
{
	return array_order(*(const uint32_t *)rank, ((const struct logged_rank *)item)->rank);
}

int log_capture_compare(const void *job, uint32_t rank, const struct recorder *dump)
{
	const struct logged_ranks *ranks = &((const struct logged_job *)job)->ranks;
	const struct logged_rank *own = ranks->count ? bsearch(&rank, ranks->ranks, ranks->count,
							       sizeof(*own), compare_rank)
						     : NULL;
	const struct log_event *timeout = own ? logged_rank_timeout(own) : NULL;
	const struct watchdog_line *line = timeout ? &timeout->watchdog.line : NULL;
	uint64_t issued = 0, finished = UINT64_MAX;

	if (!line || !watchdog_line_is_collective(line))
		return 0;
	/* A line that names no group could be of any. */
	for_each_item(view, dump->groups, dump->group_count) {
		if (!*line->group || (text_equal(view->name, line->group) &&
				      library_backend_is(view->backend, BACKEND_ON_GPU))) {
			issued = MAX(issued, view->last_issued);
			finished = MIN(finished, view->last_finished);
		}
	}
	if (!issued)
		return 0;
	if (issued < (uint64_t)line->sequence)
		return 1;
	return finished > (uint64_t)MAX(line->sequence, line->enqueued) + QUEUED_MAX ? -1 : 0;
}

static bool has_call(const struct stack *stack)
{
	for_each_item(frame, stack->frames, stack->frame_count) {
		bool is_python = frame->kind == FRAME_PYTHON;

		if (is_python && !frame_file_is_library(frame->file))
			break;
		if (library_find_call(is_python ? frame->file : NULL, frame->function).kind !=
		    CALL_NONE)
			return true;
	}
	return false;
}

/* An error from a wait shows that there was one, even where it was in native code. */
static uint64_t add_wait_stack(struct filling *filling, const struct stack *stack)
{
	struct frame frames[LOGGED_FRAMES_MAX + 1] = {
		{ .kind = FRAME_NATIVE, .function = WAIT_FUNCTION, .file = "", .module = "PyTorch" }
	};

	if (has_call(stack))
		return stack->id;
	memcpy(frames + 1, stack->frames, stack->frame_count * sizeof(*frames));

	const struct stack *added = dictionary_add_stack(
		&filling->capture->dictionary,
		&(struct stack){ 0, frames, stack->frame_count + 1, stack->incomplete });

	filling->scratch->failed |= !added;
	return added ? added->id : 0;
}

static struct activity *add_thread(struct filling *filling, struct sample *sample, uint32_t tid,
				   uint64_t stack_id)
{
	struct activity *activity = arena_new(filling->scratch, struct activity, 1);

	if (!activity || !arena_push(filling->scratch, sample->threads, sample->thread_count,
				     (struct thread){ .activity = activity, .tid = tid }))
		return NULL;
	activity->stack_id = stack_id;
	return activity;
}

static void add_exception(struct filling *filling, struct activity *activity,
			  const struct logged_exception *logged, enum exception_kind kind)
{
	const char *message = logged->text + MIN(strlen(logged->type), strlen(logged->text));

	if (activity)
		arena_push(filling->scratch, activity->exceptions, activity->exception_count,
			   (struct exception){ .type = logged->type,
					       .message = message + strspn(message, ": "),
					       .stack_id = logged->stack ? logged->stack->id : 0,
					       .kind = kind });
}

static void add_failure(struct filling *filling, const struct log_event *failure,
			struct process *process, struct sample *sample)
{
	struct logged_end *logged = process->logged;

	logged->has_failed_first = true;
	if (failure->kind == EVENT_EXIT) {
		logged->signal = -failure->exit.code;
		return;
	}
	if (failure->kind == EVENT_WATCHDOG) {
		add_exception(filling, add_thread(filling, sample, process->pid, 0),
			      &(struct logged_exception){ .type = "CUDA error",
							  .text = failure->watchdog.text },
			      EXCEPTION_UNCAUGHT);
		return;
	}

	const struct logged_exception *last = &failure->traceback.last;
	struct activity *activity = add_thread(filling, sample, process->pid, last->stack->id);

	add_exception(filling, activity, last, EXCEPTION_UNCAUGHT);
	if (failure->traceback.first.text != last->text)
		add_exception(filling, activity, &failure->traceback.first, EXCEPTION_EARLIER);
}

static void add_wait(struct filling *filling, const struct log_event *wait, uint32_t pid,
		     struct sample *sample)
{
	const struct logged_exception *first = &wait->traceback.first,
				      *last = &wait->traceback.last;
	const struct logged_exception *shown = first->is_echo ? first : last;
	struct activity *activity = add_thread(
		filling, sample, pid,
		shown->is_echo ? add_wait_stack(filling, shown->stack) : shown->stack->id);

	if (shown != first && first->text != last->text)
		add_exception(filling, activity, first, EXCEPTION_HANDLED);
}

static void add_dump(struct filling *filling, const struct log_event *dump, uint32_t pid,
		     struct sample *sample)
{
	/* The IDs of threads are not always given, and a sample needs them in order. */
	for (uint32_t i = 0; i < dump->stacks.count; i++) {
		const struct logged_thread *logged = &dump->stacks.threads[i];
		uint32_t previous = i ? sample->threads[i - 1].tid : 0;
		uint32_t tid = !i						   ? pid
			       : logged->tid > previous && logged->tid < INT32_MAX ? logged->tid
										   : previous + 1;
		struct activity *activity = add_thread(filling, sample, tid, logged->stack->id);

		if (!activity)
			return;
		activity->python_name = logged->name;
		sample->threads[i].state = logged->state;
	}
}

/*
 * A host that waits for its GPU shows no call in a Python stack, and would seem to be free. So
 * beside NCCL's timeouts, such a stack counts only for a rank that is known to have nothing
 * unfinished.
 */
static void add_stacks(struct filling *filling, const struct logged_rank *rank, uint32_t pid,
		       struct sample *sample)
{
	const struct log_event *wait = failures_find_wait(rank);
	const struct log_event *dump = logged_rank_find(rank, EVENT_STACKS);
	bool is_echo = wait && (wait->traceback.first.is_echo || wait->traceback.last.is_echo);
	bool must_wait = sample->recorder
				 ? sample->recorder->unfinished
				 : filling->groups.has_gpu_timeout || filling->dumped_count;

	/* An operation that is on record says more than the later line where it was noticed. */
	bool shows_wait = is_echo ? !(sample->recorder && sample->recorder->unfinished) ||
					    has_call(wait->traceback.last.stack)
				  : wait && (!must_wait || has_call(wait->traceback.last.stack));

	if (dump && !(is_echo && shows_wait) &&
	    (!must_wait || has_call(dump->stacks.threads->stack)))
		add_dump(filling, dump, pid, sample);
	else if (shows_wait)
		add_wait(filling, wait, pid, sample);
}

/*
 * Every other rank timed out in a group that has them all, and the launcher found this one alive
 * long enough after that. Had it waited too, its watchdog would have said so.
 */
static bool is_silence_proof(const struct filling *filling, const struct logged_rank *rank)
{
	const struct log_event *exit = logged_rank_find(rank, EVENT_EXIT);
	const struct log_event *timeout = filling->failures.first_timeout;
	uint32_t world_size = filling->capture->info.job.world_size;

	return exit && timeout && timeout->moment.time_ns && filling->groups.has_gpu_timeout &&
	       filling->groups.are_all_in_world && !filling->job->events->has_folded_lines &&
	       (exit->exit.code == -SIGTERM || exit->exit.code == -SIGKILL) &&
	       exit->moment.time_ns - timeout->moment.time_ns >= SILENCE_PROOF_NS &&
	       filling->failures.waiter_count + 1 == world_size &&
	       filling->job->ranks.count >= world_size && !logged_rank_find(rank, EVENT_WATCHDOG);
}

static void add_traceback(struct filling *filling, const struct logged_rank *rank,
			  struct log_excerpt *log)
{
	const struct log_event *event = logged_rank_find(rank, EVENT_TRACEBACK);

	if (!event || event == failures_find_wait(rank))
		return;

	const struct stack *stack = event->traceback.last.stack;

	log->traceback = arena_new(filling->scratch, struct log_traceback, 1);
	if (log->traceback)
		*log->traceback = (struct log_traceback){
			.error = { event->traceback.last.text, rank->rank + 1 },
			.frames = stack->frames,
			.frame_count = MIN(stack->frame_count, LOG_TRACEBACK_FRAMES_MAX),
			.lines_after = MIN(event->traceback.lines_after, UINT32_MAX),
		};
}

/* Of a rank that waited, the last lines are only those that are in the verdict already. */
static void add_excerpts(struct filling *filling, const struct logged_rank *rank,
			 struct sample *sample)
{
	const struct log_events *events = filling->job->events;
	const struct log_writer *writer = rank->writer;
	struct excerpts *excerpts = sample->excerpts =
		arena_new(filling->scratch, struct excerpts, 1);
	struct log_excerpt log = { .file_id = rank->rank };
	bool is_silent = !logged_rank_find(rank, EVENT_WATCHDOG) &&
			 !logged_rank_find(rank, EVENT_TRACEBACK) &&
			 !logged_rank_find(rank, EVENT_STACKS);

	if (!excerpts)
		return;
	excerpts->source_count =
		MIN(events->source_count - filling->sources_sent, EXCERPT_SOURCES_MAX);
	excerpts->sources = excerpts->source_count ? events->sources + filling->sources_sent : NULL;
	filling->sources_sent += excerpts->source_count;
	if (!writer)
		return;
	log.path = events->files[writer->file].path;
	add_traceback(filling, rank, &log);
	for (uint64_t i = writer->line_count - MIN(writer->line_count, WRITER_LINES);
	     is_silent && i < writer->line_count; i++) {
		const char *text = writer->lines[i % WRITER_LINES];
		size_t length = writer->lengths[i % WRITER_LINES];

		/* A secret that has lost its end might not be recognised. */
		if (length == WRITER_LINE_BYTES)
			length = (const char *)(memrchr(text, ' ', length) ?: text) - text;
		arena_push(filling->scratch, log.lines, log.line_count,
			   (struct log_line){ secrets_mask(filling->scratch, text, length),
					      rank->rank + 1 });
	}
	if (log.line_count || log.traceback)
		arena_push(filling->scratch, excerpts->logs, excerpts->log_count, log);
}

static void add_reports(const struct filling *filling, const struct logged_rank *rank,
			struct logged_end *logged)
{
	const struct log_event *missing = logged_rank_find(rank, EVENT_MISSING);
	const struct log_event *timeout = filling->failures.first_timeout;
	const struct logged_groups *groups = &filling->groups;

	if (missing && (groups->are_all_ranks_global || !missing->missing.is_in_group)) {
		logged->reporter = missing->missing.reporter;
		logged->missing_from = missing->missing.operation;
		logged->is_report_sure =
			missing->missing.is_sure &&
			(!missing->missing.is_in_group || groups->are_all_in_world ||
			 filling->failures.waiter_count > 1);
	}
	/* An abort leaves Xids of its own. */
	for_each_event(item, rank) {
		struct log_event *event = *item;

		if (log_event_is_timeout(event))
			break;
		if (event->kind == EVENT_XID && !logged->xid &&
		    !(timeout && timeout->moment.time_ns &&
		      event->moment.time_ns > timeout->moment.time_ns))
			logged->xid = &event->xid;
	}
}

static int find_host(struct filling *filling, const char *name)
{
	uint32_t number = index_add(&filling->hosts, filling->scratch, hash_text(0, name ?: ""));

	if (number < filling->capture->host_count)
		return (int)number;
	return capture_add_host(filling->capture,
				&(struct host){ .name = name, .status = HOST_ANSWERED });
}

/* @dumped is its process so far, or NULL. */
static int add_rank(struct filling *filling, const struct logged_rank *rank, struct process *dumped)
{
	struct capture *capture = filling->capture;
	const struct log_event *failure = failures_of_rank(&filling->failures, rank);
	int host = find_host(filling, rank->host);
	struct logged_end logged = { 0 };
	struct process process = { .role = PROCESS_RANK,
				   .rank = rank->rank,
				   .pid = rank->pid,
				   .host = host,
				   .logged = &logged };
	struct sample sample = { .time_ns = filling->job->attempt.latest_ns };

	if (host < 0)
		return host;
	sample.recorder =
		dumped ? dumped->samples->recorder : logged_groups_recorder(&filling->groups, rank);
	logged.has_signalled = rank->rank == filling->signaller;
	logged.is_silence_proof =
		!sample.recorder && !logged.has_signalled && is_silence_proof(filling, rank);
	if (logged.is_silence_proof)
		sample.recorder = arena_new(filling->scratch, struct recorder, 1);
	add_reports(filling, rank, &logged);
	if (failure)
		add_failure(filling, failure, &process, &sample);
	else
		add_stacks(filling, rank, rank->pid, &sample);
	add_excerpts(filling, rank, &sample);
	if (!sample.recorder && !sample.thread_count && !failure)
		sample.status = SAMPLE_FAILED;
	if (dumped) {
		sample.time_ns = dumped->samples->time_ns;
		sample.gaps = dumped->samples->gaps;
		sample.gap_count = dumped->samples->gap_count;
	}

	struct sample copy;
	int result = codec_copy(&sample_codec, &sample, &capture->arena, &copy);
	int index = result
			    ?: dumped ? (int)(dumped - capture->processes)
				      : capture_add_process(capture, &process);

	if (index >= 0 && dumped) {
		result = codec_copy(&process_codec, &process, &capture->arena, dumped);
		dumped->samples = NULL;
		dumped->sample_count = 0;
	}
	return index < 0 ? index : result ?: capture_add_sample(capture, index, &copy);
}

static void note_deaths(const struct logged_job *job, struct capture *capture)
{
	static const enum watchdog_kind kinds[] = { WATCHDOG_CUDA_ERROR, WATCHDOG_STUCK };

	/* Aborting an operation that has timed out often ends a watchdog too. */
	for_each_item(kind, &kinds[0], ARRAY_SIZE(kinds)) {
		for_each_item(rank, job->ranks.ranks, job->ranks.count) {
			const struct log_event *death = logged_rank_find_line(rank, *kind);
			const struct log_event *before =
				logged_rank_timeout(rank)
					?: logged_rank_find_line(rank, WATCHDOG_NOTICE);

			if (!death || (before && before->moment.line < death->moment.line))
				continue;
			capture->info.death = watchdog_line_death(&death->watchdog.line);
			if (rank->rank < RANKS_MAX)
				rankset_append(&capture->info.death_ranks, &capture->arena,
					       rank->rank);
		}
		if (capture->info.death)
			return;
	}
}

static int64_t find_signaller(const struct logged_ranks *ranks)
{
	for_each_item(rank, ranks->ranks, ranks->count) {
		const struct log_event *notice = logged_rank_find_line(rank, WATCHDOG_NOTICE);

		if (notice && notice->watchdog.signaller >= 0)
			return notice->watchdog.signaller;
	}
	return NO_NUMBER;
}

static enum job_end find_end(const struct filling *filling)
{
	const struct logged_ranks *ranks = &filling->job->ranks;
	bool has_failed = remarks_find(ranks, REMARK_ENDED) || remarks_find(ranks, REMARK_MEMORY) ||
			  filling->failures.first || filling->failures.waiter_count ||
			  filling->capture->info.death == DEATH_CUDA_ERROR;
	bool has_stall = false;

	if (filling->failures.has_timeout || filling->capture->info.death == DEATH_STUCK)
		return END_TIMEOUT;
	if (filling->failures.cancellation && !filling->failures.first)
		return END_CANCELLED;
	for_each_item(rank, ranks->ranks, ranks->count) {
		const struct log_event *exit = logged_rank_find(rank, EVENT_EXIT);

		has_failed |= logged_rank_find(rank, EVENT_XID) ||
			      (exit && exit->exit.is_first && !failures_find_wait(rank) &&
			       !logged_rank_find(rank, EVENT_STACKS));
		has_stall |= logged_rank_find(rank, EVENT_MISSING) != NULL;
	}
	return has_failed ? END_FAILURE : has_stall ? END_STALL_REPORT : END_UNKNOWN;
}

static void add_gaps(const struct logged_job *job, struct capture *capture)
{
	if (job->attempt.has_earlier)
		capture_add_gap(
			capture,
			"earlier attempts or jobs: only the last one with trouble is judged",
			"to judge an earlier one, give only its lines");
	if (job->attempt.is_restarted)
		capture_add_gap(
			capture,
			"what came after: the job was restarted, and logged no more trouble", NULL);
	else if (job->attempt.goes_on)
		capture_add_gap(capture, "what came after: the log goes on, with no more trouble",
				NULL);
	if (job->ranks.has_group_ranks)
		capture_add_gap(capture, "global ranks: some lines count ranks within a group",
				NULL);
	if (job->events->has_folded_lines)
		capture_add_gap(capture,
				"lines that Ray has folded, so a rank's silence means nothing",
				"set RAY_DEDUP_LOGS=0");
	if (job->ranks.are_stacks_counted)
		capture_add_gap(capture,
				"the ranks of the saved stacks: they are numbered by process ID",
				"put the rank in each file's name, as in rank3.txt");
	if (job->ranks.has_unranked_stacks)
		capture_add_gap(capture, "saved stacks whose ranks are not known",
				"put the rank in each file's name, as in rank3.txt");
}

int log_capture_fill(struct logged_job *job, struct capture *capture)
{
	_cleanup_(arena_deinit) struct arena scratch = ARENA_INIT(SCRATCH_BYTES_MAX);
	struct filling filling = { job, capture, &scratch, .signaller = find_signaller(&job->ranks),
				   .dumped_count = capture->process_count };
	uint32_t next_dumped = 0;
	int result = dictionary_add_all(&capture->dictionary, &job->events->stacks);

	job->ranks.world_size = capture->info.job.world_size =
		MAX(capture->info.job.world_size, job->ranks.world_size);
	capture->info.source = CAPTURE_LOG;
	capture->info.start_ns = MAX(capture->info.start_ns, job->attempt.latest_ns);
	index_add(&filling.hosts, &scratch, hash_text(0, ""));
	failures_find(&job->ranks, &job->events->arena, &filling.failures);
	logged_groups_init(&filling.groups, &job->ranks, capture, &scratch);
	note_deaths(job, capture);
	capture->info.end = find_end(&filling);
	for_each_item(rank, job->ranks.ranks, job->ranks.count) {
		while (next_dumped < filling.dumped_count &&
		       capture->processes[next_dumped].rank < rank->rank)
			next_dumped++;

		bool is_dumped = next_dumped < filling.dumped_count &&
				 capture->processes[next_dumped].rank == rank->rank;

		if (!result && rank->rank < RANKS_MAX)
			result = add_rank(&filling, rank,
					  is_dumped ? &capture->processes[next_dumped] : NULL);
	}
	add_gaps(job, capture);
	remarks_fill(&job->ranks, capture);
	return result ?: scratch.failed || job->events->arena.failed ? -ENOMEM : 0;
}
