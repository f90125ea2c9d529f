/* SPDX-License-Identifier: MIT */
/*
 * The code in one process that its stacks have passed through.
 *
 * Checking that these few mappings are still in place spares listing all of them for each sample.
 * If one has gone, all rules of the process are dropped.
 */
#pragma once

#include "bpf/walk.h"
#include "node/symbols/module.h"

/** An executable mapping. */
struct region {
	struct mapping mapping;
	struct loaded_module loaded; /* its module is NULL for generated code, or on failure */
	int failure;		     /* of reading its file */
	struct region *next;
};

/** Start with zeros. */
struct code_regions {
	uint64_t id; /* see struct rule_key */
	struct target *target;
	struct module_cache *modules;

	/* private */
	struct arena arena;
	struct region *first;
	uint64_t epoch;
	bool listed; /* during this sample */
};

/** Begin a sample. Return: true if all that was known of the process has been forgotten. */
bool code_regions_begin(struct code_regions *regions, struct target *target,
			struct module_cache *modules);
void code_regions_deinit(struct code_regions *regions);

/** Have the target list its mappings, unless it has during this sample. Return: as that does. */
int code_regions_list(struct code_regions *regions);

/** The code at @address in the mappings as last listed, or NULL: cheap enough for a guess. */
const struct mapping *code_regions_listed(struct code_regions *regions, uint64_t address);

/** The region that holds @address, or NULL if no code is there. It lasts for the sample. */
const struct region *code_regions_find(struct code_regions *regions, uint64_t address);

/** The rule for @address in @region. Return: WALK_GOING, or why there is none. */
enum walk_stop code_regions_rule(const struct region *region, uint64_t address,
				 struct unwind_rule *ret);
