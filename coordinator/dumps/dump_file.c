// SPDX-License-Identifier: MIT
#include "coordinator/dumps/dump_file.h"

#include <sys/param.h>

#include "base/text.h"
#include "base/text_file.h"
#include "coordinator/dumps/pickle.h"

#define SNIFF_BYTES 4096

static bool has_key_of_dump(const char *bytes, size_t size)
{
	static const char *const keys[] = {
		"pg_config", "entries", "comm_lib_version", "nccl_comm_state", "record_id",
	};

	for_each_item(key, keys, ARRAY_SIZE(keys))
		if (memmem(bytes, size, *key, strlen(*key)))
			return true;
	return false;
}

/* So that a dump in UTF-16 is refused by name, and not passed over as some other file. */
static void keep_ascii(char *text, size_t size)
{
	size_t length = 0;

	for (size_t i = 0; i < size; i++)
		if (text[i] && (unsigned char)text[i] < 0x80)
			text[length++] = text[i];
	text[length] = '\0';
}

/* JSON has no comments, but a dump that opens with one should be refused, not passed over. */
static bool opens_an_object(const char *text)
{
	while (text) {
		text += strspn(text, " \t\r\n");
		if (*text == '#' || text_starts_with(text, "//"))
			text = strpbrk(text, "\r\n");
		else if (!text_starts_with(text, "/*"))
			return *text == '{';
		else if ((text = strstr(text, "*/")))
			text += strlen("*/");
	}
	return false;
}

bool dump_file_is_dump(const char *bytes, size_t size)
{
	char start[SNIFF_BYTES + 1];
	size_t length = MIN(size, SNIFF_BYTES);

	if (pickle_has_magic(bytes, length))
		return has_key_of_dump(bytes, length);
	memcpy(start, bytes, length);
	keep_ascii(start, length);
	return opens_an_object(start) && has_key_of_dump(start, strlen(start));
}

int dump_file_parse(const char *bytes, size_t size, struct arena *arena, struct error *err,
		    struct value **ret)
{
	if (pickle_has_magic(bytes, size))
		return pickle_parse(bytes, size, arena, err, ret);
	if (strlen(bytes) != size)
		return error_say(err, -EILSEQ, "it is not UTF-8 text; save it as UTF-8");
	if (text_starts_with(bytes, TEXT_FILE_BYTE_ORDER_MARK))
		bytes += strlen(TEXT_FILE_BYTE_ORDER_MARK);
	return value_from_json(bytes, arena, err, ret);
}
