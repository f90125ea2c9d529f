// SPDX-License-Identifier: MIT
#include "node/symbols/members.h"

#include <dwarf.h>
#include <errno.h>

#include "base/text.h"

#define UNNAMED_DEPTH_MAX 4

static bool find_struct(Dwarf_Die *unit, const char *name, size_t length, Dwarf_Die *ret)
{
	for (int end = dwarf_child(unit, ret); !end; end = dwarf_siblingof(ret, ret)) {
		const char *own =
			dwarf_tag(ret) == DW_TAG_structure_type ? dwarf_diename(ret) : NULL;

		if (own && strncmp(own, name, length) == 0 && !own[length] &&
		    !dwarf_hasattr(ret, DW_AT_declaration))
			return true;
	}
	return false;
}

/* The members of a struct or union that has no name count as those of @owner. */
static bool find_member(Dwarf_Die *owner, const char *name, int depth, uint64_t *ret_offset,
			Dwarf_Die *ret_type)
{
	Dwarf_Attribute attribute;
	Dwarf_Die member, type;

	for (int end = dwarf_child(owner, &member); !end; end = dwarf_siblingof(&member, &member)) {
		const char *own = dwarf_diename(&member);
		uint64_t offset = 0, inner = 0;

		if (dwarf_tag(&member) != DW_TAG_member || (own && !text_equal(own, name)) ||
		    !dwarf_formref_die(dwarf_attr(&member, DW_AT_type, &attribute), &type) ||
		    (dwarf_attr(&member, DW_AT_data_member_location, &attribute) &&
		     dwarf_formudata(&attribute, &offset)))
			continue;
		*ret_type = type;
		if (own || (depth < UNNAMED_DEPTH_MAX &&
			    find_member(&type, name, depth + 1, &inner, ret_type))) {
			*ret_offset = offset + inner;
			return true;
		}
	}
	return false;
}

int members_find(struct image *image, const char *path, uint64_t *ret_offset, uint64_t *ret_size)
{
	const char *colon = strchr(path, ':'), *name = colon ? colon + 1 : path;
	const char *dot = strchrnul(name, '.');
	Dwarf *dwarf = image_dwarf(image);
	Dwarf_Die top, owner, type;
	Dwarf_CU *unit = NULL;

	while (dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &top, NULL) == 0) {
		const char *unit_name = dwarf_diename(&top) ?: "";

		if ((colon && !memmem(unit_name, strlen(unit_name), path, colon - path)) ||
		    !find_struct(&top, name, dot - name, &owner))
			continue;
		*ret_offset = 0;
		type = owner;
		if (*dot && !find_member(&owner, dot + 1, 0, ret_offset, &type))
			break;
		return dwarf_aggregate_size(&type, ret_size) ? -ENOENT : 0;
	}
	return -ENOENT;
}
