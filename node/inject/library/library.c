// SPDX-License-Identifier: MIT
#include "node/inject/library/library.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "protocol/injection.h"

struct records hangdx_records = { .version = RECORDS_VERSION };

static bool allows_reading;

void *library_reserve(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		return NULL;
	madvise(memory, size, MADV_NOHUGEPAGE);
	return memory;
}

/* Yama's exception is for one process, and a child does not inherit it. */
static void allow_reading(void)
{
	int saved = errno;

	if (allows_reading)
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
	errno = saved;
}

/* A child has neither its parent's communicators nor its streams. */
static void start_child(void)
{
	hangdx_records = (struct records){ .version = RECORDS_VERSION };
	allow_reading();
}

__attribute__((constructor)) static void start(void)
{
	allows_reading = getenv(INJECTION_ALLOW_READING);
	allow_reading();
	pthread_atfork(NULL, NULL, start_child);
}
