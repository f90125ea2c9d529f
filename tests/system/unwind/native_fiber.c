// SPDX-License-Identifier: MIT
/* Sleep on a stack that makecontext() has set up. Nothing has called its outermost frame. */
#include <ucontext.h>

#include "program.h"

FRAME void fiber(void)
{
	say_ready("fiber");
	pause();
	NO_TAIL_CALL;
}

FRAME void *switcher(void *argument)
{
	static char stack[1 << 16];
	ucontext_t own, other;

	getcontext(&other);
	other.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	other.uc_link = &own;
	makecontext(&other, fiber, 0);
	swapcontext(&own, &other);
	NO_TAIL_CALL;
	return argument;
}

int main(void)
{
	START(switcher);
	return pause();
}
