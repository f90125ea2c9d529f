// SPDX-License-Identifier: MIT
#include "coordinator/web/web_command.h"

#include <netdb.h>
#include <sys/socket.h>

#include "base/log.h"
#include "base/text.h"
#include "coordinator/cli/options.h"
#include "coordinator/web/server.h"

#define ADDRESS_DEFAULT "127.0.0.1:7480"
#define LOOPBACK "127.0.0.1"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._"
#define BACKLOG 4096

struct address {
	struct sockaddr_storage socket;
	socklen_t size;
};

DEFINE_CLEANUP(struct addrinfo, freeaddrinfo)

static int parse_address(const char *text, struct error *err, void *value)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM,
					.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV };
	_cleanup_(freeaddrinfop) struct addrinfo *found = NULL;
	const char *colon = strrchr(text, ':'), *port = colon ? colon + 1 : text;
	bool is_bracketed = colon && *text == '[' && colon[-1] == ']';
	struct address *address = value;
	char host[NI_MAXHOST] = LOOPBACK;

	if (colon && !text_starts_with(text, "localhost:"))
		snprintf(host, sizeof(host), "%.*s", (int)(colon - text) - 2 * is_bracketed,
			 text + is_bracketed);
	if (text_to_number(port, UINT16_MAX, &(uint64_t){ 0 }) ||
	    (strchr(host, ':') && !is_bracketed) ||
	    getaddrinfo(text_equal(host, "*") ? "0.0.0.0" : host, port, &hints, &found))
		return error_say(err, -EINVAL, "expected PORT, IP:PORT, [IPV6]:PORT or *:PORT");
	memcpy(&address->socket, found->ai_addr, found->ai_addrlen);
	address->size = found->ai_addrlen;
	return 0;
}

static int parse_name(const char *text, struct error *err, void *value)
{
	struct access *access = value;

	if (!*text || text[strspn(text, NAME_CHARACTERS)])
		return error_say(err, -EINVAL, "expected one host's name, with no scheme or port");
	if (access->name_count == ACCESS_NAMES_MAX)
		return error_say(err, -EINVAL, "expected at most %d", ACCESS_NAMES_MAX);
	access->names[access->name_count++] = text;
	return 0;
}

/* As in a URL. */
static const char *address_text(struct arena *arena, const struct address *address)
{
	char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";

	getnameinfo((const struct sockaddr *)&address->socket, address->size, host, sizeof(host),
		    port, sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
	return arena_printf(arena, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
}

/* Return: the socket, with the port that it got in @address; or a negative errno. */
static int listen_on(struct arena *arena, struct address *address, struct error *err)
{
	struct sockaddr *name = (struct sockaddr *)&address->socket;
	const char *text = address_text(arena, address);
	_cleanup_(closep) int fd =
		socket(name->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd >= 0 && !setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) &&
	    !bind(fd, name, address->size) && !listen(fd, BACKLOG) &&
	    !getsockname(fd, name, &address->size))
		return take_fd(&fd);

	int failure = error_set(err, -errno, "cannot listen on %s", text);

	error_remedy(err, "choose another with --listen; port 0 is any free one");
	return failure;
}

static int serve(struct address *address, const char *token_path, struct access *access,
		 struct api *api, struct error *err)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(1 << 20);
	int fd = access_load_token(access, token_path, err) ?: listen_on(&arena, address, err);

	if (fd < 0)
		return fd;

	const char *text = address_text(&arena, address);

	if (!text_starts_with(text, "127.") && !text_starts_with(text, "[::1]"))
		log_line("the page is plain HTTP, so its token and stacks cross the network in the "
			 "clear: put a TLS proxy before it, or reach it through ssh -L");
	/* A token that lasts stays out of logs. Browsers keep what follows a '#' to themselves. */
	if (token_path)
		printf("The page is at http://%s/ and its token is in %s\n", text, token_path);
	else
		printf("The page is at http://%s/#token=%s\n", text, access->token);
	if (!api->source.route.coordinator && !api->source.route.via.via)
		puts("It shows this host alone. For a cluster, give --coordinator ADDRESS.");
	fflush(stdout);
	setenv("TERM", "dumb", true); /* no progress lines from the queries */

	int failure = server_run(fd, access, api, err);

	snapshots_deinit(&api->snapshots);
	return failure;
}

int web_command(int argc, char **argv)
{
	struct options options = OPTIONS_INIT;
	struct address address = { 0 };
	struct access access = { 0 };
	struct api api = { 0 };
	struct error err = { 0 };
	const char *token_path = NULL;
	const struct flag flags[] = {
		FLAG_HEADING("Common flags"),
		{ "listen", 0, "[IP:]PORT", "Where to serve (default: " ADDRESS_DEFAULT ")",
		  parse_address, &address, "HANGDX_WEB_LISTEN" },
		{ "token-file", 0, "FILE",
		  "The token that every request needs; the file is made if it is missing "
		  "(default: a new token, which is printed)",
		  flag_text, &token_path, "HANGDX_TOKEN_FILE" },
		{ "allow-host", 0, "NAME",
		  "Another name under which browsers reach the page; may be repeated", parse_name,
		  &access, "HANGDX_ALLOW_HOST" },
		OPTIONS_ROUTE(api.source.route),
		OPTION_TIMEOUT(options),
		FLAG_HEADING("Snapshots and history"),
		OPTION_HISTORY_FOLDER(api.source),
		OPTION_PATIENCE(api.patience_ns),
		OPTION_BACKEND(options),
		OPTION_NO_JOB_TEXT(options.omits_job_text, "its snapshots and reports"),
	};

	parse_address(ADDRESS_DEFAULT, &err, &address);
	flags_parse(
		&(struct usage){ .summary = "Serve a web page, a JSON API and metrics, in the "
					    "foreground. They show the jobs that your own commands "
					    "would, to whoever has the token.",
				 .examples = "  hangdx web\n"
					     "  hangdx web --coordinator tcp://head:7400 "
					     "--token-file web.token",
				 .flags = flags,
				 .flag_count = ARRAY_SIZE(flags) },
		argc, argv);
	if (route_check(argv[0], &api.source.route))
		return EXIT_CODE_USAGE;
	api.timeout_ns = options.timeout_ns;
	api.backend = options.backend;
	api.omits_job_text = options.omits_job_text;
	return serve(&address, token_path, &access, &api, &err) ? error_print(&err) : EXIT_CODE_OK;
}
