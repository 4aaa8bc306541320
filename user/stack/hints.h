/* SPDX-License-Identifier: MIT */
/* Advice on how to get better stacks. Each piece is given once. */
#pragma once

enum hint {
	HINT_NO_SIDEBAND,
	HINT_DENIED,
	HINT_EXECUTE_ONLY,
	HINT_BLOCKED,
	HINT_STARVED,
	HINT_MAP_REFUSED,
	HINT_MAP_TOO_LARGE,
	HINT_MAP_MALFORMED,
	HINT_JIT_NODE,
	HINT_JIT_JAVA,
	HINT_JIT_PYTHON,
	HINT_JIT_DOTNET,
	HINT_JIT_OTHER,
};

struct hints {
	void (*say)(void *ctx, const char *text);
	void *ctx;
	unsigned int given;
};

void hints_give(struct hints *hints, enum hint hint);
/* Gives the hint that explains a failure to read from a process, if one does. */
void hints_explain(struct hints *hints, int err);
/* The hint for the runtime that the file at @path is part of, else HINT_JIT_OTHER. */
enum hint hint_for_runtime(const char *path);
