// SPDX-License-Identifier: MIT
#include "stack/runtime/heap/interleave.h"

#define MAX_ROOT_FRAME_SIZE 256

/* The frames that are still to be placed. A run is those that one call from C has made. */
struct runs {
	const struct heap_language *language;
	const struct heap_object *object;
	const struct heap_frame *frames;
	const struct frame *const *named;
	size_t next, end, depth; /* the next run is from next to end */
	uint64_t evaluator;      /* where that function begins, if the frames tell */
};

size_t count_evaluators(const struct heap_language *language, const struct stack_merge *merge)
{
	size_t count = 0;

	for (size_t i = 0; i < merge->depth; i++)
		count += language->is_evaluator(merge_native(merge, i));
	return count;
}

static bool is_inside(const struct heap_object *object, uint64_t address)
{
	return address >= object->start && address < object->end;
}

static uint64_t find_evaluator(const struct stack_merge *merge, const struct runs *runs)
{
	struct unwinder *unwinder = merge->unwinder;

	for (size_t i = 0; i < runs->depth; i++) {
		uint64_t code = runs->frames[i].native;
		const struct mapping *mapping;

		if (!is_inside(runs->object, code))
			continue;
		mapping = addr_space_find(&unwinder->process->space, code, unwinder->time_ns);
		if (mapping && mapping->image)
			return code - rule_cache_find(&unwinder->rules, mapping->image,
						      mapping_offset(mapping, code))
					      ->into_function;
	}
	return 0;
}

static bool is_evaluator(const struct stack_merge *merge, const struct runs *runs, size_t index)
{
	const struct location *at = &merge->unwinder->locations[index];

	if (!runs->evaluator)
		return runs->language->is_evaluator(merge_native(merge, index));
	/* Compiled code runs in the evaluator's place, unless the evaluator has called it. */
	if (at->runtime)
		return index + 1 < merge->depth && is_inside(runs->object, at[1].addr) &&
		       at[1].function != runs->evaluator;
	return at->function == runs->evaluator;
}

static bool is_plumbing(const struct stack_merge *merge, const struct runs *runs, size_t index)
{
	const struct location *at = &merge->unwinder->locations[index];
	const char *name = merge_native(merge, index)->name;
	const char *prefix = runs->language->trampoline_prefix;

	if (at->runtime)
		return prefix && !strncmp(name, prefix, strlen(prefix));
	return is_inside(runs->object, at->addr) && !list_has(runs->language->telling_frames, name);
}

static void put_run(struct stack_merge *merge, struct runs *runs)
{
	for (; runs->next < runs->end; runs->next++) {
		if (runs->named[runs->next])
			merge_put(merge, runs->named[runs->next]);
	}
	while (runs->end < runs->depth && !runs->frames[runs->end++].native)
		;
}

/* Whether the run that ends with @frame says which native frame is its own. */
static bool has_place(const struct runs *runs, const struct heap_frame *frame)
{
	return frame->native > HEAP_NEXT_EVALUATOR && !is_inside(runs->object, frame->native);
}

/*
 * Runs that have no place go with the evaluators in turn. While the innermost call begins or ends,
 * there is only one of the two. Returns how many more evaluators there are, if that is known.
 */
static long count_idle_evaluators(const struct stack_merge *merge, const struct runs *runs,
				  bool cut)
{
	long nr_runs = 0, nr_evaluators = 0;

	for (size_t i = 0; i < runs->depth; i++) {
		if (has_place(runs, &runs->frames[i]))
			return 0;
		nr_runs += runs->frames[i].native || i + 1 == runs->depth;
	}
	for (size_t i = 0; i < merge->depth; i++)
		nr_evaluators += is_evaluator(merge, runs, i);
	return (merge->last == STEP_DONE && !cut) || !nr_evaluators ? nr_evaluators - nr_runs : 0;
}

/* Whether the next run belongs to the native frame at @index, or to one further in. */
static bool is_due(const struct stack_merge *merge, const struct runs *runs, size_t index,
		   long *nr_idle)
{
	const struct heap_frame *last = &runs->frames[runs->end - 1];

	if (has_place(runs, last))
		return index + 1 < merge->depth &&
		       last->native < merge->unwinder->locations[index + 1].sp;
	if (!is_evaluator(merge, runs, index))
		return false;
	if (*nr_idle <= 0)
		return true;
	--*nr_idle;
	return false;
}

void heap_interleave(struct stack_merge *merge, const struct heap_language *language,
		     const struct heap_object *object, struct heap_stack stack,
		     const struct heap_frame *frames, const struct frame *const *named)
{
	struct runs runs = { language, object, frames, named, .depth = stack.depth };
	bool cut = stack.flags & STACK_HEAP_CUT;
	long nr_idle;

	if (merge->depth &&
	    stack.root - merge->unwinder->locations[merge->depth - 1].sp < MAX_ROOT_FRAME_SIZE)
		merge->last = STEP_DONE;
	runs.evaluator = find_evaluator(merge, &runs);
	nr_idle = count_idle_evaluators(merge, &runs, cut);
	put_run(merge, &runs);
	for (size_t i = 0; i < merge->depth && !(cut && runs.next == runs.depth); i++) {
		for (; nr_idle < 0 && is_inside(object, merge->unwinder->locations[i].addr);
		     nr_idle++)
			put_run(merge, &runs);
		if (runs.next < runs.depth && is_due(merge, &runs, i, &nr_idle))
			put_run(merge, &runs);
		if (merge->keep_plumbing || !is_plumbing(merge, &runs, i))
			merge_put(merge, merge_native(merge, i));
	}
	/* These lie beyond where unwinding ended. */
	while (runs.next < runs.depth)
		put_run(merge, &runs);
	if (cut)
		merge->last = STEP_CUT;
}
