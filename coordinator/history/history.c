// SPDX-License-Identifier: MIT
#include "coordinator/history/history.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "coordinator/history/database.h"
#include "coordinator/history/entry_summary.h"
#include "protocol/capture_file.h"

#define TIMEOUT_CAPTURE_AGE_NS \
	(24 * NS_PER_S * 3600) /* how late another host's may still join it */
#define EVICTIONS_MAX 256      /* in one transaction, which bounds its journal */
#define WRITERS_NAME "writers.lock"
#define FULL_DISK_ATTEMPTS 8
#define SCRATCH_BYTES_MAX (16 << 20)
#define LAGGARD_SAMPLES_MIN 3
#define CLOSED_STALLS_MAX 16 /* of one job, that were never notified */
#define END_IS_OWED \
	"2" /* in is_notified, from the closing of a notified incident until that is told */

/* The rows of `entries` that a filter and a user select, given as the first six parameters. */
#define FITTING                                                                          \
	"WITH fitting AS (SELECT id, time_ns, kind, uid, job FROM entries"               \
	" WHERE time_ns BETWEEN ?1 AND ?2 AND ?3 IN (uid, 4294967295) AND ?4 IN (id, 0)" \
	" AND (?5 = '' OR instr(job_ids, char(10) || ?5 || char(10)))"                   \
	" AND (?6 = '' OR is_in_namespaces(entry, ?6))) "
#define FITTING_DATA(filter, uid)                                                         \
	DATUM_NUMBER((filter)->since_ns), DATUM_NUMBER((filter)->until_ns ?: INT64_MAX),  \
		DATUM_NUMBER(uid), DATUM_NUMBER((filter)->id), DATUM_TEXT((filter)->job), \
		DATUM_TEXT((filter)->namespaces)
#define SPAN "job = ?1 AND uid = ?2 AND time_ns BETWEEN ?3 AND ?4"
#define SPAN_DATA(job, since_ns, until_ns)                                         \
	DATUM_TEXT((job)->name), DATUM_NUMBER((job)->uid), DATUM_NUMBER(since_ns), \
		DATUM_NUMBER(until_ns)
#define AROUND_DATA(job, time_ns) \
	SPAN_DATA(job, (time_ns)-TIMEOUT_CAPTURE_SPAN_NS, (time_ns) + TIMEOUT_CAPTURE_SPAN_NS)

_Static_assert(ANY_USER == 4294967295 && HISTORY_SAMPLE == 0 && HISTORY_INCIDENT == 1,
	       "the statements have these numbers");

struct history {
	struct database database;
	struct history_limits limits;
	const char *folder;
	uint64_t writer;
	int writers_fd; /* each writer locks the byte at its number for as long as it lives */
	uint64_t last_id;
	uint32_t file_count;
	bool has_failed_to_open;
};

/* For SQL, to ask what only the encoded entry says. */
static bool decode_argument(sqlite3_context *context, sqlite3_value *value, struct arena *arena,
			    struct history_entry *ret)
{
	const void *bytes = sqlite3_value_blob(value) ?: "";

	if (!codec_decode(&history_entry_codec, bytes, sqlite3_value_bytes(value), arena, NULL,
			  ret))
		return true;
	sqlite3_result_error_code(context, SQLITE_CORRUPT);
	return false;
}

static void has_recovered(sqlite3_context *context, int count _unused_, sqlite3_value **values)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(SCRATCH_BYTES_MAX);
	struct history_entry entry;

	if (decode_argument(context, values[0], &arena, &entry))
		sqlite3_result_int(context, entry.state == INCIDENT_RECOVERED);
}

static void is_in_namespaces(sqlite3_context *context, int count _unused_, sqlite3_value **values)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(SCRATCH_BYTES_MAX);
	const char *namespaces = (const char *)sqlite3_value_text(values[1]);
	struct history_entry entry;

	if (decode_argument(context, values[0], &arena, &entry))
		sqlite3_result_int(context,
				   namespaces &&
					   namespaces_allow(namespaces, entry.job.pod_namespace));
}

static struct flock lock_of(uint64_t writer)
{
	return (struct flock){ .l_type = F_WRLCK,
			       .l_start = (off_t)(writer % INT32_MAX),
			       .l_len = 1 };
}

static void announce_writer(struct history *history)
{
	struct flock lock = lock_of(history->writer);
	char path[PATH_MAX];

	closep(&history->writers_fd);
	snprintf(path, sizeof(path), "%s/" WRITERS_NAME, history->folder);
	history->writers_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	fcntl(history->writers_fd, F_OFD_SETLK, &lock);
}

