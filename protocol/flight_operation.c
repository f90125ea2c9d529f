// SPDX-License-Identifier: MIT
#include "protocol/flight_operation.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/text.h"

#define TYPE_NAME_MAX 32
#define TENSOR_TEXT_MAX (TYPE_NAME_MAX + FLIGHT_DIMENSIONS_MAX * 21 + 8)

static const char *without_backend(const char *recorded_name)
{
	const char *colon = strchr(recorded_name, ':');

	return colon ? colon + 1 : recorded_name;
}

bool flight_closes_batch(const char *recorded_name)
{
	return text_equal(without_backend(recorded_name), "coalesced");
}

const char *flight_backend(const struct flight_log *log, struct arena *arena)
{
	struct flight_details details = { 0 };

	if (log->entry_count)
		log->describe(log->context, log->entry_count - 1, &details);

	const char *colon = details.name ? strchr(details.name, ':') : NULL;
	if (colon)
		return arena_text(arena, details.name, colon - details.name);
	return arena_text(arena, log->backend, strlen(log->backend));
}

static const char *tensors_text(const struct flight_tensors *tensors, struct arena *arena)
{
	char text[(FLIGHT_TENSORS_MAX + 1) * TENSOR_TEXT_MAX];
	uint32_t shown = MIN(tensors->count, FLIGHT_TENSORS_MAX);
	size_t at = 0;

	for_each_item(tensor, tensors->first, shown) {
		at += snprintf(text + at, sizeof(text) - at, "%s%.*s[", at ? ", " : "",
			       TYPE_NAME_MAX, tensor->type ?: "");
		for (uint32_t i = 0; i < MIN(tensor->dimension_count, FLIGHT_DIMENSIONS_MAX); i++)
			at += snprintf(text + at, sizeof(text) - at, "%s%" PRId64, i ? "," : "",
				       tensor->sizes[i]);
		text[at++] = ']';
	}
	if (tensors->count > shown)
		at += snprintf(text + at, sizeof(text) - at, ", +%u more", tensors->count - shown);
	return arena_text(arena, text, at);
}

static uint64_t hash_sizes(uint64_t hash, const struct flight_tensors *tensors)
{
	for_each_item(tensor, tensors->first, MIN(tensors->count, FLIGHT_TENSORS_MAX))
		for_each_item(size, tensor->sizes, tensor->dimension_count)
			hash = hash_number(hash, *size);
	return hash_number(hash, tensors->count);
}

uint64_t flight_origin_hash(const struct flight_entry *entry, const struct flight_details *details,
			    const struct stack *stack)
{
	uint64_t hash = 0;

	for (uint32_t i = 0; stack && i < stack->frame_count; i++)
		if (stack->frames[i].kind == FRAME_PYTHON)
			hash = hash_number(hash_text(hash, stack->frames[i].file),
					   stack->frames[i].line);
	if (hash)
		return hash;
	hash = hash_text(hash_text(0, details->name), entry->group);
	return hash_sizes(hash_sizes(hash, &details->input), &details->output) ?: 1;
}

/* @route is like " 0->3" or " 3<-0": this rank, then the peer, both as ranks within the group. */
static int32_t global_peer(const char *route, const struct flight_entry *entry,
			   const struct flight_group *group)
{
	const char *arrow = strstr(route, "->") ?: strstr(route, "<-");
	uint64_t peer;

	if (!arrow || text_to_number(arrow + 2, RANKS_MAX - 1, &peer))
		return -1;
	if (group && group->rank_count)
		return peer < group->rank_count ? (int32_t)group->ranks[peer] : -1;
	return text_equal(entry->group_description, "default_pg") ? (int32_t)peer : -1;
}

static enum operation_kind kind_of(const char *name, const struct flight_entry *entry)
{
	if (text_starts_with(name, "send"))
		return OPERATION_SEND;
	if (text_starts_with(name, "recv"))
		return OPERATION_RECV;
	return entry->is_transfer ? OPERATION_BATCH : OPERATION_COLLECTIVE;
}

void flight_operation(const struct flight_log *log, uint32_t index,
		      const struct flight_group *group, struct arena *arena, struct operation *ret)
{
	const struct flight_entry *entry = &log->entries[index];
	struct flight_details details = { 0 };

	log->describe(log->context, index, &details);

	const char *name = without_backend(details.name ?: "");
	size_t length = strcspn(name, " ");
	*ret = (struct operation){
		.name = arena_text(arena, name, length),
		.input = tensors_text(&details.input, arena),
		.output = tensors_text(&details.output, arena),
		.sequence =
			entry->is_transfer ? entry->transfer_sequence : entry->collective_sequence,
		.issued_ns = entry->issued_ns,
		.finished_ns = entry->finished_ns,
		.tid = details.tid,
		.timeout_ms = entry->timeout_ms,
		.peer = global_peer(name + length, entry, group),
		.kind = kind_of(name, entry),
		.state = entry->state,
	};
}

uint64_t flight_add_stack(const struct stack *stack, struct dictionary *dictionary)
{
	if (stack)
		stack = dictionary_stack(dictionary, stack->id)
				?: dictionary_add_stack(dictionary, stack);
	return stack ? stack->id : 0;
}
