// SPDX-License-Identifier: MIT
#include "coordinator/history/database.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"

#define APPLICATION_ID 0x48445848 /* "HDXH" */
#define BUSY_MAX_MS 2000
#define JOURNAL_RESERVE_BYTES (1 << 20)

/* Each step leads from one version of the schema to the next. None is ever changed. */
static const char *const schema_steps[] = {
	"CREATE TABLE entries(id INTEGER PRIMARY KEY AUTOINCREMENT, time_ns INTEGER NOT NULL,"
	" kind INTEGER NOT NULL, uid INTEGER NOT NULL, job TEXT NOT NULL, job_ids TEXT NOT NULL,"
	" is_open INTEGER NOT NULL, is_raised INTEGER NOT NULL, entry BLOB NOT NULL,"
	" is_notified INTEGER NOT NULL,"
	" is_unfinished INTEGER AS (is_open OR (is_raised AND NOT is_notified)));"
	"CREATE INDEX entries_by_time ON entries(time_ns);"
	"CREATE INDEX entries_by_kind ON entries(kind, time_ns);"
	"CREATE TABLE captures(entry INTEGER PRIMARY KEY REFERENCES entries ON DELETE CASCADE,"
	" capture BLOB NOT NULL);"
	"CREATE TABLE blame(entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,"
	" host TEXT NOT NULL, gpu TEXT NOT NULL, rank INTEGER NOT NULL);"
	"CREATE INDEX blame_by_entry ON blame(entry);"
	"CREATE TABLE testimonies(id INTEGER NOT NULL UNIQUE, time_ns INTEGER NOT NULL,"
	" uid INTEGER NOT NULL, job TEXT NOT NULL, host TEXT NOT NULL, is_heard INTEGER NOT NULL,"
	" testimony BLOB NOT NULL);"
	"CREATE INDEX testimonies_by_job ON testimonies(job, time_ns);",
};

static void note_failure(struct database *database)
{
	int code = sqlite3_errcode(database->handle);
	bool is_full = code == SQLITE_FULL || sqlite3_system_errno(database->handle) == ENOSPC ||
		       sqlite3_system_errno(database->handle) == EDQUOT;

	if (database->failure.code)
		return;
	error_say(&database->failure, is_full ? -ENOSPC : -EIO, "cannot use the history %s: %s",
		  database->path, is_full ? "the disk is full" : sqlite3_errmsg(database->handle));
	database->is_in_doubt |= !is_full && code != SQLITE_BUSY;
	database->is_damaged |= code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
	if (database->is_damaged)
		error_remedy(&database->failure,
			     "the next watch or coordinator sets it aside, and makes a new one");
}

void database_check(struct database *database, int code)
{
	if (code && !database->failure.code)
		error_set(&database->failure, code, "cannot use the history %s", database->path);
}

static bool is_usable(struct database *database)
{
	if (!database->handle)
		database->failure = database->open_failure;
	return !database->failure.code;
}

static void run_script(struct database *database, const char *sql)
{
	if (is_usable(database) && sqlite3_exec(database->handle, sql, NULL, NULL, NULL))
		note_failure(database);
}

static int bind_datum(sqlite3_stmt *statement, int index, const struct datum *datum)
{
	if (!datum->bytes)
		return sqlite3_bind_int64(statement, index, datum->number);
	if (datum->number < 0)
		return sqlite3_bind_text(statement, index, datum->bytes, -1, SQLITE_STATIC);
	return sqlite3_bind_blob64(statement, index, datum->bytes, datum->number, SQLITE_STATIC);
}

sqlite3_stmt *database_prepare(struct database *database, const char *sql, const struct datum *data,
			       size_t count)
{
	_cleanup_(sqlite3_finalizep) sqlite3_stmt *statement = NULL;

	if (!is_usable(database))
		return NULL;

	int result = sqlite3_prepare_v2(database->handle, sql, -1, &statement, NULL);

	for (size_t i = 0; i < count && !result; i++)
		result = bind_datum(statement, (int)i + 1, &data[i]);
	if (!result)
		return take_ptr(statement);
	note_failure(database);
	return NULL;
}

bool database_step(struct database *database, sqlite3_stmt *statement)
{
	int result = statement && !database->failure.code ? sqlite3_step(statement) : SQLITE_DONE;

	if (result != SQLITE_ROW && result != SQLITE_DONE)
		note_failure(database);
	return result == SQLITE_ROW;
}

int64_t database_finish(struct database *database, sqlite3_stmt *statement)
{
	int64_t first = 0;

	for (bool is_first = true; database_step(database, statement); is_first = false)
		first = is_first ? sqlite3_column_int64(statement, 0) : first;
	sqlite3_finalize(statement);
	return first;
}

bool database_decode(struct database *database, sqlite3_stmt *statement, int column,
		     const struct codec_type *type, struct arena *arena, void *ret)
{
	const void *bytes = sqlite3_column_blob(statement, column) ?: "";

	database_check(database, codec_decode(type, bytes, sqlite3_column_bytes(statement, column),
					      arena, NULL, ret));
	return !database->failure.code;
}

void database_begin(struct database *database)
{
	run_script(database, "BEGIN IMMEDIATE");
}

int database_end(struct database *database, struct error *err)
{
	if (database->handle && !sqlite3_get_autocommit(database->handle))
		run_script(database, "COMMIT");
	if (database->handle && !sqlite3_get_autocommit(database->handle))
		sqlite3_exec(database->handle, "ROLLBACK", NULL, NULL, NULL);

	int code = database->failure.code;

	if (code && err)
		*err = database->failure;
	database->failure = (struct error){ 0 };
	return code;
}

