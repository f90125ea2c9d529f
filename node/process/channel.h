/* SPDX-License-Identifier: MIT */
/* Messages between a worker and a child that it has forked, on a blocking Unix socket. */
#pragma once

#include "protocol/codec.h"

#define CHANNEL_MESSAGE_MAX (64 << 20)

/** Send @value, and lend @fd unless it is -1. Return: 0, -ENOMEM or -EPIPE. */
int channel_send(int socket, const struct codec_type *type, const void *value, int fd);

/** Takes a descriptor only if @ret_fd is not NULL. Return: 0, -EPIPE, or as codec_decode(). */
int channel_receive(int socket, const struct codec_type *type, struct arena *arena, void *ret,
		    int *ret_fd);

/** In the child: move @socket to the descriptor @number, and close all others. */
bool channel_keep_only(int socket, int number);
