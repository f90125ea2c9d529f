/* SPDX-License-Identifier: MIT */
/*
 * NCCL's device kernel, emulated under NCCL's real host code. kernel.cc needs NCCL's headers, which
 * are C++, and launch.c needs the simulated driver's, which are C. This is all that they share.
 */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum kernel_progress {
	KERNEL_WAITS,
	KERNEL_MOVED, /* it has moved data, and now waits */
	KERNEL_FINISHED,
};

/**
 * Run the kernel that @launch identifies until it must wait. Only on the device's thread.
 *
 * @arguments is the buffer that NCCL launched it with.
 */
enum kernel_progress kernel_step(const void *launch, const void *arguments, int64_t now_ns);

#ifdef __cplusplus
}
#endif