static bool is_writer_alive(const struct history *history, uint64_t writer)
{
	struct flock lock = lock_of(writer);

	return writer &&
	       (writer == history->writer ||
		(!fcntl(history->writers_fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK));
}

static int open_database(struct history *history, bool may_write, struct error *err)
{
	struct database *database = &history->database;
	int result = database_init(database, history->folder, may_write, err);

	if (result)
		return result;
	sqlite3_create_function(database->handle, "has_recovered", 1, SQLITE_UTF8, NULL,
				has_recovered, NULL, NULL);
	sqlite3_create_function(database->handle, "is_in_namespaces", 2, SQLITE_UTF8, NULL,
				is_in_namespaces, NULL, NULL);
	if (history->writer && history->folder)
		announce_writer(history);
	return 0;
}

int history_create_closed(const char *folder, const struct history_limits *limits, uint64_t writer,
			  struct history **ret)
{
	*ret = malloc(sizeof(**ret));
	if (!*ret)
		return -ENOMEM;
	**ret = (struct history){
		.limits = *limits, .folder = folder, .writer = writer, .writers_fd = -1
	};
	return 0;
}

int history_create(const char *folder, const struct history_limits *limits, struct error *err,
		   struct history **ret)
{
	_cleanup_(history_destroyp) struct history *history = NULL;

	if (history_create_closed(folder, limits ?: &(struct history_limits){ 0 }, 0, &history))
		return error_set(err, -ENOMEM, "cannot open the history");

	int result = open_database(history, limits, err);

	if (!result)
		*ret = take_ptr(history);
	return result;
}

static void close_database(struct history *history)
{
	struct database *database = &history->database;
	bool has_moved = database_has_moved(database);
	char kept[PATH_MAX];

	sqlite3_close(take_ptr(database->handle));
	if (database->is_damaged && !has_moved && history->folder &&
	    !database_set_aside(database->path, kept)) {
		log_line("the history is damaged; it is kept as %s, and a new one begins", kept);
		has_moved = true;
	}
	history->file_count += has_moved;
	database_deinit(database);
}

/* An ID that has been notified must not come to mean another entry. */
static void continue_numbering(struct history *history)
{
	struct database *database = &history->database;

	if (!history->last_id || database_run(database, "SELECT count(*) FROM sqlite_sequence"))
		return;
	history->file_count++;
	database_run(database, "INSERT INTO sqlite_sequence VALUES ('entries', ?)",
		     DATUM_NUMBER(history->last_id));
}

void history_mend(struct history *history)
{
	struct database *database = &history->database;
	struct error err = { 0 };

	if (database->handle &&
	    (!history->folder || (!database->is_in_doubt && !database_has_moved(database))))
		return;
	close_database(history);
	if (open_database(history, true, &err) && database->is_damaged) {
		close_database(history);
		open_database(history, true, &err);
	}
	if (!database->handle && !history->has_failed_to_open)
		log_line("%s; watching goes on, and incidents are stored once it works",
			 err.message);
	if (database->handle && history->has_failed_to_open)
		log_line("the history works again");
	history->has_failed_to_open = !database->handle;
	continue_numbering(history);
	database_end(database, NULL);
}

uint32_t history_file_count(const struct history *history)
{
	return history->file_count;
}

void history_destroy(struct history *history)
{
	if (!history)
		return;
	database_deinit(&history->database);
	closep(&history->writers_fd);
	free(history);
}

static uint64_t used_bytes(struct database *database)
{
	return database_run(database,
			    "SELECT (page_count - freelist_count) * page_size FROM"
			    " pragma_page_count, pragma_freelist_count, pragma_page_size");
}

static bool has_deleted(struct database *database, const char *sql)
{
	database_run(database, sql);
	return !database->failure.code && sqlite3_changes(database->handle);
}

/* Return: false if there was nothing to delete. */
static bool evict_oldest(struct database *database, bool spares_incidents)
{
	return has_deleted(database, "DELETE FROM entries WHERE id = (SELECT id FROM entries"
				     " WHERE kind = 0 ORDER BY time_ns LIMIT 1)") ||
	       has_deleted(database, "DELETE FROM testimonies WHERE id = (SELECT id FROM"
				     " testimonies WHERE is_heard ORDER BY time_ns LIMIT 1)") ||
	       (!spares_incidents &&
		has_deleted(database, "DELETE FROM entries WHERE id = (SELECT id FROM entries"
				      " WHERE NOT is_unfinished ORDER BY time_ns LIMIT 1)"));
}

static void keep_within_size(struct history *history)
{
	struct database *database = &history->database;

	for (int i = 0; i < EVICTIONS_MAX && used_bytes(database) > history->limits.bytes; i++) {
		if (!evict_oldest(database, false))
			break;
	}
}

/* The file does not shrink, but its freed pages take new rows. Return: true to try again. */
static bool make_room(struct database *database, int failure, int attempt)
{
	bool has_evicted = false;

	if (failure != -ENOSPC || attempt >= FULL_DISK_ATTEMPTS)
		return false;
	/* One to a transaction, since the journal cannot grow. */
	for (int i = 0; i < 1 << attempt && evict_oldest(database, true); i++)
		has_evicted = true;
	database_end(database, NULL);
	return has_evicted;
}

int history_prune(struct history *history, struct error *err)
{
	struct database *database = &history->database;
	int64_t now_ns = clock_wall_ns();

	database_reserve(database);
	database_begin(database);
	database_run(database, "DELETE FROM entries WHERE kind = 0 AND time_ns < ?",
		     DATUM_NUMBER(now_ns - history->limits.sample_age_ns));
	database_run(database,
		     "DELETE FROM entries WHERE kind > 0 AND time_ns < ? AND NOT is_unfinished",
		     DATUM_NUMBER(now_ns - history->limits.incident_age_ns));
	database_run(database,
		     "DELETE FROM entries WHERE id IN (SELECT id FROM (SELECT id, row_number() OVER"
		     " (PARTITION BY job, uid ORDER BY id DESC) AS place FROM entries"
		     " WHERE kind = 1 AND NOT is_open AND NOT is_raised) WHERE place > ?)",
		     DATUM_NUMBER(CLOSED_STALLS_MAX));
	database_run(database, "DELETE FROM testimonies WHERE time_ns < ? AND is_heard",
		     DATUM_NUMBER(now_ns - TIMEOUT_CAPTURE_AGE_NS));
	keep_within_size(history);
	return database_end(database, err);
}

/* Every name that --job takes, each between two newlines, which no name has. */
static const char *job_ids(struct arena *arena, const struct job *job)
{
	const char *ids = arena_printf(arena, "\n%s\n%s\n", job->id, job->name);

	for_each_item(alias, job->aliases, job->alias_count)
		ids = arena_printf(arena, "%s%s\n", ids, alias->id);
	return ids;
}

static uint64_t write_entry(struct database *database, const struct history_entry *entry,
			    struct arena *arena)
{
	_cleanup_(msgpack_sbuffer_destroy) msgpack_sbuffer bytes = { 0 };

	/* In a file that has been replaced, another writer may have taken the ID. */
	bool is_taken =
		database_run(database, "SELECT count(*) FROM entries WHERE id = ? AND job != ?",
			     DATUM_NUMBER(entry->id), DATUM_TEXT(entry->job.name));
	uint64_t id = is_taken ? 0 : entry->id;

	database_check(database, codec_encode(&history_entry_codec, entry, &bytes));
	database_run(database,
		     "INSERT INTO entries VALUES (nullif(?1, 0), ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, 0)"
		     " ON CONFLICT (id) DO UPDATE SET is_open = ?7, is_raised = ?8, entry = ?9,"
		     " is_notified = iif(is_notified AND is_open AND NOT ?7, " END_IS_OWED
		     ", is_notified)",
		     DATUM_NUMBER(id), DATUM_NUMBER(entry->time_ns), DATUM_NUMBER(entry->kind),
		     DATUM_NUMBER(entry->job.uid), DATUM_TEXT(entry->job.name),
		     DATUM_TEXT(job_ids(arena, &entry->job)),
		     DATUM_NUMBER(entry->state == INCIDENT_OPEN),
		     DATUM_NUMBER(entry->raised_ns != 0), DATUM_BYTES(bytes.data, bytes.size));
	return id || database->failure.code ? id
					    : (uint64_t)sqlite3_last_insert_rowid(database->handle);
}

static void write_capture(struct database *database, uint64_t id, const msgpack_sbuffer *bytes,
			  const struct rank_locations *locations)
{
	database_run(database, "REPLACE INTO captures VALUES (?, ?)", DATUM_NUMBER(id),
		     DATUM_BYTES(bytes->data, bytes->size));
	database_run(database, "DELETE FROM blame WHERE entry = ?", DATUM_NUMBER(id));
	for_each_item(location, locations->items, locations->count)
		database_run(database, "INSERT INTO blame VALUES (?, ?, ?, ?)", DATUM_NUMBER(id),
			     DATUM_TEXT(location->host), DATUM_TEXT(location->gpu),
			     DATUM_NUMBER(location->rank));
}

int history_put(struct history *history, struct history_entry *entry, const struct capture *capture,
		struct error *err)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(SCRATCH_BYTES_MAX);
	_cleanup_(msgpack_sbuffer_destroy) msgpack_sbuffer bytes = { 0 };
	struct database *database = &history->database;
	int result = capture ? capture_file_encode(capture, &bytes) : 0, attempt = 0;
	struct rank_locations locations = { 0 };
	struct history_entry stamped = *entry;
	uint64_t id;

	if (result)
		return error_set(err, result, "cannot store a capture of job %s", entry->job.name);
	if (capture)
		entry_summary_locate(
			capture, entry->kind == HISTORY_SAMPLE ? &entry->awaited : &entry->culprits,
			&locations);
	stamped.writer = history->writer;
	do {
		database_begin(database);
		keep_within_size(history);
		id = write_entry(database, &stamped, &arena);
		if (capture)
			write_capture(database, id, &bytes, &locations);
		result = database_end(database, err);
	} while (make_room(database, result, attempt++));
	if (result)
		return result;
	entry->id = id;
	history->last_id = MAX(history->last_id, id);
	return 0;
}

