// SPDX-License-Identifier: MIT
#include "stack/runtime/node/read.h"

#include <ctype.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "stack/runtime/node/maglev.h"

#define WORD sizeof(uint64_t)

/* The same in every release that asp reads. */
#define ARRAY_LENGTH 8
#define ARRAY_ITEMS 16
#define SHARED_DATA 8
#define WRAPPED \
	8 /* the one object that a wrapper, an InstructionStream or InterpreterData is for */
#define STREAM_RELOCATIONS 16
#define SCRIPT_NAME 16
#define SCRIPT_LINE_OFFSET 24
#define SCRIPT_TYPE 48
#define SCRIPT_TYPE_WASM 3
#define SCOPE_NR_LOCALS 24
#define SCOPE_MAX_LISTED_LOCALS 75 /* from there on, a hash table has their names */
#define SCOPE_HAS_CLASS_VARIABLE (1 << 10)
#define SCOPE_HAS_NAME (3 << 12)
#define SCOPE_HAS_INFERRED_NAME (1 << 14)
#define CODE_KIND_MASK 15
#define WEAK_TAG 2ULL
#define INLINING_SIZE 16

#define MAX_CODE_SIZE (1 << 20)
#define MAX_INLININGS 1024

static void *new_table(struct helper_output *table, size_t size)
{
	table->bytes = calloc(1, size ?: 1);
	table->size = table->bytes ? size : 0;
	return table->bytes;
}

static bool set_text(struct helper_output *table, const char *text)
{
	size_t size = strlen(text) + 1;

	return new_table(table, size) && memcpy(table->bytes, text, size);
}

static bool is_a(struct memory *memory, uint64_t value, uint16_t type)
{
	return v8_is_object(value) && v8_type(memory, value) == type;
}

static bool same_identity(struct node_identity a, struct node_identity b)
{
	return a.script == b.script && a.function == b.function;
}

static bool is_function(struct memory *memory, const struct node_layout *layout, uint64_t shared,
			struct node_identity identity)
{
	return is_a(memory, shared, layout->type.shared) &&
	       same_identity(node_identify(memory, layout, shared), identity);
}

/* 0 for anything that is no array of bytes. */
static uint32_t size_of_bytes(struct memory *memory, const struct node_layout *layout,
			      uint64_t array)
{
	return is_a(memory, array, layout->type.bytes) ||
			       is_a(memory, array, layout->type.trusted_bytes)
		       ? v8_smi(memory, array, ARRAY_LENGTH)
		       : 0;
}

static bool read_bytes(struct memory *memory, const struct node_layout *layout, uint64_t array,
		       struct helper_output *table)
{
	uint32_t size = size_of_bytes(memory, layout, array);

	return !size || size > NODE_MAX_TABLE ||
	       (new_table(table, size) &&
		memory_read(memory, table->bytes, size, array - 1 + ARRAY_ITEMS));
}

/* A collection between two reads leaves a pointer to anything. The next try would then differ. */
static bool read_twice(node_reader *read, struct memory *memory, const struct node_layout *layout,
		       struct node_object *object)
{
	struct node_object again = *object;
	bool same = read(memory, layout, object);

	memory_forget(memory);
	same = same && read(memory, layout, &again) &&
	       !memcmp(object, &again, offsetof(struct node_object, tables));
	for (size_t i = 0; same && i < NODE_TABLES; i++) {
		const struct helper_output *a = &object->tables[i], *b = &again.tables[i];

		same = a->size == b->size && (!a->size || !memcmp(a->bytes, b->bytes, a->size));
	}
	node_object_clear(&again);
	return same;
}

/* After the locals come those of these members that the flags call for. */
static bool read_scope(struct memory *memory, const struct node_offsets *at, uint64_t scope,
		       char name[HEAP_MAX_TEXT], uint32_t *start)
{
	uint64_t nr_locals = (uint32_t)v8_smi(memory, scope, SCOPE_NR_LOCALS);
	uint32_t flags = v8_int(memory, scope, at->scope_flags);
	uint64_t offset = at->scope_locals + nr_locals * WORD, names[2] = {};

	offset += (nr_locals < SCOPE_MAX_LISTED_LOCALS ? nr_locals : 1) * WORD;
	if (flags & SCOPE_HAS_CLASS_VARIABLE)
		offset += WORD;
	if (flags & SCOPE_HAS_NAME) {
		names[0] = v8_member(memory, scope, offset);
		offset += 2 * WORD;
	}
	if (flags & SCOPE_HAS_INFERRED_NAME) {
		names[1] = v8_member(memory, scope, offset);
		offset += WORD;
	}
	*start = v8_smi(memory, scope, at->scope_start ?: offset);
	for (size_t i = 0; i < 2 && !*name; i++) {
		if (v8_is_string(memory, names[i]) && !v8_read_string(memory, names[i], name))
			return false;
	}
	return true;
}

