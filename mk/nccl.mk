# SPDX-License-Identifier: MIT
# NCCL's real host code on the simulated device. tests/gpu/device/README.md describes it.

REAL := $(DEVICE)/real
REAL_SOURCES := $(DEVICE_SOURCES)/real-nccl
REAL_OBJECTS := $(DEVICE_OBJECTS)/real-nccl
REAL_NCCL := nvidia/nccl/lib/libnccl.so.2
SIM_NVML := $(REAL)/libnvidia-ml.so.1
# NCCL's source and objects, which all checkouts share. Remove it to take Debian's current version.
NCCL_CACHE := $(TEST_PYTHON:%/test/bin/python=%)/nccl
# NCCL has its own header, so the wheel's is left out.
CUDA_FLAGS = $(addprefix -isystem ,$(filter-out %/nccl/include,$(NVIDIA_HEADERS)) \
	$(addsuffix /cccl,$(filter %/cu13/include,$(NVIDIA_HEADERS))))

.PHONY: real-nccl test-nccl

real-nccl: device ## build NCCL's real host code for the simulated GPU; see build/device/real/env
	@$(if $(word 3,$(NVIDIA_HEADERS)),,echo "NCCL needs the headers of PyTorch's CUDA wheels" >&2; false)
	@scripts/install-packages nccl
	@mkdir -p $(NCCL_CACHE)
	@flock $(NCCL_CACHE).lock $(REAL_SOURCES)/fetch $(NCCL_CACHE)/source
	@flock $(NCCL_CACHE).lock install -C -m 644 $(REAL_SOURCES)/host.mk $(NCCL_CACHE)/Makefile
	@flock $(NCCL_CACHE).lock $(MAKE) --no-print-directory --silent -C $(NCCL_CACHE) \
		CUDA_FLAGS='$(CUDA_FLAGS)'
	@$(MAKE) --no-print-directory --silent $(REAL)/env $(REAL)/stripped/env

RUN_REAL = HANGDX=$(abspath $(BUILD)/hangdx) $(TEST_PYTHON)
OLD_BACKEND := pypi-2.14.1
OLD_BACKEND_CASES := '*_endless_kernel_*' '*_slow_gpu' '*_cut_ddp' '*_cut_all_reduce_64m' \
	'*_cut_forward_4b' '*_cut_backward_16m' '*_cut_subgroup_1k'

test-nccl: all real-nccl ## cut links and stop GPUs under NCCL's real host code (as root)
	unshare --net sh -c 'ip link set lo up && . $(REAL)/env && OMP_NUM_THREADS=1 timeout 300 \
		$(TEST_PYTHON) -m torch.distributed.run --nproc-per-node=3 $(REAL_SOURCES)/check_data.py'
	tests/system/evidence/test-releases --install $(OLD_BACKEND)
	$(RUN_REAL) tests/corpus/accuracy.py --real-nccl $(ACCURACY_ARGS); status=$$?; \
	$(RUN_REAL) tests/corpus/accuracy.py --real-nccl $(ACCURACY_ARGS) \
		--torch $(dir $(NCCL_CACHE))torch-$(OLD_BACKEND) $(OLD_BACKEND_CASES) && exit $$status

$(REAL_OBJECTS)/kernel.o: $(REAL_SOURCES)/kernel.cc $(REAL_SOURCES)/kernel.h $(NCCL_CACHE)/flags
	@echo "  CXX   $<"
	@mkdir -p $(@D)
	@$(CXX) -std=gnu++17 -O2 -fPIC -Wall -I. @$(NCCL_CACHE)/flags $(CUDA_FLAGS) -c $< -o $@

# Some of NCCL's functions are weak, so they come before the weak ones for what this version lacks.
$(REAL)/$(REAL_NCCL): $(REAL_OBJECTS)/kernel.o $(REAL_OBJECTS)/launch.o $(NCCL_CACHE)/host.a \
		$(DEVICE_OBJECTS)/missing/nccl.o $(SIM_RUNTIME)
	@echo "  LINK  $@"
	@mkdir -p $(@D)
	@$(CXX) -shared $(LDFLAGS) -Wl,-soname,$(@F),--no-undefined,--allow-shlib-undefined \
		-Wl,--version-script,$(NCCL_CACHE)/source/src/libnccl.map \
		-Wl,--whole-archive $^ -Wl,--no-whole-archive $(NCCL_CACHE)/absent.ld -o $@

$(REAL)/stripped/$(REAL_NCCL): $(REAL)/$(REAL_NCCL)
	@mkdir -p $(@D)
	@strip $< -o $@

$(SIM_NVML): $(REAL_OBJECTS)/nvml.o
	$(LINK_DEVICE)

$(REAL)/env $(REAL)/stripped/env: %/env: %/$(REAL_NCCL) $(SIM_NVML) $(REAL_SOURCES)/settings mk/nccl.mk
	@echo 'export LD_PRELOAD="$(abspath $(SIM_PRELOADED:$(SIM_NCCL)=$<) $(SIM_NVML))"' > $@
	@echo 'export PYTHONPATH="$(abspath $*):$(abspath $(DEVICE))$${PYTHONPATH:+:$$PYTHONPATH}"' >> $@
	@cat $(REAL_SOURCES)/settings >> $@
