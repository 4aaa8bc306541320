// SPDX-License-Identifier: MIT
/* The least that passes for HotSpot 17: a compiled frame, an interpreted one, and the call stub. */
#include <stddef.h>
#include <stdint.h>

#define AT(object) ((uintptr_t)(object))
#define SEGMENT_BITS 8

typedef const uintptr_t word;

static const struct symbol {
	uint16_t length;
	char body[6];
} class_name = { 3, "a/B" }, method_name = { 2, "go" }, file_name = { 6, "B.java" };

/* One object serves as the method, its class and their constants. */
static const struct method {
	word self, name;
	uint32_t length;
	uint16_t flags, code_size, name_index, file_index;
	word constants[3];
	uint8_t bytecode[4], lines[3];
} method = { AT(&method),
	     AT(&class_name),
	     3,
	     1,
	     4,
	     1,
	     2,
	     { 0, AT(&method_name), AT(&file_name) },
	     .lines = { 5, 2 << 3 | 2 } };

/* Each takes one segment, and begins with the header of its block. */
static const struct blob {
	_Alignas(1 << SEGMENT_BITS) word used;
	word name, begin, end, method, handler, scopes_begin;
	uint32_t size, frame_size, state, id, orig_pc, stubs, metadata_at, descs_at, descs_end;
	word metadata[1];
	uint8_t scopes[8];
	uint32_t descs[2];
	word description;
	uint32_t codelet_size;
	uint8_t code[44];
} heap[] = {
#define IN_BLOB(member) (offsetof(struct blob, member) - sizeof(word))
#define BLOB(i, title) .used = 1, AT(title), AT(&heap[i].description), AT(&heap[(i) + 1])
	{ BLOB(0, "nmethod"), .method = AT(&method), .scopes_begin = AT(heap[0].scopes),
	  .frame_size = 4, .stubs = sizeof(struct blob), .metadata_at = IN_BLOB(metadata),
	  .descs_at = IN_BLOB(descs), .descs_end = IN_BLOB(description),
	  .metadata = { AT(&method) }, .scopes = { 0, 0, 1, 1, 1, 1, 3 }, .descs = { 32, 4 },
	  /* A prologue and an epilogue of x86-64, and at 24 those of arm64. */
	  .code = "\x89\x84\x24\0\xc0\xfe\xff\x55\x48\x83\xec\x10\x90\x90\x90\x90"
		  "\x48\x83\xc4\x10\x5d\xc3\x90\x90"
		  "\xff\x83\0\xd1\xfd\x7b\x01\xa9\xff\x83\0\x91\xc0\x03\x5f\xd6" },
	{ BLOB(1, "Interpreter"), .description = AT("method entry point"), 56,
	  "\x50\x55\x48\x8b\xec\x41\x55\xc9\x41\x5d\x48\x8b\xe3\x41\xff\xe5" },
	{ BLOB(2, "StubRoutines") },
};

static const uint8_t segment_map[3];
static word code_heap[] = { AT(heap), AT(&heap[3]), AT(segment_map), SEGMENT_BITS };
static word heap_items[] = { AT(code_heap) }, heap_array[] = { 1, AT(heap_items) };
static word queue[] = { AT(&heap[1].description), 56 };
static word statics[] = { 17, AT(heap_array), AT(queue), AT(&heap[2].code[4]), 2 };

#define FIELD(type, name, offset)     \
	{                             \
		type, name, offset, 0 \
	}
#define BLOB_FIELD(type, name, member) FIELD(type, name, IN_BLOB(member))
#define METHOD_FIELD(type, name, member) FIELD(type, name, offsetof(struct method, member))
#define STATIC(type, name, index)                  \
	{                                          \
		type, name, AT(&statics[index]), 1 \
	}

