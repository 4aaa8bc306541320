# SPDX-License-Identifier: MIT
VERSION := 0.1.0

O       ?= build
CFLAGS  ?= -O2 -g
CLANG   ?= clang
# The folder that holds dygraph.min.js, which the HTML format embeds.
DYGRAPHS ?= /usr/share/javascript/dygraphs
# Ubuntu's bpftool is a wrapper that works only beside the running kernel's own linux-tools.
BPFTOOL ?= $(firstword $(wildcard /usr/lib/linux-tools/*/bpftool) \
		       $(shell PATH="$$PATH:/usr/sbin" command -v bpftool) bpftool)

CC_ARCH  := $(if $(filter aarch64-%,$(shell $(CC) -dumpmachine)),arm64,amd64)
BPF_ARCH := $(CC_ARCH:amd64=x86)

WARNINGS     := -Wall -Wextra -Wshadow -Wno-unused-parameter $(if $(WERROR),-Werror)
ASP_CFLAGS   := -std=gnu11 -D_GNU_SOURCE -DASP_VERSION='"$(VERSION)"' -pthread $(WARNINGS) \
		-Iuser -iquote bpf -isystem $(O)/skel
BPF_CFLAGS   := -target bpf -mcpu=v2 -O2 -g -D__TARGET_ARCH_$(BPF_ARCH) $(WARNINGS) \
		-isystem vmlinux/$(BPF_ARCH)
ASP_LDLIBS   := -lbpf -ldw -lelf -ljansson -liberty -llzma -lprotobuf-c -lresolv -lz -lm -pthread

SOURCES   := $(wildcard user/*/*.c user/*/*/*.c user/*/*/*/*.c)
OBJECTS   := $(SOURCES:%.c=$(O)/%.o) $(O)/skel/profile.pb-c.o $(O)/skel/trace.pb-c.o
SKELETONS := $(patsubst bpf/%.bpf.c,$(O)/skel/%.skel.h,$(wildcard bpf/*.bpf.c))
COMMANDS  := $(shell sed -n 's/^[A-Z]*(\(.*\))$$/\1/p' user/cli/commands.def user/collect/registry.def)

# A recipe starts with $(call step,LABEL): one short line, or with V=1 the whole command.
Q    := $(if $(V),,@)
step  = @mkdir -p $(@D)$(if $(V),,; printf '  %-8s %s\n' $(1) $@)
ifneq ($(findstring s,$(firstword -$(MAKEFLAGS))),)
step  = @mkdir -p $(@D)
endif

# $(call record,NAME,FLAGS) is a file to depend on, rewritten only when FLAGS change.
same    = $(and $(findstring $(1),$(2)),$(findstring $(2),$(1)))
rewrite = $(if $(call same,$(strip $(file <$(1))),$(2)),,$(shell mkdir -p $(dir $(1)))$(file >$(1),$(2)))
record  = $(O)/flags/$(1)$(call rewrite,$(O)/flags/$(1),$(filter-out -Werror,$(2)))

BPF_RECORD  := $(call record,bpf,$(CLANG) $(BPF_CFLAGS) $(BPFTOOL))
CC_RECORD   := $(call record,cc,$(CC) $(ASP_CFLAGS) $(CPPFLAGS) $(CFLAGS))
LINK_RECORD := $(call record,link,$(LDFLAGS) $(ASP_LDLIBS) $(OBJECTS))

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean

all: $(O)/bin/asp $(COMMANDS:%=$(O)/bin/asp-%)

# Missing only in `make clean all`.
$(O)/flags/%: ;

$(O)/bpf/%.bpf.o: bpf/%.bpf.c $(BPF_RECORD)
	$(call step,BPF)
	$(Q)$(CLANG) $(BPF_CFLAGS) -MD -MP -c $< -o $@

# Linking drops the DWARF, which would otherwise be embedded in the binary.
$(O)/skel/%.skel.h: $(O)/bpf/%.bpf.o
	$(call step,SKEL)
	$(Q)$(BPFTOOL) gen object $(@:.h=.o) $<
	$(Q)$(BPFTOOL) gen skeleton $(@:.h=.o) name $*_bpf > $@

$(O)/skel/syscall_names.h: scripts/gen-syscall-names $(CC_RECORD)
	$(call step,GEN)
	$(Q)$< $(CC) $(CPPFLAGS) $(CFLAGS) > $@

$(O)/user/collect/syscalls/syscalls.o: $(O)/skel/syscall_names.h

vpath %.proto user/format/pprof user/format/perfetto

$(O)/skel/%.pb-c.c $(O)/skel/%.pb-c.h: %.proto
	$(call step,PROTOC)
	$(Q)protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(O)/skel/%.pb-c.o: $(O)/skel/%.pb-c.c $(CC_RECORD)
	$(call step,CC)
	$(Q)$(CC) $(ASP_CFLAGS) $(CPPFLAGS) $(CFLAGS) -c $< -o $@

$(filter $(O)/user/format/pprof/% %/import/pprof.o,$(OBJECTS)): $(O)/skel/profile.pb-c.h
$(O)/user/format/perfetto/trace.o: $(O)/skel/trace.pb-c.h

$(O)/%.o: %.c $(CC_RECORD) | $(SKELETONS)
	$(call step,CC)
	$(Q)$(CC) $(ASP_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c $< -o $@

# The assembler embeds these, unseen by the compiler's list of dependencies.
$(O)/user/sys/pmu/library.o: $(wildcard user/sys/pmu/models/*.pmu)
$(O)/user/format/html/html.o: $(wildcard user/format/html/*) $(DYGRAPHS)/dygraph.min.js
$(O)/user/format/html/html.o: private ASP_CFLAGS += -Wa,-I$(DYGRAPHS)

$(DYGRAPHS)/dygraph.min.js:
	$(error $@ is missing: install libjs-dygraphs, or set DYGRAPHS to its folder)

$(O)/libasp.a: $(OBJECTS) $(LINK_RECORD)
	$(call step,AR)
	$(Q)rm -f $@ && $(AR) qcs $@ $(OBJECTS)

# The map tells packaging/notices whose code is in the binary.
$(O)/bin/asp: $(O)/user/main.o $(O)/libasp.a
	$(call step,LINK)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(ASP_LDLIBS) -Wl,-Map=$(O)/asp.map -o $@

$(O)/bin/asp-%: | $(O)/bin/asp
	$(Q)ln -sf asp $@

clean:
	rm -rf $(O)

include scripts/static.mk packaging/packaging.mk scripts/lint.mk tests/tests.mk

-include $(shell find $(O)/bpf $(O)/packaging $(O)/user $(O)/tests -name '*.d' 2>/dev/null)
