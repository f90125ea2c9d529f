// SPDX-License-Identifier: MIT
#include "coordinator/dumps/dump.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "coordinator/dumps/dump_file.h"
#include "protocol/flight.h"
#include "protocol/flight_history.h"
#include "protocol/flight_operation.h"

#define SCRATCH_BYTES_MAX (2UL << 30)
#define ENTRIES_MAX (1 << 18)	     /* the newest are read */
#define MEMBER_TEXT_MAX (64UL << 20) /* over all groups */
#define FRAME_TEXT_MAX 1024

struct dump_parser {
	struct arena *scratch;
	struct stack stack; /* the last that was asked for */
	struct frame frames[FLIGHT_FRAMES_MAX];
	struct flight_log log;
	const struct value *entries;
	uint32_t first_entry;
	size_t member_text; /* bytes parsed so far */
};

static bool read_count(const struct value *map, const char *key, uint64_t *ret)
{
	int64_t number;

	if (!value_integer(value_field(map, key), &number) || number < 0)
		return false;
	*ret = number;
	return true;
}

static uint64_t count_or_zero(const struct value *map, const char *key)
{
	uint64_t count;

	return read_count(map, key, &count) ? count : 0;
}

static const char *name_text(struct dump_parser *parser, const struct value *value)
{
	return value_text(value, parser->scratch, FLIGHT_NAME_MAX);
}

static void read_tensors(struct dump_parser *parser, const struct value *sizes,
			 const struct value *types, struct flight_tensors *ret)
{
	ret->count = value_count(sizes, VALUE_LIST);
	for (uint32_t i = 0; i < MIN(ret->count, FLIGHT_TENSORS_MAX); i++) {
		const struct value *shape = value_item(sizes, i);
		struct flight_tensor *tensor = &ret->first[i];

		tensor->type = name_text(parser, value_item(types, i));
		tensor->dimension_count =
			MIN(value_count(shape, VALUE_LIST), FLIGHT_DIMENSIONS_MAX);
		for (uint32_t j = 0; j < tensor->dimension_count; j++)
			value_integer(value_item(shape, j), &tensor->sizes[j]);
	}
}

static const struct stack *read_stack(struct dump_parser *parser, const struct value *list)
{
	uint32_t count = value_count(list, VALUE_LIST);

	parser->stack = (struct stack){
		.frames = parser->frames,
		.frame_count = MIN(count, FLIGHT_FRAMES_MAX),
		.incomplete = count > FLIGHT_FRAMES_MAX ? FLIGHT_TOO_DEEP : "",
	};
	for (uint32_t i = 0; i < parser->stack.frame_count; i++) {
		const struct value *frame = value_item(list, i);
		const char *file =
			value_text(value_field(frame, "filename"), parser->scratch, FRAME_TEXT_MAX);
		/* TORCH_FR_CPP_STACK adds native frames, and only their files tell them apart. */
		bool is_python = text_ends_with(file, ".py") || file[0] == '<';

		parser->frames[i] = (struct frame){
			.function = name_text(parser, value_field(frame, "name")),
			.file = file,
			.line = MIN(count_or_zero(frame, "line"), UINT32_MAX),
			.kind = is_python ? FRAME_PYTHON : FRAME_NATIVE,
		};
	}
	return count ? &parser->stack : NULL;
}

static void describe(void *context, uint32_t index, struct flight_details *ret)
{
	struct dump_parser *parser = context;
	const struct value *entry = value_item(parser->entries, parser->first_entry + index);

	ret->name = name_text(parser, value_field(entry, "profiling_name"));
	read_tensors(parser, value_field(entry, "input_sizes"), value_field(entry, "input_dtypes"),
		     &ret->input);
	read_tensors(parser, value_field(entry, "output_sizes"),
		     value_field(entry, "output_dtypes"), &ret->output);
}

static struct flight_origin find_origin(void *context, uint32_t index)
{
	struct dump_parser *parser = context;
	const struct value *entry = value_item(parser->entries, parser->first_entry + index);
	const struct stack *stack = read_stack(parser, value_field(entry, "frames"));
	struct flight_details details = { 0 };

	describe(parser, index, &details);
	return (struct flight_origin){ stack, flight_origin_hash(&parser->log.entries[index],
								 &details, stack) };
}

