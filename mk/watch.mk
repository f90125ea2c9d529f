# SPDX-License-Identifier: MIT
# The long tests of watching. See docs/development/testing.md. WATCH_ARGS=--help lists their flags.

RUN_WATCH = @HANGDX=$(abspath $(BUILD)/hangdx) $(TEST_PYTHON)

.PHONY: watch-hangs watch-healthy watch-timeouts watch-soak test-chaos bench bench-watch

watch-hangs: all device test-python ## time how soon each hang of the corpus is stored and notified
	$(RUN_WATCH) tests/watch/corpus.py hangs $(WATCH_ARGS)

watch-healthy: all device test-python ## watch jobs that work from their start, for ten minutes
	$(RUN_WATCH) tests/watch/corpus.py healthy $(WATCH_ARGS)

watch-timeouts: all test-python ## let a job on three hosts time out and die, 20 times (as root)
	$(RUN_WATCH) tests/watch/timeouts.py $(WATCH_ARGS)

watch-soak: all test-python ## look for leaks over 30 minutes of jobs (as root)
	$(RUN_WATCH) tests/watch/soak.py $(WATCH_ARGS)

test-chaos: all test-python ## let 100 jobs hang while hangdx's processes, disks and logs fail (as root)
	$(RUN_WATCH) tests/watch/chaos.py $(WATCH_ARGS)

bench: bench-watch

bench-watch: all device test-python ## measure what watching eight ranks costs (as root)
	$(RUN_WATCH) tests/bench/watching_cost.py $(WATCH_ARGS)
