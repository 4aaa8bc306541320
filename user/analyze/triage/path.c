// SPDX-License-Identifier: MIT
/* The code path of a finding. */
#include <ctype.h>

#include "analyze/triage/rules.h"

#define STEP " > "

/* Only from the start of a word: "nfs_" is in __nfs_lookup, but not in kernfs_iop_lookup. */
static bool has_part(const char *name, const char *part, size_t length)
{
	for (const char *at = name; (at = strchr(at, *part)); at++) {
		if ((at == name || !isalnum((unsigned char)at[-1])) && !strncmp(at, part, length))
			return true;
	}
	return false;
}

const struct frame *stack_find(const struct stack *stack, enum frame_kind kind, const char *parts)
{
	size_t first = 0, found = stack->depth;

	while (first < found && stack->frames[first]->kind != kind)
		first++;
	while (*parts) {
		size_t length = strcspn(parts, ",");

		for (size_t i = first; i < found; i++) {
			if (stack->frames[i]->kind == kind &&
			    has_part(stack->frames[i]->name, parts, length))
				found = i;
		}
		parts += length + !!parts[length];
	}
	return found < stack->depth ? stack->frames[found] : NULL;
}

/* Just past the innermost frame of @kind; 0 if there is none. */
static size_t end_of(const struct stack *stack, enum frame_kind kind)
{
	size_t end = stack->depth;

	while (end && stack->frames[end - 1]->kind != kind)
		end--;
	return end;
}

static bool fits(const struct stack *stack, const char *parts)
{
	if (!parts)
		return end_of(stack, FRAME_USER) || end_of(stack, FRAME_KERNEL);
	return stack_find(stack, FRAME_USER, parts) || stack_find(stack, FRAME_KERNEL, parts);
}

const struct stack *path_find(const struct triage *triage, const struct finding *finding)
{
	const struct path_query *query = &finding->path;
	const struct stack *of_other_thread = NULL;
	const struct table *stacks;

	if (!query->collector || !finding_has_culprit(finding))
		return NULL;
	/* The heaviest come first. */
	stacks = triage_table(triage, query->collector, "stacks");
	for_each_row(row, stacks) {
		const struct stack *stack = stack_at(stacks, row);

		if (!culprit_owns(triage, finding->pid, finding->crowd, stacks, row) ||
		    !fits(stack, query->frames))
			continue;
		if (!query->comm || !strcmp(query->comm, text_at(stacks, row, "comm")))
			return stack;
		of_other_thread = of_other_thread ?: stack;
	}
	return of_other_thread;
}

/* Where the program's own code ends: the C library's insides would fill the line. */
static size_t end_of_interest(const struct stack *stack)
{
	size_t end = end_of(stack, FRAME_USER), own = end;

	while (own && strstr(stack->frames[own - 1]->module, "/libc.so"))
		own--;
	if (own && own < end && stack->frames[own - 1]->kind == FRAME_USER)
		return own + 1;
	return end ?: stack->depth;
}

static bool is_start_up(const struct frame *frame)
{
	return list_has("__libc_start_call_main,start_thread", frame->name);
}

void path_describe(const struct stack *stack, char *text, size_t size)
{
	size_t end = end_of_interest(stack), first = end - 1;
	size_t length = strlen(stack->frames[first]->name);

	for (; first && !is_start_up(stack->frames[first - 1]); first--) {
		length += strlen(STEP) + strlen(stack->frames[first - 1]->name);
		if (length >= size)
			break;
	}
	*text = '\0';
	for (size_t i = first; i < end; i++)
		text_append(text, size, "%s%s", i > first ? STEP : "", stack->frames[i]->name);
}
