// SPDX-License-Identifier: MIT
/* Explains what one thread did: it ran, waited for a CPU, or was blocked. */
#include "collect/why/walk_private.h"

/* A condition variable uses two words in turn. */
#define FUTEX_SPREAD 8
/* Waking takes this long even with a CPU to spare. */
#define WAKE_UP_NS (200 * NSEC_PER_USEC)
/* A send is noted as it returns, and can be preempted before that. */
#define SEND_RETURN_NS (50 * NSEC_PER_USEC)
#define MAX_SAMPLES_USED 32 /* of one run */

/* A wait whose record was lost would pass for part of the run around it. */
static bool may_hide_wait(struct trail trail, const struct thread_history *thread,
			  struct stretch run)
{
	size_t at = timeline_before(thread->waits, run.to_ns);
	const struct past_wait *next = at < thread->waits.nr ? &thread->waits.items[at] : NULL;

	return next ? next->flags & WAIT_FOLLOWS_LOST : trail.walk->history->lost_ns > run.from_ns;
}

static void explain_run(struct trail trail, const struct thread_history *thread,
			struct stretch stretch)
{
	size_t first = timeline_before(thread->cpu_stacks, stretch.from_ns);
	size_t nr = timeline_before(thread->cpu_stacks, stretch.to_ns) - first;
	size_t used = MIN(nr, MAX_SAMPLES_USED);
	struct link link = { .kind = LINK_RUNNING, .thread = thread };

	if (may_hide_wait(trail, thread, stretch)) {
		leave_unexplained(trail, thread, stretch);
		return;
	}
	for (size_t left = used; left; left--) {
		link.stack = thread->cpu_stacks.items[first + (left - 1) * nr / used].stack;
		link.kind = stack_collects_garbage(link.stack) ? LINK_GC : LINK_RUNNING;
		link.nr_samples = nr / used;
		trail_end(trail, link,
			  take_from(&stretch, stretch.to_ns - stretch_length(stretch) / left));
	}
	trail_end(trail, link, stretch);
}

static const struct past_wait *wait_before(const struct thread_history *thread, uint64_t time_ns)
{
	size_t end = timeline_before(thread->waits, time_ns);

	return end ? &thread->waits.items[end - 1] : NULL;
}

/* Each wait names the thread that had the CPU last, so the CPU's own past can be read backwards. */
static void explain_run_queue(struct trail trail, struct link queue, const struct past_wait *wait,
			      struct stretch stretch)
{
	const struct thread_history *other = trail_thread(trail, wait->other_tid);
	const struct connection *call =
		last_call(queue.thread, wait->start_ns)
			?: last_call(queue.thread, wait->end_ns + SEND_RETURN_NS);
	uint64_t until_ns = wait->end_ns;

	/* A server that is woken often takes its caller's CPU, at no loss to the caller. */
	if (other && call && call->peer && other->pid == call->peer->pid &&
	    wait->reason == WAIT_PREEMPTED && stretch_length(stretch) < QUICK_CALL_NS) {
		queue.kind = LINK_CALL;
		queue.object = call->name;
		explain_run(trail_extend(trail, queue, stretch), other, stretch);
		return;
	}
	if (stretch_length(stretch) < WAKE_UP_NS || wait->flags & WAIT_IS_OPEN)
		other = NULL;
	while (other && stretch_length(stretch) && trail_step(trail)) {
		const struct past_wait *before = wait_before(other, until_ns);
		struct stretch ran = take_from(&stretch, before ? before->end_ns : 0);

		/* The threads of one program are no neighbours of each other. */
		if (!strcmp(other->process_comm, queue.thread->process_comm))
			trail_end(trail, queue, ran);
		else if (stretch_length(ran))
			explain_run(trail_extend(trail, queue, ran), other, ran);
		until_ns = before ? MIN(before->end_ns, until_ns - 1) : 0;
		other = before ? trail_thread(trail, before->other_tid) : NULL;
	}
	trail_end(trail, queue, stretch);
}

static void explain_runnable(struct trail trail, const struct thread_history *thread,
			     const struct past_wait *wait, struct stretch stretch)
{
	struct link link = { .kind = LINK_RUN_QUEUE, .thread = thread };

	if (!stretch_length(stretch))
		return;
	link.stack = thread_wait_stack(thread, wait);
	explain_run_queue(trail, link, wait,
			  take_from(&stretch, wait->woken_ns + wait->throttled_us * NSEC_PER_USEC));
	link.kind = LINK_QUOTA;
	trail_end(trail, link, stretch);
}

/* Locks and event loops wake up now and then, only to go back to the same wait. */
static bool is_retried(const struct thread_history *thread, size_t index)
{
	const struct past_wait *wait = &thread->waits.items[index], *next = wait + 1;

	return index + 1 < thread->waits.nr && wait->waker_kind == WAKER_TIMER &&
	       wait->reason != WAIT_TIMER && wait->reason == next->reason &&
	       wait->object - next->object + FUTEX_SPREAD <= 2 * (uint64_t)FUTEX_SPREAD &&
	       next->start_ns - wait->end_ns < RETRY_NS &&
	       timeline_before(thread->transfers, wait->end_ns) ==
		       timeline_before(thread->transfers, next->start_ns);
}

