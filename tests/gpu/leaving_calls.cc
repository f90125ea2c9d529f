// SPDX-License-Identifier: MIT
/*
 * A job that leaves a probed call in every way but by its return, and fails if that goes otherwise
 * than without probes. With DRIVER, this is its driver, whose calls run what they are given.
 */
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <execinfo.h>
#include <pthread.h>
#include <string>
#include <ucontext.h>
#include <unistd.h>

extern "C" {
int cuStreamSynchronize(void (*body)());
int cuEventSynchronize(void (*body)());
int cuGraphLaunch(void (*body)());
int cuMemFree_v2(void (*body)());
}

#ifdef DRIVER
#define CALL(name)               \
	int name(void (*body)()) \
	{                        \
		body();          \
		return 0;        \
	}
CALL(cuStreamSynchronize)
CALL(cuEventSynchronize)
CALL(cuGraphLaunch)

/* A tail call. */
int cuMemFree_v2(void (*body)())
{
	return reinterpret_cast<int (*)()>(reinterpret_cast<void *>(body))();
}
#else
#define CHECK(claim) ((claim) ? (void)0 : (void)(puts("not so: " #claim), exit(1)))

static int cleaned, depth;
static jmp_buf landing;
static ucontext_t first, second;

struct guard {
	~guard()
	{
		cleaned++;
	}
};

static void be_cancelled()
{
	pthread_t thread;
	auto work = [](void *) -> void * {
		guard kept;

		cuStreamSynchronize([] {
			pthread_cancel(pthread_self());
			pause();
		});
		return nullptr;
	};

	cleaned = 0;
	pthread_create(&thread, nullptr, work, nullptr);
	pthread_join(thread, nullptr);
	CHECK(cleaned == 1);
}

static void take_backtrace()
{
	cuGraphLaunch([] {
		void *frames[64];
		int count = backtrace(frames, 64);

		depth = depth ?: count;
		CHECK(count == depth);
		usleep(1000);
	});
}

/* The first call returns while the second, on another stack, has not. */
static void switch_stacks()
{
	static char stack[1 << 16];

	getcontext(&second);
	second.uc_stack = { stack, 0, sizeof(stack) };
	second.uc_link = &first;
	makecontext(
		&second, [] { cuStreamSynchronize([] { swapcontext(&second, &first); }); }, 0);
	cuStreamSynchronize([] { swapcontext(&first, &second); });
	swapcontext(&first, &second);
}

static void jump()
{
	if (!setjmp(landing))
		cuEventSynchronize([] { longjmp(landing, 1); });
}

static void catch_exception()
{
	try {
		cuEventSynchronize([] { throw 1; });
	} catch (int) {
		return;
	}
	CHECK(false);
}

int main()
{
	for (;;) {
		be_cancelled();
		take_backtrace();
		switch_stacks();
		jump();
		catch_exception();
		cuMemFree_v2([] {});
		fclose(fopen((std::string(getenv("READY_DIR")) + "/ready").c_str(), "w"));
		usleep(50000);
	}
}
#endif
