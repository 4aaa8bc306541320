/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* Where a CPython interpreter keeps its threads and frames. */
#pragma once

/* Of the members that asp reads. scripts/gen-python-layouts has their names in each version. */
struct python_offsets {
	__u16 runtime_interpreters;
	__u16 interpreter_next, interpreter_threads;
	__u16 thread_previous, thread_next, thread_interpreter, thread_id, thread_frame;
	__u16 cframe_frame, cframe_previous;
	__u16 frame_previous, frame_code, frame_position, frame_entry;
	__u16 code_name, code_file, code_first_line, code_lines, code_instructions;
	__u16 str_length, str_state, str_ascii_text, str_other_text;
	__u16 bytes_size, bytes_data;
	__u16 object_type, type_name;
};

struct python_layout {
	__u64 runtime; /* the address of _PyRuntime */
	__u16 minor;   /* 11 for Python 3.11 */
	struct python_offsets at;
};

/* The next of each to visit. */
struct python_cursor {
	__u64 interpreter, cframe;
};
