# SPDX-License-Identifier: MIT
# Each tests/fuzz/NAME_fuzz.c is one libFuzzer target, and tests/fuzz/corpus/NAME its seeds.

FUZZERS ?= $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))
FUZZ_SECONDS ?= 600
FUZZ_OBJECTS = $(BUILD)/obj/tests/fuzz/%_fuzz.o $(BUILD)/obj/tests/fuzz/fuzz.o
# The readers of a process's memory read the fuzzer's input instead: see tests/fuzz/fuzz.h.
WRAPPED = process_vm_readv
$(BUILD)/fuzzers/reply $(BUILD)/replay/reply: WRAPPED += http_post
$(BUILD)/fuzzers/scheduler $(BUILD)/replay/scheduler: WRAPPED += engine_ask
LINK_FUZZER = @echo "  LINK  $@" && mkdir -p $(@D) && $(CC) $(ALL_CFLAGS) $(LDFLAGS) \
	$(WRAPPED:%=-Wl,--wrap=%) $^ $(LIBS) -o $@

.PHONY: fuzz fuzzers test-replay

fuzzers:
	@scripts/install-packages build fuzz
	@$(MAKE) --no-print-directory $(JOBS) BUILD=$(BUILD)/fuzz CC='$(CLANG)' \
		CFLAGS='-O1 -gline-tables-only $(SANITIZERS) -fsanitize=fuzzer-no-link' \
		$(FUZZERS:%=$(BUILD)/fuzz/fuzzers/%)

fuzz: fuzzers ## fuzz each parser for FUZZ_SECONDS (600); FUZZERS='dump hosts' picks some
	@tests/fuzz/run $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZERS)

$(BUILD)/fuzzers/%: $(FUZZ_OBJECTS) $(CORE)
	$(LINK_FUZZER) -fsanitize=fuzzer

# Replaying needs no libFuzzer, so it shares the objects of the unit tests under sanitizers.
test-replay: $(FUZZERS:%=$(BUILD)/replay/%)
	@for name in $(FUZZERS); do $(BUILD)/replay/$$name tests/fuzz/corpus/$$name/* || exit; done

$(BUILD)/replay/%: $(FUZZ_OBJECTS) $(BUILD)/obj/tests/fuzz/replay.o $(CORE)
	$(LINK_FUZZER)
