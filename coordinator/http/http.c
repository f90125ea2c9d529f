// SPDX-License-Identifier: MIT
#include "coordinator/http/http.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define SETTING_BYTES_MAX 8192
#define STATUS_DIGITS 3 /* which curl writes after the body */
#define ORPHAN_GRACE_S 2

/* curl's descriptors. */
enum {
	FD_SETTINGS,
	FD_REPLY,
	FD_COMPLAINT,
	FD_BODY,
	FD_COUNT
};

struct curl {
	int fds[FD_COUNT];
	int reply_fd; /* our end of FD_REPLY */
	pid_t pid;
};

static bool is_one_word(const char *text)
{
	size_t length = strlen(text);

	return length && length < SETTING_BYTES_MAX && text_is_plain(text, length) &&
	       !strpbrk(text, " \"\\");
}

int http_flag_url(const char *text, struct error *err, void *value)
{
	if (!text_starts_with(text, "http://") && !text_starts_with(text, "https://"))
		return error_say(err, -EINVAL, "expected an address with http:// or https://");
	if (!is_one_word(strchr(text, '/') + 2))
		return error_say(err, -EINVAL, "expected a host, and no spaces or quotes");
	*(const char **)value = text;
	return 0;
}

static void curl_deinit(struct curl *curl)
{
	for_each_item(fd, &curl->fds[0], FD_COUNT)
		closep(fd);
	closep(&curl->reply_fd);
	if (curl->pid) {
		kill(curl->pid, SIGKILL);
		waitpid(curl->pid, NULL, 0);
	}
}

/* Above those that curl gets, so that putting one in its place cannot close another. */
static int out_of_the_way(int fd)
{
	_cleanup_(closep) int low = fd;

	return low < 0 ? low : fcntl(low, F_DUPFD_CLOEXEC, FD_COUNT);
}

static int prepare(struct curl *curl, const struct http_request *request)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return -errno;
	curl->reply_fd = ends[0];
	for (int i = 0; i < FD_COUNT; i++) {
		curl->fds[i] =
			out_of_the_way(i == FD_REPLY ? ends[1] : memfd_create("curl", MFD_CLOEXEC));
		if (curl->fds[i] < 0)
			return -errno;
	}

	int settings = curl->fds[FD_SETTINGS];

	if (dprintf(settings,
		    "url = \"%s\"\nsilent\nshow-error\ngloboff\nproto = \"=http,https\"\n"
		    "max-time = %lld\nwrite-out = \"%%{http_code}\"\n"
		    "user-agent = \"hangdx/" HANGDX_VERSION "\"\nheader = \"Expect:\"\n"
		    "header = \"Content-Type: application/json\"\n"
		    "data-binary = \"@/proc/self/fd/%d\"\n",
		    request->url, (long long)(request->timeout_ns / NS_PER_S) + ORPHAN_GRACE_S,
		    FD_BODY) < 0 ||
	    (request->token &&
	     dprintf(settings, "header = \"Authorization: Bearer %s\"\n", request->token) < 0) ||
	    lseek(settings, 0, SEEK_SET))
		return -errno;
	return file_write_all(curl->fds[FD_BODY], request->json, strlen(request->json));
}

static int start(struct curl *curl)
{
	/* --disable, which has to come first, keeps ~/.curlrc from changing the request. */
	char *const argv[] = { "curl", "--disable", "--config", "-", NULL };
	posix_spawn_file_actions_t actions;
	int failure = posix_spawn_file_actions_init(&actions);

	if (failure)
		return -failure;
	for (int i = 0; i < FD_COUNT && !failure; i++)
		failure = posix_spawn_file_actions_adddup2(&actions, curl->fds[i], i);
	failure = failure ?: posix_spawnp(&curl->pid, argv[0], &actions, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (failure)
		curl->pid = 0;
	close(take_fd(&curl->fds[FD_REPLY]));
	return -failure;
}

static int collect(int fd, int64_t deadline_ns, char *bytes, size_t room, size_t *ret_size)
{
	for (*ret_size = 0; *ret_size < room;) {
		int64_t left_ms = (deadline_ns - clock_monotonic_ns()) / NS_PER_MS;

		if (left_ms <= 0)
			return -ETIMEDOUT;
		if (poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, (int)MIN(left_ms, INT32_MAX)) <= 0)
			continue;

		ssize_t got = read(fd, bytes + *ret_size, room - *ret_size);

		if (got == 0)
			return 0;
		if (got < 0 && errno != EINTR)
			return -errno;
		*ret_size += MAX(got, 0);
	}
	return -EFBIG;
}

static int finish(struct curl *curl, struct error *err)
{
	char complaint[ERROR_TEXT_MAX / 2] = "";
	int status = -1;

	while (waitpid(curl->pid, &status, 0) < 0 && errno == EINTR)
		continue;
	curl->pid = 0;
	if (!status)
		return 0;
	if (pread(curl->fds[FD_COMPLAINT], complaint, sizeof(complaint) - 1, 0) <= 0)
		return error_say(err, -EIO, "curl failed, and did not say why");
	return error_say(err, -EIO, "%.*s", (int)strcspn(complaint, "\n"), complaint);
}

int http_post(const struct http_request *request, struct error *err, struct http_reply *ret)
{
	_cleanup_(curl_deinit) struct curl curl = { { -1, -1, -1, -1 }, -1, 0 };
	int64_t deadline_ns = clock_monotonic_ns() + request->timeout_ns;
	size_t room = HTTP_REPLY_BYTES_MAX + STATUS_DIGITS + 1, size = 0;
	_cleanup_(freep) char *bytes = calloc(1, room + 1);
	uint64_t status;

	if (http_flag_url(request->url, err, &(const char *){ NULL }))
		return -EINVAL;
	if (request->token && !is_one_word(request->token))
		return error_say(err, -EINVAL, "a key cannot hold spaces, quotes or line breaks");

	int failure = !bytes ? -ENOMEM : prepare(&curl, request) ?: start(&curl);

	if (failure == -ENOENT)
		return error_say(err, failure, "the program curl is not installed, or not in PATH");
	if (failure)
		return error_set(err, failure, "cannot start curl");
	failure = collect(curl.reply_fd, deadline_ns, bytes, room, &size);
	if (failure == -ETIMEDOUT)
		return error_say(err, failure, "there was no whole reply within %.3g s",
				 (double)request->timeout_ns / NS_PER_S);
	if (failure == -EFBIG)
		return error_say(err, failure, "the reply is over %d bytes", HTTP_REPLY_BYTES_MAX);
	if (failure)
		return error_set(err, failure, "cannot read the reply");
	if (finish(&curl, err))
		return -EIO;
	if (size < STATUS_DIGITS || text_to_number(bytes + size - STATUS_DIGITS, 999, &status))
		return error_say(err, -EIO, "curl gave no HTTP status");
	bytes[size - STATUS_DIGITS] = '\0';
	*ret = (struct http_reply){ (int)status, take_ptr(bytes), size - STATUS_DIGITS };
	return 0;
}
