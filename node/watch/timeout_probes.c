// SPDX-License-Identifier: MIT
#include "node/watch/timeout_probes.h"

#include "base/reader.h"
#include "node/evidence/bpf_load.h"
#include "timeouts.skel.h"

#define RETIRED_MAX 1024
#define COOKIE_DEATH_SHIFT 32 /* the PID is below it */
#define SYMBOLS_MAX 4	      /* in one shared object */

static const struct timeout_functions {
	const char *object;
	enum watchdog_death death;
	const char *symbols[SYMBOLS_MAX];
} rows[] = {
#define TIMEOUT_FUNCTIONS(object, death, ...) { object, death, { __VA_ARGS__ } },
#include "protocol/libraries/all.inc"
};
_Static_assert(ARRAY_SIZE(rows) * SYMBOLS_MAX <= 32, "a set has a bit for each symbol");

struct timeout_probes {
	struct timeouts_bpf *programs;
	struct ring_buffer *hits;
	timeout_probes_callback callback;
	void *context;
	struct uprobes retired[RETIRED_MAX];
	size_t retired_count;
};

static int on_hit(void *context, void *bytes, size_t size)
{
	struct timeout_probes *probes = context;
	struct reader reader = READER_INIT(bytes, size);
	uint64_t cookie = reader_le(&reader, sizeof(cookie));

	probes->callback(probes->context, (uint32_t)cookie, cookie >> COOKIE_DEATH_SHIFT);
	/* Stop after each, or a process that passes a probe in a loop would keep us here. */
	return -EAGAIN;
}

int timeout_probes_create(timeout_probes_callback callback, void *context,
			  struct timeout_probes **ret)
{
	struct timeout_probes *probes = calloc(1, sizeof(*probes));

	if (!probes)
		return -ENOMEM;
	probes->callback = callback;
	probes->context = context;
	bpf_load_prepare();
	probes->programs = timeouts_bpf__open_and_load();
	if (probes->programs)
		probes->hits = ring_buffer__new(bpf_map__fd(probes->programs->maps.hits), on_hit,
						probes, NULL);

	if (probes->hits) {
		*ret = probes;
		return 0;
	}

	int result = error_code(-errno);

	timeouts_bpf__destroy(probes->programs);
	free(probes);
	return result;
}

int timeout_probes_fd(const struct timeout_probes *probes)
{
	return ring_buffer__epoll_fd(probes->hits);
}

void timeout_probes_collect(struct timeout_probes *probes)
{
	size_t most = bpf_map__max_entries(probes->programs->maps.hits) / sizeof(uint64_t);

	while (most-- && ring_buffer__consume(probes->hits) == -EAGAIN)
		;
}

/* By the file's descriptor, since it may be in a container, or have been replaced. */
static bool attach(struct timeout_probes *probes, struct target *target, uint64_t address,
		   enum watchdog_death death, struct uprobes *uprobes)
{
	const struct mappings *mappings;
	const struct mapping *code =
		target_mappings(target, &mappings) ? NULL : mappings_find(mappings, address);

	if (!code || !code->executable || !code->inode)
		return false;

	_cleanup_(closep) int fd = target_open_mapping(target, code);
	const struct uprobe_places place = { .offsets = { address - code->start + code->offset },
					     .cookies = { (uint64_t)death << COOKIE_DEATH_SHIFT |
							  target->pid },
					     .count = 1 };

	return fd >= 0 && !uprobes_attach(uprobes, probes->programs->progs.note_timeout,
					  target->pid, fd, &place);
}

static bool attach_in(struct timeout_probes *probes, size_t row, const struct loaded_module *module,
		      struct target *target, struct timeout_probe_set *set)
{
	bool has_any = false;

	for (size_t i = 0; i < SYMBOLS_MAX && rows[row].symbols[i]; i++) {
		uint32_t bit = 1U << (row * SYMBOLS_MAX + i);
		struct extent function;

		if (!(set->attached & bit) &&
		    !module_find_symbol(module, rows[row].symbols[i], SYMBOL_FUNCTION, &function) &&
		    attach(probes, target, function.address, rows[row].death, &set->uprobes))
			set->attached |= bit;
		has_any |= (set->attached & bit) != 0;
	}
	return has_any;
}

bool timeout_probes_attach(struct timeout_probes *probes, struct module_cache *modules,
			   struct target *target, struct timeout_probe_set *set)
{
	bool is_covered = true;

	for (size_t row = 0; row < ARRAY_SIZE(rows); row++) {
		struct loaded_module module;
		int result = module_load_named(modules, target, rows[row].object, &module);
		bool has_probe = !result && attach_in(probes, row, &module, target, set);

		if (result != -ENOENT && rows[row].death == DEATH_NONE)
			is_covered &= has_probe;
	}
	return is_covered;
}

void timeout_probes_retire(struct timeout_probes *probes, struct timeout_probe_set *set)
{
	if (!set->attached) {
		uprobes_deinit(&set->uprobes);
		return;
	}
	if (probes->retired_count == RETIRED_MAX)
		timeout_probes_remove_retired(probes);
	probes->retired[probes->retired_count++] = set->uprobes;
	*set = (struct timeout_probe_set){ 0 };
}

bool timeout_probes_remove_retired(struct timeout_probes *probes)
{
	if (!probes->retired_count)
		return false;
	uprobes_deinit(&probes->retired[--probes->retired_count]);
	return true;
}
