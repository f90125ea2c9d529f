// SPDX-License-Identifier: MIT
#include "node/symbols/parser.h"

#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define MESSAGE_MAX (64 << 20)
#define CHILD_SOCKET 3

struct parser {
	struct query_images images; /* when there is no child */
	pid_t child;
	int socket; /* -1 once the child has failed */
};

union descriptor_room {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

/* A message is its size, which carries any descriptor, and then its bytes. */
static int send_message(int socket, const struct codec_type *type, const void *value, int fd)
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

/* A descriptor is accepted only if @ret_fd is not NULL. */
static int receive_message(int socket, const struct codec_type *type, struct arena *arena,
			   void *ret, int *ret_fd)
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
	    size > MESSAGE_MAX)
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

static bool serve_one(struct query_images *images)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(MESSAGE_MAX);
	_cleanup_(closep) int fd = -1;
	struct answer answer;
	struct query query;

	if (receive_message(CHILD_SOCKET, &query_codec, &arena, &query, &fd))
		return false;
	query_answer(images, &query, fd, &arena, &answer);
	return send_message(CHILD_SOCKET, &answer_codec, &answer, -1) == 0;
}

static bool keep_only(int socket)
{
	if (dup2(socket, CHILD_SOCKET) < 0)
		return false;
	for (int fd = 0; fd < CHILD_SOCKET; fd++)
		close(fd);
	closefrom(CHILD_SOCKET + 1);
	return true;
}

/* With capabilities but without root there is no user to become, only those to give up. */
static bool drop_privileges(uint32_t uid, uint32_t gid)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	/* Not dumpable, before and after: the user must not read what this inherited. */
	if (prctl(PR_SET_DUMPABLE, 0) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		return false;
	if (geteuid() == 0 &&
	    (setgroups(0, NULL) || setresgid(gid, gid, gid) || setresuid(uid, uid, uid)) &&
	    errno != EPERM && errno != EINVAL) /* a container may not allow or know the user */
		return false;
	return syscall(SYS_capset, &header, none) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0 &&
	       prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}

static int start_child(struct parser *parser, uint32_t uid, uint32_t gid)
{
	int sockets[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets))
		return -errno;

	_cleanup_(closep) int ours = sockets[0], theirs = sockets[1];

	parser->child = fork();
	if (parser->child < 0)
		return error_code(-errno);
	if (parser->child == 0) {
		prctl(PR_SET_NAME, "hangdx-symbols");
		if (keep_only(theirs) && drop_privileges(uid, gid))
			while (serve_one(&parser->images))
				;
		_exit(0);
	}
	parser->socket = take_fd(&ours);
	return 0;
}

int parser_create(uint32_t uid, uint32_t gid, struct parser **ret)
{
	_cleanup_(freep) struct parser *parser = calloc(1, sizeof(*parser));

	if (!parser)
		return -ENOMEM;
	parser->socket = -1;

	int result = uid == geteuid() ? 0 : start_child(parser, uid, gid);

	if (!result)
		*ret = take_ptr(parser);
	return result;
}

void parser_destroy(struct parser *parser)
{
	if (!parser)
		return;
	closep(&parser->socket);
	if (parser->child && kill(parser->child, SIGKILL) == 0)
		TEMP_FAILURE_RETRY(waitpid(parser->child, NULL, 0));
	query_images_deinit(&parser->images);
	free(parser);
}

int parser_ask(struct parser *parser, const struct query *query, int fd, struct arena *arena,
	       struct answer *ret)
{
	if (!parser->child) {
		query_answer(&parser->images, query, fd, arena, ret);
		return ret->code;
	}
	if (parser->socket < 0 || send_message(parser->socket, &query_codec, query, fd) ||
	    receive_message(parser->socket, &answer_codec, arena, ret, NULL)) {
		closep(&parser->socket);
		parser->socket = -1;
		return -EPIPE;
	}
	return ret->code > 0 ? -EBADMSG : ret->code;
}

bool parser_has_died(const struct parser *parser)
{
	return parser->child && parser->socket < 0;
}
