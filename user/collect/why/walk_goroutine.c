// SPDX-License-Identifier: MIT
/*
 * Explains the time for which a request's goroutine was seen parked. Its threads' wake-ups say when
 * that ended, and its stack says what it was for.
 */
#include "collect/why/parks.h"
#include "collect/why/walk_private.h"
#include "model/stack_code.h"

#define PARKS_PER_STEP 16
#define MAX_THREADS 256

static size_t count_parks(const struct process_parks *process)
{
	return process->ended.nr + process->nr;
}

/* They are in order of their last look. */
static const struct park *park_at(const struct process_parks *process, size_t index)
{
	return index < process->ended.nr ? &process->ended.items[index]
					 : &process->current[index - process->ended.nr];
}

/* The index of the first park that was seen at @time_ns or later. The caller goes on from there. */
static size_t first_park(struct trail trail, const struct process_parks *process, uint64_t time_ns)
{
	size_t first = timeline_before(process->ended, time_ns);

	trail.walk->nr_steps += (count_parks(process) - first) / PARKS_PER_STEP;
	return first;
}

const struct park *last_park(struct trail trail, const struct request *request,
			     struct stretch stretch)
{
	const struct process_parks *process = parks_of(trail.walk->parks, request->connection->pid);
	uint32_t goroutine = process ? request_goroutine(request) : 0;
	const struct park *found = NULL;

	if (!goroutine)
		return NULL;
	for (size_t i = first_park(trail, process, stretch.from_ns); i < count_parks(process);
	     i++) {
		const struct park *each = park_at(process, i);

		if (each->goroutine == goroutine && each->stack &&
		    each->last_ns > stretch.from_ns && each->first_ns < stretch.to_ns)
			found = each;
	}
	return found && (found->kind != PARK_LIBRARY || stack_has_own_source(found->stack)) ? found
											    : NULL;
}

uint64_t park_end_ns(const struct park *park, uint64_t awake_ns)
{
	if (!park || awake_ns >= park->last_ns)
		return awake_ns;
	return park->after_ns ?: UINT64_MAX;
}

/* The threads of a process that use sockets. */
struct threads {
	const struct thread_history *items[MAX_THREADS];
	size_t nr;
};

static void find_threads(struct trail trail, uint32_t pid, struct threads *threads)
{
	threads->nr = 0;
	for (const struct thread_history *each = trail.walk->history->threads;
	     each && threads->nr < MAX_THREADS && trail_step(trail); each = each->hh.next) {
		if (each->pid == pid && each->transfers.nr)
			threads->items[threads->nr++] = each;
	}
}

typedef bool transfer_test(const struct transfer *transfer, const void *arg);

static const struct transfer *last_transfer(struct trail trail, const struct threads *threads,
					    struct stretch stretch, transfer_test *wanted,
					    const void *arg)
{
	const struct transfer *found = NULL;

	for (size_t i = 0; i < threads->nr; i++) {
		const struct transfer *first = threads->items[i]->transfers.items;
		const struct transfer *each =
			first + timeline_before(threads->items[i]->transfers, stretch.to_ns);

		while (each-- > first && each->time_ns > stretch.from_ns && trail_step(trail)) {
			if (!wanted(each, arg))
				continue;
			found = each;
			stretch.from_ns = each->time_ns;
		}
	}
	return found;
}

static bool is_of_goroutine(const struct transfer *transfer, const void *park)
{
	return transfer->goroutine == ((const struct park *)park)->goroutine;
}

/* A goroutine that uses a socket itself does so for no other. A library's come in pairs. */
static bool is_anothers(const struct transfer *call, const struct transfer *reply,
			const struct park *park)
{
	return call->goroutine == reply->goroutine && call->goroutine != park->goroutine;
}

static bool is_reply_to_call(const struct transfer *transfer)
{
	return transfer->arrived_ns && !(transfer->flags & MESSAGE_IS_END) &&
	       !transfer->connection->is_server;
}

static bool is_reply_from(const struct transfer *transfer, const void *server)
{
	return is_reply_to_call(transfer) && !strcmp(transfer->connection->name, server);
}

static bool is_reply_during(const struct transfer *transfer, const void *park)
{
	const struct transfer *call = is_reply_to_call(transfer) ? transfer_call(transfer) : NULL;

	return call && call->time_ns < ((const struct park *)park)->last_ns &&
	       !is_anothers(call, transfer, park);
}

/*
 * After the goroutine's last read or write, or the reply that a library took for it. With neither,
 * half way from the look before.
 */
