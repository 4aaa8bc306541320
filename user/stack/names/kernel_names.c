// SPDX-License-Identifier: MIT
#include "stack/names/kernel_names.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "hash.h"
#include "stack/elf/elf_file.h"
#include "util.h"

#define KERNEL "[kernel]"
#define MAX_TRACER_DEPTH 16
#define CACHE_BITS 12

struct ksym {
	__u64 addr;
	const struct frame *frame;
	bool tracer, exception_entry, scheduler, wakeup;
};

struct module {
	UT_hash_handle hh;
	char build_id[BUILD_ID_HEX_SIZE];
	char name[]; /* in brackets */
};

struct kernel_names {
	kernel_symbol_fn describe;
	void *ctx;
	struct stack_pool *pool;
	uint64_t nr_sweeps; /* of the pool, when the cache was filled */
	struct module *modules;
	struct ksym cache[1 << CACHE_BITS];
};

/* What lies between a hook and the program attached to it. */
static const char *const tracer_patterns[] = {
	"bpf_prog_*",      "bpf_get_stack*",
	"bpf_trace_run*",  "bpf_trampoline_*",
	"__bpf_trace_*",   "__traceiter_*",
	"perf_trace_*",    "trace_call_bpf",
	"kprobe_*",        "aggr_pre_handler",
	"opt_pre_handler", "optimized_callback",
	"ftrace_*",        "arch_ftrace_ops_list_func",
	"*_int3",          "brk_handler",
	"call_break_hook", "do_debug_exception",
	"do_el1_brk64",    "el1_brk64",
	"el1_dbg",
};

/* arm64 takes a kprobe through the same entry as a page fault: a tracer's only right below one. */
static const char exception_entry_pattern[] = "el1h_64_sync*";

struct kernel_names *kernel_names_new(kernel_symbol_fn describe, void *ctx, struct stack_pool *pool)
{
	struct kernel_names *names = calloc(1, sizeof(*names));

	if (!names)
		return NULL;
	names->describe = describe;
	names->ctx = ctx;
	names->pool = pool;
	return names;
}

void kernel_names_free(struct kernel_names *names)
{
	if (!names)
		return;
	hash_free_all(names->modules);
	free(names);
}

static const struct module *get_module(struct kernel_names *names, const char *name)
{
	size_t size = strlen(name) + 1;
	struct module *module;
	char bare[64];

	HASH_FIND_STR(names->modules, name, module);
	if (module)
		return module;
	module = malloc(sizeof(*module) + size);
	if (!module)
		return NULL;
	memcpy(module->name, name, size);
	snprintf(bare, sizeof(bare), "%.*s", (int)strcspn(name + 1, "]"), name + 1);
	build_id_of_kernel(strcmp(name, KERNEL) ? bare : NULL, module->build_id);
	HASH_ADD_STR(names->modules, name, module);
	return module;
}

static const struct frame *name_address(struct kernel_names *names, __u64 addr)
{
	const char *text = names->describe(names->ctx, addr), *brackets;
	const struct module *module;
	char name[512];

	if (!text || !strncmp(text, "0x", 2))
		text = KERNEL;
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(text, " "), text);
	brackets = strstr(text, " [");
	module = get_module(names, brackets ? brackets + 1 : KERNEL);
	if (!module)
		return NULL;
	return stack_pool_frame(names->pool, &(struct frame){ .name = name,
							      .module = module->name,
							      .build_id = module->build_id,
							      .kind = FRAME_KERNEL });
}

static bool is_tracer(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(tracer_patterns); i++) {
		if (!fnmatch(tracer_patterns[i], name, 0))
			return true;
	}
	return false;
}

static const struct ksym *find_ksym(struct kernel_names *names, __u64 addr)
{
	struct ksym *ksym = &names->cache[hash_bits(addr, CACHE_BITS)];
	const struct frame *frame;

	if (names->nr_sweeps != stack_pool_nr_sweeps(names->pool)) {
		names->nr_sweeps = stack_pool_nr_sweeps(names->pool);
		memset(names->cache, 0, sizeof(names->cache));
	}
	if (ksym->frame && ksym->addr == addr)
		return ksym;
	frame = name_address(names, addr);
	if (!frame)
		return NULL;
	*ksym = (struct ksym){
		.addr = addr,
		.frame = frame,
		.tracer = is_tracer(frame->name),
		.exception_entry = !fnmatch(exception_entry_pattern, frame->name, 0),
		.scheduler = !strcmp(frame->name, "__schedule"),
		.wakeup = !strcmp(frame->name, "try_to_wake_up"),
	};
	return ksym;
}

int kernel_names_resolve(struct kernel_names *names, const struct stack_sample *sample,
			 const struct frame *frames[STACK_KERNEL_FRAMES])
{
	size_t depth = MIN(sample->kernel_depth, STACK_KERNEL_FRAMES), kept = depth;
	bool at_leaf = !(sample->flags & STACK_INTERRUPTED);

	for (size_t i = 0; i < depth; i++) {
		/* A return address may lie just past the function that made the call. */
		const struct ksym *ksym = find_ksym(names, sample->kernel[i] - (i > 0));
		size_t at = depth - 1 - i;

		if (!ksym)
			return -ENOMEM;
		frames[at] = ksym->frame;
		if (ksym->scheduler && sample->flags & STACK_RESUMED)
			kept = at + 1;
		/* Past the hook, a name such as bpf_trace_run2 is what was really running. */
		at_leaf = at_leaf && i < MAX_TRACER_DEPTH && !ksym->scheduler && !ksym->wakeup;
		if (!at_leaf)
			continue;
		if (ksym->tracer || (ksym->exception_entry && i > 0 && kept == at + 1))
			kept = at;
	}
	return kept;
}
