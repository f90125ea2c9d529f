// SPDX-License-Identifier: MIT
#include "node/collectives/locate.h"

#include <sys/param.h>

#include "base/clock.h"
#include "node/collectives/layout.h"
#include "node/collectives/work_queue.h"

#define SEARCH_BYTES_MAX (64UL << 20)
#define SEARCH_CHUNK_WORDS 8192
#define SEARCH_INTERVAL_NS (10 * NS_PER_S) /* a recorder is made when it is first needed */
#define HEAP_ALIGNMENT 16

/* The registry is a std::unordered_map from a backend's name to a pointer. */
#define NODE_KEY STL_HASH_NODE_VALUE
#define NODE_VALUE (NODE_KEY + STL_STRING_SIZE)
#define NODE_SIZE (NODE_VALUE + 8)
#define REGISTRY_SYMBOL                                                                        \
	"_ZZN4c10d17getFlightRecorderERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEEE" \
	"8registry"

enum variable_kind {
	VARIABLE_RECORDER,
	VARIABLE_REGISTRY, /* its first node */
	VARIABLE_HOOK,
};

static const struct recorder_library {
	const char *file;
	const char *backend;
	const char *instances[3]; /* the name that it has in different releases */
	const char *registry;
	const char *hook;
} libraries[LOCATE_LIBRARIES] = {
	{ "libtorch_cpu.so",
	  "gloo",
	  { "_ZZN4c10d14FlightRecorderIN3c105EventEE3getEvE8instance" },
	  REGISTRY_SYMBOL,
	  NULL },
	{ "libtorch_cuda.so",
	  "nccl",
	  { "_ZZN4c10d14FlightRecorderIN3c104cuda9CUDAEventEE3getEvE8instance",
	    "_ZZN4c10d14FlightRecorderIN2at4cuda9CUDAEventEE3getEvE8instance" },
	  NULL,
	  "_ZZN4c10d5nccl224NCCLCachingAllocatorHook11getInstanceEvE8instance" },
};

static void add_variable(struct library_variables *variables, uint64_t address,
			 enum variable_kind kind)
{
	if (variables->count < LOCATE_VARIABLES_MAX)
		variables->items[variables->count++] = (struct variable_place){ address, kind };
}

static void look_up(const struct recorder_library *library, const struct loaded_module *module,
		    struct library_variables *variables)
{
	struct extent symbol;

	for (const char *const *name = library->instances; *name && !variables->has_symbols;
	     name++) {
		variables->has_symbols =
			!module_find_symbol(module, *name, SYMBOL_VARIABLE, &symbol);
		if (variables->has_symbols)
			add_variable(variables, symbol.address, VARIABLE_RECORDER);
	}
	if (variables->has_symbols && library->registry &&
	    !module_find_symbol(module, library->registry, SYMBOL_VARIABLE, &symbol))
		add_variable(variables, symbol.address + STL_HASH_FIRST_NODE, VARIABLE_REGISTRY);
	if (library->hook && !module_find_symbol(module, library->hook, SYMBOL_VARIABLE, &symbol)) {
		variables->has_symbols = true;
		add_variable(variables, symbol.address, VARIABLE_HOOK);
	}
}

static void try_pointer(struct target *target, uint64_t address, uint64_t pointer,
			struct library_variables *variables)
{
	uint8_t buffer[LAYOUT_RECORDER_SIZE];
	struct stl_object object;
	struct ring_state state;
	struct stl_span key;

	if (stl_load(target, pointer, sizeof(buffer), buffer, &object))
		return;
	if (layout_any_fits(&object, &state))
		add_variable(variables, address, VARIABLE_RECORDER);
	else if (stl_string(&object, NODE_KEY, &key) && key.count &&
		 key.count < LOCATE_BACKEND_MAX &&
		 layout_peek(target, stl_word(&object, NODE_VALUE), &state))
		add_variable(variables, address, VARIABLE_REGISTRY);
	else if (work_queues_is_hook(target, &object))
		add_variable(variables, address, VARIABLE_HOOK);
}

