// SPDX-License-Identifier: (MIT OR GPL-2.0-only)
/*
 * Runs on plain uprobes at the entries and the return instructions of an allocator's functions.
 * A return belongs to the call that had the same stack pointer, so no return address is replaced.
 */
#include "target.bpf.h"
#include "alloc.h"
#include "stack.bpf.h"

#define CLONE_VM 0x100
#define MAP_ANONYMOUS 0x20
#define MAP_FAILED (~0ULL)
/* A call that is this far down the stack, or follows so many others, is not the allocator's. */
#define MAX_NESTED_BYTES 16384
#define MAX_NESTED_CALLS 16
#define MAX_DOUBLINGS 24

const volatile bool exact;

struct probing probing;
struct alloc_sampling sampling;
struct call_counts counts[ALLOC_MAX_PROCESSES];
__u64 hits[2 * ALLOC_MAX_LINKS];
__u64 capture_ns, nr_forks, nr_missed_returns;

/* The outermost call that a thread is in: operator new calls malloc, which calls mmap. */
struct call {
	__u64 sp; /* 0 if it is in none */
	__u64 pc;
	__u64 size;
	__u64 result_at;
	__u64 last_freed, freed_at;
	__u32 serial;
	__u16 kind;
	__u16 nr_nested;
};

TASK_STORAGE(struct call) calls SEC(".maps");

/* The sampled blocks whose frees are reported, each with the serial of its probing. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, struct block_key);
	__type(value, __u32);
} blocks SEC(".maps");

RING() records SEC(".maps");

static __always_inline struct call_counts *counts_of(union probe_cookie probe)
{
	return &counts[probe.slot % ALLOC_MAX_PROCESSES];
}

static __always_inline bool is_of_mappings(__u32 kind)
{
	return kind == PROBE_MMAP || kind == PROBE_MREMAP || kind == PROBE_MUNMAP;
}

/* operator delete passes its block on to free, and so may realloc. */
static __always_inline void count_free(struct call *call, union probe_cookie probe, __u64 address,
				       __u64 pc)
{
	bool is_repeat = address == call->last_freed && pc != call->freed_at;

	call->last_freed = is_repeat ? 0 : address;
	call->freed_at = pc;
	if (!is_repeat && !is_of_mappings(probe.kind))
		__sync_fetch_and_add(&counts_of(probe)->frees, 1);
}

static __always_inline void on_free(struct pt_regs *ctx, struct call *call,
				    union probe_cookie probe, __u32 weight)
{
	__u64 address = PT_REGS_PARM1(ctx);
	const struct block_key key = { address, probe.pid };
	__u32 epoch = window_epoch(), *serial;
	struct alloc_free *record;
	bool is_first;

	if (!epoch || !address)
		return;
	count_free(call, probe, address, PT_REGS_IP(ctx));
	serial = bpf_map_lookup_elem(&blocks, &key);
	if (!serial)
		return;
	is_first = *serial == probing.serial;
	bpf_map_delete_elem(&blocks, &key);
	record = ring_reserve(&records, sizeof(*record));
	if (!record)
		return;
	*record = (struct alloc_free){ RECORD_FREE, epoch, key, bpf_ktime_get_ns(),
				       .weight = WEIGHT_ONE };
	if (record->time_ns < probing.until_ns) {
		record->is_first = is_first;
		record->weight = is_first ? WEIGHT_ONE : max(weight, WEIGHT_ONE);
	}
	ring_submit(record);
}

/* A call that never returns, as when it throws, must not hide those that follow. */
static __always_inline bool is_nested(struct call *call, __u64 sp, __u64 pc)
{
	if (!call->sp || call->serial != probing.serial)
		return false;
	if (sp < call->sp && call->sp - sp < MAX_NESTED_BYTES &&
	    call->nr_nested++ < MAX_NESTED_CALLS)
		return true;
	/* The same stack pointer in another function is a tail call, which takes over. */
	if ((sp != call->sp || pc == call->pc) && probing.weight &&
	    bpf_ktime_get_ns() < probing.until_ns)
		__sync_fetch_and_add(&nr_missed_returns, 1);
	return false;
}

static __always_inline void on_entry(struct pt_regs *ctx, struct call *call,
				     union probe_cookie probe)
{
	__u64 first = PT_REGS_PARM1(ctx), second = PT_REGS_PARM2(ctx), third = PT_REGS_PARM3(ctx);
	__u64 fourth = PT_REGS_PARM4(ctx), size = second;

	if (is_nested(call, PT_REGS_SP(ctx), PT_REGS_IP(ctx)))
		return;
	call->sp = 0;
	switch (probe.kind) {
	case PROBE_MALLOC:
		size = first;
		break;
	case PROBE_CALLOC:
		size = first * second;
		break;
	case PROBE_MREMAP:
		size = third;
		__attribute__((fallthrough));
	case PROBE_REALLOC:
		on_free(ctx, call, probe, probing.weight);
		break;
	case PROBE_POSIX_MEMALIGN:
		size = third;
		break;
	case PROBE_MMAP:
		/* With no access, it only reserves addresses. */
		if (!(fourth & MAP_ANONYMOUS) || !(__u32)third)
			return;
		break;
	}
	call->sp = PT_REGS_SP(ctx);
	call->pc = PT_REGS_IP(ctx);
	call->size = size;
	call->result_at = first;
	call->serial = probing.serial;
	call->kind = probe.kind;
	call->nr_nested = 0;
}

