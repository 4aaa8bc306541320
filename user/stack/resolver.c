// SPDX-License-Identifier: MIT
#include "stack/resolver.h"

#include <errno.h>
#include <sys/param.h>

#include "stack/maps/debug_fetch.h"
#include "stack/maps/process_table.h"
#include "stack/names/merge.h"
#include "stack/names/names.h"
#include "stack/runtime.h"
#include "stack/unwind/unwind.h"
#include "sys/kernel.h"

struct resolver {
	int64_t clock_offset_ns;
	struct process_table processes;
	struct kernel_names *kernel_names;
	const struct frame **user_frames, **user_frames_end; /* the greatest depth, and a mark */
	const struct frame **merged_frames_end;              /* as many again, after those */
	bool interpreter_frames, debuginfod;
	struct debug_fetcher fetcher;
	const struct frame *kernel_frames[STACK_KERNEL_FRAMES];
	struct unwinder unwinder;
	struct names names;
};

int resolver_learn(struct resolver *resolver, pid_t pid)
{
	struct process *process;

	return process_table_get(&resolver->processes, pid, clock_ns(CLOCK_MONOTONIC), &process);
}

struct process *resolver_process(struct resolver *resolver, pid_t pid)
{
	struct process *process;

	HASH_FIND(hh, resolver->processes.by_pid, &pid, sizeof(pid), process);
	return process;
}

static int follow_mappings(struct resolver *resolver, const struct resolver_opts *opts)
{
	struct process_table *processes = &resolver->processes;
	int err = 0;

	processes->only_known = opts->nr_pids;
	processes->all_wanted = opts->whole_machine;
	processes->loader.layout_map = opts->layout_map;
	processes->loader.files.lines = opts->lines;
	processes->loader.hint = opts->hint;
	processes->loader.hint_ctx = opts->hint_ctx;
	if (!kernel_feature_allowed("sideband") ||
	    sideband_new(opts->clock_offset_ns, &processes->sideband))
		file_loader_hint(
			&processes->loader,
			"perf_event_open was refused, so short-lived processes will lack names; allow it (CAP_PERFMON, or CAP_SYS_ADMIN where kernel.perf_event_paranoid is above 2)");
	for (size_t i = 0; !err && i < opts->nr_pids; i++)
		err = resolver_learn(resolver, opts->pids[i]);
	if (err || !opts->debuginfod)
		return err;
	resolver->debuginfod = true;
	resolver->fetcher.stop_fd = opts->stop_fd;
	return debug_fetch_mapped(&resolver->fetcher, processes);
}

int resolver_new(const struct resolver_opts *opts, struct resolver **result)
{
	struct resolver *resolver = calloc(1, sizeof(*resolver));
	size_t max_depth = MAX(opts->max_depth, 1);
	int err = -ENOMEM;

	if (!resolver)
		return err;
	resolver->clock_offset_ns = opts->clock_offset_ns;
	resolver->names.pool = opts->pool;
	resolver->names.loader = &resolver->processes.loader;
	resolver->unwinder.max_depth = max_depth;
	resolver->unwinder.locations = calloc(max_depth, sizeof(struct location));
	resolver->user_frames = calloc(2 * (max_depth + 1), sizeof(void *));
	resolver->interpreter_frames = opts->interpreter_frames;
	resolver->kernel_names =
		kernel_names_new(opts->kernel_symbol, opts->kernel_symbol_ctx, opts->pool);
	if (resolver->unwinder.locations && resolver->user_frames && resolver->kernel_names)
		err = opts->kernel_only ? 0 : follow_mappings(resolver, opts);
	if (err) {
		resolver_free(resolver);
		return err;
	}
	resolver->user_frames_end = resolver->user_frames + max_depth + 1;
	resolver->merged_frames_end = resolver->user_frames_end + max_depth + 1;
	*result = resolver;
	return 0;
}

void resolver_free(struct resolver *resolver)
{
	if (!resolver)
		return;
	rule_cache_clear(&resolver->unwinder.rules);
	process_table_clear(&resolver->processes);
	debug_fetch_clear(&resolver->fetcher);
	names_clear(&resolver->names);
	kernel_names_free(resolver->kernel_names);
	free(resolver->unwinder.locations);
	free(resolver->user_frames);
	free(resolver);
}

int resolver_fd(const struct resolver *resolver)
{
	return resolver->processes.sideband ? sideband_fd(resolver->processes.sideband) : -1;
}

int resolver_poll(struct resolver *resolver)
{
	debug_fetch_poll(&resolver->fetcher, &resolver->processes);
	return process_table_poll(&resolver->processes);
}

__u64 resolver_lost(const struct resolver *resolver)
{
	return resolver->processes.sideband ? sideband_lost(resolver->processes.sideband) : 0;
}

static bool has_user_side(const struct stack_sample *sample)
{
	return sample->flags & STACK_USER && sample->pid;
}

static int find_process(struct resolver *resolver, const struct stack_sample *sample,
			struct process **process)
{
	int err = process_table_get(&resolver->processes, sample->pid,
				    sample->time_ns - resolver->clock_offset_ns, process);

