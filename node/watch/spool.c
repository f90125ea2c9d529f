// SPDX-License-Identifier: MIT
#include "node/watch/spool.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

#define FILE_TASKS_MAX (4 * SPOOL_ITEMS_MAX)
#define DISK_WAIT_NS (2 * NS_PER_S) /* at the start and at the end */
#define SUFFIX ".testimony"
#define ITEM_BYTES_MAX (3UL * TIMEOUT_CAPTURE_BYTES_MAX)

struct item {
	struct arena arena;
	struct timeout_capture timeout_capture;
};

/* To write a file, to delete it, or to read all that an earlier run has left. */
struct file_task {
	struct disk_task task; /* first, so that either gives the other */
	struct spool *spool;
	uint64_t id;
	msgpack_sbuffer bytes;
	struct error error;
};

struct spool {
	const char *folder;
	struct disk_thread *thread; /* NULL with no folder */
	uint32_t task_count;
	uint64_t failures;
	struct item items[SPOOL_ITEMS_MAX + 1];
	uint32_t count;
	size_t bytes;
};

static const char *path_of(const struct spool *spool, uint64_t id, char ret[PATH_MAX])
{
	snprintf(ret, PATH_MAX, "%s/%016" PRIx64 SUFFIX, spool->folder, id);
	return ret;
}

static void on_done(struct disk_task *disk_task)
{
	struct file_task *task = (struct file_task *)disk_task;

	if (task->error.code && log_count(&task->spool->failures))
		log_line("%s; captures wait in memory", task->error.message);
	task->spool->task_count--;
	msgpack_sbuffer_destroy(&task->bytes);
	free(task);
}

/* It takes @bytes, if that is not NULL. */
static void submit(struct spool *spool, struct disk_task work, uint64_t id, msgpack_sbuffer *bytes)
{
	struct file_task *task = spool->thread && spool->task_count < FILE_TASKS_MAX
					 ? calloc(1, sizeof(*task))
					 : NULL;

	if (!task)
		return;
	*task = (struct file_task){ .task = work, .spool = spool, .id = id };
	if (bytes) {
		task->bytes = *bytes;
		msgpack_sbuffer_init(bytes);
	}
	spool->task_count++;
	disk_thread_submit(spool->thread, &task->task);
}

static void write_file(struct disk_task *disk_task)
{
	struct file_task *task = (struct file_task *)disk_task;
	char path[PATH_MAX];

	file_replace(path_of(task->spool, task->id, path), task->bytes.data, task->bytes.size, 0600,
		     &task->error);
}

static void delete_file(struct disk_task *disk_task)
{
	struct file_task *task = (struct file_task *)disk_task;
	char path[PATH_MAX];

	unlink(path_of(task->spool, task->id, path));
}

static void remove_at(struct spool *spool, struct item *item)
{
	submit(spool, (struct disk_task){ .run = delete_file, .done = on_done },
	       item->timeout_capture.id, NULL);
	spool->bytes -= item->arena.used;
	arena_deinit(&item->arena);
	memmove(item, item + 1, (--spool->count - (item - spool->items)) * sizeof(*item));
}

static struct item *find(struct spool *spool, uint64_t id)
{
	for_each_item(item, &spool->items[0], spool->count)
		if (item->timeout_capture.id == id)
			return item;
	return NULL;
}

/* The end of a job in a pause matters only if some other host has seen a timeout. */
static struct item *least_needed(struct spool *spool)
{
	for_each_item(item, &spool->items[0], spool->count) {
		if (item->timeout_capture.alarm.kind != ALARM_TIMEOUT)
			return item;
	}
	return spool->items;
}

