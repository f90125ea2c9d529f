// SPDX-License-Identifier: MIT
#include "node/symbols/image.h"

#include <elfutils/libdwelf.h>
#include <lzma.h>
#include <sys/mman.h>

#include "base/array.h"
#include "base/text.h"
#include "bpf/cpu.h"

#define BUILD_ID_MAX 32
#define MINI_SIZE_MAX (64 << 20)
/* libdw unpacks every compressed section when it opens a file. A larger file gets no lines. */
#define UNPACKED_MAX (256 << 20)
#define MINI_STEP (64 << 10)
#define XZ_MEMORY_MAX (128 << 20)

#ifdef CPU_X86
#define OUR_MACHINE EM_X86_64
#else
#define OUR_MACHINE EM_AARCH64
#endif

DEFINE_CLEANUP(Elf, elf_end)

static bool is_for_this_cpu(Elf *elf)
{
	GElf_Ehdr header;

	return elf && gelf_getehdr(elf, &header) && header.e_ident[EI_CLASS] == ELFCLASS64 &&
	       header.e_ident[EI_DATA] == ELFDATA2LSB && header.e_machine == OUR_MACHINE;
}

static Elf *map_elf(int fd)
{
	elf_version(EV_CURRENT);

	_cleanup_(elf_endp) Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);

	/* Without the descriptor, libelf has the bytes only if it could map them. */
	if (!is_for_this_cpu(elf) || elf_cntl(elf, ELF_C_FDDONE) || !elf_rawfile(elf, NULL))
		return NULL;
	return take_ptr(elf);
}

int image_create(int fd, struct image **ret)
{
	_cleanup_(image_destroyp) struct image *image = calloc(1, sizeof(*image));

	if (!image)
		return -ENOMEM;
	image->elf = map_elf(fd);
	if (!image->elf)
		return -ENOEXEC;
	image->eh_frame = dwarf_getcfi_elf(image->elf);
	*ret = take_ptr(image);
	return 0;
}

void image_destroy(struct image *image)
{
	if (!image)
		return;
	dwarf_end(image->dwarf);
	dwarf_cfi_end(image->eh_frame);
	elf_end(image->mini);
	elf_end(image->debug);
	elf_end(image->elf);
	free(image->ranges);
	free(image->mini_bytes);
	free(image);
}

void image_release_pages(const struct image *image)
{
	Elf *files[] = { image->elf, image->debug };

	for_each_item(file, files, ARRAY_SIZE(files)) {
		size_t size;
		char *bytes = elf_rawfile(*file, &size);

		if (bytes)
			madvise(bytes, size, MADV_DONTNEED);
	}
}

static bool is_same_build(Elf *elf, Elf *debug)
{
	const void *ours, *theirs;
	ssize_t size = dwelf_elf_gnu_build_id(elf, &ours);
	size_t file_size;
	GElf_Word crc;

	if (size > 0)
		return dwelf_elf_gnu_build_id(debug, &theirs) == size &&
		       memcmp(ours, theirs, size) == 0;

	const char *bytes = elf_rawfile(debug, &file_size);

	return bytes && dwelf_elf_gnu_debuglink(elf, &crc) &&
	       lzma_crc32((const uint8_t *)bytes, file_size, 0) == crc;
}

int image_add_debug_file(struct image *image, int fd)
{
	_cleanup_(elf_endp) Elf *debug = map_elf(fd);

	if (image->debug || !debug || !is_same_build(image->elf, debug))
		return -ENOEXEC;
	image->debug = take_ptr(debug);
	return 0;
}

