# SPDX-License-Identifier: MIT
# `make lint` checks everything, and `make lint FILES='...'` or `make format FILES='...'` a part.

.PHONY: lint lint-build lint-format lint-tidy lint-shell lint-python lint-js lint-includes format

ALL_FILES = $(shell find .ci bpf packaging scripts tests user -name __pycache__ -prune -o -type f -print)
LINTED    = $(or $(FILES),$(ALL_FILES))

with-first-line = $(shell awk 'FNR == 1 && /$(1)/ { print FILENAME } { nextfile }' $(LINTED))

C_FILES      = $(filter %.c %.cc %.h,$(LINTED))
SHELL_FILES  = $(sort $(filter %.sh,$(LINTED)) $(call with-first-line,^.!.*sh$$))
PYTHON_FILES = $(sort $(filter %.py,$(LINTED)) $(call with-first-line,^.!.*python))
JS_FILES     = $(filter user/%.js,$(LINTED))
TYPED_FILES  = $(filter-out tests/live/% tests/stress/%,$(PYTHON_FILES))

lint: lint-includes lint-format lint-shell lint-python lint-js lint-tidy $(if $(FILES),,lint-build)

# Built apart, because up-to-date objects would keep their warnings to themselves.
lint-build:
	$(Q)$(MAKE) O=$(O)/werror WERROR=1 all test-programs

format:
	$(Q)clang-format -i $(C_FILES) < /dev/null

lint-format:
	$(Q)clang-format --dry-run --Werror $(C_FILES) < /dev/null

lint-includes:
	$(Q)scripts/check-includes

lint-shell:
	$(Q)$(if $(SHELL_FILES),shellcheck -x $(SHELL_FILES))

mypy = $(if $(1),MYPYPATH=tests/vm:tests/bench:tests/live mypy --strict --scripts-are-modules \
	--no-error-summary --cache-dir $(O)/mypy $(1))

# mypy refuses two modules of one name, as an incident's application and a workload may be.
lint-python:
	$(Q)$(if $(PYTHON_FILES),flake8 $(PYTHON_FILES))
	$(Q)$(call mypy,$(filter-out tests/incidents/apps/%,$(TYPED_FILES)))
	$(Q)$(call mypy,$(filter tests/incidents/apps/%,$(TYPED_FILES)))

# The page's scripts share one scope, so their types are checked together.
lint-js:
	$(Q)$(if $(JS_FILES),NODE_PATH=/usr/share/nodejs eslint --format unix $(JS_FILES))
	$(Q)$(if $(JS_FILES),tsc --project user/format/html/jsconfig.json)

# Only when asked for, so that an ordinary build does not pay for the search.
ifneq ($(filter lint lint-tidy,$(MAKECMDGOALS)),)
lint-tidy: $(patsubst %.c,$(O)/tidy/%.ok,$(filter %.c,$(LINTED)))
endif

# $(call tidy,COMPILER FLAGS,OPTIONS). Without carets, it does not count the warnings it hid.
define tidy
$(call step,TIDY)
$(Q)clang-tidy --quiet $(2) $< -- $(1) -Wno-missing-field-initializers -fno-caret-diagnostics && touch $@
endef

NO_ANALYZER := --checks=-clang-analyzer-*

# The verifier, not the analyzer, follows the paths of a BPF program.
$(O)/tidy/bpf/%.ok: bpf/%.c $(O)/bpf/%.o .clang-tidy
	$(call tidy,$(BPF_CFLAGS),$(NO_ANALYZER))

$(O)/tidy/tests/workloads/%.ok: tests/workloads/%.c $(wildcard tests/workloads/*.h) .clang-tidy
	$(call tidy,-std=gnu11 $(WORKLOAD_FLAGS))

# cmocka's assertions are not marked as ending the test, which misleads the analyzer.
$(O)/tidy/tests/unit/%.ok: tests/unit/%.c $(O)/tests/unit/%.o .clang-tidy
	$(call tidy,$(ASP_CFLAGS),$(NO_ANALYZER))

# The object stands for the headers that the file includes. The analyzer assumes that a system
# header's functions free nothing, so it would see a leak in every skeleton; and it cannot
# follow uthash's lists, where it sees each deletion as a use after free.
$(O)/tidy/%.ok: %.c $(O)/%.o .clang-tidy
	$(call tidy,$(ASP_CFLAGS) --no-system-header-prefix=bpf/libbpf.h,\
		$(if $(shell grep -lE '\<HASH_(ADD|DEL|FIND)' $<),$(NO_ANALYZER)))
