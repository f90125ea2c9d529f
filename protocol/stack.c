// SPDX-License-Identifier: MIT
#include "protocol/stack.h"

#include <ctype.h>

#include "base/text.h"
#include "protocol/libraries/libraries.h"

/* clang-format off */
const struct codec_type frame_codec = CODEC_TYPE(frame,
	CODEC_ENUM(1, frame, kind, FRAME_KERNEL),
	CODEC_TEXT(2, frame, function),
	CODEC_TEXT(3, frame, file),
	CODEC_UINT(4, frame, line),
	CODEC_TEXT(5, frame, module),
	CODEC_UINT(6, frame, address),
	CODEC_BOOL(7, frame, inlined));

const struct codec_type stack_codec = CODEC_TYPE(stack,
	CODEC_UINT(1, stack, id),
	CODEC_ARRAY(2, stack, frames, frame_count, frame_codec, STACK_FRAMES_MAX),
	CODEC_TEXT(3, stack, incomplete));
/* clang-format on */

const char *frame_kind_name(enum frame_kind kind)
{
	return kind == FRAME_PYTHON ? "python" : kind == FRAME_KERNEL ? "kernel" : "native";
}

bool frame_file_is_library(const char *file)
{
	static const char *const homes[] = { "/lib/python", "/lib64/python" };

	if (text_starts_with(file, "<frozen ") || strstr(file, "/site-packages/") ||
	    strstr(file, "/dist-packages/") || library_name_is(NAME_FRAMEWORK_FILE, file))
		return true;
	for_each_item(home, homes, ARRAY_SIZE(homes)) {
		const char *found = strstr(file, *home);

		if (found && isdigit((unsigned char)found[strlen(*home)]))
			return true;
	}
	return false;
}

bool frame_is_plumbing(const struct frame *frame)
{
	return frame->kind == FRAME_NATIVE &&
	       (library_name_is(NAME_PLUMBING_OBJECT, text_basename(frame->module)) ||
		library_name_is(NAME_PLUMBING_FUNCTION, frame->function));
}

bool frame_is_users(const struct frame *frame, bool in_python)
{
	const char *module = text_basename(frame->module);

	if (frame->kind == FRAME_PYTHON)
		return !frame_file_is_library(frame->file);
	return frame->kind == FRAME_NATIVE && !in_python && *module && *module != '[' &&
	       !strstr(module, ".so") && !frame_is_plumbing(frame);
}
