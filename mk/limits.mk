# SPDX-License-Identifier: MIT
# How time and memory grow with the size of an input. docs/development/testing.md has the figures.

.PHONY: bench bench-growth

bench: bench-growth

bench-growth: all $(BUILD)/enlarge test-python ## compare each kind of input with ten times its size
	@scripts/install-packages growth
	@HANGDX=$(abspath $(BUILD)/hangdx) PYTHONPATH=tests/system $(TEST_PYTHON) tests/bench/growth.py \
		$(BUILD)/enlarge $(INPUT)

.PHONY: bench-logs
bench: bench-logs

bench-logs: all ## time reading a 2 GB log, beside grep
	@scripts/install-packages growth
	@HANGDX=$(abspath $(BUILD)/hangdx) python3 tests/bench/dead_job.py