/* @statement gives an ID and an entry in each row. It is finalised. */
static void read_entries(struct database *database, sqlite3_stmt *statement, struct arena *arena,
			 struct history_list *list)
{
	struct history_entry entry;

	while (database_step(database, statement) &&
	       database_decode(database, statement, 1, &history_entry_codec, arena, &entry)) {
		entry.id = sqlite3_column_int64(statement, 0);
		if (arena_append(arena, list->entries, list->entry_count))
			list->entries[list->entry_count - 1] = entry;
	}
	sqlite3_finalize(statement);
	database_check(database, arena->failed ? -ENOMEM : 0);
}

static const char *text_at(sqlite3_stmt *statement, int column, struct arena *arena)
{
	const char *text = (const char *)sqlite3_column_text(statement, column) ?: "";

	return arena_text(arena, text, strlen(text));
}

/* @statement gives the fields of a tally, in their order. It is finalised. */
static struct history_tally *read_tallies(struct database *database, sqlite3_stmt *statement,
					  struct arena *arena, uint32_t *ret_count)
{
	struct history_tally *tallies = arena_new(arena, struct history_tally, HISTORY_TALLIES_MAX);

	while (tallies && *ret_count < HISTORY_TALLIES_MAX && database_step(database, statement))
		tallies[(*ret_count)++] = (struct history_tally){
			text_at(statement, 0, arena),	    text_at(statement, 1, arena),
			text_at(statement, 2, arena),	    sqlite3_column_int64(statement, 3),
			sqlite3_column_int64(statement, 4), sqlite3_column_int64(statement, 5),
		};
	sqlite3_finalize(statement);
	database_check(database, arena->failed ? -ENOMEM : 0);
	return tallies;
}

