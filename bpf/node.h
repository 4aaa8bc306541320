/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* Where V8, the engine of node, keeps what asp reads of a JavaScript function. */
#pragma once

#define NODE_SCAN_WORDS 64

/* Of the members that asp reads, and for "data" ones their index in deoptimization data. */
struct node_offsets {
	__u16 function_shared;
	__u16 shared_name, shared_script, shared_flags;
	__u16 scope_flags, scope_start, scope_locals;
	__u16 bytecode_positions, bytecode_start;
	/* Before node 20, instructions follow the Code itself, and code_stream is 0. */
	__u16 code_data, code_positions, code_stream, code_start, code_size, code_flags;
	__u16 data_literals, data_shared, data_inlinings;
	__u16 deopt_relocation; /* the mode DEOPT_SCRIPT_OFFSET, if Maglev is in use */
};

/* V8's numbers for types of objects. One that a release lacks is that of its older kind. */
struct node_types {
	__u16 function, shared, shared_wrapper, scope, script;
	__u16 bytecode, interpreter_data, code, bytes, trusted_bytes;
};

struct node_layout {
	struct node_offsets at;
	struct node_types type;
	__u16 baseline_kind;                      /* of code; the kinds after it are optimised */
	__u16 exit_frame, stub_frame, last_frame; /* types of frames */
};

/* Tells one function of a thread from all its others, wherever the collector moves it. */
struct node_identity {
	__u32 script, function;
};

#define NODE_CACHE_SLOTS 16

struct node_cursor {
	__u64 words[NODE_SCAN_WORDS]; /* of the stack */
	/* Frames share a few maps and scripts. These last for one walk, as objects then move. */
	struct node_map_slot {
		__u64 map;
		__u16 type;
	} maps[NODE_CACHE_SLOTS];
	struct node_script_slot {
		__u64 script;
		struct node_identity identity;
	} scripts[NODE_CACHE_SLOTS];
};

/* A struct heap_frame, as node's walk fills it in. */
struct node_frame {
	__u64 shared; /* the function's SharedFunctionInfo */
	__u64 addr;   /* of an instruction that the frame may be running */
	struct node_identity identity;
	__u32 frame_hash;        /* says which frame of the stack this is */
	__u32 instructions_hash; /* of those around addr, against the reuse of their memory */
};
