// SPDX-License-Identifier: MIT
/* A library that calls back, through a function whose name and frame size the build chooses. */
#include "program.h"

#ifndef INNER
#define INNER plugin_inner
#define ROOM 8
#endif

void plugin_call(void (*back)(void));

FRAME void INNER(void (*back)(void))
{
	char room[ROOM];

	KEEP(room);
	back();
	KEEP(room);
}

void plugin_call(void (*back)(void))
{
	INNER(back);
	NO_TAIL_CALL;
}