int history_list(struct history *history, const struct history_filter *filter, uint32_t uid,
		 struct arena *arena, struct error *err, struct history_list *ret)
{
	static const char entries[] = FITTING
		"SELECT id, entry FROM fitting JOIN entries USING (id) WHERE fitting.kind = 1"
		" OR NOT ?7 ORDER BY fitting.time_ns DESC, id DESC LIMIT ?8";
	/* A host, and below it each of its GPUs that is an offender by itself. */
	static const char offenders[] = FITTING
		", hangs AS (SELECT id FROM fitting JOIN entries USING (id)"
		" WHERE fitting.kind = 1 AND is_raised AND NOT has_recovered(entry)),"
		" charges AS (SELECT * FROM hangs JOIN blame ON entry = id)"
		" SELECT host, gpu, '', 0, n, (SELECT count(*) FROM hangs) FROM"
		" (SELECT host, '' AS gpu, count(DISTINCT id) AS n FROM charges GROUP BY host"
		" UNION ALL SELECT host, gpu, count(DISTINCT id) FROM charges WHERE gpu != ''"
		" GROUP BY host, gpu) WHERE n > 1 ORDER BY n DESC, host, gpu";
	static const char laggards[] = FITTING
		", totals AS (SELECT job, uid, count(*) AS total FROM fitting WHERE kind = 0"
		" GROUP BY job, uid) SELECT host, gpu, job, rank, count(*) AS n, total FROM fitting"
		" JOIN blame ON entry = id JOIN totals USING (job, uid) WHERE kind = 0"
		" GROUP BY job, uid, rank, host HAVING n >= ?7 AND 2 * n > total ORDER BY n DESC";
	struct database *database = &history->database;
	uint32_t limit = MIN(filter->limit ?: HISTORY_ENTRIES_MAX, HISTORY_ENTRIES_MAX);

