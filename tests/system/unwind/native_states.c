// SPDX-License-Identifier: MIT
/* A process in the state that the first argument names. */
#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>

#include "program.h"

static char **arguments;

FRAME void park(void)
{
	say_ready("parked");
	for (;;)
		sleep(1000);
}

FRAME void recurse(int depth)
{
	if (depth)
		recurse(depth - 1);
	else
		park();
	NO_TAIL_CALL;
}

FRAME void *sleeper(void *unused)
{
	recurse(atoi(arguments[1]));
	NO_TAIL_CALL;
	return unused;
}

/* COUNT DEPTH */
FRAME void sleepers(void)
{
	for (int i = 0; i < atoi(arguments[0]); i++)
		start_thread_named("sleeper", sleeper, (64 << 10) + 64 * atoi(arguments[1]));
	say_ready("started");
	park();
	NO_TAIL_CALL;
}

FRAME void spin(void)
{
	for (struct timespec now;;)
		clock_gettime(CLOCK_MONOTONIC, &now); /* through the PLT and into the vDSO */
}

FRAME void *spinner(void *unused)
{
	spin();
	NO_TAIL_CALL;
	return unused;
}

FRAME void *yielder(void *unused)
{
	while (sched_yield() == 0)
		NO_TAIL_CALL;
	return unused;
}

/* COUNT */
FRAME void spinners(void)
{
	for (int i = 0; i < atoi(arguments[0]); i++)
		i % 2 ? START(yielder) : START(spinner);
	park();
}

FRAME void handler(int number)
{
	(void)number;
	park();
	NO_TAIL_CALL;
}

FRAME void other_stack(void)
{
	sigaltstack(&(stack_t){ .ss_sp = malloc(1 << 20), .ss_size = 1 << 20 }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK },
		  NULL);
	raise(SIGUSR1);
	NO_TAIL_CALL;
}

static void *generate(const void *code, size_t size)
{
	char *page = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(page, code, size);
	__builtin___clear_cache(page, page + size);
	return page;
}

FRAME void run_generated(const void *code, size_t size)
{
	void *page = generate(code, size);

	KEEP(__builtin_frame_address(0)); /* so that it has a frame pointer */
	((void (*)(void (*)(void)))page)(park);
	NO_TAIL_CALL;
}

