/* SPDX-License-Identifier: MIT */
/* What the programs that get unwound share. */
#pragma once

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A function that keeps its own frame and name. It must end with NO_TAIL_CALL. */
#ifdef __clang__
#define FRAME __attribute__((noinline, used)) static
#else
#define FRAME __attribute__((noipa, used)) static
#endif
#define NO_TAIL_CALL __asm__ volatile("" ::: "memory")
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static inline void say_ready(const char *name)
{
	char path[4096];

	snprintf(path, sizeof(path), "%s/%s", getenv("READY_DIR"), name);
	mkdir(path, 0700);
}

/* Run the function in a thread that bears its name. */
#define START(function) start_thread_named(#function, function, 8 << 20)

static inline void start_thread_named(const char *name, void *(*function)(void *),
				      size_t stack_size)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, stack_size);
	if (pthread_create(&thread, &attributes, function, NULL))
		abort();
	pthread_setname_np(thread, name);
}
