// SPDX-License-Identifier: MIT
#include "node/gpu/probes/usdt.h"

#include "base/cleanup.h"
#include "base/text.h"

#define OPERAND_BYTES_MAX 48

/* Return: true if all of @text is a number, or is empty. */
static bool parse_value(const char *text, __s32 *ret)
{
	char *end;
	long value = strtol(text, &end, 0);

	*ret = (__s32)value;
	return !*end && value == *ret;
}

#ifdef CPU_X86
/* Return: the DWARF number of the register @name, of 64 or 32 bits; or -1. */
static int find_register(const char *name)
{
	static const char *const names[] = { "ax", "dx", "cx", "bx", "si", "di", "bp", "sp" };
	char *end;

	if (name[0] != '%' || (name[1] != 'r' && name[1] != 'e'))
		return -1;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (text_equal(name + 2, names[i]))
			return (int)i;

	long number = strtol(name + 2, &end, 10);

	return number >= 8 && number < REG_PC && (!*end || text_equal(end, "d")) ? (int)number : -1;
}

/* "$5", "%rdi" or "-20(%rbp)" */
static enum usdt_place split(char *text, const char **ret_register, const char **ret_value)
{
	if (text[0] == '$') {
		*ret_value = text + 1;
		return USDT_CONSTANT;
	}
	if (!strchr(text, '(')) {
		*ret_register = text;
		return USDT_REGISTER;
	}
	*ret_value = strsep(&text, "(");
	*ret_register = strsep(&text, ")");
	return USDT_MEMORY;
}
#else
static int find_register(const char *name)
{
	uint64_t number;

	if (text_equal(name, "sp"))
		return REG_SP;
	if ((name[0] != 'x' && name[0] != 'w') || text_to_number(name + 1, REG_RETURN, &number))
		return -1;
	return (int)number;
}

/* "5", "x0", "[x1]" or "[sp, 16]" */
static enum usdt_place split(char *text, const char **ret_register, const char **ret_value)
{
	if (text[0] != '[') {
		bool is_register = find_register(text) >= 0;

		*(is_register ? ret_register : ret_value) = text;
		return is_register ? USDT_REGISTER : USDT_CONSTANT;
	}
	text[strcspn(text, "]")] = '\0';
	*ret_register = strsep(&text, ",") + 1;
	*ret_value = text ? text + strspn(text, " #") : "";
	return USDT_MEMORY;
}
#endif

static struct usdt_argument parse_operand(char *text, long size)
{
	const char *name = "", *value = "";
	struct usdt_argument argument = { .place = split(text, &name, &value), .size = size };
	int number = argument.place == USDT_CONSTANT ? 0 : find_register(name);

	if (number < 0 || size < 1 || size > 8 || !parse_value(value, &argument.value))
		return (struct usdt_argument){ .place = USDT_UNKNOWN };
	argument.slot = SAVED_REGISTER_SLOT(number);
	return argument;
}

void usdt_parse(const char *text, struct usdt_argument ret[USDT_ARGUMENTS_MAX])
{
	memset(ret, 0, USDT_ARGUMENTS_MAX * sizeof(*ret));
	for (int i = 0; i < USDT_ARGUMENTS_MAX; i++) {
		char operand[OPERAND_BYTES_MAX], *end;
		long size = strtol(text, &end, 10); /* negative if it is signed */

		if (*end++ != '@')
			return;

		size_t length = strcspn(end, *end == '[' ? "]" : " ");

		length += end[length] == ']';
		snprintf(operand, sizeof(operand), "%.*s", (int)length, end);
		if (length < sizeof(operand) && size >= -8)
			ret[i] = parse_operand(operand, labs(size));
		text = end + length;
	}
}
