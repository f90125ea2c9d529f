// SPDX-License-Identifier: MIT
/*
 * A process that is stuck on a FUSE mount whose server, its parent, answers everything but reads.
 *
 * The argument says how: "read", "fault", or "lock", which also leaves mmap_lock held for writing.
 * The mount is in a namespace of its own. When the server gets a byte of input, it answers again.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>

#include "program.h"

#define FILE_SIZE 4096
#define FILE_NODE 2
#define HELD_MAX 16
#define DEAD_MAX_S 30 /* while mmap_lock is held, even `ps` hangs */

static char path[4096];
static int device, opened;

static void reply(uint64_t request, int error, const void *body, size_t size)
{
	struct fuse_out_header header = { sizeof(header) + size, -error, request };

	if (writev(device, (struct iovec[]){ { &header, sizeof(header) }, { (void *)body, size } },
		   2) < 0)
		perror("reply");
}

static struct fuse_attr attributes(uint64_t node)
{
	return (struct fuse_attr){ .ino = node,
				   .size = FILE_SIZE,
				   .mode = node == FILE_NODE ? S_IFREG | 0444 : S_IFDIR | 0555 };
}

#define REPLY(type, ...) reply(request->unique, 0, &(type){ __VA_ARGS__ }, sizeof(type))

static void answer(const struct fuse_in_header *request)
{
	if (request->opcode == FUSE_INIT)
		REPLY(struct fuse_init_out, .major = FUSE_KERNEL_VERSION, .minor = 31,
		      .flags = FUSE_ASYNC_READ, .max_readahead = 1 << 20, .max_write = FILE_SIZE);
	else if (request->opcode == FUSE_LOOKUP)
		REPLY(struct fuse_entry_out, .nodeid = FILE_NODE, .entry_valid = 3600,
		      .attr_valid = 3600, .attr = attributes(FILE_NODE));
	else if (request->opcode == FUSE_GETATTR)
		REPLY(struct fuse_attr_out, .attr_valid = 3600,
		      .attr = attributes(request->nodeid));
	else if (request->opcode == FUSE_OPEN) /* the second descriptor is for direct I/O */
		REPLY(struct fuse_open_out,
		      .open_flags = FOPEN_KEEP_CACHE | (opened++ == 1 ? FOPEN_DIRECT_IO : 0));
	else if (request->opcode != FUSE_FORGET && request->opcode != FUSE_INTERRUPT)
		reply(request->unique, ENOSYS, NULL, 0);
}

static void serve(void)
{
	static const char zeros[FILE_SIZE];
	static uint64_t buffer[8192];
	const struct fuse_in_header *request = (void *)buffer;
	struct pollfd inputs[] = { { device, POLLIN, 0 }, { STDIN_FILENO, POLLIN, 0 } };
	uint64_t held[HELD_MAX];
	time_t end = time(NULL) + DEAD_MAX_S;
	int count = 0;

	while (waitpid(-1, NULL, WNOHANG) == 0 && poll(inputs, 2, 50) >= 0) {
		if (inputs[0].revents && read(device, buffer, sizeof(buffer)) > 0) {
			if (request->opcode != FUSE_READ)
				answer(request);
			else if (count < HELD_MAX)
				held[count++] = request->unique;
			if (count)
				say_ready("reading");
		}
		while ((inputs[1].revents || time(NULL) > end) && count)
			reply(held[--count], 0, zeros, sizeof(zeros));
	}
}

FRAME void *touch(void *page)
{
	KEEP(*(volatile char *)page);
	return NULL;
}

/* Mapping for direct I/O drops the file's pages, and waits for the one in flight with the lock
 * held. */
FRAME void map_over_fault(int fd, int direct_fd)
{
	char said[4096];
	pthread_t thread;

	snprintf(said, sizeof(said), "%s/reading", getenv("READY_DIR"));
	pthread_create(&thread, NULL, touch, mmap(NULL, FILE_SIZE, PROT_READ, MAP_PRIVATE, fd, 0));
	while (access(said, F_OK))
		usleep(1000);
	KEEP(mmap(NULL, FILE_SIZE, PROT_READ, MAP_PRIVATE, direct_fd, 0));
	pthread_join(thread, NULL);
}

FRAME void get_stuck(const char *how)
{
	int fd = open(path, O_RDONLY), direct_fd = open(path, O_RDONLY);
	char byte;

	if (strcmp(how, "read") == 0)
		KEEP(read(fd, &byte, 1));
	else if (strcmp(how, "fault") == 0)
		touch(mmap(NULL, FILE_SIZE, PROT_READ, MAP_PRIVATE, fd, 0));
	else
		map_over_fault(fd, direct_fd);
	say_ready("went on");
}

int main(int argc, char **argv)
{
	char options[128];

	device = open("/dev/fuse", O_RDWR);
	snprintf(path, sizeof(path), "%s/mount", getenv("TMPDIR"));
	snprintf(options, sizeof(options), "fd=%d,rootmode=40000,user_id=0,group_id=0", device);
	if (argc < 2 || mkdir(path, 0700) || unshare(CLONE_NEWNS) ||
	    mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("dead", path, "fuse", 0, options)) {
		perror("mount");
		return 1;
	}
	snprintf(path, sizeof(path), "%s/mount/shard", getenv("TMPDIR"));
	if (fork()) {
		serve();
		return 0;
	}
	close(device);
	get_stuck(argv[1]);
	NO_TAIL_CALL;
	return 0;
}
