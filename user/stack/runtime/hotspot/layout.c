// SPDX-License-Identifier: MIT
#include "stack/runtime/hotspot/layout.h"

#include <errno.h>

#include "util.h"

#define MAX_ENTRIES 4096
#define MAX_WORD 64
/* Some linkers put code a page further into memory than into the file. */
#define MAX_BASE_SHIFT (64 << 10)
#define MIN_PAGE 4096
#define MAX_SEGMENT_BITS 12

/* The releases that asp reads. Those between them pack their tables in other ways. */
enum release {
	JDK_11 = 1 << 0,
	JDK_17 = 1 << 1,
	JDK_21 = 1 << 2,
	JDK_25 = 1 << 3,
	BEFORE_25 = JDK_11 | JDK_17 | JDK_21,
	ALL = BEFORE_25 | JDK_25,
};

#define FIELD(member, types, names, releases)                                    \
	{                                                                        \
		offsetof(struct hotspot_offsets, member), types, names, releases \
	}
#define SIZE(member, type) FIELD(member, type, NULL, ALL)
#define NMETHOD "CompiledMethod,nmethod"

static const struct field {
	size_t member;
	const char *types, *names; /* any of these, by commas */
	enum release releases;     /* that must have it */
} fields[] = {
	FIELD(array_length, "GenericGrowableArray,GrowableArrayBase", "_len", ALL),
	FIELD(array_data, "GrowableArray<int>", "_data", ALL),
	FIELD(space_low, "VirtualSpace", "_low", ALL),
	FIELD(space_high_boundary, "VirtualSpace", "_high_boundary", ALL),
	FIELD(heap_memory, "CodeHeap", "_memory", ALL),
	FIELD(heap_segmap, "CodeHeap", "_segmap", ALL),
	FIELD(heap_log2_segment_size, "CodeHeap", "_log2_segment_size", ALL),
	FIELD(block_used, "HeapBlock::Header", "_used", ALL),
	SIZE(sizeof_block, "HeapBlock"),
	FIELD(blob_name, "CodeBlob", "_name", ALL),
	FIELD(blob_size, "CodeBlob", "_size", ALL),
	FIELD(blob_frame_size, "CodeBlob", "_frame_size", ALL),
	FIELD(blob_code_begin, "CodeBlob", "_code_begin", BEFORE_25),
	FIELD(blob_code_end, "CodeBlob", "_code_end", BEFORE_25),
	FIELD(blob_code_offset, "CodeBlob", "_code_offset", JDK_25),
	FIELD(blob_data_offset, "CodeBlob", "_data_offset", JDK_25),
	FIELD(blob_mutable_data, "CodeBlob", "_mutable_data", JDK_25),
	FIELD(blob_mutable_data_size, "CodeBlob", "_mutable_data_size", JDK_25),
	FIELD(blob_relocation_size, "CodeBlob", "_relocation_size", JDK_25),
	FIELD(nmethod_method, NMETHOD, "_method", ALL),
	FIELD(nmethod_state, NMETHOD, "_state", ALL),
	FIELD(nmethod_compile_id, NMETHOD, "_compile_id", ALL),
	FIELD(nmethod_orig_pc_offset, NMETHOD, "_orig_pc_offset", ALL),
	FIELD(nmethod_stub_offset, NMETHOD, "_stub_offset", ALL),
	FIELD(nmethod_deopt_handler, NMETHOD, "_deopt_handler_begin,_deopt_handler_offset", ALL),
	FIELD(nmethod_deopt_mh_handler, NMETHOD, "_deopt_mh_handler_begin,_deopt_mh_handler_offset",
	      ALL),
	FIELD(nmethod_metadata_offset, NMETHOD, "_metadata_offset", BEFORE_25),
	FIELD(nmethod_scopes_data, NMETHOD, "_scopes_data_begin,_scopes_data_offset", ALL),
	FIELD(nmethod_scopes_pcs_offset, NMETHOD, "_scopes_pcs_offset", ALL),
	FIELD(nmethod_dependencies_offset, NMETHOD, "_dependencies_offset", BEFORE_25),
	FIELD(nmethod_immutable_data, NMETHOD, "_immutable_data", JDK_25),
	FIELD(nmethod_immutable_data_size, NMETHOD, "_immutable_data_size", JDK_25),
	FIELD(desc_pc_offset, "PcDesc", "_pc_offset", ALL),
	FIELD(desc_scope_decode_offset, "PcDesc", "_scope_decode_offset", ALL),
	SIZE(sizeof_desc, "PcDesc"),
	FIELD(queue_buffer, "StubQueue", "_stub_buffer", ALL),
	FIELD(queue_end, "StubQueue", "_queue_end", ALL),
	FIELD(codelet_size, "InterpreterCodelet", "_size", ALL),
	FIELD(codelet_description, "InterpreterCodelet", "_description", ALL),
	FIELD(method_const, "Method", "_constMethod", ALL),
	FIELD(const_constants, "ConstMethod", "_constants", ALL),
	FIELD(const_flags, "ConstMethod", "_flags,_flags._flags", ALL),
	FIELD(const_code_size, "ConstMethod", "_code_size", ALL),
	FIELD(const_name_index, "ConstMethod", "_name_index", ALL),
	SIZE(sizeof_const, "ConstMethod"),
	FIELD(pool_holder, "ConstantPool", "_pool_holder", ALL),
	FIELD(pool_length, "ConstantPool", "_length", ALL),
	SIZE(sizeof_pool, "ConstantPool"),
	FIELD(source_file_name_index, "InstanceKlass,ConstantPool", "_source_file_name_index", ALL),
	FIELD(klass_name, "Klass", "_name", ALL),
	FIELD(klass_constants, "InstanceKlass", "_constants", ALL),
	FIELD(symbol_length, "Symbol", "_length", ALL),
	FIELD(symbol_body, "Symbol", "_body", ALL),
	FIELD(major_version, "Abstract_VM_Version", "_vm_major_version", ALL),
	FIELD(heaps, "CodeCache", "_heaps", ALL),
	FIELD(interpreter_code, "AbstractInterpreter", "_code", ALL),
	FIELD(nr_threads, "Threads", "_number_of_threads", ALL),
	FIELD(call_stub_return_address, "StubRoutines", "_call_stub_return_address", ALL),
};

