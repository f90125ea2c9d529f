/* SPDX-License-Identifier: MIT */
/*
 * The coordinator: a hub for the cluster, with a listener that admits peers by their key or their
 * user.
 *
 * It puts the asker's user ID into each request, and the agent enforces that. For a user, a process
 * that is set-user-ID or undumpable counts as someone else's. Each message is checked against the
 * list of keys, so a revoked key gets not even an answer that it has asked for.
 *
 * Most of its memory is libzmq's: a connection takes 37 KB when new, and 96 KB once 600 heartbeats
 * have touched all the pages of its queues.
 */
#pragma once

#include "coordinator/hub/hub.h"

#define SERVICE_ADDRESSES_MAX 8

struct service;

struct service_config {
	const char *addresses[SERVICE_ADDRESSES_MAX]; /* as socket_flag_address() accepts them */
	uint32_t address_count;
	const char *state_folder; /* may be NULL if every address is ipc:// */
};

/** Start listening. The text in @config must outlive the service. */
int service_create(uv_loop_t *loop, const struct service_config *config, struct error *err,
		   struct service **ret);
void service_close(struct service *service);

struct hub *service_hub(const struct service *service);
