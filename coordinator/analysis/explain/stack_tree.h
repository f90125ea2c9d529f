/* SPDX-License-Identifier: MIT */
/* The last stacks of all ranks as one prefix tree, and the classes of ranks with the same stack. */
#pragma once

#include "protocol/capture.h"

#define STACK_TREE_NODES_MAX (1 << 20) /* past it, the tree is cut */

/** Node 0 is the root. Its children are kinds of thread, and theirs the outermost frames. */
struct stack_tree_node {
	const struct frame *frame; /* NULL for the root and for a kind of thread */
	const char *title;	   /* of a kind of thread: "main thread", "child: main thread" */
	struct rankset ranks;	   /* that have a thread in or below this node */
	struct rankset own_ranks;  /* that have a thread whose innermost frame it is */
	uint64_t thread_count;	   /* in or below it */
	uint64_t own_count;	   /* of threads whose innermost frame it is */
	uint32_t parent;
	uint32_t first_child; /* 0 for none; siblings are in the order of their lowest ranks */
	uint32_t next_sibling;
	uint32_t last_child;
};

/** Ranks whose main threads are on the same lines of the job, and in the same call. */
struct stack_class {
	struct rankset ranks;
	const struct stack *stack; /* of the first of them */
	const struct frame *place; /* or NULL */
	const char *call;	   /* or "" */
};

struct stack_tree {
	struct stack_tree_node *nodes; /* a parent comes before its children */
	uint32_t node_count;
	struct stack_class *classes;
	uint32_t class_count;
	bool is_cut; /* at STACK_TREE_NODES_MAX */
};

/**
 * Merge @capture into @ret, in @arena. A process that is no rank is counted, and adds no rank.
 *
 * Return: 0 or -ENOMEM.
 */
int stack_tree_make(const struct capture *capture, bool all_frames, struct arena *arena,
		    struct stack_tree *ret);
