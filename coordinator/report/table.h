/* SPDX-License-Identifier: MIT */
/* Rows of text, printed to standard output in columns. */
#pragma once

#include "base/arena.h"

#define TABLE_COLUMNS_MAX 8

struct row {
	const char *cells[TABLE_COLUMNS_MAX]; /* up to the first NULL */
};

struct table {
	struct arena arena;
	struct row *rows;
	uint32_t row_count;
};

void add_row(struct table *table, struct row row);

#define ADD_ROW(table, ...) add_row(table, (struct row){ { __VA_ARGS__ } })

/** A long cell pushes the rest of its row along. It is not cut, since it may be a name to copy. */
void print_table(const struct table *table);
