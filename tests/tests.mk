# SPDX-License-Identifier: MIT
# T=EXPR narrows a run: a pytest -k expression, or for unit tests a part of the program's name.

.PHONY: bench incidents soak stress test test-unit test-live test-runtimes test-vm test-programs guest-programs workloads

include tests/sanitize/sanitize.mk tests/fuzz/fuzz.mk

UNITS := $(patsubst %.c,$(TESTED)/%,$(wildcard tests/unit/test_*.c)) $(REPLAYS)

$(TESTED)/tests/unit/%: $(TESTED)/tests/unit/%.o $(TESTED)/libasp.a
	$(call step,LINK)
	$(Q)$(LINK_TESTED) $(filter %.o,$^) $(TESTED)/libasp.a -lcmocka $(ASP_LDLIBS) -o $@

$(filter $(addprefix $(TESTED)/tests/unit/,test_triage_% test_flight_%),$(UNITS)): \
	$(TESTED)/tests/unit/triage_scene.o
$(filter $(TESTED)/tests/unit/test_why_%,$(UNITS)): $(TESTED)/tests/unit/why_scene.o

$(O)/tests/bench/empty_probe: $(O)/tests/bench/empty_probe.o
	$(call step,LINK)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ -lbpf -o $@

$(O)/tests/live/wait_records: $(O)/tests/live/wait_records.o $(O)/libasp.a
	$(call step,LINK)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(ASP_LDLIBS) -o $@

include tests/workloads.mk

test-programs: $(UNITS) workloads $(O)/tests/bench/empty_probe $(O)/tests/live/wait_records

test-unit: $(if $(T),$(foreach unit,$(UNITS),$(if $(findstring $(T),$(notdir $(unit))),$(unit))),$(UNITS))
	$(Q)tests/unit/run $^

test-live: all workloads $(O)/tests/live/wait_records $(if $(SANITIZE),sanitized)
	$(Q)ASP_BUILD=$(O) ASP_SANITIZE=$(SANITIZE) tests/live/run $(if $(T),-k '$(T)') $(if $(V),-v)

# R='NAME...' picks runtimes.
test-runtimes: all workloads
	$(Q)ASP_BUILD=$(O) RUNTIMES='$(R)' tests/live/runtimes $(if $(T),-k '$(T)') $(if $(V),-v)

guest-programs: $(O)/static/asp workloads

# KERNEL=NAME[,NAME] picks guests out of tests/vm/guests.py.
GUEST_ARCHES = $(shell tests/vm/run --list-arches $(KERNEL:%=--guests %))

test-vm:
	+$(Q)$(foreach arch,$(GUEST_ARCHES),$(call make-for,$(arch)) guest-programs &&) true
	$(Q)tests/vm/run $(KERNEL:%=--guests %) $(if $(T),-k '$(T)') $(if $(V),-v) \
		--amd64 $(call build-of,amd64) --arm64 $(call build-of,arm64)

# One after the other: a live test should not compete with the compiler.
test: all test-programs
	$(Q)$(MAKE) test-unit T=
	$(Q)$(MAKE) test-live

# B='NAME...' picks benchmarks, and QUICK=1 halves the rounds.
bench: all workloads $(O)/tests/bench/empty_probe
	$(Q)ASP_BUILD=$(O) tests/bench/run $(if $(QUICK),--quick) $(B)

# I='NAME...' picks incidents, and REPEAT=3 plays them three times.
incidents: all
	$(Q)set -f; ASP_BUILD=$(O) tests/incidents/run $(REPEAT:%=--repeat %) $(I)

# SCALE=0.1 makes each load a tenth of its size.
stress: all workloads
	$(Q)ASP_BUILD=$(O) tests/stress/run $(SCALE:%=--scale %) $(if $(T),-k '$(T)')

soak: all workloads
	$(Q)ASP_BUILD=$(O) tests/stress/run --minutes $(or $(MINUTES),20)
