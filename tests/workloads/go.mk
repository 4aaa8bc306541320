# SPDX-License-Identifier: MIT
# Go programs, stripped as servers are usually shipped. GO= picks another release.
GO ?= go

GO_WORKLOADS := $(addprefix $(W)/shop_go,-pure -c $(if $(SYSROOT),,-c-tls -pie -web))
WORKLOADS    += $(GO_WORKLOADS)

$(W)/shop_go-pure $(W)/shop_go-pie: tests/workloads/shop.go
$(W)/shop_go-c $(W)/shop_go-c-tls:  tests/workloads/shop.go tests/workloads/shop_c.go
$(W)/shop_go-web:                   tests/workloads/shop_web.go

$(W)/shop_go-pie $(W)/shop_go-c-tls: GO_FLAGS := -buildmode=pie
$(W)/shop_go-c $(W)/shop_go-c-tls:   GO_ENV := CGO_ENABLED=1
# The C linker's symbols are kept, so that the tests can tell C's frames.
$(W)/shop_go-c:                      GO_STRIP := -w
$(W)/shop_go-c-tls:                  GO_ENV += CGO_CPPFLAGS=-DWITH_TLS

$(GO_WORKLOADS):
	$(call step,GO)
	$(Q)GOCACHE=$(abspath $(O))/go-cache GOARCH=$(CC_ARCH) CC=$(CC) CGO_ENABLED=0 $(GO_ENV) \
		$(GO) build $(GO_FLAGS) -ldflags='$(or $(GO_STRIP),-s -w)' -o $@ $(filter %.go,$^) && touch $@

.PHONY: go-workloads
go-workloads: $(GO_WORKLOADS)
