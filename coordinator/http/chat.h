/* SPDX-License-Identifier: MIT */
/* One question to a language model, at an OpenAI-compatible endpoint. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

#define CHAT_MESSAGE_BYTES_MAX 12000 /* about 4,000 tokens */
#define CHAT_ANSWER_BYTES_MAX 4000
#define CHAT_KEY_VARIABLE "HANGDX_API_KEY"

struct chat {
	const char *endpoint; /* the API's base, or the whole address */
	const char *model;    /* or NULL for the endpoint's own */
	const char *instructions;
	const char *message; /* cut at CHAT_MESSAGE_BYTES_MAX */
	int64_t timeout_ns;
};

struct chat_answer {
	const char *model; /* its name, or "" */
	const char *text;  /* lines that end in '\n' and are otherwise safe to print */
};

/** Return: the body of the request, which the caller frees; or NULL. */
char *chat_make_body(const struct chat *chat);

/** Send that body, and wait. The answer is in @arena. */
int chat_ask(const struct chat *chat, struct arena *arena, struct error *err,
	     struct chat_answer *ret);
