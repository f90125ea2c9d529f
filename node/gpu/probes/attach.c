// SPDX-License-Identifier: MIT
#include "node/gpu/probes/attach.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/text.h"
#include "node/gpu/nccl/layout.h"
#include "node/gpu/probes/functions.h"
#include "node/gpu/probes/usdt.h"

#define SYMBOL_BYTES_MAX 64
#define ENDBR_SIZE 4
#define COMPARE_SIZE 10 /* cmpl $constant, offset(%rip) */
#define KERNEL_MINOR_BITS 20
#define NCCL_EVENTS (1U << GPU_EVENT_COLLECTIVE | 1U << GPU_EVENT_TRANSFER)
#define KERNEL_EVENTS (1U << GPU_EVENT_KERNEL)

struct probed_library {
	struct attachment *attachment;
	const struct mappings *mappings;
	const struct mapping *code;
	struct loaded_module loaded;
	int fd;
	uint32_t events; /* those that are wanted of it */
};

struct attach_plan {
	struct uprobe_places entries;
	struct uprobe_places exits;
};

static struct probed_process *shared_of(const struct attachment *attachment)
{
	return &attachment->programs->processes[attachment->index];
}

/* Return: where @address lies in the library's file, or 0. */
static uint64_t file_offset(const struct probed_library *library, uint64_t address)
{
	const struct mapping *mapping = mappings_find(library->mappings, address);

	if (!mapping || mapping->inode != library->code->inode ||
	    mapping->device != library->code->device)
		return 0;
	return address - mapping->start + mapping->offset;
}

static bool add_place(const struct probed_library *library, uint64_t address, uint64_t semaphore,
		      union probe_site site, struct uprobe_places *places)
{
	uint64_t offset = file_offset(library, address);

	for_each_item(known, &places->offsets[0], places->count)
		if (*known == offset)
			return false;
	if (!offset || places->count == UPROBE_PLACES_MAX)
		return false;
	site.process = library->attachment->index;
	places->offsets[places->count] = offset;
	places->semaphores[places->count] = semaphore ? file_offset(library, semaphore) : 0;
	places->cookies[places->count++] = site.cookie;
	return true;
}

static int attach(const struct probed_library *library, const struct bpf_program *program,
		  const struct uprobe_places *places)
{
	return uprobes_attach(&library->attachment->uprobes, program,
			      library->attachment->target->pid, library->fd, places);
}

static bool add_returns(const struct probed_library *library, const struct extent *symbol,
			union probe_site site, struct uprobe_places *exits)
{
	uint64_t returns[RETURNS_MAX];
	uint32_t count = module_find_returns(&library->loaded, symbol, returns);

	if (exits->count + count > UPROBE_PLACES_MAX)
		return false;
	for_each_item(address, &returns[0], count)
		add_place(library, *address, 0, site, exits);
	return count;
}

/*
 * The kernel emulates a probed push or jump, but steps over anything else, at three times the cost.
 * So a probe goes after an endbr64, and after the comparison with which the driver's functions
 * begin. Neither touches the stack or an argument.
 */
static uint64_t cheapest_entry(const struct probed_library *library _unused_,
			       const struct extent *symbol)
{
	size_t skipped = 0;
#ifdef CPU_X86
	uint8_t code[ENDBR_SIZE + COMPARE_SIZE];

	if (symbol->size <= sizeof(code) ||
	    target_read(library->attachment->target, symbol->address, sizeof(code), code))
		return symbol->address;
	if (memcmp(code, "\xf3\x0f\x1e\xfa", ENDBR_SIZE) == 0)
		skipped += ENDBR_SIZE;
	if (memcmp(code + skipped, "\x81\x3d", 2) == 0)
		skipped += COMPARE_SIZE;
#endif
	return symbol->address + skipped;
}

/* Return: true if the library has any symbol of the function. */
static bool add_function(const struct probed_library *library, size_t index,
			 struct attach_plan *plan)
{
	const struct function *function = &functions[index];
	union probe_site site = { .index = index,
				  .word_count = function->word_count,
				  .communicator = function->communicator,
				  .has_config = function->has_config };
	bool is_found = false;

	for (size_t i = 0; i < FUNCTION_SUFFIXES_MAX && function->suffixes[i]; i++) {
		char name[SYMBOL_BYTES_MAX];
		struct extent symbol;

		snprintf(name, sizeof(name), "%s%s", function->name, function->suffixes[i]);
		if (module_find_symbol(&library->loaded, name, SYMBOL_FUNCTION, &symbol))
			continue;
		site.is_timed = !library->attachment->skips_returns &&
				add_returns(library, &symbol, site, &plan->exits);
		is_found |= add_place(library, cheapest_entry(library, &symbol), 0, site,
				      &plan->entries);
	}
	return is_found;
}

