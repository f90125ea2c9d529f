// SPDX-License-Identifier: MIT
#include "node/symbols/notes.h"

#include <errno.h>

#include "base/text.h"

#define NOTE_TYPE_USDT 3

static const char *take_string(struct reader *reader)
{
	const char *start = (const char *)reader->bytes + reader->at;

	return reader_take(reader, strnlen(start, reader_left(reader)) + 1) ?: "";
}

static bool parse_note(struct reader note, const char *name, struct usdt_note *ret)
{
	ret->address = reader_le(&note, sizeof(uint64_t));
	reader_take(&note, sizeof(uint64_t)); /* the base, which only prelinking made matter */
	ret->semaphore = reader_le(&note, sizeof(uint64_t));

	const char *provider = take_string(&note), *probe = take_string(&note);
	size_t length = strlen(provider);

	ret->arguments = take_string(&note);
	return !note.failed && text_starts_with(name, provider) && name[length] == ':' &&
	       text_equal(name + length + 1, probe);
}

int notes_find_usdt(const struct image *image, const char *name, uint64_t nth,
		    struct usdt_note *ret)
{
	GElf_Shdr header;
	Elf_Scn *section = image_section(image->elf, ".note.stapsdt", &header);
	Elf_Data *data = section && header.sh_type == SHT_NOTE ? elf_getdata(section, NULL) : NULL;
	size_t at = 0, owner, body;
	GElf_Nhdr note;

	while (data && (at = gelf_getnote(data, at, &note, &owner, &body)))
		if (note.n_type == NOTE_TYPE_USDT &&
		    parse_note(READER_INIT((const char *)data->d_buf + body, note.n_descsz), name,
			       ret) &&
		    !nth--)
			return 0;
	return -ENOENT;
}
