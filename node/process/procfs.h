/* SPDX-License-Identifier: MIT */
/*
 * The files of /proc/PID that can be read whatever state the process is in. Nothing here blocks.
 *
 * @proc_fd is a process's folder. With a @tid of 0 the file is the process's own, and otherwise
 * that of one of its threads. The readers return 0, -ESRCH if the process or the thread has gone,
 * -EPERM, or another negative errno.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/cleanup.h"

#define PROCFS_NAME_SIZE 128
#define PROCFS_NAMESPACES_MAX 33 /* the kernel nests no deeper */
#define PROCFS_SYSCALL_ARGUMENTS 6
#define PROCFS_NO_SYSCALL (-1)

struct procfs_stat {
	char name[PROCFS_NAME_SIZE]; /* may hold any byte */
	char state;		     /* as ps shows it */
	bool is_kernel_thread;
	bool is_forked; /* and has not called exec since */
	uint32_t parent_pid;
	uint32_t thread_count;
	uint32_t cpu; /* that it last ran on */
	uint64_t cpu_ticks;
	uint64_t start_ticks;
	uint64_t resident_pages;
	uint64_t reaped_faults; /* of the children that it has waited for */
};

struct procfs_status {
	char name[PROCFS_NAME_SIZE]; /* may hold any byte but a newline */
	char state;
	bool has_capabilities; /* any that is permitted */
	uint32_t pid;	       /* of the process, also in a thread's file */
	uint32_t parent_pid;
	uint32_t uid, effective_uid, saved_uid;
	uint32_t gid;
	uint32_t ids[PROCFS_NAMESPACES_MAX]; /* its ID in each PID namespace, from ours inwards */
	uint32_t id_count;		     /* at least 1 */
	uint64_t sleeps;		     /* voluntary context switches */
};

struct procfs_syscall {
	long number; /* PROCFS_NO_SYSCALL in a page fault or a stop, and then there are no arguments
		      */
	uint64_t arguments[PROCFS_SYSCALL_ARGUMENTS];
	uint64_t sp;
	uint64_t pc;
};

/** Open /proc/@pid, which never comes to mean another process. Return: a descriptor or an errno. */
int procfs_open(uint32_t pid);

/** As file_read_start(), for the file @name, with the errors above. */
ssize_t procfs_read(int proc_fd, uint32_t tid, const char *name, char *buffer, size_t size);

int procfs_read_stat(int proc_fd, uint32_t tid, struct procfs_stat *ret);
int procfs_read_status(int proc_fd, uint32_t tid, struct procfs_status *ret);

/**
 * Needs the right to trace the process.
 *
 * Return: also -EAGAIN if the thread is running, or -ENOTSUP if the kernel lacks the file.
 */
int procfs_read_syscall(int proc_fd, uint32_t tid, struct procfs_syscall *ret);

/** The number after @key in @text, such as "\nino:" in a descriptor's `fdinfo`; or 0. */
uint64_t procfs_number_after(const char *text, const char *key);

/** Open the folder @name, such as "task" or "fd". Return: NULL, with errno set, on failure. */
DIR *procfs_list(int proc_fd, const char *name);

/** Step to the next entry of @folder whose name is a number. False at the end, or if it is NULL. */
bool procfs_next_number(DIR *folder, uint32_t *ret);

/** Fill @ret with up to @limit children of the main thread of @parent. Return: how many. */
size_t procfs_list_children(uint32_t parent, size_t limit, uint32_t *ret);

/**
 * A thread that is neither the main one nor @except, or 0. Once the main thread has ended, only the
 * others lead to the process's memory and files.
 */
uint32_t procfs_other_thread(int proc_fd, uint32_t except);

bool procfs_has_thread(int proc_fd, uint32_t tid);

/** A number for the namespace at @path, such as "ns/net"; 0 if namespaces cannot be told apart. */
uint64_t procfs_namespace(int dir_fd, const char *path);

/** A number that changes when a process starts or ends. It never blocks. */
uint64_t procfs_hash_processes(void);
