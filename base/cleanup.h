/* SPDX-License-Identifier: MIT */
/* Clean-up tied to scope, and the few macros that every module uses. */
#pragma once

#include <dirent.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define _cleanup_(function) __attribute__((cleanup(function)))
#define _printf_(format_index, first) __attribute__((format(printf, format_index, first)))
#define _unused_ __attribute__((unused))

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/** Define `<destroy>p`, which _cleanup_ calls with the address of a @type pointer. */
#define DEFINE_CLEANUP(type, destroy)                  \
	static inline void destroy##p(type **variable) \
	{                                              \
		if (*variable)                         \
			destroy(*variable);            \
	}

/** Move a pointer out of a guarded variable. */
#define take_ptr(variable)                            \
	({                                            \
		typeof(variable) taken_ = (variable); \
		(variable) = NULL;                    \
		taken_;                               \
	})

/** Point @item at each of the @count elements of @items in turn. */
#define for_each_item(item, items, count) \
	for (__auto_type item = (items); (count) && item < (items) + (count); item++)

DEFINE_CLEANUP(FILE, fclose)
DEFINE_CLEANUP(DIR, closedir)

static inline void freep(void *variable)
{
	free(*(void **)variable);
}

static inline void closep(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

/** Move a descriptor out of a guarded variable. */
static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}
