// SPDX-License-Identifier: MIT
#include "node/inject/library/next.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <strings.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "protocol/injection.h"

#define VERSION_MIN 4
#define PAIRS 65536
#define PAIR_PROBES_MAX 64
#define DEFAULT_PLUGIN "libnccl-profiler.so"

/* NCCL also reports the ancestors of what a plugin asks for. */
#define BELOW_PROXY (PROFILE_STEP | PROFILE_NETWORK)
#define BELOW_OPERATION (PROFILE_PROXY | BELOW_PROXY | PROFILE_CHANNEL)
#define ANY_OPERATION (PROFILE_COLLECTIVE | PROFILE_TRANSFER | BELOW_OPERATION)
#define ANY_COPY (PROFILE_COPY_COLLECTIVE | PROFILE_COPY_SYNC | PROFILE_COPY_BATCH)

/* An event for which both plugins have a handle. */
struct pair {
	union handle handle; /* NCCL's */
	union handle ours;
	void *theirs;
	bool is_open;
};

/* An operation is named as a parent long after its stop, so others must not wear it out. */
enum pool {
	POOL_OPERATIONS,
	POOL_OTHERS,
	POOL_COUNT
};

bool next_is_loaded;

static struct {
	pthread_mutex_t lock; /* for loading */
	bool was_tried;
	const struct profiler *plugin;
	int version;
	int mask; /* it may keep the address, and change this at any time */
	int *nccl_mask;
	void *contexts[RECORDS_COMMUNICATORS];
	bool has_refused[RECORDS_COMMUNICATORS];
	struct pair (*pairs)[PAIRS];
	uint64_t pair_counts[POOL_COUNT];
} next = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* As NCCL does it. */
static void *open_library(const char *name)
{
	char path[PATH_MAX];

	if (strcasecmp(name, "STATIC_PLUGIN") == 0)
		return dlopen(NULL, RTLD_NOW);

	void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);

	if (library || strchr(name, '/'))
		return library;
	snprintf(path, sizeof(path), "libnccl-profiler-%s.so", name);
	return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static void load(const struct profiler_setup *setup)
{
	const char *name = getenv(INJECTION_NEXT_PROFILER);
	bool is_named = name && *name;

	if (is_named && strcasecmp(name, "none") == 0)
		return;

	void *library = open_library(is_named ? name : DEFAULT_PLUGIN);

	for (int version = setup->version; library && version >= VERSION_MIN; version--) {
		char symbol[32];

		snprintf(symbol, sizeof(symbol), "ncclProfiler_v%d", version);
		next.plugin = dlsym(library, symbol);
		next.version = version;
		if (!next.plugin)
			continue;
		/* Another copy of this library would name itself as the next, for ever. */
		if (dlsym(library, RECORDS_SYMBOL) && text_equal(next.plugin->name, "hangdx"))
			return;
		next.pairs = library_reserve(POOL_COUNT * sizeof(*next.pairs));
		shared_store(next_is_loaded, next.pairs != NULL);
		break;
	}
	if (next_is_loaded || (!library && !is_named))
		return;
	hangdx_records.has_lost_next = true;
	if (setup->log)
		setup->log(PROFILER_LOG_WARNING, PROFILER_LOG_ALWAYS, "hangdx", 0,
			   "hangdx: the profiler plugin %s gets no events: %s",
			   is_named ? name : DEFAULT_PLUGIN,
			   library ? "it has no version of the interface from 4 to 6"
				   : "it cannot be loaded");
}

/* Return: the events that the plugin wants now, of which NCCL has then been told. */
static int share_mask(void)
{
	static const int known[] = { PROFILE_GROUP_CALL - 1, PROFILE_COPY_COLLECTIVE - 1, -1 };
	int mask = shared_load(next.mask) & known[next.version - VERSION_MIN];
	int *nccl_mask = shared_load(next.nccl_mask);

	if (nccl_mask && shared_load(*nccl_mask) != (mask | OPERATIONS_MASK))
		shared_store(*nccl_mask, mask | OPERATIONS_MASK);
	return mask;
}

union handle next_open(union handle context, const struct profiler_setup *setup)
{
	pthread_mutex_lock(&next.lock);
	if (!next.was_tried)
		load(setup);
	next.was_tried = true;
	pthread_mutex_unlock(&next.lock);
	if (!next_is_loaded) {
		shared_store(*setup->mask, OPERATIONS_MASK);
		return context;
	}

	void *theirs = NULL;
	int failure = next.version == 4 ? next.plugin->init_v4(&theirs, &next.mask, setup->name,
							       setup->hash, setup->node_count,
							       setup->size, setup->rank, setup->log)
					: next.plugin->init(&theirs, setup->hash, &next.mask,
							    setup->name, setup->node_count,
							    setup->size, setup->rank, setup->log);

	shared_store(next.nccl_mask, setup->mask);
	share_mask();
	if (!context.pointer)
		return (union handle){ .pointer = failure ? NULL : theirs };
	next.contexts[context.slot] = theirs;
	next.has_refused[context.slot] = failure;
	return context;
}

