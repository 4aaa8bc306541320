// SPDX-License-Identifier: MIT
#include "stack/elf/go_table.h"

#include <errno.h>
#include <stdlib.h>

#include "stack/proc/target.h"

#define BLOCK_BYTES KEPT_FILE_MAX_READ
#define NR_BLOCKS 512
/* For one look-up. The tables of a generated function can have a megabyte. */
#define MAX_BYTES_READ (4 << 20)
/* While a file's look-ups have overrun their time, only those of ordinary functions succeed. */
#define ORDINARY_BYTES_READ (16 << 10)
#define BYTE_COST_NS 4

#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3
#define NO_OFFSET UINT32_MAX

struct go_block {
	uint64_t end; /* in the file; 0 if it is empty */
	uint8_t bytes[BLOCK_BYTES];
};

/* The start of the runtime's _func. Go 1.20 put a line between this and its tail. */
struct function_head {
	uint32_t entry, name, arguments, defer_return;
	uint32_t frame_sizes, files, lines; /* tables of values by instruction */
	uint32_t nr_pcdata, unit;
};

/* Followed by the offsets of more such tables, and then by those of its data. */
struct function_tail {
	uint8_t id, flags, padding, nr_funcdata;
};

/* Where the runtime's inlinedCall has its callee's name, and an instruction of the call site. */
static const struct inlined_layout {
	uint8_t size, name, site;
} inlined_1_18 = { 20, 12, 16 }, inlined_1_20 = { 16, 4, 8 };

/* After an error, every read gives zeros. */
struct lookup {
	struct go_table *table;
	struct ratelimit *limit;
	int err;
	size_t bytes_read;
	/* The function that was found. */
	struct function_head head;
	struct function_tail tail;
	uint64_t offsets; /* that follow its tail */
	uint32_t size;
};

size_t go_table_bytes(const struct go_table *table)
{
	return table ? sizeof(*table) + NR_BLOCKS * sizeof(struct go_block) : 0;
}

void go_table_free(struct go_table *table)
{
	if (!table)
		return;
	target_let_go(table->file.fd);
	free(table->blocks);
	free(table);
}

static uint8_t read_byte(struct lookup *lookup, uint64_t offset)
{
	struct go_table *table = lookup->table;
	struct go_block *block = &table->blocks[offset / BLOCK_BYTES % NR_BLOCKS];
	uint64_t start = offset - offset % BLOCK_BYTES;

	if (++lookup->bytes_read > MAX_BYTES_READ || offset >= (uint64_t)table->file.st.st_size)
		lookup->err = lookup->err ?: -ENOENT;
	if (lookup->bytes_read > ORDINARY_BYTES_READ && table->overrun_ns >= MAX_OVERRUN_NS)
		lookup->err = lookup->err ?: -ETIME;
	if (!lookup->err && block->end != start + BLOCK_BYTES) {
		lookup->err = kept_file_read(&table->file, lookup->limit, start, block->bytes,
					     BLOCK_BYTES);
		block->end = lookup->err ? 0 : start + BLOCK_BYTES;
	}
	return lookup->err ? 0 : block->bytes[offset - start];
}

static void read_bytes(struct lookup *lookup, uint64_t offset, void *to, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)to)[i] = read_byte(lookup, offset + i);
}

static uint32_t read_number(struct lookup *lookup, uint64_t offset)
{
	uint32_t number;

	read_bytes(lookup, offset, &number, sizeof(number));
	return number;
}

static uint32_t read_varint(struct lookup *lookup, uint64_t *offset)
{
	uint32_t number = 0;
	uint8_t byte = 0x80;

	for (int shift = 0; shift < 32 && byte & 0x80; shift += 7) {
		byte = read_byte(lookup, (*offset)++);
		number |= (uint32_t)(byte & 0x7f) << shift;
	}
	return number;
}

/* As much as fits in @size. */
static void read_text(struct lookup *lookup, uint64_t offset, char *text, size_t size)
{
	size_t length = 0;

	while (length < size - 1 && (text[length] = (char)read_byte(lookup, offset + length)))
		length++;
	text[length] = '\0';
}

/* Each function has a pair: where its code begins, and where its _func is. One more ends them. */
static uint32_t read_entry(struct lookup *lookup, uint64_t index, int member)
{
	return read_number(lookup,
			   lookup->table->functions + (2 * index + member) * sizeof(uint32_t));
}

/* Returns how far into its function @addr is. */
static uint32_t find_function(struct lookup *lookup, uint64_t addr)
{
	struct go_table *table = lookup->table;
	uint64_t low = 0, high = table->nr_functions, pc = addr - table->text, at;

	if (pc < table->text_size && !table->blocks)
		table->blocks = calloc(NR_BLOCKS, sizeof(*table->blocks));
	if (pc >= table->text_size || !table->blocks) {
		lookup->err = pc >= table->text_size ? -ENOENT : -ENOMEM;
		return 0;
	}
	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;

		if (read_entry(lookup, middle, 0) <= pc)
			low = middle;
		else
			high = middle;
	}
	at = table->functions + read_entry(lookup, low, 1);
	read_bytes(lookup, at, &lookup->head, sizeof(lookup->head));
	at += sizeof(lookup->head) + (table->since_1_20 ? sizeof(uint32_t) : 0);
	read_bytes(lookup, at, &lookup->tail, sizeof(lookup->tail));
	lookup->offsets = at + sizeof(lookup->tail);
	lookup->size = read_entry(lookup, low + 1, 0) - lookup->head.entry;
	/* C code that Go's own linker has placed is listed too, but with no tables. */
	if (pc - lookup->head.entry >= lookup->size || !lookup->head.frame_sizes)
		lookup->err = lookup->err ?: -ENOENT;
	return pc - lookup->head.entry;
}

