// SPDX-License-Identifier: MIT
#include "node/symbols/parser.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "node/process/channel.h"
#include "node/process/rights.h"

#define CHILD_SOCKET 3

struct parser {
	struct elf_query_images images; /* when there is no child */
	pid_t child;
	int socket; /* -1 once the child has failed */
};

static bool serve_one(struct elf_query_images *images)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(CHANNEL_MESSAGE_MAX);
	_cleanup_(closep) int fd = -1;
	struct elf_answer answer;
	struct elf_query query;

	if (channel_receive(CHILD_SOCKET, &elf_query_codec, &arena, &query, &fd))
		return false;
	elf_query_answer(images, &query, fd, &arena, &answer);
	return channel_send(CHILD_SOCKET, &elf_answer_codec, &answer, -1) == 0;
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
		if (channel_keep_only(theirs, CHILD_SOCKET) &&
		    rights_assume(&(struct file_rights){ .uid = uid, .gid = gid }))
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
	elf_query_images_deinit(&parser->images);
	free(parser);
}

int parser_ask(struct parser *parser, const struct elf_query *query, int fd, struct arena *arena,
	       struct elf_answer *ret)
{
	if (!parser->child) {
		elf_query_answer(&parser->images, query, fd, arena, ret);
		return ret->code;
	}
	if (parser->socket < 0 || channel_send(parser->socket, &elf_query_codec, query, fd) ||
	    channel_receive(parser->socket, &elf_answer_codec, arena, ret, NULL)) {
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