/* Return: false if the plugin does not know the communicator. */
static bool find_context(union handle context, void **ret)
{
	bool is_ours = handle_kind(context) == HANDLE_CONTEXT;

	*ret = is_ours ? next.contexts[context.slot] : context.pointer;
	return is_ours ? !next.has_refused[context.slot] : context.pointer != NULL;
}

void next_close(union handle context)
{
	void *theirs;

	if (find_context(context, &theirs) && theirs)
		next.plugin->finalize(theirs);
}

static struct pair *find_pair(union handle handle)
{
	struct pair *pair = &next.pairs[handle.slot % POOL_COUNT][handle.number % PAIRS];

	return shared_load(pair->handle.pointer) == handle.pointer ? pair : NULL;
}

static struct pair split(union handle handle)
{
	if (handle_kind(handle) == HANDLE_FOREIGN)
		return (struct pair){ .theirs = handle.pointer };
	if (handle_kind(handle) != HANDLE_PAIR)
		return (struct pair){ .ours = handle };

	const struct pair *pair = find_pair(handle);

	return pair ? (struct pair){ .ours = pair->ours, .theirs = pair->theirs }
		    : (struct pair){ 0 };
}

/* Without room, it is hangdx that goes without. */
static union handle join(union handle ours, void *theirs)
{
	enum pool pool = ours.kind == HANDLE_OPERATION ? POOL_OPERATIONS : POOL_OTHERS;

	if (!ours.pointer || !theirs)
		return theirs ? (union handle){ .pointer = theirs } : ours;
	for (int i = 0; i < PAIR_PROBES_MAX; i++) {
		union handle handle =
			handle_make(HANDLE_PAIR, pool, shared_add(next.pair_counts[pool], 1));
		struct pair *pair = &next.pairs[pool][handle.number % PAIRS];

		if (!shared_claim(pair->is_open, true))
			continue;
		pair->ours = ours;
		pair->theirs = theirs;
		shared_store(pair->handle.pointer, handle.pointer);
		return handle;
	}
	shared_store(hangdx_records.has_lost_events, true);
	return (union handle){ .pointer = theirs };
}

static bool is_wanted(uint64_t type, int mask)
{
	if (next.version == 4 && type >= PROFILE_GROUP_CALL)
		return false;
	switch (type) {
	case PROFILE_GROUP_CALL:
		return mask & ~PROFILE_PROXY_CONTROL;
	case PROFILE_COLLECTIVE_CALL:
		return mask & (type | PROFILE_COLLECTIVE | BELOW_OPERATION | ANY_COPY);
	case PROFILE_TRANSFER_CALL:
		return mask & (type | PROFILE_TRANSFER | BELOW_OPERATION);
	case PROFILE_GROUP:
		return mask & (type | ANY_OPERATION);
	case PROFILE_COLLECTIVE:
	case PROFILE_TRANSFER:
		return mask & (type | BELOW_OPERATION);
	case PROFILE_PROXY:
	case PROFILE_STEP:
		return mask & (type | BELOW_PROXY);
	default:
		/* NCCL reports the rest only because this plugin has asked, now or earlier. */
		return type != PROFILE_CHANNEL || mask & PROFILE_CHANNEL;
	}
}

/* Version 4 knows no calls, and has an operation's group for its parent. */
static void *parent_for_v4(const struct profiler_event *event, void *parent)
{
	if (event->type == PROFILE_COLLECTIVE)
		return event->collective.group;
	return event->type == PROFILE_TRANSFER ? event->transfer.group : parent;
}

union handle next_start(union handle context, int version, const struct profiler_event *event)
{
	struct profiler_event copy = { 0 };
	void *their_context, *theirs = NULL;

	memcpy(&copy, event, version == 4 ? PROFILER_EVENT_V4_SIZE : sizeof(copy));
	copy.type = version == 4 ? (uint8_t)copy.type : copy.type;

	struct pair parent = operations_is_proxied(copy.type, &copy)
				     ? (struct pair){ .theirs = copy.parent }
				     : split((union handle){ .pointer = copy.parent });
	union handle ours = operations_start(context, parent.ours, copy.type, &copy);

	copy.parent = version > 4 && next.version == 4 ? parent_for_v4(&copy, parent.theirs)
						       : parent.theirs;
	if (is_wanted(copy.type, share_mask()) && find_context(context, &their_context))
		next.plugin->start(their_context, &theirs, &copy);
	return join(ours, theirs);
}

void next_note(union handle handle, int state, void *arguments)
{
	struct pair pair = split(handle);

	operations_note(pair.ours, state);
	if (pair.theirs)
		next.plugin->note(pair.theirs, state, arguments);
}

void next_stop(union handle handle)
{
	struct pair both = split(handle);
	struct pair *pair = handle_kind(handle) == HANDLE_PAIR ? find_pair(handle) : NULL;

	operations_stop(both.ours);
	if (both.theirs)
		next.plugin->stop(both.theirs);
	if (pair)
		shared_store(pair->is_open, false);
}
