/* SPDX-License-Identifier: MIT */
/*
 * The coordinator's folder: its own key, and the list of the keys that it lets in. Each line of the
 * list is "agent KEY", "operator KEY", "user KEY NAME", where NAME may be a numeric ID, or
 * "namespace KEY NAME,NAME".
 */
#pragma once

#include "coordinator/hub/transport/listener.h"

#define ALLOWED_LIST_NAME "allowed-keys"
#define ALLOWED_OWN_KEY_NAME "coordinator.key"

struct allowed_keys;

/** Read the coordinator's own key. If it has none, make one, and the folder too. */
int allowed_keys_read_own(const char *folder, struct error *err, struct keys *ret);

/** Append a line. @user is the names after the key, or NULL; @note becomes a comment. */
int allowed_keys_add(const char *folder, const char *role, const struct key *key, const char *user,
		     const char *note, struct error *err);

/** Read the list, which may be absent. Any bad line is a failure. */
int allowed_keys_create(const char *folder, struct error *err, struct allowed_keys **ret);
void allowed_keys_destroy(struct allowed_keys *allowed);
DEFINE_CLEANUP(struct allowed_keys, allowed_keys_destroy)

/**
 * Read the list again if it has changed. Bad lines are left out and the others take effect, so that
 * a slip neither keeps a revoked key alive nor locks everyone out.
 *
 * Return: 0 if it has not changed, 1 if it has, or a negative errno, once for each change.
 */
int allowed_keys_read(struct allowed_keys *allowed, struct error *err);

/** Put in force what has been read. Until then, another thread may look rights up. */
void allowed_keys_apply(struct allowed_keys *allowed);

/** @key is as key_to_text() writes it. One that is not listed has no rights. */
struct rights allowed_keys_rights(const struct allowed_keys *allowed, const char *key);
