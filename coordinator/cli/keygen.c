// SPDX-License-Identifier: MIT
#include "coordinator/cli/keygen.h"

#include "base/text.h"
#include "coordinator/cli/options.h"
#include "coordinator/hub/transport/allowed_keys.h"

#define NOTE_MAX 80

static int make_key(const char *folder, const char *role, const char *user, const char *path,
		    struct error *err)
{
	char note[TEXT_ESCAPED_SIZE(NOTE_MAX)], holder[2 * NOTE_MAX];
	const char *name = text_basename(path);
	struct keys own, keys;

	text_escape(name, strnlen(name, NOTE_MAX), note);
	snprintf(holder, sizeof(holder), "%s %s", user ? role : "an", user ?: role);
	if (allowed_keys_read_own(folder, err, &own) || keys_generate(&own.public, err, &keys) ||
	    keys_save(&keys, holder, path, err))
		return err->code;
	if (allowed_keys_add(folder, role, &keys.public, user, note, err)) {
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

static int flag_namespaces(const char *text, struct error *err, void *value)
{
	if (!namespaces_are_valid(text))
		return error_say(err, -EINVAL, "expected a namespace, or several with commas");
	return flag_text(text, err, value);
}

int keygen_command(int argc, char **argv)
{
	const char *folder = NULL, *path = NULL, *user = NULL, *namespaces = NULL;
	bool is_agent = false, is_operator = false;
	struct error err = { 0 };
	const struct flag flags[] = {
		OPTION_STATE_DIR(folder),
		{ "agent", 0, NULL,
		  "For agents, which can all share it. It cannot be used to see jobs", flag_switch,
		  &is_agent, NULL },
		{ "operator", 0, NULL, "For someone who may see every job", flag_switch,
		  &is_operator, NULL },
		{ "user", 0, "USER", "For someone who may see only the jobs of USER",
		  flag_user_name, &user, NULL },
		{ "namespace", 0, "NAME,...",
		  "For someone who may see only the pods in these Kubernetes namespaces",
		  flag_namespaces, &namespaces, NULL },
		{ "output", 'o', "FILE", "The new file for the key", flag_text, &path, NULL },
	};

	flags_parse(
		&(struct usage){
			.summary = "Make a key that the coordinator accepts. Run this on the "
				   "coordinator's "
				   "host, as its user; the coordinator needs no restart.",
			.examples = "  hangdx keygen --state-dir /var/lib/hangdx --agent -o "
				    "agent.key\n"
				    "  hangdx keygen --state-dir /var/lib/hangdx --user ada -o "
				    "ada.key",
			.flags = flags,
			.flag_count = ARRAY_SIZE(flags) },
		argc, argv);
	if (is_agent + is_operator + !!user + !!namespaces != 1)
		return flags_refuse(
			argv[0],
			"give one of --agent, --operator, --user USER and --namespace NAME");
	if (!folder || !path)
		return flags_refuse(argv[0], "give --state-dir DIR and --output FILE");
	if (make_key(folder,
		     is_agent	  ? "agent"
		     : user	  ? "user"
		     : namespaces ? "namespace"
				  : "operator",
		     user ?: namespaces, path, &err))
		return error_print(&err);
	return EXIT_CODE_OK;
}
