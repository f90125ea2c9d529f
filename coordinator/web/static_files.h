/* SPDX-License-Identifier: MIT */
/*
 * The page's own files, from assets/ and from the report's.
 *
 * The scripts and styles are plain files that `make` embeds, laid out by prettier at 100
 * columns. They build elements with h(), never from markup. A content security policy lets the page
 * run only its own script, and load nothing from elsewhere.
 */
#pragma once

struct web_file {
	const char *path;
	const char *media_type;
	const char *parts[3]; /* up to a NULL */
};

/** The file at @path, or NULL. */
const struct web_file *web_file_find(const char *path);
