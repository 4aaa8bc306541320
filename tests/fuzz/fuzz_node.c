// SPDX-License-Identifier: MIT
/* The input is a program. Its segments stand for the memory of a process that may be node. */
#include <string.h>

#include "fuzz.h"
#include "stack/runtime/node/read.h"

static void require_text(const struct helper_output *table)
{
	fuzz_require(table->size <= HEAP_MAX_TEXT && strlen(table->bytes) + 1 == table->size);
}

static bool read_script(struct memory *memory, const struct node_layout *layout,
			const struct node_object *function)
{
	struct node_object script = { .address = function->function.script,
				      .identity = function->function.script_identity };
	const char *class = NULL;

	if (node_read_script(memory, layout, &script)) {
		require_text(&script.tables[SCRIPT_FILE]);
		node_find_line(&script,
			       node_find_in_bytecode(function, layout, 64ULL << 32).offset);
		class = node_find_class(&script, function->function.start);
		fuzz_require(!class || strlen(class) < HEAP_MAX_TEXT);
	}
	node_object_clear(&script);
	return class;
}

static bool read_function(struct memory *memory, const struct node_layout *layout,
			  const struct node_frame *frame)
{
	struct node_object function = { .address = frame->shared, .identity = frame->identity };
	struct node_object other = function;
	bool named = node_read_function(memory, layout, &function);

	if (named)
		require_text(&function.tables[FUNCTION_NAME]);
	named = named && read_script(memory, layout, &function);
	other.identity.function++;
	fuzz_require(!node_read_function(memory, layout, &other));
	node_object_clear(&function);
	node_object_clear(&other);
	return named;
}

static bool read_inlined(struct memory *memory, const struct node_layout *layout,
			 const struct node_frame *frame)
{
	struct node_object code = { .address = frame->addr, .identity = frame->identity };
	size_t depth = 0;

	if (node_read_code(memory, layout, &code)) {
		const struct node_inlining *inlinings = code.tables[CODE_INLININGS].bytes;

		for (uint32_t i = node_find_in_code(&code, frame->addr).inlining; i;
		     i = inlinings[i - 1].call.inlining)
			fuzz_require(++depth <=
				     code.tables[CODE_INLININGS].size / sizeof(*inlinings));
	}
	node_object_clear(&code);
	return depth;
}

int fuzz_one(const char *data, size_t size)
{
	struct heap_layout layout = { .id = 1 };
	struct memory memory = {};
	struct heap_walk walk = { .memory = &memory };
	bool named = false;

	fuzz_load_program(data, size);
	if (node_read_layout(&memory, FUZZ_BASE, &layout))
		return -1;
	walk.sp = walk.fp = memory_find_export(&memory, FUZZ_BASE, "stack");
	walk.stack_end = walk.sp + 256;
	heap_walk_begin(&walk, &layout, STACK_HEAP_FRAMES);
	node_walk(&walk);
	for (size_t i = 0; i < walk.stack.depth && (fuzz_thorough || i < 4); i++) {
		struct node_frame frame;
		bool inlined;

		memcpy(&frame, &walk.frames[i], sizeof(frame));
		inlined = read_inlined(&memory, &layout.node, &frame);
		named |= read_function(&memory, &layout.node, &frame) && inlined;
	}
	return named ? 0 : -1;
}
