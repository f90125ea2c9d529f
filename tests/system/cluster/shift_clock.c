// SPDX-License-Identifier: MIT
/* Preloaded into an agent, this sets its wall clock SHIFT_S ahead. Time namespaces cannot. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	const char *shift = getenv("SHIFT_S");
	int result = syscall(SYS_clock_gettime, clock_id, tp);

	if (!result && shift && clock_id == CLOCK_REALTIME)
		tp->tv_sec += strtol(shift, NULL, 10);
	return result;
}
