// SPDX-License-Identifier: MIT
#include "coordinator/web/access.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/text_file.h"
#include "protocol/keys.h"

/* Requests without the token are counted apart, and not at all for static files and /healthz. */
#define REQUESTS_PER_S_MAX 20
#define BURST_MAX 100
#define NAME_BYTES_MAX 255
#define TOKEN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~+/="
#define BLANKS " \t\r\n"

static int make_token(struct access *access, struct error *err)
{
	struct key key;

	if (getrandom(&key, sizeof(key), 0) != sizeof(key))
		return error_set(err, -errno, "cannot make a token");
	key_to_text(&key, access->token);
	return 0;
}

/* Return: 0, also if the file exists. */
static int create_token_file(struct access *access, const char *path, struct error *err)
{
	_cleanup_(closep) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0 && errno == EEXIST)
		return 0;
	if (fd >= 0 && dprintf(fd, "%s\n", access->token) > 0)
		return 0;

	int failure = error_set(err, -errno, "cannot write %s", path);

	if (fd >= 0)
		unlink(path);
	return failure;
}

/* Whoever made the file knows the token, so in a shared folder it must not be another user's. */
static int check_secrecy(int fd, const char *path, struct error *err)
{
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return error_set(err, -errno, "cannot read %s", path);
	if (status.st_uid && status.st_uid != geteuid()) {
		error_say(err, -EPERM, "the token in %s belongs to another user (%u)", path,
			  status.st_uid);
		error_remedy(err, "name a file of your own or of root's; its group may read it");
		return -EPERM;
	}
	if (status.st_mode & S_IRWXO) {
		error_say(err, -EPERM, "every user can read or change the token in %s", path);
		error_remedy(err, "chmod o= %s", path);
		return -EPERM;
	}
	return 0;
}

static int read_token_file(struct access *access, const char *path, struct error *err)
{
	_cleanup_(closep) int fd = open(path, O_PATH | O_CLOEXEC);
	_cleanup_(freep) char *text = NULL;
	char checked[32]; /* the same file, whatever @path leads to by now */
	int failure = check_secrecy(fd, path, err);

	if (failure)
		return failure;
	snprintf(checked, sizeof(checked), "/proc/self/fd/%d", fd);
	failure = text_file_read(checked, (size_t)4 * TOKEN_BYTES_MAX, NULL, &text);
	if (failure == -EILSEQ || (!failure && !text_is_ascii(text)))
		return error_say(err, -EILSEQ, "%s " TEXT_FILE_NOT_ASCII, path);
	if (failure)
		return error_set(err, failure, "cannot read the token in %s", path);

	const char *token = text + strspn(text, BLANKS);
	size_t length = strspn(token, TOKEN_CHARACTERS);

	if (length >= TOKEN_BYTES_MIN && length <= TOKEN_BYTES_MAX &&
	    !token[length + strspn(token + length, BLANKS)]) {
		snprintf(access->token, sizeof(access->token), "%.*s", (int)length, token);
		return 0;
	}
	error_say(err, -EBADMSG,
		  "%s must hold one token: %d to %d letters, digits or -._~+/=", path,
		  TOKEN_BYTES_MIN, TOKEN_BYTES_MAX);
	error_remedy(err, "name a file that does not exist, and hangdx makes it");
	return -EBADMSG;
}

int access_load_token(struct access *access, const char *path, struct error *err)
{
	int failure = make_token(access, err);

	if (failure || !path)
		return failure;
	return create_token_file(access, path, err) ?: read_token_file(access, path, err);
}

bool access_knows_token(const struct access *access, const char *authorization)
{
	static const char scheme[] = "Bearer ";
	size_t length = strlen(access->token);
	volatile unsigned char difference = 0; /* takes as long wherever they differ */

	if (!authorization || strncasecmp(authorization, scheme, strlen(scheme)) != 0 ||
	    strlen(authorization) != strlen(scheme) + length)
		return false;
	for (size_t i = 0; i < length; i++)
		difference |= authorization[strlen(scheme) + i] ^ access->token[i];
	return !difference;
}

/* "name", "name:80" or "[::1]:80". The port is passed over, since tunnels and proxies change it. */
static bool name_of(const char *authority, char ret[NAME_BYTES_MAX + 1])
{
	bool is_bracketed = *authority == '[';
	const char *name = authority + is_bracketed;
	size_t length = strcspn(name, is_bracketed ? "]" : ":");

	if (length > NAME_BYTES_MAX || (is_bracketed && !name[length]))
		return false;

	const char *port = name + length + is_bracketed;

	snprintf(ret, NAME_BYTES_MAX + 1, "%.*s", (int)length, name);
	return !*port || (*port == ':' && !text_to_number(port + 1, UINT16_MAX, &(uint64_t){ 0 }));
}

static bool is_listed(const struct access *access, const char *name)
{
	for_each_item(listed, &access->names[0], access->name_count)
		if (strcasecmp(*listed, name) == 0)
			return true;
	return false;
}

bool access_knows_host(const struct access *access, const char *host)
{
	char name[NAME_BYTES_MAX + 1], own[NAME_BYTES_MAX + 1] = "";
	struct in6_addr address;

	if (!host || !name_of(host, name) || !*name)
		return false;
	gethostname(own, sizeof(own) - 1);
	return inet_pton(AF_INET, name, &address) == 1 ||
	       inet_pton(AF_INET6, name, &address) == 1 || strcasecmp(name, "localhost") == 0 ||
	       strcasecmp(name, own) == 0 || is_listed(access, name);
}

bool access_knows_origin(const struct access *access, const char *origin, const char *host)
{
	char name[NAME_BYTES_MAX + 1];

	if (!origin)
		return true;
	if (!text_starts_with(origin, "http://") && !text_starts_with(origin, "https://"))
		return false;

	const char *authority = strchr(origin, '/') + 2;

	/* A proxy may put its own name for us in Host. */
	return (host && strcasecmp(authority, host) == 0) ||
	       (name_of(authority, name) && is_listed(access, name));
}

bool access_admits(struct access *access, bool has_token, int64_t now_ns)
{
	const int64_t interval_ns = NS_PER_S / REQUESTS_PER_S_MAX;
	int64_t due_ns = MAX(access->due_ns[has_token], now_ns);

	if (due_ns - now_ns >= BURST_MAX * interval_ns)
		return false;
	access->due_ns[has_token] = due_ns + interval_ns;
	return true;
}
