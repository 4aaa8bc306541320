/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* The rows of calls and of Unix services, and what all parts of asp-red have in common. */
#pragma once

#include "sockets.bpf.h"
#include "transfers.bpf.h"

#include "hist.bpf.h"
#include "red.h"
#include "short_lived.bpf.h"

#define RCV_SHUTDOWN 1

#define HTTP_STATUS_SIZE (sizeof("HTTP/1.1 500") - 1)

/* What has waited long is looked at only in every so many sweeps. */
#define THOROUGH_SWEEP 16

/* Of a TCP connection. */
enum exchange {
	EXCHANGE_IDLE,
	EXCHANGE_NEW,     /* nothing seen yet; request_ns is when the connection was made */
	EXCHANGE_PENDING, /* a request waits for its reply */
	EXCHANGE_UNCLEAR, /* the server has closed on it, but the client's FIN may be on its way */
	EXCHANGE_OVER,    /* it has failed, which it does once at most, or said goodbye */
};

struct row {
	struct row_key key;
	struct task_label label;
};

struct sweep {
	__u64 now_ns;
	__u32 epoch;
	bool is_thorough;
};

/* A sweep visits every bucket, however few entries there are. This lets it skip an empty map. */
static __always_inline void sweep_request(bool *is_wanted)
{
	if (!READ_ONCE(*is_wanted))
		WRITE_ONCE(*is_wanted, true);
}

GROWING_HASH(struct row_key, struct request_tally, 8192) rows SEC(".maps");
/* Who last took a call to each server. */
LRU_HASH(struct callee_key, struct owner, 4096) callees SEC(".maps");

/* A service of the target has replied from a process that is not. */
bool has_unread_replies;

/* Global functions take no pointer of the kernel's. This makes a number of one. */
static __always_inline __u64 address_of(const struct sock *sk)
{
	__u64 address;

	bpf_probe_read_kernel(&address, sizeof(address), &sk);
	return address;
}

/* Only then may the first bytes of its transfers be looked at. */
static __always_inline bool current_is_target(void)
{
	struct task_struct *task = bpf_get_current_task_btf();

	return target_wants(task) && task_pid(task);
}

static __always_inline bool transfer_is_5xx(void)
{
	union transfer_head head = transfer_head(transfer_data());

	return http_status_of(&head) >= 500;
}

__noinline int current_owner(struct owner *owner)
{
	if (owner)
		owner_fill(owner, bpf_get_current_task_btf());
	return 0;
}

static __always_inline void row_set_caller(struct row *row, const struct owner *owner,
					   bool short_lived)
{
	struct task_key *task = &row->key.task;

	*task = owner->key;
	row->label = owner->label;
	if (target.by && !(target.by & BY_PID)) {
		task->pid = 0;
	} else if (short_lived && task->pid) {
		task->pid = 0;
		task->short_lived = true;
		__builtin_memcpy(task->comm, owner->label.comm, COMM_SIZE);
	}
}

__noinline int row_set_current_caller(struct row *row)
{
	struct owner owner = {};

	current_owner(&owner);
	if (row)
		row_set_caller(row, &owner, task_is_short_lived(bpf_get_current_task_btf()));
	return 0;
}

static __always_inline struct request_tally *row_tally(const struct row *row)
{
	struct request_tally *tally;
	struct row_key key; /* Linux 6.1 takes no key from a global function's argument */

	if (!row || !row->key.epoch)
		return NULL;
	key = row->key;
	key.shard = bpf_get_smp_processor_id() % ROW_SHARDS;
	tally = tally_get(&rows, &key);
	if (tally)
		tally->owner.label = row->label;
	return tally;
}

/* These count in the epoch of the row's key. */
__noinline int row_count_request(const struct row *row)
{
	struct request_tally *tally = row_tally(row);

	if (tally)
		__sync_fetch_and_add(&tally->requests, 1);
	return 0;
}

__noinline int row_count_reply(const struct row *row, __u64 request_ns)
{
	__u64 duration_ns = bpf_ktime_get_ns() - request_ns;
	struct request_tally *tally = row_tally(row);

	if (tally)
		hist_record(&tally->duration_ns, duration_ns);
	return 0;
}

__noinline int row_count_error(const struct row *row, __u64 error)
{
	struct request_tally *tally = row_tally(row);

	if (tally && error < NR_REQUEST_ERRORS)
		__sync_fetch_and_add(&tally->errors[error], 1);
	return 0;
}

/* A goodbye was counted as a request when it was sent. That is undone, unless it was reported. */
static __always_inline void tally_goodbye(struct request_tally *tally, __u32 epoch,
					  __u64 request_ns)
{
	const struct window *window = window_get();

	if (!tally || !window)
		return;
	__sync_fetch_and_add(&tally->goodbyes, 1);
	if (request_ns >= window->edge_ns[epoch % WINDOW_EDGES])
		__sync_fetch_and_add(&tally->requests, -1);
}

__noinline int row_count_goodbye(const struct row *row, __u64 request_ns)
{
	if (row)
		tally_goodbye(row_tally(row), row->key.epoch, request_ns);
	return 0;
}

static __always_inline void note_callee(const struct callee_key *key, const struct owner *owner)
{
	const struct owner *known = bpf_map_lookup_elem(&callees, key);

	if (!known || known->key.pid != owner->key.pid)
		bpf_map_update_elem(&callees, key, owner, BPF_ANY);
}
