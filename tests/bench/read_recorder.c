// SPDX-License-Identifier: MIT
/*
 * Usage: read-recorder PID DUMPS
 * Print the seconds of CPU that reading a process's Flight Recorder takes: with nothing known, with
 * only its libraries known, and again after that. Then print those for loading a folder of dumps.
 */
#include "base/clock.h"
#include "coordinator/job_files/job_files.h"
#include "node/collectives/collectives.h"
#include "node/symbols/module.h"

#define MEMORY_MAX (64 << 20)
#define REPEATS 200

static double cpu_s(void)
{
	return (double)clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) / NS_PER_S;
}

static double time_reads(struct evidence_context context, int count, bool remember)
{
	double start_s = cpu_s();
	struct error err;

	for (int i = 0; i < count; i++) {
		_cleanup_(dictionary_deinit) struct dictionary dictionary =
			DICTIONARY_INIT(MEMORY_MAX);
		_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(MEMORY_MAX);
		struct sample sample = { 0 };

		context.sample = &sample;
		context.arena = &arena;
		context.dictionary = &dictionary;
		if (!remember && *context.memo)
			collectives_source.forget(NULL, take_ptr(*context.memo));
		if (collectives_source.gather(NULL, &context, &err) || !sample.recorder)
			exit(EXIT_FAILURE);
	}
	return (cpu_s() - start_s) / count;
}

int main(int argc, char **argv)
{
	_cleanup_(module_cache_destroyp) struct module_cache *modules = NULL;
	_cleanup_(capture_destroyp) struct capture *capture = NULL;
	_cleanup_(target_destroyp) struct target *target = NULL;
	void *memo = NULL;
	struct error err;

	if (argc != 3)
		return EXIT_CODE_USAGE;
	if (module_cache_create(&err, &modules) ||
	    target_create(strtoul(argv[1], NULL, 10), 0, &err, &target))
		return error_print(&err);

	struct evidence_context context = { .target = target, .modules = modules, .memo = &memo };
	printf("%g ", time_reads(context, 1, false));
	printf("%g ", time_reads(context, REPEATS, false));
	printf("%g ", time_reads(context, REPEATS, true));
	collectives_source.forget(NULL, memo);

	double start_s = cpu_s();
	if (job_files_load((const char *const *)argv + 2, 1, &err, &capture))
		return error_print(&err);
	printf("%g\n", cpu_s() - start_s);
	return 0;
}
