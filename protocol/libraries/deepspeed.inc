/* SPDX-License-Identifier: MIT */
/* DeepSpeed. */
STEP("DeepSpeedEngine", "global_steps")

MARK("deepspeed/runtime/engine.py", "save_checkpoint save_16bit_model", MARK_SAVING)
MARK("deepspeed/runtime/pipe/engine.py", "eval_batch", MARK_EVALUATING)
MARK("deepspeed/runtime/engine.py", "load_checkpoint", MARK_LOADING)
