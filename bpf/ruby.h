/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* Where Ruby keeps its threads' frames, and their names. */
#pragma once

/* Of the members that asp reads. scripts/gen-ruby-layouts has their names in each version. */
struct ruby_offsets {
	__u16 version; /* 304 for Ruby 3.4 */
	__u16 class_singleton_flag;
	__u8 context_stack, context_stack_size, context_frame, context_thread, thread_context;
	__u8 frame_pc, frame_iseq, frame_env, frame_size;
	__u8 svar_method, method_definition, method_owner, definition_id, definition_serial;
	__u8 iseq_body, body_size, body_code, body_path, body_label, body_base_label;
	__u8 body_lines, body_nr_lines, body_line_index, line_size;
	__u8 string_length, string_text, string_embedded_text;
	__u8 array_length, array_items, array_embedded_items, array_embedded_length_mask;
	__u8 last_operator_id;
	/* 3.1 has a class's name in a table of its variables, and 3.2 in an array with a shape. */
	__u8 string_embedded_length_shift, class_extension, table_entries, table_nr_entries;
	__u8 class_variables, shape_size, shape_name, shape_next_index, shape_parent;
	__u8 class_path, class_attached;
};

struct ruby_layout {
	__u64 symbols; /* the address of the variable that leads to the names of IDs */
	__u64 shapes;  /* the address of the first, in 3.2 */
	/* From the thread pointer to ruby_current_ec. 0 until a walk has found it. */
	__s64 context_offset;
	struct ruby_offsets at;
};

struct ruby_cursor {
	__u64 end; /* of the thread's array of frames */
	__u64 env; /* the next to visit of those that enclose the frame; 0 to begin with its own */
};
