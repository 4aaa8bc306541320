# SPDX-License-Identifier: MIT
# Programs with DWARF, in the forms that compilers and distributions give it.

$(W)/lines_c $(W)/lines_cc: WORKLOAD_FLAGS += -g
$(W)/lines_rs:              RUSTFLAGS += -g

ifeq ($(SYSROOT),)
WORKLOADS += $(addprefix $(W)/lines_c-,clang version-4 split)

$(W)/lines_c-clang:     private CC := $(CLANG)
$(W)/lines_c-clang:     WORKLOAD_FLAGS += -g
$(W)/lines_c-version-4: WORKLOAD_FLAGS += -gdwarf-4 -gz
$(W)/lines_c-clang $(W)/lines_c-version-4: tests/workloads/lines_c.c
	$(build-workload)

# As Debian packs it: compressed, and with what it shares with another program moved out by dwz.
$(W)/lines_c-split: $(W)/lines_c
	$(call step,DWZ)
	$(Q)cp $< $@ && cp $< $@.twin && dwz -m $@.shared -M /nowhere/shared.debug $@ $@.twin
	$(Q)$(OBJCOPY) --only-keep-debug --compress-debug-sections $@ $@.debug
	$(Q)$(OBJCOPY) --strip-all --remove-section=.gnu_debugaltlink $@ && rm $@.twin
endif