	*ret = (struct history_list){ 0 };
	read_entries(database,
		     database_query(database, entries, FITTING_DATA(filter, uid),
				    DATUM_NUMBER(filter->incidents_only), DATUM_NUMBER(limit + 1)),
		     arena, ret);
	ret->is_cut = ret->entry_count > limit;
	ret->entry_count = MIN(ret->entry_count, limit);
	ret->offenders = read_tallies(
		database, database_query(database, offenders, FITTING_DATA(filter, uid)), arena,
		&ret->offender_count);
	if (!filter->incidents_only)
		ret->laggards =
			read_tallies(database,
				     database_query(database, laggards, FITTING_DATA(filter, uid),
						    DATUM_NUMBER(LAGGARD_SAMPLES_MIN)),
				     arena, &ret->laggard_count);
	return database_end(database, err);
}

static int load(struct history *history, uint64_t id, uint32_t uid, const char *namespaces,
		struct error *err, struct capture **ret)
{
	struct database *database = &history->database;
	_cleanup_(sqlite3_finalizep) sqlite3_stmt *statement =
		database_query(database,
			       "SELECT capture FROM captures JOIN entries ON id = captures.entry"
			       " WHERE id = ?1 AND ?2 IN (uid, 4294967295)"
			       " AND (?3 = '' OR is_in_namespaces(entries.entry, ?3))",
			       DATUM_NUMBER(id), DATUM_NUMBER(uid), DATUM_TEXT(namespaces));
	char name[64];

	snprintf(name, sizeof(name), "entry %" PRIu64 " of the history", id);
	if (database_step(database, statement)) {
		const void *bytes = sqlite3_column_blob(statement, 0) ?: "";

		return capture_file_decode(bytes, sqlite3_column_bytes(statement, 0), name, err,
					   ret);
	}

	int result = database_end(database, err);

	if (result)
		return result;
	error_say(err, -ENOENT, "there is no %s", name);
	error_remedy(err, "`hangdx history` lists the entries that you may see");
	return -ENOENT;
}

int history_load(struct history *history, uint64_t id, uint32_t uid, struct error *err,
		 struct capture **ret)
{
	return load(history, id, uid, "", err, ret);
}

int history_answer(struct history *history, const struct query *query, uint32_t uid,
		   struct query_result *answer)
{
	struct history_filter filter = query->history;

	answer->is_stored = true;
	filter.namespaces = query->selector.namespaces;
	if (query->kind == QUERY_STORED)
		return load(history, filter.id, uid, filter.namespaces, &answer->error,
			    &answer->capture);
	return history_list(history, &filter, uid, &answer->arena, &answer->error,
			    &answer->listing.history);
}

int history_mark_notified(struct history *history, uint64_t id, struct error *err)
{
	database_run(&history->database, "UPDATE entries SET is_notified = 1 WHERE id = ?",
		     DATUM_NUMBER(id));
	return database_end(&history->database, err);
}

static void drop_of_live_writers(const struct history *history, struct history_list *list)
{
	uint32_t count = 0;

	for_each_item(entry, list->entries, list->entry_count)
		if (!is_writer_alive(history, entry->writer))
			list->entries[count++] = *entry;
	list->entry_count = count;
}

int history_list_unfinished(struct history *history, struct arena *arena, struct error *err,
			    struct history_list *ret_open, struct history_list *ret_owed,
			    struct history_list *ret_owed_ends)
{
	static const char open[] =
		"SELECT id, entry FROM entries WHERE kind = 1 AND is_open ORDER BY id";
	static const char owed[] = "SELECT id, entry FROM entries WHERE kind = 1 AND is_raised"
				   " AND NOT is_notified ORDER BY id";
	static const char owed_ends[] =
		"SELECT id, entry FROM entries WHERE kind = 1 AND is_notified = " END_IS_OWED
		" ORDER BY id";
	struct database *database = &history->database;

