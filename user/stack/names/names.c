// SPDX-License-Identifier: MIT
#include "stack/names/names.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "array.h"
#include "stack/names/demangle.h"
#include "stack/runtime.h"

/* Each has cost up to a second in the demangler. */
#define MAX_HOSTILE_IMAGES 3

static const char no_dwarf_hint[] =
	"some programs have no lines because they have no DWARF; build them with -g, install their debug packages, or add --debuginfod";
static const char bad_dwarf_hint[] =
	"some frames have no lines because their DWARF is damaged, or takes over 5 s or 512 MB to read; if it is compressed, objcopy --decompress-debug-sections will help";

/* @call may be NULL. */
static const struct frame *frame_in_file(struct names *names, const struct mapping *mapping,
					 const char *name, uint64_t offset,
					 const struct source_call *call)
{
	const struct frame frame = {
		.name = name,
		.module = mapping->file->path,
		.alias = mapping->alias,
		.build_id = mapping->image ? mapping->image->build_id : NULL,
		.file = call && *call->file ? call->file : NULL,
		.line = call && *call->file ? call->line : 0,
		.kind = FRAME_USER,
		.offset = offset,
	};

	return stack_pool_frame(names->pool, &frame);
}

/* One name for the whole function, or a profile would list each instruction. */
static const struct frame *name_by_offset(struct names *names, const struct location *at)
{
	const struct mapping *mapping = at->mapping;
	uint64_t offset = mapping_offset(mapping, at->function);
	char name[NAME_MAX + 32];

	snprintf(name, sizeof(name), "%.*s+0x%" PRIx64, NAME_MAX,
		 mapping->alias ?: basename(mapping->file->path), offset);
	return frame_in_file(names, mapping, name, offset, NULL);
}

static const char *readable_name(struct names *names, struct image *image, const char *name,
				 char buffer[DEMANGLED_SIZE])
{
	const char *readable;
	uint64_t cost_ns = 0;

	if (image->names_overrun_ns >= MAX_OVERRUN_NS || names->nr_hostile >= MAX_HOSTILE_IMAGES)
		return name;
	readable = demangle(name, buffer, &cost_ns);
	overrun_charge(&image->names_overrun_ns, readable ? cost_ns : 2 * MAX_OVERRUN_NS);
	names->nr_hostile += image->names_overrun_ns >= MAX_OVERRUN_NS;
	return readable ?: name;
}

/* glibc marks where a thread begins in its unwind table. musl and some runtimes do not. */
static bool starts_threads(const char *function)
{
	for (const struct runtime *const *runtime = runtimes; *runtime; runtime++) {
		if ((*runtime)->is_thread_root && (*runtime)->is_thread_root(function))
			return true;
	}
	return !strcmp(function, "__clone");
}

/* Whether a failed read may succeed later. Its slot then matches nothing, and is refilled. */
static bool is_passing(int err)
{
	return err && err != -ENOENT && err != -EBADMSG;
}

static int find_dwarf_source(struct names *names, const struct mapping *mapping, uint64_t addr)
{
	struct dwarf_reader *dwarf = mapping->image->dwarf;
	int err = dwarf ? dwarf_reader_find(dwarf, &names->dwarf_reads, addr, &names->source)
			: -ENOENT;

	if (err == -EBADMSG)
		file_loader_hint(names->loader, bad_dwarf_hint);
	/* Few system libraries have any, and nobody expects them to. */
	if (!dwarf && names->loader && names->loader->files.lines && !mapping->image->go &&
	    mapping->file->id.ino && !strstr(basename(mapping->file->path), ".so"))
		file_loader_hint(names->loader, no_dwarf_hint);
	return err;
}

/* All the calls of names->source but the outermost. NULL if out of memory. */
static const struct stack *name_inlined(struct names *names, const struct mapping *mapping,
					uint64_t offset)
{
	const struct frame *frames[SOURCE_MAX_CALLS];
	size_t count = names->source.count - 1;
	char buffer[DEMANGLED_SIZE];

	for (size_t i = 0; i < count; i++) {
		const struct source_call *call = &names->source.calls[count - 1 - i];
		const char *name = *call->function ? call->function : "[unknown]";

		frames[i] = frame_in_file(names, mapping,
					  readable_name(names, mapping->image, name, buffer),
					  offset, call);
		if (!frames[i])
			return NULL;
	}
	return stack_pool_stack(names->pool, frames, count);
}

/* What is known of the function at an address. */
struct function {
	const char *name; /* NULL if it has none */
	uint64_t start;
	const struct source_call *call; /* the outermost of names->source, or NULL */
	bool retry;
	char from_file[SYMBOL_MAX_NAME + 1];
};

static void find_symbol(struct names *names, struct image *image, uint64_t addr,
			struct function *function)
{
	const struct symbol *symbol = image_symbol(image, addr, &function->name);
	int err;

	if (!symbol)
		return;
	function->start = symbol->start;
	if (function->name)
		return;
	err = large_symtab_name(image->large, &names->reads, symbol, function->from_file);
	function->name = err ? NULL : function->from_file;
	function->retry |= is_passing(err);
}

/* Go's table comes before the symbols, and DWARF after, so that --lines renames nothing. */
static void find_function(struct names *names, const struct mapping *mapping, uint64_t addr,
			  struct function *function)
{
	struct image *image = mapping->image;
	struct source *source = &names->source;
	int err = image->go ? go_table_source(image->go, &names->reads, addr, source) : -ENOENT;

