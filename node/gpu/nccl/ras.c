// SPDX-License-Identifier: MIT
#include "node/gpu/nccl/ras.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"
#include "node/process/network.h"
#include "node/process/procfs.h"
#include "node/waits/socket.h"

#define DEFAULT_PORT 28028
#define ADDRESS_VARIABLE "NCCL_RAS_ADDR="
#define ENVIRONMENT_BYTES_MAX (4 << 20)
#define ANSWER_BYTES_MAX (64 << 20) /* a longer one is given up, and the report says so */
#define LISTENERS_MAX 256
#define CONNECT_LIMIT_US 100000
#define ASK_INTERVAL_NS NS_PER_S
#define ANSWER_LIFE_NS (15 * NS_PER_S)
#define QUESTION "CLIENT PROTOCOL 2\nTIMEOUT 2\nSET FORMAT json\nSTATUS\n"

struct listeners {
	uint64_t inodes[LISTENERS_MAX];
	size_t count;
};

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static void service_deinit(struct ras_service *service)
{
	pending_read_deinit(&service->pending);
	arena_deinit(&service->arena);
}

void ras_deinit(struct ras *ras)
{
	for_each_item(service, &ras->services[0], RAS_SERVICES_MAX)
		service_deinit(service);
}

/* Until leave_network(), new sockets belong to the target's network. */
static int enter_network(const struct target *target, int *ret_home_fd)
{
	if (network_of(target) == procfs_namespace(AT_FDCWD, "/proc/self/ns/net"))
		return 0;

	_cleanup_(closep) int home = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	_cleanup_(closep) int away = openat(target->proc_fd, "ns/net", O_RDONLY | O_CLOEXEC);

	/* Entering our own first shows that there is a way back. */
	if (home < 0 || away < 0 || setns(home, CLONE_NEWNET) || setns(away, CLONE_NEWNET))
		return error_code(-errno);
	*ret_home_fd = take_fd(&home);
	return 0;
}

/* @home_fd is -1 if we never left ours. */
static void leave_network(const int *home_fd)
{
	/* A worker in the wrong network would give wrong answers. The agent starts another. */
	if (*home_fd >= 0 && setns(*home_fd, CLONE_NEWNET))
		_exit(EXIT_CODE_FAILED);
	closep(home_fd);
}

static uint16_t find_port(const struct target *target)
{
	_cleanup_(freep) char *block = NULL;
	uint64_t port;
	size_t size;

	if (file_read(target->proc_fd, "environ", ENVIRONMENT_BYTES_MAX, &block, &size))
		return DEFAULT_PORT;
	for (const char *entry = block; entry < block + size; entry += strlen(entry) + 1) {
		const char *colon = strrchr(entry, ':');

		if (text_starts_with(entry, ADDRESS_VARIABLE) && colon &&
		    !text_to_number(colon + 1, UINT16_MAX, &port))
			return port;
	}
	return DEFAULT_PORT;
}

static bool cross_off(void *data, const struct descriptor *descriptor)
{
	struct listeners *listeners = data;
	uint64_t inode;

	if (!descriptor_inode(descriptor, "socket", &inode))
		return true;
	for (size_t i = listeners->count; i-- > 0;)
		if (listeners->inodes[i] == inode)
			listeners->inodes[i] = listeners->inodes[--listeners->count];
	return listeners->count;
}

/* Jobs that share a host share the port, and the kernel picks any of them to answer. */
static int check_listeners(const struct evidence_context *context, uint16_t port, struct error *err,
			   int *ret_family)
{
	int proc_fd = context->target->proc_fd;
	struct listeners listeners;
	size_t v4 = socket_listeners(proc_fd, "net/tcp", port, listeners.inodes, LISTENERS_MAX);

	listeners.count = v4 + socket_listeners(proc_fd, "net/tcp6", port, listeners.inodes + v4,
						LISTENERS_MAX - v4);
	*ret_family = v4 ? AF_INET : AF_INET6;
	if (!listeners.count)
		return error_say(err, -ECONNREFUSED, "RAS is off, or NCCL is not in use yet");
	if (listeners.count < LISTENERS_MAX)
		descriptors_visit(context, cross_off, &listeners);
	if (!listeners.count)
		return 0;
	error_say(err, -EADDRINUSE, "the port of RAS is shared with another job");
	error_remedy(err, "give each job its own NCCL_RAS_ADDR=localhost:PORT");
	return -EADDRINUSE;
}

