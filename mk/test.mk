# SPDX-License-Identifier: MIT
# Each tests/unit/NAME_test.c is one program. The other C files there are helpers for all of them.

UNIT_SOURCES := $(wildcard tests/unit/*_test.c)
UNIT_HELPERS := $(filter-out $(UNIT_SOURCES),$(wildcard tests/unit/*.c))
UNIT_TESTS := $(UNIT_SOURCES:tests/unit/%.c=$(BUILD)/unit/%)
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
JOBS := -j$(shell nproc)
SANITIZED = --no-print-directory BUILD=$(BUILD)/sanitize CFLAGS='-O1 -g $(SANITIZERS)'
# -S: with the standard library alone.
REPLAY = HANGDX=$(abspath $(BUILD)/hangdx) python3 -S

.PHONY: test test-quick test-corpus expected-reports test-unit test-sanitize test-system test-gpu \
	test-python sanitized

test: ## install what is missing, build, and run the unit, system and GPU tests
	@scripts/install-packages build test
	@$(MAKE) --no-print-directory $(JOBS) all $(UNIT_TESTS)
	@$(MAKE) --no-print-directory test-quick
	@# The system tests mostly wait, so what the later ones need is built meanwhile.
	@nice -n 19 $(MAKE) $(JOBS) device sanitized >$(BUILD)/meanwhile.log 2>&1 & \
		$(MAKE) --no-print-directory test-system; status=$$?; wait; exit $$status
	@$(MAKE) --no-print-directory test-sanitize test-gpu

test-quick: test-unit test-corpus ## run the unit tests and replay the corpus; needs no root and no PyTorch

test-corpus: $(BUILD)/hangdx ## score the recorded captures, and show how their reports have changed
	@$(REPLAY) tests/corpus/replay.py
	@$(REPLAY) tests/corpus/left.py

expected-reports: $(BUILD)/hangdx ## rewrite tests/corpus/expected with what hangdx now reports
	@$(REPLAY) tests/corpus/replay.py --rewrite
	@$(REPLAY) tests/corpus/left.py --rewrite

test-unit: $(UNIT_TESTS) ## run the unit tests
	@scripts/run-unit-tests $^

sanitized:
	@$(MAKE) $(SANITIZED) $(UNIT_TESTS:$(BUILD)/%=$(BUILD)/sanitize/%)

test-sanitize: ## run the unit tests, and replay the fuzzers' corpus, under ASan and UBSan
	@$(MAKE) $(JOBS) $(SANITIZED) test-unit test-replay

test-python:
	@scripts/python-env test

test-system: all test-python ## run the tests on real processes (PYTEST_ARGS='-k name' picks some)
	HANGDX=$(abspath $(BUILD)/hangdx) $(TEST_PYTHON) -m pytest $(PYTEST_ARGS)

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(UNIT_HELPERS:%.c=$(BUILD)/obj/%.o) $(CORE)
	@echo "  LINK  $@"
	@mkdir -p $(@D)
	@$(CC) $(ALL_CFLAGS) $(LDFLAGS) $^ $(LIBS) -lcmocka -o $@
