// SPDX-License-Identifier: MIT
#include "node/waits/ends.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "node/process/procfs.h"
#include "node/process/target.h"
#include "node/waits/child.h"

#define ENDS_MAX (1 << 20)
#define LIST_LASTS_NS (2 * NS_PER_S)

struct end {
	uint64_t link_hash;
	uint32_t pid;
	int number;
};

void ends_deinit(struct ends *ends)
{
	free(ends->items);
	*ends = (struct ends){ 0 };
}

static bool add_end(void *data, const struct descriptor *descriptor)
{
	struct ends *ends = data;

	if (ends->count == ENDS_MAX || array_reserve(ends->items, ends->capacity, ends->count + 1))
		return false;
	ends->items[ends->count++] =
		(struct end){ hash_text(0, descriptor->link), descriptor->pid, descriptor->number };
	return true;
}

static void list_ends(struct ends *ends, const struct evidence_context *context)
{
	uint64_t job_hash =
		context->job_pid_count
			? XXH3_64bits(context->job_pids,
				      context->job_pid_count * sizeof(*context->job_pids))
			: context->target->pid;

	if (job_hash == ends->job_hash && clock_monotonic_ns() - ends->listed_ns < LIST_LASTS_NS)
		return;
	ends->count = 0;
	descriptors_visit(context, add_end, ends);
	ends->job_hash = job_hash;
	ends->listed_ns = clock_monotonic_ns();
}

/* The list may be stale, so look again at the few descriptors that matter. */
static bool has_open(const struct end *end, const char *link, mode_t access)
{
	_cleanup_(closep) int proc_fd = procfs_open(end->pid);
	struct descriptor descriptor = { .pid = end->pid,
					 .proc_fd = proc_fd,
					 .number = end->number };

	return descriptor_read_link(&descriptor) && text_equal(descriptor.link, link) &&
	       descriptor_access(&descriptor) & access;
}

/* Ranks that a driver has forked inherit its ends of each other's channels. */
static uint32_t find_forking_parent(const struct ends *ends, const struct evidence_context *context,
				    const char *link, mode_t access)
{
	uint32_t parent = evidence_is_auxiliary(context) ? 0 : child_parent(context->target->pid),
		 found = 0;
	uint64_t link_hash = hash_text(0, link);

	for_each_item(end, ends->items, parent ? ends->count : 0) {
		if (end->link_hash != link_hash || !has_open(end, link, access))
			continue;
		if (end->pid == parent)
			found = parent;
		else if (child_parent(end->pid) != parent)
			return 0;
	}
	return found;
}

uint32_t ends_find(struct ends *ends, const struct evidence_context *context, const char *link,
		   mode_t access)
{
	uint64_t link_hash = hash_text(0, link);
	uint32_t own = context->target->pid, found = 0;
	bool has_both = false;

	list_ends(ends, context);
	for_each_item(end, ends->items, ends->count) {
		if (end->link_hash != link_hash || end->pid == found ||
		    !has_open(end, link, access))
			continue;
		if (end->pid == own)
			has_both = true;
		else if (found)
			return find_forking_parent(ends, context, link, access);
		else
			found = end->pid;
	}
	/* If it has both ends itself, a process outside its family only inherited one too. */
	if (found && has_both && child_parent(found) != own && child_parent(own) != found)
		return 0;
	return found;
}
