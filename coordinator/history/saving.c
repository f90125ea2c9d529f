// SPDX-License-Identifier: MIT
#include "coordinator/history/saving.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/param.h>

#include "base/clock.h"

#define NAME_JOB_MAX 48
#define NAME_ATTEMPTS_MAX 100

/* The file is created first, so that no other is replaced and no link in /tmp is followed. */
static int create_new(struct saving_state *state)
{
	char suffix[16] = "";

	for (int attempt = 2;; attempt++) {
		snprintf(state->path, PATH_MAX, "%s%s%s%s.hdx", state->folder,
			 *state->folder ? "/" : "", state->name, suffix);
		snprintf(suffix, sizeof(suffix), "-%d", attempt);

		_cleanup_(closep) int fd = open(state->path, O_WRONLY | O_CREAT | O_EXCL, 0600);

		if (fd >= 0)
			return 0;
		if (errno != EEXIST || attempt > NAME_ATTEMPTS_MAX)
			return error_set(&state->error, -errno, "cannot write %s", state->path);
	}
}

static void write_file(void *context)
{
	struct saving_state *state = context;

	if (state->wanted) {
		snprintf(state->path, PATH_MAX, "%s", state->wanted);
		capture_file_write(state->bytes, state->wanted, &state->error);
	} else if (!create_new(state) &&
		   capture_file_write(state->bytes, state->path, &state->error)) {
		unlink(state->path);
	}
}

static const char *temporary_folder(void)
{
	const char *folder = getenv("TMPDIR");

	return folder && *folder ? folder : "/tmp";
}

static void attempt(struct saving *saving, int64_t deadline_ns)
{
	int result =
		detached_start(write_file, &saving->state, sizeof(saving->state), &saving->child);

	saving->deadline_ns = deadline_ns;
	saving->is_over = result;
	if (result)
		error_set(&saving->state.error, result, "cannot save the capture");
}

/* The child has no standard output of ours. */
static bool is_own_descriptor(const char *path)
{
	return path && (!strncmp(path, "/dev/", 5) || !strncmp(path, "/proc/self/", 11)) &&
	       strncmp(path, "/dev/shm/", 9) != 0;
}

void saving_start(const msgpack_sbuffer *bytes, const struct capture_info *info, const char *wanted,
		  const char *folder, int64_t deadline_ns, struct saving *ret)
{
	time_t seconds = info->start_ns / NS_PER_S;
	char job[NAME_JOB_MAX], stamp[32];
	struct tm parts;

	*ret = (struct saving){ .state = { .bytes = bytes,
					   .wanted = wanted,
					   .folder = folder ?: temporary_folder() } };
	snprintf(job, sizeof(job), "%s", *info->job.id ? info->job.id : "job");
	for (char *at = job; *at; at++)
		*at = isalnum((unsigned char)*at) || strchr("-._", *at) ? *at : '_';
	strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%S", localtime_r(&seconds, &parts));
	snprintf(ret->state.name, sizeof(ret->state.name), "hangdx-%s-%s", job, stamp);
	ret->child.fd = -1;
	if (is_own_descriptor(wanted))
		write_file(&ret->state);
	else
		attempt(ret,
			wanted ? deadline_ns : clock_monotonic_ns() + SAVING_WAIT_S * NS_PER_S);
}

const char *saving_wait(struct saving *saving, int64_t until_ns)
{
	struct saving_state *state = &saving->state;

	while (!saving->is_over) {
		int result =
			saving->child.fd < 0
				? 0
				: detached_wait(&saving->child, MIN(until_ns, saving->deadline_ns),
						state, sizeof(*state));

		if (result == -ETIMEDOUT && until_ns < saving->deadline_ns)
			return NULL;
		detached_abandon(&saving->child);
		if (result)
			error_say(&state->error, result,
				  "cannot write %s%s: its disk does not answer",
				  state->wanted ? "" : "in ",
				  state->wanted
					  ?: *state->folder ? state->folder
							    : "the current folder");
		saving->is_over = !state->error.code || saving->is_elsewhere;
		if (saving->is_over)
			break;
		saving->is_elsewhere = true;
		saving->first_error = state->error;
		state->error.code = 0;
		state->wanted = NULL;
		state->folder = temporary_folder();
		attempt(saving, clock_monotonic_ns() + SAVING_WAIT_S * NS_PER_S);
	}
	return state->error.code ? NULL : state->path;
}
