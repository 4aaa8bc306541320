// SPDX-License-Identifier: (MIT OR GPL-2.0-only)
/* Counts and times system calls as they return, which is when strace -c counts them. */
#include "short_lived.bpf.h"
#include "growing_hash.bpf.h"
#include "hist.bpf.h"
#include "local_rows.bpf.h"
#include "regs.bpf.h"
#include "ring.bpf.h"
#include "syscalls.h"

#define TASK_ASLEEP 0x3 /* TASK_INTERRUPTIBLE | TASK_UNINTERRUPTIBLE */
#define SIGKILL_MASK (1UL << 8)

/* A prime, so that every call of a thread's loop gets its turn. */
#define PROMOTION_PERIOD 251

const volatile struct syscalls_config settings;
const volatile __u8 traits[NR_CALLS];

struct caller {
	__u64 entered_ns; /* 0 between calls */
	__u32 pid;        /* kept because it takes a helper call in a PID namespace */
	__u32 shared_calls;
	__u16 call;
	bool named;    /* target_names(), which holds for life and takes a lookup */
	bool on_trial; /* not a target, unless the exec that it is in makes it one */
};

TASK_STORAGE(struct caller) callers SEC(".maps");

PERCPU_TALLY(syscalls_local) local_rows SEC(".maps");
GROWING_HASH(struct syscalls_key, struct syscalls_row, 1) shared_rows SEC(".maps");
RING() overflow SEC(".maps");

static __always_inline __u32 call_of(struct task_struct *task, struct pt_regs *regs, __u32 number)
{
	return min(number, CALL_OTHER) | (syscall_is_compat(task, regs) ? CALL_COMPAT : 0);
}

static __always_inline bool call_is(__u64 call, enum call_trait trait)
{
	barrier_var(call);
	return traits[call % NR_CALLS] & trait;
}

static __always_inline bool call_wanted(__u32 call)
{
	return !settings.only_listed || call_is(call, CALL_LISTED);
}

static __always_inline bool outcome_wanted(__u32 outcome)
{
	if (settings.only_errno)
		return outcome == settings.only_errno;
	return !settings.only_failures || (outcome && outcome != OUTCOME_UNFINISHED);
}