static uint64_t park_start_ns(struct trail trail, const struct request *request,
			      const struct park *park, struct stretch stretch,
			      const struct thread_history **thread)
{
	struct stretch before = { MAX(stretch.from_ns, park->before_ns), park->first_ns };
	const struct park *earlier =
		last_park(trail, request, (struct stretch){ stretch.from_ns, park->first_ns });
	const struct transfer *last;
	struct threads threads;

	find_threads(trail, request->connection->pid, &threads);
	last = last_transfer(trail, &threads, before, is_of_goroutine, park);
	if (!last && earlier && earlier->kind == PARK_LIBRARY)
		last = last_transfer(trail, &threads, before, is_reply_during, earlier);
	if (last) {
		*thread = trail_thread(trail, last->tid);
		return last->time_ns + 1;
	}
	return before.from_ns + (before.from_ns > stretch.from_ns ? stretch_length(before) / 2 : 0);
}

/*
 * If @holder was waiting for a server, so were those before it, one call after another. That is how
 * the connections of a pool are used.
 */
static bool explain_calls(struct trail trail, uint32_t pid, const struct park *holder,
			  struct stretch stretch)
{
	struct link link = { .kind = LINK_CALL, .stack = holder->stack };
	const struct transfer *call, *reply;
	struct threads threads;
	const char *server;

	find_threads(trail, pid, &threads);
	call = last_transfer(trail, &threads,
			     (struct stretch){ holder->before_ns, holder->first_ns },
			     is_of_goroutine, holder);
	if (!call || call->connection->is_server)
		return false;
	server = call->connection->name;
	while ((reply = last_transfer(trail, &threads, stretch, is_reply_from, server)) &&
	       (call = transfer_call(reply))) {
		link.thread = trail_thread(trail, reply->tid);
		leave_unexplained(trail, link.thread, take_from(&stretch, reply->arrived_ns));
		trail_note_turn(trail, reply->time_ns - call->time_ns);
		explain_reply(trail, link, reply, take_from(&stretch, call->time_ns));
	}
	leave_unexplained(trail, link.thread, stretch);
	return true;
}

static bool is_in_function(const struct stack *stack, const struct frame *function)
{
	for (size_t i = 0; i < stack->depth; i++) {
		if (frame_same_function(stack->frames[i], function))
			return true;
	}
	return false;
}

/* Goroutines that may have ended a wait. */
struct suspects {
	const struct park *first;
	bool are_peers; /* they are in the function that waits */
	bool differ;    /* in their function */
	uint64_t longest_ns;
};

static void add_suspect(struct suspects *suspects, const struct park *park)
{
	const struct park *first = suspects->first ?: park;

	suspects->first = first;
	suspects->differ |=
		first->kind != park->kind ||
		!frame_same_function(stack_caller(first->stack), stack_caller(park->stack));
	suspects->longest_ns =
		MAX(suspects->longest_ns, park->last_ns - MIN(park->first_ns, park->last_ns));
}

/* Whether it is the kind of wait that could have held others up, and ended as theirs did. */
static bool may_have_gone_on(const struct park *park, bool by_timer)
{
	return park->kind != PARK_LIBRARY ||
	       (!by_timer && !stack_find(park->stack, FRAME_USER, "Accept"));
}

/*
 * Go's locks and channels have no owner. One who has got past the same place is the likeliest to
 * hold them up. Otherwise it is one who was parked meanwhile, and went on when the waiter did.
 */
static struct suspects find_suspects(struct trail trail, const struct process_parks *process,
				     const struct park *waiter, bool by_timer)
{
	const struct frame *function = stack_caller(waiter->stack);
	struct suspects peers = { .are_peers = true }, others = {};

	for (size_t i = first_park(trail, process, waiter->last_ns); i < count_parks(process);
	     i++) {
		const struct park *each = park_at(process, i);

		if (!each->stack || each->last_ns != waiter->last_ns ||
		    each->kind == waiter->kind || each->kind == PARK_LOCK ||
		    !stack_has_own_source(each->stack))
			continue;
		if (waiter->kind != PARK_CHANNEL && is_in_function(each->stack, function))
			add_suspect(&peers, each);
		else if (each->after_ns && may_have_gone_on(each, by_timer) &&
			 (waiter->kind != PARK_LOCK || each->first_ns <= waiter->first_ns))
			add_suspect(&others, each);
	}
	return peers.first ? peers : others;
}

/* Goes by the threads alone. Any call that they show is that of @caller, which may be NULL. */
static void explain_by_threads(struct trail trail, const struct request *request,
			       const struct thread_history *thread, const struct park *caller,
			       struct stretch stretch)
{
	struct request without_goroutine = *request;
	size_t first = trail.walk->nr_links;

	without_goroutine.writer = 0;
	explain_shared_handling(trail, thread, &without_goroutine, stretch);
	for (size_t i = first; caller && i < trail.walk->nr_links; i++) {
		struct link *link = &trail.walk->links[i];

		if (link->parent == trail.link && link->kind == LINK_CALL &&
		    caller->kind == PARK_LIBRARY)
			link->stack = caller->stack;
	}
}

