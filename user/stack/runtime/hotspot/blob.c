// SPDX-License-Identifier: MIT
#include "stack/runtime/hotspot/blob.h"

#include <stdlib.h>

#include "array.h"
#include "stack/runtime/hotspot/unsigned5.h"
#include "util.h"

#define FREE_SEGMENT 0xff
#define MAX_SEGMENT_HOPS 4096
#define NOT_INSTALLED 0xff /* the state of a method that is still being filled in */
/* The largest that the compilers make are a few hundred KB. */
#define MAX_PART_BYTES (4 << 20)
#define MAX_FRAME_WORDS (1 << 16)
#define MIN_CODELET_BYTES 16
#define MAX_INLINING 256
#define METHOD_ENTRY "method entry point"

/* Some memory of the JVM's, and once it is read, our copy. */
struct part {
	uint64_t start, end;
	uint8_t *bytes;
};

struct reader {
	struct memory *memory;
	const struct hotspot_layout *layout;
	struct blob blob;
	struct part code, descs, scopes_data, metadata;
	struct code_scan scan;
	struct site *sites;
	struct scope *scopes;
	size_t scopes_capacity;
	uint32_t *scope_at; /* for each offset in scopes_data, an index plus one */
};

/* Each byte of the map says how many segments to go back, until one that begins a block. */
static uint64_t find_header(struct memory *memory, const struct hotspot_layout *layout, uint64_t pc)
{
	const struct hotspot_heap *heap = hotspot_heap_of(layout, pc);
	uint64_t segment = heap ? (pc - heap->start) >> heap->segment_bits : 0;

	for (size_t i = 0; heap && i < MAX_SEGMENT_HOPS; i++) {
		uint8_t back;

		if (!memory_read(memory, &back, 1, heap->segment_map + segment) ||
		    back == FREE_SEGMENT || back > segment)
			break;
		if (!back)
			return heap->start + (segment << heap->segment_bits) +
			       layout->at.sizeof_block;
		segment -= back;
	}
	return 0;
}

static enum blob_kind kind_named(const char *name)
{
	if (!strcmp(name, "nmethod"))
		return BLOB_COMPILED;
	if (!strcmp(name, "native nmethod"))
		return BLOB_NATIVE_WRAPPER;
	if (!strcmp(name, "Interpreter"))
		return BLOB_INTERPRETER;
	return strstr(name, "adapters") || strstr(name, "vtable") ? BLOB_ADAPTER : BLOB_STUB;
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
	hash = hash_bits(hash ^ value, 64);
	return hash ^ hash >> 32;
}

/* The start of a block of the code cache, which has its own header and then the blob's. */
struct head {
	uint8_t bytes[HOTSPOT_MAX_HEAD];
};

static uint64_t head_field(const struct head *head, const struct hotspot_layout *layout,
			   uint64_t field, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, head->bytes + layout->at.sizeof_block + field, size);
	return value;
}

/*
 * 0 if the block is free, though its header may be intact. For a stub, a method's fields are just
 * some bytes of its code, which do not change either. Code that has lost its method lingers, and
 * may point to classes that have been unloaded.
 */
static uint64_t identity_of(const struct head *head, const struct hotspot_layout *layout)
{
	const struct hotspot_offsets *at = &layout->at;
	uint64_t hash = mix(0, head_field(head, layout, at->blob_name, sizeof(uint64_t)));

	hash = mix(hash, head_field(head, layout, at->blob_size, sizeof(uint32_t)));
	hash = mix(hash, head_field(head, layout, at->nmethod_method, sizeof(uint64_t)));
	hash = mix(hash, head_field(head, layout, at->nmethod_compile_id, sizeof(uint32_t)));
	return head->bytes[at->block_used] ? hash | 1 : 0;
}

void blob_check_all(struct memory *memory, const struct hotspot_layout *layout,
		    struct blob_query *queries, size_t count)
{
	struct head heads[MAX_BLOB_QUERIES];
	uint64_t addresses[MAX_BLOB_QUERIES] = {};
	size_t nr_known = 0, nr_read;

	for (size_t i = 0; i < count; i++) {
		if (queries[i].identity)
			addresses[nr_known++] = queries[i].header - layout->at.sizeof_block;
	}
	nr_read = memory_gather(memory, heads, sizeof(heads[0]), addresses, nr_known);
	for (size_t i = 0, next = 0; i < count; i++) {
		if (queries[i].identity &&
		    (next == nr_read || identity_of(&heads[next++], layout) != queries[i].identity))
			queries[i].identity = 0;
	}
}