static enum operation_state read_state(const struct value *entry)
{
	const struct value *state = value_field(entry, "state");

	if (count_or_zero(entry, "retired") || value_is_text(state, "completed"))
		return OPERATION_FINISHED;
	return value_is_text(state, "started") ? OPERATION_STARTED : OPERATION_ISSUED;
}

/* Return: NULL, or the key that is missing or unusable. */
static const char *read_entry(struct dump_parser *parser, const struct value *entry,
			      struct flight_entry *ret)
{
	const struct value *group = value_field(entry, "process_group");
	const char *name = name_text(parser, value_field(entry, "profiling_name"));
	uint64_t issued_ns, finished_ns = count_or_zero(entry, "time_discovered_completed_ns");

	if (!read_count(entry, "record_id", &ret->id))
		return "record_id";
	if (!read_count(entry, "pg_id", &ret->group_id))
		return "pg_id";
	if (!read_count(entry, "collective_seq_id", &ret->collective_sequence))
		return "collective_seq_id";
	if (!read_count(entry, "time_created_ns", &issued_ns) || issued_ns >= TIME_MAX_NS)
		return "time_created_ns";
	if (!value_count(value_item(group, 0), VALUE_TEXT))
		return "process_group";
	if (!*name)
		return "profiling_name";
	ret->group = name_text(parser, value_item(group, 0));
	ret->group_description = name_text(parser, value_item(group, 1));
	ret->transfer_sequence = count_or_zero(entry, "p2p_seq_id");
	ret->operation_id = count_or_zero(entry, "op_id");
	ret->issued_ns = (int64_t)issued_ns;
	/* Of an entry that is not retired, it is the dump itself that noticed the finish. */
	if (count_or_zero(entry, "retired") && finished_ns < TIME_MAX_NS)
		ret->finished_ns = (int64_t)finished_ns;
	ret->timeout_ms = MIN(count_or_zero(entry, "timeout_ms"), UINT32_MAX);
	ret->state = read_state(entry);
	ret->is_transfer = count_or_zero(entry, "is_p2p");
	ret->closes_batch = flight_closes_batch(name);
	return NULL;
}

static int read_entries(struct dump_parser *parser, struct error *err)
{
	uint32_t total = value_count(parser->entries, VALUE_LIST), count = MIN(total, ENTRIES_MAX);
	struct flight_entry *entries = arena_new(parser->scratch, struct flight_entry, count);

	if (!entries)
		return error_say(err, -ENOMEM, "it holds too many values");
	parser->first_entry = total - count;
	for (uint32_t i = 0; i < count; i++) {
		uint32_t index = parser->first_entry + i;
		const char *key =
			read_entry(parser, value_item(parser->entries, index), &entries[i]);

		if (key)
			return error_say(err, -EBADMSG, "entry %u has no usable %s", index, key);
	}
	parser->log.entries = entries;
	parser->log.entry_count = count;
	return 0;
}

static bool add_rank(struct dump_parser *parser, struct flight_group *group, int64_t rank)
{
	return rank >= 0 && rank < RANKS_MAX && group->rank_count < RANKS_MAX &&
	       arena_push(parser->scratch, group->ranks, group->rank_count, rank);
}

/* PyTorch writes the text "[0, 4, 8]". Tools that rewrite dumps make a list of it. */
static bool read_ranks(struct dump_parser *parser, const struct value *ranks,
		       struct flight_group *group)
{
	uint32_t length = value_count(ranks, VALUE_TEXT);
	int64_t rank;

	parser->member_text += length + value_count(ranks, VALUE_LIST);
	if (parser->member_text > MEMBER_TEXT_MAX)
		return false;
	for (uint32_t i = 0; i < value_count(ranks, VALUE_LIST); i++)
		if (!value_integer(value_item(ranks, i), &rank) || !add_rank(parser, group, rank))
			return false;

	char *rest = length ? arena_alloc(parser->scratch, length + 1, 1) : NULL;
	if (rest)
		memcpy(rest, ranks->text, length);
	for (const char *word; (word = strsep(&rest, "[], "));) {
		uint64_t number;

		if (*word && (text_to_number(word, RANKS_MAX, &number) ||
			      !add_rank(parser, group, (int64_t)number)))
			return false;
	}
	return true;
}

