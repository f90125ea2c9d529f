# SPDX-License-Identifier: MIT
# Compile NCCL's host code without nvcc. mk/nccl.mk copies this to the cache folder, where source/ is
# NCCL's source. Nothing here depends on the checkout, so all checkouts share the objects.

SRC := source/src
include source/makefiles/version.mk

# Left out: the ncclras program, Windows, DOCA's library, and the shim for a static runtime.
SOURCES := $(filter-out %/ras/client.cc %/windows.cc %/enhcompat.cc $(SRC)/device/%,\
	$(shell find $(SRC) -name '*.cc'))
OBJECTS := $(SOURCES:$(SRC)/%.cc=obj/%.o) obj/host_table.o obj/sym_kernels_host.o
# These define the types that hangdx reads. With -g in all files, the build is much slower.
DESCRIBED := init proxy transport/net transport/net_socket transport/net_ib/common

DOCA := $(SRC)/transport/net_ib/gdaki/doca-gpunetio/include
INCLUDES := include $(SRC) $(SRC)/include $(SRC)/include/plugin $(DOCA)
DEFINES := -DNCCL_OS_LINUX -DPROFAPI -DCUDA_MAJOR=13 -DCUDA_MINOR=0 -DNCCL_GIN_PROXY_ENABLE=1 \
	-DDOCA_VERBS_USE_CUDA_WRAPPER -DDOCA_VERBS_USE_NET_WRAPPER
FLAGS := -std=c++17 -O0 -fPIC -fvisibility=hidden -w -fdebug-prefix-map=$(CURDIR)=. $(DEFINES) \
	$(addprefix -I,$(INCLUDES)) $(CUDA_FLAGS)
COMPILE = @echo "  CXX   $<" && mkdir -p $(@D) && $(CXX) $(FLAGS) -c $< -o $@

.DELETE_ON_ERROR:

all: host.a flags absent.ld

host.a: $(OBJECTS)
	@rm -f $@ && $(AR) qcsT $@ $^

# For code that includes NCCL's headers.
flags: Makefile
	@echo $(DEFINES) $(addprefix -isystem ,$(abspath $(INCLUDES))) > $@

# What nvcc and DOCA would have defined.
ABSENT := ncclDevKernel_|ncclSymkDevKernel_|doca_|ncclGinResetSignalsAndCounters

absent.ld: host.a
	@nm --undefined-only $< | sort -u | \
		sed -En 's/^ *U ((_Z[0-9]+)?($(ABSENT))\S*)$$/\1 = sim_absent;/p' > $@

$(OBJECTS): Makefile
$(DESCRIBED:%=obj/%.o): FLAGS += -g
obj/%.o: $(SRC)/%.cc | include/nccl.h
	$(COMPILE)

obj/host_table.o: generated/kernels/host_table.cc | include/nccl.h
	$(COMPILE)

obj/sym_kernels_host.o: generated/symmetric/sym_kernels_host.cc | include/nccl.h
	$(COMPILE)

# Each generator empties the folder that it is given.
generated/kernels/host_table.cc:
	@mkdir -p $(@D) && python3 $(SRC)/device/generate.py $(@D) ''

generated/symmetric/sym_kernels_host.cc:
	@mkdir -p $(@D) && python3 $(SRC)/device/symmetric/generate.py $(@D)

VERSION_CODE := $(shell printf %d%02d%02d $(NCCL_MAJOR) $(NCCL_MINOR) $(NCCL_PATCH))

include/nccl.h:
	@mkdir -p include/nccl_device/gin/gdaki
	@ln -sfnr $(DOCA) include/nccl_device/gin/gdaki/doca_gpunetio
	@python3 $(SRC)/misc/generate_git_version.py include/nccl_git_version.h > /dev/null
	@sed -e 's/$${nccl:Major}/$(NCCL_MAJOR)/; s/$${nccl:Minor}/$(NCCL_MINOR)/' \
		-e 's/$${nccl:Patch}/$(NCCL_PATCH)/; s/$${nccl:Suffix}/$(NCCL_SUFFIX)/' \
		-e 's/$${nccl:Version}/$(VERSION_CODE)/' $(SRC)/nccl.h.in > $@