	if (err) {
		function->retry = is_passing(err);
		find_symbol(names, image, addr, function);
		err = find_dwarf_source(names, mapping, addr);
		function->retry |= is_passing(err);
	}
	if (err)
		return;
	function->call = &source->calls[source->count - 1];
	if (!function->name && *function->call->function) {
		function->name = function->call->function;
		function->start = source->function;
	}
}

/* Not inline, to keep its buffers and registers out of the loop over cached frames. */
__attribute__((noinline)) static void fill_slot(struct names *names, struct cached_name *slot,
						const struct location *at, uint64_t offset)
{
	struct image *image = at->mapping->image;
	struct function function = {};
	char buffer[DEMANGLED_SIZE];
	uint64_t addr = 0;

	if (image_address(image, offset, &addr))
		find_function(names, at->mapping, addr, &function);
	*slot = (struct cached_name){ .image_serial = function.retry ? 0 : image->serial,
				      .offset = offset,
				      .alias = at->mapping->alias };
	if (!function.name) {
		slot->frame = name_by_offset(names, at);
		return;
	}
	offset -= addr - function.start;
	if (function.call && names->source.count > 1) {
		slot->inlined = name_inlined(names, at->mapping, offset);
		if (!slot->inlined)
			return;
	}
	slot->is_thread_root = starts_threads(function.name);
	slot->frame = frame_in_file(names, at->mapping,
				    readable_name(names, image, function.name, buffer), offset,
				    function.call);
}

static bool note_inlined(struct names *names, size_t location, const struct stack *calls)
{
	if (array_reserve(names->inlined, names->inlined_capacity, names->nr_inlined + 1))
		return false;
	names->inlined[names->nr_inlined++] = (struct inlined_calls){ location, calls };
	return true;
}

static const struct frame *name_in_image(struct names *names, const struct location *at,
					 size_t index, bool *is_thread_root)
{
	const struct mapping *mapping = at->mapping;
	uint64_t offset = mapping_offset(mapping, at->addr), serial = mapping->image->serial;
	uint64_t key = offset + (serial << 32) + (uintptr_t)mapping->alias;
	struct cached_name *slot = &names->slots[hash_bits(key, NAME_CACHE_BITS)];

	if (!slot->frame || slot->image_serial != serial || slot->offset != offset ||
	    slot->alias != mapping->alias)
		fill_slot(names, slot, at, offset);
	*is_thread_root = slot->is_thread_root;
	return !slot->inlined || note_inlined(names, index, slot->inlined) ? slot->frame : NULL;
}

/* A sweep of the pool may have freed them. Slots never used are left alone, and take no memory. */
static void forget_frames(struct names *names)
{
	names->nr_sweeps = stack_pool_nr_sweeps(names->pool);
	for (size_t i = 0; i < ARRAY_SIZE(names->slots); i++) {
		if (names->slots[i].frame)
			names->slots[i].frame = NULL;
	}
}

static const struct frame *name_location(struct names *names, const struct location *at,
					 size_t index, bool *is_thread_root)
{
	static const struct frame unknown = { .name = "[unknown]", .kind = FRAME_USER };
	static const struct frame jit = { .name = "[jit]", .module = "[jit]", .kind = FRAME_USER };

	if (at->runtime && at->runtime->runtime->name)
		return at->runtime->runtime->name(at->runtime->state, names->pool, at);
	if (!at->mapping)
		return stack_pool_frame(names->pool, &unknown);
	if (at->mapping->image)
		return name_in_image(names, at, index, is_thread_root);
	return mapping_is_generated(at->mapping) ? stack_pool_frame(names->pool, &jit)
						 : name_by_offset(names, at);
}

int names_resolve(struct names *names, const struct location *locations, size_t depth,
		  const struct frame **end, bool *reached_root)
{
	size_t count;

	if (names->nr_sweeps != stack_pool_nr_sweeps(names->pool))
		forget_frames(names);
	*reached_root = false;
	names->nr_inlined = 0;
	for (count = 0; count < depth && !*reached_root; count++) {
		bool is_thread_root = false;

		*--end = name_location(names, &locations[count], count, &is_thread_root);
		if (!*end)
			return -ENOMEM;
		/* As the leaf it may have been called, as clone() is by the thread's parent. */
		*reached_root = is_thread_root && count;
	}
	return (int)count;
}

static void put_frame(struct unwinder *unwinder, const struct frame **end, size_t index,
		      const struct frame *frame, size_t from)
{
	if (index >= unwinder->max_depth)
		return;
	*(end - 1 - index) = frame;
	unwinder->locations[index] = unwinder->locations[from];
}

/* From the root inwards, so that nothing is overwritten before it has moved. */
size_t names_add_inlined(struct names *names, struct unwinder *unwinder, const struct frame **end,
			 size_t depth)
{
	size_t total = depth, left = names->nr_inlined;

	for (size_t i = 0; i < left; i++)
		total += names->inlined[i].calls->depth;
	for (size_t from = depth, to = total; left && from--;) {
		const struct inlined_calls *next = &names->inlined[left - 1];

		put_frame(unwinder, end, --to, *(end - 1 - from), from);
		if (next->location != from)
			continue;
		for (size_t i = 0; i < next->calls->depth; i++)
			put_frame(unwinder, end, --to, next->calls->frames[i], from);
		left--;
	}
	if (total > depth)
		unwinder->depth = MIN(total, unwinder->max_depth);
	return total;
}

void names_clear(struct names *names)
{
	free(names->inlined);
}
