// SPDX-License-Identifier: (MIT OR GPL-2.0-only)
/* Runs at each overflow of a perf event. Every sample is sent with its stack, or else tallied. */
#include "dependency.bpf.h"
#include "short_lived.bpf.h"
#include "samples.bpf.h"

#define MAX_INTERRUPTS (~0ULL)

const volatile struct profile_config sampling;

struct profile_gaps gaps;

/* Each stream's counter at its previous sample, if that was of the target; else 0. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, NR_STREAMS);
	__type(key, __u32);
	__type(value, __u64);
} previous_counts SEC(".maps");

static __always_inline bool profile_wants(struct task_struct *task)
{
	if (!task->pid)
		return sampling.idle && target_wants(task);
	/* A process that is being reaped still runs for a moment, with no PID left to look up. */
	return target_wants(task) && (target.marked_only || task_pid(task));
}

/*
 * The kernel drops a sample that interrupts other BPF work, and a timer skips the beats that it
 * is too late for. Between two samples of the target, the counter shows how many there were.
 */
static __always_inline void count_missed(struct bpf_perf_event_data *ctx, __u32 stream, bool wanted)
{
	__u64 *previous = bpf_map_lookup_elem(&previous_counts, &stream);
	__u64 period = ctx->sample_period, periods;
	struct bpf_perf_event_value now = {};

	if (!previous)
		return;
	if (wanted)
		bpf_perf_prog_read_value(ctx, &now, sizeof(now));
	if (*previous && now.counter > *previous) {
		periods = (now.counter - *previous + period / 4) / period;
		if (periods > 1)
			__sync_fetch_and_add(&gaps.missed, periods - 1);
	}
	*previous = now.counter;
}

/* Past kernel.perf_event_max_sample_rate, an event is stopped until the next tick. */
static __always_inline void count_throttled(struct bpf_perf_event_data *ctx)
{
	struct bpf_perf_event_data_kern *kernel_ctx = (void *)ctx;

	if (BPF_CORE_READ(kernel_ctx, event, hw.interrupts) == MAX_INTERRUPTS)
		__sync_fetch_and_add(&gaps.throttled, 1);
}

SEC("perf_event")
int on_sample(struct bpf_perf_event_data *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct sample_owner owner = { .epoch = window_epoch(),
				      .stream = bpf_get_attach_cookie(ctx) };
	bool wanted = owner.epoch && profile_wants(task);
	__u64 odds;

	if (sampling.regular >> owner.stream & 1)
		count_missed(ctx, owner.stream, wanted && task->pid);
	if (wanted) {
		count_throttled(ctx);
		task_key_fill(&owner.task, task, target.by | BY_COMM);
		task_key_group_by_name(&owner.task, task);
	} else if (owner.epoch && task_is_dependency(task)) {
		owner.epoch = EPOCH_OF_DEPENDENCY;
	} else {
		return 0;
	}
	odds = current_stride(sampling.exact);
	if (sample_is_drawn(odds))
		sample_send(ctx, &owner, ctx->sample_period, odds, STACK_INTERRUPTED);
	else if (wanted)
		sample_skip(&owner, ctx->sample_period);
	return 0;
}
