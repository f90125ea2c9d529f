// SPDX-License-Identifier: MIT
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "base/file.h"
#include "base/text.h"
#include "coordinator/analysis/analysis.h"
#include "coordinator/analysis/gpu_profile.h"
#include "coordinator/report/report.h"

#define MEMORY_END (1ULL << 47)

static char folder[PATH_MAX];
static uint8_t memory[FUZZ_MEMORY_BYTES];

char *fuzz_text(const uint8_t *bytes, size_t size)
{
	char *text = calloc(1, size + 1);

	fuzz_claim(text);
	return memcpy(text, bytes, size);
}

static void remove_folder(void)
{
	_cleanup_(closedirp) DIR *dir = opendir(folder);

	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		unlinkat(dirfd(dir), entry->d_name, 0);
	rmdir(folder);
}

const char *fuzz_folder(void)
{
	if (*folder)
		return folder;
	snprintf(folder, sizeof(folder), "%s/hangdx-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	fuzz_claim(mkdtemp(folder) && atexit(remove_folder) == 0);
	return folder;
}

const char *fuzz_file(const char *name, const void *bytes, size_t size)
{
	static char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", fuzz_folder(), name);
	unlink(path); /* ext4 flushes a file that is truncated and written again */

	_cleanup_(closep) int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	fuzz_claim(file_write_all(fd, bytes, size) == 0);
	return path;
}

struct target *fuzz_process(const uint8_t *bytes, size_t size)
{
	static struct target *target;

	memset(memory, 0, sizeof(memory));
	memcpy(memory, bytes, MIN(size, sizeof(memory)));
	fuzz_claim(target || target_create(getpid(), 0, NULL, &target) == 0);
	return target;
}

/* The linker sends process_vm_readv() here. hangdx always reads into one buffer. */
ssize_t read_memory(pid_t pid, const struct iovec *to, unsigned long to_count,
		    const struct iovec *from,
		    unsigned long from_count) __asm__("__wrap_process_vm_readv");

ssize_t read_memory(pid_t pid _unused_, const struct iovec *to, unsigned long to_count _unused_,
		    const struct iovec *from, unsigned long from_count _unused_)
{
	uint64_t address = (uintptr_t)from->iov_base;

	if (to->iov_len && (address < FUZZ_MEMORY_START || address >= MEMORY_END)) {
		errno = EFAULT;
		return -1;
	}
	for (size_t done = 0, step; done < to->iov_len; done += step) {
		size_t at = (address + done) % sizeof(memory);

		step = MIN(to->iov_len - done, sizeof(memory) - at);
		memcpy((char *)to->iov_base + done, memory + at, step);
	}
	return (ssize_t)to->iov_len;
}

void fuzz_claim_plain(const char *text)
{
	fuzz_claim(!text || text_is_plain(text, strlen(text)));
}

void fuzz_claim_word(const char *text)
{
	fuzz_claim_plain(text);
	fuzz_claim(*text && *text != '-' && !strpbrk(text, " \"#$&'()*;<>?[\\`{|~"));
}

static void render(const struct capture *capture, const struct verdict *verdict,
		   const struct report_options *options)
{
	struct rendering rendering;
	struct error err = { 0 };

	if (report_render(capture, verdict, options, &err, &rendering))
		return;
	if (!text_equal(options->format, "pprof"))
		fuzz_claim(!memchr(rendering.bytes, '\033', rendering.size));
	free(rendering.bytes);
}

void fuzz_report(const struct capture *capture, const uint8_t *bytes, size_t size)
{
	static const char *const formats[] = { "text",	 "json", "markdown", "html",
					       "folded", "svg",	 "pprof",    "chrometrace" };
	_cleanup_(verdict_destroyp) struct verdict *verdict = NULL;
	_cleanup_(profile_destroyp) struct gpu_profile *profile = NULL;
	size_t choice = 0;

	for_each_item(byte, bytes, size)
		choice += *byte;
	if (analysis_judge(capture, &verdict))
		return;

	const char *format = formats[choice % ARRAY_SIZE(formats)];

	render(capture, verdict,
	       &(struct report_options){ .format = format, .tree = true, .has_job_text = true });
	render(capture, NULL, &(struct report_options){ .format = format, .all_frames = true });
	render(capture, verdict, &(struct report_options){ .format = format, .has_rank = true });
	if (!report_check_gpu_format(format, NULL) && !profile_create(capture, &profile) &&
	    profile->rank_count)
		render(capture, verdict,
		       &(struct report_options){ .format = format, .profile = profile });
}