static int attach_functions(const struct probed_library *library)
{
	const struct gpu_bpf *bpf = library->attachment->programs->bpf;
	struct attach_plan plan = { 0 };
	uint32_t events = 0;

	for (size_t i = 0; i < function_count; i++)
		if (library->events & 1U << functions[i].event && add_function(library, i, &plan))
			events |= 1U << functions[i].event;

	/* The ends first: a call that was seen to begin must not seem to last for ever. */
	int result = attach(library, bpf->progs.leave_call, &plan.exits)
			     ?: attach(library, bpf->progs.enter_call, &plan.entries);

	if (!result)
		library->attachment->events |= events;
	return result;
}

static int attach_nccl(const struct probed_library *library)
{
	struct probed_process *shared = shared_of(library->attachment);
	struct nccl_layout layout;

	if (nccl_layout_from_dwarf(&library->loaded, &layout) == 0) {
		shared->hash_offset = layout.members[NCCL_HASH].offset;
		shared->counters_offset = layout.members[NCCL_LAUNCHED].offset;
	}
	return attach_functions(library);
}

/* @needed has a bit for each argument that the program cannot do without. */
static int attach_usdt(const struct probed_library *library, const char *name, unsigned int needed,
		       const struct bpf_program *program, uint8_t *site_count)
{
	struct uprobe_places places = { 0 };
	struct usdt_site found;

	for (uint32_t nth = 0; !module_find_usdt(&library->loaded, name, nth, &found); nth++) {
		if (*site_count == USDT_SITES_MAX)
			return -E2BIG;

		struct usdt_argument *arguments = shared_of(library->attachment)->usdt[*site_count];

		usdt_parse(found.arguments, arguments);
		for (int i = 0; i < USDT_ARGUMENTS_MAX; i++)
			if (needed >> i & 1 && arguments[i].place == USDT_UNKNOWN)
				return -ENOTSUP;
		add_place(library, found.address, found.semaphore,
			  (union probe_site){ .index = (*site_count)++ }, &places);
	}
	return places.count ? attach(library, program, &places) : -ENOENT;
}

/* Both timing probes fire for each kernel, so only one is attached. */
static int attach_parcagpu(const struct probed_library *library)
{
	const struct gpu_bpf *bpf = library->attachment->programs->bpf;
	uint8_t site_count = 0;
	int result = attach_usdt(library, "parcagpu:cuda_correlation", 0x1, bpf->progs.correlate,
				 &site_count);

	if (result)
		return result;
	result = attach_usdt(library, "parcagpu:activity_batch", 0x3, bpf->progs.time_batch,
			     &site_count);
	if (result == -ENOENT || result == -ENOTSUP)
		result = attach_usdt(library, "parcagpu:kernel_executed", 0x87,
				     bpf->progs.time_kernel, &site_count);
	if (!result)
		library->attachment->events |= KERNEL_EVENTS;
	return result;
}

static int attach_library(struct probed_library *library,
			  int (*attach_function)(const struct probed_library *library))
{
	struct attachment *attachment = library->attachment;
	_cleanup_(closep) int fd = target_open_mapping(attachment->target, library->code);
	struct stat namespace;

	if (fd < 0 || fstatat(attachment->target->proc_fd, "ns/pid", &namespace, 0))
		return fd < 0 ? fd : error_code(-errno);
	shared_of(attachment)->namespace_device =
		major(namespace.st_dev) << KERNEL_MINOR_BITS | minor(namespace.st_dev);
	shared_of(attachment)->namespace_inode = namespace.st_ino;
	library->fd = fd;
	return module_load(attachment->modules, attachment->target, library->code, &library->loaded)
		       ?: attach_function(library);
}

bool attach_extend(struct attachment *attachment, uint32_t events)
{
	const struct mappings *mappings;
	bool is_complete = true;

	if (target_mappings(attachment->target, &mappings))
		return false;

	const struct mapping *copies[NCCL_COPIES_MAX] = { NULL };

	nccl_find_copies(attachment->modules, attachment->target, copies);

	const struct {
		const struct mapping *code;
		uint32_t events;
		int (*attach_function)(const struct probed_library *library);
	} parts[] = {
		{ mappings_find_library(mappings, NAME_CUDA_DRIVER_OBJECT),
		  ~(NCCL_EVENTS | KERNEL_EVENTS), attach_functions },
		{ copies[0], NCCL_EVENTS, attach_nccl },
		{ mappings_find_code(mappings, "libparcagpu"), KERNEL_EVENTS, attach_parcagpu },
	};

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		struct probed_library library = { .attachment = attachment,
						  .mappings = mappings,
						  .code = parts[i].code,
						  .events = events & parts[i].events };

		if (!library.events || attachment->libraries_tried >> i & 1)
			continue;
		is_complete &= library.code != NULL;
		if (!library.code)
			continue;
		attachment->libraries_tried |= 1U << i;

		int result = attach_library(&library, parts[i].attach_function);

		if (result)
			error_set(&attachment->failure, result, "cannot probe %s",
				  text_basename(library.code->path));
	}
	return is_complete;
}
