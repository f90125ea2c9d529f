/* SPDX-License-Identifier: MIT */
/*
 * The page's HTTP server, on libevent's evhttp.
 *
 * It is a client of the coordinator like any other command, so the process that holds the cluster's
 * keys parses no HTTP. Only the static files and /healthz need no token, and those are never
 * refused for the rate.
 */
#pragma once

#include "coordinator/web/access.h"
#include "coordinator/web/api.h"

/** Serve on @fd, a listening socket that is taken over, until SIGINT or SIGTERM. */
int server_run(int fd, struct access *access, struct api *api, struct error *err);
