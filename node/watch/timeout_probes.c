// SPDX-License-Identifier: MIT
#include "node/watch/timeout_probes.h"

#include "base/reader.h"
#include "node/evidence/bpf_load.h"
#include "timeouts.skel.h"

#define RETIRED_MAX 1024
#define LABEL_DEATH_SHIFT 32 /* the PID is below it */
#define HIT_PAGES 1	     /* for each CPU */
#define SYMBOLS_MAX 4	     /* in one shared object */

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
	struct perf_buffer *hits;
	timeout_probes_callback callback;
	void *context;
	struct uprobes retired[RETIRED_MAX];
	size_t retired_count;
};

static void on_hit(void *context, int cpu _unused_, void *bytes, __u32 size)
{
	struct timeout_probes *probes = context;
	struct reader reader = READER_INIT(bytes, size);
	uint64_t label = reader_le(&reader, sizeof(label));

	probes->callback(probes->context, (uint32_t)label, label >> LABEL_DEATH_SHIFT);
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
		probes->hits = perf_buffer__new(bpf_map__fd(probes->programs->maps.hits), HIT_PAGES,
						on_hit, NULL, probes, NULL);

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
	return perf_buffer__epoll_fd(probes->hits);
}

void timeout_probes_collect(struct timeout_probes *probes)
{
	perf_buffer__consume(probes->hits);
}

static void programs_destroyp(struct timeouts_bpf **programs)
{
	timeouts_bpf__destroy(*programs);
}

static struct timeouts_bpf *load_labelled(const struct timeout_probes *probes, uint64_t label)
{
	_cleanup_(programs_destroyp) struct timeouts_bpf *copy = timeouts_bpf__open();

	if (!copy || bpf_map__reuse_fd(copy->maps.hits, bpf_map__fd(probes->programs->maps.hits)) ||
	    timeouts_bpf__load(copy) ||
	    bpf_map__update_elem(copy->maps.label, &(uint32_t){ 0 }, sizeof(uint32_t), &label,
				 sizeof(label), BPF_ANY))
		return NULL;
	return take_ptr(copy);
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
	/* The probe keeps its program once that is closed. */
	_cleanup_(programs_destroyp) struct timeouts_bpf *copy =
		fd < 0 ? NULL
		       : load_labelled(probes, (uint64_t)death << LABEL_DEATH_SHIFT | target->pid);
	const struct uprobe_places place = { .offsets = { address - code->start + code->offset },
					     .count = 1 };

	return copy && !uprobes_attach(uprobes, copy->progs.note_timeout, target->pid, fd, &place);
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