/* Fills in what kind of code it is, and its identity. */
static bool read_header(struct memory *memory, const struct hotspot_layout *layout,
			struct blob *blob)
{
	const struct hotspot_offsets *at = &layout->at;
	struct head head;

	memory_read(memory, &head, sizeof(head), blob->header - at->sizeof_block);
	blob->identity = identity_of(&head, layout);
	if (!blob->identity ||
	    !memory_read_text(memory, blob->name, sizeof(blob->name),
			      head_field(&head, layout, at->blob_name, sizeof(uint64_t))))
		return false;
	blob->kind = kind_named(blob->name);
	if (blob->kind != BLOB_COMPILED && blob->kind != BLOB_NATIVE_WRAPPER)
		return true;
	blob->method = head_field(&head, layout, at->nmethod_method, sizeof(uint64_t));
	return blob->method && head_field(&head, layout, at->nmethod_state, 1) != NOT_INSTALLED;
}

static uint64_t pointer_field(const struct reader *reader, uint64_t field)
{
	return memory_u64(reader->memory, reader->blob.header + field);
}

static uint32_t int_field(const struct reader *reader, uint64_t field)
{
	return memory_u32(reader->memory, reader->blob.header + field);
}

/* The address in a field that counts from the header. */
static uint64_t offset_field(const struct reader *reader, uint64_t field)
{
	return reader->blob.header + (int32_t)int_field(reader, field);
}

/* By 25, addresses within a blob had become offsets, and its tables had moved out of it. */
static bool has_tables_outside(const struct reader *reader)
{
	return reader->layout->version >= 25;
}

static void locate_code(struct reader *reader)
{
	const struct hotspot_offsets *at = &reader->layout->at;
	uint32_t frame_words = int_field(reader, at->blob_frame_size);
	bool outside = has_tables_outside(reader);

	reader->blob.start = outside ? offset_field(reader, at->blob_code_offset)
				     : pointer_field(reader, at->blob_code_begin);
	reader->blob.end = outside ? offset_field(reader, at->blob_data_offset)
				   : pointer_field(reader, at->blob_code_end);
	reader->blob.frame_size =
		frame_words < MAX_FRAME_WORDS ? frame_words * sizeof(uint64_t) : 0;
	reader->code = (struct part){ reader->blob.start, reader->blob.end, NULL };
}

static void locate_tables_inside(struct reader *reader)
{
	const struct hotspot_offsets *at = &reader->layout->at;

	reader->blob.deopt_handlers[0] = pointer_field(reader, at->nmethod_deopt_handler);
	reader->blob.deopt_handlers[1] = pointer_field(reader, at->nmethod_deopt_mh_handler);
	reader->metadata.start = offset_field(reader, at->nmethod_metadata_offset);
	reader->metadata.end = reader->scopes_data.start =
		pointer_field(reader, at->nmethod_scopes_data);
	reader->scopes_data.end = reader->descs.start =
		offset_field(reader, at->nmethod_scopes_pcs_offset);
	reader->descs.end = offset_field(reader, at->nmethod_dependencies_offset);
}

static void locate_tables_outside(struct reader *reader)
{
	const struct hotspot_offsets *at = &reader->layout->at;
	uint64_t mutable = pointer_field(reader, at->blob_mutable_data);
	uint64_t immutable = pointer_field(reader, at->nmethod_immutable_data);

	reader->blob.deopt_handlers[0] = offset_field(reader, at->nmethod_deopt_handler);
	reader->blob.deopt_handlers[1] = offset_field(reader, at->nmethod_deopt_mh_handler);
	reader->metadata.start = mutable + int_field(reader, at->blob_relocation_size);
	reader->metadata.end = mutable + int_field(reader, at->blob_mutable_data_size);
	reader->descs.start = immutable + int_field(reader, at->nmethod_scopes_pcs_offset);
	reader->descs.end = reader->scopes_data.start =
		immutable + int_field(reader, at->nmethod_scopes_data);
	reader->scopes_data.end = immutable + int_field(reader, at->nmethod_immutable_data_size);
}

static size_t size_of(const struct part *part)
{
	return part->end - part->start;
}

static bool read_part(struct reader *reader, struct part *part)
{
	if (size_of(part) <= MAX_PART_BYTES)
		part->bytes = memory_copy(reader->memory, size_of(part), part->start);
	return part->bytes;
}

