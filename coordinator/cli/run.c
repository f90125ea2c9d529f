// SPDX-License-Identifier: MIT
#include "coordinator/cli/run.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/flags.h"
#include "base/text.h"
#include "coordinator/cli/run_watch.h"
#include "protocol/injection.h"

#define YAMA_SCOPE "/proc/sys/kernel/yama/ptrace_scope"
#define ASAN_ANY_ORDER "verify_asan_link_order=0"
#define RECORDER_SIZE "2000"
#define PLUGIN_PATH_MAX 255 /* NCCL cuts a longer one, so that is refused */
#define LIBRARY_BYTES_MAX (16 << 20)
#define KERNELS_ENTRY "InitializeInjection"
#define SETTINGS_BYTES_MAX (4 << 20)

/* As a shell has them. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

struct run_options {
	const char *library;
	bool kernels;
	bool nccl_events;
	bool allow_attach;
	bool watch;
};

static const char *variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

static bool is_library(const char *path)
{
	return path && text_equal(text_basename(path), INJECTION_LIBRARY);
}

static int set_variable(const char *name, const char *value, struct error *err)
{
	return setenv(name, value, true) ? error_set(err, -errno, "cannot set %s", name) : 0;
}

static int find_library(const char *chosen, struct arena *arena, struct error *err,
			char ret[PATH_MAX])
{
	static const char *const folders[] = { ".", "../lib/hangdx", "../lib", "../lib64" };
	char program[PATH_MAX];

	if (chosen && !realpath(chosen, ret))
		return error_set(err, -errno, "cannot find %s", chosen);
	if (chosen && !is_library(ret))
		return error_say(err, -EINVAL, "%s is not named " INJECTION_LIBRARY, ret);
	if (chosen)
		return 0;
	if (!realpath("/proc/self/exe", program))
		return error_set(err, -errno, "cannot tell where hangdx is installed");
	*strrchr(program, '/') = '\0';
	for_each_item(folder, &folders[0], ARRAY_SIZE(folders))
		if (realpath(arena_printf(arena, "%s/%s/" INJECTION_LIBRARY, program, *folder),
			     ret))
			return 0;
	error_say(err, -ENOENT, "there is no " INJECTION_LIBRARY " in %s or in its ../lib/hangdx",
		  program);
	error_remedy(err, "put it beside hangdx, or name it with --library");
	return -ENOENT;
}

/* NCCL and CUDA pass over a library that they cannot load, which would show only in a hang. */
static int check_library(const char *path, const struct run_options *options, struct error *err)
{
	_cleanup_(freep) char *bytes = NULL;
	size_t size;
	int result = file_read(AT_FDCWD, path, LIBRARY_BYTES_MAX, &bytes, &size);

	if (result)
		return error_set(err, result, "cannot read %s", path);
	if (!text_starts_with(bytes, ELFMAG))
		return error_say(err, -ENOEXEC, "%s is not a library", path);
	if (options->nccl_events && strlen(path) > PLUGIN_PATH_MAX)
		return error_say(err, -ENAMETOOLONG,
				 "NCCL cannot load a plugin whose path has more than %d bytes: %s",
				 PLUGIN_PATH_MAX, path);
	if (!options->kernels || memmem(bytes, size, KERNELS_ENTRY, sizeof(KERNELS_ENTRY)))
		return 0;
	error_say(err, -ENOTSUP, "%s was built without CUDA's headers, which --kernels needs",
		  path);
	error_remedy(err, "build it again with `make CUDA_HOME=/path/to/cuda`");
	return -ENOTSUP;
}

/* PyTorch up to 2.10 has it off. From 2.8, each rank warns if the older name is set at all. */
static int turn_recorder_on(struct error *err)
{
	if (variable("TORCH_FR_BUFFER_SIZE") || variable("TORCH_NCCL_TRACE_BUFFER_SIZE"))
		return 0;
	return set_variable("TORCH_FR_BUFFER_SIZE", RECORDER_SIZE, err);
}

/*
 * Only on request. The plugin needs NCCL's kernel-channel events, which slow every NCCL from 2.27
 * to 2.30 and can crash it; node/inject/library/plugin.c says how.
 *
 * NCCL's progress counters are never turned on. They add copies and waits on the GPU, and nothing
 * that NVIDIA has published shows that to be harmless.
 */
static int add_plugin(const char *path, struct error *err)
{
	const char *theirs = variable("NCCL_PROFILER_PLUGIN");
	int result = theirs && !is_library(theirs)
			     ? set_variable(INJECTION_NEXT_PROFILER, theirs, err)
			     : 0;

	return result ?: set_variable("NCCL_PROFILER_PLUGIN", path, err);
}

static void warn(const char *what, const char *detail)
{
	struct error err;

	error_say(&err, -EINVAL, "%s: %s", what, detail);
	error_print(&err);
}

static int add_injection(const char *path, struct error *err)
{
	const char *theirs = variable("CUDA_INJECTION64_PATH");

	if (!theirs || is_library(theirs))
		return set_variable("CUDA_INJECTION64_PATH", path, err);
	warn("kernels are not traced, since CUDA_INJECTION64_PATH names another profiler", theirs);
	return 0;
}

