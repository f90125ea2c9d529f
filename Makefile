# SPDX-License-Identifier: MIT
# Everything is built under $(BUILD). `make help` lists the targets; the longer suites are in mk/.

VERSION := 0.2.0
BUILD ?= build
CLANG ?= clang
BPFTOOL ?= $(shell scripts/find-bpftool)
CFLAGS ?= -O2 -g

ARCH ?= $(shell uname -m)
BPF_ARCH := $(if $(filter aarch64 arm64,$(ARCH)),arm64,x86)

PACKAGES := libbpf libdw libelf libuv libzmq jansson libzstd libxxhash liblzma zlib sqlite3 \
	libarchive libevent_core libevent_extra
# msgpack-c renamed its pkg-config file in release 6.
MSGPACK = $(shell pkg-config --exists msgpack-c && echo msgpack-c || echo msgpack)
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	$(if $(WERROR),-Werror)
ALL_CPPFLAGS = -D_GNU_SOURCE -DHANGDX_VERSION='"$(VERSION)"' -DHASH_NONFATAL_OOM=1 \
	-I. -isystem $(BUILD)/generated $(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 $(WARNINGS) $(CFLAGS)
BPF_CFLAGS = -target bpf -mcpu=v3 -D__TARGET_ARCH_$(BPF_ARCH) -std=gnu11 -O2 -g -I. -Wall -Wextra \
	$(if $(WERROR),-Werror) -idirafter /usr/include/$(shell $(CC) -print-multiarch)
LIBS = $(shell pkg-config --libs $(PACKAGES) $(MSGPACK)) -liberty -lm $(LDLIBS)

SOURCES := $(shell find base protocol node coordinator -name '*.c' -not -path '*/library/*' | sort)
OBJECTS := $(SOURCES:%.c=$(BUILD)/obj/%.o)
BPF_SOURCES := $(wildcard bpf/*.bpf.c)
SKELETONS := $(BPF_SOURCES:bpf/%.bpf.c=$(BUILD)/generated/%.skel.h)
CORE := $(BUILD)/core.a

# The Python with the pinned PyTorch and the test tools. It lives outside the checkout.
TEST_PYTHON = $(shell scripts/python-env --path test)

.PHONY: all bench clean help
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/hangdx ## build build/hangdx and build/libhangdx.so

$(BUILD)/hangdx: $(BUILD)/obj/main.o $(CORE)
	@echo "  LINK  $@"
	@$(CC) $(ALL_CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

$(CORE): $(OBJECTS)
	@rm -f $@ && $(AR) qcs $@ $^

# -MD, not -MMD: the skeletons are included as system headers, and objects depend on them.
$(BUILD)/obj/%.o: %.c | $(SKELETONS)
	@echo "  CC    $<"
	@mkdir -p $(@D)
	@$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MD -MP -c $< -o $@

# These hold VERSION.
$(patsubst %.c,$(BUILD)/obj/%.o,$(shell grep -l HANGDX_VERSION $(SOURCES))): Makefile

$(BUILD)/generated/%.bpf.o: bpf/%.bpf.c
	@echo "  BPF   $<"
	@mkdir -p $(@D)
	@$(CLANG) $(BPF_CFLAGS) -MD -MP -MT $@ -MF $(@:.o=.d) -c $< -o $@.full
	@$(BPFTOOL) gen object $@ $@.full # drops DWARF and keeps BTF

$(BUILD)/generated/%.skel.h: $(BUILD)/generated/%.bpf.o
	@$(BPFTOOL) gen skeleton $< name $*_bpf > $@

bench: ## run every benchmark below, in about 20 minutes (as root)

clean: ## remove everything built
	rm -rf $(BUILD)

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile mk/*.mk | expand -t 18

include $(wildcard mk/*.mk)
-include $(shell find $(BUILD)/obj $(BUILD)/generated -name '*.d' 2>/dev/null)
