// SPDX-License-Identifier: MIT
#include "node/gpu/xids.h"

#include <fcntl.h>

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

/* One fault is often followed by a flood of the same code, which must not push others out. */
static void keep(struct xids *xids, const struct logged_xid *xid)
{
	size_t dropped = xids->count == XIDS_KEPT ? 0 : xids->count;

	for (size_t i = 0; i < xids->count; i++)
		if (xids->items[i].slot == xid->slot && xids->items[i].code == xid->code &&
		    xids->items[i].pid == xid->pid)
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

void xids_describe(const struct xids *xids, int64_t start_ns, const struct sample *sample,
		   struct arena *arena, struct gpu_device *device)
{
	uint64_t slot = devices_parse_slot(device->address);
	struct xid *kept = arena_new(arena, struct xid, GPU_XIDS_MAX);
	uint32_t count = 0;

	for (size_t i = xids->count; kept && count < GPU_XIDS_MAX && i-- > 0;) {
		const struct logged_xid *xid = &xids->items[i];

		if (xid->slot == slot && xid->boot_ns >= start_ns)
			kept[GPU_XIDS_MAX - ++count] = (struct xid){
				.text = arena_printf(arena, "%s", xid->text),
				.time_ns = (uint64_t)xids->boot_wall_ns + xid->boot_ns,
				.code = xid->code,
				.names_process = sample_thread(sample, xid->pid),
			};
	}
	device->xids = count ? &kept[GPU_XIDS_MAX - count] : NULL;
	device->xid_count = count;
}