	if (err)
		return err;
	if (sample->tid != sample->pid)
		(*process)->ids.tid = sample->tid;
	(*process)->ids.uid = sample->uid;
	(*process)->ids.gid = sample->gid;
	return 0;
}

/* Puts a mark at the root of a stack that is not whole. @last is the step that ended it. */
static int mark_end(struct resolver *resolver, enum step last, const struct frame **end,
		    size_t depth, struct resolved_stack *stack)
{
	const struct frame **root = end - depth;

	if (last != STEP_DONE) {
		stack->end = last == STEP_CUT ? UNWIND_TRUNCATED : UNWIND_INCOMPLETE;
		*--root = stack_pool_mark(resolver->names.pool,
					  last == STEP_CUT ? "[truncated]" : "[incomplete]");
	}
	stack->user = root;
	stack->user_depth = end - root;
	return *root ? 0 : -ENOMEM;
}

/* The first runtime with anything to add does so. They are those of the program that runs now. */
static int merge_heap_frames(const struct process *process, struct stack_merge *merge)
{
	int err = 0;

	if (merge->unwinder->time_ns < process->born_ns)
		return 0;
	for (struct attachment *each = process->runtimes; each && !err && !merge->merged_depth;
	     each = each->next)
		err = each->runtime->merge ? each->runtime->merge(each->state, merge) : 0;
	return err;
}

/* Returns 1 if a debug file has just come for the stack that was unwound, 0, or -ENOMEM. */
static int fetch_debug_files(struct resolver *resolver)
{
	const struct unwinder *unwinder = &resolver->unwinder;
	int result = 0;

	for (size_t i = 0; resolver->debuginfod && !result && i < unwinder->depth; i++) {
		const struct mapping *mapping = unwinder->locations[i].mapping;

		if (mapping)
			result = debug_fetch(&resolver->fetcher, &resolver->processes,
					     mapping->image);
	}
	return result;
}

/* The way of a user stack, from the bytes that BPF copied to named frames. */
static int resolve_user_side(struct resolver *resolver, const struct stack_sample *sample,
			     const void *bytes, struct resolved_stack *stack)
{
	uint64_t time_ns = sample->time_ns - resolver->clock_offset_ns;
	struct unwinder *unwinder = &resolver->unwinder;
	size_t heap_size = heap_stack_size(&sample->heap), full_depth;
	struct stack_merge merge;
	struct process *process;
	int err, last, depth;
	bool reached_root;

	err = find_process(resolver, sample, &process) ?: process_attach_runtimes(process);
	if (err)
		return err;
	do {
		last = unwind(unwinder, process, time_ns, sample,
			      heap_size ? bytes + heap_size : bytes);
		err = last < 0 ? last : fetch_debug_files(resolver);
	} while (err > 0);
	if (err)
		return err;
	depth = names_resolve(&resolver->names, unwinder->locations, unwinder->depth,
			      resolver->user_frames_end, &reached_root);
	if (depth < 0)
		return depth;
	full_depth =
		names_add_inlined(&resolver->names, unwinder, resolver->user_frames_end, depth);
	merge = (struct stack_merge){
		.sample = sample,
		.heap_frames = bytes,
		.unwinder = unwinder,
		.pool = resolver->names.pool,
		.keep_plumbing = resolver->interpreter_frames,
		.last = full_depth > unwinder->max_depth ? STEP_CUT
			: reached_root                   ? STEP_DONE
							 : last,
		.native_end = resolver->user_frames_end,
		.merged_end = resolver->merged_frames_end,
		.depth = MIN(full_depth, unwinder->max_depth),
	};
	err = merge_heap_frames(process, &merge);
	if (err)
		return err;
	return mark_end(resolver, merge.last,
			merge.merged_depth ? merge.merged_end : resolver->user_frames_end,
			merge.merged_depth ?: merge.depth, stack);
}

int resolver_resolve(struct resolver *resolver, const struct stack_sample *sample,
		     const void *user_bytes, struct resolved_stack *stack)
{
	int depth = kernel_names_resolve(resolver->kernel_names, sample, resolver->kernel_frames);

	if (depth < 0)
		return depth;
	*stack = (struct resolved_stack){ .user = resolver->user_frames,
					  .kernel = resolver->kernel_frames,
					  .kernel_depth = depth };
	return has_user_side(sample) ? resolve_user_side(resolver, sample, user_bytes, stack) : 0;
}

int resolver_copy_sleepers(struct resolver *resolver, const struct stack_sample *samples, size_t nr,
			   struct peek **copies)
{
	struct peek wanted[MAX_PEEKS];
	struct process *process = NULL;
	int err = 0;

	for (size_t i = 0; !err && i < nr; i++) {
		const struct stack_sample *sample = &samples[i];

		wanted[i] =
			(struct peek){ .tid = (pid_t)sample->tid, .address = sample->user_base };
		if (has_user_side(sample)) {
			wanted[i].size = sample->user_size;
			err = find_process(resolver, sample, &process);
		}
	}
	if (err || !process || process_is_backed_off(process))
		return err;
	err = process_note_error(process, peek_all(wanted, nr, TARGET_PATIENCE_NS, copies));
	for (size_t i = 0; !err && *copies && i < nr; i++)
		err = process_note_error(process, (int)(*copies)[i].result);
	return err;
}
