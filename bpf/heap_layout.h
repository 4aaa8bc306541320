/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* Where an interpreter keeps its threads and frames. asp finds that out, and tells BPF. */
#pragma once

#include "node.h"
#include "php.h"
#include "python.h"
#include "ruby.h"

#define MAX_INTERPRETERS 1024

/* One run of a program. A fork keeps it and an exec changes it, so workers share their master's. */
struct exec_key {
	__u64 start_code, end_code, start_stack;
};

enum heap_walker {
	WALK_PYTHON,
	WALK_NODE,
	WALK_PHP,
	WALK_RUBY,
	WALK_GO, /* no walk: only where it keeps its current goroutine, if that is unusual */
};

struct heap_layout {
	__u32 id; /* asp's, from 1 */
	__u32 walker;
	union {
		struct python_layout python;
		struct node_layout node;
		struct php_layout php;
		struct ruby_layout ruby;
		__s32 go_tls_offset;
	};
};
