// SPDX-License-Identifier: MIT
#include "node/discover/cri.h"

#include <sys/mman.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "node/process/container.h"

#define CRI_WAIT_MS 1000 /* after that, the pod has no owner for a minute */
#define REPLY_BYTES_MAX (4 << 20)
#define GRPC_HEAD_BYTES 5
#define UID_BYTES_MAX 64 /* so that each length in the request is one byte */
#define UID_LABEL "io.kubernetes.pod.uid"

/* From k8s.io/cri-api, runtime/v1/api.proto. */
enum {
	REQUEST_FILTER = 1,
	FILTER_LABELS = 3,
	RESPONSE_SANDBOX = 1,
	SANDBOX_LABELS = 5,
	ENTRY_KEY = 1,
	ENTRY_VALUE = 2,
	WIRE_NUMBER = 0,
	WIRE_BYTES = 2,
};
#define TAG(field) ((field) << 3 | WIRE_BYTES)

static const char *const sockets[] = {
	HOST_ROOT "/run/k3s/containerd/containerd.sock",
	HOST_ROOT "/run/k0s/containerd.sock",
	HOST_ROOT "/run/crio/crio.sock",
	HOST_ROOT "/run/cri-dockerd.sock",
	HOST_ROOT "/run/containerd/containerd.sock",
	HOST_ROOT "/var/snap/microk8s/common/run/containerd.sock",
};

struct proto_bytes {
	const uint8_t *at;
	size_t size;
};

static bool take_number(struct proto_bytes *from, uint64_t *ret)
{
	*ret = 0;
	for (int shift = 0; from->size && shift < 64; shift += 7) {
		from->size--;
		*ret |= (uint64_t)(*from->at & 0x7f) << shift;
		if (!(*from->at++ & 0x80))
			return true;
	}
	return false;
}

/* Move past the next @field of @message, and give its content. */
static bool take_field(struct proto_bytes *message, uint64_t field, struct proto_bytes *ret)
{
	uint64_t tag, size;

	while (take_number(message, &tag) && take_number(message, &size)) {
		if ((tag & 7) == WIRE_NUMBER)
			continue;
		if ((tag & 7) != WIRE_BYTES || size > message->size)
			break;
		*ret = (struct proto_bytes){ message->at, size };
		*message = (struct proto_bytes){ message->at + size, message->size - size };
		if (tag == TAG(field))
			return true;
	}
	return false;
}

static const char *text_field(struct proto_bytes message, uint64_t field, struct arena *arena)
{
	struct proto_bytes text;

	return take_field(&message, field, &text)
		       ? arena_text(arena, (const char *)text.at, text.size)
		       : "";
}

int cri_parse_labels(const void *reply, size_t size, struct arena *arena, struct pod_labels *ret)
{
	struct proto_bytes response = { reply, size }, sandbox, entry;

	*ret = (struct pod_labels){ 0 };
	if (!take_field(&response, RESPONSE_SANDBOX, &sandbox))
		return -ENOENT;
	while (ret->count < POD_LABELS_MAX && take_field(&sandbox, SANDBOX_LABELS, &entry))
		arena_push(arena, ret->items, ret->count,
			   (struct pod_label){ text_field(entry, ENTRY_KEY, arena),
					       text_field(entry, ENTRY_VALUE, arena) });
	return 0;
}

/* Return: a file in memory with the request, or a negative number. */
static int write_request(const char *pod_uid)
{
	_cleanup_(closep) int fd = memfd_create("request", MFD_CLOEXEC);
	int key = strlen(UID_LABEL), value = (int)strlen(pod_uid), entry = 2 + key + 2 + value;

	if (fd < 0 || value > UID_BYTES_MAX ||
	    dprintf(fd, "%c%c%c%c%c%c%c%c%c%c%c%s%c%c%s", 0, 0, 0, 0, entry + 4,
		    TAG(REQUEST_FILTER), entry + 2, TAG(FILTER_LABELS), entry, TAG(ENTRY_KEY), key,
		    UID_LABEL, TAG(ENTRY_VALUE), value, pod_uid) < 0 ||
	    lseek(fd, 0, SEEK_SET))
		return -EIO;
	return take_fd(&fd);
}

static int ask(const char *socket, const char *pod_uid, struct arena *arena, struct pod_labels *ret)
{
	_cleanup_(child_output_deinit) struct child_output curl = { 0 };
	_cleanup_(closep) int request = write_request(pod_uid);
	const struct child_options options = {
		.argv = (char *[]){ "curl", "--disable", "--silent", "--noproxy", "*",
				    "--http2-prior-knowledge", "--unix-socket", (char *)socket,
				    "--header", "Content-Type: application/grpc", "--header",
				    "TE: trailers", "--data-binary", "@-",
				    "http://localhost/runtime.v1.RuntimeService/ListPodSandbox",
				    NULL },
		.fds = { [STDIN_FILENO] = request },
		.closes_other_fds = true,
		.timeout_ns = CRI_WAIT_MS * NS_PER_MS,
	};

	if (request < 0 || child_run(options, REPLY_BYTES_MAX, &curl) ||
	    curl.size < GRPC_HEAD_BYTES)
		return -ENOENT;
	return cri_parse_labels(curl.text + GRPC_HEAD_BYTES, curl.size - GRPC_HEAD_BYTES, arena,
				ret);
}

int cri_read_labels(const char *pod_uid, struct arena *arena, struct pod_labels *ret)
{
	for_each_item(socket, sockets, ARRAY_SIZE(sockets))
		if (!access(*socket, W_OK) && !ask(*socket, pod_uid, arena, ret))
			return 0;
	return -ENOENT;
}

const char *cri_label(const void *labels, const char *key)
{
	const struct pod_labels *list = labels;

	for_each_item(label, list->items, list->count)
		if (text_equal(label->key, key))
			return label->value;
	return NULL;
}
