// SPDX-License-Identifier: MIT
#include "coordinator/cli/services.h"

#include "base/flags.h"
#include "base/text.h"
#include "coordinator/cli/watch_options.h"
#include "coordinator/hub/allowed.h"
#include "coordinator/hub/service.h"
#include "coordinator/watch/warden.h"
#include "protocol/socket.h"

#define NOTE_MAX 80

/* clang-format off */
#define OPTION_STATE_DIR(folder) \
	{ "state-dir", 0, "DIR", "The coordinator's folder, with its key, the list of allowed " \
	  "keys and the history", flag_text, &(folder), "HANGDX_STATE_DIR" }
/* clang-format on */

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
	struct warden *warden = NULL;
	struct error err = { 0 };
	uv_loop_t loop;
	const struct flag flags[] = {
		{ "listen", 0, "ADDRESS",
		  "tcp://IP:PORT, which needs keys, or ipc://PATH, which goes by the peer's user; "
		  "may be repeated",
		  flag_listen, &config, "HANGDX_LISTEN" },
		OPTION_STATE_DIR(config.state_folder),
		OPTIONS_WATCH(watch),
	};

	flags_parse(&(struct usage){ .summary =
					     "Take the cluster's agents' calls and answer "
					     "commands, in the foreground. It needs no privileges.",
				     .examples = "  hangdx coordinator --listen 'tcp://*:7400' "
						 "--state-dir /var/lib/hangdx",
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
	if (loop_init(&loop, &err))
		return error_print(&err);

	watch_options_settle(&watch);

	int result = service_create(&loop, &config, &err, &service)
			     ?: warden_create(service_hub(service), config.state_folder,
					      &watch.settings, NULL, &err, &warden);
	if (!result)
		loop_run_until_signal(&loop);
	warden_close(warden);
	service_close(service);
	loop_deinit(&loop);
	return result ? error_print(&err) : EXIT_CODE_OK;
}

static int make_key(const char *folder, const char *role, const char *user, const char *path,
		    struct error *err)
{
	char note[TEXT_ESCAPED_SIZE(NOTE_MAX)], holder[2 * NOTE_MAX];
	const char *name = text_basename(path);
	struct keys own, keys;

	text_escape(name, strnlen(name, NOTE_MAX), note);
	snprintf(holder, sizeof(holder), "%s %s", user ? "user" : "an", user ?: role);
	if (allowed_own_keys(folder, err, &own) || keys_generate(&own.public, err, &keys) ||
	    keys_save(&keys, holder, path, err))
		return err->code;
	if (allowed_add(folder, role, &keys.public, user, note, err)) {
		unlink(path);
		return err->code;
	}
	printf("Wrote the key of %s to %s, and added it to %s/" ALLOWED_LIST_NAME ".\n", holder,
	       path, folder);
	return 0;
}

static int flag_user_name(const char *text, struct error *err, void *value)
{
	if (strpbrk(text, " \t#"))
		return error_say(err, -EINVAL,
				 "for a name with a space or a '#', give the user's ID");
	return flag_user(text, err, &(uint32_t){ 0 }) ?: flag_text(text, err, value);
}

int keygen_command(int argc, char **argv)
{
	const char *folder = NULL, *path = NULL, *user = NULL;
	bool is_agent = false, is_operator = false;
	struct error err = { 0 };
	const struct flag flags[] = {
		OPTION_STATE_DIR(folder),
		{ "agent", 0, NULL, "For agents, which can all share it; it cannot ask anything",
		  flag_switch, &is_agent, NULL },
		{ "operator", 0, NULL, "For someone who may see every job", flag_switch,
		  &is_operator, NULL },
		{ "user", 0, "USER", "For someone who may see only the jobs of USER",
		  flag_user_name, &user, NULL },
		{ "output", 'o', "FILE", "The new file for the key", flag_text, &path, NULL },
	};

	flags_parse(
		&(struct usage){
			.summary = "Make a key and allow it in. Run this on the coordinator's "
				   "host, as its user; the coordinator needs no restart.",
			.examples = "  hangdx keygen --state-dir /var/lib/hangdx --agent -o "
				    "agent.key\n"
				    "  hangdx keygen --state-dir /var/lib/hangdx --user ada -o "
				    "ada.key",
			.flags = flags,
			.flag_count = ARRAY_SIZE(flags) },
		argc, argv);
	if (is_agent + is_operator + !!user != 1)
		return flags_refuse(argv[0], "give one of --agent, --operator and --user USER");
	if (!folder || !path)
		return flags_refuse(argv[0], "give --state-dir DIR and --output FILE");
	if (make_key(folder, is_agent ? "agent" : user ? "user" : "operator", user, path, &err))
		return error_print(&err);
	return EXIT_CODE_OK;
}
