// SPDX-License-Identifier: MIT
#include "coordinator/hub/transport/allowed_keys.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/flags.h"
#include "base/text.h"
#include "base/text_file.h"

#define LIST_BYTES_MAX (32 << 20) /* a larger file is refused */

struct allowed_key {
	char key[KEY_TEXT_SIZE];
	struct rights rights;
	UT_hash_handle hh;
};

struct key_list {
	struct arena arena;
	struct allowed_key *entries;
};

struct allowed_keys {
	struct key_list in_force;

	/* These belong to whoever calls allowed_keys_read(). */
	char path[PATH_MAX];
	struct stat status; /* when it was last read */
	struct key_list read;
	bool has_read;
};

int allowed_keys_read_own(const char *folder, struct error *err, struct keys *ret)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/" ALLOWED_OWN_KEY_NAME, folder);
	if (mkdir(folder, 0700) && errno != EEXIST)
		return error_set(err, -errno, "cannot create %s", folder);

	int result = keys_load(path, err, ret);
	if (result != -ENOENT)
		return result;
	return keys_generate(NULL, err, ret) ?: keys_save(ret, "the coordinator", path, err);
}

int allowed_keys_add(const char *folder, const char *role, const struct key *key, const char *user,
		     const char *note, struct error *err)
{
	char path[PATH_MAX], text[KEY_TEXT_SIZE];
	_cleanup_(freep) char *list = NULL;

	snprintf(path, sizeof(path), "%s/" ALLOWED_LIST_NAME, folder);

	_cleanup_(closep) int fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	int result = fd < 0 ? 0 : text_file_read(path, LIST_BYTES_MAX, err, &list);

	if (result)
		return result;
	if (fd < 0 ||
	    dprintf(fd, "%s%s %s%s%s  # %s\n", !*list || text_ends_with(list, "\n") ? "" : "\n",
		    role, key_to_text(key, text), user ? " " : "", user ?: "", note) < 0 ||
	    fsync(fd))
		return error_set(err, -errno, "cannot add the key to %s", path);
	return 0;
}

static int parse_entry(char *const *words, int count, struct arena *arena, struct error *err,
		       struct allowed_key *ret)
{
	bool is_agent = !strcasecmp(words[0], "agent"), is_user = !strcasecmp(words[0], "user");
	bool is_team = !strcasecmp(words[0], "namespace");
	struct key key;

	if ((!is_agent && !is_user && !is_team && strcasecmp(words[0], "operator")) ||
	    count != 2 + (is_user || is_team))
		return error_say(err, -EBADMSG,
				 "expected 'agent KEY', 'operator KEY', 'user KEY NAME' or "
				 "'namespace KEY NAME,NAME'");
	if (!key_from_text(words[1], &key))
		return error_say(err, -EBADMSG, "a key has %d hexadecimal digits", 2 * KEY_BYTES);
	key_to_text(&key, ret->key);
	ret->rights =
		(struct rights){ .may_serve = is_agent, .may_ask = !is_agent, .uid = ANY_USER };
	if (is_user && flag_user(words[2], NULL, &ret->rights.uid))
		return error_say(err, -EBADMSG, "there is no user %s", words[2]);
	if (is_team && !namespaces_are_valid(words[2]))
		return error_say(err, -EBADMSG, "%s is no namespace, nor several with commas",
				 words[2]);
	if (is_team)
		ret->rights.namespaces = arena_printf(arena, "%s", words[2]);
	if (arena->failed)
		return error_set(err, -ENOMEM, "cannot keep a key");
	return 0;
}

static int add_entry(struct key_list *list, char *const *words, int count, struct error *err)
{
	struct allowed_key *entry = arena_new(&list->arena, struct allowed_key, 1), *earlier;

	if (!entry)
		return error_set(err, -ENOMEM, "cannot keep a key");
	if (parse_entry(words, count, &list->arena, err, entry))
		return err->code;
	HASH_FIND_STR(list->entries, entry->key, earlier);
	if (!earlier)
		HASH_ADD_STR(list->entries, key, entry);
	else if (earlier->rights.may_serve != entry->rights.may_serve ||
		 earlier->rights.uid != entry->rights.uid ||
		 !text_equal(earlier->rights.namespaces ?: "", entry->rights.namespaces ?: ""))
		return error_say(err, -EBADMSG, "an earlier line gives this key other rights");
	return 0;
}

static void clear(struct key_list *list)
{
	HASH_CLEAR(hh, list->entries);
	arena_deinit(&list->arena);
	list->arena = ARENA_INIT(4 * LIST_BYTES_MAX);
}

static int load(struct allowed_keys *allowed, struct error *err)
{
	_cleanup_(freep) char *text = NULL;
	struct error cause = { 0 };
	int result = text_file_read(allowed->path, LIST_BYTES_MAX, &cause, &text);
	char *rest = text, *words[4];
	uint32_t line = 0;

	if (result && result != -ENOENT)
		error_say(err, result, "%s", cause.message);
	if (result && result != -ENOENT && result != -EILSEQ) {
		allowed->status = (struct stat){ .st_size = -1 }; /* to be tried again */
		return result;
	}
	clear(&allowed->read);
	allowed->has_read = true;
	if (result)
		return result == -ENOENT ? 0 : result;
	if (allowed->status.st_mode & S_IWOTH)
		return error_say(err, -EPERM, "every user can write to %s", allowed->path);
	for (int count; (count = keys_next_line(&rest, &line, ARRAY_SIZE(words), words));) {
		if (add_entry(&allowed->read, words, count, &cause) && !result)
			result = error_say(err, cause.code, "%s:%u: %s%s", allowed->path, line,
					   cause.message, keys_line_hint(words, count));
	}
	return result;
}

int allowed_keys_read(struct allowed_keys *allowed, struct error *err)
{
	struct stat before = allowed->status, *now = &allowed->status;

	if (stat(allowed->path, now))
		*now = (struct stat){ 0 };
	if (now->st_ino == before.st_ino && now->st_size == before.st_size &&
	    now->st_ctim.tv_sec == before.st_ctim.tv_sec &&
	    now->st_ctim.tv_nsec == before.st_ctim.tv_nsec)
		return 0;

	int result = load(allowed, err);
	return !result ? 1 : before.st_size < 0 && now->st_size < 0 ? 0 : result;
}

void allowed_keys_apply(struct allowed_keys *allowed)
{
	if (!allowed->has_read)
		return;
	clear(&allowed->in_force);
	allowed->in_force = allowed->read;
	allowed->read = (struct key_list){ 0 };
	allowed->has_read = false;
}

int allowed_keys_create(const char *folder, struct error *err, struct allowed_keys **ret)
{
	_cleanup_(allowed_keys_destroyp) struct allowed_keys *allowed = calloc(1, sizeof(*allowed));

	if (!allowed)
		return error_set(err, -ENOMEM, "cannot read the allowed keys");
	snprintf(allowed->path, sizeof(allowed->path), "%s/" ALLOWED_LIST_NAME, folder);

	int result = allowed_keys_read(allowed, err);
	if (result < 0)
		return result;
	allowed_keys_apply(allowed);
	*ret = take_ptr(allowed);
	return 0;
}

void allowed_keys_destroy(struct allowed_keys *allowed)
{
	if (!allowed)
		return;
	clear(&allowed->in_force);
	clear(&allowed->read);
	free(allowed);
}

struct rights allowed_keys_rights(const struct allowed_keys *allowed, const char *key)
{
	const struct allowed_key *entry;

	HASH_FIND_STR(allowed->in_force.entries, key, entry);
	return entry ? entry->rights : (struct rights){ 0 };
}
