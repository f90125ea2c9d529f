// SPDX-License-Identifier: MIT
#include "node/discover/membership.h"

#include <limits.h>

#include "base/hash.h"
#include "base/text.h"
#include "node/collectives/stl.h"
#include "node/discover/rendezvous.h"
#include "node/python/interpreter.h"
#include "node/python/lookup.h"
#include "protocol/rankset.h"

#define SCRATCH_BYTES_MAX (64 << 20)
#define PREFIX_STORES_MAX 8
#define TASK_ARGUMENTS_MAX 32
#define PROCESS_FILE "/multiprocessing/process.py"

/*
 * PyTorch's ProcessGroup and its stores, from the end of their counts of references. Older releases
 * have two words of those and newer ones have one, which the group's size tells apart.
 */
#define HEADER_SIZE_NEW 16
#define HEADER_SIZE_OLD 24
#define GROUP_STORE 0
#define GROUP_RANK 8
#define GROUP_SIZE 12
#define STORE_TEXT 8 /* a prefix, a host or a path */
#define STORE_INNER 40
#define STORE_PORT 40
#define STORE_BYTES 48

static const struct worker_row {
	const char *file, *function, *library;
	const char *rank, *size, *address;
} worker_rows[] = {
#define WORKER(...) { __VA_ARGS__ },
#include "protocol/libraries/all.inc"
};

struct membership_search {
	struct python_reader reader;
	const char *default_address;
	struct membership found;
	struct python_call joining; /* init_process_group(), if a thread is in it */
	struct rendezvous_calls rendezvous;
	const struct python_code *outermost; /* so far, of those that are not multiprocessing's */
};

/* The C++ object that pybind11 has wrapped in @object. */
static uint64_t wrapped(struct python_reader *reader, uint64_t object)
{
	return object ? python_word(reader, object + reader->offsets->object_size) : 0;
}

/* A TCPStore has a host and a port, a FileStore has a path, and others have neither. */
static const char *store_address(struct python_reader *reader, uint64_t store, size_t header)
{
	uint8_t bytes[HEADER_SIZE_OLD + STORE_BYTES];
	struct stl_object object;
	char text[PATH_MAX];

	if (stl_load(reader->target, store, header + STORE_BYTES, bytes, &object) ||
	    stl_read_string(reader->target, &object, header + STORE_TEXT, sizeof(text), text) ||
	    !text[0])
		return NULL;
	if (strchr(text, '/'))
		return arena_printf(reader->arena, "%s", text);
	return arena_printf(reader->arena, "%s:%u", text,
			    (uint16_t)stl_word(&object, header + STORE_PORT));
}

/* A group's store is a PrefixStore, and each of those wraps another store. */
static uint64_t innermost_store(struct python_reader *reader, uint64_t store, size_t header)
{
	uint64_t prefix_type = python_word(reader, store);

	for (int i = 0; i < PREFIX_STORES_MAX && python_word(reader, store) == prefix_type; i++)
		store = python_word(reader, store + header + STORE_INNER);
	return store;
}

static bool read_torch_group(struct membership_search *search)
{
	static const size_t headers[] = { HEADER_SIZE_NEW, HEADER_SIZE_OLD };
	struct python_reader *reader = &search->reader;
	struct membership *found = &search->found;
	uint64_t module = python_module(reader, "torch.distributed.distributed_c10d");
	uint64_t object = python_follow(reader, module, "_world._default_pg");
	uint64_t members = object ? python_follow(reader, module, "_pg_group_ranks") : 0;
	uint64_t group = wrapped(reader, object), size = 0;

	if (!members)
		return false;

	struct python_items groups = python_dict_items(reader, members);

	for (uint64_t at = 0; at < groups.count; at++)
		if (python_item_key(reader, &groups, at) == object)
			size = python_dict_size(reader, python_item_value(reader, &groups, at));
	for_each_item(header, headers, ARRAY_SIZE(headers)) {
		uint64_t rank = python_field(reader, group + *header + GROUP_RANK, 4);
		uint64_t store = python_word(reader, group + *header + GROUP_STORE);

		if (python_field(reader, group + *header + GROUP_SIZE, 4) != size || rank >= size ||
		    size > RANKS_MAX)
			continue;
		found->rank = rank;
		found->size = size;
		found->address =
			store_address(reader, innermost_store(reader, store, *header), *header);
		found->stage = MEMBERSHIP_FORMED;
		return true;
	}
	return false;
}

/* As store_address() would give it, once the store for the init method @url exists. */
static const char *url_address(struct membership_search *search, const char *url)
{
	const char *rest = url ? strstr(url, "://") : NULL;

	if (!rest || text_starts_with(url, "env:"))
		return search->default_address;
	rest += strlen("://");

	int length = (int)strcspn(rest, "?"), host = (int)strcspn(rest, "]");

	if (*rest == '[' && host < length)
		return arena_printf(search->reader.arena, "%.*s%.*s", host - 1, rest + 1,
				    length - host - 1, rest + host + 1);
	return arena_printf(search->reader.arena, "%.*s", length, rest);
}

static bool read_place(struct membership_search *search, uint64_t rank, uint64_t size)
{
	uint32_t own, count;

	if (!python_count(&search->reader, size, RANKS_MAX, &count) || !count ||
	    !python_count(&search->reader, rank, count - 1, &own))
		return false;
	search->found.rank = own;
	search->found.size = count;
	return true;
}

