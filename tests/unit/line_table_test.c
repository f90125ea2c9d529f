// SPDX-License-Identifier: MIT
/* Line tables are read as libdw reads them. Further files to compare can be named as arguments. */
#include "node/symbols/line_table.h"

#include <fcntl.h>

#include "node/symbols/lines.h"
#include "tests/unit/unit.h"

#define ADDRESSES_MAX 4000
#define SOURCE "node/symbols/lines.c"

static char **files;

/* Return: how many of the addresses that it tried have a line. */
static uint32_t compare_with_libdw(const char *path)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(1 << 30);
	_cleanup_(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
	_cleanup_(image_destroyp) struct image *image = NULL;
	uint64_t addresses[ADDRESSES_MAX];
	uint32_t found = 0;
	GElf_Shdr text;

	require(image_create(fd, &image) == 0 && image_section(image->elf, ".text", &text));
	for (uint32_t i = 0; i < ADDRESSES_MAX; i++)
		addresses[i] = text.sh_addr + text.sh_size * i / ADDRESSES_MAX;

	struct line_site *sites = lines_locate(image, addresses, ADDRESSES_MAX, &arena);

	require(sites);
	for_each_item(site, sites, ADDRESSES_MAX) {
		Dwarf_Line *line =
			site->is_located ? dwarf_getsrc_die(&site->unit, site->row.address) : NULL;
		struct line_table table;
		int number = 0;

		dwarf_lineno(line, &number);
		assert_int_equal(site->row.line, number);
		if (!number)
			continue;
		assert_true(line_table_open(image, &site->unit, &table));
		assert_string_equal(line_table_path(&table, site->row.file, &arena),
				    dwarf_linesrc(line, NULL, NULL));
		found++;
	}
	return found;
}

TEST(test_lines_of_each_compiler_and_version_are_those_of_libdw)
{
	static const char *const compilers[] = {
		"gcc -gdwarf-2",
		"gcc -gdwarf-4 -gz",
		"gcc -gdwarf-5 -flto",
		"gcc -gdwarf64 -g",
		"clang -gdwarf-3",
		"clang -gdwarf-4",
		"clang -gdwarf-5 -ffunction-sections",
	};
	char path[] = "/tmp/hangdx-lines-XXXXXX", command[512];
	_cleanup_(closep) int fd = mkstemp(path);

	require(fd >= 0);
	for_each_item(compiler, compilers, ARRAY_SIZE(compilers)) {
		snprintf(command, sizeof(command),
			 "%s -D_GNU_SOURCE -I. -O2 -shared -fPIC %s -o %s", *compiler, SOURCE,
			 path);
		require(system(command) == 0); /* NOLINT(cert-env33-c) */
		assert_true(compare_with_libdw(path) > ADDRESSES_MAX / 2);
	}
	unlink(path);
	for (char **file = files; *file; file++)
		assert_true(compare_with_libdw(*file) > 0);
}

int main(int count _unused_, char **arguments)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_lines_of_each_compiler_and_version_are_those_of_libdw),
	};

	files = arguments + 1;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