static int read_groups(struct dump_parser *parser, const struct value *config, struct error *err,
		       struct dump *dump)
{
	uint32_t count = MIN(value_count(config, VALUE_MAP), FLIGHT_GROUPS_MAX);
	struct flight_group *groups = arena_new(parser->scratch, struct flight_group, count);

	if (!groups)
		return error_say(err, -ENOMEM, "it holds too many values");
	for (uint32_t i = 0; i < count; i++) {
		const struct value *key, *row = value_pair(config, i, &key);
		struct flight_group *group = &groups[i];

		group->name = name_text(parser, key);
		group->description = name_text(parser, value_field(row, "desc"));
		if (!read_ranks(parser, value_field(row, "ranks"), group))
			return error_say(err, -EBADMSG, "group \"%s\" has no usable list of ranks",
					 group->name);
		for_each_item(rank, group->ranks, group->rank_count)
			dump->ranks_named = MAX(dump->ranks_named, *rank + 1);
		if (text_equal(group->description, "default_pg"))
			dump->world_size = group->rank_count;
	}
	parser->log.groups = groups;
	parser->log.group_count = count;
	return 0;
}

static int read_statuses(struct dump_parser *parser, const struct value *map, struct error *err)
{
	uint32_t count = MIN(value_count(map, VALUE_MAP), FLIGHT_GROUPS_MAX);
	struct flight_status *statuses = arena_new(parser->scratch, struct flight_status, count);

	if (!statuses)
		return error_say(err, -ENOMEM, "it holds too many values");
	for (uint32_t i = 0; i < count; i++) {
		const struct value *key, *row = value_pair(map, i, &key);
		struct flight_status *status = &statuses[i];
		int64_t id;

		if (!value_integer(key, &id) ||
		    !value_integer(value_field(row, "last_enqueued_collective"),
				   &status->enqueued) ||
		    !value_integer(value_field(row, "last_completed_collective"),
				   &status->completed))
			return error_say(err, -EBADMSG, "row %u of pg_status is not usable", i);
		status->group_id = id;
	}
	parser->log.statuses = statuses;
	parser->log.status_count = count;
	return 0;
}

/* A dump does not say whether finished operations were left out, or how many there were. */
static void infer_history(struct flight_log *log)
{
	bool any_finished = false;

	for_each_item(entry, log->entries, log->entry_count) {
		any_finished |= entry->state == OPERATION_FINISHED;
		log->issued = entry->id + 1;
	}
	if (!log->entry_count)
		for_each_item(status, log->statuses, log->status_count)
			log->issued += MAX(status->enqueued, 0);
	log->pending_only = !any_finished && log->issued > log->entry_count;
}

int dump_read(const char *bytes, size_t size, struct capture *capture, struct error *err,
	      struct dump *ret)
{
	_cleanup_(arena_deinit) struct arena scratch = ARENA_INIT(SCRATCH_BYTES_MAX);
	struct dump_parser parser = {
		.scratch = &scratch,

		.log = { .backend = "",
			 .describe = describe,
			 .find_origin = find_origin,
			 .context = &parser },
	};
	struct value *root;
	int result = dump_file_parse(bytes, size, &scratch, err, &root);

	if (result)
		return result;

	const struct value *config = value_field(root, "pg_config");
	parser.entries = value_field(root, "entries");
	if (!config && !value_field(value_item(parser.entries, 0), "record_id"))
		return error_say(err, -ENOMSG, "it is not a Flight Recorder dump");
	if (parser.entries && parser.entries->kind != VALUE_LIST)
		return error_say(err, -EBADMSG, "its entries are not a list");

	*ret = (struct dump){ 0 };
	result = read_entries(&parser, err) ?: read_groups(&parser, config, err, ret);
	result = result ?: read_statuses(&parser, value_field(root, "pg_status"), err);
	if (result)
		return result;
	infer_history(&parser.log);

	result = flight_summarise(&parser.log, 1, &capture->arena, &capture->dictionary,
				  &ret->recorder);
	if (!result)
		flight_add_histories((struct flight_logs){ &parser.log, 1 }, INT64_MAX,
				     &capture->arena, &capture->dictionary, &ret->recorder);
	ret->groups_left_out = result == -E2BIG;
	if (result == -ENOMEM || scratch.failed)
		return error_say(err, -ENOMEM, "it holds too many values");
	return 0;
}
