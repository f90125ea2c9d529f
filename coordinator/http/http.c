// SPDX-License-Identifier: MIT
#include "coordinator/http/http.h"

#include <sys/mman.h>
#include <sys/param.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define SETTING_BYTES_MAX 8192
#define STATUS_DIGITS 3 /* which curl writes after the body */
#define SYSTEM_FOLDER "/usr/bin"
#define ORPHAN_GRACE_S 2
#define BODY_FD 3 /* in curl */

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

static int write_settings(int fd, const struct http_request *request)
{
	if (dprintf(fd,
		    "url = \"%s\"\nsilent\nshow-error\ngloboff\nproto = \"=http,https\"\n"
		    "max-time = %lld\nwrite-out = \"%%{http_code}\"\n"
		    "user-agent = \"hangdx/" HANGDX_VERSION "\"\nheader = \"Expect:\"\n"
		    "header = \"Content-Type: %s\"\nrequest = \"%s\"\n"
		    "data-binary = \"@/proc/self/fd/%d\"\n",
		    request->url, (long long)(request->timeout_ns / NS_PER_S) + ORPHAN_GRACE_S,
		    request->media_type ?: "application/json", request->method ?: "POST",
		    BODY_FD) < 0 ||
	    (request->ca_file &&
	     dprintf(fd, "cacert = \"%s\"\nnoproxy = \"*\"\n", request->ca_file) < 0) ||
	    (request->token &&
	     dprintf(fd, "header = \"Authorization: Bearer %s\"\n", request->token) < 0) ||
	    (request->token && request->has_api_key &&
	     dprintf(fd, "header = \"api-key: %s\"\n", request->token) < 0) ||
	    lseek(fd, 0, SEEK_SET))
		return error_code(-errno);
	return 0;
}

/* The job's environment comes first in PATH, and may be on the mount that has hung the job. */
static char *curl_path(void)
{
	return strstr(getenv("PATH") ?: "", SYSTEM_FOLDER) && !access(SYSTEM_FOLDER "/curl", X_OK)
		       ? SYSTEM_FOLDER "/curl"
		       : "curl";
}

static int run_curl(const struct http_request *request, struct child_output *ret)
{
	_cleanup_(closep) int settings_fd = memfd_create("settings", MFD_CLOEXEC);
	_cleanup_(closep) int body_fd = memfd_create("body", MFD_CLOEXEC);
	const struct child_options options = {
		/* --disable, which has to come first, keeps ~/.curlrc from changing the request. */
		.argv = (char *[]){ curl_path(), "--disable", "--config", "-", NULL },
		.fds = { [STDIN_FILENO] = settings_fd, [BODY_FD] = body_fd },
		.has_fourth_fd = true,
		.timeout_ns = request->timeout_ns,
	};

	if (settings_fd < 0 || body_fd < 0)
		return error_code(-errno);
	return write_settings(settings_fd, request) ?:
	       file_write_all(body_fd, request->json, strlen(request->json)) ?:
	       child_run(options, HTTP_REPLY_BYTES_MAX + STATUS_DIGITS, ret);
}

int http_post(const struct http_request *request, struct error *err, struct http_reply *ret)
{
	_cleanup_(child_output_deinit) struct child_output curl = { 0 };
	uint64_t status;

	if (http_flag_url(request->url, err, &(const char *){ NULL }))
		return -EINVAL;
	if (request->token && !is_one_word(request->token))
		return error_say(err, -EINVAL, "a key cannot hold spaces, quotes or line breaks");

	int failure = run_curl(request, &curl);

	if (failure == -ENOENT)
		return error_say(err, failure, "the program curl is not installed, or not in PATH");
	if (failure == -ETIMEDOUT)
		return error_say(err, failure, "there was no whole reply within %.3g s",
				 (double)request->timeout_ns / NS_PER_S);
	if (failure == -EFBIG)
		return error_say(err, failure, "the reply is over %d bytes", HTTP_REPLY_BYTES_MAX);
	if (failure)
		return error_set(err, failure, "cannot start curl");
	if (curl.status && !*curl.errors)
		return error_say(err, -EIO, "curl failed, and did not say why");
	if (curl.status)
		return error_say(err, -EIO, "%.*s",
				 (int)MIN(strcspn(curl.errors, "\n"), ERROR_TEXT_MAX / 2),
				 curl.errors);

	size_t size = curl.size - STATUS_DIGITS;

	if (curl.size < STATUS_DIGITS || text_to_number(curl.text + size, 999, &status))
		return error_say(err, -EIO, "curl gave no HTTP status");
	curl.text[size] = '\0';
	*ret = (struct http_reply){ (int)status, take_ptr(curl.text), size };
	return 0;
}
