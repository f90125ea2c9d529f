/* SPDX-License-Identifier: MIT */
/*
 * The history's SQLite file: its schema, and statements that keep their first failure.
 *
 * A failure makes the later statements do nothing until database_end(), so a series of them is
 * checked once.
 */
#pragma once

#include <limits.h>
#include <sqlite3.h>

#include "protocol/codec.h"

#define DATABASE_NAME "history.db"

struct database {
	sqlite3 *handle; /* NULL if it could not be opened */
	char *path;
	struct error failure;
	struct error open_failure; /* of each statement, while there is no @handle */
	bool is_damaged;
	bool is_in_doubt; /* it has failed in a way that opening it again may cure */
};

/** A parameter of a statement. */
struct datum {
	const void *bytes; /* NULL for a number */
	int64_t number;	   /* or else the size; or -1 for text */
};

#define DATUM_NUMBER(value) ((struct datum){ NULL, (int64_t)(value) })
#define DATUM_TEXT(text) ((struct datum){ (text) ?: "", -1 })
#define DATUM_BYTES(bytes, size) ((struct datum){ (size) ? (const void *)(bytes) : "", (size) })

/**
 * Open the file in @folder, or for NULL a database in memory. With @may_write, the folder and the
 * file are made if they are absent. Call database_deinit() either way.
 */
int database_init(struct database *database, const char *folder, bool may_write, struct error *err);
void database_deinit(struct database *database);

/** True if the file has been renamed or deleted since it was opened. */
bool database_has_moved(const struct database *database);

/** Rename the closed file at @path, and its journal, to @ret. Return: 0 or a negative errno. */
int database_set_aside(const char *path, char ret[PATH_MAX]);

/** Set room aside for the journal, without which nothing can be deleted on a full disk. */
void database_reserve(const struct database *database);

/** Start a transaction that writes. */
void database_begin(struct database *database);

/** Commit, if there is a transaction, or undo it after a failure. Return: 0 or that failure. */
int database_end(struct database *database, struct error *err);

sqlite3_stmt *database_prepare(struct database *database, const char *sql, const struct datum *data,
			       size_t count);

/** A statement with its parameters, which must outlive it; or NULL. */
#define database_query(database, sql, ...)                                       \
	database_prepare(                                                        \
		database, sql, (const struct datum[]){ { 0 }, __VA_ARGS__ } + 1, \
		sizeof((const struct datum[]){ { 0 }, __VA_ARGS__ }) / sizeof(struct datum) - 1)

DEFINE_CLEANUP(sqlite3_stmt, sqlite3_finalize)

/** Move @statement, which may be NULL, to its next row. Return: false if there is none. */
bool database_step(struct database *database, sqlite3_stmt *statement);

int64_t database_finish(struct database *database, sqlite3_stmt *statement);

/** Run a statement to its end. Return: the first column of its first row, or 0. */
#define database_run(database, ...) database_finish(database, database_query(database, __VA_ARGS__))

/** Decode a column that codec_encode() wrote. Return: false after noting the failure. */
bool database_decode(struct database *database, sqlite3_stmt *statement, int column,
		     const struct codec_type *type, struct arena *arena, void *ret);

/** Note a failure of the caller's own, unless @code is 0. */
void database_check(struct database *database, int code);
