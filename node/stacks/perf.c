// SPDX-License-Identifier: MIT
#include "node/stacks/perf.h"

#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/reader.h"

#define PERIOD_NS 50000
#define TURN_NS 1000000		/* a thread that has run for so long has had its chance */
#define RING_BYTES (64UL << 10) /* so the one sample never wraps */

/* The registers that are asked for, in perf's order, by their DWARF numbers. */
#ifdef CPU_X86
#define REGISTER_MASK 0xff01ffULL
static const uint8_t register_order[] = {
	0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15
};
#define NTH_REGISTER(n) register_order[n]
#else
#define REGISTER_MASK REGS_ALL
#define NTH_REGISTER(n) (n)
#endif

static int open_event(struct perf_event_attr attributes, uint32_t tid)
{
	attributes.size = sizeof(attributes);
	attributes.type = attributes.bp_type ? PERF_TYPE_BREAKPOINT : PERF_TYPE_SOFTWARE;
	attributes.config = attributes.bp_type ? 0 : PERF_COUNT_SW_TASK_CLOCK;
	attributes.disabled = true;

	int fd = syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? error_code(-errno) : fd;
}

int perf_run_program(uint32_t tid, int program_fd)
{
	_cleanup_(closep) int fd =
		open_event((struct perf_event_attr){ .sample_period = PERIOD_NS }, tid);

	if (fd < 0)
		return fd;
	if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd) || ioctl(fd, PERF_EVENT_IOC_REFRESH, 1))
		return error_code(-errno);
	return take_fd(&fd);
}

int perf_keep_ready(void)
{
	return open_event((struct perf_event_attr){ .exclude_kernel = true }, 0);
}

static size_t ring_size(void)
{
	return sysconf(_SC_PAGESIZE) + RING_BYTES;
}

int perf_shot_init(struct perf_shot *shot, uint32_t tid, int program_fd)
{
	struct perf_event_attr attributes = {
		.sample_period = PERIOD_NS,
		.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
		.sample_regs_user = REGISTER_MASK,
		.sample_stack_user = PERF_STACK_BYTES,
		.wakeup_events = 1,
	};
	_cleanup_(closep) int fd = open_event(attributes, tid);

	/* Without privileges, a thread can be sampled only while it is in user space. */
	attributes.exclude_kernel = true;
	if (fd == -EACCES || fd == -EPERM)
		fd = open_event(attributes, tid);
	if (fd < 0)
		return fd;
	if (program_fd >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd))
		return error_code(-errno);

	void *ring = mmap(NULL, ring_size(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (ring == MAP_FAILED)
		return error_code(-errno);
	*shot = (struct perf_shot){ take_fd(&fd), ring };
	return ioctl(shot->fd, PERF_EVENT_IOC_REFRESH, 1) ? error_code(-errno) : 0;
}

void perf_shot_deinit(struct perf_shot *shot)
{
	if (shot->ring)
		munmap(shot->ring, ring_size());
	closep(&shot->fd);
	*shot = PERF_SHOT_INIT;
}

static bool parse_sample(struct reader *sample, struct native_cursor *registers,
			 struct stack_copy *copy)
{
	const struct perf_event_header *header = reader_take(sample, sizeof(*header));

	if (!header || header->type != PERF_RECORD_SAMPLE ||
	    reader_le(sample, 8) != PERF_SAMPLE_REGS_ABI_64)
		return false;
	*registers = (struct native_cursor){ .known = REGS_ALL };
	for (int i = 0; i < REG_COUNT; i++)
		registers->values[NTH_REGISTER(i)] = reader_le(sample, 8);

	uint64_t room = reader_le(sample, 8);

	*copy = (struct stack_copy){ .bytes = reader_take(sample, room),
				     .start = registers->values[REG_SP],
				     .is_only_source = true };
	copy->size = room ? reader_le(sample, 8) : 0;
	if (sample->failed || copy->size > room)
		return false;
	/* The stack goes on, so the rest of the last line must not be taken for zeros. */
	if (room && copy->size == room)
		copy->size -= MIN(room, (copy->start + room) % MEMORY_LINE_SIZE);
	return true;
}

bool perf_shot_take(struct perf_shot *shot, int timeout_ms, struct native_cursor *ret_registers,
		    struct stack_copy *ret_copy)
{
	struct perf_event_mmap_page *control = shot->ring;

	poll(&(struct pollfd){ .fd = shot->fd, .events = POLLIN }, 1, timeout_ms);

	uint64_t written = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE);
	struct reader sample = READER_INIT((char *)shot->ring + control->data_offset,
					   written < RING_BYTES ? written : RING_BYTES);

	return parse_sample(&sample, ret_registers, ret_copy);
}

static bool has_counted_below(int fd, uint64_t limit)
{
	uint64_t count;

	return fd >= 0 && read(fd, &count, sizeof(count)) == sizeof(count) && count < limit;
}

bool perf_shot_awaits_turn(const struct perf_shot *shot)
{
	return has_counted_below(shot->fd, TURN_NS);
}

static int open_watchpoint(uint32_t tid, uint64_t address)
{
	const struct perf_event_attr attributes = {
		.bp_type = HW_BREAKPOINT_W,
		.bp_addr = address & ~7ULL,
		.bp_len = HW_BREAKPOINT_LEN_8,
		.sample_period = 1,
		.pinned = true,
		.exclude_kernel = true,
		.exclude_hv = true,
	};
	_cleanup_(closep) int fd = open_event(attributes, tid);

	if (fd < 0)
		return fd;
	return ioctl(fd, PERF_EVENT_IOC_REFRESH, 1) ? error_code(-errno) : take_fd(&fd);
}

/* A hypervisor may accept watchpoints and never raise one. */
static bool watchpoints_fire(void)
{
	static volatile uint64_t word;
	static bool has_fired;

	if (has_fired)
		return true;

	_cleanup_(closep) int fd = open_watchpoint(0, (uintptr_t)&word);

	word = 1;
	has_fired = fd >= 0 && !perf_word_is_unwritten(fd);
	return has_fired;
}

int perf_watch_word(uint32_t tid, uint64_t address)
{
	return watchpoints_fire() ? open_watchpoint(tid, address) : -ENOTSUP;
}

bool perf_word_is_unwritten(int fd)
{
	return has_counted_below(fd, 1);
}
