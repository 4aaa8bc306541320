// SPDX-License-Identifier: MIT
#include "sys/oom.h"

#include <jansson.h>
#include <stdlib.h>
#include <unistd.h>

static struct {
	const char *program;
	void (*clean_up)(void *ctx);
	void *ctx;
} oom = { .program = "asp" };

/* Given NULL, jansson's parser reports a syntax error, or drops bytes from a string. */
static void *malloc_or_exit(size_t size)
{
	void *memory = malloc(size);

	if (!memory)
		oom_exit();
	return memory;
}

void oom_init(const char *program)
{
	oom.program = program;
	json_set_alloc_funcs(malloc_or_exit, free);
}

void oom_set_clean_up(void (*clean_up)(void *ctx), void *ctx)
{
	oom.clean_up = clean_up;
	oom.ctx = ctx;
}

void oom_exit(void)
{
	if (oom.clean_up)
		oom.clean_up(oom.ctx);
	fprintf(stderr, "%s: " OOM_MESSAGE "\n", oom.program);
	_exit(EXIT_FAILURE);
}
