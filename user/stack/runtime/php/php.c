// SPDX-License-Identifier: MIT
/* PHP keeps its frames in a list on the heap. bpf/php_walk.h follows it. */
#include "stack/runtime/heap/heap.h"
#include "stack/runtime/php/read.h"

/* Such as php8.2, php-fpm, lsphp, and Apache's libphp8.2.so. */
static bool is_php_file(const char *path)
{
	return strstr(basename(path), "php");
}

static bool php_recognize(const struct mapping *mapping)
{
	return mapping->file && is_php_file(mapping->file->path);
}

/* Also the part of it that the compiler has split off as ".cold". */
static bool is_evaluator(const struct frame *frame)
{
	return !strncmp(frame->name, PHP_EVALUATOR, strlen(PHP_EVALUATOR));
}

static const struct heap_language php_language = {
	HEAP_LANGUAGE_TEXTS(
		"PHP", "[php]",
		"asp reads only PHP 7.4 to 8.2, 8.4 and 8.5, in 64-bit builds without thread safety or debugging"),
	.is_file = is_php_file,
	.read_layout = php_read_layout,
	.walk = php_walk_sleeper,
	.read_code = php_read_code,
	.line = php_code_line,
	.is_evaluator = is_evaluator,
	/* Compiling, which opcache is there to spare, and garbage collection. */
	.telling_frames = "compile_file,zend_gc_collect_cycles",
};

static int php_attach(void *state, void *shared, struct process *process,
		      const struct mapping *mapping)
{
	return heap_attach(&php_language, state, shared, process, mapping);
}

const struct runtime php_runtime = {
	.language = "PHP",
	.recognize = php_recognize,
	HEAP_RUNTIME(php_attach),
	.jit_hint =
		"a [jit] frame in PHP is a regular expression, or the function that it follows as opcache's JIT has compiled it",
};
