/* SPDX-License-Identifier: MIT */
/* Kubernetes's names: lists of namespaces, and the labels that say what a pod belongs to. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define NAMESPACES_BYTES_MAX 4096 /* of one key; a longer list is refused */

/** True for names of namespaces with commas in between, of at most NAMESPACES_BYTES_MAX. */
bool namespaces_are_valid(const char *list);

/** True if @list is NULL or empty, which limits nothing, or has @name. @name may be NULL. */
bool namespaces_allow(const char *list, const char *name);

/** The value of a pod's label @key, or NULL. */
typedef const char *(*pod_label_reader)(const void *pod, const char *key);

struct pod_owner {
	const char *kind; /* as kubectl takes it */
	const char *name; /* NULL if the labels name none */
};

/** The outermost object that made @pod. The name is one that @label has returned. */
struct pod_owner pod_owner_of(const void *pod, pod_label_reader label);
