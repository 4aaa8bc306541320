# SPDX-License-Identifier: MIT
# `make fuzz [F='NAME...'] [SECONDS=600]` runs the targets tests/fuzz/fuzz_NAME.c under libFuzzer.

.PHONY: fuzz

FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
F          ?= $(FUZZ_NAMES)
SECONDS    := 600

FUZZ        := $(O)/fuzz
# Clang counts NULL + 0, the end of any empty array, as an overflow.
FUZZ_CFLAGS := -O1 -g $(SANITIZERS) -fno-sanitize=pointer-overflow
SEEDS       := $(FUZZ)/seeds
BUILT_SEEDS := $(SEEDS)/recording/seed-version-1 $(SEEDS)/folded/seed-gzipped \
	       $(SEEDS)/recording/seed-extremes $(SEEDS)/python/seed-one-frame \
	       $(SEEDS)/php/seed-generators $(addprefix $(SEEDS)/ruby/seed-3.,1 2 4) \
	       $(SEEDS)/node/seed-one-frame \
	       $(addprefix $(SEEDS)/recording/seed-only-,use tsa runqlat profile biolat pmu accept) \
	       $(addprefix $(SEEDS)/elf/seed-,full stripped debug-frame compressed) \
	       $(SEEDS)/java/seed-three-frames $(SEEDS)/perf_script/seed-three-events \
	       $(addprefix $(SEEDS)/pprof/seed-go-,cpu heap)

%/fuzz_procfs: private FUZZ_LDFLAGS := \
	-Wl,--wrap=open,--wrap=fopen,--wrap=opendir,--wrap=statfs,--wrap=helper_run,--wrap=helper_send

%/fuzz_java: private FUZZ_LDFLAGS := -Wl,--wrap=process_vm_readv,--wrap=helper_run,--wrap=helper_send

%/fuzz_elf: private FUZZ_LDFLAGS := -Wl,--wrap=helper_run

%/fuzz_node %/fuzz_php %/fuzz_python %/fuzz_ruby: private FUZZ_LDFLAGS := -Wl,--wrap=process_vm_readv

$(SEEDS)/recording/seed-version-1: tests/live/data/version-1.asp
	$(call step,GEN)
	$(Q)gzip -dc $< > $@

$(SEEDS)/folded/seed-gzipped:
	$(call step,GEN)
	$(Q)echo 'app;main 1' | gzip -n > $@

$(SEEDS)/perf_script/seed-three-events: tests/live/data/perf-script.txt
	$(call step,GEN)
	$(Q)cp $< $@

$(SEEDS)/pprof/seed-%: tests/live/data/%.pb.gz
	$(call step,GEN)
	$(Q)gzip -dc $< > $@

$(SEEDS)/recording/seed-extremes: tests/fuzz/inputs/recording/seed-every-table
	$(call step,GEN)
	$(Q)sed -E '/"start_ns"|"rows":/ { s/\b(9[01]|[14]0{8,}1?)\b/9223372036854775807/g; s/0\.97/1e99/g }' \
		$< > $@

# A short input runs many times faster.
$(SEEDS)/recording/seed-only-%: tests/fuzz/inputs/recording/seed-every-table
	$(call step,GEN)
	$(Q)awk '!/"command":/ || /"command":"(run|$*)"/' $< > $@

$(SEEDS)/elf/seed-stripped: private SEED_FLAGS := -s
$(SEEDS)/elf/seed-debug-frame: private SEED_FLAGS := -g1 -fno-asynchronous-unwind-tables
$(SEEDS)/elf/seed-compressed: private SEED_FLAGS := -g1 -fno-asynchronous-unwind-tables -gz
$(SEEDS)/elf/seed-%: tests/fuzz/elf_seed.c
	$(call step,CC)
	$(Q)$(CC) -O2 -shared -fPIC -nostdlib $(SEED_FLAGS) $< -o $@ \
		-Wl,--build-id,-z,noseparate-code,-z,norelro,-z,max-page-size=16,-z,common-page-size=16

# For fuzz_load_program().
define build-program-seed
$(call step,CC)
$(Q)$(CC) -O2 -s -fno-pie -no-pie -nostdlib -rdynamic $(SEED_FLAGS) $< -o $@ -Wl,--no-as-needed -lc \
	-Wl,-e,0,-Ttext-segment=0x400000,--hash-style=gnu,-z,noseparate-code,-z,norelro \
	-Wl,-z,max-page-size=16,-z,common-page-size=16
endef

$(SEEDS)/java/seed-three-frames: tests/fuzz/java_seed.c
	$(build-program-seed)

$(SEEDS)/python/seed-one-frame: tests/fuzz/python_seed.c
	$(build-program-seed)

$(SEEDS)/node/seed-one-frame: tests/fuzz/node_seed.c
	$(build-program-seed)

$(SEEDS)/php/seed-generators: tests/fuzz/php_seed.c
	$(build-program-seed)

$(SEEDS)/ruby/seed-3.%: private SEED_FLAGS = -DMINOR=$*
$(SEEDS)/ruby/seed-3.%: tests/fuzz/ruby_seed.c
	$(build-program-seed)

$(FUZZ)/%.o: %.c $(O)/%.o
	$(call step,FUZZ-CC)
	$(Q)$(CLANG) $(VARIANT_CFLAGS) $(FUZZ_CFLAGS) -fsanitize=fuzzer-no-link -c $< -o $@

$(FUZZ)/libasp.a: $(call variant-objects,$(FUZZ))
	$(archive-variant)

$(FUZZ)/bin/fuzz_%: $(addprefix $(FUZZ)/,tests/fuzz/fuzz_%.o tests/fuzz/support.o \
		    tests/fuzz/libfuzzer.o libasp.a)
	$(call step,LINK)
	$(Q)$(CLANG) $(FUZZ_CFLAGS) -fsanitize=fuzzer $(FUZZ_LDFLAGS) $^ $(ASP_LDLIBS) -o $@

fuzz: $(F:%=$(FUZZ)/bin/fuzz_%) $(BUILT_SEEDS)
	$(Q)printf '%s\n' $(F) | xargs -P "$$(nproc)" -n 1 tests/fuzz/run $(FUZZ) $(SECONDS)

# The same targets as unit tests.
REPLAYS := $(FUZZ_NAMES:%=$(TESTED)/tests/fuzz/fuzz_%)

%/tests/fuzz/replay.o $(O)/tidy/tests/fuzz/replay.ok: private ASP_CFLAGS += -DBUILT_SEEDS='"$(SEEDS)"'

$(REPLAYS): %: %.o $(addprefix $(TESTED)/,tests/fuzz/support.o tests/fuzz/replay.o libasp.a) \
	    | $(BUILT_SEEDS)
	$(call step,LINK)
	$(Q)$(LINK_TESTED) $(FUZZ_LDFLAGS) $^ -lcmocka $(ASP_LDLIBS) -o $@
