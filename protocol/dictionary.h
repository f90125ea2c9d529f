/* SPDX-License-Identifier: MIT */
/*
 * Stacks and member lists, each kept once and known by a hash of its content.
 *
 * Thousands of ranks share a few dozen stacks, so samples carry only the hashes.
 */
#pragma once

#include "protocol/recorder.h"
#include "protocol/stack.h"

struct dictionary {
	struct arena arena; /* holds all the entries */
	struct dictionary_entry *stacks;
	struct dictionary_entry *members;
};

#define DICTIONARY_INIT(limit_bytes) ((struct dictionary){ .arena = ARENA_INIT(limit_bytes) })

/** Forget everything. The dictionary can be used again. */
void dictionary_deinit(struct dictionary *dictionary);

/*
 * Add a copy unless the dictionary has one. The ID in the argument is ignored and worked out
 * afresh, so a peer cannot pass one stack off as another.
 *
 * Return: the dictionary's copy, or NULL if it is full.
 */
const struct stack *dictionary_add_stack(struct dictionary *dictionary, const struct stack *stack);
const struct members *dictionary_add_members(struct dictionary *dictionary,
					     const struct members *members);

/** Add a copy of each entry of @other. Return: 0 or -ENOMEM. */
int dictionary_add_all(struct dictionary *dictionary, const struct dictionary *other);

/* NULL if @id is 0 or was never added, as when its host fell silent before sending it. */
const struct stack *dictionary_stack(const struct dictionary *dictionary, uint64_t id);
const struct members *dictionary_members(const struct dictionary *dictionary, uint64_t id);

/* The entry added after @previous, or the first for NULL; NULL after the last. */
const struct stack *dictionary_next_stack(const struct dictionary *dictionary,
					  const struct stack *previous);
const struct members *dictionary_next_members(const struct dictionary *dictionary,
					      const struct members *previous);