static void explain_wait_for_others(struct trail trail, const struct request *request,
				    const struct park *park, const struct wake_up *wake_up,
				    struct stretch stretch)
{
	const struct process_parks *process = parks_of(trail.walk->parks, request->connection->pid);
	struct link link = { .kind = park->kind == PARK_LOCK ? LINK_LOCK : LINK_THREAD,
			     .thread = wake_up->thread,
			     .stack = park->stack,
			     .is_inferred = true };
	bool was_idle = wake_up->idle && !wake_up->reply;
	bool by_timer = was_idle && wake_up->idle->waker_kind == WAKER_TIMER;
	struct suspects suspects = find_suspects(trail, process, park, by_timer);
	const struct park *holder = suspects.differ ? NULL : suspects.first;

	if (park->kind == PARK_CHANNEL && was_idle &&
	    stretch_length(stretch) >= LONG_NOTIFICATION_NS) {
		link.kind = LINK_IDLE;
		trail_end(trail, link, stretch);
		return;
	}
	if (by_timer && !suspects.first) {
		/* With no one else to have ended it, the timer was its own. */
		link.kind = park->kind == PARK_CHANNEL && park->after_ns ? LINK_SLEEP : link.kind;
		trail_end(trail, link, stretch);
		return;
	}
	trail = trail_extend(trail, link, stretch);
	trail_note_turn(trail, suspects.are_peers || park->kind == PARK_POOL
				       ? suspects.longest_ns
				       : stretch_length(stretch));
	if (suspects.are_peers && holder && holder->kind == PARK_LIBRARY &&
	    explain_calls(trail, process->pid, holder, stretch))
		return;
	if (!by_timer && !(was_idle && holder && holder->kind == PARK_SLEEP)) {
		explain_by_threads(trail, request, wake_up->thread, holder, stretch);
		return;
	}
	link.kind = LINK_SLEEP;
	link.stack = holder && holder->kind != PARK_LIBRARY ? holder->stack : NULL;
	trail_end(trail, link, stretch);
}

const struct stack *park_caller(const struct park *park, const struct transfer *reply)
{
	const struct transfer *call = transfer_call(reply);

	return park && park->kind == PARK_LIBRARY && call && call->time_ns < park->last_ns
		       ? park->stack
		       : NULL;
}

bool explain_park(struct trail trail, const struct request *request, const struct park *park,
		  struct wake_up *wake_up, struct stretch *stretch)
{
	const struct transfer *call = wake_up->reply ? transfer_call(wake_up->reply) : NULL;
	const struct thread_history *before = trail_thread(trail, request->reader);
	struct stretch parked;

	if (!park || (call && (call->time_ns > park->last_ns || park->kind == PARK_LIBRARY) &&
		      !is_anothers(call, wake_up->reply, park)))
		return false;
	if (wake_up->idle && wake_up->idle->woken_ns < park->last_ns)
		wake_up->idle = NULL;
	if (wake_up->idle && wake_up->is_handed_over)
		return false;
	if (park->after_ns && park->after_ns < stretch->to_ns)
		leave_unexplained(trail, wake_up->thread, take_from(stretch, park->after_ns));
	parked = take_from(stretch, park_start_ns(trail, request, park, *stretch, &before));
	if (park->kind == PARK_SLEEP)
		trail_end(trail,
			  (struct link){ .kind = LINK_SLEEP,
					 .thread = wake_up->thread,
					 .stack = park->stack },
			  parked);
	else if (park->kind == PARK_LIBRARY)
		explain_by_threads(trail, request, wake_up->thread, call ? NULL : park, parked);
	else
		explain_wait_for_others(trail, request, park, wake_up, parked);
	wake_up->thread = before ?: wake_up->thread;
	return true;
}

bool explain_open_park(struct trail trail, const struct request *request, const struct park *park,
		       struct stretch stretch)
{
	static const enum link_kind kinds[] = {
		[PARK_CHANNEL] = LINK_IDLE,
		[PARK_POOL] = LINK_THREAD,
		[PARK_LOCK] = LINK_LOCK,
		[PARK_SLEEP] = LINK_SLEEP,
	};
	const struct thread_history *thread = trail_thread(trail, request->reader);

	if (!park || park->kind == PARK_LIBRARY)
		return false;
	leave_unexplained(trail, thread, take_from(&stretch, park->after_ns ?: UINT64_MAX));
	trail_end(
		trail,
		(struct link){ .kind = kinds[park->kind], .thread = thread, .stack = park->stack },
		take_from(&stretch, park_start_ns(trail, request, park, stretch, &thread)));
	leave_unexplained(trail, thread, stretch);
	return true;
}