static int ask(struct ras_service *service, const struct evidence_context *context, uint16_t port)
{
	_cleanup_(leave_network) int home_fd = -1;
	const struct timeval limit = { .tv_usec = CONNECT_LIMIT_US };
	union address address = { .v4 = { .sin_family = AF_INET,
					  .sin_port = htons(port),
					  .sin_addr = { htonl(INADDR_LOOPBACK) } } };
	struct error *err = &service->failure;
	int family, result = check_listeners(context, port, err, &family);

	if (result)
		return result;
	if (family == AF_INET6)
		address.v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6,
						    .sin6_port = htons(port),
						    .sin6_addr = in6addr_loopback };
	result = enter_network(context->target, &home_fd);
	if (result)
		return error_set(err, result, "cannot enter the job's network to ask RAS");

	_cleanup_(closep) int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) ||
	    connect(fd, &address.any, sizeof(address)) ||
	    send(fd, QUESTION, strlen(QUESTION), MSG_NOSIGNAL) < 0 ||
	    fcntl(fd, F_SETFL, O_NONBLOCK))
		return error_set(err, -errno, "cannot ask RAS on the loopback address");
	pending_read_open(&service->pending, take_fd(&fd));
	return 0;
}

/* Binding sends nothing, and works only for an address of this network namespace. */
static bool is_here(const char *host)
{
	union address address = { 0 };

	if (inet_pton(AF_INET, host, &address.v4.sin_addr) == 1)
		address.any.sa_family = AF_INET;
	else if (inet_pton(AF_INET6, host, &address.v6.sin6_addr) == 1)
		address.any.sa_family = AF_INET6;
	else
		return false;

	_cleanup_(closep) int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	return fd >= 0 && bind(fd, &address.any, sizeof(address)) == 0;
}

static int collect(struct ras_service *service, const struct target *target)
{
	_cleanup_(leave_network) int home_fd = -1;
	int result = pending_read_read(&service->pending, ANSWER_BYTES_MAX);

	if (result == -EAGAIN && clock_monotonic_ns() - service->asked_ns < ANSWER_LIFE_NS)
		return 0;
	arena_deinit(&service->arena);
	service->report = (struct ras_report){ 0 };
	service->report_ns = service->asked_ns;
	result = result ?: enter_network(target, &home_fd);
	result = result
			 ?: ras_report_parse(service->pending.text, is_here, &service->arena,
					     &service->report);
	pending_read_deinit(&service->pending);
	if (result)
		return error_set(&service->failure, result == -EAGAIN ? -ETIMEDOUT : result,
				 "no usable answer from RAS");
	service->failure = (struct error){ 0 };
	return 0;
}

static struct ras_service *find_service(struct ras *ras, const struct target *target, uint16_t port)
{
	uint64_t key = hash_number(network_of(target), (uint64_t)target->uid << 16 | port);
	struct ras_service *oldest = ras->services;

	for_each_item(service, &ras->services[0], RAS_SERVICES_MAX) {
		if (service->key == key)
			return service;
		if (service->asked_ns < oldest->asked_ns)
			oldest = service;
	}
	service_deinit(oldest);
	*oldest = (struct ras_service){ .key = key, .arena = ARENA_INIT(ANSWER_BYTES_MAX) };
	return oldest;
}

static void deliver(const struct ras_service *service, const struct evidence_context *context,
		    struct ras_memo *memo, struct gpu_state *state)
{
	uint32_t pid = target_inner_tid(context->target, context->target->pid);
	const struct ras_entry *own = NULL;

	/* A host that lets any address be bound cannot tell its own processes from others'. */
	for_each_item(entry, service->report.entries, service->report.entry_count) {
		if (entry->pid == pid && own && !text_equal(own->host, entry->host))
			return;
		own = entry->pid == pid ? entry : own;
	}
	if (!own)
		return;
	state->reading = service->report_ns;
	memo->has_device = true;
	memo->device = own->device;
	for_each_item(entry, service->report.entries, service->report.entry_count)
		if (entry->pid == pid && state->communicator_count < GPU_COMMUNICATORS_MAX &&
		    arena_append(context->arena, state->communicators, state->communicator_count))
			codec_copy(&communicator_codec, &entry->communicator, context->arena,
				   &state->communicators[state->communicator_count - 1]);
}

int ras_poll(struct ras *ras, const struct evidence_context *context, struct ras_memo *memo,
	     struct error *err, struct gpu_state *state)
{
	memo->port = memo->port ?: find_port(context->target);

	struct ras_service *service = find_service(ras, context->target, memo->port);
	int64_t now_ns = clock_monotonic_ns();

	if (service->pending.is_open)
		collect(service, context->target);
	if (now_ns - service->report_ns < ANSWER_LIFE_NS)
		deliver(service, context, memo, state);
	if (!context->is_last && !service->pending.is_open &&
	    now_ns - service->asked_ns > ASK_INTERVAL_NS) {
		service->asked_ns = now_ns;
		ask(service, context, memo->port);
	}
	context->sample->awaits_answer |= service->pending.is_open && !service->report_ns;
	*err = service->failure;
	return err->code;
}
