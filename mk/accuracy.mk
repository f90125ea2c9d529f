# SPDX-License-Identifier: MIT
# tests/corpus/README.md describes the cases and the flags.

.PHONY: accuracy accuracy-logs

accuracy: all device ## score hangdx on real hangs (ACCURACY_ARGS='--help' lists the flags)
	@HANGDX=$(abspath $(BUILD)/hangdx) $(TEST_PYTHON) tests/corpus/accuracy.py $(ACCURACY_ARGS)

accuracy-logs: all device ## let the hangs time out, and score `hangdx show` on what they leave
	@HANGDX=$(abspath $(BUILD)/hangdx) $(TEST_PYTHON) tests/corpus/time_out.py $(ACCURACY_ARGS)
