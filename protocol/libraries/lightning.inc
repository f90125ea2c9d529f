/* SPDX-License-Identifier: MIT */
/* Lightning, as lightning.pytorch, pytorch_lightning and lightning.fabric. */
STEP("Trainer", "fit_loop.epoch_loop.automatic_optimization.optim_progress.optimizer.step.total."
		"completed")
STEP("Trainer", "fit_loop.epoch_loop.manual_optimization.optim_step_progress.total.completed")

MARK("lightning/", "save_checkpoint _save_checkpoint", MARK_SAVING)
MARK("/loops/evaluation_loop.py", "run", MARK_EVALUATING)
MARK("lightning/", "load_checkpoint _load_from_checkpoint _restore_modules_and_callbacks "
		   "restore_training_state", MARK_LOADING)
