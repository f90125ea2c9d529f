// SPDX-License-Identifier: MIT
#include "coordinator/logs/reading.h"

#include <sys/param.h>

#include "base/hash.h"
#include "protocol/secrets.h"

#define KEPT_TEXT_BYTES_MAX 1024
#define SCRATCH_BYTES_MAX (1 << 20)

const char *reading_keep(struct log_reading *reading, const char *text, size_t length)
{
	struct log_events *events = reading->events;
	size_t kept = MIN(length, KEPT_TEXT_BYTES_MAX);
	const char **copy =
		index_item(&events->texts, &events->arena, XXH3_64bits(text, kept), sizeof(*copy));

	return !copy ? "" : (*copy = *copy ?: arena_text(&events->arena, text, kept));
}

const char *reading_keep_masked(struct log_reading *reading, const char *text)
{
	_cleanup_(arena_deinit) struct arena scratch = ARENA_INIT(SCRATCH_BYTES_MAX);
	const char *masked = secrets_mask(&scratch, text, strlen(text));

	return reading_keep(reading, masked, strlen(masked));
}

static struct log_origin *find_origin(struct log_reading *reading,
				      const struct log_line_parts *parts)
{
	struct log_events *events = reading->events;

	if (!parts->origin)
		return reading->origin;

	struct log_origin *origin =
		index_item(&events->origin_index, &events->arena,
			   hash_number(reading->origin_key, parts->origin), sizeof(*origin));

	if (origin && !origin->is_one_process)
		*origin = (struct log_origin){
			.host = parts->host ? reading_keep(reading, parts->host, parts->host_length)
					    : NULL,
			.hint = parts->hint,
			.tag = NO_NUMBER,
			.pid = parts->pid,
			.attempt = reading->moment.attempt,
			.is_one_process = true,
			.is_local = parts->is_local,
		};
	return origin;
}

static struct log_writer *add_writer(struct log_reading *reading, uint64_t key,
				     const struct log_line_parts *parts,
				     enum writer_identity identity, uint32_t number)
{
	struct log_events *events = reading->events;
	struct log_origin *origin = find_origin(reading, parts);
	struct log_writer *writer = arena_new(&events->arena, struct log_writer, 1);

	reading->is_full = events->writer_count == LOG_WRITERS_MAX;
	if (reading->is_full || !origin || !writer ||
	    index_add(&events->writer_index, &events->arena, key) != events->writer_count ||
	    !arena_push(&events->arena, events->writers, events->writer_count, writer))
		return NULL;
	*writer = (struct log_writer){ .origin = origin,
				       .file = reading->moment.file,
				       .number = number,
				       .rank = RANKS_MAX,
				       .identity = identity };
	origin->group_rank_count += identity == WRITER_GROUP_RANK;
	if (parts->tag >= 0) {
		events->files[writer->file].is_of_job = true;
		origin->has_several_tags |= origin->tag >= 0 && origin->tag != parts->tag;
		origin->tag = parts->tag;
		events->has_tags = true;
	}
	return writer;
}

static struct log_writer *find_writer(struct log_reading *reading,
				      const struct log_line_parts *parts,
				      enum writer_identity identity, uint32_t number,
				      bool must_exist)
{
	struct log_events *events = reading->events;
	/* Ranks that follow each other get slots that do too. */
	uint64_t key = (parts->origin + reading->moment.file * 0x9e3779b97f4a7c15) ^
		       ((uint64_t)identity << 56 | number);
	struct cached_writer *cached = &reading->cache[key % WRITER_CACHE_SLOTS];

	if (cached->writer && cached->key == key)
		return cached->writer;

	uint32_t known = index_find(&events->writer_index, key);
	struct log_writer *writer = known < events->writer_count ? events->writers[known]
				    : must_exist && !reading->is_full
					    ? add_writer(reading, key, parts, identity, number)
					    : NULL;

	*cached = (struct cached_writer){ key, writer };
	return writer;
}

struct log_writer *reading_writer(struct log_reading *reading, const struct log_line_parts *parts,
				  bool must_exist)
{
	int64_t rank = parts->tag >= 0 ? parts->tag : reading->section_rank;

	if (rank >= 0)
		return find_writer(reading, parts, WRITER_RANK, rank, true);
	if (reading->dumped_pid)
		return find_writer(reading, parts, WRITER_PID, reading->dumped_pid, true);
	return find_writer(reading, parts, WRITER_UNKNOWN, 0, must_exist);
}

struct log_writer *reading_writer_of(struct log_reading *reading, enum writer_identity identity,
				     int64_t number)
{
	struct log_line_parts parts = reading->line;

	if (number < 0 || number >= (identity == WRITER_PID ? UINT32_MAX : RANKS_MAX))
		return NULL;
	/* Only a group's rank is the line's own writer. */
	if (identity != WRITER_GROUP_RANK)
		parts.origin = 0;
	parts.tag = NO_NUMBER;
	return find_writer(reading, &parts, identity, number, true);
}

int64_t reading_note_time(struct log_reading *reading, struct log_writer *writer)
{
	int64_t time_ns = prefix_read_time(
		&reading->line, reading->events->files[reading->moment.file].modified_ns);

	reading->time_ns = time_ns ?: reading->time_ns;
	if (writer && time_ns)
		writer->time_ns = time_ns;
	return time_ns;
}

struct log_event *reading_add(struct log_reading *reading, struct log_writer *writer,
			      struct log_event event)
{
	if (!writer)
		return NULL;

	bool is_exact = reading_note_time(reading, writer) || event.moment.time_ns;
	int64_t time_ns = event.moment.time_ns ?: writer->time_ns;

	event.moment = reading->moment;
	event.moment.time_ns = time_ns;
	event.moment.is_exact = is_exact;
	reading->events->files[reading->moment.file].is_of_job = true;
	return log_writer_add(writer, &reading->events->arena, &event);
}

void reading_add_remark(struct log_reading *reading, enum remark_kind kind)
{
	reading_add(
		reading, reading_writer(reading, &reading->line, true),
		(struct log_event){
			.kind = EVENT_REMARK,
			.moment.time_ns = reading->time_ns,
			.remark = { reading_keep_masked(reading, reading->line.whole), kind } });
}
