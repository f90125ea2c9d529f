// SPDX-License-Identifier: MIT
#include "node/gpu/nccl/ras_report.h"

#include <jansson.h>

#include "node/gpu/nccl/communicators.h"
#include "protocol/recorder.h"

#define DEVICE_KEY "\"nvml_dev\": "

static const char *const count_keys[COUNTED_KINDS] = {
	[COUNTED_BROADCAST] = "Broadcast",  [COUNTED_REDUCE] = "Reduce",
	[COUNTED_ALL_GATHER] = "AllGather", [COUNTED_REDUCE_SCATTER] = "ReduceScatter",
	[COUNTED_ALL_REDUCE] = "AllReduce",
};

/* NCCL 2.28 ends that line of a missing rank without its comma. */
static void add_missing_commas(char *text)
{
	while ((text = strstr(text, DEVICE_KEY))) {
		text += strlen(DEVICE_KEY);
		text += strspn(text, "-0123456789");
		if (*text == '\n' && text[strspn(text, "\n ")] == '"')
			*text = ',';
	}
}

static uint64_t number_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

static int add_rank(const json_t *communicator, const json_t *rank, struct arena *arena,
		    struct ras_report *report)
{
	const json_t *counts = json_object_get(rank, "collective_counts");
	uint64_t size = number_at(communicator, "size");
	uint64_t error = number_at(json_object_get(rank, "status"), "async_error");

	if (size > RANKS_MAX || number_at(rank, "rank") >= size)
		return -EBADMSG;

	uint64_t *launched = arena_new(arena, uint64_t, COUNTED_KINDS);
	struct ras_entry *entry = arena_append(arena, report->entries, report->entry_count);

	if (!launched || !entry)
		return -ENOMEM;
	for (size_t i = 0; i < COUNTED_KINDS; i++) {
		if (!json_is_integer(json_object_get(counts, count_keys[i])))
			return -EBADMSG;
		launched[i] = number_at(counts, count_keys[i]);
	}
	*entry = (struct ras_entry){
		.communicator = { .hash = strtoull(text_at(communicator, "hash"), NULL, 16),
				  .launched = launched,
				  .launched_count = COUNTED_KINDS,
				  .rank = number_at(rank, "rank"),
				  .size = size,
				  .error = nccl_error_of(error) },
		.host = arena_printf(arena, "%s", text_at(rank, "host")),
		.pid = number_at(rank, "pid"),
		.device = number_at(rank, "nvml_dev"),
	};
	return 0;
}

int ras_report_parse(char *text, bool (*is_here)(const char *host), struct arena *arena,
		     struct ras_report *ret)
{
	char *start = strchr(text, '{');

	*ret = (struct ras_report){ 0 };
	if (!start)
		return -EBADMSG;
	add_missing_commas(start);

	json_auto_t *top = json_loads(start, JSON_DISABLE_EOF_CHECK, NULL);
	const json_t *communicators = json_object_get(top, "communicators");
	int result = json_is_array(communicators) ? 0 : -EBADMSG;

	for (size_t i = 0; !result && i < json_array_size(communicators); i++) {
		const json_t *communicator = json_array_get(communicators, i);
		const json_t *ranks = json_object_get(communicator, "ranks");

		for (size_t j = 0; !result && j < json_array_size(ranks); j++)
			if (is_here(text_at(json_array_get(ranks, j), "host")))
				result = add_rank(communicator, json_array_get(ranks, j), arena,
						  ret);
	}
	if (result)
		*ret = (struct ras_report){ 0 };
	return result;
}