static bool read_bytecode(struct memory *memory, const struct node_layout *layout,
			  struct node_object *function)
{
	uint64_t data = v8_member(memory, function->address, SHARED_DATA);

	if (is_a(memory, data, layout->type.code))
		data = v8_member(memory, data, layout->at.code_data);
	if (is_a(memory, data, layout->type.interpreter_data))
		data = v8_member(memory, data, WRAPPED);
	if (!is_a(memory, data, layout->type.bytecode))
		return true;
	function->function.bytecode_size = v8_smi(memory, data, ARRAY_LENGTH);
	return read_bytes(memory, layout, v8_member(memory, data, layout->at.bytecode_positions),
			  &function->tables[FUNCTION_POSITIONS]);
}

static bool read_function(struct memory *memory, const struct node_layout *layout,
			  struct node_object *function)
{
	uint64_t shared = function->address, script = node_script_of(memory, layout, shared);
	uint64_t named = v8_member(memory, shared, layout->at.shared_name);
	char name[HEAP_MAX_TEXT] = "";

	if (!is_function(memory, layout, shared, function->identity))
		return false;
	if (!script)
		return (!v8_is_string(memory, named) || v8_read_string(memory, named, name)) &&
		       set_text(&function->tables[FUNCTION_NAME], name);
	/* This one only passes a call on to WebAssembly. */
	if (v8_smi(memory, script, SCRIPT_TYPE) == SCRIPT_TYPE_WASM)
		return set_text(&function->tables[FUNCTION_NAME], "");

	function->function.script = script;
	function->function.script_identity = node_identify_script(memory, script);
	/* A script's own code has no name, and starts where the source does. */
	if (node_literal_id(memory, layout, shared) &&
	    !(is_a(memory, named, layout->type.scope) &&
	      read_scope(memory, &layout->at, named, name, &function->function.start)))
		return false;
	return set_text(&function->tables[FUNCTION_NAME], name) &&
	       read_bytecode(memory, layout, function);
}

bool node_read_function(struct memory *memory, const struct node_layout *layout,
			struct node_object *function)
{
	return read_twice(read_function, memory, layout, function);
}

/* An ES module is named by a URL, and one of data would hold all its text. */
static void url_to_path(char *name)
{
	const char *from = name + strlen("file://");

	if (!strncmp(name, "data:", strlen("data:")))
		name[strlen("data:")] = '\0';
	if (strncmp(name, "file://", strlen("file://")) != 0)
		return;
	for (; *from && *from != '?' && *from != '#'; from++) {
		if (*from == '%' && isxdigit((uint8_t)from[1]) && isxdigit((uint8_t)from[2])) {
			*name++ = (char)(strtol((char[]){ from[1], from[2], 0 }, NULL, 16) ?: '?');
			from += 2;
		} else {
			*name++ = *from;
		}
	}
	*name = '\0';
}

static bool read_script_name(struct memory *memory, const struct node_layout *layout,
			     struct node_object *script)
{
	uint64_t name = v8_member(memory, script->address, SCRIPT_NAME);
	char file[HEAP_MAX_TEXT] = "";

	if (!is_a(memory, script->address, layout->type.script) ||
	    !same_identity(node_identify_script(memory, script->address), script->identity) ||
	    (v8_is_string(memory, name) && !v8_read_string(memory, name, file)))
		return false;
	script->script.line_offset = v8_smi(memory, script->address, SCRIPT_LINE_OFFSET);
	url_to_path(file);
	return set_text(&script->tables[SCRIPT_FILE], *file ? file : "<eval>");
}

static bool find_source(struct memory *memory, uint64_t script, struct v8_chars *source)
{
	return v8_find_chars(memory, v8_member(memory, script, V8_SCRIPT_SOURCE), source);
}

bool node_read_script(struct memory *memory, const struct node_layout *layout,
		      struct node_object *script)
{
	struct source_outline outline = {};
	struct v8_chars source, after;
	bool whole = true;

	if (find_source(memory, script->address, &source)) {
		whole = source_read_outline(memory, source, &outline);
		memory_forget(memory);
		whole = whole && find_source(memory, script->address, &after) &&
			!memcmp(&source, &after, sizeof(source));
	}
	whole = whole && read_twice(read_script_name, memory, layout, script);
	node_script_take_outline(script, &outline);
	return whole;
}

/* The Code whose instructions follow the object at @header, or 0 if there is no such object. */
static uint64_t code_of_header(struct memory *memory, const struct node_layout *layout,
			       uint64_t header)
{
	uint64_t map = v8_member(memory, header, 0), code = header;

	/* This spares a read for nearly every word of instructions. */
	if (!v8_is_object(map) || map >> 48)
		return 0;
	if (layout->at.code_stream) {
		code = v8_member(memory, header, WRAPPED);
		if (v8_member(memory, code, layout->at.code_stream) != header)
			return 0;
	}
	return is_a(memory, code, layout->type.code) ? code : 0;
}

