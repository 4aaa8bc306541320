// SPDX-License-Identifier: MIT
#include "stack/resolver.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "stack/process_files.h"
#include "stack/unwind.h"
#include "sys/kernel.h"

struct resolver {
	struct hints hints;
	struct processes processes;
	struct unwinder unwinder;
	struct kernel_names *kernel_names;
	const struct frame *kernel_frames[STACK_KERNEL_FRAMES];
	struct site_cache sites;
};

struct stack_copy {
	pid_t tid;
	uint64_t base;
	size_t size;
	char bytes[];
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

	if (!err && sample->tid != sample->pid)
		(*process)->ids.tid = sample->tid;
	return err;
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

/* Returns how many bytes there were before the end of the stack's mapping. */
static int copy_stack(void *arg)
{
	struct stack_copy *copy = arg;
	const struct iovec to = { copy->bytes, copy->size };
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const struct iovec from = { (void *)copy->base, copy->size };
	ssize_t size = process_vm_readv(copy->tid, &to, 1, &from, 1, 0);

	return size < 0 ? -errno : (int)size;
}

int resolver_resolve_sleeper(struct resolver *resolver, const struct stack_sample *sample,
			     struct resolved_stack *stack)
{
	struct stack_sample copied = *sample;
	struct stack_copy *copy;
	struct process *process;
	int size = 0, err;

	if (!has_user_side(sample))
		return resolver_resolve(resolver, sample, NULL, stack);
	err = find_process(resolver, sample, &process);
	copy = err ? NULL : malloc(sizeof(*copy) + sample->user_size);
	if (!copy)
		return -ENOMEM;
	*copy = (struct stack_copy){ sample->tid, sample->user_base, sample->user_size };
	if (!backoff_active(&process->backoff))
		size = deadline_run(copy_stack, free, copy, TARGET_PATIENCE_NS);
	if (size == -ETIME)
		copy = NULL;
	err = process_note_error(&resolver->processes, process, size);
	copied.user_size = MAX(size, 0);
	if (copied.user_size < sample->user_size)
		copied.flags &= ~STACK_CUT;
	err = err ?: resolver_resolve(resolver, &copied, copy ? copy->bytes : NULL, stack);
	free(copy);
	return err;
}
