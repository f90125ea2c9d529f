// SPDX-License-Identifier: MIT
/*
 * Start an agent in each pod of a job. `kubectl exec` runs the image's own hangdx. If that fails,
 * it runs a receiver, which reads a static hangdx from its input and runs it from a file with no
 * name, so that nothing stays behind however it ends.
 */
#include "coordinator/via/kubectl.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/text.h"
#include "coordinator/via/static_binary.h"
#include "protocol/capture.h"

#define OTHER_CPU "the binary is for another CPU than "

/*
 * The receivers' arguments are the binary's CPU, its size, and the agent's arguments. They may read
 * ahead, since nothing follows the binary until the agent has spoken.
 *
 * This one runs an empty file to learn whether a folder allows programs. It keeps away from $HOME
 * and $TMPDIR, which may be on the mount that the job hangs on.
 */
static const char shell_receiver[] =
	"for tool in cat chmod head rm uname wc; do "
	"command -v $tool >/dev/null || { echo there is no $tool >&2; exit 1; }; done; "
	"cpu=$(uname -m); size=$2; "
	"[ $cpu = $1 ] || { echo " OTHER_CPU "$cpu >&2; exit 1; }; shift 2; "
	"for folder in /tmp /var/tmp /dev /dev/shm; do "
	"file=$folder/.hangdx-$$; "
	"(umask 77; set -C; : >$file) 2>/dev/null || continue; "
	"if chmod 700 $file && $file 2>/dev/null; then "
	"exec 3>$file 4<$file; rm $file; echo " LAUNCH_READY_LINE " >&2; "
	"head -c $size | { cat >&3 || cat >/dev/null; }; exec 3>&-; "
	"[ $(wc -c </proc/self/fd/4) = $size ] && exec /proc/self/fd/4 \"$@\"; exit 1; "
	"fi; rm $file; done; "
	"echo no folder allows writing and running a program >&2; exit 1";

/* This one needs no folder. Some builds of Python lack os.memfd_create(). */
static const char python_receiver[] =
	"import ctypes, os, sys; cpu, size = os.uname().machine, int(sys.argv[2]); "
	"cpu == sys.argv[1] or sys.exit('" OTHER_CPU "' + cpu); "
	"fd = ctypes.CDLL(None).memfd_create(b'hangdx', 1); file = open(fd, 'wb', closefd=False); "
	"print('" LAUNCH_READY_LINE "', file=sys.stderr, flush=True); "
	"binary = sys.stdin.buffer.read(size); len(binary) == size or sys.exit(1); "
	"file.write(binary); file.close(); "
	"os.execv('/proc/self/fd/%d' % fd, ['hangdx'] + sys.argv[3:])";

/* Root, or SYS_PTRACE has no effect. With stdinOnce, the agent sees the end of its input. */
static const char debug_settings[] =
	"{\"stdinOnce\": true, \"securityContext\": {\"runAsUser\": 0, \"runAsNonRoot\": false}}";

/* The words of runc and crun, which come at the end of a long chain of errors. */
static bool is_missing(const char *errors)
{
	return strstr(errors, "executable file") && strstr(errors, "not found");
}

/* Without kubectl's line about the exit code, unless that is all. */
static int reason_length(const char *errors)
{
	const char *end = strstr(errors, "; command terminated with exit code");

	return end ? (int)(end - errors) : (int)strlen(errors);
}

static void quote(const char *errors, const char *remedy, char *ret, size_t size)
{
	if (strcasestr(errors, "forbidden"))
		remedy = "ask the cluster's administrator for what is refused";
	snprintf(ret, size, "kubectl has ended%s%.*s%s%s", *errors ? ": " : "",
		 reason_length(errors), errors, remedy ? "; " : "", remedy ?: "");
}

static void explain_given_path(const char *const *errors, uint32_t count _unused_, char *ret,
			       size_t size)
{
	bool is_absent = is_missing(errors[0]) || strstr(errors[0], "no such file");

	quote(errors[0], is_absent ? "check --remote-path" : NULL, ret, size);
}

/* kubectl does not pass on why a container failed to start. */
static void explain_debug(const char *const *errors, uint32_t count _unused_, char *ret,
			  size_t size)
{
	quote(errors[0], "check that --debug-image has hangdx; `kubectl describe pod` says more",
	      ret, size);
}

static void explain_copy(const char *const *errors, uint32_t count, char *ret, size_t size)
{
	const char *last = errors[count - 1];

	if (count == 1 && is_missing(last)) {
		snprintf(ret, size,
			 "the container has no hangdx, and this one is not static, so it cannot be "
			 "copied in; run the hangdx of `make static`, or give it with "
			 "--static-binary");
	} else if (count > 1 && (strstr(errors[1], OTHER_CPU) || strstr(last, OTHER_CPU))) {
		quote(strstr(last, OTHER_CPU) ? last : errors[1],
		      "give a build for that CPU with --static-binary", ret, size);
	} else if (count > 1 && is_missing(last)) {
		const char *shell = is_missing(errors[1]) ? "not found" : errors[1];

		snprintf(
			ret, size,
			"cannot copy hangdx into the container (sh: %.*s; python3: not found); add "
			"hangdx to the image, or use --debug-image",
			reason_length(shell), shell);
	} else {
		quote(last, NULL, ret, size);
	}
}

