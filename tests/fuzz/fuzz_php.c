// SPDX-License-Identifier: MIT
/* The input is a program. Its segments stand for the memory of a process that may be PHP. */
#include "interpreter.h"
#include "stack/runtime/php/read.h"

int fuzz_one(const char *data, size_t size)
{
	static const struct heap_language php = { .read_layout = php_read_layout,
						  .walk = php_walk_sleeper,
						  .read_code = php_read_code,
						  .line = php_code_line };

	return fuzz_interpreter(&php, &(struct heap_walk){}, data, size);
}
