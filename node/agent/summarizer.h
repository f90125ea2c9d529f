/* SPDX-License-Identifier: MIT */
/*
 * Turns one host's whole samples into the summaries of protocol/summary.h.
 *
 * Threads that no wait can lead to become background threads: a name, a state, a stack and a count.
 * So do all threads of an idle child, which is then not told of. sample_summary.h has the rules.
 * Once a thread or a child has mattered in any round it is kept in all, so its process is sent
 * again from the start.
 */
#pragma once

#include "protocol/message.h"

struct summarizer;

/** @dictionary has what the samples name, and outlasts the summarizer. Return: 0 or -ENOMEM. */
int summarizer_create(const struct dictionary *dictionary, struct summarizer **ret);
void summarizer_destroy(struct summarizer *summarizer);
DEFINE_CLEANUP(struct summarizer, summarizer_destroy)

/* These copy what a MESSAGE_FOUND or a MESSAGE_SAMPLES would hold. Return: 0 or an errno. */
int summarizer_add_selection(struct summarizer *summarizer, const struct selection *selection);
int summarizer_add_sample(struct summarizer *summarizer, uint32_t index,
			  const struct sample *changes);

/** Give @send all that is new, in one part unless it is large. Return: 0 or -ENOMEM. */
int summarizer_end_round(struct summarizer *summarizer, uint32_t round,
			 void (*send)(void *context, const struct summary_part *part),
			 void *context);
