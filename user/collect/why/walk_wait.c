// SPDX-License-Identifier: MIT
/* Explains why a thread was blocked: by what it waited on, and by who or what ended the wait. */
#include "collect/why/walk_private.h"

/* A wait that ends in a timeout this long is a long poll's. A shorter one is a way to sleep. */
#define LONG_POLL_NS (950 * NSEC_PER_MSEC)
/* From the end of a wait to the read that it was for, if other waits come between. */
#define READ_DELAY_NS (50 * NSEC_PER_MSEC)
/* Data can come while a thread is on its way to sleep. */
#define EARLY_DATA_NS (50 * NSEC_PER_USEC)
#define DELIVERY_NS (50 * NSEC_PER_USEC)
#define EXIT_NS (50 * NSEC_PER_MSEC)
#define MAX_GENERATIONS 4
#define MAX_WAITS_SEARCHED 64
#define MAX_STACKS_SEARCHED 32
#define LIKE_LENGTH_FACTOR 4
/* The code chose the length of a wait that times out, so that says more about which code it was. */
#define LIKE_TIMEOUT_FACTOR 2

static struct link link_of(const struct blocking *blocking, enum link_kind kind)
{
	const struct past_wait *wait = blocking->wait;

	return (struct link){
		.kind = kind,
		.thread = blocking->thread,
		.stack = blocking->stack,
		.file = wait->object_type == OBJECT_FUTEX ? 0 : wait->object,
		.length_ns = wait->woken_ns - blocking->start_ns,
	};
}

static bool is_like(const struct past_wait *a, const struct past_wait *b)
{
	uint64_t a_ns = a->woken_ns - a->start_ns, b_ns = b->woken_ns - b->start_ns;
	uint64_t factor = a->waker_kind == WAKER_TIMER ? LIKE_TIMEOUT_FACTOR : LIKE_LENGTH_FACTOR;

	return a->reason == b->reason && a->waker_kind == b->waker_kind &&
	       MAX(a_ns, b_ns) / factor < MIN(a_ns, b_ns);
}

/* Not every wait has a stack. One like it in the same thread probably had the same purpose. */
static enum wait_purpose purpose_of(const struct blocking *blocking)
{
	const struct thread_history *thread = blocking->thread;
	size_t at = timeline_before(thread->wait_stacks, blocking->start_ns);
	size_t end = MIN(at + MAX_STACKS_SEARCHED / 4, thread->wait_stacks.nr);

	if (blocking->stack || blocking->serves_many ||
	    blocking->wait->woken_ns - blocking->start_ns < NSEC_PER_MSEC)
		return stack_wait_purpose(blocking->stack);
	for (size_t i = end; i && end - i < MAX_STACKS_SEARCHED; i--) {
		const struct timed_stack *other = &thread->wait_stacks.items[i - 1];
		size_t index = timeline_before(thread->waits, other->time_ns);

		if (index < thread->waits.nr &&
		    is_like(&thread->waits.items[index], blocking->wait))
			return stack_wait_purpose(other->stack);
	}
	return PURPOSE_UNKNOWN;
}

/* What the thread did to a socket next, if that follows from this wait. */
static const struct transfer *transfer_after(const struct blocking *blocking)
{
	const struct thread_history *thread = blocking->thread;
	const struct past_wait *wait = blocking->wait;
	size_t at = timeline_before(thread->transfers, wait->woken_ns);
	const struct transfer *next;

	if (at == thread->transfers.nr || !may_be_on_socket(wait) ||
	    wait->waker_kind == WAKER_TIMER)
		return NULL;
	next = &thread->transfers.items[at];
	if (next->time_ns > wait->end_ns + READ_DELAY_NS &&
	    timeline_before(thread->waits, next->time_ns) >
		    (size_t)(wait - thread->waits.items) + 1 &&
	    !(next->arrived_ns && next->arrived_ns <= wait->woken_ns))
		return NULL;
	return next;
}

/* Some drivers deliver a packet in whatever thread hands it to them. */
static bool came_just_before(uint64_t time_ns, const struct past_wait *wait)
{
	return wait->woken_ns - time_ns < DELIVERY_NS;
}

/* TCP wakes a reader from a softirq. A Unix socket does it in the thread that writes. */
static bool was_woken_by(struct trail trail, const struct blocking *blocking,
			 const struct transfer *read)
{
	const struct thread_history *waker = trail_thread(trail, blocking->wait->waker_tid);
	const struct connection *connection = read->connection;

	if (read->event != MESSAGE_READ || read->arrived_ns + EARLY_DATA_NS < blocking->start_ns)
		return false;
	if (blocking->wait->waker_kind != WAKER_THREAD)
		return true;
	if (connection->transport != TRANSPORT_UNIX)
		return came_just_before(read->arrived_ns, blocking->wait);
	return !waker || !connection->peer || connection->peer->pid == waker->pid;
}

