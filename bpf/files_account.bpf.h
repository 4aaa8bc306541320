/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * Adds an operation up. Most files are used a few times and never again, so at first each operation
 * goes to asp as an event, with the file's name. A key that keeps coming gets a row in the kernel,
 * and the busiest rows get a copy on the CPU.
 */
#pragma once

#include "file_in_use.bpf.h"
#include "files.h"
#include "growing_hash.bpf.h"
#include "hist.bpf.h"
#include "local_rows.bpf.h"
#include "short_lived.bpf.h"
#include "stack.bpf.h"

#define EVENTS_BEFORE_ROW 8
#define CALLS_BEFORE_LOCAL_ROW 256
#define NR_SIGHTINGS 65536
/* What an operation is taken to weigh, in nanoseconds or bytes, until it has ended. */
#define EXPECTED_WEIGHT 100000

/* One program can preempt another on a CPU, so each has its own buffer. */
enum files_hook {
	AT_CALL,
	AT_SWITCH,
	AT_PAGE_CACHE,
	AT_COMPLETION,
	AT_ITERATOR,
	NR_FILES_HOOKS,
};

const volatile struct files_config settings;

/* About one stack is taken for this much weight. Set by asp as it runs; with 0, all are. */
__u64 stack_period;

PERCPU_TALLY(files_local) local_rows SEC(".maps");
GROWING_HASH(struct files_key, struct files_row, 1) shared_rows SEC(".maps");
RING() records SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, NR_FILES_HOOKS);
	__type(key, __u32);
	__type(value, struct files_event);
} event_buffers SEC(".maps");

static __always_inline files_local *local_rows_of(__u32 epoch)
{
	return bpf_map_lookup_elem(&local_rows, &(__u32){ epoch % 2 });
}

/* All but the operation and its file. @pid is the task's, which takes a helper call to find. */
static __always_inline void io_describe(struct files_io *io, struct task_struct *task, __u32 pid)
{
	task_key_fill(&io->key.task, task, settings.by & ~BY_PID);
	task_label_fill(&io->label, task, settings.by);
	if (settings.by & BY_PID)
		io->key.task.pid = pid;
	task_key_group_by_name(&io->key.task, task);
}

static __always_inline void io_set_result(struct files_io *io, long result)
{
	io->sums.count = 1;
	if (result < 0)
		io->key.error = -result;
	else if (io->key.op <= FILE_WRITE)
		io->sums.bytes = result;
}

static __always_inline void row_add(struct files_row *row, const struct files_io *io,
				    const bool shared)
{
	row->label = io->label;
	counter_add(&row->sums.count, io->sums.count, shared);
	counter_add(&row->sums.bytes, io->sums.bytes, shared);
	if (io->sums.blocked_ns | io->sums.missed_bytes) {
		counter_add(&row->sums.blocked_ns, io->sums.blocked_ns, shared);
		counter_add(&row->sums.misses, io->sums.misses, shared);
		counter_add(&row->sums.missed_bytes, io->sums.missed_bytes, shared);
	}
	if (io->latency_ns >= 0)
		hist_record_in(&row->latency, io->latency_ns, shared);
}

/* Counts how often @key has come. A clash or a race only delays its row. */
static __always_inline bool key_deserves_row(const struct files_key *key)
{
	static __u32 sightings[NR_SIGHTINGS];
	__u64 hash = 0;
	__u32 *slot, seen;

	for (__u32 i = 0; i < sizeof(*key) / 8; i++)
		hash = hash_mix(hash, ((const __u64 *)key)[i]);
	slot = &sightings[hash % NR_SIGHTINGS];
	seen = READ_ONCE(*slot);
	seen = seen >> 8 == hash >> 40 ? seen + 1 : hash >> 40 << 8;
	WRITE_ONCE(*slot, seen);
	return (seen & 0xff) % EVENTS_BEFORE_ROW == EVENTS_BEFORE_ROW - 1;
}

static __always_inline struct files_event *event_begin(const struct files_io *io, __u32 hook)
{
	struct files_event *event = bpf_map_lookup_elem(&event_buffers, &hook);

	if (!event)
		return NULL;
	event->kind = FILES_EVENT;
	event->io = *io;
	return event;
}

static __always_inline __u64 event_size(const struct files_event *event)
{
	__u64 size = __builtin_offsetof(struct files_event, name.names) + event->name.head.size;

	barrier_var(size);
	return min(size, sizeof(*event));
}

/*
 * Returns whether the key is busy enough for a row on the CPU. Not static, so that it is verified
 * once.
 */
__noinline int io_account(const struct files_io *io, struct file_ref *ref, __u32 hook)
{
	struct files_event *event;
	struct files_row *row;
	bool wants_row;

	if (!io || !ref)
		return false;
	/* Older kernels take no key from the argument of a global function. */
	event = event_begin(io, hook);
	if (!event)
		return false;
	io = &event->io;
	row = bpf_map_lookup_elem(&shared_rows, &io->key);
	if (row && !io->token) {
		row_add(row, io, true);
		return row->sums.count >= CALLS_BEFORE_LOCAL_ROW;
	}
	file_name_fill(&event->name.head, ref, FILES_PATH_LIMIT);
	wants_row = !row && key_deserves_row(&io->key);
	if (wants_row)
		event->kind = FILES_FIRST_OF_ROW;
	if (ring_output(&records, event, event_size(event), bpf_ktime_get_ns()) && wants_row)
		tally_try(&shared_rows, &io->key);
	return false;
}

/*
 * Draws an operation of @weight with a chance of min(1, weight / period), and returns the weight
 * that it then stands for, or 0. A filling ring raises the period before asp can react.
 */
static __always_inline __u64 stack_draw(__u64 weight)
{
	__u64 period = READ_ONCE(stack_period), random = bpf_get_prandom_u32();

	if (weight < period && random * period >> 32 >= weight)
		return 0;
	weight = max(weight, period);
	period = min(period << ring_fill(&records) / 3, FILES_MAX_PERIOD);
	if (weight < period && (__u64)bpf_get_prandom_u32() * period >> 32 >= weight)
		return 0;
	return max(weight, period);
}

/* Sends the current task's stack. Returns @token, or 0 if there was no room. */
static __noinline __u64 stack_send(void *ctx, __u64 token)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct files_stack *record = stack_capture(&records, ctx, sizeof(*record));

	if (!record)
		return 0;
	record->kind = FILES_STACK;
	record->token = token;
	task_key_fill(&record->task, task, target.by | BY_COMM);
	task_key_group_by_name(&record->task, task);
	stack_submit(record, sizeof(*record));
	return token;
}

/* For an operation whose weight is still unknown. Returns for how many it stands, or 0. */
static __always_inline __u32 stack_send_early(void *ctx, __u64 token)
{
	__u64 period = READ_ONCE(stack_period) << ring_fill(&records) / 3;
	__u32 odds = min(period, FILES_MAX_PERIOD) / EXPECTED_WEIGHT + 1;

	return bpf_get_prandom_u32() % odds || !stack_send(ctx, token) ? 0 : odds;
}

/* Once that operation has ended. */
static __always_inline void io_claim_stack(struct files_io *io, __u64 token, __u32 odds)
{
	if (!settings.stacks || !odds)
		return;
	io->token = token;
	io->weight = odds * (settings.stacks == WEIGH_TIME ? io->latency_ns : io->sums.bytes);
}
