# SPDX-License-Identifier: MIT
# The check for a machine with a real GPU, which tests/gpu/check/check.py describes.

GPU_CHECK := $(BUILD)/hangdx-gpu-check

.PHONY: gpu-check

gpu-check: ## pack a check for a machine with a GPU, in build/hangdx-gpu-check.tar.gz
	@scripts/install-packages build static
	@$(MAKE) --no-print-directory test-python # it has the headers that `run --kernels` needs
	@$(MAKE) --no-print-directory $(JOBS) $(STATIC) $(LIBRARY)
	@rm -rf $(GPU_CHECK) && tests/gpu/check/pack $(GPU_CHECK)
	@strip -o $(GPU_CHECK)/hangdx $(STATIC)
	@cp LICENSE $(LIBRARY) $(GPU_CHECK)
	@tar -C $(BUILD) --owner=0 --group=0 -czf $(GPU_CHECK).tar.gz $(notdir $(GPU_CHECK))
	@du -h $(GPU_CHECK).tar.gz
