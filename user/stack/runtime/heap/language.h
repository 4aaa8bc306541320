/* SPDX-License-Identifier: MIT */
/* What is particular to one interpreter whose frames are walked in BPF. heap.h does the rest. */
#pragma once

#include <linux/types.h>

#include "heap_walk.h"

#define HEAP_MAX_TEXT 1024

struct frame;
struct location;

/* A function, as it was read from the process. */
struct heap_code {
	uint32_t size; /* of all of it, rounded up to keep the next one aligned */
	uint32_t first_line;
	uint32_t file_at, lines_at, lines_size;
	char data[]; /* the name and the file, as UTF-8 strings, and the table of lines */
};

/* The program or library that holds an interpreter, in one process. */
struct heap_object {
	uint64_t start, end;
	struct heap_layout layout;
};

struct heap_language {
	const char *mark; /* its frames' module, and the name of a function that has no other */
	const char *unknown_hint, *denied_hint, *crowded_hint, *changed_hint;

	/* These run in the helper. The memory may hold anything. */

	/* Whether the library at @path may hold the interpreter. The program is always tried. */
	bool (*is_file)(const char *path);
	/*
	 * Describes the ELF object loaded at @base. Returns -ENOENT if that is no interpreter, and
	 * -ENOTSUP for a version or build that asp does not know.
	 */
	int (*read_layout)(struct memory *memory, uint64_t base, struct heap_layout *layout);
	/* For a thread that is asleep. It leaves in walk->thread the guess for the next one. */
	void (*walk)(struct heap_walk *walk);
	/* From heap_code_new(). NULL if it is gone, or is not what it was in that frame. */
	struct heap_code *(*read_code)(struct memory *memory, const struct heap_layout *layout,
				       const struct heap_frame *frame);

	/* These run in asp. */

	/* The line at which @frame was; 0 if it has none. */
	uint32_t (*line)(const struct heap_code *code, const struct heap_layout *layout,
			 const struct heap_frame *frame);
	/* Whether a native frame runs the language's functions. */
	bool (*is_evaluator)(const struct frame *frame);
	/* The interpreter's native frames that explain where time goes, and so are kept. A list. */
	const char *telling_frames;
	/* If set, what the perf map's entries begin with that only repeat a function's name. */
	const char *trampoline_prefix;
};

/* @unknown ends the hint for a version that asp does not read. */
#define HEAP_LANGUAGE_TEXTS(name, frame, unknown)                                                  \
	.mark = frame, .unknown_hint = name " functions show as " frame " because " unknown,       \
	.denied_hint =                                                                             \
		name " functions show as " frame                                                   \
		     " because their process's memory may not be read; that takes CAP_SYS_PTRACE", \
	.crowded_hint =                                                                            \
		"some " name " functions show as " frame                                           \
		" because over 1,024 interpreters are running; trace fewer at once, as with -p",   \
	.changed_hint =                                                                            \
		"some " name " functions show as " frame                                           \
		" because their code was freed, or their process ended, before asp could read their names"

/*
 * The caller fills in the lines, and frees it. With an empty @name its frames are left out, and
 * with an empty @file they have no source. NULL if out of memory.
 */
struct heap_code *heap_code_new(const char *name, const char *file, size_t lines_size);

/* BPF cannot read text that is paged out. The addresses in code_hash must then do. */
static inline bool heap_frame_matches(const struct heap_frame *then, const struct heap_frame *now)
{
	return now->code_hash == then->code_hash &&
	       (!then->name_hash || now->name_hash == then->name_hash) &&
	       (!then->file_hash || now->file_hash == then->file_hash);
}
