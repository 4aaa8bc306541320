/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * Times waits where no function can be hooked. The only tracepoints that accept() reaches are
 * those of every system call and of every allocation, which cost too much. Instead, queues are
 * checked for connections that have got their file: all of them by one timer, which runs while any
 * connection is queued, and the two latest as a connection arrives. A wait ended between the last
 * check that found it queued and the first check or close that found it gone. It is taken to end
 * halfway, or counted as lost if those two are far apart.
 */
#pragma once

#include "accept_waits.bpf.h"

#define CLOCK_MONOTONIC 1

/* Runs of the timer are a sixteenth of the newest connection's wait apart, and at least this. */
#define MIN_RUN_GAP_NS 50000
#define RUN_GAP_SHIFT 4
/* The timer runs once a millisecond, less if many queues wait, and may save up a second's worth. */
#define RUN_PRICE_NS 1000000
#define QUEUE_PRICE_NS 20000
#define SAVINGS_NS 1000000000
/* A wait's bounds may be this far apart, or as far as the lower one is long. */
#define MAX_UNCERTAINTY_NS 250000
/* With room for the CPUs that find the last one free at once. */
#define WATCHED_SLOTS (2 * MAX_LISTENERS)
#define MAX_QUEUES_PER_RUN 1024
#define MAX_ACCEPTS_PER_CHECK 256
#define MAX_JOINS_AT_ONCE 16

/* Connections are accepted in the order of their joining, in which they are numbered. */
struct queue {
	__u64 oldest;  /* in members, from which only the timer removes */
	__u64 waiting; /* the first not known to have left */
	__u64 next;    /* it and waiting may fall behind, as CPUs write them at once */
	__u64 joined_ns;
	__u64 checked_ns; /* when all from the first waiting on were last known to be queued */
	bool watched;
};

struct check_timer {
	struct bpf_timer timer;
};

struct position {
	__u64 listener_address;
	__u64 number;
};

/* The time tells it from a later socket at the same address. */
struct member {
	const struct sock *sk;
	__u64 since_ns;
};

GROWING_HASH(__u64, struct queue, MAX_LISTENERS) queues SEC(".maps");
GROWING_HASH(struct position, struct member, MAX_QUEUED) members SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct check_timer);
} check_timer SEC(".maps");

/*
 * A ring of the listeners that the timer's next run checks; a free slot is 0. Linux 6.1 allows
 * find_queued() no map of type queue.
 */
static __u64 watched[WATCHED_SLOTS];
static __u64 watched_head, watched_tail;

static __u64 last_joined_listener;
static __u64 newest_waiting_ns; /* the last join to a queue that this run found waiting */
static __u64 run_due_ns;        /* 0 if the timer is not running */
static __u64 runs_paid_until_ns;
static bool timer_is_ready;

static __always_inline bool is_accepted(const struct sock *sk)
{
	return BPF_CORE_READ(sk, sk_socket);
}

static __always_inline void end_wait_since_check(const struct sock *sk, const struct queued *entry,
						 __u32 epoch)
{
	const struct queue *queue = bpf_map_lookup_elem(&queues, &entry->listener_address);
	__u64 seen_ns = max(entry->since_ns, queue ? READ_ONCE(queue->checked_ns) : 0);
	__u64 since_ns = max(entry->since_ns, window_opened_ns());
	__u64 now = bpf_ktime_get_ns();

	seen_ns = max(seen_ns, since_ns);
	if (now <= seen_ns + max(seen_ns - since_ns, MAX_UNCERTAINTY_NS))
		end_wait(sk, entry, (seen_ns + now) / 2, epoch);
	else
		lose_wait(sk, epoch);
}

/* After the window has closed, that is left to end_last_waits(). */
static __always_inline void notice_accept(const struct sock *sk, const struct queued *entry)
{
	const struct window *window = window_get();
	__u32 epoch = window ? READ_ONCE(window->epoch) : 0;

	if (!(epoch & WINDOW_CLOSED))
		end_wait_since_check(sk, entry, epoch);
}

enum member_state {
	MEMBER_NONE,
	MEMBER_WAITS,
	MEMBER_LEFT,
};

/* Returns an enum member_state. */
__noinline int check_member(__u64 listener_address, __u64 number)
{
	struct position position = { listener_address, number };
	const struct member *found = bpf_map_lookup_elem(&members, &position);
	const struct queued *entry;
	struct member member;

	if (!found)
		return MEMBER_NONE;
	member = *found;
	entry = bpf_map_lookup_elem(&queued, &member.sk);
	if (!entry || entry->since_ns != member.since_ns)
		return MEMBER_LEFT;
	if (!is_accepted(member.sk))
		return MEMBER_WAITS;
	notice_accept(member.sk, entry);
	return MEMBER_LEFT;
}

/* Ends the waits of the connections that have left. Global, so that it is verified once. */
__noinline int check_queue(__u64 listener_address, __u64 now)
{
	struct queue *queue = bpf_map_lookup_elem(&queues, &listener_address);
	const struct window *window = window_get();
	int state = MEMBER_LEFT;
	__u64 number;

	/* end_last_waits() needs checked_ns as it was when the window closed. */
	if (!queue || !window || READ_ONCE(window->epoch) & WINDOW_CLOSED)
		return MEMBER_NONE;
	number = max(queue->waiting, queue->oldest);
	for (int i = 0; i < MAX_ACCEPTS_PER_CHECK; i++, number++) {
		state = check_member(listener_address, number);
		if (state != MEMBER_LEFT)
			break;
	}
	queue->waiting = number;
	if (state == MEMBER_WAITS)
		queue->checked_ns = now;
	return state;
}

