// SPDX-License-Identifier: MIT
#include "coordinator/hub/transport/service.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/disk_thread.h"
#include "base/log.h"
#include "coordinator/hub/transport/allowed_keys.h"
#include "coordinator/hub/transport/connection_table.h"
#include "coordinator/hub/transport/query_server.h"
#include "protocol/socket.h"

#define IO_THREADS_MAX 8
#define CORES_PER_IO_THREAD 2
#define REFRESH_NS (200 * NS_PER_MS)
#define KEYS_WAIT_MS 100
#define DESCRIPTORS_RESERVED 64

struct service {
	struct disk_task reading; /* of the keys; first, so that either gives the other */
	int reading_result;
	struct error reading_error;
	struct disk_thread *disk_thread;

	struct service_config config;
	uint32_t listening; /* how many of its addresses */
	struct hub *hub;
	struct query_server *query_server;
	struct listener *listener;
	struct allowed_keys *allowed;
	int64_t refreshed_ns;
	uint64_t slow_readings;
};

static void read_keys(struct disk_task *task)
{
	struct service *service = (struct service *)task;

	service->reading_result = allowed_keys_read(service->allowed, &service->reading_error);
}

static void on_keys_read(struct disk_task *task)
{
	struct service *service = (struct service *)task;

	allowed_keys_apply(service->allowed);
	if (service->reading_result)
		log_line("%s", service->reading_result > 0 ? "read the allowed keys again"
							   : service->reading_error.message);
}

/* While the disk does not answer, the keys that were read last stay in force. */
static void refresh_keys(struct service *service)
{
	service->refreshed_ns = clock_monotonic_ns();
	if (disk_thread_is_busy(service->disk_thread))
		return;
	service->reading = (struct disk_task){ .run = read_keys, .done = on_keys_read };
	disk_thread_submit(service->disk_thread, &service->reading);
	if (!disk_thread_finish(service->disk_thread, KEYS_WAIT_MS * NS_PER_MS) &&
	    log_count(&service->slow_readings))
		log_line("the allowed keys are slow to read; those read before stay in force");
}

static struct rights rights_of(void *context, const struct credential *credential)
{
	struct service *service = context;

	if (!credential->key) {
		bool is_operator = credential->uid == 0 || credential->uid == geteuid();

		return (struct rights){ .may_serve = is_operator,
					.may_ask = credential->uid != ANY_USER,
					.uid = is_operator ? ANY_USER : credential->uid };
	}
	if (!service->allowed)
		return (struct rights){ 0 };

	/* Only what an agent sends is frequent enough for the look at the file to matter. */
	if (!allowed_keys_rights(service->allowed, credential->key).may_serve ||
	    clock_monotonic_ns() - service->refreshed_ns >= REFRESH_NS)
		refresh_keys(service);
	return allowed_keys_rights(service->allowed, credential->key);
}

static void on_asked(void *context, struct peer *peer, const struct rights *rights,
		     const struct message *message)
{
	query_server_take(((struct service *)context)->query_server, peer, rights, message);
}

static void on_gone(void *context, struct peer *peer)
{
	query_server_forget(((struct service *)context)->query_server, peer);
}

static int start(struct service *service, uv_loop_t *loop, struct error *err)
{
	static const struct listener_events events = { rights_of, on_asked, on_gone };
	const struct service_config *config = &service->config;
	int threads = MIN(MAX(uv_available_parallelism() / CORES_PER_IO_THREAD, 1), IO_THREADS_MAX);
	uint64_t descriptors = loop_raise_descriptor_limit();
	struct keys keys = { 0 };
	bool needs_keys = false;

	for_each_item(address, config->addresses, config->address_count)
		needs_keys |= !socket_is_ipc(*address);
	if (needs_keys && disk_thread_create(loop, &service->disk_thread))
		return error_set(err, -ENOMEM, "cannot start the coordinator");
	if (needs_keys && (allowed_keys_read_own(config->state_folder, err, &keys) ||
			   allowed_keys_create(config->state_folder, err, &service->allowed)))
		return err->code;
	if (hub_create(loop, true, &service->hub) ||
	    query_server_create(service->hub, &service->query_server))
		return error_set(err, -ENOMEM, "cannot start the coordinator");
	if (listener_create(service->hub, threads, &events, service, err, &service->listener))
		return err->code;
	for_each_item(address, config->addresses, config->address_count) {
		int fd = socket_is_ipc(*address) ? listener_open_ipc(*address, err) : 0;

		if (fd < 0 || listener_listen(service->listener, *address, &keys, fd, err))
			return err->code;
		service->listening++;
	}
	for_each_item(address, config->addresses, config->address_count)
		log_line("hangdx " HANGDX_VERSION " is listening on %s", *address);
	descriptors -= descriptors / DESCRIPTOR_PARTS;
	log_line("the limit on open files leaves room for %" PRIu64 " agents",
		 descriptors - MIN(descriptors, DESCRIPTORS_RESERVED));
	return 0;
}

int service_create(uv_loop_t *loop, const struct service_config *config, struct error *err,
		   struct service **ret)
{
	struct service *service = calloc(1, sizeof(*service));

	if (!service)
		return error_set(err, -ENOMEM, "cannot start the coordinator");
	service->config = *config;

	int result = start(service, loop, err);
	if (result)
		service_close(service);
	else
		*ret = service;
	return result;
}

void service_close(struct service *service)
{
	if (!service)
		return;
	for_each_item(address, service->config.addresses, service->listening) {
		if (socket_is_ipc(*address) && *socket_ipc_path(*address) != '@')
			unlink(socket_ipc_path(*address));
	}
	listener_close(service->listener);
	query_server_close(service->query_server);
	hub_close(service->hub);
	if (service->disk_thread)
		disk_thread_finish(service->disk_thread, KEYS_WAIT_MS * NS_PER_MS);
	if (!disk_thread_close(service->disk_thread))
		return;
	allowed_keys_destroy(service->allowed);
	free(service);
}

struct hub *service_hub(const struct service *service)
{
	return service->hub;
}
