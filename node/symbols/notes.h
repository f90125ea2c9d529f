/* SPDX-License-Identifier: MIT */
/* The USDT probes of an image, from its SystemTap notes. */
#pragma once

#include "node/symbols/image.h"

struct usdt_note {
	uint64_t address;
	uint64_t semaphore; /* or 0 */
	const char *arguments;
};

/** Find the @nth site, from 0, of the probe @name, as "provider:probe". Return: 0 or -ENOENT. */
int notes_find_usdt(const struct image *image, const char *name, uint64_t nth,
		    struct usdt_note *ret);
