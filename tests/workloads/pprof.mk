# SPDX-License-Identifier: MIT
# The real pprof, to read what asp writes. Debian ships only its source, as a GOPATH tree.
ifeq ($(SYSROOT),)
GOCODE ?= /usr/share/gocode

workloads: $(O)/tests/pprof

$(O)/tests/pprof: $(GOCODE)/src/github.com/google/pprof/pprof.go
	$(call step,GO)
	$(Q)GO111MODULE=off GOPATH=$(GOCODE) GOFLAGS= CGO_ENABLED=0 GOCACHE=$(abspath $(O))/go-cache \
		go build -o $@ github.com/google/pprof && touch $@
endif
