/* SPDX-License-Identifier: MIT */
/* Hugging Face's Transformers and Accelerate. */
STEP("Trainer", "state.global_step")

MARK("transformers/trainer.py", "_save* save_model", MARK_SAVING)
MARK("transformers/modeling_utils.py", "save_pretrained", MARK_SAVING)
MARK("accelerate/accelerator.py", "save_state save_model", MARK_SAVING)
MARK("transformers/trainer.py", "evaluate evaluation_loop predict", MARK_EVALUATING)
MARK("transformers/trainer.py", "_load_*", MARK_LOADING)
MARK("/transformers/", "from_pretrained", MARK_LOADING)
MARK("accelerate/accelerator.py", "load_state", MARK_LOADING)