/* A table is pairs: a change in the value, and for how many instructions it holds. -1 for none. */
static int32_t value_at(struct lookup *lookup, uint32_t values, uint32_t pc)
{
	uint64_t offset = lookup->table->pc_tables + values, end = 0;
	uint32_t value = -1;

	for (bool first = true; values && !lookup->err; first = false) {
		uint32_t change = read_varint(lookup, &offset);

		if (!change && !first)
			break;
		value += -(change & 1) ^ change >> 1;
		end += (uint64_t)read_varint(lookup, &offset) * lookup->table->instruction_size;
		if (pc < end)
			return (int32_t)value;
	}
	return -1;
}

int go_table_frame(struct go_table *table, struct ratelimit *limit, uint64_t addr,
		   struct go_frame *frame)
{
	struct lookup lookup = { .table = table, .limit = limit };
	uint32_t pc = find_function(&lookup, addr);

	if (lookup.err)
		return lookup.err;
	read_text(&lookup, table->names + lookup.head.name, frame->name, sizeof(frame->name));
	frame->size = value_at(&lookup, lookup.head.frame_sizes, pc);
	frame->flags = lookup.tail.flags;
	overrun_charge(&table->overrun_ns, lookup.bytes_read * BYTE_COST_NS);
	return lookup.err ?: frame->size == -1 ? -ENOENT : 0;
}

static void add_call(struct lookup *lookup, struct source *source, uint32_t name, uint32_t pc)
{
	struct source_call *call = &source->calls[source->count++];
	const struct go_table *table = lookup->table;
	int32_t file = value_at(lookup, lookup->head.files, pc);
	int32_t line = value_at(lookup, lookup->head.lines, pc);
	uint64_t listed = table->units + ((uint64_t)lookup->head.unit + file) * sizeof(uint32_t);
	uint32_t path = file < 0 ? NO_OFFSET : read_number(lookup, listed);

	read_text(lookup, table->names + name, call->function, sizeof(call->function));
	call->file[0] = '\0';
	if (path != NO_OFFSET)
		read_text(lookup, table->files + path, call->file, sizeof(call->file));
	call->line = MAX(line, 0);
}

/*
 * Adds the calls that were inlined at *@pc, and moves that to the site of the outermost. Returns
 * false if the tree makes no sense, as it would if a new release had moved it.
 */
static bool add_inlined_calls(struct lookup *lookup, struct source *source, uint32_t *pc)
{
	const struct go_table *table = lookup->table;
	const struct inlined_layout *layout = table->since_1_20 ? &inlined_1_20 : &inlined_1_18;
	uint64_t data = lookup->offsets + lookup->head.nr_pcdata * sizeof(uint32_t);
	uint32_t indexes, tree;

	if (lookup->head.nr_pcdata <= PCDATA_INLINE_INDEX ||
	    lookup->tail.nr_funcdata <= FUNCDATA_INLINE_TREE)
		return true;
	indexes = read_number(lookup, lookup->offsets + PCDATA_INLINE_INDEX * sizeof(uint32_t));
	tree = read_number(lookup, data + FUNCDATA_INLINE_TREE * sizeof(uint32_t));
	for (int32_t index, callee = INT32_MAX; (index = value_at(lookup, indexes, *pc)) >= 0;
	     callee = index) {
		uint64_t at = table->function_data + tree + (uint64_t)index * layout->size;
		uint32_t name, site;

		if (!table->function_data || tree == NO_OFFSET || index >= callee)
			return false;
		name = read_number(lookup, at + layout->name);
		site = read_number(lookup, at + layout->site);
		if (site >= lookup->size || name >= table->units - table->names ||
		    read_byte(lookup, table->names + name - 1))
			return false;
		if (source->count == SOURCE_MAX_CALLS - 1)
			memmove(source->calls, source->calls + 1,
				--source->count * sizeof(*source->calls));
		add_call(lookup, source, name, *pc);
		*pc = site;
	}
	return true;
}

int go_table_source(struct go_table *table, struct ratelimit *limit, uint64_t addr,
		    struct source *source)
{
	struct lookup lookup = { .table = table, .limit = limit };
	uint32_t pc = find_function(&lookup, addr);

	if (lookup.err)
		return lookup.err;
	source->count = 0;
	source->function = table->text + lookup.head.entry;
	if (!add_inlined_calls(&lookup, source, &pc)) {
		/* The line would be a callee's, so it gets none. */
		source->count = 0;
		lookup.head.files = lookup.head.lines = 0;
	}
	add_call(&lookup, source, lookup.head.name, pc);
	overrun_charge(&table->overrun_ns, lookup.bytes_read * BYTE_COST_NS);
	return lookup.err;
}
