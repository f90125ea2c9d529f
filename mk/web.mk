# SPDX-License-Identifier: MIT
# The pages' assets, which the assembler embeds; and the tests that need a browser or other readers.

ENLARGE := $(BUILD)/enlarge

$(BUILD)/obj/coordinator/report/assets.o: $(wildcard coordinator/report/assets/*)
$(BUILD)/obj/coordinator/web/files.o: $(wildcard coordinator/web/assets/*)

$(ENLARGE): $(BUILD)/obj/tests/web/enlarge.o $(CORE)
	@echo "  LINK  $@"
	@$(CC) $(ALL_CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@
