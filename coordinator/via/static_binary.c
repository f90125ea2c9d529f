// SPDX-License-Identifier: MIT
#include "coordinator/via/static_binary.h"

#include <fcntl.h>
#include <gelf.h>
#include <libgen.h>
#include <sys/stat.h>

#include "base/file.h"
#include "coordinator/hub/transport/agent_launch.h"

/* Return: NULL unless @elf is a static program for a CPU that hangdx runs on. */
static const char *cpu_of(Elf *elf)
{
	GElf_Ehdr header;
	GElf_Phdr segment;

	if (!gelf_getehdr(elf, &header) || !header.e_entry)
		return NULL;
	for (int i = 0; i < header.e_phnum; i++)
		if (!gelf_getphdr(elf, i, &segment) || segment.p_type == PT_INTERP)
			return NULL;
	if (header.e_machine == EM_X86_64)
		return "x86_64";
	return header.e_machine == EM_AARCH64 ? "aarch64" : NULL;
}

static int examine(const char *path, struct error *err, struct static_binary *ret)
{
	_cleanup_(closep) int path_fd = open(path, O_PATH | O_CLOEXEC);
	_cleanup_(closep) int fd = file_reopen_regular(path_fd, 0);
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return error_set(err, fd, "cannot read %s", path);
	elf_version(EV_CURRENT);

	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	const char *cpu = cpu_of(elf);

	elf_end(elf);
	if (!cpu || status.st_size > LAUNCH_BINARY_BYTES_MAX) {
		error_say(err, -ENOEXEC, "%s is not a static build of hangdx", path);
		error_remedy(err, "give the file hangdx from the archive that `make static` packs");
		return -ENOEXEC;
	}
	*ret = (struct static_binary){ path, cpu, status.st_size };
	return 0;
}

int static_binary_find(const char *path, struct arena *arena, struct error *err,
		       struct static_binary *ret)
{
	_cleanup_(freep) char *own = realpath("/proc/self/exe", NULL);

	*ret = (struct static_binary){ 0 };
	if (path)
		return examine(path, err, ret);
	if (examine("/proc/self/exe", NULL, ret) && own)
		examine(arena_printf(arena, "%s/static/hangdx", dirname(own)), NULL, ret);
	return 0;
}
