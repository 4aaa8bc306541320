// SPDX-License-Identifier: MIT
#include "stack/runtime/heap/language.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct heap_code *heap_code_new(const char *name, const char *file, size_t lines_size)
{
	struct heap_code head = { .file_at = strlen(name) + 1, .lines_size = lines_size }, *code;

	head.lines_at = head.file_at + strlen(file) + 1;
	head.size = roundup(sizeof(head) + head.lines_at + lines_size, sizeof(head.size));
	code = calloc(1, head.size);
	if (!code)
		return NULL;
	*code = head;
	memcpy(code->data, name, head.file_at);
	memcpy(code->data + head.file_at, file, head.lines_at - head.file_at);
	return code;
}