	*ret_open = *ret_owed = *ret_owed_ends = (struct history_list){ 0 };
	read_entries(database, database_query(database, open), arena, ret_open);
	read_entries(database, database_query(database, owed), arena, ret_owed);
	read_entries(database, database_query(database, owed_ends), arena, ret_owed_ends);
	drop_of_live_writers(history, ret_open);
	drop_of_live_writers(history, ret_owed);
	drop_of_live_writers(history, ret_owed_ends);
	return database_end(database, err);
}

int history_find_incident(struct history *history, const struct job *job, int64_t time_ns,
			  struct arena *arena, struct error *err, struct history_entry *ret)
{
	struct database *database = &history->database;
	struct history_list list = { 0 };

	read_entries(database,
		     database_query(database,
				    "SELECT id, entry FROM entries WHERE kind = 1 AND " SPAN
				    " ORDER BY time_ns DESC LIMIT 1",
				    SPAN_DATA(job, 0, time_ns)),
		     arena, &list);
	*ret = list.entry_count ? *list.entries : (struct history_entry){ 0 };
	return database_end(database, err);
}

static void write_timeout_capture(struct database *database, struct stored_timeout_capture *record)
{
	_cleanup_(msgpack_sbuffer_destroy) msgpack_sbuffer bytes = { 0 };
	const struct alarm *alarm = &record->timeout_capture.alarm;

	database_check(database,
		       codec_encode(&timeout_capture_codec, &record->timeout_capture, &bytes));
	/* One from a job that only ended starts no incident, so it is stored as processed. */
	database_run(database, "INSERT OR IGNORE INTO testimonies VALUES (?, ?, ?, ?, ?, ?, ?)",
		     DATUM_NUMBER(record->timeout_capture.id), DATUM_NUMBER(alarm->time_ns),
		     DATUM_NUMBER(alarm->job.uid), DATUM_TEXT(alarm->job.name),
		     DATUM_TEXT(record->host), DATUM_NUMBER(alarm->kind != ALARM_TIMEOUT),
		     DATUM_BYTES(bytes.data, bytes.size));
	record->is_new = !database->failure.code && sqlite3_changes(database->handle);
}

int history_add_timeout_captures(struct history *history, struct stored_timeout_capture *records,
				 size_t count, struct error *err)
{
	struct database *database = &history->database;
	int result, attempt = 0;

	do {
		database_begin(database);
		for_each_item(record, records, count)
			write_timeout_capture(database, record);
		result = database_end(database, err);
	} while (make_room(database, result, attempt++));
	for_each_item(record, records, result ? count : 0)
		record->is_new = false;
	return result;
}

/* @statement gives a host and a timeout capture in each row. It is finalised. */
static int read_timeout_captures(struct database *database, sqlite3_stmt *statement,
				 struct arena *arena, struct error *err,
				 struct stored_timeout_capture **ret, uint32_t *ret_count)
{
	struct timeout_capture timeout_capture;

	*ret = NULL;
	*ret_count = 0;
	while (database_step(database, statement) &&
	       database_decode(database, statement, 1, &timeout_capture_codec, arena,
			       &timeout_capture)) {
		struct stored_timeout_capture *added = arena_append(arena, *ret, *ret_count);

		if (added)
			*added = (struct stored_timeout_capture){ text_at(statement, 0, arena),
								  timeout_capture, false };
	}
	sqlite3_finalize(statement);
	database_check(database, arena->failed ? -ENOMEM : 0);
	return database_end(database, err);
}

int history_list_timeout_captures(struct history *history, const struct job *job, int64_t time_ns,
				  struct arena *arena, struct error *err,
				  struct stored_timeout_capture **ret, uint32_t *ret_count)
{
	return read_timeout_captures(
		&history->database,
		database_query(&history->database,
			       "SELECT host, testimony FROM testimonies WHERE " SPAN
			       " ORDER BY time_ns",
			       AROUND_DATA(job, time_ns)),
		arena, err, ret, ret_count);
}

int history_mark_processed(struct history *history, const struct job *job, int64_t time_ns,
			   struct error *err)
{
	database_run(&history->database, "UPDATE testimonies SET is_heard = 1 WHERE " SPAN,
		     AROUND_DATA(job, time_ns));
	return database_end(&history->database, err);
}

int history_list_pending(struct history *history, struct arena *arena, struct error *err,
			 struct stored_timeout_capture **ret, uint32_t *ret_count)
{
	return read_timeout_captures(
		&history->database,
		database_query(&history->database,
			       "SELECT host, testimony, min(time_ns) FROM testimonies"
			       " WHERE NOT is_heard GROUP BY job, uid"),
		arena, err, ret, ret_count);
}
