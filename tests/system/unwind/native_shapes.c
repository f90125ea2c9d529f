// SPDX-License-Identifier: MIT
/* Threads that wait below every kind of native frame that eu-stack can unwind too. */
#include <alloca.h>
#include <poll.h>
#include <signal.h>

#include "program.h"

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static int silent[2];

/* Unlike read() and poll(), this saves the frame pointer in every C library. */
FRAME void park(void)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	static pthread_cond_t never = PTHREAD_COND_INITIALIZER;

	pthread_mutex_lock(&mutex);
	for (;;)
		pthread_cond_wait(&never, &mutex);
}

FRAME void litter(int depth)
{
	if (depth)
		litter(depth - 1);
	NO_TAIL_CALL;
}

/* Its buffer holds the frames of calls that have returned, which a guess would take for real. */
FRAME void read_into_litter(void)
{
	char buffer[6000];

	while (read(silent[0], buffer, sizeof(buffer)))
		KEEP(buffer);
}

FRAME void *in_read(void *unused)
{
	litter(100);
	read_into_litter();
	NO_TAIL_CALL;
	return unused;
}

FRAME void *in_poll(void *unused)
{
	while (poll(&(struct pollfd){ .fd = silent[0], .events = POLLIN }, 1, -1))
		NO_TAIL_CALL;
	return unused;
}

FRAME void *in_mutex(void *unused)
{
	pthread_mutex_lock(&held);
	NO_TAIL_CALL;
	return unused;
}

FRAME void sized_at_run_time(size_t size)
{
	KEEP(alloca(size));
	park();
	NO_TAIL_CALL;
}

FRAME void *dynamic(void *unused)
{
	sized_at_run_time(getpid() % 100 + 1000);
	NO_TAIL_CALL;
	return unused;
}

/* gcc describes a frame that is both realigned and of no fixed size with an expression. */
FRAME void realigned_frame(size_t size, long b, long c, long d, long e, long f, long on_stack)
{
	_Alignas(256) long aligned[] = { b, c, d, e, f, on_stack };

	KEEP(aligned);
	KEEP(alloca(size));
	park();
	KEEP(&on_stack);
}

FRAME void *realigned(void *unused)
{
	realigned_frame(getpid() % 100 + 10, 2, 3, 4, 5, 6, 7);
	NO_TAIL_CALL;
	return unused;
}

FRAME void *large(void *unused)
{
	char buffer[700000];

	KEEP(buffer);
	park();
	KEEP(buffer);
	return unused;
}

FRAME void handler(int number)
{
	(void)number;
	park();
	NO_TAIL_CALL;
}

FRAME void *signalled(void *unused)
{
	raise(SIGUSR1);
	NO_TAIL_CALL;
	return unused;
}

static inline __attribute__((always_inline)) void inlined_inner(void)
{
	park(); /* the line of inlined_inner */
	NO_TAIL_CALL;
}

static inline __attribute__((always_inline)) void inlined_outer(void)
{
	inlined_inner(); /* the line of inlined_outer */
	NO_TAIL_CALL;
}

FRAME void *inlining(void *unused)
{
	inlined_outer(); /* the line of inlining */
	NO_TAIL_CALL;
	return unused;
}

__attribute__((noreturn)) FRAME void never_returns(void)
{
	for (;;)
		park();
}

/* Its return address is past its last instruction. */
FRAME void *last_call(void *unused)
{
	KEEP(unused);
	never_returns();
}

FRAME void recurse(int depth)
{
	if (depth)
		recurse(depth - 1);
	else
		park();
	NO_TAIL_CALL;
}

FRAME void *deep(void *unused)
{
	recurse(5000);
	NO_TAIL_CALL;
	return unused;
}

int main(void)
{
	if (pipe(silent))
		return 1;
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler }, NULL);
	pthread_mutex_lock(&held);
	START(in_read);
	START(in_poll);
	START(in_mutex);
	START(dynamic);
	START(realigned);
	START(large);
	START(signalled);
	START(inlining);
	START(last_call);
	START(deep);
	say_ready("main");
	park();
	NO_TAIL_CALL;
	return 0;
}