static bool keeps_worker(struct trail trail, const struct past_wait *wait)
{
	return wait->reason == WAIT_NETWORK && trail.link != NO_LINK &&
	       trail.walk->links[trail.link].kind == LINK_WORKER;
}

/* A server that waits for a request is idle, unless it keeps others waiting meanwhile. */
static void explain_wait_for_client(struct trail trail, const struct blocking *blocking,
				    const struct transfer *read, struct stretch stretch)
{
	const struct transfer *source = transfer_source(read);
	struct link link = link_of(blocking, LINK_CLIENT);

	link.waker = source ? trail_thread(trail, source->tid) : NULL;
	if (!trail.holds_lock && !keeps_worker(trail, blocking->wait))
		trail_end(trail, link_of(blocking, LINK_IDLE), stretch);
	else if (source && source->tid)
		explain_thread(trail_extend(trail, link, stretch), link.waker, stretch);
	else
		trail_end(trail, link, stretch);
}

static bool explain_socket(struct trail trail, const struct blocking *blocking,
			   struct stretch stretch)
{
	const struct transfer *next = transfer_after(blocking);
	const struct connection *connection = next ? next->connection : NULL;
	struct link link = link_of(blocking, LINK_CALL);

	if (!next)
		return false;
	if (was_woken_by(trail, blocking, next)) {
		if (connection->is_server)
			explain_wait_for_client(trail, blocking, next, stretch);
		else
			explain_reply(trail, link, next, stretch);
		return true;
	}
	if (next->event != MESSAGE_WRITTEN ||
	    (blocking->wait->waker_kind != WAKER_INTERRUPT &&
	     !came_just_before(connection->connected_ns, blocking->wait)))
		return false;
	/* It waited to be connected, or for room to write. */
	if (connection->is_server)
		link.kind = LINK_CLIENT;
	else if (connection->connected_ns >= blocking->start_ns)
		link.kind = LINK_CONNECT;
	link.object = connection->is_server ? NULL : connection->name;
	trail_end(trail, link, stretch);
	return true;
}

struct connection *last_call(const struct thread_history *thread, uint64_t time_ns)
{
	size_t end = timeline_before(thread->transfers, time_ns);
	const struct transfer *last = end ? &thread->transfers.items[end - 1] : NULL;

	if (!last || !transfer_is_call(last))
		return NULL;
	/* An attempt to connect ends as its socket gets a port, or is closed. */
	return last->connection->replaced_ns && last->connection->replaced_ns < time_ns
		       ? NULL
		       : last->connection;
}

struct connection *unanswered_call(struct trail trail, const struct thread_history *thread,
				   uint64_t time_ns)
{
	const struct thread_history *leader = trail_thread(trail, thread->pid);
	/* Of a call from before the trace, only the process is known. */
	uint64_t address = thread->old_call ?: leader ? leader->old_call : 0;
	struct connection *call;

	if (timeline_before(thread->transfers, time_ns))
		return last_call(thread, time_ns);
	HASH_FIND(hh, trail.walk->history->by_address, &address, sizeof(address), call);
	return connection_has_open_call(call) && call->pid == thread->pid ? call : NULL;
}

static bool descends_from(struct trail trail, const struct thread_history *thread, uint32_t pid)
{
	for (int i = 0; thread && i < MAX_GENERATIONS; i++) {
		thread = trail_thread(trail, thread->parent_tid);
		if (thread && thread->pid == pid)
			return true;
	}
	return false;
}

/* A child that is older than the history is known by the end of the wait for it. */
static bool was_exit(const struct past_wait *wait, const struct thread_history *waker)
{
	return wait->reason == WAIT_EVENT && waker->last_ns < wait->woken_ns + EXIT_NS;
}

/* When @thread last read a request before @time_ns, or 0. */
static uint64_t request_read_ns(struct trail trail, const struct thread_history *thread,
				uint64_t time_ns)
{
	for (size_t i = timeline_before(thread->transfers, time_ns); i && trail_step(trail); i--) {
		const struct transfer *each = &thread->transfers.items[i - 1];

		if (each->event == MESSAGE_READ && each->connection->is_server)
			return each->time_ns;
	}
	return 0;
}

/*
 * Locks are not fair, so a holder may have come later than the waiter. What it did before its own
 * wait for the lock is then beside the point. Returns that wait, taken to be its longest.
 */
