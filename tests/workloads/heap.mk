# SPDX-License-Identifier: MIT
# The same allocations, with each allocator that can be linked in.
HEAP_USERS := $(addprefix $(W)/heap_user-,static $(if $(SYSROOT),,jemalloc tcmalloc musl musl-static))
WORKLOADS  += $(HEAP_USERS) $(if $(SYSROOT),,$(W)/heap_go $(W)/thumbnails.so)

$(W)/heap_user:             WORKLOAD_FLAGS += -g
$(W)/heap_user-static:      WORKLOAD_FLAGS += -static
$(W)/heap_user-jemalloc:    WORKLOAD_FLAGS += -l:libjemalloc.a -lm
$(W)/heap_user-tcmalloc:    WORKLOAD_FLAGS += -l:libtcmalloc_minimal.a -lstdc++ -lm
$(W)/heap_user-musl-static: WORKLOAD_FLAGS += -static
$(W)/heap_user-musl $(W)/heap_user-musl-static: private CC := musl-gcc

$(HEAP_USERS): tests/workloads/heap_user.c
	$(build-workload)

$(W)/heap_go: tests/workloads/heap_go.go
	$(call step,GO)
	$(Q)GOCACHE=$(abspath $(O))/go-cache go build -ldflags=-w -o $@ $< && touch $@

$(W)/thumbnails.so $(O)/tidy/tests/workloads/extension/thumbnails.ok: private WORKLOAD_FLAGS += -g \
	-Wno-missing-field-initializers -isystem $(shell python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')
$(W)/thumbnails.so: tests/workloads/extension/thumbnails.c
	$(build-workload)
