/* SPDX-License-Identifier: MIT */
/* Reading a file whole, and replacing one atomically. All of these may block. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/**
 * Read @path, relative to @dir_fd (or AT_FDCWD), into a new buffer with a NUL after the end.
 *
 * The caller frees it. @ret_size may be NULL.
 * Return: 0, -EFBIG if there are more than @limit bytes, or another negative errno.
 */
int file_read(int dir_fd, const char *path, size_t limit, char **ret, size_t *ret_size);

/**
 * Read the start of @path into @buffer with one read, and terminate it: for small /proc files.
 *
 * Return: the length, or a negative errno.
 */
ssize_t file_read_start(int dir_fd, const char *path, char *buffer, size_t size);

/** Write all @size bytes to a blocking descriptor. Return: 0 or a negative errno. */
int file_write_all(int fd, const void *bytes, size_t size);

/**
 * Make @path hold these bytes, or leave it as it was. The file gets @mode, less the umask and
 * less any permission that it did not have before.
 *
 * A symbolic link is followed. A device, a pipe or standard output is written in place.
 */
int file_replace(const char *path, const void *bytes, size_t size, mode_t mode, struct error *err);

/** True if both paths lead to one regular file. */
bool file_is_same(const char *a, const char *b);

/**
 * Open for reading the file behind @path_fd, which was opened with O_PATH: opening a device or a
 * pipe has effects. A negative @path_fd gives errno.
 *
 * Return: a descriptor, -EINVAL unless it is a regular file, -ESTALE unless @inode is 0 or its own.
 */
int file_reopen_regular(int path_fd, uint64_t inode);

/**
 * The same for @path, which is looked up as if @root_fd were the root folder. Before Linux 5.6, a
 * path below another root than ours must have no symbolic link, unless @inode is given.
 */
int file_open_below(int root_fd, const char *path, uint64_t inode);