/* Code that calls its argument, with and without a frame pointer. */
#ifdef __x86_64__
static const uint8_t framed[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
static const uint8_t frameless[] = { 0x50, 0xff, 0xd7, 0x58, 0xc3 };
#else
static const uint32_t framed[] = { 0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0 };
static const uint32_t frameless[] = { 0xa9bf7bfd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0 };
#endif

FRAME void generated(void)
{
	run_generated(framed, sizeof(framed));
	NO_TAIL_CALL;
}

FRAME void generated_frameless(void)
{
	run_generated(frameless, sizeof(frameless));
	NO_TAIL_CALL;
}

FRAME void frameless_by_pointer(void)
{
	void (*volatile run)(const void *, size_t) = run_generated;

	run(frameless, sizeof(frameless));
	NO_TAIL_CALL;
}

FRAME void run_below_alloca(const void *code, size_t size)
{
	KEEP(alloca(size));
	((void (*)(void (*)(void)))generate(code, size))(park);
	NO_TAIL_CALL;
}

FRAME void frameless_below_alloca(void)
{
	void (*volatile run)(const void *, size_t) = run_below_alloca;

	run(frameless, sizeof(frameless));
	NO_TAIL_CALL;
}

FRAME void run_below_buffer(const void *code, size_t size)
{
	char buffer[20000];

	KEEP(buffer);
	KEEP(__builtin_frame_address(0));
	((void (*)(void (*)(void)))generate(code, size))(park);
	KEEP(buffer);
}

FRAME void frameless_below_buffer(void)
{
	void (*volatile run)(const void *, size_t) = run_below_buffer;

	run(frameless, sizeof(frameless));
	NO_TAIL_CALL;
}

FRAME void descend(int depth, void (*leaf)(void))
{
	char room[1000];

	KEEP(room);
	if (depth)
		descend(depth - 1, leaf);
	else
		leaf();
	KEEP(room);
}

FRAME void say_and_spin(void)
{
	say_ready("spinning");
	spin();
	NO_TAIL_CALL;
}

FRAME void spin_below_buffer(void)
{
	char untouched[700000];

	KEEP(untouched);
	say_and_spin();
	KEEP(untouched);
}

/* DEPTH, in kilobytes; then any word for one more frame that is larger than a perf sample */
FRAME void deep_spinner(void)
{
	descend(atoi(arguments[0]), arguments[1] ? spin_below_buffer : say_and_spin);
	NO_TAIL_CALL;
}

#define SIDE(name)                                         \
	FRAME void name##_leaf(void)                       \
	{                                                  \
		for (volatile int i = 0; i < 50000; i++) { \
		}                                          \
	}                                                  \
	FRAME void name(void)                              \
	{                                                  \
		descend(100, name##_leaf);                 \
		NO_TAIL_CALL;                              \
	}
SIDE(left)
SIDE(right)

/* Two stacks in turn, which are alike but for their two ends. */
FRAME void deep_in_turns(void)
{
	say_ready("turning");
	for (;;) {
		left();
		right();
	}
}

FRAME void vfork_parent(void)
{
	/* NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork) */
	if (vfork() == 0)
		park(); /* NOLINT(clang-analyzer-unix.Vfork) */
	NO_TAIL_CALL;
}

FRAME void first_thread_gone(void)
{
	START(sleeper);
	pthread_exit(NULL);
}

FRAME void smash(char *end)
{
	char *start = __builtin_frame_address(0);

	memset(start, atoi(arguments[0]), end - start);
	park();
	NO_TAIL_CALL;
}

/* BYTE */
FRAME void smashed(void)
{
	smash(__builtin_frame_address(0));
	NO_TAIL_CALL;
}

FRAME void wait_for_line(void)
{
	static int turn;
	char name[16];

	snprintf(name, sizeof(name), "%d", turn++);
	say_ready(name);
	if (read(STDIN_FILENO, name, 1) != 1)
		exit(0);
}

/* PATH...: wait outside any, then in each in turn, going on at each byte of input. */
FRAME void plugins(void)
{
	wait_for_line();
	for (char **path = arguments; *path; path++) {
		void *library = dlopen(*path, RTLD_NOW);

		((void (*)(void (*)(void)))dlsym(library, "plugin_call"))(wait_for_line);
		dlclose(library);
	}
}

/* PROBE_TYPE, from /sys/bus/event_source/devices/uprobe/type. Nothing here throws. */
FRAME void return_probe(void)
{
	Dl_info program;

	dladdr(recurse, &program);

	struct perf_event_attr probe = { .size = sizeof(probe),
					 .type = atoi(arguments[0]),
					 .config = 1, /* on return */
					 .uprobe_path = (uintptr_t)realpath("/proc/self/exe", NULL),
					 .probe_offset =
						 (char *)recurse - (char *)program.dli_fbase };

	if (syscall(SYS_perf_event_open, &probe, 0, -1, -1, 0) < 0)
		exit(1);
	recurse(2);
	NO_TAIL_CALL;
}

/* Any stop, however short, makes epoll_wait() fail with EINTR. */
FRAME void *watchful(void *unused)
{
	epoll_wait(epoll_create1(0), &(struct epoll_event){ 0 }, 1, -1);
	exit(errno == EINTR ? 42 : 1);
	return unused;
}

FRAME void interruptible(void)
{
	START(watchful);
	START(spinner);
	park();
}

static void run_refusing(unsigned first, unsigned last, int error)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, first, 0, 2),
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, last, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	if (!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	    !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 5, filter }))
		execv(arguments[0], arguments);
}

/* COMMAND...: run it as on a host that allows no perf events. */
FRAME void without_perf(void)
{
	run_refusing(SYS_perf_event_open, SYS_perf_event_open, EACCES);
}

/* COMMAND...: run it without the system calls that are newer than Linux 4.18. */
FRAME void without_new_calls(void)
{
	run_refusing(SYS_rseq + 1, ~0U, ENOSYS);
}

#define STATE(function)             \
	{                           \
#function, function \
	}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*enter)(void);
	} states[] = { STATE(sleepers),
		       STATE(spinners),
		       STATE(other_stack),
		       STATE(generated),
		       STATE(vfork_parent),
		       STATE(first_thread_gone),
		       STATE(smashed),
		       STATE(plugins),
		       STATE(return_probe),
		       STATE(interruptible),
		       STATE(without_perf),
		       STATE(generated_frameless),
		       STATE(frameless_by_pointer),
		       STATE(frameless_below_alloca),
		       STATE(frameless_below_buffer),
		       STATE(deep_spinner),
		       STATE(deep_in_turns),
		       STATE(without_new_calls) };

	arguments = argv + 2;
	for (size_t i = 0; argc > 1 && i < sizeof(states) / sizeof(*states); i++)
		if (strcmp(argv[1], states[i].name) == 0)
			states[i].enter();
	return 2;
}