static bool read_torch_arguments(struct membership_search *search)
{
	struct python_reader *reader = &search->reader;
	const struct python_call *call = &search->joining;

	if (!call->code || !read_place(search, python_follow_local(reader, call, "rank"),
				       python_follow_local(reader, call, "world_size")))
		return false;

	const char *url = python_text(reader, python_follow_local(reader, call, "init_method"));
	uint64_t store = wrapped(reader, python_follow_local(reader, call, "store"));

	search->found.address =
		url ? url_address(search, url) : store_address(reader, store, HEADER_SIZE_NEW);
	search->found.stage = MEMBERSHIP_JOINING;
	return true;
}

static bool read_jax(struct membership_search *search)
{
	struct python_reader *reader = &search->reader;
	uint64_t state = python_follow(reader, python_module(reader, "jax._src.distributed"),
				       "global_state");
	const char *address =
		python_text(reader, python_follow(reader, state, "coordinator_address"));

	if (!address || !read_place(search, python_follow(reader, state, "process_id"),
				    python_follow(reader, state, "num_processes")))
		return false;
	search->found.address = address;
	search->found.stage = MEMBERSHIP_FORMED;
	return true;
}

static void read_launcher(struct membership_search *search)
{
	struct rendezvous waiting;

	if (rendezvous_read(&search->reader, &search->rendezvous, &waiting))
		search->found = (struct membership){ .stage = MEMBERSHIP_JOINING,
						     .library = "rendezvous",
						     .address = waiting.address,
						     .rank = waiting.rank,
						     .size = waiting.size,
						     .is_launcher = true,
						     .run_id = waiting.run_id,
						     .joined_count = waiting.joined_count };
}

static void read_worker(struct membership_search *search, const struct worker_row *row,
			const struct python_call *call)
{
	struct python_reader *reader = &search->reader;
	struct membership *found = &search->found;

	found->library = row->library;
	if (!read_place(search, python_follow_local(reader, call, row->rank),
			python_follow_local(reader, call, row->size)))
		return;
	found->address = url_address(
		search, python_text(reader, python_follow_local(reader, call, row->address)));
	found->stage = MEMBERSHIP_PLANNED;
}

/* One function may serve several roles, and be told which by a word: "train" or "evaluate". */
static uint64_t hash_words(struct python_reader *reader, uint64_t hash, uint64_t arguments)
{
	for (uint64_t i = 0; i < python_size(reader, arguments) && i < TASK_ARGUMENTS_MAX; i++) {
		const char *text = python_text(reader, python_tuple_item(reader, arguments, i));

		if (text && !strpbrk(text, "/0123456789"))
			hash = hash_text(hash, text);
	}
	return hash;
}

static void read_start(struct membership_search *search, const struct python_call *bootstrap)
{
	struct python_reader *reader = &search->reader;
	struct membership *found = &search->found;
	uint64_t identity = python_follow_local(reader, bootstrap, "self._identity");
	uint64_t last = python_tuple_item(reader, identity, python_size(reader, identity) - 1);

	found->library = found->library ?: "mp.spawn";
	if (search->outermost && python_count(reader, last, UINT32_MAX, &found->index))
		found->task = hash_words(
			reader,
			hash_text(hash_text(0, search->outermost->file), search->outermost->name),
			python_follow_local(reader, bootstrap, "self._args"));
}

static void visit_call(void *context, const struct python_call *call)
{
	struct membership_search *search = context;

	if (python_call_is(call, "torch/distributed/distributed_c10d.py", "init_process_group"))
		search->joining = *call;
	/* A forked worker has its parent's calls too, beyond its own. */
	if (search->found.task)
		return;
	rendezvous_note_call(&search->rendezvous, call);
	for_each_item(row, &worker_rows[0], ARRAY_SIZE(worker_rows))
		if (!search->found.library && python_call_is(call, row->file, row->function))
			read_worker(search, row, call);
	if (python_call_is(call, PROCESS_FILE, "_bootstrap"))
		read_start(search, call);
	else if (!text_ends_with(call->code->file, PROCESS_FILE))
		search->outermost = call->code;
}

static const char *copy_text(struct arena *arena, const char *text)
{
	return text ? arena_text(arena, text, strlen(text)) : NULL;
}

void membership_read(struct loader *loader, const char *default_address, struct arena *arena,
		     struct membership *ret)
{
	_cleanup_(arena_deinit) struct arena scratch = ARENA_INIT(SCRATCH_BYTES_MAX);
	struct membership_search *search = arena_new(&scratch, struct membership_search, 1);
	struct python_runtime runtime;

	*ret = (struct membership){ .stage = MEMBERSHIP_NONE };
	if (!search || python_find_loaded(loader, &runtime))
		return;
	python_reader_init(&search->reader, loader->target, &runtime, &scratch);
	search->default_address = default_address;

	/* Any thread may be joining a group. Once there is one, only the main thread says more. */
	bool has_group = read_torch_group(search);
	struct membership group = search->found;

	search->found = (struct membership){ 0 };
	python_visit_calls(&search->reader, has_group, visit_call, search);
	if (has_group) {
		search->found.rank = group.rank;
		search->found.size = group.size;
		search->found.address = group.address;
		search->found.stage = group.stage;
	}
	if (search->rendezvous.launch.code)
		read_launcher(search);
	else if (has_group || read_torch_arguments(search))
		search->found.library = search->found.library ?: "torch";
	else if (read_jax(search))
		search->found.library = "jax";
	*ret = search->found;
	ret->address = copy_text(arena, ret->address);
	ret->run_id = copy_text(arena, ret->run_id);
}
