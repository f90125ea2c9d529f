# SPDX-License-Identifier: MIT
# Tests on a real Kubernetes of one node. tests/kubernetes/cluster.py says how to keep one running.

.PHONY: test-kubernetes

test-kubernetes: all test-python ## test on a real Kubernetes, in private namespaces (as root)
	@scripts/install-packages static
	@scripts/install-kubernetes
	@$(MAKE) --no-print-directory $(STATIC)
	HANGDX=$(abspath $(BUILD)/hangdx) $(TEST_PYTHON) -m pytest $(PYTEST_ARGS) tests/kubernetes
