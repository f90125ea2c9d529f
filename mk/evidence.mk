# SPDX-License-Identifier: MIT
# The tests of the Flight Recorder and of waits see whole samples through a small program.

PRINT_EVIDENCE := $(BUILD)/print-evidence

.PHONY: test-releases

test-system: $(PRINT_EVIDENCE)

test-releases: all $(PRINT_EVIDENCE) test-python ## read the Flight Recorder of other PyTorch releases
	HANGDX=$(abspath $(BUILD)/hangdx) tests/system/evidence/test-releases $(RELEASES)

$(PRINT_EVIDENCE): $(BUILD)/obj/tests/system/evidence/print_evidence.o $(CORE)
	@echo "  LINK  $@"
	@$(CC) $(ALL_CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@
