/* SPDX-License-Identifier: MIT */
/* Where one JVM keeps things, from the tables that libjvm.so exports for debuggers. */
#pragma once

#include <stddef.h>

#include "stack/runtime/memory.h"

#define HOTSPOT_MAX_HEAPS 4
/* The fields that tell one blob from another lie this close to the start of its block. */
#define HOTSPOT_MAX_HEAD 384

/* Members are named after HotSpot's own. One that a release lacks is 0. */
struct hotspot_offsets {
	uint64_t array_length, array_data;
	uint64_t space_low, space_high_boundary;
	uint64_t heap_memory, heap_segmap, heap_log2_segment_size;
	uint64_t block_used, sizeof_block;
	uint64_t blob_name, blob_size, blob_frame_size;
	uint64_t blob_code_begin, blob_code_end, blob_code_offset, blob_data_offset;
	uint64_t blob_mutable_data, blob_mutable_data_size, blob_relocation_size;
	uint64_t nmethod_method, nmethod_state, nmethod_compile_id, nmethod_orig_pc_offset;
	uint64_t nmethod_stub_offset, nmethod_deopt_handler, nmethod_deopt_mh_handler;
	uint64_t nmethod_metadata_offset, nmethod_scopes_data, nmethod_scopes_pcs_offset;
	uint64_t nmethod_dependencies_offset, nmethod_immutable_data, nmethod_immutable_data_size;
	uint64_t desc_pc_offset, desc_scope_decode_offset, sizeof_desc;
	uint64_t queue_buffer, queue_end, codelet_size, codelet_description;
	uint64_t method_const;
	uint64_t const_constants, const_flags, const_code_size, const_name_index, sizeof_const;
	uint64_t pool_holder, pool_length, sizeof_pool;
	uint64_t source_file_name_index; /* in the class on 11, and later in its constant pool */
	uint64_t klass_name, klass_constants, symbol_length, symbol_body;
	/* The addresses of static members. */
	uint64_t major_version, heaps, interpreter_code, call_stub_return_address, nr_threads;
};

struct hotspot_layout {
	uint32_t version;
	struct hotspot_offsets at;
	uint64_t entry_return; /* where Java returns to the stub by which C++ called it */
	/* The code cache. Each heap has a map with one byte for each of its segments. */
	struct hotspot_heap {
		uint64_t start, end, segment_map;
		uint32_t segment_bits;
	} heaps[HOTSPOT_MAX_HEAPS];
};

/*
 * Runs in the helper. @base is at most 64 KB above the start of libjvm.so. Returns -ENOTSUP unless
 * that is a release that asp reads, and -EAGAIN if it is still starting.
 */
int hotspot_read_layout(struct memory *memory, uint64_t base, struct hotspot_layout *layout);

/* NULL if @address is outside the code cache. */
static inline const struct hotspot_heap *hotspot_heap_of(const struct hotspot_layout *layout,
							 uint64_t address)
{
	for (size_t i = 0; i < HOTSPOT_MAX_HEAPS; i++) {
		if (address >= layout->heaps[i].start && address < layout->heaps[i].end)
			return &layout->heaps[i];
	}
	return NULL;
}
