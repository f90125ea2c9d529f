// SPDX-License-Identifier: MIT
#include "coordinator/hub/transport/service.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "coordinator/hub/transport/allowed_keys.h"
#include "coordinator/hub/transport/connection_table.h"
#include "coordinator/hub/transport/query_server.h"
#include "protocol/socket.h"

#define IO_THREADS_MAX 8
#define CORES_PER_IO_THREAD 2
#define REFRESH_NS (200 * NS_PER_MS)
#define DESCRIPTORS_RESERVED 64

struct service {
	struct service_config config;
	uint32_t listening; /* how many of its addresses */
	struct hub *hub;
	struct query_server *query_server;
	struct listener *listener;
	struct allowed_keys *allowed;
	int64_t refreshed_ns;
};

static void refresh_keys(struct service *service)
{
	struct error err = { 0 };
	int result = allowed_keys_refresh(service->allowed, &err);

	service->refreshed_ns = clock_monotonic_ns();
	if (result)
		log_line("%s", result > 0 ? "read the allowed keys again" : err.message);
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

	if (config->state_folder &&
	    (allowed_keys_read_own(config->state_folder, err, &keys) ||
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
	allowed_keys_destroy(service->allowed);
	free(service);
}

struct hub *service_hub(const struct service *service)
{
	return service->hub;
}
