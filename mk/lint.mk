# SPDX-License-Identifier: MIT
# clang-tidy leaves a stamp for each file, so that a second run checks only what changed.

C_FILES := $(shell find main.c base bpf coordinator examples node packaging protocol tests \
	-name '*.[ch]' -o -name '*.cc' 2>/dev/null | sort)
TIDY_STAMPS := $(patsubst %.c,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))
TIDY_FLAGS = $(ALL_CPPFLAGS) -std=gnu11 \
	$(addprefix -isystem ,$(shell mpicc --showme:incdirs 2>/dev/null))
# States that the analyser explores in a function. Its default, 225000, takes CI past its time.
TIDY_NODES ?= 30000
TIDY_BUDGET = -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES)
LINT_PYTHON = $(shell scripts/python-env --path lint)

.PHONY: lint lint-tools lint-format lint-tidy lint-python lint-layers lint-analysis lint-tags format

lint: lint-format lint-layers lint-analysis lint-tags lint-python lint-tidy ## check format, layering, limits, types and clang-tidy

lint-tools:
	@scripts/install-packages build lint

lint-format: lint-tools
	@clang-format --dry-run --Werror $(C_FILES)

lint-layers:
	@python3 scripts/check_layers.py
	@python3 scripts/check_limits.py

lint-analysis: $(filter $(BUILD)/obj/coordinator/analysis/%,$(OBJECTS))
	@python3 scripts/check_analysis.py $^

# A debugger, and a search of the source, must find one struct by each tag.
lint-tags:
	@! grep -rhoP '\bstruct (__attribute__\S+ )?\K\w+(?= \{)' \
		main.c base bpf coordinator node protocol \
		| sort | uniq -d | sed 's/.*/struct & is defined more than once/' | grep .

lint-python: test-python
	@scripts/python-env lint
	@$(LINT_PYTHON) -m ruff check --quiet
	@$(LINT_PYTHON) -m ruff format --quiet --diff
	@$(LINT_PYTHON) -m mypy --python-executable $(TEST_PYTHON) --cache-dir $(BUILD)/mypy

lint-tidy: $(TIDY_STAMPS)

$(BUILD)/tidy/bpf/%.ok: TIDY_FLAGS = $(BPF_CFLAGS)
$(BUILD)/tidy/%.ok: %.c .clang-tidy | lint-tools $(SKELETONS)
	@echo "  TIDY  $<"
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(TIDY_FLAGS) $(TIDY_BUDGET) > $@.log 2>&1 || { cat $@.log; exit 1; }
	@touch $@

format: lint-tools ## reformat all C and Python
	@clang-format -i $(C_FILES)
	@scripts/python-env lint
	@$(LINT_PYTHON) -m ruff check --quiet --select I --fix
	@$(LINT_PYTHON) -m ruff format --quiet
