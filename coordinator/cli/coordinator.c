// SPDX-License-Identifier: MIT
#include "coordinator/cli/coordinator.h"

#include "base/relay.h"
#include "coordinator/cli/options.h"
#include "coordinator/cli/watch_options.h"
#include "coordinator/hub/transport/service.h"
#include "coordinator/watch/cluster_watch.h"
#include "protocol/socket.h"

static int flag_listen(const char *text, struct error *err, void *value)
{
	struct service_config *config = value;

	if (config->address_count == SERVICE_ADDRESSES_MAX)
		return error_say(err, -EINVAL, "expected at most %d", SERVICE_ADDRESSES_MAX);
	return socket_flag_address(text, err, &config->addresses[config->address_count++]);
}

int coordinator_command(int argc, char **argv)
{
	struct service_config config = { 0 };
	struct watch_options watch = WATCH_OPTIONS_INIT;
	struct service *service = NULL;
	struct cluster_watch *cluster_watch = NULL;
	struct error err = { 0 };
	uv_loop_t loop;
	const struct flag flags[] = {
		FLAG_HEADING("Common flags"),
		{ "listen", 0, "ADDRESS",
		  "tcp://IP:PORT, which needs keys, or ipc://PATH, which knows each peer's user; "
		  "may be repeated",
		  flag_listen, &config, "HANGDX_LISTEN" },
		OPTION_STATE_DIR(config.state_folder),
		OPTIONS_WATCH(watch),
	};

	flags_parse(
		&(struct usage){
			.summary = "Run the service that a cluster's agents connect to, and that "
				   "answers "
				   "commands, in the foreground. It needs no privileges. "
				   "Its web page, JSON API and metrics are served by `hangdx web`.",
			.examples = "  hangdx coordinator --listen 'tcp://*:7400' "
				    "--state-dir /var/lib/hangdx\n"
				    "  hangdx web --coordinator tcp://localhost:7400 --key "
				    "operator.key",
			.flags = flags,
			.flag_count = ARRAY_SIZE(flags) },
		argc, argv);
	if (!config.address_count)
		return flags_refuse(argv[0], "give --listen ADDRESS");
	for_each_item(address, config.addresses, config.address_count) {
		if (!socket_is_ipc(*address) && !config.state_folder)
			return flags_refuse(argv[0],
					    "tcp:// always needs keys: give --state-dir DIR");
	}
	if (watch_options_settle(argv[0], &watch))
		return EXIT_CODE_USAGE;
	loop_ignore_warning_signals();
	if (relay_start(&err) || loop_init(&loop, &err))
		return error_print(&err);

	int result = service_create(&loop, &config, &err, &service)
			     ?: cluster_watch_create(service_hub(service), config.state_folder,
						     &watch.settings, NULL, &err, &cluster_watch);
	if (!result)
		loop_run_until_signal(&loop);
	cluster_watch_close(cluster_watch);
	service_close(service);
	loop_deinit(&loop);
	return result ? error_print(&err) : EXIT_CODE_OK;
}