/* The scope at @offset, after those of its callers. Many sites share each. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static uint32_t decode_scope(struct reader *reader, uint32_t offset, size_t depth)
{
	struct unsigned5_stream stream = { reader->scopes_data.bytes, size_of(&reader->scopes_data),
					   offset, reader->layout->version };
	struct scope scope = { .caller = NO_SCOPE };
	uint32_t caller_offset, method_index;

	if (!offset || offset >= stream.size || depth == MAX_INLINING)
		return NO_SCOPE;
	if (reader->scope_at[offset])
		return reader->scope_at[offset] - 1;
	caller_offset = unsigned5_read(&stream);
	method_index = unsigned5_read(&stream) - 1;
	/* 0 stands for taking the lock of a synchronized method, which is on its first line. */
	scope.bci = (int32_t)((unsigned5_read(&stream) ?: 1) - 1);
	if (stream.at > stream.size || caller_offset >= offset ||
	    method_index >= size_of(&reader->metadata) / sizeof(scope.method))
		return NO_SCOPE;
	memcpy(&scope.method, reader->metadata.bytes + method_index * sizeof(scope.method),
	       sizeof(scope.method));
	if (caller_offset)
		scope.caller = decode_scope(reader, caller_offset, depth + 1);
	if ((caller_offset && scope.caller == NO_SCOPE) ||
	    array_reserve(reader->scopes, reader->scopes_capacity, reader->blob.nr_scopes + 1))
		return NO_SCOPE;
	reader->scopes[reader->blob.nr_scopes++] = scope;
	reader->scope_at[offset] = reader->blob.nr_scopes;
	return reader->blob.nr_scopes - 1;
}

/* The table begins and ends with sentinels, which have no scope. */
static bool decode_sites(struct reader *reader)
{
	const struct hotspot_offsets *at = &reader->layout->at;
	struct blob *blob = &reader->blob;
	struct site site = {};
	size_t count;

	if (at->sizeof_desc < sizeof(site) || at->desc_pc_offset > at->sizeof_desc - sizeof(int) ||
	    at->desc_scope_decode_offset > at->sizeof_desc - sizeof(int))
		return false;
	count = size_of(&reader->descs) / at->sizeof_desc;
	reader->sites = calloc(count + 1, sizeof(site));
	reader->scope_at = calloc(size_of(&reader->scopes_data) + 1, sizeof(*reader->scope_at));
	if (!reader->sites || !reader->scope_at)
		return false;
	for (size_t i = 0; i < count; i++) {
		const uint8_t *desc = reader->descs.bytes + i * at->sizeof_desc;
		uint32_t scope_offset;

		memcpy(&site.offset, desc + at->desc_pc_offset, sizeof(site.offset));
		memcpy(&scope_offset, desc + at->desc_scope_decode_offset, sizeof(scope_offset));
		if (!scope_offset)
			continue;
		site.scope = decode_scope(reader, scope_offset, 0);
		if (site.scope == NO_SCOPE)
			return false;
		reader->sites[blob->nr_sites++] = site;
	}
	return true;
}

static bool begin_scan(struct reader *reader)
{
	if (!read_part(reader, &reader->code))
		return false;
	reader->scan = (struct code_scan){ .code = reader->code.bytes,
					   .size = size_of(&reader->code),
					   .version = reader->layout->version };
	return true;
}

static bool read_method(struct reader *reader)
{
	const struct hotspot_offsets *at = &reader->layout->at;
	struct blob *blob = &reader->blob;

	blob->stubs_start = blob->end;
	if (!begin_scan(reader))
		return false;
	if (blob->frame_size)
		scan_compiled(&reader->scan, blob->frame_size);
	else
		blob->kind = BLOB_ADAPTER; /* of a method handle */
	if (blob->kind != BLOB_COMPILED)
		return true;
	blob->stubs_start = offset_field(reader, at->nmethod_stub_offset);
	blob->orig_pc_offset = int_field(reader, at->nmethod_orig_pc_offset);
	if (has_tables_outside(reader))
		locate_tables_outside(reader);
	else
		locate_tables_inside(reader);
	return read_part(reader, &reader->metadata) && read_part(reader, &reader->descs) &&
	       read_part(reader, &reader->scopes_data) && decode_sites(reader);
}

