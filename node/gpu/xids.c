// SPDX-License-Identifier: MIT
#include "node/gpu/xids.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "node/gpu/devices.h"

#define RECORD_BYTES_MAX 8192 /* the kernel's own limit */
#define RECORDS_PER_POLL_MAX (1 << 18)
#define KERNEL_PRIORITY_MAX 7 /* programs can write to the log too, but only with higher ones */
#define XID_MARK "NVRM: Xid (PCI:"

void xids_deinit(struct xids *xids)
{
	if (xids->is_open)
		close(xids->fd);
}

/* An error of NVLink has one code whether it is "Fatal" or "Nonfatal". */
static bool is_called_fatal(const char *text)
{
	return strstr(text, XID_FATAL_MARK);
}

/* One fault is often followed by a flood of the same code, which must not push others out. */
static void keep(struct xids *xids, const struct logged_xid *xid)
{
	size_t dropped = xids->count == XIDS_KEPT ? 0 : xids->count;

	for (size_t i = 0; i < xids->count; i++)
		if (xids->items[i].slot == xid->slot && xids->items[i].code == xid->code &&
		    xids->items[i].pid == xid->pid &&
		    is_called_fatal(xids->items[i].text) == is_called_fatal(xid->text))
			dropped = i;
	if (dropped < xids->count)
		memmove(&xids->items[dropped], &xids->items[dropped + 1],
			(--xids->count - dropped) * sizeof(*xid));
	xids->items[xids->count++] = *xid;
}

/* "4,1207,88123456,-;NVRM: Xid (PCI:0000:3b:00): 79, pid=412, name=python, GPU has fallen..." */
void xids_add_record(struct xids *xids, const char *record)
{
	const char *message = strchr(record, ';'), *sequence = strchr(record, ',');
	const char *time = sequence ? strchr(sequence + 1, ',') : NULL;

	if (!message || !time || !text_starts_with(++message, XID_MARK) ||
	    strtoul(record, NULL, 10) > KERNEL_PRIORITY_MAX)
		return;

	const char *code = strstr(message, "): ");
	struct logged_xid xid = { .slot = devices_parse_slot(message + strlen(XID_MARK)) };
	char *rest;

	if (!code || xid.slot == DEVICE_SLOT_NONE ||
	    __builtin_mul_overflow(strtoll(time + 1, NULL, 10), NS_PER_US, &xid.boot_ns))
		return;
	xid.code = strtoul(code + strlen("): "), &rest, 10);
	rest += strspn(rest, ", ");
	if (text_starts_with(rest, "pid="))
		xid.pid = strtoul(rest + strlen("pid="), NULL, 10);
	while (text_starts_with(rest, "pid=") || text_starts_with(rest, "name=")) {
		rest += strcspn(rest, ",");
		rest += strspn(rest, ", ");
	}
	snprintf(xid.text, sizeof(xid.text), "%s", rest);
	keep(xids, &xid);
}

int xids_poll(struct xids *xids)
{
	char text[RECORD_BYTES_MAX + 1];

	if (!xids->is_open) {
		xids->fd = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
		if (xids->fd < 0)
			return -errno;
		xids->is_open = true;
		xids->boot_wall_ns = clock_wall_ns() - clock_monotonic_ns();
	}
	for (int i = 0; i < RECORDS_PER_POLL_MAX; i++) {
		ssize_t size = read(xids->fd, text, RECORD_BYTES_MAX);

		/* EPIPE says that the log has overwritten records that we had not read. */
		if (size < 0 && (errno == EPIPE || errno == EINTR))
			continue;
		if (size <= 0)
			break;
		text[size] = '\0';
		for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
			xids_add_record(xids, line);
	}
	return 0;
}

/* Each process on a GPU may get its own copy of an error. Those of strangers count as one. */
static bool is_listed(const struct xid *xid, const struct xid *newer, uint32_t count)
{
	for_each_item(other, newer, count)
		if (other->code == xid->code && other->names_process == xid->names_process &&
		    other->rank_tag == xid->rank_tag && other->names_living == xid->names_living &&
		    is_called_fatal(other->text) == is_called_fatal(xid->text))
			return true;
	return false;
}