static __always_inline struct caller *caller_new(struct task_struct *task)
{
	struct caller caller = { .pid = task_pid(task) };

	return bpf_task_storage_get(&callers, task, &caller, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

static __always_inline void describe(struct syscalls_call *call, struct task_struct *task,
				     const struct caller *caller)
{
	/* The PID is known already, unless the key is a thread's. */
	task_key_fill(&call->key.task, task, settings.by & ~BY_PID);
	task_label_fill(&call->label, task, settings.by);
	if (settings.by & BY_PID)
		call->key.task.pid = caller ? caller->pid : task_pid(task);
	task_key_group_by_name(&call->key.task, task);
}

/* A call older than the window is clipped to it. */
static __always_inline __s64 time_in_call(const struct caller *caller, const struct window *window)
{
	__s64 ns = bpf_ktime_get_ns() - max(caller->entered_ns, window->opened_ns);

	return max(ns, 0);
}

/*
 * Like local_row(), but the first keys of an epoch are here often those of a process that starts
 * up. So a row has to earn its place on the CPU, by a thread's using it often.
 */
static __always_inline struct syscalls_row *earned_row(const struct syscalls_key *key,
						       struct caller *caller)
{
	syscalls_local *local = bpf_map_lookup_elem(&local_rows, &(__u32){ key->epoch % 2 });
	__u32 mixed =
		(key->call + (key->outcome << 11) + (key->task.pid ^ key->task.tid << 4) * 61) *
		0x61c88647U;
	__u64 place = mixed >> 28;

	for (int probe = 0; local && probe < 3; probe++) {
		barrier_var(place);
		place %= SYSCALLS_LOCAL_ROWS;
		if (words_equal((const __u64 *)&local->keys[place], (const __u64 *)key,
				sizeof(*key) / 8))
			return &local->values[place];
		if (!local->keys[place].epoch) {
			if (!caller || ++caller->shared_calls % PROMOTION_PERIOD)
				return NULL;
			local->keys[place] = *key;
			return &local->values[place];
		}
		place++;
	}
	return NULL;
}

static __always_inline void row_add(struct syscalls_row *row, const struct syscalls_call *call,
				    const bool shared)
{
	row->label = call->label;
	counter_add(&row->returned, call->returned, shared);
	if (call->latency_ns < 0)
		counter_add(&row->untimed, 1, shared);
	else
		hist_record_in(&row->latency, call->latency_ns, shared);
}

/* Short-lived processes can outnumber any map; asp then adds their calls up itself. */
static __always_inline void add_to_shared(const struct syscalls_call *call)
{
	struct syscalls_row *row = tally_try(&shared_rows, &call->key);
	struct syscalls_call *record;

	if (row) {
		row_add(row, call, true);
		return;
	}
	record = ring_reserve(&overflow, sizeof(*record));
	if (!record)
		return;
	*record = *call;
	ring_submit(record);
}

static __always_inline void count_exit(struct task_struct *task, __u32 number)
{
	struct syscalls_call call = {
		.key = { .epoch = window_epoch(), .call = number, .outcome = OUTCOME_UNFINISHED },
		.latency_ns = -1,
	};

	if (!call.key.epoch || !outcome_wanted(OUTCOME_UNFINISHED))
		return;
	describe(&call, task, NULL);
	add_to_shared(&call);
}

SEC("tp_btf/sys_enter")
int BPF_PROG(syscalls_enter, struct pt_regs *regs, long number)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 call = call_of(task, regs, number);
	struct caller *caller = bpf_task_storage_get(&callers, task, NULL, 0);
	bool named = (caller && caller->named) || target_names(task);
	bool wanted = named && target_matches(task);

	if (!wanted && !call_is(call, CALL_EXECS))
		return 0;
	if (call_is(call, CALL_EXITS)) {
		if (call_wanted(call))
			count_exit(task, call);
		return 0;
	}
	caller = caller ?: caller_new(task);
	if (!caller)
		return 0;
	caller->named = named;
	/* Even a call that is not listed is noted, or its return would count without an entry. */
	caller->call = call;
	caller->on_trial = !wanted;
	caller->entered_ns = call_wanted(call) ? bpf_ktime_get_ns() : 1;
	return 0;
}

static __always_inline __u32 outcome_of(struct task_struct *task, long result)
{
	/* The call returns inside the kernel, but the thread will die before it sees that. */
	if (task->pending.signal.sig[0] & SIGKILL_MASK)
		return OUTCOME_UNFINISHED;
	return result < 0 && result >= -MAX_ERRNO ? -result : 0;
}

/* seccomp refuses a call before sys_enter, and a new task's first return is its parent's call. */
static __always_inline bool counts_without_entry(struct task_struct *task, struct pt_regs *regs,
						 const struct caller *caller, long result)
{
	return (caller || result) && syscall_number(regs) >= 0 && target_wants(task);
}

SEC("tp_btf/sys_exit")
int BPF_PROG(syscalls_exit, struct pt_regs *regs, long result)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct caller *caller = bpf_task_storage_get(&callers, task, NULL, 0);
	struct syscalls_call call = { .latency_ns = -1 };
	const struct window *window = window_get();
	struct syscalls_row *row;

	if (!window)
		return 0;
	if (caller && caller->entered_ns) {
		call.key.call = caller->call;
		if (call_wanted(caller->call))
			call.latency_ns = time_in_call(caller, window);
		caller->entered_ns = 0;
		if (caller->on_trial && !target_wants(task))
			return 0;
	} else if (counts_without_entry(task, regs, caller, result)) {
		call.key.call = call_of(task, regs, syscall_number(regs));
	} else {
		return 0;
	}
	if (call.key.call & CALL_COMPAT)
		result = (int)result;
	call.key.epoch = READ_ONCE(window->epoch);
	call.key.outcome = outcome_of(task, result);
	if (!epoch_is_open(call.key.epoch) || !call_wanted(call.key.call) ||
	    !outcome_wanted(call.key.outcome))
		return 0;
	call.returned = call.key.outcome ? 0 : result;
	describe(&call, task, caller);
	row = earned_row(&call.key, caller);
	if (row)
		row_add(row, &call, false);
	else
		add_to_shared(&call);
	return 0;
}

/* Run once the hooks are live, for the threads that were in a call by then. */
SEC("iter/task")
int syscalls_adopt(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct caller asleep = { .entered_ns = 1 };
	struct pt_regs *regs;

	if (!task || task->flags & PF_NO_USER_CODE || !(task->__state & TASK_ASLEEP) ||
	    !target_wants(task))
		return 0;
	regs = task_regs(task);
	if (syscall_number(regs) < 0)
		return 0;
	asleep.call = call_of(task, regs, syscall_number(regs));
	asleep.pid = task_pid(task);
	/* A thread that has been through a hook since keeps the record it made there. */
	bpf_task_storage_get(&callers, task, &asleep, BPF_LOCAL_STORAGE_GET_F_CREATE);
	return 0;
}

/* Run at the end, for the threads that are in a call still. */
SEC("iter/task")
int syscalls_pending(struct bpf_iter__task *ctx)
{
	struct syscalls_call call = { .key.outcome = OUTCOME_UNFINISHED };
	const struct window *window = window_get();
	struct task_struct *task = ctx->task;
	struct caller *caller;

	if (!task || !window || task == bpf_get_current_task_btf())
		return 0;
	caller = bpf_task_storage_get(&callers, task, NULL, 0);
	if (!caller || !caller->entered_ns || caller->on_trial || !call_wanted(caller->call) ||
	    !outcome_wanted(OUTCOME_UNFINISHED))
		return 0;
	call.key.call = caller->call;
	call.latency_ns = window->edge_ns[window->epoch % WINDOW_EDGES] -
			  max(caller->entered_ns, window->opened_ns);
	if (call.latency_ns < 0)
		return 0;
	describe(&call, task, caller);
	bpf_seq_write(ctx->meta->seq, &call, sizeof(call));
	return 0;
}
