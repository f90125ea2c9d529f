// SPDX-License-Identifier: MIT
#include "node/symbols/members.h"

#include <dwarf.h>
#include <errno.h>

#include "base/text.h"

static bool find_child(Dwarf_Die *parent, int tag, const char *name, size_t length, Dwarf_Die *ret)
{
	for (int end = dwarf_child(parent, ret); !end; end = dwarf_siblingof(ret, ret)) {
		const char *own = dwarf_tag(ret) == tag ? dwarf_diename(ret) : NULL;

		if (own && strncmp(own, name, length) == 0 && !own[length] &&
		    !dwarf_hasattr(ret, DW_AT_declaration))
			return true;
	}
	return false;
}

static int measure(Dwarf_Die *member, uint64_t *ret_offset, uint64_t *ret_size)
{
	Dwarf_Attribute attribute;
	Dwarf_Die type;

	if (dwarf_formudata(dwarf_attr(member, DW_AT_data_member_location, &attribute),
			    ret_offset) ||
	    !dwarf_formref_die(dwarf_attr(member, DW_AT_type, &attribute), &type) ||
	    dwarf_aggregate_size(&type, ret_size))
		return -ENOENT;
	return 0;
}

int members_find(struct image *image, const char *path, uint64_t *ret_offset, uint64_t *ret_size)
{
	const char *dot = strchr(path, '.');
	Dwarf *dwarf = dot ? image_dwarf(image) : NULL;
	Dwarf_Die top, type, member;
	Dwarf_CU *unit = NULL;

	while (dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &top, NULL) == 0) {
		if (!find_child(&top, DW_TAG_structure_type, path, dot - path, &type))
			continue;
		if (!find_child(&type, DW_TAG_member, dot + 1, strlen(dot + 1), &member))
			break;
		return measure(&member, ret_offset, ret_size);
	}
	return -ENOENT;
}
