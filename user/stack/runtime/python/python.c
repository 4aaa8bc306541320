// SPDX-License-Identifier: MIT
/* CPython keeps its frames in a list on the heap. bpf/python_walk.h follows it. */
#include "stack/runtime/heap/heap.h"
#include "stack/runtime/python/read.h"

static bool is_python_file(const char *path)
{
	const char *name = basename(path);

	return !strncmp(name, "python", strlen("python")) ||
	       !strncmp(name, "libpython", strlen("libpython"));
}

/* An extension module gives away an interpreter that is linked into another program. */
static bool python_recognize(const struct mapping *mapping)
{
	return mapping->file && (is_python_file(mapping->file->path) ||
				 strstr(basename(mapping->file->path), ".cpython-3"));
}

/* Also the part of it that the compiler has split off as ".cold". */
static bool is_evaluator(const struct frame *frame)
{
	return !strncmp(frame->name, PYTHON_EVALUATOR, strlen(PYTHON_EVALUATOR));
}

static const struct heap_language python_language = {
	HEAP_LANGUAGE_TEXTS(
		"Python", "[python]",
		"asp reads only releases 3.9 to 3.14 of CPython, in ordinary 64-bit builds with the GIL; from 3.12, start python with -X perf, for a perf map"),
	.is_file = is_python_file, .read_layout = python_read_layout, .walk = python_walk_sleeper,
	.read_code = python_read_code, .line = python_code_line, .is_evaluator = is_evaluator,
	/* Waits for the GIL, and garbage collection. */
	.telling_frames = "take_gil,PyEval_RestoreThread,gc_collect_main",
	.trampoline_prefix = "py::", /* of python -X perf */
};

/*
 * The greenlets of gevent and its like take turns on one native stack. Beyond a greenlet's first
 * function lies whatever the others have left there.
 */
static bool starts_greenlet(const char *function)
{
	return strstr(function, "UserGreenlet15inner_bootstrap");
}

static int python_attach(void *state, void *shared, struct process *process,
			 const struct mapping *mapping)
{
	return heap_attach(&python_language, state, shared, process, mapping);
}

const struct runtime python_runtime = {
	.language = "Python",
	.recognize = python_recognize,
	HEAP_RUNTIME(python_attach),
	.is_thread_root = starts_greenlet,
};
