// SPDX-License-Identifier: MIT
#include "coordinator/dumps/job_log.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/index.h"
#include "base/text.h"
#include "protocol/watchdog_line.h"

#define CHUNK_BYTES 65536
#define LOG_BYTES_MAX (4ULL << 30) /* of what is kept */
#define RANKS_WIDTH 48

struct logged_rank {
	uint32_t rank;
	struct watchdog_line timeout; /* the first; its backend is NULL if there is none */
	struct watchdog_line notice;  /* likewise */
	enum watchdog_death death;    /* unless it followed a timeout or the news of one */
};

struct job_log {
	struct arena *arena;
	struct index index;
	struct logged_rank *ranks;
	uint32_t rank_count;
	bool has_timeout;
	enum watchdog_death death; /* of any line; a CUDA error says more than a stuck watchdog */
	bool has_group_ranks;	   /* some lines give only a rank within some group */
	bool has_several;	   /* a rank timed out in more than one operation */
};

static struct logged_rank *find_rank(struct job_log *log, int64_t rank)
{
	if (rank < 0 || rank >= RANKS_MAX)
		return NULL;

	uint32_t number = index_add(&log->index, log->arena, rank);

	if (number == log->rank_count && arena_append(log->arena, log->ranks, log->rank_count))
		log->ranks[number].rank = rank;
	return log->arena->failed ? NULL : &log->ranks[number];
}

static void add_timeout(struct job_log *log, struct watchdog_line *known,
			const struct watchdog_line *line)
{
	if (!known->backend || (known->sequence < 0 && line->sequence >= 0)) {
		*known = *line;
		return;
	}
	if (line->sequence != known->sequence) {
		log->has_several |= line->sequence >= 0;
		return;
	}
	if (!*known->group)
		memcpy(known->group, line->group, sizeof(known->group));
	if (!*known->operation)
		memcpy(known->operation, line->operation, sizeof(known->operation));
}

/* Its "Rank N" may count within a group, so only a global rank is believed. */
static void add_death(struct job_log *log, const struct watchdog_line *line)
{
	enum watchdog_death death = watchdog_line_death(line);
	struct logged_rank *rank = find_rank(log, line->rank);

	/* Aborting an operation that has timed out often ends so. */
	if (rank ? rank->timeout.backend || rank->notice.backend : log->has_timeout)
		return;
	if (rank)
		rank->death = MAX(rank->death, death);
	log->death = MAX(log->death, death);
}

static void on_line(void *context, const struct watchdog_line *line)
{
	struct job_log *log = context;

	if (watchdog_line_death(line)) {
		add_death(log, line);
		return;
	}

	struct logged_rank *rank = find_rank(log, line->rank >= 0 ? line->rank : line->group_rank);

	log->has_timeout |= line->kind != WATCHDOG_FAILURE;
	if (!rank)
		return;
	log->has_group_ranks |= line->rank < 0;
	if (line->kind == WATCHDOG_NOTICE)
		rank->notice = *line;
	else
		add_timeout(log, &rank->timeout, line);
}

/* As the Flight Recorder names it. */
static const char *operation_name(struct arena *arena, const char *logged)
{
	static const char *const names[][2] = {
		{ "", "a collective" },	       { "ALLREDUCE", "all_reduce" },
		{ "ALLGATHER", "all_gather" }, { "_ALLGATHER_BASE", "_all_gather_base" },
		{ "ALLTOALL", "all_to_all" },  { "ALLTOALL_BASE", "all_to_all" },
	};
	char name[WATCHDOG_WORD_MAX] = "";

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (text_equal(logged, names[i][0]))
			return names[i][1];
	}
	for (size_t i = 0; logged[i]; i++)
		name[i] = (char)(logged[i] >= 'A' && logged[i] <= 'Z' ? logged[i] + 'a' - 'A'
								      : logged[i]);
	return arena_printf(arena, "%s", name);
}

static struct comm_group timed_out_group(struct job_log *log, const struct watchdog_line *line,
					 struct operation *operation)
{
	struct arena *arena = log->arena;
	bool is_transfer = text_equal(line->operation, "SEND") ||
			   text_equal(line->operation, "RECV") ||
			   text_equal(line->operation, "COALESCED");
	/* Operations of groups that cannot be told apart must not be compared. */
	bool is_comparable = *line->group && !log->has_several && !log->has_group_ranks;

	*operation = (struct operation){
		.name = operation_name(arena, line->operation),
		.sequence = line->sequence,
		.timeout_ms = MIN(MAX(line->timeout_ms, 0), UINT32_MAX),
		.peer = -1,
		.kind = is_transfer ? OPERATION_BATCH : OPERATION_COLLECTIVE,
	};
	return (struct comm_group){
		.name = is_comparable ? line->group
				      : arena_printf(arena, "?%s%" PRId64, line->operation,
						     line->sequence),
		.description = is_comparable ? "" : "unnamed",
		.backend = line->backend,
		.last_issued = line->sequence,
		.last_finished = MAX(line->sequence - 1, 0),
		.pending = operation,
		.pending_count = 1,
		.pending_total = 1,
		.counts = is_transfer ? COUNTS_UNKNOWN : COUNTS_EXACT,
	};
}

