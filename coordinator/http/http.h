/* SPDX-License-Identifier: MIT */
/*
 * One HTTP request, made by the `curl` program.
 *
 * Linked in, libcurl and its TLS libraries would slow the start of every command and rule out a
 * static build. The program also knows the site's certificates and proxies. It is told the address
 * and the token on a private descriptor, so neither shows in a list of processes.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define HTTP_REPLY_BYTES_MAX (1 << 20) /* with a longer reply, the request has failed */

struct http_request {
	const char *url;	/* as http_flag_url() accepts it */
	const char *token;	/* for "Authorization: Bearer", or NULL */
	const char *json;	/* the body */
	const char *method;	/* NULL for POST */
	const char *media_type; /* NULL for plain JSON */
	const char *ca_file;	/* NULL for the site's certificates; else its proxies are not used
				   either */
	int64_t timeout_ns;
	bool has_api_key; /* the token also goes in an "api-key" header */
};

struct http_reply {
	int status;
	char *body; /* untrusted, with a NUL after @size bytes; the caller frees it */
	size_t size;
};

/**
 * POST @request and wait, on any thread, for no longer than its timeout. No redirection is
 * followed, and @err names at most the host of the address.
 *
 * Return: 0 for any reply, whatever its status; -ETIMEDOUT; -EFBIG; -ENOENT if there is no curl;
 * -EINVAL for an address or token that cannot be; or another negative errno.
 */
int http_post(const struct http_request *request, struct error *err, struct http_reply *ret);

/** For struct flag: an http:// or https:// address, into a const char *. */
int http_flag_url(const char *text, struct error *err, void *value);
