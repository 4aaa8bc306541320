// SPDX-License-Identifier: MIT
/*
 * V8's frames are on the native stack and keep frame pointers, so they are unwound with the rest.
 * BPF has noted the function in each (bpf/node_walk.h). Here that takes the frame's place.
 */
#include <errno.h>

#include "stack/runtime/heap/heap.h"
#include "stack/runtime/node/names.h"

#define GENERATED "[jit]"

enum code_kind {
	JAVASCRIPT,
	STUB,
	REGEXP,
	WEBASSEMBLY,
};

struct node_shared {
	struct heap_shared heap;
	struct node_cache cache;
};

/* A stack whose frames are being replaced. */
struct node_stack {
	struct node_naming naming;
	struct heap_sample taken;
	struct cursor cursor;
};

static const char *after_prefix(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

/* Such as node, nodejs, node-22 and libnode.so.108, but not node_exporter. */
static bool is_node_file(const char *path)
{
	const char *name = basename(path);
	const char *rest = after_prefix(name, "nodejs") ?: after_prefix(name, "node");

	return rest ? !rest[strspn(rest, "0123456789.-_v")] || *rest == ' '
		    : after_prefix(name, "libnode.") != NULL;
}

static bool node_recognize(const struct mapping *mapping)
{
	return mapping->file && is_node_file(mapping->file->path);
}

static bool is_in_node(const struct frame *frame)
{
	return is_node_file(frame->module);
}

static void node_walk_sleeper(struct heap_walk *walk)
{
	node_walk(walk);
}

/* For a release that asp does not know, the frames are [jit], and get the hint of those. */
static const struct heap_language node_language = {
	HEAP_LANGUAGE_TEXTS("JavaScript", NODE_MARK, ""),
	.is_file = is_node_file,
	.read_layout = node_read_layout,
	.walk = node_walk_sleeper,
	.is_evaluator = is_in_node,
};

static int node_attach(void *state, void *shared, struct process *process,
		       const struct mapping *mapping)
{
	return heap_attach(&node_language, state, &((struct node_shared *)shared)->heap, process,
			   mapping);
}

static void node_release(void *shared)
{
	node_cache_clear(&((struct node_shared *)shared)->cache);
}

/* A slot of the frame between @sp and @fp; 0 if its prologue has not come that far. */
static uint64_t read_slot(struct cursor *cursor, uint64_t sp, uint64_t fp, int offset)
{
	uint64_t word = 0;

	if (fp + offset >= sp)
		cursor_read(cursor, fp + offset, &word);
	return word;
}

/* 0 if the frame seems to have none. */
static uint64_t function_of(struct cursor *cursor, uint64_t sp, uint64_t fp)
{
	uint64_t function = read_slot(cursor, sp, fp, V8_FRAME_FUNCTION);

	/* In node 18, the code of a regular expression has a string and an index in these slots. */
	return v8_is_object(read_slot(cursor, sp, fp, V8_FRAME_CONTEXT)) &&
			       v8_is_object(function) && function >> 32
		       ? function
		       : 0;
}

/* For generated code. A frame that is still being built counts as a stub's. */
static enum code_kind kind_of(const struct node_layout *layout, struct cursor *cursor, uint64_t sp,
			      uint64_t fp)
{
	uint64_t marker = read_slot(cursor, sp, fp, V8_FRAME_CONTEXT), type = marker / 2;

	if (function_of(cursor, sp, fp))
		return JAVASCRIPT;
	if (fp + V8_FRAME_FUNCTION < sp && marker % 2)
		return STUB;
	/* Their type is the last. In node 18 they have none. */
	if (marker % 2 || type > layout->last_frame)
		return REGEXP;
	return type > layout->exit_frame && type < layout->stub_frame ? WEBASSEMBLY : STUB;
}

/* WebAssembly is left to the perf map. */
static int node_step(void *state, struct unwinder *unwinder, const struct location *at)
{
	const struct heap_object *object = heap_object_of(state);
	struct cursor *cursor = &unwinder->cursor;

	if (!object || !mapping_is_generated(at->mapping) ||
	    kind_of(&object->layout.node, cursor, at->sp, cursor->regs[ARCH_FP]) == WEBASSEMBLY)
		return STEP_DECLINED;
	return cursor_step_by_frame_pointer(cursor) ? STEP_NEXT : STEP_LOST;
}

static const struct frame *node_name(void *state, struct stack_pool *pool,
				     const struct location *at)
{
	return stack_pool_frame(pool, &(struct frame){ .name = GENERATED, .module = GENERATED });
}

/* V8's built-in code lies in its file, but like generated code it has no unwind rules. */
static bool is_builtin(const struct stack_merge *merge, size_t index)
{
	const struct location *at = &merge->unwinder->locations[index];

	return !at->runtime && at->mapping && at->mapping->image && !at->has_rule &&
	       is_in_node(merge_native(merge, index));
}

static bool is_generated(const struct node_stack *stack, uint64_t addr)
{
	const struct mapping *mapping = addr_space_find(&stack->naming.process->space, addr,
							stack->naming.merge->unwinder->time_ns);

	return mapping && mapping_is_generated(mapping);
}

/* Puts the functions of the frame at @index, if it has any. Returns whether they are known. */
static bool put_functions(struct node_stack *stack, size_t index)
{
	const struct location *at = &stack->naming.merge->unwinder->locations[index];
	uint64_t fp = at[1].sp - 2 * sizeof(fp), function = function_of(&stack->cursor, at->sp, fp);
	uint32_t hash = node_hash_frame(fp, function);
	struct node_frame frame, found = {};

	if (at->runtime &&
	    kind_of(&stack->naming.layout->node, &stack->cursor, at->sp, fp) == REGEXP)
		node_put_mark(&stack->naming, "[regexp]");
	for (size_t i = 0; function && i < stack->taken.stack.depth; i++) {
		memcpy(&frame, &stack->taken.frames[i], sizeof(frame));
		if (frame.frame_hash != hash)
			continue;
		found = frame;
		/* The innermost code may have been called from this frame, and have none itself. */
		if ((!index || frame.addr == at->addr) && is_generated(stack, frame.addr) &&
		    node_put_optimised(&stack->naming, &frame))
			return true;
	}
	if (found.shared)
		node_put_function(&stack->naming, &found,
				  read_slot(&stack->cursor, at->sp, fp, V8_FRAME_BYTECODE_OFFSET));
	return found.shared || !function;
}

/* The C++ by which V8 enters JavaScript. In a stripped file, part of it has no name. */
static bool is_entry_code(const struct frame *frame)
{
	return is_in_node(frame) &&
	       (after_prefix(frame->name, "v8::") || strstr(frame->name, "+0x"));
}

static void replace_frames(struct node_stack *stack, const void *state)
{
	struct stack_merge *merge = stack->naming.merge;
	bool plumbing = false;

	for (size_t i = 0; i < merge->depth; i++) {
		const struct attachment *runtime = merge->unwinder->locations[i].runtime;
		bool is_v8 = runtime ? (const void *)runtime->state == state : is_builtin(merge, i);

		if (is_v8 && i + 1 < merge->depth && !put_functions(stack, i)) {
			if (stack->taken.stack.flags & STACK_HEAP_CUT) {
				merge->last = STEP_CUT;
				return;
			}
			node_put_mark(&stack->naming, NODE_MARK);
		}
		plumbing = is_v8 || (plumbing && is_entry_code(merge_native(merge, i)));
		if (merge->keep_plumbing || !plumbing)
			merge_put(merge, merge_native(merge, i));
	}
}

static int node_merge(void *state, struct stack_merge *merge)
{
	struct heap_process *heap = state;
	struct node_stack stack = { .cursor = merge->unwinder->cursor };
	int err = heap_take_frames(heap, merge, &stack.taken);

	if (err)
		return err;
	if (!stack.taken.object) {
		if (heap->err != -ENOTSUP && heap->err != -ENOENT)
			heap_explain(heap, merge);
		return 0;
	}
	stack.naming =
		(struct node_naming){ &((struct node_shared *)heap->all)->cache, heap->process,
				      &stack.taken.object->layout, .merge = merge };
	node_cache_trim(stack.naming.cache, merge->pool);
	replace_frames(&stack, state);
	if (stack.naming.changed)
		file_loader_hint(heap->process->loader, node_language.changed_hint);
	return stack.naming.err;
}

const struct runtime node_runtime = {
	.language = "node",
	.recognize = node_recognize,
	.state_size = sizeof(struct heap_process),
	.shared_size = sizeof(struct node_shared),
	.attach = node_attach,
	.detach = heap_detach,
	.release = node_release,
	.step = node_step,
	.name = node_name,
	.merge = node_merge,
	.jit_hint =
		"in node, [jit] frames are WebAssembly, or JavaScript in a release other than 18, 20, 22 and 24; to name them, start node with --perf-basic-prof --interpreted-frames-native-stack",
};
