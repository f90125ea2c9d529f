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

/*
 * Two units of one library. With UNUSED, the first has functions of 16 KiB that nothing calls. Its
 * nested function lies in another's scope, as a lambda does.
 */
static const char first_unit[] =
	"extern volatile int sink;\n"
	"static inline __attribute__((always_inline)) void fill(void)\n"
	"{ __asm__ volatile(\".fill 16384,1,0\"); }\n"
	"#define LARGE(f) __attribute__((visibility(\"hidden\"))) void f() { sink++; fill(); }\n"
	"void first(void) { sink = 1;\n"
	"#if !defined __clang__ && !defined __cplusplus\n"
	"__attribute__((noinline)) void nested(void) { sink = 4; } nested();\n"
	"#endif\n"
	"}\n"
	"#ifdef UNUSED\n"
	"LARGE(a) LARGE(b) LARGE(c) LARGE(d)\n"
	"#endif\n";
static const char second_unit[] = "volatile int sink;\n"
				  "static inline void store(int value) { sink = value; }\n"
				  "void second(void) { store(2); store(3); }\n"
				  "#ifdef __cplusplus\n"
				  "namespace c10d { inline void wait() { sink = 5; } }\n"
				  "void third() { c10d::wait(); }\n"
				  "#endif\n";

/* The frames at each address of the library that @compiler makes of those, a line for each. */
static char *describe_library(const char *compiler, const char *flag)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(1 << 30);
	_cleanup_(image_destroyp) struct image *image = NULL;
	char folder[] = "/tmp/hangdx-lines-XXXXXX", *text = NULL;
	size_t size;
	GElf_Shdr code;

	require(mkdtemp(folder));
	require(system(arena_printf(/* NOLINT(cert-env33-c) */
				    &arena,
				    "cd %s && printf %%s '%s' >a.c && printf %%s '%s' >b.c && "
				    "%s %s -O1 -fdebug-prefix-map=%s=. -ffunction-sections -fPIC "
				    "-shared -nostdlib -Wl,--gc-sections a.c b.c && rm a.c b.c",
				    folder, first_unit, second_unit, compiler, flag, folder)) == 0);

	const char *path = arena_printf(&arena, "%s/a.out", folder);
	_cleanup_(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
	FILE *out = open_memstream(&text, &size);

	unlink(path);
	rmdir(folder);
	require(out && image_create(fd, &image) == 0 && image_section(image->elf, ".text", &code));
	for (uint64_t address = code.sh_addr; address < code.sh_addr + code.sh_size; address++) {
		struct line_site *site = lines_locate(image, &address, 1, &arena);
		struct frame frames[LINES_FRAMES_MAX];

		require(site);

		uint32_t count = lines_describe(image, site, "", &arena, frames);

		for_each_item(frame, &frames[0], count)
			fprintf(out, "%s %s:%u ", frame->function, frame->file, frame->line);
		fputc('\n', out);
	}
	fclose(out);
	return text;
}

TEST(test_code_that_the_linker_discarded_changes_no_frame)
{
	static const char *const compilers[] = {
		"gcc -gdwarf-2",   "gcc -gdwarf-4",
		"gcc -gdwarf-5",   "gcc -gdwarf-5 -fuse-ld=gold",
		"clang -gdwarf-4", "clang -gdwarf-5",
	};

	for_each_item(compiler, compilers, ARRAY_SIZE(compilers)) {
		_cleanup_(freep) char *expected = describe_library(*compiler, "");
		_cleanup_(freep) char *got = describe_library(*compiler, "-DUNUSED");

		assert_contains(expected, "first ./a.c:5");
		assert_contains(expected, "store ./b.c:2 second ./b.c:3");
		if (strcmp(got, expected))
			fail_msg("%s gives\n%.100s\nin place of\n%.100s", *compiler, got, expected);
	}
}

TEST(test_an_inlined_call_has_its_linkage_name_in_each_version)
{
	static const char *const compilers[] = { "gcc -gdwarf-2", "clang -gdwarf-3",
						 "gcc -gdwarf-4" };

	for_each_item(compiler, compilers, ARRAY_SIZE(compilers)) {
		_cleanup_(freep) char *frames = describe_library(*compiler, "-x c++");

		assert_contains(frames, "c10d::wait ./b.c:5");
	}
}

int main(int count _unused_, char **arguments)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_lines_of_each_compiler_and_version_are_those_of_libdw),
		cmocka_unit_test(test_code_that_the_linker_discarded_changes_no_frame),
		cmocka_unit_test(test_an_inlined_call_has_its_linkage_name_in_each_version),
	};

	files = arguments + 1;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