/* 0 if the call failed. */
static __always_inline __u64 block_returned(struct pt_regs *ctx, const struct call *call,
					    __u32 kind)
{
	__u64 result = PT_REGS_RC(ctx), argument = PT_REGS_PARM1(ctx), address = 0;

	barrier_var(result); /* or clang picks between the fields' addresses, which is refused */
	if (kind == PROBE_RETURN_BY_MEMSET)
		return argument;
	if (call->kind != PROBE_POSIX_MEMALIGN)
		return result == MAP_FAILED ? 0 : result;
	if (!(int)result)
		bpf_probe_read_user(&address, sizeof(address), (void *)call->result_at);
	return address;
}

/* A burst, or a filling ring, lengthens the period before asp can react. */
static __always_inline __u64 current_period(void)
{
	__u64 taken = sampling.taken, quota = sampling.quota, fill = ring_fill(&records);
	__u64 doublings = taken > quota ? (taken - quota) / STACKS_PER_DOUBLING : 0;

	doublings += fill > 32 ? (fill - 32) / 2 : 0;
	return sampling.period << min(doublings, MAX_DOUBLINGS);
}

/* A block is sampled with a chance of its size over the period. */
static __always_inline bool is_drawn(__u64 size, __u64 period)
{
	__u64 draw = (__u64)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32();

	return draw % period < max(size, 1);
}

/* The header is filled in place: beside the stack walkers, Linux 6.1 has no room for a copy. */
static __always_inline void send_sample(struct pt_regs *ctx, struct task_struct *task,
					const struct call *call, const struct block_key *block,
					__u64 period)
{
	__u32 epoch = window_epoch(), serial = probing.serial, weight = probing.weight;
	__u64 now_ns = bpf_ktime_get_ns();
	struct alloc_sample *sample;
	struct stack_sample *stack;

	if (!epoch || !weight || now_ns >= probing.until_ns)
		return;
	sample = stack_capture(&records, ctx, sizeof(*sample));
	if (!sample)
		return;
	*sample = (struct alloc_sample){
		RECORD_SAMPLE,    epoch,           *block, .time_ns = now_ns, .size = call->size,
		.period = period, .weight = weight
	};
	task_key_fill(&sample->task, task, target.by | BY_PID | BY_COMM);
	sample->is_mapping = is_of_mappings(call->kind);
	if (now_ns < probing.follow_until_ns) {
		if (bpf_map_update_elem(&blocks, block, &serial, BPF_ANY))
			count_lost(LOST_MAP_FULL);
		else
			sample->follow_weight = probing.follow_weight;
	}
	/* All else is as it was on entry, and the function that was called has the better name. */
	stack = (void *)(sample + 1);
	stack->pc = call->pc;
#if defined(__TARGET_ARCH_x86)
	stack->regs[16] = call->pc;
#endif
	__sync_fetch_and_add(&capture_ns, stack->cost_ns);
	__sync_fetch_and_add(&sampling.taken, 1);
	stack_submit(sample, sizeof(*sample));
}

static __always_inline void on_return(struct pt_regs *ctx, struct task_struct *task,
				      struct call *call, union probe_cookie probe)
{
	struct block_key block = { .pid = probe.pid };
	__u64 period;

	if (call->sp != PT_REGS_SP(ctx))
		return;
	call->sp = call->last_freed = 0;
	block.address = block_returned(ctx, call, probe.kind);
	if (!window_epoch() || !block.address || call->serial != probing.serial)
		return;
	if (!is_of_mappings(call->kind))
		__sync_fetch_and_add(&counts_of(probe)->allocations, 1);
	period = exact ? 1 : current_period();
	if (is_drawn(call->size, period) && target_wants(task))
		send_sample(ctx, task, call, &block, period);
}

SEC("uprobe")
int alloc_probe(struct pt_regs *ctx)
{
	union probe_cookie probe = { bpf_get_attach_cookie(ctx) };
	struct task_struct *task = bpf_get_current_task_btf();
	struct call *call;

	if (probe.kind == PROBE_IGNORED)
		return 0;
	__sync_fetch_and_add(&hits[probe.counter % (2 * ALLOC_MAX_LINKS)], 1);
	call = bpf_task_storage_get(&calls, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!call)
		count_lost(LOST_NO_STORAGE);
	else if (probe.kind == PROBE_FREE || probe.kind == PROBE_MUNMAP)
		on_free(ctx, call, probe, probing.free_weight);
	else if (probe.kind == PROBE_RETURN || probe.kind == PROBE_RETURN_BY_MEMSET)
		on_return(ctx, task, call, probe);
	else
		on_entry(ctx, call, probe);
	return 0;
}

/* A forked child has a copy of the breakpoints, which asp then takes out. */
SEC("tp_btf/task_newtask")
int BPF_PROG(alloc_newtask, struct task_struct *child, __u64 flags)
{
	if (!(flags & CLONE_VM) && target_wants(bpf_get_current_task_btf()))
		__sync_fetch_and_add(&nr_forks, 1);
	return 0;
}