static const struct entry {
	const char *type, *name;
	word value, is_static;
} structs[] = {
	FIELD("GrowableArrayBase", "_len", 0),
	FIELD("GrowableArray<int>", "_data", 8),
	FIELD("VirtualSpace", "_low", 0),
	FIELD("VirtualSpace", "_high_boundary", 8),
	FIELD("CodeHeap", "_memory", 0),
	FIELD("CodeHeap", "_segmap", 16),
	FIELD("CodeHeap", "_log2_segment_size", 24),
	FIELD("HeapBlock::Header", "_used", 0),
	BLOB_FIELD("CodeBlob", "_name", name),
	BLOB_FIELD("CodeBlob", "_size", size),
	BLOB_FIELD("CodeBlob", "_frame_size", frame_size),
	BLOB_FIELD("CodeBlob", "_code_begin", begin),
	BLOB_FIELD("CodeBlob", "_code_end", end),
	BLOB_FIELD("nmethod", "_method", method),
	BLOB_FIELD("nmethod", "_state", state),
	BLOB_FIELD("nmethod", "_compile_id", id),
	BLOB_FIELD("nmethod", "_orig_pc_offset", orig_pc),
	BLOB_FIELD("nmethod", "_stub_offset", stubs),
	BLOB_FIELD("nmethod", "_deopt_handler_begin", handler),
	BLOB_FIELD("nmethod", "_deopt_mh_handler_begin", handler),
	BLOB_FIELD("nmethod", "_metadata_offset", metadata_at),
	BLOB_FIELD("nmethod", "_scopes_data_begin", scopes_begin),
	BLOB_FIELD("nmethod", "_scopes_pcs_offset", descs_at),
	BLOB_FIELD("nmethod", "_dependencies_offset", descs_end),
	FIELD("PcDesc", "_pc_offset", 0),
	FIELD("PcDesc", "_scope_decode_offset", 4),
	FIELD("StubQueue", "_stub_buffer", 0),
	FIELD("StubQueue", "_queue_end", 8),
	FIELD("InterpreterCodelet", "_description", 0),
	FIELD("InterpreterCodelet", "_size", 8),
	METHOD_FIELD("Method", "_constMethod", self),
	METHOD_FIELD("ConstMethod", "_constants", self),
	METHOD_FIELD("ConstMethod", "_flags", flags),
	METHOD_FIELD("ConstMethod", "_code_size", code_size),
	METHOD_FIELD("ConstMethod", "_name_index", name_index),
	METHOD_FIELD("ConstantPool", "_pool_holder", self),
	METHOD_FIELD("ConstantPool", "_length", length),
	METHOD_FIELD("ConstantPool", "_source_file_name_index", file_index),
	METHOD_FIELD("InstanceKlass", "_constants", self),
	METHOD_FIELD("Klass", "_name", name),
	FIELD("Symbol", "_length", offsetof(struct symbol, length)),
	FIELD("Symbol", "_body", offsetof(struct symbol, body)),
	STATIC("Abstract_VM_Version", "_vm_major_version", 0),
	STATIC("CodeCache", "_heaps", 1),
	STATIC("AbstractInterpreter", "_code", 2),
	STATIC("StubRoutines", "_call_stub_return_address", 3),
	STATIC("Threads", "_number_of_threads", 4),
	{},
}, types[] = {
	FIELD("HeapBlock", NULL, sizeof(word)),
	FIELD("PcDesc", NULL, sizeof(heap[0].descs)),
	METHOD_FIELD("ConstMethod", NULL, bytecode),
	METHOD_FIELD("ConstantPool", NULL, constants),
	{},
};

word gHotSpotVMStructs = AT(structs), gHotSpotVMTypes = AT(types);
word gHotSpotVMStructEntryArrayStride = sizeof(struct entry);
word gHotSpotVMStructEntryTypeNameOffset = offsetof(struct entry, type);
word gHotSpotVMStructEntryFieldNameOffset = offsetof(struct entry, name);
word gHotSpotVMStructEntryIsStaticOffset = offsetof(struct entry, is_static);
word gHotSpotVMStructEntryOffsetOffset = offsetof(struct entry, value);
word gHotSpotVMStructEntryAddressOffset = offsetof(struct entry, value);
word gHotSpotVMTypeEntryArrayStride = sizeof(struct entry);
word gHotSpotVMTypeEntryTypeNameOffset = offsetof(struct entry, type);
word gHotSpotVMTypeEntrySizeOffset = offsetof(struct entry, value);

#define SP 0x7000
#define SLOT(index) (SP + (index) * sizeof(word))
#define STACK(index) [4 + (index)]

/* pc, sp, fp, the other registers, and the stack. The interpreter's frame pointer is at word 16. */
word thread[52] = {
	AT(&heap[0].code[12]),
	SP,
	STACK(2) = SLOT(16),
	AT(&heap[1].code[8]),
	STACK(7) = AT(method.bytecode),
	AT(method.bytecode),
	STACK(13) = AT(&method),
	STACK(15) = SLOT(18),
	SLOT(20),
	AT(&heap[2].code[4]),
};
