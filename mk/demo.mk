# SPDX-License-Identifier: MIT

.PHONY: demo

demo: ## install what is missing, build, and diagnose a job that hangs (DEMO=torch or mpi picks it)
	@scripts/install-packages build
	@$(MAKE) --no-print-directory -j$(shell nproc) all
	@scripts/demo $(BUILD)/hangdx $(DEMO)