static __always_inline __u64 nr_watched(void)
{
	return READ_ONCE(watched_tail) - READ_ONCE(watched_head);
}

/* If CPUs race here, a queue is checked twice in a run, which does no harm. */
static __always_inline void watch_queue(struct queue *queue, __u64 listener_address)
{
	if (READ_ONCE(queue->watched) || nr_watched() >= MAX_LISTENERS)
		return;
	WRITE_ONCE(queue->watched, true);
	WRITE_ONCE(watched[__sync_fetch_and_add(&watched_tail, 1) % WATCHED_SLOTS],
		   listener_address);
}

/* Checks the next watched queue, which stays watched until it is empty. */
__noinline int check_watched_queue(__u64 now)
{
	__u64 *slot = &watched[watched_head % WATCHED_SLOTS];
	__u64 address = READ_ONCE(*slot);
	struct queue *queue;
	int state;

	/* Another CPU has taken the slot, and has yet to fill it. */
	if (!address)
		return 0;
	WRITE_ONCE(*slot, 0);
	watched_head++;
	queue = bpf_map_lookup_elem(&queues, &address);
	if (!queue)
		return 0;
	WRITE_ONCE(queue->watched, false);
	state = check_queue(address, now);
	for (int i = 0; i < MAX_ACCEPTS_PER_CHECK && queue->oldest < queue->waiting; i++)
		bpf_map_delete_elem(&members, &(struct position){ address, queue->oldest++ });
	if (state == MEMBER_LEFT || queue->oldest < queue->waiting) {
		newest_waiting_ns = now;
		watch_queue(queue, address);
	} else if (state == MEMBER_WAITS) {
		newest_waiting_ns = max(newest_waiting_ns, queue->joined_ns);
		runs_paid_until_ns += QUEUE_PRICE_NS;
		watch_queue(queue, address);
	} else if (!listener_by_address(address)) {
		bpf_map_delete_elem(&queues, &address);
	}
	return 0;
}

/* Brings the next run forward, for a connection that joined at @joined_ns. */
static __always_inline void schedule_run(struct check_timer *timer, __u64 joined_ns, __u64 now)
{
	__u64 gap_ns = max((now - min(joined_ns, now)) >> RUN_GAP_SHIFT, MIN_RUN_GAP_NS);
	__u64 due_ns = max(now + gap_ns, runs_paid_until_ns);

	if (run_due_ns && run_due_ns <= due_ns)
		return;
	run_due_ns = due_ns;
	bpf_timer_start(&timer->timer, due_ns - now, 0);
}

static int run_checks(void *map, const __u32 *key, struct check_timer *timer)
{
	__u64 now = bpf_ktime_get_ns(), count;

	WRITE_ONCE(run_due_ns, 0);
	count = nr_watched();
	runs_paid_until_ns = max(runs_paid_until_ns, now - SAVINGS_NS) + RUN_PRICE_NS;
	newest_waiting_ns = count > MAX_QUEUES_PER_RUN ? now : 0;
	for (__u64 i = 0; i < MAX_QUEUES_PER_RUN && i < count; i++)
		check_watched_queue(now);
	if (nr_watched())
		schedule_run(timer, newest_waiting_ns ?: now, now);
	return 0;
}

static __always_inline void check_soon(struct queue *queue, __u64 listener_address, __u64 now)
{
	struct check_timer *timer = bpf_map_lookup_elem(&check_timer, &(__u32){ 0 });

	if (!timer)
		return;
	if (!timer_is_ready) {
		bpf_timer_init(&timer->timer, &check_timer, CLOCK_MONOTONIC);
		timer_is_ready = !bpf_timer_set_callback(&timer->timer, run_checks);
	}
	watch_queue(queue, listener_address);
	schedule_run(timer, now, now);
}

/* Claims the first free number, which takes no lock and leaves no gap. */
static __always_inline bool add_member(struct queue *queue, __u64 listener_address,
				       const struct member *member)
{
	struct position position = { listener_address, max(queue->next, queue->oldest) };

	for (int i = 0; i < MAX_JOINS_AT_ONCE; i++, position.number++) {
		if (!bpf_map_update_elem(&members, &position, member, BPF_NOEXIST)) {
			queue->next = position.number + 1;
			return true;
		}
	}
	return false;
}

/* After start_wait(). */
static __always_inline void watch_wait(const struct sock *sk, __u64 listener_address, __u64 now)
{
	struct queue *queue = tally_try(&queues, &listener_address);
	__u64 previous = READ_ONCE(last_joined_listener);

	/* Under load, the next connection comes sooner than the timer. */
	check_queue(listener_address, now);
	if (previous != listener_address) {
		check_queue(previous, now);
		WRITE_ONCE(last_joined_listener, listener_address);
	}
	if (!queue || !add_member(queue, listener_address, &(struct member){ sk, now })) {
		bpf_map_delete_elem(&queued, &sk);
		count_lost(LOST_MAP_FULL);
		return;
	}
	queue->joined_ns = now;
	check_soon(queue, listener_address, now);
}

/* The last check of a listener that has closed removes its queue. */
static __always_inline void unwatch_listener(const struct sock *listener)
{
	struct queue *queue = bpf_map_lookup_elem(&queues, &listener);

	if (queue)
		check_soon(queue, (__u64)listener, bpf_ktime_get_ns());
}
