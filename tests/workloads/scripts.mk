# SPDX-License-Identifier: MIT
SCRIPTS   := $(patsubst tests/workloads/%,$(W)/%,$(wildcard $(addprefix tests/workloads/*.,py php rb ru)))
WORKLOADS += $(SCRIPTS)

$(SCRIPTS): $(W)/%: tests/workloads/%
	$(call step,COPY)
	$(Q)cp $< $@