/* Whose errors are asked for: those of one process, or else of the host. */
struct xid_query {
	int64_t start_ns;
	const struct sample *sample;
	const struct past_rank **ranks; /* of the job */
	uint32_t rank_count;
};

static void name_process(const struct xid_query *query, uint32_t pid, struct xid *xid)
{
	if (query->sample) {
		xid->names_process = sample_thread(query->sample, pid);
		return;
	}
	xid->names_living = pid && pid <= INT32_MAX && (!kill((pid_t)pid, 0) || errno == EPERM);
	for_each_item(rank, query->ranks, query->rank_count)
		if ((*rank)->pid == pid)
			xid->rank_tag = (*rank)->rank + 1;
}

static void describe(const struct xids *xids, const struct xid_query *query, struct arena *arena,
		     struct gpu_device *device)
{
	uint64_t slot = devices_parse_slot(device->address);
	struct xid *kept = arena_new(arena, struct xid, GPU_XIDS_MAX);
	uint32_t count = 0;

	for (size_t i = xids->count; kept && count < GPU_XIDS_MAX && i-- > 0;) {
		const struct logged_xid *logged = &xids->items[i];

		if (logged->slot != slot || logged->boot_ns < query->start_ns)
			continue;

		struct xid xid = { .text = arena_printf(arena, "%s", logged->text),
				   .time_ns = (uint64_t)xids->boot_wall_ns + logged->boot_ns,
				   .code = logged->code };

		name_process(query, logged->pid, &xid);
		if (!is_listed(&xid, &kept[GPU_XIDS_MAX - count], count))
			kept[GPU_XIDS_MAX - ++count] = xid;
	}
	device->xids = count ? &kept[GPU_XIDS_MAX - count] : NULL;
	device->xid_count = count;
}

void xids_describe(const struct xids *xids, int64_t start_ns, const struct sample *sample,
		   struct arena *arena, struct gpu_device *device)
{
	describe(xids, &(struct xid_query){ .start_ns = start_ns, .sample = sample }, arena,
		 device);
}

/* The start of the job's oldest living rank; or else of the oldest that it had; or else 0. */
static int64_t find_start_ns(const struct xid_query *query, const struct selection *selection)
{
	uint64_t ticks = UINT64_MAX;

	for (uint32_t i = 0; selection && i < selection->process_count; i++)
		if (selection->processes[i].role == PROCESS_RANK)
			ticks = MIN(ticks, selection->processes[i].start_ticks);
	for (uint32_t i = 0, count = ticks == UINT64_MAX ? query->rank_count : 0; i < count; i++)
		ticks = MIN(ticks, query->ranks[i]->start_ticks);
	return ticks == UINT64_MAX ? 0 : ticks * (NS_PER_S / sysconf(_SC_CLK_TCK));
}

void xids_describe_host(const struct xids *xids, const struct past_ranks *past,
			const struct evidence_search *search, struct arena *arena,
			struct host_gpus *ret)
{
	struct xid_query query = { 0 };
	struct gpu_state found = { 0 };
	uint64_t placed_count = 0;

	for_each_item(rank, &past->items[0], xids->count ? past->count : 0) {
		if (!past_rank_is_of(rank, search->job, search->uid))
			continue;
		arena_push(arena, query.ranks, query.rank_count, rank);
		placed_count += rank->slot != DEVICE_SLOT_NONE;
	}
	if (!search->selection && !query.rank_count && search->uid != ANY_USER)
		return;
	query.start_ns = find_start_ns(&query, search->selection);
	for (size_t i = xids->count; i-- > 0;)
		if (xids->items[i].boot_ns >= query.start_ns)
			devices_add(&found, arena, xids->items[i].slot);
	for_each_item(device, found.devices, found.device_count) {
		describe(xids, &query, arena, device);
		for_each_item(rank, query.ranks, query.rank_count)
			if ((*rank)->slot == devices_parse_slot(device->address) &&
			    device->rank_count < GPU_SHARERS_MAX)
				arena_push(arena, device->ranks, device->rank_count, (*rank)->rank);
	}
	*ret = (struct host_gpus){
		.devices = found.devices,
		.device_count = found.device_count,
		.knows_all_ranks = found.device_count && search->selection &&
				   placed_count >= rankset_size(&search->selection->host.ranks),
	};
}