static bool may_be_on_heap(const struct mappings *mappings, const struct extent *bss,
			   uint64_t pointer)
{
	if (!pointer || pointer % HEAP_ALIGNMENT || pointer - bss->address < bss->size)
		return false;

	const struct mapping *mapping = mappings_find(mappings, pointer);
	return !mapping || (mapping->writable && !mapping->inode); /* the heap may have grown */
}

static int search_bss(struct target *target, const struct loaded_module *module,
		      struct library_variables *variables)
{
	uint64_t words[SEARCH_CHUNK_WORDS];
	const struct mappings *mappings;
	struct extent bss;

	variables->count = 0;
	variables->searched_ns = clock_monotonic_ns();
	if (module_find_section(module, ".bss", &bss))
		return 0;

	int result = target_mappings(target, &mappings);
	uint64_t size = MIN(bss.size, SEARCH_BYTES_MAX);
	for (uint64_t at = 0; !result && at < size; at += sizeof(words)) {
		size_t count = MIN(size - at, sizeof(words)) / sizeof(*words);

		result = target_read(target, bss.address + at, count * sizeof(*words), words);
		for (size_t i = 0; !result && i < count; i++)
			if (may_be_on_heap(mappings, &bss, words[i]))
				try_pointer(target, bss.address + at + i * sizeof(*words), words[i],
					    variables);
	}
	return result;
}

static int find_variables(const struct recorder_library *library, struct module_cache *modules,
			  struct target *target, struct library_variables *variables)
{
	struct loaded_module module;

	if (variables->has_symbols ||
	    (variables->searched_ns &&
	     clock_monotonic_ns() - variables->searched_ns < SEARCH_INTERVAL_NS))
		return 0;

	int result = module_load_named(modules, target, library->file, &module);
	if (result)
		return result;
	look_up(library, &module, variables);
	return variables->has_symbols ? 0 : search_bss(target, &module, variables);
}

static void add_place(struct recorder_places *places, uint64_t address, const char *backend)
{
	for_each_item(place, places->items, places->count)
		if (place->address == address)
			return;
	if (!address || places->count == FLIGHT_LOGS_MAX)
		return;
	places->items[places->count].address = address;
	snprintf(places->items[places->count++].backend, LOCATE_BACKEND_MAX, "%s", backend);
}

static int add_registered(struct target *target, uint64_t address, struct recorder_places *places)
{
	for (size_t i = 0; address && i < FLIGHT_LOGS_MAX; i++) {
		char backend[LOCATE_BACKEND_MAX];
		uint8_t buffer[NODE_SIZE];
		struct stl_object node;
		int result = stl_load(target, address, sizeof(buffer), buffer, &node)
				     ?: stl_read_string(target, &node, NODE_KEY, sizeof(backend),
							backend);

		if (result)
			return result;
		add_place(places, stl_word(&node, NODE_VALUE), backend);
		address = stl_word(&node, STL_HASH_NODE_NEXT);
	}
	return 0;
}

static int add_places(const struct recorder_library *library,
		      const struct library_variables *variables, struct target *target,
		      struct recorder_places *places)
{
	for_each_item(variable, variables->items, variables->count) {
		uint64_t pointer;
		int result = target_read_u64(target, variable->address, &pointer);

		if (!result && variable->kind == VARIABLE_REGISTRY)
			result = add_registered(target, pointer, places);
		else if (!result && variable->kind == VARIABLE_HOOK)
			places->hook = pointer;
		else if (!result)
			add_place(places, pointer, library->backend);
		if (result)
			return result;
	}
	places->searched |= !variables->has_symbols;
	return 0;
}

int locate_recorders(struct locator *locator, struct module_cache *modules, struct target *target,
		     struct recorder_places *ret)
{
	*ret = (struct recorder_places){ 0 };
	for (size_t i = 0; i < LOCATE_LIBRARIES; i++) {
		struct library_variables *variables = &locator->libraries[i];
		int result = find_variables(&libraries[i], modules, target, variables);

		/* Every build has the first library. */
		if (result == -ENOENT && i > 0)
			continue;
		result = result ?: add_places(&libraries[i], variables, target, ret);
		if (result) {
			*variables = (struct library_variables){ 0 };
			return result;
		}
	}
	return 0;
}
