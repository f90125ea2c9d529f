# SPDX-License-Identifier: MIT
# The tests and the benchmark of the GPU evidence. docs/development/testing.md describes both.

# The caller of every probed function, in the real libraries.
DEVICE_FILES += $(DEVICE)/libcaller.so

$(DEVICE_OBJECTS)/caller.o: tests/gpu/real/caller.c
	$(COMPILE_DEVICE)

$(DEVICE)/libcaller.so: $(DEVICE_OBJECTS)/caller.o
	$(LINK_DEVICE)

.PHONY: test-gpu bench bench-gpu

test-gpu: all device ## run the probes and GPU verdicts on the simulated device, and check the real libraries
	HANGDX=$(abspath $(BUILD)/hangdx) $(TEST_PYTHON) -m pytest $(PYTEST_ARGS) tests/gpu

bench: bench-gpu

bench-gpu: device $(BUILD)/bench/gpu_probes $(BUILD)/bench/empty.bpf.o ## time the GPU probes
	@$(BUILD)/bench/gpu_probes $(DEVICE) $(BUILD)/bench/empty.bpf.o

$(BUILD)/bench/gpu_probes: $(BUILD)/obj/tests/bench/gpu_probes.o $(CORE)
	@mkdir -p $(@D)
	@$(CC) $(ALL_CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/bench/empty.bpf.o: tests/bench/empty.bpf.c
	@mkdir -p $(@D)
	@$(CLANG) $(BPF_CFLAGS) -c $< -o $@

$(BUILD)/tidy/tests/bench/empty.bpf.ok: TIDY_FLAGS = $(BPF_CFLAGS)
