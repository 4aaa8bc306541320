// SPDX-License-Identifier: (MIT OR GPL-2.0-only)
/*
 * Samples the stacks under which a process's count of anonymous pages rises. The kernel adds to
 * that count in batches of a few dozen pages, so each rise is one sample, weighed by its size.
 */
#include "samples.bpf.h"
#include "short_lived.bpf.h"
#include "task_state.bpf.h"

/* No batch is this large, so the event that shows such a rise has caused it. */
#define HUGE_PAGES 512
/* When sparing, the odds of a process's samples lengthen after each so many in a second. */
#define SAMPLES_PER_STEP 4
/* And a process that has only just started is left alone. */
#define MIN_AGE_NS 500000000

const volatile __u32 page_size, by;
const volatile bool exact, sparing;

struct process {
	__s64 pages;     /* as last seen */
	__u64 unsampled; /* the rises since the last sample */
	__s64 countdown; /* of the events until the next */
	__u32 second, nr_samples;
};

TASK_STORAGE(struct process) processes SEC(".maps");

/* Before Linux 6.2 each thread gathers a batch, and the tracepoint fires only as it is added. */
struct mm_rss_stat___old {
	atomic_long_t count[4];
} __attribute__((preserve_access_index));

struct mm_struct___old {
	struct mm_rss_stat___old rss_stat;
} __attribute__((preserve_access_index));

static __always_inline bool fires_for_each_page(void)
{
	return !bpf_core_type_exists(struct mm_rss_stat___old);
}

static __always_inline __s64 anonymous_pages(struct mm_struct *mm)
{
	if (fires_for_each_page())
		return mm->rss_stat[MM_ANONPAGES].count;
	/* Those verifiers cannot follow a pointer into an array of a typedef. */
	return BPF_CORE_READ((struct mm_struct___old *)mm, rss_stat.count[MM_ANONPAGES].counter);
}

static __always_inline struct process *process_of(struct task_struct *task, __s64 pages)
{
	struct task_struct *leader = task->group_leader;
	struct process *process = bpf_task_storage_get(&processes, leader, NULL, 0);
	struct process first = { .pages = pages };

	if (process || !task_pid(task) ||
	    (sparing && bpf_ktime_get_ns() - leader->start_time < MIN_AGE_NS))
		return process;
	process = bpf_task_storage_get(&processes, leader, &first, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!process)
		count_lost(LOST_NO_STORAGE);
	return process;
}

/*
 * A loop whose pages divide the batch would end every batch in the same place. So the stack is
 * taken at a random page of the next batch, where the kernel shows those.
 */
static __always_inline bool sample_is_due(struct process *process, __s64 pages)
{
	__s64 rise = 0;

	if (pages != READ_ONCE(process->pages))
		rise = pages - __sync_lock_test_and_set(&process->pages, pages);
	if (rise > 0) {
		bool may_wait = fires_for_each_page() && rise < HUGE_PAGES && !process->unsampled;

		process->countdown = may_wait ? bpf_get_prandom_u32() % (__u64)rise : 0;
		__sync_fetch_and_add(&process->unsampled, rise);
	}
	return process->unsampled && process->countdown-- <= 0;
}

/* One process that faults without end then costs a few dozen stacks a second, and starves none. */
static __always_inline __u64 odds_for(struct process *process)
{
	__u64 odds = current_stride(exact);
	__u32 second;

	if (!sparing)
		return odds;
	second = bpf_ktime_get_ns() / 1000000000;
	if (process->second != second) {
		process->second = second;
		process->nr_samples = 0;
	}
	odds *= 1 + process->nr_samples++ / SAMPLES_PER_STEP;
	return min(odds, STRIDE_MAX);
}

SEC("tp_btf/rss_stat")
int BPF_PROG(growth_rss_stat, struct mm_struct *mm, int member)
{
	struct sample_owner owner = {};
	struct task_struct *task;
	struct process *process;
	__u64 bytes, odds;
	__s64 pages;

	if (member != MM_ANONPAGES)
		return 0;
	task = bpf_get_current_task_btf();
	if (task->mm != mm || task->flags & (PF_KTHREAD | PF_EXITING) || !target_names(task))
		return 0;
	pages = anonymous_pages(mm);
	process = process_of(task, pages);
	/* A flush is pending while pages are unmapped, and that code is not what took them. */
	if (!process || !sample_is_due(process, pages) || mm->tlb_flush_pending.counter)
		return 0;
	bytes = __sync_lock_test_and_set(&process->unsampled, 0) * page_size;
	owner.epoch = window_epoch();
	if (!bytes || !owner.epoch || !target_matches(task))
		return 0;
	task_key_fill(&owner.task, task, by);
	task_key_group_by_name(&owner.task, task);
	odds = odds_for(process);
	if (sample_is_drawn(odds))
		sample_send(ctx, &owner, bytes, odds, 0);
	else
		sample_skip(&owner, bytes);
	return 0;
}
