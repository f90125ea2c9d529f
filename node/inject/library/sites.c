// SPDX-License-Identifier: MIT
#include "node/inject/library/sites.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/uio.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "node/python/layout.h"

#define SITE_PROBES_MAX 16
#define CAREFUL_WALKS 16
#define OWNER_C_STACK 3 /* from 3.12, a frame with this owner or a higher one runs no code */
#define REFERENCE_TAGS UINT64_C(3)

static struct {
	void *(*thread_state)(void); /* NULL if there is no interpreter whose layout is known */
	int (*is_finalizing)(void);
	uint64_t code_type;
	struct python_offsets offsets;
	int minor;
	uint32_t sound_walks;
	uint32_t frame_count;
} python;

/* A careful walk reads through the kernel, so that a wrong layout cannot crash the job. */
struct walk {
	bool is_careful;
	bool has_failed;
	uint32_t count;
	struct frame_record frames[RECORDS_SITE_FRAMES];
};

static void adopt_layout(const struct python_layout *layout, const char *runtime)
{
	python.offsets = layout->offsets;
	python.minor = layout->minor;
	/* The thread state is the one struct read here that moves between patch releases. */
	if (runtime && layout->published.thread_frame)
		memcpy(&python.offsets.thread_frame, runtime + layout->published.thread_frame,
		       sizeof(python.offsets.thread_frame));
	python.code_type = (uintptr_t)dlsym(RTLD_DEFAULT, "PyCode_Type");
	python.is_finalizing =
		dlsym(RTLD_DEFAULT, "Py_IsFinalizing") ?: dlsym(RTLD_DEFAULT, "_Py_IsFinalizing");
	if (python.is_finalizing)
		python.thread_state = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
}

void sites_init(void)
{
	const char *(*get_version)(void) = dlsym(RTLD_DEFAULT, "Py_GetVersion");
	const char *version = get_version ? get_version() : "";
	bool is_free_threaded = strstr(version, "free-threading");

	for_each_item(layout, &python_layouts[0], python_layout_count) {
		char prefix[16];

		snprintf(prefix, sizeof(prefix), "3.%d.", layout->minor);
		if (text_starts_with(version, prefix) && layout->free_threaded == is_free_threaded)
			adopt_layout(layout, dlsym(RTLD_DEFAULT, "_PyRuntime"));
	}
}

static uint64_t read_carefully(struct walk *walk, uint64_t address)
{
	uint64_t word = 0;
	int saved = errno;
	struct iovec to = { &word, sizeof(word) }, from = { (void *)address, sizeof(word) };

	walk->has_failed |= process_vm_readv(getpid(), &to, 1, &from, 1, 0) != sizeof(word);
	errno = saved;
	return word;
}

static inline uint64_t read_word(struct walk *walk, uint64_t address)
{
	uint64_t word;

	if (walk->is_careful)
		return read_carefully(walk, address);
	memcpy(&word, (const void *)address, sizeof(word));
	return word;
}

static bool is_shim(struct walk *walk, uint64_t frame)
{
	int32_t at = python.offsets.frame_marker;

	return python.minor >= 12 &&
	       (uint8_t)(read_word(walk, frame + at - at % 8) >> at % 8 * 8) >= OWNER_C_STACK;
}

static void walk_frames(struct walk *walk, uint64_t state)
{
	const struct python_offsets *offsets = &python.offsets;
	uint64_t holder = offsets->thread_frame ? state + offsets->thread_frame
						: read_word(walk, state + offsets->thread_cframe) +
							  offsets->cframe_frame;
	uint64_t frame = read_word(walk, holder);

	for (int steps = 0; frame && walk->count < RECORDS_SITE_FRAMES && !walk->has_failed &&
			    steps < 2 * RECORDS_SITE_FRAMES;
	     steps++, frame = read_word(walk, frame + offsets->frame_previous)) {
		if (is_shim(walk, frame))
			continue;

		uint64_t code = read_word(walk, frame + offsets->frame_code) & ~REFERENCE_TAGS;
		uint64_t instruction = read_word(walk, frame + offsets->frame_instruction);

		if (!code || read_word(walk, code + offsets->object_type) != python.code_type) {
			walk->has_failed = true;
			return;
		}
		walk->frames[walk->count++] =
			(struct frame_record){ code, read_word(walk, code + offsets->code_name),
					       python.minor <= 10 ? (uint32_t)instruction
								  : instruction };
	}
}

static uint64_t hash_frames(const struct walk *walk)
{
	uint64_t hash = 0;

	for_each_item(frame, &walk->frames[0], walk->count) {
		hash = library_scatter(
			hash ^ (frame->code + (frame->name << 13) + (frame->instruction << 27)));
		hash ^= hash >> 32;
	}
	return hash ?: 1;
}

static void keep_frames(struct kernels_record *record, struct site_record *site,
			const struct walk *walk)
{
	uint32_t end = shared_add(python.frame_count, walk->count);

	if (end > RECORDS_FRAMES)
		return;
	site->first_frame = end - walk->count;
	memcpy(&record->frames[site->first_frame], walk->frames,
	       walk->count * sizeof(*walk->frames));
	shared_store(site->frame_count, walk->count);
}

static uint32_t find_site(struct kernels_record *record, const struct walk *walk)
{
	uint64_t hash = hash_frames(walk);

	for (uint64_t i = 0; i < SITE_PROBES_MAX; i++) {
		uint32_t index = (hash + i) % RECORDS_SITES;
		struct site_record *site = &record->sites[index];

		if (!shared_load(site->hash) && shared_claim(site->hash, hash))
			keep_frames(record, site, walk);
		if (shared_load(site->hash) == hash)
			return index + 1;
	}
	return 0;
}

uint32_t sites_here(struct kernels_record *record)
{
	void *(*thread_state)(void) = shared_load(python.thread_state);
	/* At its end, the interpreter frees the states of threads that still run. */
	void *state = thread_state && !python.is_finalizing() ? thread_state() : NULL;
	struct walk walk;

	if (!state)
		return 0;
	walk.is_careful = shared_load(python.sound_walks) < CAREFUL_WALKS;
	walk.has_failed = false;
	walk.count = 0;
	walk_frames(&walk, (uintptr_t)state);
	if (walk.has_failed && walk.is_careful)
		shared_store(python.thread_state, NULL);
	if (walk.has_failed || !walk.count)
		return 0;
	if (walk.is_careful)
		shared_add(python.sound_walks, 1);
	return find_site(record, &walk);
}