static void *unpack_xz(const Elf_Data *packed, size_t *ret_size)
{
	_cleanup_(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
	_cleanup_(freep) uint8_t *bytes = NULL;
	lzma_ret result = lzma_stream_decoder(&stream, XZ_MEMORY_MAX, 0);
	size_t capacity = 0;

	stream.next_in = packed->d_buf;
	stream.avail_in = packed->d_size;
	while (result == LZMA_OK && stream.total_out < MINI_SIZE_MAX) {
		if (array_reserve(bytes, capacity, stream.total_out + MINI_STEP))
			return NULL;
		stream.next_out = bytes + stream.total_out;
		stream.avail_out = capacity - stream.total_out;
		result = lzma_code(&stream, LZMA_FINISH);
	}
	*ret_size = stream.total_out;
	return result == LZMA_STREAM_END ? take_ptr(bytes) : NULL;
}

Elf *image_mini_debug_info(struct image *image)
{
	GElf_Shdr header;
	size_t size;

	if (image->tried_mini)
		return image->mini;
	image->tried_mini = true;

	const Elf_Data *data =
		elf_rawdata(image_section(image->elf, ".gnu_debugdata", &header), NULL);

	image->mini_bytes = data && data->d_buf ? unpack_xz(data, &size) : NULL;

	_cleanup_(elf_endp) Elf *mini =
		image->mini_bytes ? elf_memory(image->mini_bytes, size) : NULL;

	image->mini = is_for_this_cpu(mini) ? take_ptr(mini) : NULL;
	return image->mini;
}

static bool has_usable_dwarf(Elf *elf)
{
	uint64_t unpacked = 0;
	GElf_Shdr header;
	GElf_Chdr packing;

	if (!image_section(elf, ".debug_info", &header) &&
	    !image_section(elf, ".debug_frame", &header))
		return false;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getchdr(section, &packing))
			unpacked += packing.ch_size < UNPACKED_MAX ? packing.ch_size : UNPACKED_MAX;
	return unpacked < UNPACKED_MAX;
}

Dwarf *image_dwarf(struct image *image)
{
	if (image->tried_dwarf || image->skip_dwarf)
		return image->dwarf;
	image->tried_dwarf = true;

	Elf *elf = has_usable_dwarf(image->debug) ? image->debug : image->elf;

	image->dwarf = has_usable_dwarf(elf) ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
	return image->dwarf;
}

const char *image_build_id(const struct image *image, struct arena *arena)
{
	char text[2 * BUILD_ID_MAX + 1] = "";
	const void *bytes;
	ssize_t size = dwelf_elf_gnu_build_id(image->elf, &bytes);

	for (ssize_t i = 0; i < size && i < BUILD_ID_MAX; i++)
		snprintf(&text[2 * i], 3, "%02x", ((const uint8_t *)bytes)[i]);
	return arena_printf(arena, "%s", text);
}

const char *image_debug_link(const struct image *image)
{
	GElf_Word crc;

	return dwelf_elf_gnu_debuglink(image->elf, &crc) ?: "";
}

uint32_t image_code_segments(const struct image *image,
			     struct image_segment ret[IMAGE_SEGMENTS_MAX])
{
	uint32_t count = 0;
	GElf_Phdr header;

	for (int i = 0; count < IMAGE_SEGMENTS_MAX && gelf_getphdr(image->elf, i, &header); i++)
		if (header.p_type == PT_LOAD && header.p_flags & PF_X)
			ret[count++] = (struct image_segment){ header.p_offset, header.p_filesz,
							       header.p_vaddr };
	return count;
}

struct reader image_code(const struct image *image, uint64_t address)
{
	struct image_segment segments[IMAGE_SEGMENTS_MAX];
	uint32_t count = image_code_segments(image, segments);
	size_t size = 0;
	const char *bytes = elf_rawfile(image->elf, &size);

	for_each_item(segment, segments, count) {
		struct reader file = READER_INIT(bytes, size);
		uint64_t skipped = address - segment->address;

		if (skipped >= segment->size)
			continue;
		reader_seek(&file, segment->offset + skipped);

		const void *start = reader_take(&file, segment->size - skipped);

		return READER_INIT(start, start ? segment->size - skipped : 0);
	}
	return READER_INIT(NULL, 0);
}

Elf_Scn *image_section(Elf *elf, const char *name, GElf_Shdr *ret_header)
{
	size_t names;

	if (!elf || elf_getshdrstrndx(elf, &names))
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, ret_header) &&
		    text_equal(elf_strptr(elf, names, ret_header->sh_name) ?: "", name))
			return section;
	return NULL;
}
