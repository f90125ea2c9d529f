// SPDX-License-Identifier: MIT
#include "base/arena.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/text.h"

#define BLOCK_MIN (4UL << 10)
#define BLOCK_MAX (4UL << 20)
/* An arena this large gets huge pages. Faults on small ones cost more than filling them. */
#define HUGE_FROM_BYTES (16UL << 20)
#define HUGE_BLOCK (16UL << 20)
#define RECENT_COUNT 1024

/* Under ASan each allocation is followed by a poisoned gap, so overruns are still caught. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define GAP 16
#else
#define GAP 0
#define ASAN_POISON_MEMORY_REGION(memory, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(memory, size) ((void)0)
#endif

struct arena_block {
	struct arena_block *next;
	size_t size;
	size_t used;
	size_t mapped; /* its length, if it is not from malloc() */
	char bytes[];
};

void arena_deinit(struct arena *arena)
{
	while (arena->blocks) {
		struct arena_block *block = arena->blocks;

		arena->blocks = block->next;
		ASAN_UNPOISON_MEMORY_REGION(block->bytes, block->size);
		if (block->mapped)
			munmap(block, block->mapped);
		else
			free(block);
	}
	*arena = ARENA_INIT(arena->limit);
}

static struct arena_block *map_block(size_t size)
{
	size_t length = sizeof(struct arena_block) + size;
	struct arena_block *block =
		mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (block == MAP_FAILED)
		return NULL;
	madvise(block, length, MADV_HUGEPAGE);
	block->mapped = length;
	return block;
}

static struct arena_block *add_block(struct arena *arena, size_t needed)
{
	bool is_huge = arena->used >= HUGE_FROM_BYTES;
	size_t usual = is_huge ? HUGE_BLOCK - sizeof(struct arena_block)
			       : MIN(MAX(arena->used, BLOCK_MIN), BLOCK_MAX);
	size_t size = MIN(MAX(needed, usual), arena->limit - arena->used);
	struct arena_block *block = size < needed ? NULL
				    : is_huge	  ? map_block(size)
						  : calloc(1, sizeof(*block) + size);

	if (!block)
		return NULL;
	block->size = size;
	arena->used += size;
	ASAN_POISON_MEMORY_REGION(block->bytes, size);

	/* A block that is full at once goes second, so the room left in the first is not lost. */
	struct arena_block **link =
		arena->blocks && needed >= usual ? &arena->blocks->next : &arena->blocks;
	block->next = *link;
	*link = block;
	return block;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
	struct arena_block *block = arena->blocks;
	size_t bytes, padded;

	if (__builtin_mul_overflow(count, size, &bytes) ||
	    bytes > MIN(arena->limit, SIZE_MAX / 2)) {
		arena->failed = true;
		return NULL;
	}
	padded = roundup(bytes + GAP, 8);
	if (!block || block->size - block->used < padded)
		block = add_block(arena, padded);
	if (!block) {
		arena->failed = true;
		return NULL;
	}

	void *memory = block->bytes + block->used;
	block->used += padded;
	ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
	return memory;
}

/* The capacity is not stored: it is @count rounded up to a power of two. */
void *arena_grow(struct arena *arena, void *items, uint32_t count, size_t size)
{
	if (!powerof2(count)) {
		memset((char *)items + count * size, 0, size);
		return items;
	}

	void *grown = arena_alloc(arena, count ? 2 * (size_t)count : 1, size);
	if (grown && count)
		memcpy(grown, items, count * size);
	return grown;
}

void arena_share_text(struct arena *arena)
{
	arena->recent = arena_new(arena, const char *, RECENT_COUNT);
}

const char *arena_text(struct arena *arena, const char *text, size_t length)
{
	if (!length)
		return "";

	bool plain = text_is_plain(text, length);
	const char **recent = plain && arena->recent
				      ? &arena->recent[XXH3_64bits(text, length) % RECENT_COUNT]
				      : NULL;
	if (recent && *recent && !strncmp(*recent, text, length) && !(*recent)[length])
		return *recent;

	char *copy = arena_alloc(arena, plain ? length + 1 : TEXT_ESCAPED_SIZE(length), 1);
	if (!copy)
		return "";
	if (plain)
		memcpy(copy, text, length);
	else
		text_escape(text, length, copy);
	if (recent)
		*recent = copy;
	return copy;
}

const char *arena_printf(struct arena *arena, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	int length = vsnprintf(NULL, 0, format, args);
	va_end(args);

	char *text = length < 0 ? NULL : arena_alloc(arena, (size_t)length + 1, 1);

	if (!text)
		return "";
	va_start(args, format);
	vsnprintf(text, (size_t)length + 1, format, args);
	va_end(args);
	return text;
}
