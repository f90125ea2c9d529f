# SPDX-License-Identifier: MIT
# The benchmark of a simulated cluster.

SIMULATE := $(BUILD)/simulate

.PHONY: bench bench-cluster

bench: bench-cluster

bench-cluster: all device $(SIMULATE) ## time snapshots of up to 131,072 simulated ranks
	HANGDX=$(abspath $(BUILD)/hangdx) $(TEST_PYTHON) tests/bench/cluster/run.py $(SIMULATE) \
		$(BENCH_ARGS)

$(SIMULATE): $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/bench/cluster/*.c)) $(CORE)
	@echo "  LINK  $@"
	@$(CC) $(ALL_CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@
