/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * V8 keeps its frames on the native stack, but each only points to its function, which the next
 * garbage collection may move. So this notes which function that is, while it is still there.
 *
 * Native code on top of those frames need not keep frame pointers. The walk therefore tries every
 * word of the stack that could be a saved one. asp then takes the frames that its unwinder reaches.
 */
#pragma once

#include "heap_walk.h"

/* From the frame pointer. */
#define V8_FRAME_CONTEXT (-8) /* or the frame's type, if it runs no function */
#define V8_FRAME_FUNCTION (-16)
#define V8_FRAME_BYTECODE_OFFSET (-40)

/* The same in every release that asp reads. */
#define V8_MAP_TYPE 12
#define V8_STRING_LENGTH 12
#define V8_SCRIPT_SOURCE 8
#define V8_SCRIPT_ID 64
#define V8_DEBUG_INFO_SCRIPT 24
#define V8_FUNCTION_TYPES 17 /* constructors have types of their own */
#define V8_NO_TYPE 0xffff

#define NODE_NO_SCRIPT 0xffffffff
#define NODE_HASHED_BYTES 32 /* code is aligned to at least this */
#define NODE_MAX_STACK_WORDS (1 << 17)

/* Any other value is a small integer, in the upper half. */
static __always_inline bool v8_is_object(__u64 value)
{
	return (value & 7) == 1;
}

static __always_inline __u64 v8_member(struct memory *memory, __u64 object, __u64 offset)
{
	return heap_word(memory, object - 1 + offset);
}

static __always_inline __u32 v8_int(struct memory *memory, __u64 object, __u64 offset)
{
	return heap_number(memory, object - 1 + offset, sizeof(__u32));
}

static __always_inline __s32 v8_smi(struct memory *memory, __u64 object, __u64 offset)
{
	return (__s32)v8_int(memory, object, offset + sizeof(__u32));
}

/* In the middle of a collection, an object that was moved has its new address for a map. */
static __always_inline __u16 v8_type(struct memory *memory, __u64 object)
{
	__u64 map = v8_member(memory, object, 0);
	__u16 type;

	if (!(map & 1))
		map = heap_word(memory, map);
	return heap_read(memory, &type, sizeof(type), map - 1 + V8_MAP_TYPE) ? type : V8_NO_TYPE;
}

/* 0 for a function that is built in. */
static __always_inline __u64 node_script_of(struct memory *memory, const struct node_layout *layout,
					    __u64 shared)
{
	__u64 script = v8_member(memory, shared, layout->at.shared_script);

	if (v8_type(memory, script) == layout->type.script)
		return script;
	/* Before node 22, a debugger puts an object of its own in between. */
	script = v8_member(memory, script, V8_DEBUG_INFO_SCRIPT);
	return v8_type(memory, script) == layout->type.script ? script : 0;
}

/* The function's number in its script, where 0 is the script's own code. */
static __always_inline __u32 node_literal_id(struct memory *memory,
					     const struct node_layout *layout, __u64 shared)
{
	return v8_int(memory, shared, layout->at.shared_flags + sizeof(__u32));
}

/* Each thread numbers its scripts anew, and a later one may get its TID. Hence the length. */
static __always_inline struct node_identity node_identify_script(struct memory *memory,
								 __u64 script)
{
	__u32 length =
		v8_int(memory, v8_member(memory, script, V8_SCRIPT_SOURCE), V8_STRING_LENGTH);
	__u32 id = v8_smi(memory, script, V8_SCRIPT_ID);

	return (struct node_identity){ id, heap_mix(id, (__u64)length << 32) };
}

static __always_inline struct node_identity
node_identify(struct memory *memory, const struct node_layout *layout, __u64 shared)
{
	__u64 script = node_script_of(memory, layout, shared);
	struct node_identity identity = { .script = NODE_NO_SCRIPT };

	if (!script) {
		/* The number of a built-in function comes just before its name. */
		identity.function = v8_smi(memory, shared, layout->at.shared_name - sizeof(__u64));
		return identity;
	}
	identity = node_identify_script(memory, script);
	identity.function += node_literal_id(memory, layout, shared);
	return identity;
}

static __always_inline __u32 node_hash_frame(__u64 fp, __u64 function)
{
	return heap_mix(heap_mix(0, fp), function);
}

static __always_inline __u32 node_hash_instructions(struct memory *memory, __u64 addr)
{
	__u64 words[NODE_HASHED_BYTES / sizeof(__u64)], hash = addr & -sizeof(words);

	heap_read(memory, words, sizeof(words), hash);
	for (__u32 i = 0; i < sizeof(words) / sizeof(words[0]); i++)
		hash = heap_mix(hash, words[i]);
	return hash;
}

