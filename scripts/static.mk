# SPDX-License-Identifier: MIT
# `make static` leaves build/static/asp; for another architecture, build/$(ARCH)/static/asp.

.PHONY: static

ARCH := $(CC_ARCH)

TRIPLE_amd64 := x86_64-linux-gnu
TRIPLE_arm64 := aarch64-linux-gnu

debian-arch = $(patsubst x86_64,amd64,$(patsubst aarch64,arm64,$(1)))
is-cross    = $(filter-out $(CC_ARCH),$(1))
build-of    = $(O)$(if $(call is-cross,$(1)),/$(1))

# $(call make-for,ARCH) is the make command that builds for it.
make-for = $(if $(call is-cross,$(1)),$(cross-make),$(MAKE))
cross-make = sysroot=$$(scripts/sysroot $(1)) && $(MAKE) O=$(O)/$(1) SYSROOT="$$sysroot" \
	$(foreach tool,CC=gcc CXX=g++ AR=ar OBJCOPY=objcopy,$(subst =,=$(TRIPLE_$(1))-,$(tool)))

# The C library stays the compiler's own, so the sysroot is searched last.
ifdef SYSROOT
ASP_CFLAGS += -idirafter $(SYSROOT)/usr/include
SYSROOT_LIBS = -L$(dir $(shell $(CC) -print-file-name=libc.a)) \
	       -L$(SYSROOT)/usr/lib/$(TRIPLE_$(CC_ARCH))
endif

# The archives of elfutils 0.192, which Debian 13 ships, call functions that they do not hold.
# Debian 12's stand in for them.
ELFUTILS_BROKEN = $(if $(SYSROOT),,$(shell nm $$($(CC) -print-file-name=libelf.a) 2>/dev/null | \
	awk '/ U eu_tsearch$$/ { used = 1 } / [Tt] eu_tsearch$$/ { held = 1 } \
	     END { if (used && !held) print "yes" }'))
ELFUTILS_DIR    = $(shell scripts/sysroot $(CC_ARCH))/usr/lib/$(TRIPLE_$(CC_ARCH))
STATIC_LDLIBS   = $(if $(ELFUTILS_BROKEN),$(filter-out -ldw -lelf,$(ASP_LDLIBS)) \
	$(addprefix $(ELFUTILS_DIR)/,libdw.a libelf.a),$(ASP_LDLIBS)) -lbz2 -lzstd

$(O)/static/asp: $(O)/user/main.o $(O)/libasp.a
	$(call step,LINK)
	$(Q)$(CC) -static -Wl,--strip-debug $(CFLAGS) $(LDFLAGS) $^ $(SYSROOT_LIBS) \
		-Wl,--start-group $(STATIC_LDLIBS) -Wl,--end-group -Wl,-Map=$@.map -o $@

ifeq ($(call debian-arch,$(ARCH)),$(CC_ARCH))
static: $(O)/static/asp
else
static:
	$(if $(TRIPLE_$(call debian-arch,$(ARCH))),,$(error ARCH is amd64 or arm64, not $(ARCH)))
	+$(Q)$(call make-for,$(call debian-arch,$(ARCH))) static
endif