struct search {
	struct memory *memory;
	uint64_t base;
	struct hotspot_offsets *offsets;
	bool found[ARRAY_SIZE(fields)];
};

static uint64_t read_export(const struct search *search, const char *suffix)
{
	char name[MAX_WORD];

	snprintf(name, sizeof(name), "gHotSpotVM%s", suffix);
	return memory_u64(search->memory, memory_find_export(search->memory, search->base, name));
}

/* False if the pointer at @address is NULL, as in the last entry of a table. */
static bool read_word(const struct search *search, uint64_t address, char word[MAX_WORD])
{
	return memory_read_text(search->memory, word, MAX_WORD,
				memory_u64(search->memory, address));
}

/* @name is NULL for the size of a type. */
static void note(struct search *search, const char *type, const char *name, uint64_t value)
{
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		if ((name ? list_has(fields[i].names, name) : !fields[i].names) &&
		    list_has(fields[i].types, type)) {
			memcpy((char *)search->offsets + fields[i].member, &value, sizeof(value));
			search->found[i] = true;
		}
	}
}

static void read_structs(struct search *search)
{
	uint64_t entry = read_export(search, "Structs");
	uint64_t stride = read_export(search, "StructEntryArrayStride");
	uint64_t type_at = read_export(search, "StructEntryTypeNameOffset");
	uint64_t name_at = read_export(search, "StructEntryFieldNameOffset");
	uint64_t is_static_at = read_export(search, "StructEntryIsStaticOffset");
	uint64_t offset_at = read_export(search, "StructEntryOffsetOffset");
	uint64_t address_at = read_export(search, "StructEntryAddressOffset");
	char type[MAX_WORD], name[MAX_WORD];

	for (size_t i = 0; i < MAX_ENTRIES && read_word(search, entry + type_at, type) &&
			   read_word(search, entry + name_at, name);
	     i++, entry += stride) {
		bool is_static = memory_u32(search->memory, entry + is_static_at);

		note(search, type, name,
		     memory_u64(search->memory, entry + (is_static ? address_at : offset_at)));
	}
}

