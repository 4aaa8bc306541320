# SPDX-License-Identifier: MIT
# With SANITIZE=1, unit and host tests run under ASan and UBSan, on a build in $(O)/sanitize.

.PHONY: sanitized

SANITIZED  := $(O)/sanitize
SANITIZERS := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all \
	      -fno-omit-frame-pointer
# As shared libraries, they would have to precede any LD_PRELOAD, and UBSan would ignore log_path.
LINK_SANITIZED = $(CC) $(SANITIZERS) -static-libasan -static-libubsan $(LDFLAGS)

TESTED      := $(if $(SANITIZE),$(SANITIZED),$(O))
LINK_TESTED  = $(if $(SANITIZE),$(LINK_SANITIZED),$(CC) $(CFLAGS) $(LDFLAGS))

# A variant of an object depends on the ordinary one, which stands for all that it includes and
# has given the warnings.
VARIANT_CFLAGS = $(ASP_CFLAGS) $(CPPFLAGS) -w -Wa,-I$(DYGRAPHS)

# Generated code is taken as it is.
variant-objects = $(OBJECTS:$(O)/user/%=$(1)/user/%)

define archive-variant
$(call step,AR)
$(Q)rm -f $@ && $(AR) qcs $@ $^
endef

$(SANITIZED)/%.o: %.c $(O)/%.o
	$(call step,SAN-CC)
	$(Q)$(CC) $(VARIANT_CFLAGS) -Og -g1 $(SANITIZERS) -c $< -o $@

$(SANITIZED)/libasp.a: $(call variant-objects,$(SANITIZED))
	$(archive-variant)

$(SANITIZED)/bin/asp: $(SANITIZED)/user/main.o $(SANITIZED)/tests/sanitize/options.o \
		      $(SANITIZED)/libasp.a
	$(call step,LINK)
	$(Q)$(LINK_SANITIZED) $^ $(ASP_LDLIBS) -o $@

$(SANITIZED)/bin/asp-%: | $(SANITIZED)/bin/asp
	$(Q)ln -sf asp $@

$(SANITIZED)/faulty: $(addprefix $(SANITIZED)/tests/sanitize/,faulty.o options.o)
	$(call step,LINK)
	$(Q)$(LINK_SANITIZED) $^ -o $@

sanitized: $(addprefix $(SANITIZED)/,faulty bin/asp $(COMMANDS:%=bin/asp-%))