static const struct past_wait *
overtaking_wait(struct trail trail, const struct thread_history *holder, struct stretch stretch)
{
	uint64_t read_ns = request_read_ns(trail, holder, stretch.to_ns), longest_ns;
	const struct past_wait *longest = NULL;

	if (read_ns <= stretch.from_ns)
		return NULL;
	longest_ns = (stretch.to_ns - read_ns) / 4;
	for (size_t i = timeline_before(holder->waits, read_ns);
	     i < holder->waits.nr && holder->waits.items[i].woken_ns < stretch.to_ns; i++) {
		const struct past_wait *each = &holder->waits.items[i];

		if (is_on_futex(each) && each->waker_kind == WAKER_THREAD &&
		    each->woken_ns - each->start_ns > longest_ns) {
			longest_ns = each->woken_ns - each->start_ns;
			longest = each;
		}
	}
	return longest;
}

static void explain_holders(struct trail trail, const struct thread_history *holder,
			    struct stretch stretch)
{
	trail.nr_holders++;
	while (holder && stretch_length(stretch) && trail_step(trail)) {
		const struct past_wait *overtaking = overtaking_wait(trail, holder, stretch);
		struct stretch held = take_from(&stretch, overtaking ? overtaking->woken_ns : 0);
		uint64_t queued_ns = 0;

		trail.queued_ns = &queued_ns;
		explain_thread(trail, holder, held);
		trail_note_turn(trail, stretch_length(held) - queued_ns);
		holder = overtaking ? trail_thread(trail, overtaking->waker_tid) : NULL;
	}
	leave_unexplained(trail, holder, stretch);
}

/* Processes that share a lock in memory wake each other with a signal. */
static bool is_known_lock(const struct blocking *blocking, enum wait_purpose purpose,
			  const struct thread_history *waker)
{
	const struct thread_history *thread = blocking->thread;

	if (purpose != PURPOSE_UNKNOWN)
		return purpose == PURPOSE_LOCK;
	return blocking->wait->reason == WAIT_LOCK ||
	       (blocking->wait->reason == WAIT_POLL && waker && waker->pid != thread->pid &&
		!strcmp(waker->process_comm, thread->process_comm));
}

static bool is_in_same_queue(struct trail trail, const struct link *link)
{
	const struct link *last = trail.queued_ns ? &trail.walk->links[trail.link] : NULL;

	return last && last->kind != LINK_CHILD && link->kind != LINK_CHILD &&
	       last->file == link->file &&
	       !strcmp(last->thread->process_comm, link->thread->process_comm);
}

static void explain_waker(struct trail trail, const struct blocking *blocking,
			  const struct thread_history *waker, struct stretch stretch)
{
	enum wait_purpose purpose = purpose_of(blocking);
	bool is_lock = is_known_lock(blocking, purpose, waker);
	struct link link = link_of(blocking, LINK_THREAD);

	link.waker = waker;
	if (is_lock || (is_on_futex(blocking->wait) && purpose == PURPOSE_UNKNOWN))
		link.kind = LINK_LOCK;
	else if (waker && waker->pid != link.thread->pid &&
		 (descends_from(trail, waker, link.thread->pid) || was_exit(blocking->wait, waker)))
		link.kind = LINK_CHILD;
	if (!waker) {
		trail_end(trail, link, stretch);
		return;
	}
	/* This thread is idle until that one, which waits for it, gives it more to do. */
	if (trail_has_passed(trail, waker)) {
		trail_end(trail, link_of(blocking, LINK_IDLE), stretch);
		return;
	}
	/* News from a thread that serves no request comes when it comes. */
	if (purpose == PURPOSE_NOTIFICATION && trail.link == NO_LINK &&
	    link.length_ns >= LONG_NOTIFICATION_NS &&
	    !request_read_ns(trail, waker, blocking->wait->woken_ns)) {
		trail_end(trail, link_of(blocking, LINK_IDLE), stretch);
		return;
	}
	/* A lock is handed along its queue, which is one link however long it is. */
	if (is_in_same_queue(trail, &link))
		*trail.queued_ns += stretch_length(stretch);
	else
		trail = trail_extend(trail, link, stretch);
	if (trail.link == NO_LINK)
		return;
	trail.holds_lock = is_lock;
	explain_holders(trail, waker, stretch);
}

/* Outside HTTP, an event loop that lets a request wait for a timer was asked to. */
static bool is_blocking_pop(struct trail trail, const struct blocking *blocking)
{
	return trail.link == NO_LINK && trail.walk->may_block &&
	       blocking->wait->flags & WAIT_IN_EVENT_LOOP;
}

static void explain_timeout(struct trail trail, const struct blocking *blocking,
			    struct stretch stretch)
{
	enum wait_purpose purpose = purpose_of(blocking);
	uint64_t long_ns = purpose == PURPOSE_NOTIFICATION ? LONG_NOTIFICATION_NS : LONG_POLL_NS;
	struct link link = link_of(blocking, LINK_SLEEP);