/* A kernel without Yama behaves as its scope 0 does. */
static int read_yama_scope(void)
{
	char scope[16];

	return file_read_start(AT_FDCWD, YAMA_SCOPE, scope, sizeof(scope)) > 0 ? *scope - '0' : 0;
}

/* Add @item to the start or the end of a variable whose items have colons between them. */
static int add_item(const char *name, const char *item, bool is_first, struct arena *arena,
		    struct error *err)
{
	const char *theirs = variable(name);

	if (!theirs)
		return set_variable(name, item, err);
	if (strstr(theirs, item))
		return 0;

	const char *list = is_first ? arena_printf(arena, "%s:%s", item, theirs)
				    : arena_printf(arena, "%s:%s", theirs, item);

	return arena->failed ? error_set(err, -ENOMEM, "cannot set %s", name)
			     : set_variable(name, list, err);
}

/*
 * Each process has to ask for its own exception from Yama, and only a scope of 1 grants any.
 * It cannot name hangdx alone: it names a running process, and the reader does not exist yet.
 *
 * AddressSanitizer refuses to start behind a preloaded library, which might replace malloc(). Ours
 * replaces nothing. The last of its options wins, so the user's own still decide.
 */
static int allow_attach(const char *path, struct arena *arena, struct error *err)
{
	if (read_yama_scope() != 1)
		return 0;
	if (strpbrk(path, " :")) {
		warn("you will need privileges to read this job, since LD_PRELOAD cannot name",
		     path);
		return 0;
	}
	return set_variable(INJECTION_ALLOW_READING, "1", err)
		       ?: add_item("LD_PRELOAD", path, false, arena, err)
		       ?: add_item("ASAN_OPTIONS", ASAN_ANY_ORDER, true, arena, err);
}

/* Someone who has asked for a watch, or to read the job, should not first learn this in a hang. */
static void warn_of_yama(const struct run_options *options)
{
	int scope = geteuid() ? read_yama_scope() : 0;

	if (scope > 1 && (options->watch || options->allow_attach))
		warn("you will need privileges to read this job", "Yama's scope is above 1");
	else if (scope == 1 && options->watch && !options->allow_attach)
		warn("Yama will not let the watch read this job", "add --allow-attach");
}

static int prepare(const struct run_options *options, const char *program, struct error *err)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(SETTINGS_BYTES_MAX);
	char path[PATH_MAX];
	int result = 0;

	if (options->nccl_events || options->kernels || options->allow_attach)
		result = find_library(options->library, &arena, err, path)
				 ?: check_library(path, options, err);
	if (result)
		return result;
	warn_of_yama(options);
	if (options->watch)
		result = run_watch_start(program, err);
	if (!result && options->nccl_events)
		result = add_plugin(path, err);
	if (!result && options->kernels)
		result = add_injection(path, err);
	if (!result && options->allow_attach)
		result = allow_attach(path, &arena, err);
	return result ?: turn_recorder_on(err);
}

int run_command(int argc, char **argv)
{
	struct run_options options = { 0 };
	struct error err = { 0 };
	const struct flag flags[] = {
		{ "kernels", 'k', NULL,
		  "Time every kernel, and name one that does not finish. The job then cannot "
		  "trace kernels with torch.profiler",
		  flag_switch, &options.kernels, NULL },
		{ "nccl-kernel-events", 0, NULL,
		  "Record which NCCL operations each GPU has begun and finished. Slows the job, "
		  "and "
		  "can crash it on NCCL 2.27 or with a small /dev/shm",
		  flag_switch, &options.nccl_events, NULL },
		{ "allow-attach", 0, NULL,
		  "Under Yama, let any process of this user read the job, and so also attach to it",
		  flag_switch, &options.allow_attach, NULL },
		{ "watch", 'w', NULL,
		  "Also run `hangdx watch`, and print its reports to standard error", flag_switch,
		  &options.watch, NULL },
		{ "library", 0, "FILE", "Where " INJECTION_LIBRARY " is, if not beside hangdx",
		  flag_text, &options.library, "HANGDX_LIBRARY" },
	};
	const struct usage usage = {
		.summary = "Start a job with PyTorch's Flight Recorder on. Flags let hangdx see "
			   "more, such as what its GPUs are running. This has never run on a GPU.",
		.examples = "  hangdx run -- torchrun --nproc-per-node 8 train.py\n"
			    "  srun hangdx run --kernels -- python train.py\n",
		.operands = "-- COMMAND [ARGUMENT...]",
		.operands_min = 1,
		.operands_max = INT_MAX,
		.flags = flags,
		.flag_count = ARRAY_SIZE(flags),
		.has_command = true,
	};
	char **command = argv + flags_parse(&usage, argc, argv);

	if (prepare(&options, *command, &err))
		return error_print(&err);
	execvp(*command, command);
	error_set(&err, -errno, "cannot run %s", *command);
	error_print(&err);
	return err.code == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
