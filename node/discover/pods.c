// SPDX-License-Identifier: MIT
#include "node/discover/pods.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"
#include "node/discover/cri.h"
#include "node/process/procfs.h"

#define OWNER_RETRY_NS (60 * NS_PER_S)
#define NAMESPACE_FILE "var/run/secrets/kubernetes.io/serviceaccount/namespace"

/* Cut @path at its last @separator. Return: a copy of what followed, or "". */
static const char *cut_last(char *path, char separator, struct arena *arena)
{
	char *at = strrchr(path, separator);

	if (!at)
		return "";
	*at++ = '\0';
	return arena_text(arena, at, strlen(at));
}

/*
 * POD_NAMESPACE_CONTAINER-ID.log leads to .../NAMESPACE_POD_UID/CONTAINER/0.log. The kubelet cuts
 * long names short in the first, so they are taken from the second.
 */
static bool read_link(int folder_fd, const char *link, struct arena *arena,
		      struct pod_container *ret)
{
	const char *id = strrchr(link, '-');
	char target[PATH_MAX] = "";

	if (!id || strlen(++id) != CONTAINER_ID_LENGTH + strlen(".log") ||
	    readlinkat(folder_fd, link, target, sizeof(target) - 1) <= 0)
		return false;
	*ret = (struct pod_container){ 0 };
	memcpy(ret->id, id, CONTAINER_ID_LENGTH);
	cut_last(target, '/', arena);
	ret->pod.container = cut_last(target, '/', arena);
	ret->pod.uid = cut_last(target, '_', arena);
	ret->pod.name = cut_last(target, '_', arena);
	ret->pod.namespace_name = cut_last(target, '/', arena);
	return *ret->pod.name && namespaces_are_valid(ret->pod.namespace_name);
}

static void read_list(struct pod_list *list, struct arena *arena)
{
	_cleanup_(closedirp) DIR *folder = opendir(CONTAINER_LOGS);
	struct pod_container container;

	list->is_read = true;
	for (const struct dirent *entry;
	     folder && list->count < POD_CONTAINERS_MAX && (entry = readdir(folder));)
		if (read_link(dirfd(folder), entry->d_name, arena, &container))
			arena_push(arena, list->items, list->count, container);
}

struct pod *pods_find(struct pod_list *list, uint32_t pid, struct arena *arena)
{
	char id[CONTAINER_ID_LENGTH + 1];

	if (!list->is_read)
		read_list(list, arena);
	if (!list->count || !container_find(pid, id))
		return NULL;
	for_each_item(container, list->items, list->count)
		if (text_equal(container->id, id))
			return &container->pod;
	return NULL;
}

static void ask_for_owner(struct known_owner *known, const char *pod_uid, struct arena *arena)
{
	struct pod_labels labels;

	if (cri_read_labels(pod_uid, arena, &labels)) {
		known->retry_ns = clock_monotonic_ns() + OWNER_RETRY_NS;
		return;
	}

	struct pod_owner owner = pod_owner_of(&labels, cri_label);

	known->retry_ns = 0;
	known->kind = owner.kind;
	snprintf(known->name, sizeof(known->name), "%s", owner.name ?: "");
}

void pods_find_owner(struct pod_owners *owners, struct pod *pod, struct arena *arena)
{
	if (!owners || !pod || !*pod->uid || pod->owner.name)
		return;

	uint64_t key = hash_text(0, pod->uid) | 1;
	struct known_owner *known = NULL;

	for_each_item(item, &owners->items[0], POD_OWNERS_MAX)
		known = item->pod == key ? item : known;
	if (!known) {
		known = &owners->items[owners->next++ % POD_OWNERS_MAX];
		*known = (struct known_owner){ .pod = key, .retry_ns = 1 };
	}
	if (known->retry_ns && clock_monotonic_ns() >= known->retry_ns)
		ask_for_owner(known, pod->uid, arena);
	if (known->kind)
		pod->owner =
			(struct pod_owner){ known->kind, arena_printf(arena, "%s", known->name) };
}

/* The job chooses what the path leads to, so it stays in the job's root and must be a namespace. */
static const char *read_namespace(int proc_fd, struct arena *arena)
{
	_cleanup_(closep) int root = openat(proc_fd, "root", O_PATH | O_CLOEXEC);
	_cleanup_(closep) int fd = file_open_below(root, NAMESPACE_FILE, 0);
	char name[POD_OWNER_SIZE] = "";
	struct stat status;

	if (fd < 0 || fstat(fd, &status) || !(status.st_mode & S_IROTH) || !status.st_size ||
	    read(fd, name, sizeof(name) - 1) <= 0)
		return "";
	name[strcspn(name, ",\n")] = '\0';
	return namespaces_are_valid(name) ? arena_printf(arena, "%s", name) : "";
}

static struct pod *parse_own_pod(const char *text, struct arena *arena)
{
	struct pod *pod = arena_new(arena, struct pod, 1);
	char *rest = pod ? (char *)arena_printf(arena, "%s", text) : NULL;

	if (arena->failed)
		return NULL;
	pod->namespace_name = strsep(&rest, "/") ?: "";
	pod->name = strsep(&rest, "/") ?: "";
	pod->container = strsep(&rest, "/") ?: "";
	pod->uid = strsep(&rest, "/") ?: "";
	pod->owner.kind = strsep(&rest, "/");
	pod->owner.name = rest && *rest ? rest : NULL;
	return pod;
}

struct pod *pods_find_from_inside(int proc_fd, const struct variables *variables,
				  struct arena *arena)
{
	const char *const *values = variables->values;
	const char *own = getenv(POD_VARIABLE);

	if (own)
		return parse_own_pod(own, arena);

	struct pod *pod =
		values[VAR_KUBERNETES_SERVICE_HOST] ? arena_new(arena, struct pod, 1) : NULL;

	/* With hostNetwork, HOSTNAME is the node's, so the customary POD_NAME comes first. */
	if (pod)
		*pod = (struct pod){ .name = values[VAR_POD_NAME] ?: values[VAR_HOSTNAME] ?: "",
				     .namespace_name = read_namespace(proc_fd, arena),
				     .container = "",
				     .uid = "" };
	return pod;
}
