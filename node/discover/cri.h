/* SPDX-License-Identifier: MIT */
/*
 * A pod's labels, from the node's container runtime.
 *
 * No file on a node has them. The runtime gives them to root on its CRI socket, in answer to
 * ListPodSandbox, which changes nothing. The program `curl` speaks the HTTP/2 of that call.
 */
#pragma once

#include "base/arena.h"

#define POD_LABELS_MAX 256

struct pod_labels {
	struct pod_label {
		const char *key;
		const char *value;
	} * items;
	uint32_t count;
};

/** Blocks for up to CRI_WAIT_MS for each runtime. Return: 0, or -ENOENT if none knows the pod. */
int cri_read_labels(const char *pod_uid, struct arena *arena, struct pod_labels *ret);

/** The same from the untrusted bytes of a reply, after gRPC's five. Return: 0 or -ENOENT. */
int cri_parse_labels(const void *reply, size_t size, struct arena *arena, struct pod_labels *ret);

/** A pod_label_reader, for a struct pod_labels. */
const char *cri_label(const void *labels, const char *key);