static void read_types(struct search *search)
{
	uint64_t entry = read_export(search, "Types");
	uint64_t stride = read_export(search, "TypeEntryArrayStride");
	uint64_t type_at = read_export(search, "TypeEntryTypeNameOffset");
	uint64_t size_at = read_export(search, "TypeEntrySizeOffset");
	char type[MAX_WORD];

	for (size_t i = 0; i < MAX_ENTRIES && read_word(search, entry + type_at, type);
	     i++, entry += stride)
		note(search, type, NULL, memory_u64(search->memory, entry + size_at));
}

static bool is_complete(const struct search *search, uint32_t version)
{
	enum release release = version == 11   ? JDK_11
			       : version == 17 ? JDK_17
			       : version == 21 ? JDK_21
			       : version == 25 ? JDK_25
					       : 0;

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		if (fields[i].releases & release && !search->found[i])
			return false;
	}
	return release;
}

static bool has_small_heads(const struct hotspot_offsets *at)
{
	const uint64_t in_head[] = {
		at->block_used,     at->blob_name,     at->blob_size,
		at->nmethod_method, at->nmethod_state, at->nmethod_compile_id
	};
	uint64_t last = HOTSPOT_MAX_HEAD - sizeof(uint64_t);

	for (size_t i = 0; i < ARRAY_SIZE(in_head); i++) {
		if (at->sizeof_block > last || in_head[i] > last - at->sizeof_block)
			return false;
	}
	return true;
}

static int read_heaps(struct memory *memory, struct hotspot_layout *layout)
{
	const struct hotspot_offsets *at = &layout->at;
	uint64_t array = memory_u64(memory, at->heaps);
	uint64_t items = memory_u64(memory, array + at->array_data);
	uint32_t count = memory_u32(memory, array + at->array_length);

	if (count > HOTSPOT_MAX_HEAPS)
		return -ENOTSUP;
	for (size_t i = 0; i < count; i++) {
		uint64_t heap = memory_u64(memory, items + i * sizeof(heap));

		layout->heaps[i] = (struct hotspot_heap){
			.start = memory_u64(memory, heap + at->heap_memory + at->space_low),
			.end = memory_u64(memory, heap + at->heap_memory + at->space_high_boundary),
			.segment_map = memory_u64(memory, heap + at->heap_segmap + at->space_low),
			.segment_bits = memory_u32(memory, heap + at->heap_log2_segment_size),
		};
		if (layout->heaps[i].segment_bits > MAX_SEGMENT_BITS)
			return -ENOTSUP;
	}
	return count ? 0 : -ENOTSUP;
}

int hotspot_read_layout(struct memory *memory, uint64_t base, struct hotspot_layout *layout)
{
	struct search search = { memory, base, &layout->at, {} };

	*layout = (struct hotspot_layout){};
	while (!memory_object_end(memory, search.base) && base - search.base < MAX_BASE_SHIFT)
		search.base -= MIN_PAGE;
	read_structs(&search);
	read_types(&search);
	layout->version = memory_u32(memory, layout->at.major_version);
	if (!is_complete(&search, layout->version) || !has_small_heads(&layout->at))
		return -ENOTSUP;
	layout->entry_return = memory_u64(memory, layout->at.call_stub_return_address);
	/* Its first stubs and its interpreter are written in place, before it starts a thread. */
	return memory_u32(memory, layout->at.nr_threads) > 1 ? read_heaps(memory, layout) : -EAGAIN;
}
