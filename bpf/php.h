/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* Where PHP keeps its frames. */
#pragma once

/* Of the members that asp reads. scripts/gen-php-layouts has their names. */
struct php_offsets {
	__u32 api; /* ZEND_MODULE_API_NO, which changes whenever they may */
	__u16 globals_frame;
	__u16 frame_opline, frame_function, frame_this, frame_flags, frame_previous;
	__u16 function_flags, function_name, function_class, function_file;
	__u16 function_oplines, function_nr_oplines;
	__u16 opline_line, opline_size;
	__u16 generator_frame, generator_delegate, generator_placeholder;
	__u16 class_name;
	__u16 string_type, string_length, string_text;
};

struct php_layout {
	__u64 globals; /* the address of executor_globals */
	struct php_offsets at;
};

struct php_cursor {
	__u64 callee;    /* the frame that was visited last */
	__u64 generator; /* the next to ask whether it delegates to that one */
};