/* It is a row of codelets, each with a header of its own. */
static bool read_interpreter(struct reader *reader)
{
	const struct hotspot_offsets *at = &reader->layout->at;
	struct memory *memory = reader->memory;
	uint64_t queue = memory_u64(memory, at->interpreter_code);
	uint64_t codelet = memory_u64(memory, queue + at->queue_buffer);
	uint64_t end = codelet + memory_u32(memory, queue + at->queue_end);

	if (codelet < reader->blob.start || end > reader->blob.end || !begin_scan(reader))
		return false;
	while (codelet < end) {
		uint32_t size = memory_u32(memory, codelet + at->codelet_size);
		size_t offset = codelet - reader->blob.start;
		char description[sizeof(METHOD_ENTRY)];

		if (size < MIN_CODELET_BYTES || size > end - codelet)
			return false;
		memory_read_text(memory, description, sizeof(description),
				 memory_u64(memory, codelet + at->codelet_description));
		scan_codelet(&reader->scan, offset, offset + size,
			     !strcmp(description, METHOD_ENTRY));
		codelet += size;
	}
	return true;
}

static bool read_blob(struct reader *reader, uint64_t pc)
{
	struct blob *blob = &reader->blob;
	struct blob_query query;

	blob->header = find_header(reader->memory, reader->layout, pc);
	if (!blob->header || !read_header(reader->memory, reader->layout, blob))
		return false;
	locate_code(reader);
	if (pc < blob->start || pc >= blob->end)
		return false;
	if (blob->kind == BLOB_STUB || blob->kind == BLOB_ADAPTER)
		return true;
	if (!(blob->kind == BLOB_INTERPRETER ? read_interpreter(reader) : read_method(reader)))
		return false;
	/* It may have been freed meanwhile. */
	query = (struct blob_query){ pc, blob->header, blob->identity };
	blob_check_all(reader->memory, reader->layout, &query, 1);
	return !reader->scan.err && query.identity;
}

static void *append(void *to, const void *items, size_t size)
{
	return size ? mempcpy(to, items, size) : to;
}

static struct blob *pack(struct reader *reader)
{
	struct blob *blob = &reader->blob, *packed;
	size_t scopes_size = blob->nr_scopes * sizeof(struct scope);
	size_t sites_size = blob->nr_sites * sizeof(struct site);
	size_t rows_size = reader->scan.nr_rows * sizeof(struct frame_row);
	void *next;

	blob->nr_rows = reader->scan.nr_rows;
	blob->size = sizeof(*blob) + scopes_size + sites_size + rows_size;
	packed = malloc(blob->size);
	if (!packed)
		return NULL;
	next = append(packed, blob, sizeof(*blob));
	next = append(next, reader->scopes, scopes_size);
	next = append(next, reader->sites, sites_size);
	append(next, reader->scan.rows, rows_size);
	return packed;
}

struct blob *blob_read(struct memory *memory, const struct hotspot_layout *layout, uint64_t pc)
{
	struct reader reader = { .memory = memory, .layout = layout };
	struct blob *blob = read_blob(&reader, pc) ? pack(&reader) : NULL;

	free(reader.code.bytes);
	free(reader.descs.bytes);
	free(reader.scopes_data.bytes);
	free(reader.metadata.bytes);
	free(reader.scan.rows);
	free(reader.sites);
	free(reader.scopes);
	free(reader.scope_at);
	return blob;
}

static const struct site *sites_of(const struct blob *blob)
{
	return (const struct site *)(blob_scopes(blob) + blob->nr_scopes);
}

/* How many of the items, which begin with their offsets, lie at or before @offset. */
static size_t count_up_to(const void *items, size_t count, size_t size, uint64_t offset)
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (*(const uint32_t *)((const char *)items + middle * size) <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct site *blob_site_after(const struct blob *blob, uint64_t address)
{
	const struct site *sites = sites_of(blob);
	size_t before = count_up_to(sites, blob->nr_sites, sizeof(*sites), address - blob->start);

	return before < blob->nr_sites ? &sites[before] : NULL;
}

struct frame_row blob_row_at(const struct blob *blob, uint64_t pc)
{
	const struct frame_row *rows = (const void *)(sites_of(blob) + blob->nr_sites);
	size_t before = count_up_to(rows, blob->nr_rows, sizeof(*rows), pc - blob->start);

	return before ? rows[before - 1] : (struct frame_row){ .state = FRAME_BUILT };
}