static void check_schema(struct database *database, bool may_write)
{
	int64_t version = database_run(database, "PRAGMA user_version");
	int64_t owner = database_run(database, "PRAGMA application_id");
	bool is_empty = !database_run(database, "SELECT count(*) FROM sqlite_master");
	const int64_t latest = ARRAY_SIZE(schema_steps);
	char stamp[96];

	if (database->failure.code || (owner == APPLICATION_ID && version == latest))
		return;
	if (!is_empty && owner != APPLICATION_ID) {
		error_say(&database->failure, -EBADMSG, "%s is not a history of hangdx's",
			  database->path);
		return;
	}
	if (version < 0 || version > latest || !may_write) {
		error_say(&database->failure, -EPROTO,
			  "the history %s has schema %" PRId64 ", and hangdx %s reads %" PRId64,
			  database->path, version, HANGDX_VERSION, latest);
		error_remedy(&database->failure, "use the hangdx that wrote it");
		return;
	}
	while (version < latest)
		run_script(database, schema_steps[version++]);
	snprintf(stamp, sizeof(stamp), "PRAGMA application_id=%d; PRAGMA user_version=%" PRId64,
		 APPLICATION_ID, latest);
	run_script(database, stamp);
}

/* SQLite would let everyone read the file, which holds every user's stacks. */
static int create_file(const char *folder, const char *path)
{
	_cleanup_(freep) char *parents = strdup(folder);

	if (!parents)
		return -ENOMEM;
	for (char *at = parents; *at && (at = strchr(at + 1, '/')); *at = '/') {
		*at = '\0';
		mkdir(parents, 0700);
	}
	if (mkdir(folder, 0700) && errno != EEXIST)
		return -errno;

	_cleanup_(closep) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	return fd < 0 ? -errno : 0;
}

void database_reserve(const struct database *database)
{
	const char *name = database->handle ? sqlite3_db_filename(database->handle, "main") : NULL;
	_cleanup_(closep) int fd = name && *name ? open(sqlite3_filename_journal(name),
							O_WRONLY | O_CREAT | O_CLOEXEC, 0600)
						 : -1;

	/* Zeros are an empty journal. Where there is no room for them, a later call tries again. */
	if (fd >= 0)
		fallocate(fd, 0, 0, JOURNAL_RESERVE_BYTES);
}

static int open_file(struct database *database, const char *folder, bool may_write,
		     struct error *err)
{
	/* With "./", no folder's name can read as one of SQLite's URIs. */
	if (asprintf(&database->path, "%s%s%s", folder && !strncmp(folder, "file:", 5) ? "./" : "",
		     folder ?: ":memory:", folder ? "/" DATABASE_NAME : "") < 0) {
		database->path = NULL;
		return error_set(err, -ENOMEM, "cannot open the history");
	}

	int result = !folder			    ? 0
		     : may_write		    ? create_file(folder, database->path)
		     : access(database->path, R_OK) ? -errno
						    : 0;
	if (result)
		return error_set(err, result, "cannot open the history %s", database->path);
	/* A reader too writes if it may, to undo what a killed writer left half done. */
	if (sqlite3_open_v2(database->path, &database->handle, SQLITE_OPEN_READWRITE, NULL))
		return error_say(err, -EIO, "cannot open the history %s: %s", database->path,
				 sqlite3_errmsg(database->handle));
	sqlite3_busy_timeout(database->handle, BUSY_MAX_MS);
	/*
	 * Unlike a write-ahead log, a journal works on NFS, and reading needs no free space. Since
	 * it persists, there is room to delete samples when the disk is full. A sample is seldom
	 * read back, so the cache is small.
	 */
	run_script(database, "PRAGMA journal_mode=PERSIST; PRAGMA journal_size_limit=4194304;"
			     "PRAGMA secure_delete=FAST; PRAGMA foreign_keys=ON;"
			     "PRAGMA temp_store=MEMORY; PRAGMA cache_size=-256");
	if (may_write)
		database_begin(database);
	check_schema(database, may_write);
	result = database_end(database, err);
	if (!result && may_write)
		database_reserve(database);
	return result;
}

int database_init(struct database *database, const char *folder, bool may_write, struct error *err)
{
	*database = (struct database){ 0 };

	int result = open_file(database, folder, may_write, &database->open_failure);

	if (result)
		sqlite3_close(take_ptr(database->handle));
	if (result && err)
		*err = database->open_failure;
	return result;
}

bool database_has_moved(const struct database *database)
{
	int has_moved = 0;

	if (database->handle)
		sqlite3_file_control(database->handle, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
	return has_moved;
}

int database_set_aside(const char *path, char ret[PATH_MAX])
{
	char journal[PATH_MAX + 16], kept_journal[PATH_MAX + 16];

	snprintf(ret, PATH_MAX, "%s.damaged-%" PRId64, path, clock_wall_ns() / NS_PER_MS);
	snprintf(journal, sizeof(journal), "%s-journal", path);
	snprintf(kept_journal, sizeof(kept_journal), "%s-journal", ret);
	if (rename(path, ret))
		return -errno;
	rename(journal, kept_journal);
	return 0;
}

void database_deinit(struct database *database)
{
	sqlite3_close(database->handle);
	free(database->path);
}