	if (purpose == PURPOSE_RESOURCE)
		link.kind = LINK_THREAD;
	else if (purpose == PURPOSE_LOCK)
		link.kind = LINK_LOCK;
	else if (purpose != PURPOSE_SLEEP &&
		 (link.length_ns >= long_ns || is_blocking_pop(trail, blocking) ||
		  blocking->start_ns <= trail.walk->history->start_ns))
		link.kind = LINK_IDLE;
	trail_end(trail, link, stretch);
}

/* Whoever came out of a wait on the same futex last has probably had it since. */
static const struct thread_history *likely_holder(struct trail trail,
						  const struct blocking *blocking)
{
	const struct thread_history *found = trail_thread(trail, blocking->wait->other_tid);
	uint64_t latest_ns = 0;

	if (found || blocking->wait->object_type != OBJECT_FUTEX)
		return found;
	for (const struct thread_history *each = trail.walk->history->threads; each;
	     each = each->hh.next) {
		for (size_t i = each->waits.nr;
		     each->pid == blocking->thread->pid && each != blocking->thread && i &&
		     each->waits.nr - i < MAX_WAITS_SEARCHED;
		     i--) {
			const struct past_wait *wait = &each->waits.items[i - 1];

			if (wait->object == blocking->wait->object &&
			    wait->waker_kind == WAKER_THREAD && wait->woken_ns > latest_ns) {
				latest_ns = wait->woken_ns;
				found = each;
			}
		}
	}
	return found;
}

/* Nobody has ended it, so there is only what it waits on to go by. */
static void explain_open_wait(struct trail trail, const struct blocking *blocking,
			      struct stretch stretch)
{
	enum wait_purpose purpose = purpose_of(blocking);
	const struct past_wait *wait = blocking->wait;
	struct link link = link_of(blocking, LINK_IDLE);
	const struct thread_history *holder = NULL;

	if (purpose == PURPOSE_SLEEP)
		link.kind = LINK_SLEEP;
	else if (is_known_lock(blocking, purpose, NULL) ||
		 (is_on_futex(wait) && purpose == PURPOSE_UNKNOWN && link.stack &&
		  !blocking->thread->schedules_tasks))
		link.kind = LINK_LOCK;
	else if (purpose == PURPOSE_RESOURCE || wait->reason == WAIT_PIPE ||
		 wait->reason == WAIT_EVENT)
		link.kind = LINK_THREAD;
	else if (keeps_worker(trail, wait))
		link.kind = LINK_CLIENT;
	if (link.kind == LINK_LOCK && !trail.holds_lock)
		holder = likely_holder(trail, blocking);
	if (!holder) {
		trail_end(trail, link, stretch);
		return;
	}
	link.is_inferred = true;
	trail = trail_extend(trail, link, stretch);
	trail.holds_lock = true;
	trail_note_turn(trail, stretch_length(stretch));
	explain_thread(trail, holder, stretch);
}

void explain_blocking(struct trail trail, const struct blocking *blocking, struct stretch stretch)
{
	static const enum link_kind by_reason[NR_WAIT_REASONS] = {
		[WAIT_DISK] = LINK_DISK,          [WAIT_MOUNT] = LINK_DISK,
		[WAIT_PAGE_IN] = LINK_PAGE_FAULT, [WAIT_SWAP] = LINK_PAGE_FAULT,
		[WAIT_TIMER] = LINK_SLEEP,        [WAIT_STOPPED] = LINK_STOPPED,
		[WAIT_TRACED] = LINK_STOPPED,     [WAIT_FROZEN] = LINK_STOPPED,
	};
	const struct past_wait *wait = blocking->wait;
	const struct connection *call = NULL;

	if (!stretch_length(stretch))
		return;
	if (by_reason[wait->reason]) {
		trail_end(trail, link_of(blocking, by_reason[wait->reason]), stretch);
		return;
	}
	if (explain_socket(trail, blocking, stretch))
		return;
	if (may_be_on_socket(wait) && wait->waker_kind != WAKER_THREAD && !blocking->serves_many)
		call = unanswered_call(trail, blocking->thread, blocking->start_ns);
	if (call)
		explain_no_reply(trail, link_of(blocking, LINK_CALL), call, stretch);
	else if (wait->waker_kind == WAKER_THREAD)
		explain_waker(trail, blocking, trail_thread(trail, wait->waker_tid), stretch);
	else if (wait->waker_kind == WAKER_TIMER)
		explain_timeout(trail, blocking, stretch);
	else if (wait->flags & WAIT_IS_OPEN)
		explain_open_wait(trail, blocking, stretch);
	else
		trail_end(trail,
			  link_of(blocking, may_be_on_socket(wait) ? LINK_IDLE : LINK_UNEXPLAINED),
			  stretch);
}