/* Return: false if the rank's lines prove nothing about where it was. */
static bool describe(struct job_log *log, const struct logged_rank *rank,
		     struct operation *operation, struct comm_group *ret)
{
	const struct watchdog_line *notice = &rank->notice;

	if (rank->timeout.backend) {
		*ret = timed_out_group(log, &rank->timeout, operation);
		return rank->timeout.sequence >= 0;
	}
	*ret = (struct comm_group){ .name = notice->group,
				    .backend = notice->backend,
				    .last_issued = notice->enqueued,
				    .last_finished = notice->enqueued,
				    .counts = COUNTS_MIXED };
	/* A watchdog that is dead has stopped counting. */
	return !rank->death && *notice->group && notice->enqueued >= 0 &&
	       notice->enqueued == notice->completed;
}

static int add_rank(struct capture *capture, uint32_t rank, struct comm_group *group)
{
	struct recorder recorder = { .groups = group,
				     .group_count = 1,
				     .issued = group->last_issued,
				     .unfinished = group->pending_count,
				     .pending_only = true };
	int index = capture_add_process(capture,
					&(struct process){ .rank = rank, .role = PROCESS_RANK });
	struct sample copy;

	if (index < 0)
		return index;
	return codec_copy(&sample_codec, &(struct sample){ .recorder = &recorder }, &capture->arena,
			  &copy)
		       ?: capture_add_sample(capture, index, &copy);
}

static void add_gaps(struct job_log *log, struct capture *capture, const struct rankset *vague)
{
	if (vague->range_count)
		capture_add_gap(capture,
				arena_printf(log->arena,
					     "the operation that timed out on rank%s %s",
					     rankset_size(vague) > 1 ? "s" : "",
					     rankset_text(vague, log->arena, RANKS_WIDTH)),
				"");
	if (log->has_several)
		capture_add_gap(capture, "which timeouts belong together: a rank logged several",
				"cut the log down to one attempt of the job");
	if (log->has_group_ranks)
		capture_add_gap(capture, "global ranks: some lines count ranks within a group", "");
	capture_add_gap(capture, "stacks, and the job's size: a log has neither",
			"next time, let `hangdx watch` follow the job");
}

static int compare_ranks(const void *a, const void *b)
{
	return array_order(((const struct logged_rank *)a)->rank,
			   ((const struct logged_rank *)b)->rank);
}

static int fill(struct job_log *log, struct capture *capture)
{
	struct rankset vague = { 0 };
	int result = capture_add_host(capture, &(struct host){ .status = HOST_ANSWERED });

	capture->info.death = log->death;
	array_sort(log->ranks, log->rank_count, compare_ranks);
	for_each_item(rank, log->ranks, log->rank_count) {
		struct operation operation;
		struct comm_group group;

		capture->info.job.world_size = rank->rank + 1;
		if (log->death && rank->death == log->death)
			rankset_append(&capture->info.death_ranks, &capture->arena, rank->rank);
		if (describe(log, rank, &operation, &group))
			result = result ?: add_rank(capture, rank->rank, &group);
		else if (rank->timeout.backend)
			rankset_append(&vague, log->arena, rank->rank);
	}
	add_gaps(log, capture, &vague);
	return result ?: log->arena->failed ? -ENOMEM : 0;
}

int job_log_load(const char *path, struct error *err, struct capture **ret)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(LOG_BYTES_MAX);
	struct job_log log = { .arena = &arena };
	_cleanup_(capture_destroyp) struct capture *capture = NULL;
	_cleanup_(closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	const struct capture_info info = { .job.id = path,
					   .version = HANGDX_VERSION,
					   .source = CAPTURE_LOG };
	struct watchdog_reader reader = { 0 };
	char chunk[CHUNK_BYTES];
	ssize_t got = -1;

	while (fd >= 0 && (got = read(fd, chunk, sizeof(chunk))) > 0)
		watchdog_reader_feed(&reader, chunk, got, on_line, &log);
	if (got < 0)
		return error_set(err, -errno, "cannot read %s", path);
	watchdog_reader_feed(&reader, "\n", 1, on_line, &log);
	if (!log.has_timeout && !log.death)
		return error_say(
			err, -ENOMSG,
			"%s is not a hangdx capture or a Flight Recorder dump, and no line of it "
			"tells of a timeout",
			path);

	int result = capture_create(&info, &capture) ?: fill(&log, capture);

	if (result)
		return error_set(err, result, "cannot read %s", path);
	*ret = take_ptr(capture);
	return 0;
}
