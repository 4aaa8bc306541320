// SPDX-License-Identifier: MIT
#include "stack/unwind.h"

#include <errno.h>

#include "stack/cursor.h"
#include "stack/perf_map.h"
#include "stack/process_files.h"

struct walk {
	struct unwinder *unwinder;
	struct process *process;
	uint64_t time_ns;
	uint32_t flags;
	struct cursor cursor;
	size_t depth;
};

enum step {
	STEP_NEXT,
	STEP_DONE,
	STEP_LOST,
	STEP_TOO_DEEP,
};

static struct mapping *find_mapping(const struct walk *walk, uint64_t addr)
{
	return space_find(&walk->process->space, addr, walk->time_ns);
}

static int push(struct walk *walk, const struct frame *frame)
{
	if (!frame)
		return -ENOMEM;
	walk->unwinder->frames[walk->unwinder->max_depth - walk->depth++] = frame;
	return 0;
}

static int push_named(struct walk *walk, const char *name, const char *module)
{
	const struct frame frame = { .name = name, .module = module, .kind = FRAME_USER };

	return push(walk, stack_pool_frame(walk->unwinder->sites->pool, &frame));
}

static int bind(struct walk *walk, struct mapping *mapping)
{
	if (!mapping->file || mapping->bound)
		return 0;
	/* A 32-bit task has a vDSO of its own kind. */
	if (walk->flags & STACK_COMPAT && !mapping->file->id.ino)
		return 0;
	return process_bind(walk->unwinder->processes, walk->process, mapping);
}

/*
 * With no rule, only an innermost function can lack a frame: a stub, or a system call made from
 * assembly. It does if what would then be its return address points into other code.
 */
static bool is_frameless(struct walk *walk, const struct mapping *mapping, const struct site *site)
{
	const struct mapping *caller;
	struct site own;
	uint64_t addr;

	if (!walk->cursor.interrupted)
		return false;
	addr = cursor_frameless_return(&walk->cursor) - 1;
	caller = find_mapping(walk, addr);
	if (!caller || caller != mapping || !ARCH_LINK_REGISTER)
		return caller;
	/* After a call, the link register points back into the function itself. */
	own = *site;
	site = site_cache_find(walk->unwinder->sites, caller, addr);
	return site && site->frame != own.frame && (own.named || site->named || site->rule.kind);
}

static int step_in_image(struct walk *walk, const struct mapping *mapping, uint64_t addr)
{
	const struct site *site = site_cache_find(walk->unwinder->sites, mapping, addr);
	struct cursor *cursor = &walk->cursor;

	if (!site || push(walk, site->frame))
		return -ENOMEM;
	if (walk->flags & STACK_COMPAT)
		return STEP_LOST;
	if (site->rule.kind == RULE_OUTERMOST || (site->entry && walk->depth > 1))
		return STEP_DONE;
	if (site->rule.kind != RULE_NONE)
		return cursor_step_by_rule(cursor, &site->rule) ? STEP_NEXT : STEP_LOST;
	if (site->in_clone && walk->depth == 1 && !cursor->regs[ARCH_RESULT])
		return STEP_DONE;
	if (is_frameless(walk, mapping, site)) {
		cursor_step_frameless(cursor);
		return STEP_NEXT;
	}
	return cursor_step_by_frame_pointer(cursor) ? STEP_NEXT : STEP_LOST;
}

static int step_without_image(struct walk *walk, const struct mapping *mapping, uint64_t addr)
{
	bool generated = mapping_is_generated(mapping);
	const char *name = NULL;

	/* The map is that of the program running now. */
	if (walk->time_ns >= walk->process->born_ns) {
		if (process_update_perf_map(walk->unwinder->processes, walk->process, walk->time_ns,
					    generated))
			return -ENOMEM;
		name = perf_map_find(walk->process->perf_map, addr);
	}
	/* In a file that we could not read, a frame pointer might skip callers unnoticed. */
	if (!name && !generated)
		return push(walk, site_unnamed_frame(walk->unwinder->sites->pool, mapping, addr))
			       ?: STEP_LOST;
	if (push_named(walk, name ?: "[jit]", "[jit]"))
		return -ENOMEM;
	if (walk->flags & STACK_COMPAT)
		return STEP_LOST;
	return cursor_step_by_frame_pointer(&walk->cursor) ? STEP_NEXT : STEP_LOST;
}

/* Names the frame at the cursor and moves to its caller. Returns an enum step, or -ENOMEM. */
static int step(struct walk *walk)
{
	/* A return address may lie just past the function that made the call. */
	uint64_t addr = walk->cursor.pc - !walk->cursor.interrupted;
	struct mapping *mapping = find_mapping(walk, addr);

	walk->cursor.ran_out = false;
	if (!mapping)
		return walk->depth ? STEP_LOST : push_named(walk, "[unknown]", NULL) ?: STEP_LOST;
	if (walk->depth == walk->unwinder->max_depth)
		return STEP_TOO_DEEP;
	if (bind(walk, mapping))
		return -ENOMEM;
	return mapping->image ? step_in_image(walk, mapping, addr)
			      : step_without_image(walk, mapping, addr);
}

static enum unwind_end end_of(const struct walk *walk, enum step last)
{
	if (last == STEP_DONE)
		return UNWIND_WHOLE;
	if (last == STEP_TOO_DEEP || (walk->cursor.ran_out && walk->flags & STACK_CUT))
		return UNWIND_TRUNCATED;
	return UNWIND_INCOMPLETE;
}

int unwinder_run(struct unwinder *unwinder, struct process *process,
		 const struct stack_sample *sample, const void *bytes, struct resolved_stack *stack)
{
	static const char *const marks[] = {
		[UNWIND_TRUNCATED] = "[truncated]", [UNWIND_INCOMPLETE] = "[incomplete]"
	};
	struct walk walk = {
		.unwinder = unwinder,
		.process = process,
		.time_ns = sample->time_ns - unwinder->clock_offset_ns,
		.flags = sample->flags,
		.cursor = { .pc = sample->pc,
			    .interrupted = true,
			    .bytes = bytes,
			    .base = sample->user_base,
			    .size = sample->user_size },
	};
	int last;

	memcpy(walk.cursor.regs, sample->regs, sizeof(walk.cursor.regs));
	if (!ARCH_LINK_REGISTER)
		walk.cursor.regs[ARCH_RA] = sample->pc;
	do
		last = step(&walk);
	while (last == STEP_NEXT);
	if (last < 0)
		return last;
	stack->end = end_of(&walk, last);
	if (marks[stack->end] &&
	    push(&walk, stack_pool_mark(unwinder->sites->pool, marks[stack->end])))
		return -ENOMEM;
	stack->user = unwinder->frames + unwinder->max_depth + 1 - walk.depth;
	stack->user_depth = walk.depth;
	return 0;
}
