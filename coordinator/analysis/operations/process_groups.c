// SPDX-License-Identifier: MIT
#include "coordinator/analysis/operations/process_groups.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/text.h"

static bool is_world(const struct comm_group *view)
{
	return text_equal(view->description, "default_pg") || text_equal(view->name, "0");
}

static uint64_t key_of(const struct comm_group *view)
{
	return hash_text(view->members_id, view->name);
}

static struct process_group *add_group(struct process_groups *groups,
				       const struct rank_table *table,
				       const struct comm_group *view)
{
	uint32_t number = index_add(&groups->index, table->arena, key_of(view));

	if (number < groups->count)
		return &groups->items[number];
	if (table->arena->failed)
		return NULL;

	struct process_group *group = arena_append(table->arena, groups->items, groups->count);
	const struct members *members =
		dictionary_members(&table->capture->dictionary, view->members_id);

	if (!group)
		return NULL;
	if (members && members->count) {
		group->members = members->ranks;
		group->member_count = members->count;
	} else if (is_world(view)) {
		group->member_count = table->rank_count;
	} else {
		group->is_inferred = true;
	}
	return group;
}

static void infer_member(struct process_group *group, struct arena *arena, uint32_t rank)
{
	if (group->member_count && group->inferred[group->member_count - 1] == rank)
		return;

	arena_push(arena, group->inferred, group->member_count, rank);
	group->members = group->inferred;
}

void process_groups_init(struct process_groups *groups, const struct rank_table *table,
			 const struct rank_operations *ranks)
{
	/* Neighbours share many groups, at the same places in their lists. */
	struct {
		const char *name;
		uint64_t members_id;
		uint32_t number;
	} before[RECORDER_GROUPS_MAX] = { 0 };

	*groups = (struct process_groups){ 0 };
	for (uint32_t rank = 0; rank < table->rank_count; rank++) {
		const struct rank_operations *own = &ranks[rank];

		for_each_item(view, own->groups, own->group_count) {
			typeof(*before) *known = &before[(view - own->groups) % ARRAY_SIZE(before)];
			struct process_group *group =
				known->name && known->name == view->name &&
						known->members_id == view->members_id
					? &groups->items[known->number]
					: add_group(groups, table, view);

			if (!group)
				return;
			*known = (typeof(*known)){ view->name, view->members_id,
						   group - groups->items };
			if (view->counts == COUNTS_EXACT)
				group->last_finished =
					MAX(group->last_finished, view->last_finished);
			group->has_recent_use |= view->latest || (own->knows & KNOWS_ONLY_PENDING &&
								  view->last_finished);
			if (own->sizes)
				group->size = own->sizes[view - own->groups];
			if (group->is_inferred)
				infer_member(group, table->arena, rank);
		}
	}
	for_each_item(group, groups->items, groups->count)
		group->is_inferred &= group->member_count != group->size;
}

const struct process_group *process_groups_find(const struct process_groups *groups,
						const struct comm_group *view)
{
	uint32_t number = index_find(&groups->index, key_of(view));

	return number < groups->count ? &groups->items[number] : NULL;
}

const char *comm_group_label(const struct comm_group *view)
{
	const char *description = view->description;

	if (is_world(view))
		return "world";
	if (!*description || text_equal(description, "undefined"))
		return view->name;
	return description + (text_starts_with(description, "mesh_") ? strlen("mesh_") : 0);
}

/* Shapes may differ where types and numbers of elements agree: Float[4,4] matches Float[16]. */
static uint64_t hash_sizes(uint64_t hash, const char *text)
{
	uint64_t elements = 1;

	while (*text) {
		if (isdigit((unsigned char)*text) && (text[-1] == '[' || text[-1] == ',')) {
			char *end;

			elements *= strtoull(text, &end, 10);
			text = end;
			continue;
		}
		if (*text == ']') {
			hash = hash_number(hash, elements);
			elements = 1;
		} else if (*text != ',') {
			hash = hash_number(hash, *text);
		}
		text++;
	}
	return hash;
}

uint64_t operation_signature(const struct operation *operation)
{
	uint64_t hash = hash_text(0, operation->name);

	if (library_name_is(NAME_EQUAL_SIZE_COLLECTIVE, operation->name) &&
	    isalpha((unsigned char)*operation->input))
		return hash_sizes(hash, operation->input);
	if (library_name_is(NAME_EQUAL_ARGUMENTS_COLLECTIVE, operation->name))
		return hash_text(hash, operation->input);
	return hash;
}
