// SPDX-License-Identifier: MIT
#include "stack/resolver.h"

#include <errno.h>
#include <sys/param.h>

#include "stack/process_files.h"
#include "stack/unwind.h"
#include "sys/kernel.h"
#include "sys/peek.h"

struct resolver {
	struct hints hints;
	struct processes processes;
	struct unwinder unwinder;
	struct kernel_names *kernel_names;
	const struct frame *kernel_frames[STACK_KERNEL_FRAMES];
	struct site_cache sites;
};

int resolver_learn(struct resolver *resolver, pid_t pid)
{
	struct process *process;

	return processes_get(&resolver->processes, pid, clock_ns(CLOCK_MONOTONIC), &process);
}

static int follow_mappings(struct resolver *resolver, const struct resolver_opts *opts)
{
	int err = 0;

	resolver->processes.only_known = opts->nr_pids;
	resolver->processes.all_wanted = opts->whole_machine;
	if (!kernel_feature_allowed("sideband") ||
	    sideband_new(opts->clock_offset_ns, &resolver->processes.sideband))
		hints_give(&resolver->hints, HINT_NO_SIDEBAND);
	for (size_t i = 0; !err && i < opts->nr_pids; i++)
		err = resolver_learn(resolver, opts->pids[i]);
	return err;
}

int resolver_new(const struct resolver_opts *opts, struct resolver **result)
{
	struct resolver *resolver = calloc(1, sizeof(*resolver));
	int err = -ENOMEM;

	if (!resolver)
		return err;
	resolver->hints = (struct hints){ .say = opts->hint, .ctx = opts->hint_ctx };
	resolver->processes.hints = &resolver->hints;
	resolver->sites.pool = opts->pool;
	resolver->unwinder = (struct unwinder){
		.processes = &resolver->processes,
		.sites = &resolver->sites,
		.clock_offset_ns = opts->clock_offset_ns,
		.max_depth = MAX(opts->max_depth, 1),
		.frames = calloc(opts->max_depth + 2, sizeof(void *)),
	};
	resolver->kernel_names =
		kernel_names_new(opts->kernel_symbol, opts->kernel_symbol_ctx, opts->pool);
	if (!resolver->unwinder.frames || !resolver->kernel_names)
		goto fail;
	err = opts->kernel_only ? 0 : follow_mappings(resolver, opts);
	if (err)
		goto fail;
	*result = resolver;
	return 0;
fail:
	resolver_free(resolver);
	return err;
}

void resolver_free(struct resolver *resolver)
{
	if (!resolver)
		return;
	site_cache_clear(&resolver->sites);
	processes_clear(&resolver->processes);
	kernel_names_free(resolver->kernel_names);
	free(resolver->unwinder.frames);
	free(resolver);
}

int resolver_fd(const struct resolver *resolver)
{
	return resolver->processes.sideband ? sideband_fd(resolver->processes.sideband) : -1;
}

int resolver_poll(struct resolver *resolver)
{
	return processes_poll(&resolver->processes);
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
	uint64_t time_ns = sample->time_ns - resolver->unwinder.clock_offset_ns;
	int err = processes_get(&resolver->processes, sample->pid, time_ns, process);

	if (err)
		return err;
	if (sample->tid != sample->pid)
		(*process)->ids.tid = sample->tid;
	(*process)->ids.uid = sample->uid;
	(*process)->ids.gid = sample->gid;
	return 0;
}

int resolver_resolve(struct resolver *resolver, const struct stack_sample *sample,
		     const void *user_bytes, struct resolved_stack *stack)
{
	struct process *process;
	int depth, err = 0;

	*stack = (struct resolved_stack){ .user = resolver->unwinder.frames,
					  .kernel = resolver->kernel_frames };
	if (has_user_side(sample))
		err = find_process(resolver, sample, &process)
			      ?: unwinder_run(&resolver->unwinder, process, sample, user_bytes,
					      stack);
	depth = err
			?: kernel_names_resolve(resolver->kernel_names, sample,
						resolver->kernel_frames);
	if (depth < 0)
		return depth;
	stack->kernel_depth = depth;
	return 0;
}

/* Leaves *@copies NULL if the process is not to be read. */
static int copy_stacks(struct resolver *resolver, const struct stack_sample *samples, size_t nr,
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
	if (err || !process || process_is_left_alone(&resolver->processes, process))
		return err;
	err = process_note_error(&resolver->processes, process,
				 peek_all(wanted, nr, TARGET_PATIENCE_NS, copies));
	for (size_t i = 0; !err && *copies && i < nr; i++)
		err = process_note_error(&resolver->processes, process, (int)(*copies)[i].result);
	return err;
}

int resolver_resolve_sleepers(struct resolver *resolver, const struct stack_sample *samples,
			      size_t nr, resolved_fn take, void *ctx)
{
	struct peek *copies = NULL;
	int err = copy_stacks(resolver, samples, nr, &copies);

	for (size_t i = 0; !err && i < nr; i++) {
		struct stack_sample copied = samples[i];
		struct resolved_stack stack;

		copied.user_size = copies ? MAX(copies[i].result, 0) : 0;
		if (copied.user_size < samples[i].user_size)
			copied.flags &= ~STACK_CUT;
		err = resolver_resolve(resolver, &copied, copies ? copies[i].bytes : NULL, &stack)
			      ?: take(ctx, &stack);
	}
	free(copies);
	return err;
}