/* Nothing leads from a frame to the code that it runs, which need not be its function's latest. */
static uint64_t find_code(struct memory *memory, const struct node_layout *layout, uint64_t addr)
{
	uint64_t code = 0;

	for (uint64_t back = 0; !code && back < MAX_CODE_SIZE; back += WORD) {
		uint64_t header = (addr & -WORD) - back;

		if (!memory_read(memory, &(char){ 0 }, 1, header))
			break;
		code = code_of_header(memory, layout, header + 1);
	}
	return code;
}

static uint64_t item_of(struct memory *memory, uint64_t array, uint32_t index)
{
	return index < (uint32_t)v8_smi(memory, array, ARRAY_LENGTH)
		       ? v8_member(memory, array, ARRAY_ITEMS + index * WORD) & ~WEAK_TAG
		       : 0;
}

static bool read_inlinings(struct memory *memory, const struct node_layout *layout, uint64_t data,
			   uint64_t owner, struct helper_output *table)
{
	uint64_t literals = item_of(memory, data, layout->at.data_literals);
	uint64_t array = item_of(memory, data, layout->at.data_inlinings);
	size_t nr = size_of_bytes(memory, layout, array) / INLINING_SIZE;
	struct node_inlining *inlinings;

	if (nr > MAX_INLININGS)
		return false;
	inlinings = new_table(table, nr * sizeof(*inlinings));
	for (size_t i = 0; inlinings && i < nr; i++) {
		uint64_t offset = ARRAY_ITEMS + i * INLINING_SIZE;
		uint32_t literal = v8_int(memory, array, offset + WORD);
		uint64_t shared =
			literal == UINT32_MAX ? owner : item_of(memory, literals, literal);

		inlinings[i].call = node_decode_position(v8_member(memory, array, offset));
		/* A caller comes before what it has inlined, so that they cannot form a loop. */
		if (inlinings[i].call.inlining > i || !is_a(memory, shared, layout->type.shared))
			return false;
		inlinings[i].shared = shared;
		inlinings[i].identity = node_identify(memory, layout, shared);
	}
	return inlinings;
}

static bool read_calls(struct memory *memory, const struct node_layout *layout, uint64_t code,
		       uint64_t end, struct helper_output *calls)
{
	uint64_t stream = v8_member(memory, code, layout->at.code_stream);
	struct helper_output relocations = {};
	bool whole = read_bytes(memory, layout, v8_member(memory, stream, STREAM_RELOCATIONS),
				&relocations) &&
		     maglev_read_calls(memory, layout, end, &relocations, calls);

	free(relocations.bytes);
	return whole;
}

static bool read_optimised(struct memory *memory, const struct node_layout *layout, uint64_t code,
			   struct node_object *object)
{
	const struct node_offsets *at = &layout->at;
	uint64_t data = v8_member(memory, code, at->code_data);
	uint64_t owner = item_of(memory, data, at->data_shared);

	if (!is_a(memory, owner, layout->type.shared) &&
	    is_a(memory, owner, layout->type.shared_wrapper))
		owner = v8_member(memory, owner, WRAPPED);
	return is_function(memory, layout, owner, object->identity) &&
	       read_bytes(memory, layout, v8_member(memory, code, at->code_positions),
			  &object->tables[CODE_POSITIONS]) &&
	       read_inlinings(memory, layout, data, owner, &object->tables[CODE_INLININGS]);
}

static bool read_code(struct memory *memory, const struct node_layout *layout,
		      struct node_object *object)
{
	const struct node_offsets *at = &layout->at;
	uint64_t code = find_code(memory, layout, object->address);
	uint32_t kind = v8_int(memory, code, at->code_flags) & CODE_KIND_MASK;
	uint32_t size = v8_int(memory, code, at->code_size), *hashes;
	uint64_t start = at->code_stream ? v8_member(memory, code, at->code_start)
					 : code - 1 + at->code_start;

	if (!code || object->address - start >= size || size > MAX_CODE_SIZE ||
	    start % NODE_HASHED_BYTES)
		return false;
	object->code.start = start;
	object->code.optimised = kind > layout->baseline_kind;
	if (object->code.optimised && !read_optimised(memory, layout, code, object))
		return false;
	if (kind == layout->baseline_kind + 1U && at->deopt_relocation &&
	    !read_calls(memory, layout, code, start + size, &object->tables[CODE_CALLS]))
		return false;
	hashes = new_table(&object->tables[CODE_HASHES],
			   howmany(size, NODE_HASHED_BYTES) * sizeof(*hashes));
	for (uint64_t offset = 0; hashes && offset < size; offset += NODE_HASHED_BYTES)
		hashes[offset / NODE_HASHED_BYTES] = node_hash_instructions(memory, start + offset);
	return hashes;
}

bool node_read_code(struct memory *memory, const struct node_layout *layout,
		    struct node_object *code)
{
	return read_twice(read_code, memory, layout, code);
}
