# SPDX-License-Identifier: MIT
# The man pages, completion, `make install`, `make deb` and `make dist`;
# see docs/internals/packaging.md.

.PHONY: manual install uninstall deb dist test-install test-fresh

PREFIX ?= /usr/local
# Where the man pages and completion are. They are the same for every architecture.
MANUAL ?= $(O)/manual

NAMES    := asp $(COMMANDS:%=asp-%)
DOCS     := $(wildcard docs/*.md docs/*.png docs/*/*.md)
UNITDEFS := $(wildcard deploy/*.service)
EXAMPLES := $(filter-out $(UNITDEFS),$(wildcard deploy/*))

$(O)/packaging/describe: $(O)/packaging/describe.o $(O)/libasp.a
	$(call step,LINK)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(ASP_LDLIBS) -o $@

manual: $(NAMES:%=$(MANUAL)/%.1) $(MANUAL)/asp.bash

ifeq ($(CC_ARCH),$(call debian-arch,$(shell uname -m)))
all: manual

$(O)/manual/%.1: $(O)/packaging/describe packaging/man-page packaging/man.awk $(DOCS)
	$(call step,MAN)
	$(Q)packaging/man-page $< $(VERSION) $* $(COMMANDS) > $@

$(O)/manual/asp.bash: $(O)/packaging/describe packaging/completion.sh
	$(call step,GEN)
	$(Q)(cat packaging/completion.sh && for name in $(COMMANDS); do $< completion $$name || exit; \
		done && echo 'complete -F _asp $(NAMES)') > $@
else
$(O)/manual/%:
	$(error a cross build cannot make the man pages: run `make O=native manual` with this \
		machine's compiler, and pass MANUAL=native/manual)
endif

BINDIR        = $(DESTDIR)$(PREFIX)/bin
MANDIR        = $(DESTDIR)$(PREFIX)/share/man/man1
DOCDIR        = $(DESTDIR)$(PREFIX)/share/doc/asp
COMPLETIONDIR = $(DESTDIR)$(PREFIX)/share/bash-completion/completions
UNITDIR       = $(DESTDIR)$(PREFIX)/lib/systemd/system

# $(call install-tree,BINARY)
define install-tree
$(Q)install -D -m 755 $(1) '$(BINDIR)/asp'
$(Q)install -D -m 644 $(MANUAL)/asp.bash '$(COMPLETIONDIR)/asp'
$(Q)for name in $(COMMANDS:%=asp-%); do \
	ln -sf asp '$(BINDIR)'/$$name && ln -sf asp '$(COMPLETIONDIR)'/$$name || exit; done
$(Q)install -D -m 644 -t '$(MANDIR)' $(NAMES:%=$(MANUAL)/%.1)
$(Q)install -D -m 644 -t '$(DOCDIR)' LICENSE
$(Q)for page in $(DOCS:docs/%=%); do install -D -m 644 docs/$$page '$(DOCDIR)'/$$page || exit; done
$(Q)$(if $(EXAMPLES),install -D -m 644 -t '$(DOCDIR)/examples' $(EXAMPLES))
$(Q)for unit in $(notdir $(UNITDEFS)); do sed 's|/usr/bin/asp|$(PREFIX)/bin/asp|' deploy/$$unit | \
	install -D -m 644 /dev/stdin '$(UNITDIR)'/$$unit || exit; done
endef

install: $(O)/bin/asp manual
	$(call install-tree,$<)

uninstall:
	$(Q)rm -f $(NAMES:%='$(BINDIR)/%') $(NAMES:%='$(COMPLETIONDIR)/%') $(NAMES:%='$(MANDIR)/%.1') \
		$(UNITDEFS:deploy/%='$(UNITDIR)/%') $(EXAMPLES:deploy/%='$(DOCDIR)/examples/%') \
		$(DOCS:docs/%='$(DOCDIR)/%') '$(DOCDIR)/LICENSE' '$(DOCDIR)/NOTICES'
	$(Q)for folder in '$(DOCDIR)'/*/ '$(DOCDIR)'; do \
		[ ! -d "$$folder" ] || rmdir --ignore-fail-on-non-empty "$$folder"; done

# Packages are of ARCH. Only this machine's own can have its shared libraries worked out, so
# the .deb of another holds the static binary.
PACKED     := $(call debian-arch,$(ARCH))
STATIC_ASP := $(call build-of,$(PACKED))/static/asp
DEB_ASP    := $(if $(call is-cross,$(PACKED)),$(STATIC_ASP),$(O)/bin/asp)
DEB_MAP    := $(if $(call is-cross,$(PACKED)),$(STATIC_ASP).map,$(O)/asp.map)
DIST_NAME  := asp-$(VERSION)-linux-$(PACKED)
DEB        := $(O)/dist/asp-tools_$(VERSION)_$(PACKED).deb
# Compiled in, where the linker's map does not show them.
EMBEDDED    = $(DYGRAPHS)/dygraph.min.js $(shell grep -ohm 1 '[^ ]*/uthash\.h' -r --include='*.d' \
		$(call build-of,$(PACKED))/user | sort -u)

deb: override DESTDIR = $(O)/stage/deb-$(PACKED)
deb: override PREFIX = /usr
deb: $(if $(call is-cross,$(PACKED)),static,$(DEB_ASP)) manual
	$(Q)rm -rf $(DESTDIR) && mkdir -p $(O)/dist
	$(call install-tree,$(DEB_ASP))
	$(Q)$(TRIPLE_$(PACKED))-strip --strip-unneeded -R .comment $(BINDIR)/asp
	$(Q)packaging/notices debian $(DEB_MAP) $(EMBEDDED) > $(DOCDIR)/NOTICES
	$(Q)chmod -R u=rwX,go=rX $(DESTDIR)
	$(Q)packaging/make-deb $(DESTDIR) "$$(packaging/notices built-using $(DEB_MAP) $(EMBEDDED))" $(DEB)
	@echo $(DEB)

dist: override DESTDIR = $(O)/stage/dist-$(PACKED)
dist: override PREFIX = /usr/local
dist: static manual
	$(Q)rm -rf $(DESTDIR) && mkdir -p $(O)/dist
	$(call install-tree,$(STATIC_ASP))
	$(Q)packaging/notices whole $(STATIC_ASP).map $(EMBEDDED) > $(DOCDIR)/NOTICES
	$(Q)tar -czf $(O)/dist/$(DIST_NAME).tar.gz -C $(DESTDIR)/usr --transform 's/^local/$(DIST_NAME)/' \
		--sort=name --owner=root:0 --group=root:0 --mode=u=rwX,go=rX \
		--mtime=@$$(bash -c '. scripts/common.sh && release_time') local
	@echo $(O)/dist/$(DIST_NAME).tar.gz

test-install: all workloads
	+$(Q)$(foreach arch,amd64 arm64,$(MAKE) ARCH=$(arch) deb dist > /dev/null &&) true
	$(Q)ASP_BUILD=$(O) tests/live/run install $(if $(T),-k '$(T)') $(if $(V),-v)

test-fresh: deb
	$(Q)scripts/fresh-root $(DEB) service root user
