// SPDX-License-Identifier: MIT
/* The input is a program. Its segments stand for the memory of a process that may be Ruby. */
#include "interpreter.h"
#include "ruby_walk.h"
#include "stack/runtime/ruby/read.h"

int fuzz_one(const char *data, size_t size)
{
	static const struct heap_language ruby = { .read_layout = ruby_read_layout,
						   .walk = ruby_walk_sleeper,
						   .read_code = ruby_read_code,
						   .line = ruby_code_line };
	/* So that its thread-local variables are the start of the program. */
	uint64_t thread_pointer = FUZZ_BASE + (RUBY_TLS_STEP < 0 ? RUBY_TLS_WORDS * 8 : 0);

	return fuzz_interpreter(&ruby, &(struct heap_walk){ .thread_pointer = thread_pointer },
				data, size);
}