static __always_inline __u64 node_slot(__u64 address)
{
	return heap_mix(0, address) % NODE_CACHE_SLOTS;
}

static __always_inline __u16 node_cached_type(struct heap_walk *walk, __u64 object)
{
	__u64 map = v8_member(walk->memory, object, 0);
	struct node_map_slot *slot = &walk->node.maps[node_slot(map)];

	if (!v8_is_object(map))
		return v8_type(walk->memory, object);
	if (slot->map != map) {
		if (!heap_read(walk->memory, &slot->type, sizeof(slot->type),
			       map - 1 + V8_MAP_TYPE))
			slot->type = V8_NO_TYPE;
		slot->map = map;
	}
	return slot->type;
}

static __always_inline struct node_identity node_cached_identity(struct heap_walk *walk,
								 __u64 shared)
{
	const struct node_layout *layout = &walk->layout.node;
	__u64 script = v8_member(walk->memory, shared, layout->at.shared_script);
	struct node_script_slot *slot = &walk->node.scripts[node_slot(script)];
	struct node_identity identity;

	if (!script || slot->script != script) {
		if (node_cached_type(walk, script) != layout->type.script)
			return node_identify(walk->memory, layout, shared);
		slot->script = script;
		slot->identity = node_identify_script(walk->memory, script);
	}
	identity = slot->identity;
	identity.function += node_literal_id(walk->memory, layout, shared);
	return identity;
}

/* Adds the frame at @fp if it has a JavaScript function. Returns whether to go on. */
HEAP_WALKER int node_try_frame(struct heap_walk *walk, __u64 fp, __u64 addr)
{
	union {
		struct node_frame node;
		struct heap_frame heap;
	} frame = { .heap = {} };
	const struct node_layout *layout;
	struct {
		__u64 function, context;
	} saved;
	__u16 kind;

	if (!walk)
		return false;
	layout = &walk->layout.node;
	heap_read(walk->memory, &saved, sizeof(saved), fp + V8_FRAME_FUNCTION);
	if (!v8_is_object(saved.context) || !v8_is_object(saved.function))
		return true;
	kind = node_cached_type(walk, saved.function) - layout->type.function;
	if (kind >= V8_FUNCTION_TYPES)
		return true;
	frame.node.shared = v8_member(walk->memory, saved.function, layout->at.function_shared);
	if (node_cached_type(walk, frame.node.shared) != layout->type.shared)
		return true;
	frame.node.addr = addr;
	frame.node.identity = node_cached_identity(walk, frame.node.shared);
	frame.node.frame_hash = node_hash_frame(fp, saved.function);
	frame.node.instructions_hash = node_hash_instructions(walk->memory, addr);
	return heap_add_frame(walk, &frame.heap);
}

static long node_scan(__u64 index, struct heap_walk **context)
{
	struct heap_walk *walk = *context;
	__u64 address = (walk->sp & -sizeof(walk->node.words)) + index * sizeof(__u64);
	__u64 next = (index + 1) % NODE_SCAN_WORDS, fp, pc;

	if (address >= walk->stack_end)
		return WALK_STOP;
	if (index % NODE_SCAN_WORDS == 0)
		heap_read(walk->memory, walk->node.words, sizeof(walk->node.words), address);
	fp = walk->node.words[index % NODE_SCAN_WORDS];
	if (fp <= address || fp >= walk->stack_end || address < walk->sp)
		return WALK_ON;
	/* A saved frame pointer is followed by the return address into its frame. */
	pc = next ? walk->node.words[next] : heap_word(walk->memory, address + sizeof(fp));
	return node_try_frame(walk, fp, pc - 1) ? WALK_ON : WALK_STOP;
}

HEAP_WALKER int node_walk(struct heap_walk *walk)
{
	if (!walk)
		return 0;
	__builtin_memset(walk->node.maps, 0, sizeof(walk->node.maps));
	__builtin_memset(walk->node.scripts, 0, sizeof(walk->node.scripts));
	node_try_frame(walk, walk->fp, walk->pc);
	/* The innermost code may have no frame, so that the frame pointer is still its caller's. */
	if (walk->stack.depth)
		node_try_frame(walk, walk->fp, (walk->lr ?: heap_word(walk->memory, walk->sp)) - 1);
	heap_loop(NODE_MAX_STACK_WORDS, node_scan, walk);
	return 0;
}
