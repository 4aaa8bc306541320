# SPDX-License-Identifier: MIT
# The guests have no node.
ifeq ($(SYSROOT),)
WORKLOADS += $(W)/shop.js $(W)/shop_web.js $(W)/debian-node

$(W)/shop.js $(W)/shop_web.js: $(W)/%: tests/workloads/%
	$(call step,COPY)
	$(Q)cp $< $@

$(W)/debian-node: tests/workloads/fetch-node
	$(call step,GEN)
	$(Q)$< > $@ && chmod +x $@
endif
