/* SPDX-License-Identifier: MIT */
/* A job's text inside XML or HTML. */
#pragma once

#include <stdio.h>

/** Write @text so that it stays text in an element or in a quoted attribute. */
void markup_put(FILE *out, const char *text);