static int take(struct spool *spool, const void *bytes, size_t size)
{
	struct item item = { .arena = ARENA_INIT(ITEM_BYTES_MAX) };
	int result = codec_decode(&timeout_capture_codec, bytes, size, &item.arena, NULL,
				  &item.timeout_capture);
	uint32_t at = spool->count;

	if (result) {
		arena_deinit(&item.arena);
		return result;
	}
	for (; at && spool->items[at - 1].timeout_capture.alarm.time_ns >
			     item.timeout_capture.alarm.time_ns;
	     at--)
		spool->items[at] = spool->items[at - 1];
	spool->items[at] = item;
	spool->count++;
	spool->bytes += item.arena.used;
	while (spool->count > SPOOL_ITEMS_MAX || spool->bytes > SPOOL_BYTES_MAX)
		remove_at(spool, least_needed(spool));
	return 0;
}

/* Each file goes into the task's bytes after its size. */
static void read_files(struct disk_task *disk_task)
{
	struct file_task *task = (struct file_task *)disk_task;
	const char *path = task->spool->folder;
	_cleanup_(closedirp) DIR *folder =
		!mkdir(path, 0700) || errno == EEXIST ? opendir(path) : NULL;

	if (!folder || access(path, W_OK))
		error_set(&task->error, -errno, "cannot use %s as the spool", path);
	for (const struct dirent *entry;
	     folder && task->bytes.size < 2UL * SPOOL_BYTES_MAX && (entry = readdir(folder));) {
		_cleanup_(freep) char *bytes = NULL;
		size_t size;

		if (text_ends_with(entry->d_name, SUFFIX) &&
		    !file_read(dirfd(folder), entry->d_name, ITEM_BYTES_MAX, &bytes, &size) &&
		    (msgpack_sbuffer_write(&task->bytes, (const char *)&size, sizeof(size)) ||
		     msgpack_sbuffer_write(&task->bytes, bytes, size)))
			return;
	}
}

static void on_files_read(struct disk_task *disk_task)
{
	struct file_task *task = (struct file_task *)disk_task;

	for (size_t at = 0, size; at + sizeof(size) <= task->bytes.size; at += size) {
		memcpy(&size, task->bytes.data + at, sizeof(size));
		at += sizeof(size);
		take(task->spool, task->bytes.data + at, MIN(size, task->bytes.size - at));
	}
	on_done(disk_task);
}

int spool_create(uv_loop_t *loop, const char *folder, struct spool **ret)
{
	_cleanup_(freep) struct spool *spool = calloc(1, sizeof(*spool));
	int result = !spool ? -ENOMEM : folder ? disk_thread_create(loop, &spool->thread) : 0;

	if (result)
		return result;
	spool->folder = folder;
	submit(spool, (struct disk_task){ .run = read_files, .done = on_files_read }, 0, NULL);
	if (folder)
		disk_thread_finish(spool->thread, DISK_WAIT_NS);
	*ret = take_ptr(spool);
	return 0;
}

void spool_close(struct spool *spool)
{
	if (spool && spool->thread)
		disk_thread_finish(spool->thread, DISK_WAIT_NS);
	if (!spool || !disk_thread_close(spool->thread))
		return;
	for_each_item(item, &spool->items[0], spool->count)
		arena_deinit(&item->arena);
	free(spool);
}

int spool_add(struct spool *spool, const struct timeout_capture *timeout_capture)
{
	_cleanup_(msgpack_sbuffer_destroy) msgpack_sbuffer bytes = { 0 };
	int result = codec_encode(&timeout_capture_codec, timeout_capture, &bytes)
			     ?: take(spool, bytes.data, bytes.size);

	if (!result && find(spool, timeout_capture->id))
		submit(spool, (struct disk_task){ .run = write_file, .done = on_done },
		       timeout_capture->id, &bytes);
	return result;
}

void spool_remove(struct spool *spool, uint64_t id)
{
	struct item *item = find(spool, id);

	if (item)
		remove_at(spool, item);
}

const struct timeout_capture *spool_get(const struct spool *spool, uint32_t index)
{
	return index < spool->count ? &spool->items[index].timeout_capture : NULL;
}