/* Returns the index of the first wait of the blocking that the wait at @index is part of. */
static size_t find_blocking(struct trail trail, const struct thread_history *thread, size_t index,
			    struct blocking *blocking)
{
	size_t first = index, last = index;

	while (is_retried(thread, last) && trail_step(trail))
		last++;
	while (first && is_retried(thread, first - 1) && trail_step(trail))
		first--;
	*blocking = (struct blocking){ thread, &thread->waits.items[last],
				       .start_ns = thread->waits.items[first].start_ns };
	for (size_t i = first; i <= last && !blocking->stack; i++)
		blocking->stack = thread_wait_stack(thread, &thread->waits.items[i]);
	return first;
}

/*
 * A caller that loses its CPU before it can wait for the reply loses nothing by that. Moves *@first
 * back past such waits, and returns the start of the earliest.
 */
static uint64_t call_start_ns(const struct blocking *blocking, size_t *first)
{
	const struct thread_history *thread = blocking->thread;
	size_t next = timeline_before(thread->transfers, blocking->start_ns);
	const struct transfer *call = next ? &thread->transfers.items[next - 1] : NULL;
	uint64_t start_ns = blocking->start_ns;

	if (!call || next == thread->transfers.nr || !transfer_is_call(call) ||
	    call[1].connection != call->connection || call[1].arrived_ns < start_ns ||
	    !may_be_on_socket(blocking->wait))
		return start_ns;
	for (; *first; --*first) {
		const struct past_wait *wait = &thread->waits.items[*first - 1];

		if (wait->reason != WAIT_PREEMPTED || wait->end_ns + SEND_RETURN_NS < call->time_ns)
			break;
		start_ns = wait->start_ns;
	}
	return start_ns;
}

/* make waits for its jobs in a poll. */
static bool may_be_for_child(const struct blocking *blocking)
{
	const struct past_wait *wait = blocking->wait;

	return wait->waker_kind == WAKER_THREAD &&
	       (wait->reason == WAIT_EVENT || wait->reason == WAIT_PIPE ||
		(wait->reason == WAIT_POLL && !blocking->thread->transfers.nr));
}

/*
 * A child that ends a wait was on the critical path from its birth on, whatever its parent did
 * meanwhile. If it was born in @known, moves *@end back to that moment and returns it; else 0.
 */
static uint64_t child_birth_ns(struct trail trail, const struct blocking *blocking,
			       struct stretch known, size_t *end)
{
	const struct thread_history *parent = blocking->thread;
	const struct thread_history *child = trail_thread(trail, blocking->wait->waker_tid);
	const struct past_wait *birth = child && child->waits.nr ? child->waits.items : NULL;

	if (!birth || !(birth->flags & WAIT_IS_FIRST) || birth->waker_tid != parent->tid ||
	    birth->woken_ns < known.from_ns || birth->woken_ns >= blocking->start_ns ||
	    child->pid == parent->pid || !may_be_for_child(blocking))
		return 0;
	*end = timeline_before(parent->waits, birth->woken_ns);
	return birth->woken_ns;
}

/* A wait has its true start even if the history has begun since. */
static uint64_t known_since_ns(struct trail trail, const struct thread_history *thread)
{
	uint64_t start_ns = trail.walk->history->start_ns;
	const struct past_wait *wait = thread ? wait_before(thread, start_ns) : NULL;

	return wait && wait->end_ns >= start_ns ? wait->start_ns : start_ns;
}

void explain_thread(struct trail trail, const struct thread_history *thread, struct stretch stretch)
{
	struct stretch known = take_from(&stretch, known_since_ns(trail, thread));
	size_t end = thread ? timeline_before(thread->waits, known.to_ns) : 0;

	leave_unexplained(trail, thread, stretch);
	if (thread && thread_collects_garbage(thread->comm)) {
		trail_end(trail, (struct link){ .kind = LINK_GC, .thread = thread }, known);
		return;
	}
	while (thread && stretch_length(known) && trail_step(trail)) {
		const struct past_wait *wait = end ? &thread->waits.items[end - 1] : NULL;
		struct blocking blocking;

		explain_run(trail, thread, take_from(&known, wait ? wait->end_ns : 0));
		if (!wait)
			break;
		explain_runnable(trail, thread, wait, take_from(&known, wait->woken_ns));
		if (wait->flags & WAIT_IS_FIRST) {
			thread = trail_thread(trail, wait->waker_tid);
			end = thread ? timeline_before(thread->waits, known.to_ns) : 0;
		} else if (stretch_length(known) && wait->woken_ns > wait->start_ns) {
			uint64_t start_ns;

			end = find_blocking(trail, thread, end - 1, &blocking);
			start_ns = child_birth_ns(trail, &blocking, known, &end)
					   ?: call_start_ns(&blocking, &end);
			explain_blocking(trail, &blocking, take_from(&known, start_ns));
		} else {
			end--;
		}
	}
	leave_unexplained(trail, thread, known);
}
