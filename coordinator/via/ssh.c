// SPDX-License-Identifier: MIT
/* One ssh to each host. */
#include "base/text.h"
#include "coordinator/via/engine.h"

/* sshd hands the command to the user's shell, so the path must stay one word there. */
static const char *shell_quote(struct arena *arena, const char *text)
{
	const char *quoted = "";

	for (const char *quote; (quote = strchr(text, '\'')); text = quote + 1)
		quoted = arena_printf(arena, "%s%.*s'\\''", quoted, (int)(quote - text), text);
	return arena_printf(arena, "'%s%s'", quoted, text);
}

int ssh_plan(struct plan *plan)
{
	const char *path;
	int result = engine_remote_path(plan, &path);

	if (result)
		return result;
	path = text_starts_with(path, "~/")
		       ? arena_printf(plan->arena, "~/%s", shell_quote(plan->arena, path + 2))
		       : shell_quote(plan->arena, path);

	for (uint32_t i = 0; i < plan->hosts.count && !result; i++) {
		const char **host = &plan->hosts.names[i], *login = *host, *at = strchr(login, '@');
		struct command_line line = { 0 };

		*host = at ? at + 1 : login;
		/* The first value of an option counts, so the user's come before ours. */
		engine_add(plan, &line, "ssh");
		engine_add_user_arguments(plan, &line);
		engine_add(
			plan, &line, "-T", "-x", "-a", "-oBatchMode=yes",
			"-oClearAllForwardings=yes", "-oRemoteCommand=none", "-oLogLevel=ERROR",
			"--", login,
			arena_printf(plan->arena, "exec %s agent --stdio --name %s", path, *host));
		result = engine_launch(plan, &line, host, 1);
	}
	return result;
}
