// SPDX-License-Identifier: MIT
#include "node/gpu/ports.h"

#include <fcntl.h>
#include <limits.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define READING_BYTES_MAX (1 << 20)
#define READING_LIFE_NS (900 * NS_PER_MS)
#define ADAPTER_PORTS_MAX 8
#define VALUE_BYTES_MAX 64
#define BYTES_PER_DATA_UNIT 4
#define VERBS_MARK "/infiniband/uverbs"

struct adapter {
	uint64_t number; /* of its file in /dev/infiniband */
	struct network_port ports[ADAPTER_PORTS_MAX];
	uint32_t port_count;
};

static const char *const traffic_files[] = { "counters/port_xmit_data", "counters/port_rcv_data" };
/* EFA has no "counters". Some drivers have both these and those, for the same bytes. */
static const char *const byte_files[] = { "hw_counters/tx_bytes", "hw_counters/rx_bytes" };
static const char *const error_files[] = {
	"counters/link_downed",
	"counters/link_error_recovery",
	"counters/port_rcv_errors",
	"counters/symbol_error",
	"hw_counters/local_ack_timeout_err",
	/* EFA's */
	"hw_counters/retrans_timeout_events",
	"hw_counters/rx_drops",
	"hw_counters/unresponsive_remote_events",
};

void ports_deinit(struct ports *ports)
{
	arena_deinit(&ports->arena);
	ports->arena = ARENA_INIT(READING_BYTES_MAX);
	ports->adapters = NULL;
	ports->adapter_count = 0;
}

static struct port_history *find_history(struct ports *ports, const struct network_port *port)
{
	for_each_item(history, &ports->histories[0], ports->history_count)
		if (text_equal(history->name, port->name))
			return history;
	if (ports->history_count == GPU_PORTS_MAX)
		return NULL;

	struct port_history *history = &ports->histories[ports->history_count++];

	*history = (struct port_history){ .errors = port->errors };
	snprintf(history->name, sizeof(history->name), "%s", port->name);
	return history;
}

void ports_note_reading(struct ports *ports, struct network_port *port, int64_t now_ns)
{
	struct port_history *history = find_history(ports, port);

	if (!history)
		return;
	if (port->errors > history->errors) {
		history->rose_after_ns = history->read_ns;
		history->rose_by_ns = now_ns;
	}
	history->errors = port->errors;
	history->read_ns = now_ns;
	port->rose_after_ns = history->rose_after_ns;
	port->rose_by_ns = history->rose_by_ns;
}

static bool read_value(int dir_fd, const char *path, char ret[VALUE_BYTES_MAX])
{
	if (file_read_start(dir_fd, path, ret, VALUE_BYTES_MAX) <= 0)
		return false;
	ret[strcspn(ret, "\n")] = '\0';
	return true;
}

static uint64_t add_up(int dir_fd, const char *const *files, size_t count)
{
	char text[VALUE_BYTES_MAX];
	uint64_t sum = 0, value;

	for_each_item(file, files, count)
		if (read_value(dir_fd, *file, text) && !text_to_number(text, UINT64_MAX, &value))
			sum += value;
	return sum;
}

static bool read_port(struct arena *arena, const char *adapter, uint32_t number,
		      struct network_port *ret)
{
	_cleanup_(closep) int fd =
		open(arena_printf(arena, "/sys/class/infiniband/%s/ports/%u", adapter, number),
		     O_PATH | O_DIRECTORY | O_CLOEXEC);
	char state[VALUE_BYTES_MAX]; /* "4: ACTIVE" */

	if (fd < 0 || !read_value(fd, "state", state))
		return false;
	*ret = (struct network_port){
		.name = arena_printf(arena, "%s:%u", adapter, number),
		.state = arena_printf(arena, "%s", state + strspn(state, "0123456789: ")),
		.traffic =
			BYTES_PER_DATA_UNIT * add_up(fd, traffic_files, ARRAY_SIZE(traffic_files))
				?: add_up(fd, byte_files, ARRAY_SIZE(byte_files)),
		.errors = add_up(fd, error_files, ARRAY_SIZE(error_files)),
	};
	return true;
}

/* NCCL closes an adapter that has no active port, so one that is open had such a port once. */
static void read_adapter(struct arena *arena, struct adapter *adapter)
{
	const char *path = arena_printf(arena, "/sys/class/infiniband_verbs/uverbs%u/ibdev",
					(unsigned int)adapter->number);
	char name[VALUE_BYTES_MAX];
	bool is_down = true;

	if (!read_value(AT_FDCWD, path, name))
		return;
	while (adapter->port_count < ADAPTER_PORTS_MAX &&
	       read_port(arena, name, adapter->port_count + 1,
			 &adapter->ports[adapter->port_count]))
		is_down &= !text_starts_with(adapter->ports[adapter->port_count++].state, "ACTIVE");
	for_each_item(port, &adapter->ports[0], adapter->port_count)
		port->is_down = is_down;
}

static const struct adapter *find_adapter(struct ports *ports, uint64_t number)
{
	for_each_item(adapter, ports->adapters, ports->adapter_count)
		if (adapter->number == number)
			return adapter;

	struct adapter *adapter =
		arena_append(&ports->arena, ports->adapters, ports->adapter_count);

	if (adapter) {
		adapter->number = number;
		read_adapter(&ports->arena, adapter);
		for_each_item(port, &adapter->ports[0], adapter->port_count)
			ports_note_reading(ports, port, clock_wall_ns());
	}
	return adapter;
}

static void add_port(struct network_port port, struct arena *arena, struct gpu_state *state)
{
	for_each_item(known, state->ports, state->port_count)
		if (text_equal(known->name, port.name))
			return;
	port.name = arena_printf(arena, "%s", port.name);
	port.state = arena_printf(arena, "%s", port.state);
	if (state->port_count < GPU_PORTS_MAX)
		arena_push(arena, state->ports, state->port_count, port);
}

void ports_add(struct ports *ports, const struct mappings *mappings, struct arena *arena,
	       struct gpu_state *state)
{
	if (!ports->read_ns || clock_monotonic_ns() - ports->read_ns > READING_LIFE_NS) {
		ports_deinit(ports);
		ports->read_ns = clock_monotonic_ns();
	}
	for_each_item(mapping, mappings->items, mappings->count) {
		const char *mark = mapping->shared ? strstr(mapping->path, VERBS_MARK) : NULL;
		uint64_t number;

		if (!mark || text_to_number(mark + strlen(VERBS_MARK), UINT_MAX, &number))
			continue;

		const struct adapter *adapter = find_adapter(ports, number);

		for (uint32_t i = 0; adapter && i < adapter->port_count; i++)
			add_port(adapter->ports[i], arena, state);
	}
}
