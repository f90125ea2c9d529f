// SPDX-License-Identifier: MIT
/*
 * Print every field of the samples that the sources of evidence give, as one line of JSON each.
 *
 * With a path, these are the samples of the Flight Recorder dumps there. Without, each line of
 * input is "PID [PID...]": the process to sample, then the others of its job. One sampler takes
 * them all.
 */
#include <jansson.h>

#include "base/clock.h"
#include "coordinator/job_files/job_files.h"
#include "node/agent/workers/sampler.h"
#include "node/process/target.h"

#define MEMORY_MAX (256 << 20)
#define JOB_PIDS_MAX 64

static json_t *struct_json(const struct codec_type *type, const char *value,
			   const struct dictionary *dictionary);

static json_t *number_json(const char *place, size_t size, bool is_signed)
{
	uint64_t bits = 0;
	unsigned int spare = is_signed ? 64 - 8 * size : 0;

	memcpy(&bits, place, size);
	return json_integer((int64_t)(bits << spare) >> spare);
}

/* NOLINTBEGIN(misc-no-recursion): as deep as the codec's tables */
static json_t *field_json(const struct codec_field *field, const char *value,
			  const struct dictionary *dictionary)
{
	const char *place = value + field->offset, *pointer;

	if (field->kind == CODEC_KIND_STRUCT)
		return struct_json(field->type, place, dictionary);
	if (field->kind <= CODEC_KIND_DOUBLE)
		return number_json(place, field->size, field->kind == CODEC_KIND_INT);
	memcpy(&pointer, place, sizeof(pointer));
	if (field->kind == CODEC_KIND_TEXT)
		return json_string(pointer ?: "");
	if (field->kind == CODEC_KIND_POINTER)
		return struct_json(field->type, pointer, dictionary);

	json_t *list = json_array();
	for (size_t i = 0; i < *(const uint32_t *)(value + field->count_offset); i++)
		json_array_append_new(
			list, field->type
				      ? struct_json(field->type, pointer + i * field->type->size,
						    dictionary)
				      : number_json(pointer + i * field->size, field->size, false));
	return list;
}

static json_t *struct_json(const struct codec_type *type, const char *value,
			   const struct dictionary *dictionary)
{
	if (!value)
		return json_null();

	json_t *map = json_object();
	for_each_item(field, type->fields, type->field_count) {
		json_t *item = field_json(field, value, dictionary);
		uint64_t id = json_integer_value(item);

		json_object_set_new(map, field->name, item);
		if (strcmp(field->name, "members_id") == 0)
			json_object_set_new(
				map, "members",
				struct_json(&members_codec,
					    (const char *)dictionary_members(dictionary, id),
					    dictionary));
		if (strcmp(field->name, "stack_id") == 0)
			json_object_set_new(
				map, "stack",
				struct_json(&stack_codec,
					    (const char *)dictionary_stack(dictionary, id),
					    dictionary));
	}
	return map;
}
/* NOLINTEND(misc-no-recursion) */

static void print_sample(const struct sample *sample, const struct dictionary *dictionary)
{
	json_auto_t *json = struct_json(&sample_codec, (const char *)sample, dictionary);

	json_dumpf(json, stdout, JSON_COMPACT);
	putchar('\n');
	fflush(stdout);
}

static int print_dumps(const char *path)
{
	_cleanup_(capture_destroyp) struct capture *capture = NULL;
	struct error err;

	if (job_files_load(&path, 1, &err, &capture))
		return error_print(&err);
	for_each_item(process, capture->processes, capture->process_count)
		print_sample(process->samples, &capture->dictionary);
	return 0;
}

static void print_process(struct sampler *sampler, int64_t wall_offset_ns, char *line)
{
	struct dictionary dictionary = DICTIONARY_INIT(MEMORY_MAX);
	struct arena arena = ARENA_INIT(MEMORY_MAX);
	uint32_t pids[JOB_PIDS_MAX] = { 0 };
	struct task task = { .uid = ANY_USER, .wall_offset_ns = wall_offset_ns, .pids = pids };
	_cleanup_(target_destroyp) struct target *target = NULL;
	struct sample sample;

	while (task.pid_count < JOB_PIDS_MAX && (pids[task.pid_count] = strtoul(line, &line, 10)))
		task.pid_count++;
	task.pid = pids[0];
	task.backend = BACKEND_PROC;
	if (!target_create(task.pid, 0, NULL, &target))
		task.start_ticks = target->start_ticks;
	sampler_take(sampler, &task, &arena, &dictionary, &sample);
	print_sample(&sample, &dictionary);
	arena_deinit(&arena);
	dictionary_deinit(&dictionary);
}

int main(int argc, char **argv)
{
	_cleanup_(sampler_destroyp) struct sampler *sampler = NULL;
	int64_t wall_offset_ns = clock_wall_ns() - clock_monotonic_ns();
	char line[1024];

	if (argc > 1)
		return print_dumps(argv[1]);
	if (sampler_create(NULL, NULL, &sampler))
		return 1;
	while (fgets(line, sizeof(line), stdin))
		print_process(sampler, wall_offset_ns, line);
	return 0;
}