static void add_agent_arguments(struct plan *plan, struct command_line *line,
				const struct kubectl_pod *pod)
{
	engine_add(plan, line, "agent", "--stdio", engine_flag(plan, "--name", pod->name));
	if (pod->namespace_name)
		engine_add(plan, line,
			   arena_printf(plan->arena, "--pod=%s/%s/%s/%s/%s/%s", pod->namespace_name,
					pod->name, pod->container ?: "", pod->uid ?: "",
					pod->owner.kind, pod->owner.name));
}

static struct command_line exec_line(struct plan *plan, const struct kubectl_pod *pod)
{
	struct command_line line = kubectl_line(plan);

	engine_add(plan, &line, "exec", "--stdin", pod->name,
		   engine_flag(plan, "--container", pod->container), "--");
	return line;
}

static struct command_line debug_line(struct plan *plan, const struct kubectl_pod *pod,
				      const char *settings_path)
{
	struct command_line line = kubectl_line(plan);

	engine_add(plan, &line, "debug", "--stdin", pod->name, "--profile=general",
		   engine_flag(plan, "--image", plan->options->debug_image),
		   engine_flag(plan, "--custom", settings_path),
		   engine_flag(plan, "--target", pod->container), "--");
	return line;
}

/* kubectl takes these only from a file. It inherits this one, which stays open for good. */
static int open_debug_settings(struct plan *plan, const char **ret)
{
	static int fd = -1;
	int result = 0;

	if (fd < 0) {
		fd = memfd_create("debug-settings", 0);
		result = fd < 0 ? -errno
				: file_write_all(fd, debug_settings, strlen(debug_settings));
	}
	*ret = arena_printf(plan->arena, "/proc/self/fd/%d", fd);
	return result ? error_set(plan->err, result, "cannot prepare kubectl debug") : 0;
}

static void add_receivers(struct plan *plan, const struct kubectl_pod *pod,
			  const struct static_binary *binary, struct agent_launch *launch)
{
	/* The shell comes first, since a job's Python is often on a shared mount. */
	static const char *const receivers[LAUNCH_FALLBACKS_MAX][4] = {
		{ "sh", "-c", shell_receiver, "sh" },
		{ "python3", "-ISc", python_receiver },
	};

	launch->binary_path = binary->path;
	for (size_t i = 0; i < ARRAY_SIZE(receivers); i++) {
		struct command_line line = exec_line(plan, pod);

		engine_add_all(plan, &line, receivers[i], ARRAY_SIZE(receivers[i]));
		engine_add(plan, &line, binary->cpu,
			   arena_printf(plan->arena, "%zu", binary->size));
		add_agent_arguments(plan, &line, pod);
		arena_push(plan->arena, line.argv, line.count, NULL);
		launch->fallbacks[i] = line.argv;
	}
}

int kubectl_plan(struct plan *plan)
{
	const struct via_options *options = plan->options;
	bool may_copy = !options->remote_path && !options->debug_image;
	struct static_binary binary = { 0 };
	struct kubectl_pods pods = { 0 };
	const char *settings_path = NULL;
	int result = kubectl_find_pods(plan, &pods);

	if (!result && may_copy)
		result =
			static_binary_find(options->static_binary, plan->arena, plan->err, &binary);
	if (!result && options->debug_image)
		result = open_debug_settings(plan, &settings_path);
	if (result)
		return result;
	/* The labels have chosen the job. Its ranks may know it by another name, or by none. */
	if (!plan->hosts.count)
		plan->job = JOB_ANY;
	for_each_item(pod, pods.items, pods.count) {
		struct command_line line =
			settings_path ? debug_line(plan, pod, settings_path) : exec_line(plan, pod);

		engine_add(plan, &line, options->remote_path ?: "hangdx");
		add_agent_arguments(plan, &line, pod);
		/* What an ephemeral container prints is also its log, which others may collect. */
		if (settings_path)
			engine_add(plan, &line, "--no-job-text");
		result = engine_launch(plan, &line, &pod->name, 1);
		if (result)
			return result;

		struct agent_launch *launch = &plan->launches[plan->launch_count - 1];

		launch->explain = may_copy ? explain_copy : explain_given_path;
		if (settings_path)
			launch->explain = explain_debug;
		if (binary.path)
			add_receivers(plan, pod, &binary, launch);
	}
	return plan->arena->failed ? error_set(plan->err, -ENOMEM, "cannot plan --via") : 0;
}
