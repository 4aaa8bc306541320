// SPDX-License-Identifier: MIT
#include "stack/site.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/param.h>

#include "stack/demangle.h"
#include "stack/image.h"
#include "stack/mapped_file.h"

/* Hand-written start-up code, such as the dynamic linker's, often has no unwind table. */
#define ENTRY_CODE_BYTES 96
/* glibc leaves the instructions between clone's system call and the new thread's code bare. */
#define CLONE_RETURN_BYTES 8
/* A name or a rule takes microseconds. A stack of slow ones, each in time, would take minutes. */
#define FAIR_COST_NS (200 * NSEC_PER_USEC)
#define MAX_OVERRUN_NS NSEC_PER_SEC
/* Each has cost up to a second in the demangler. */
#define MAX_HOSTILE_IMAGES 3

/* Where stacks begin in runtimes that do not mark it: Go's and musl's. */
static const char *const entry_functions[] = {
	"runtime.goexit", "runtime.mstart", "runtime.rt0_go", "runtime.mcall", "__clone",
};

static bool is_entry_function(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(entry_functions); i++) {
		size_t len = strlen(entry_functions[i]);

		if (!strncmp(name, entry_functions[i], len) &&
		    (!name[len] || !strcmp(name + len, ".abi0")))
			return true;
	}
	return false;
}

static const struct frame *user_frame(struct stack_pool *pool, const struct mapping *mapping,
				      const char *name, uint64_t offset)
{
	const struct frame frame = {
		.name = name,
		.module = mapping->file->path,
		.build_id = mapping->image ? mapping->image->build_id : NULL,
		.kind = FRAME_USER,
		.offset = offset,
	};

	return stack_pool_frame(pool, &frame);
}

const struct frame *site_unnamed_frame(struct stack_pool *pool, const struct mapping *mapping,
				       uint64_t addr)
{
	uint64_t offset = addr - mapping->start + mapping->offset;
	char name[NAME_MAX + 32];

	snprintf(name, sizeof(name), "%.*s+0x%" PRIx64, NAME_MAX, basename(mapping->file->path),
		 offset);
	return user_frame(pool, mapping, name, offset);
}

static const char *name_at(const struct image *image, uint64_t addr)
{
	const struct symbol *symbol = symtab_find(&image->symtab, addr);

	return symbol ? symtab_name(&image->symtab, symbol) : NULL;
}

/* Unwind tables cannot tell: one entry covers all of the PLT, and some code has none. */
static uint64_t into_symbol(const struct image *image, uint64_t addr)
{
	const struct symbol *symbol = symtab_find(&image->symtab, addr);

	return symbol ? addr - symbol->start : 0;
}

static bool is_outermost(const struct image *image, uint64_t addr)
{
	struct rule rule;
	bool outermost = rule_find(&image->eh_frame, addr, &rule) && rule.kind == RULE_OUTERMOST;

	rule_release(&rule);
	return outermost;
}

/* Quick work makes up for slow, so a rare delay never adds up. */
static void charge(uint64_t *overrun_ns, uint64_t cost_ns)
{
	*overrun_ns = MAX(*overrun_ns + cost_ns, FAIR_COST_NS) - FAIR_COST_NS;
}

static void find_rule(struct site *site, struct image *image, uint64_t addr, uint64_t *into)
{
	uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	if (rule_find(&image->eh_frame, addr, &site->rule))
		*into = addr - cfi_function_start(&image->eh_frame, addr);
	else if (!rule_find(&image->debug_frame, addr, &site->rule))
		site->in_clone = is_outermost(image, addr + CLONE_RETURN_BYTES);
	charge(&image->rules_overrun_ns, clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
}

/* Fills in the rule, and how far @into its function @addr is. Returns the symbol's name, if any. */
static const char *describe(struct site *site, struct image *image, uint64_t addr, uint64_t *into)
{
	/* A signal trampoline is returned to at its first instruction, which no call precedes. */
	const char *name = name_at(image, addr), *next = name_at(image, addr + 1);

	if (image->memory && next && !strcmp(next, "__kernel_rt_sigreturn")) {
		site->rule.kind = RULE_SIGRETURN;
		return next;
	}
	if (image->rules_overrun_ns < MAX_OVERRUN_NS)
		find_rule(site, image, addr, into);
	if (site->rule.signal)
		return next;
	if (site->rule.kind == RULE_NONE && image->entry &&
	    addr - image->entry < ENTRY_CODE_BYTES && (!name || strstr(name, "_start")))
		site->rule.kind = RULE_OUTERMOST;
	site->entry = name && is_entry_function(name);
	return name;
}

static const char *readable_name(struct site_cache *cache, struct image *image, const char *name,
				 char buffer[DEMANGLED_SIZE])
{
	const char *readable;
	uint64_t cost_ns = 0;

	if (image->names_overrun_ns >= MAX_OVERRUN_NS || cache->nr_hostile >= MAX_HOSTILE_IMAGES)
		return name;
	readable = demangle(name, buffer, &cost_ns);
	charge(&image->names_overrun_ns, readable ? cost_ns : 2 * MAX_OVERRUN_NS);
	cache->nr_hostile += image->names_overrun_ns >= MAX_OVERRUN_NS;
	return readable ?: name;
}

static void forget_frames(struct site_cache *cache)
{
	cache->nr_sweeps = stack_pool_nr_sweeps(cache->pool);
	for (size_t i = 0; i < ARRAY_SIZE(cache->slots); i++) {
		if (cache->slots[i].frame)
			cache->slots[i].frame = NULL;
	}
}

const struct site *site_cache_find(struct site_cache *cache, const struct mapping *mapping,
				   uint64_t addr)
{
	uint64_t offset = addr - mapping->start + mapping->offset, file_addr, into = 0;
	struct image *image = mapping->image;
	struct site *site =
		&cache->slots[hash_bits(offset + (image->serial << 32), SITE_CACHE_BITS)];
	const char *name = NULL;
	char buffer[DEMANGLED_SIZE];

	if (cache->nr_sweeps != stack_pool_nr_sweeps(cache->pool))
		forget_frames(cache);
	if (site->image_serial == image->serial && site->offset == offset && site->frame)
		return site;
	rule_release(&site->rule);
	*site = (struct site){ .image_serial = image->serial, .offset = offset };
	if (image_address(image, offset, &file_addr))
		name = describe(site, image, file_addr, &into);
	site->named = name;
	if (name) {
		site->frame =
			user_frame(cache->pool, mapping, readable_name(cache, image, name, buffer),
				   offset - into_symbol(image, file_addr));
	} else {
		/* One name for the whole function, or a profile would list each instruction. */
		site->frame = site_unnamed_frame(cache->pool, mapping, addr - into);
	}
	return site->frame ? site : NULL;
}

void site_cache_clear(struct site_cache *cache)
{
	for (size_t i = 0; i < ARRAY_SIZE(cache->slots); i++) {
		if (cache->slots[i].image_serial)
			rule_release(&cache->slots[i].rule);
	}
}
