// SPDX-License-Identifier: MIT
#include "node/process/channel.h"

#include <sys/socket.h>

union descriptor_room {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

/* A message is its size, which carries any descriptor, and then its bytes. */
int channel_send(int socket, const struct codec_type *type, const void *value, int fd)
{
	_cleanup_(msgpack_sbuffer_destroy) msgpack_sbuffer out = { 0 };
	union descriptor_room room = { .header = { .cmsg_len = CMSG_LEN(sizeof(fd)),
						   .cmsg_level = SOL_SOCKET,
						   .cmsg_type = SCM_RIGHTS } };
	uint32_t size = 0;

	if (msgpack_sbuffer_write(&out, (const char *)&size, sizeof(size)) ||
	    codec_encode(type, value, &out))
		return -ENOMEM;
	size = out.size - sizeof(size);
	memcpy(out.data, &size, sizeof(size));
	memcpy(CMSG_DATA(&room.header), &fd, sizeof(fd));
	for (size_t done = 0; done < out.size; fd = -1) {
		struct msghdr message = {
			.msg_iov = &(struct iovec){ out.data + done, out.size - done },
			.msg_iovlen = 1,
			.msg_control = fd < 0 ? NULL : &room,
			.msg_controllen = fd < 0 ? 0 : sizeof(room),
		};
		ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));

		if (sent < 0)
			return -EPIPE;
		done += sent;
	}
	return 0;
}

int channel_receive(int socket, const struct codec_type *type, struct arena *arena, void *ret,
		    int *ret_fd)
{
	union descriptor_room room = { 0 };
	uint32_t size;
	struct msghdr message = {
		.msg_iov = &(struct iovec){ &size, sizeof(size) },
		.msg_iovlen = 1,
		.msg_control = ret_fd ? &room : NULL,
		.msg_controllen = ret_fd ? sizeof(room) : 0,
	};

	if (TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_WAITALL)) != sizeof(size) ||
	    size > CHANNEL_MESSAGE_MAX)
		return -EPIPE;
	if (ret_fd && room.header.cmsg_type == SCM_RIGHTS)
		memcpy(ret_fd, CMSG_DATA(&room.header), sizeof(*ret_fd));

	_cleanup_(freep) char *bytes = malloc(size ?: 1);

	for (size_t done = 0; bytes && done < size;) {
		ssize_t got = TEMP_FAILURE_RETRY(recv(socket, bytes + done, size - done, 0));

		if (got <= 0)
			return -EPIPE;
		done += got;
	}
	return bytes ? codec_decode(type, bytes, size, arena, NULL, ret) : -ENOMEM;
}

bool channel_keep_only(int socket, int number)
{
	if (dup2(socket, number) < 0)
		return false;
	for (int fd = 0; fd < number; fd++)
		close(fd);
	closefrom(number + 1);
	return true;
}
