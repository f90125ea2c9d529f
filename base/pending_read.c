// SPDX-License-Identifier: MIT
#include "base/pending_read.h"

#include "base/array.h"
#include "base/error.h"

#define READ_BYTES 65536

void pending_read_open(struct pending_read *pending, int fd)
{
	pending_read_deinit(pending);
	*pending = (struct pending_read){ .is_open = true, .fd = fd };
}

void pending_read_deinit(struct pending_read *pending)
{
	if (pending->is_open)
		close(pending->fd);
	free(pending->text);
	*pending = (struct pending_read){ 0 };
}

static int read_all(struct pending_read *pending, size_t limit)
{
	while (pending->size <= limit) {
		if (array_reserve(pending->text, pending->capacity, pending->size + READ_BYTES + 1))
			return -ENOMEM;

		ssize_t got = TEMP_FAILURE_RETRY(
			read(pending->fd, pending->text + pending->size, READ_BYTES));

		pending->text[pending->size += got > 0 ? got : 0] = '\0';
		if (got <= 0)
			return got ? error_code(-errno) : 0;
	}
	return -EFBIG;
}

int pending_read_read(struct pending_read *pending, size_t limit)
{
	int result = read_all(pending, limit);

	if (result != -EAGAIN) {
		close(pending->fd);
		pending->is_open = false;
	}
	return result;
}
