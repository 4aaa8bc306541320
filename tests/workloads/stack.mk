# SPDX-License-Identifier: MIT
# The same programs, in the forms in which programs get shipped.

STACK_ONCE    := $(addprefix $(W)/stack_once-,b static nopie stripped debug-frame frame-pointer no-id)
STACK_DERIVED := $(addprefix $(W)/stack_once-,split no-id-split mini)
WORKLOADS     += $(STACK_ONCE) $(STACK_DERIVED) $(W)/libstack_plugin-b.so

$(W)/stack_once-b:             WORKLOAD_FLAGS += -DSITE=site_b
$(W)/stack_once-static:        WORKLOAD_FLAGS += -static
$(W)/stack_once-nopie:         WORKLOAD_FLAGS += -fno-pie -no-pie
$(W)/stack_once-stripped:      WORKLOAD_FLAGS += -s
$(W)/stack_once-debug-frame:   WORKLOAD_FLAGS += -g -gz $(NO_EH_FRAME)
$(W)/stack_once-frame-pointer: WORKLOAD_FLAGS += -fno-omit-frame-pointer $(NO_EH_FRAME)
$(W)/stack_once-no-id:         WORKLOAD_FLAGS += -Wl,--build-id=none
$(W)/libstack_plugin-b.so:     WORKLOAD_FLAGS += -DSITE=plugin_b

NO_EH_FRAME := -fno-asynchronous-unwind-tables -fno-unwind-tables

$(STACK_ONCE): tests/workloads/stack_once.c
	$(build-workload)

$(W)/libstack_plugin-b.so: tests/workloads/libstack_plugin.c
	$(build-workload)

$(W)/stack_once-split $(W)/stack_once-no-id-split: %-split: %
	$(call step,OBJCOPY)
	$(Q)$(OBJCOPY) --only-keep-debug $< $@.debug
	$(Q)$(OBJCOPY) --strip-all --add-gnu-debuglink=$@.debug $< $@

$(W)/stack_once-mini: $(W)/stack_once $(W)/stack_once-split
	$(call step,OBJCOPY)
	$(Q)xz < $<-split.debug > $@.xz
	$(Q)$(OBJCOPY) --strip-all --add-section .gnu_debugdata=$@.xz $< $@

$(W)/stack_shapes: WORKLOAD_FLAGS += -Wl,-z,lazy

WORKLOADS += $(W)/stack_moved-aligned
$(W)/stack_moved-aligned: WORKLOAD_FLAGS += -fno-pie -no-pie -Wl,-z,max-page-size=0x200000,-z,separate-code
$(W)/stack_moved-aligned: tests/workloads/stack_moved.c
	$(build-workload)

ifeq ($(CC_ARCH),arm64)
WORKLOADS += $(W)/stack_shapes-pauth
$(W)/stack_shapes-pauth: WORKLOAD_FLAGS += -mbranch-protection=standard
$(W)/stack_shapes-pauth: tests/workloads/stack_shapes.c
	$(build-workload)
endif
