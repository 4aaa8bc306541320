// SPDX-License-Identifier: MIT
#include "stack/unwind/unwind.h"

#include <errno.h>

#include "stack/runtime.h"

static struct mapping *find_mapping(const struct unwinder *unwinder, uint64_t addr)
{
	return addr_space_find(&unwinder->process->space, addr, unwinder->time_ns);
}

static int load_image(struct unwinder *unwinder, struct mapping *mapping)
{
	if (!mapping->file || mapping->load_tried)
		return 0;
	/* A 32-bit task has a vDSO of its own kind. */
	if (unwinder->flags & STACK_COMPAT && !mapping->file->id.ino)
		return 0;
	return process_load_image(unwinder->process, mapping);
}

/* Code that was moved to huge pages goes back to its file, which moves the other mappings too. */
static int check_origin(struct unwinder *unwinder, struct mapping *mapping, uint64_t addr)
{
	int err = process_check_origin(unwinder->process, mapping);

	for (size_t i = 0; i < unwinder->depth; i++)
		unwinder->locations[i].mapping =
			find_mapping(unwinder, unwinder->locations[i].addr);
	return err ?: load_image(unwinder, find_mapping(unwinder, addr));
}

static int step_by_runtime(struct unwinder *unwinder, struct location *at)
{
	/* The runtimes are those of the program that runs now. */
	if (unwinder->time_ns < unwinder->process->born_ns)
		return STEP_DECLINED;
	for (struct attachment *each = unwinder->process->runtimes; each; each = each->next) {
		int step = each->runtime->step ? each->runtime->step(each->state, unwinder, at)
					       : STEP_DECLINED;

		if (step != STEP_DECLINED) {
			at->runtime = each;
			return step;
		}
	}
	return STEP_DECLINED;
}

static const struct symbol *function_at(const struct mapping *mapping, uint64_t addr)
{
	const char *name;

	return image_address(mapping->image, mapping_offset(mapping, addr), &addr)
		       ? image_symbol(mapping->image, addr, &name)
		       : NULL;
}

/*
 * With no rule, only an innermost function can lack a frame: a stub, or a system call made from
 * assembly. It does if what would then be its return address points into other code.
 */
static bool is_frameless(struct unwinder *unwinder, const struct location *at)
{
	const struct symbol *own, *other;
	const struct mapping *caller;
	uint64_t addr;

	if (!unwinder->cursor.interrupted)
		return false;
	addr = cursor_frameless_return(&unwinder->cursor) - 1;
	caller = find_mapping(unwinder, addr);
	if (caller != at->mapping || !ARCH_LINK_REGISTER)
		return caller;
	/* After a call, the link register points back into the function itself. */
	own = function_at(caller, at->addr);
	other = function_at(caller, addr);
	if (own || other)
		return own != other;
	return rule_cache_find(&unwinder->rules, caller->image, mapping_offset(caller, addr))
		       ->rule.kind != RULE_NONE;
}

static enum step step_in_image(struct unwinder *unwinder, struct location *at)
{
	const struct cached_rule *found = rule_cache_find(&unwinder->rules, at->mapping->image,
							  mapping_offset(at->mapping, at->addr));
	struct cursor *cursor = &unwinder->cursor;

	at->function -= found->into_function;
	at->has_rule = found->rule.kind != RULE_NONE;
	/* A signal trampoline is returned to at its first instruction, which no call precedes. */
	if (found->rule.signal && at->addr + 1 < at->mapping->end)
		at->addr++;
	if (found->rule.kind == RULE_OUTERMOST)
		return STEP_DONE;
	if (found->rule.kind != RULE_NONE)
		return cursor_step_by_rule(cursor, &found->rule) ? STEP_NEXT : STEP_LOST;
	if (found->in_clone && unwinder->depth == 1 && !cursor->regs[ARCH_RESULT])
		return STEP_DONE;
	if (is_frameless(unwinder, at)) {
		cursor_step_frameless(cursor);
		return STEP_NEXT;
	}
	return cursor_step_by_frame_pointer(cursor) ? STEP_NEXT : STEP_LOST;
}

/* Records the frame at the cursor and moves to its caller. */
static int step_to_caller(struct unwinder *unwinder)
{
	/* A return address may lie just past the function that made the call. */
	uint64_t addr = unwinder->cursor.pc - !unwinder->cursor.interrupted;
	struct location *at = &unwinder->locations[unwinder->depth];
	struct mapping *mapping = unwinder->depth ? at[-1].mapping : NULL;
	int step;

	/* Most calls stay within one file. */
	if (!mapping || addr < mapping->start || addr >= mapping->end)
		mapping = find_mapping(unwinder, addr);
	unwinder->cursor.ran_out = false;
	if (!mapping && unwinder->depth)
		return STEP_LOST;
	if (unwinder->depth == unwinder->max_depth)
		return STEP_CUT;
	*at = (struct location){ .mapping = mapping,
				 .addr = addr,
				 .sp = unwinder->cursor.regs[ARCH_SP],
				 .function = addr,
				 .number = unwinder->depth++ };
	if (!mapping)
		return STEP_LOST;
	if (load_image(unwinder, mapping) ||
	    (mapping->origin && check_origin(unwinder, mapping, addr)))
		return -ENOMEM;

	step = step_by_runtime(unwinder, at);
	if (step != STEP_DECLINED)
		return step;
	if (at->mapping->image)
		return step_in_image(unwinder, at);
	/* In a file that we could not read, a frame pointer might skip callers unnoticed. */
	if (mapping_is_generated(at->mapping) && cursor_step_by_frame_pointer(&unwinder->cursor))
		return STEP_NEXT;
	return STEP_LOST;
}

int unwind(struct unwinder *unwinder, struct process *process, uint64_t time_ns,
	   const struct stack_sample *sample, const void *bytes)
{
	struct cursor *cursor = &unwinder->cursor;
	int step;

	unwinder->serial++;
	unwinder->sample = sample;
	unwinder->process = process;
	unwinder->time_ns = time_ns;
	unwinder->flags = sample->flags;
	unwinder->depth = 0;
	*cursor = (struct cursor){ .pc = sample->pc,
				   .interrupted = true,
				   .bytes = bytes,
				   .base = sample->user_base,
				   .size = sample->user_size };
	memcpy(cursor->regs, sample->regs, sizeof(cursor->regs));
	if (!ARCH_LINK_REGISTER)
		cursor->regs[ARCH_RA] = sample->pc;
	do {
		step = step_to_caller(unwinder);
		/* Of a 32-bit task's registers, only the program counter can be used. */
		if (step >= 0 && sample->flags & STACK_COMPAT)
			return STEP_LOST;
	} while (step == STEP_NEXT);
	return step == STEP_LOST && cursor->ran_out && sample->flags & STACK_CUT ? STEP_CUT : step;
}
