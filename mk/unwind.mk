# SPDX-License-Identifier: MIT
# The unwinder on other kernels, CPUs and Pythons, and beside its peers.

# What is quick enough under emulation, and needs no tools but gcc and eu-stack.
KERNEL_TESTS ?= not (clang or debug or container or layouts or agent or thousand or another or gvisor)
KERNEL_ARCHES ?= amd64 arm64
KERNELS ?= 5.10 6.1
# Each row of the table, as 3.13, or 3.13t for the free-threaded build. conda-forge has no 3.15t.
PYTHONS ?= $(filter-out 3.15t,$(shell sed -n -e 's/.*minor = \([0-9]*\), .* = 0,$$/3.\1/p' \
	-e 's/.*minor = \([0-9]*\), .* = 1,$$/3.\1t/p' node/python/layout_table.c))
PYTHONS_HOME = $(TEST_PYTHON:%/test/bin/python=%)/pythons

.PHONY: test-kernels test-pythons bench bench-unwind

test-kernels: ## test on Debian's Linux 5.10 and 6.1 for x86-64 and arm64, under QEMU
	@scripts/install-packages build kernels
	@for arch in $(KERNEL_ARCHES); do for linux in $(KERNELS); do \
		BUILD=$(BUILD) tests/kernels/run $$arch $$linux -k '$(KERNEL_TESTS)' || exit; done; done

test-pythons: all test-python ## test the unwinder on conda-forge's CPythons (needs micromamba)
	@for name in $(PYTHONS); do test -x $(PYTHONS_HOME)/$$name/bin/python || \
		micromamba create -qy -p $(PYTHONS_HOME)/$$name -c conda-forge python=$${name%t} \
			$$(case $$name in *t) echo python-freethreading;; esac) || exit; \
		$(PYTHONS_HOME)/$$name/bin/python -m pip install -q --only-binary :all: uvloop || \
			echo "Python $$name is tested without uvloop"; done
	HANGDX=$(abspath $(BUILD)/hangdx) $(TEST_PYTHON) -m pytest $(PYTEST_ARGS) \
		tests/system/test_unwind_python.py tests/system/test_coroutines.py \
		tests/system/test_exceptions.py

bench: bench-unwind bench-hang

bench-unwind: all test-python ## time stacks beside py-spy, eu-stack and pystack (as root)
	@scripts/python-env peers
	HANGDX=$(abspath $(BUILD)/hangdx) PYTHONPATH=tests/system $(TEST_PYTHON) tests/bench/stacks.py \
		$(dir $(shell scripts/python-env --path peers))

CONDA_TORCH = $(TEST_PYTHON:%/test/bin/python=%)/conda-torch

.PHONY: bench-hang

bench-hang: all test-python ## time dump and snapshot beside py-spy (as root; needs micromamba)
	@scripts/python-env peers
	@test -x $(CONDA_TORCH)/bin/python || \
		micromamba create -qy -p $(CONDA_TORCH) -c conda-forge python=3.12 pytorch-cpu=2.13 numpy
	HANGDX=$(abspath $(BUILD)/hangdx) PYTHONPATH=tests/system $(TEST_PYTHON) tests/bench/hung_job.py \
		$(dir $(shell scripts/python-env --path peers))py-spy $(TEST_PYTHON) $(CONDA_TORCH)/bin/python
