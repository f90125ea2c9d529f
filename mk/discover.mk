# SPDX-License-Identifier: MIT
# Tests against real launchers, Slurm and sshd, which are too large to install for `make test`.

LAUNCHERS_PYTHON = $(shell scripts/python-env --path launchers)
LAUNCHERS_HOME = $(LAUNCHERS_PYTHON:%/bin/python=%)
SITE_PACKAGES = -c 'import site; print(site.getsitepackages()[0])'
SSHD := $(BUILD)/openssh-server/usr/sbin/sshd
RUN_LAUNCHER_TESTS = HANGDX=$(abspath $(BUILD)/hangdx) $(1) -m pytest $(PYTEST_ARGS) tests/launchers/$(2)

.PHONY: test-launchers test-slurm test-ssh launchers-python

launchers-python: test-python
	@test -x $(LAUNCHERS_PYTHON) || $(TEST_PYTHON) -m venv $(LAUNCHERS_HOME)
	@$(TEST_PYTHON) $(SITE_PACKAGES) > "$$($(LAUNCHERS_PYTHON) $(SITE_PACKAGES))/test.pth"
	@scripts/python-env launchers

test-launchers: all launchers-python ## find jobs under real MPICH, Intel MPI, DeepSpeed, Ray and JAX
	@scripts/install-packages launchers
	$(call RUN_LAUNCHER_TESTS,$(LAUNCHERS_PYTHON),test_launchers.py)

test-slurm: all test-python ## diagnose a job with --via slurm under a private Slurm (as root)
	@scripts/install-packages slurm
	$(call RUN_LAUNCHER_TESTS,$(TEST_PYTHON),test_slurm.py)

test-ssh: all test-python $(SSHD) ## diagnose a job with --via ssh through private sshds (as root)
	SSHD=$(abspath $(SSHD)) $(call RUN_LAUNCHER_TESTS,$(TEST_PYTHON),test_ssh.py)

$(SSHD):
	@scripts/install-packages ssh
	@mkdir -p $(BUILD)/openssh-server
	@cd $(BUILD)/openssh-server && rm -f *.deb && apt-get download -qq openssh-server && \
		dpkg-deb --extract *.deb .
