// SPDX-License-Identifier: MIT
/* Every library. Define the macros of the rows that are wanted, and include this. */
#ifndef CALL
#define CALL(...)
#endif
#ifndef MARK
#define MARK(...)
#endif
#ifndef NAMES
#define NAMES(...)
#endif
#ifndef WORKER
#define WORKER(...)
#endif
#ifndef COMMANDS
#define COMMANDS(...)
#endif
#ifndef STEP
#define STEP(...)
#endif
#ifndef BACKEND
#define BACKEND(...)
#endif
#ifndef TIMEOUT_FUNCTIONS
#define TIMEOUT_FUNCTIONS(...)
#endif
#ifndef LOG_LINE
#define LOG_LINE(...)
#endif

#include "protocol/libraries/cpython.inc"
#include "protocol/libraries/cuda.inc"
#include "protocol/libraries/deepspeed.inc"
#include "protocol/libraries/gloo.inc"
#include "protocol/libraries/horovod.inc"
#include "protocol/libraries/jax.inc"
#include "protocol/libraries/lightning.inc"
#include "protocol/libraries/mpi.inc"
#include "protocol/libraries/nccl.inc"
#include "protocol/libraries/pytorch.inc"
#include "protocol/libraries/ray.inc"
#include "protocol/libraries/rocm.inc"
#include "protocol/libraries/sglang.inc"
#include "protocol/libraries/system.inc"
#include "protocol/libraries/transformers.inc"
#include "protocol/libraries/vllm.inc"

#undef CALL
#undef MARK
#undef NAMES
#undef WORKER
#undef COMMANDS
#undef STEP
#undef BACKEND
#undef TIMEOUT_FUNCTIONS
#undef LOG_LINE
