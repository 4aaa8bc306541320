// SPDX-License-Identifier: MIT
/* The threads' half of the history. */
#include "collect/why/history.h"

#include <sys/param.h>

#include "collect/why/wait_code.h"
#include "util.h"

/* A thread that schedules tasks shows it in one of its first waits. */
#define STACKS_EXAMINED 32

struct thread_history *history_thread(const struct history *history, uint32_t tid)
{
	struct thread_history *thread;

	HASH_FIND(hh, history->threads, &tid, sizeof(tid), thread);
	return thread;
}

struct thread_history *history_get_thread(struct history *history, uint32_t pid, uint32_t tid,
					  uint64_t time_ns)
{
	struct thread_history *thread = history_thread(history, tid);

	if (!thread) {
		thread = calloc(1, sizeof(*thread));
		if (!thread)
			return NULL;
		thread->tid = tid;
		HASH_ADD(hh, history->threads, tid, sizeof(tid), thread);
	}
	thread->pid = pid;
	thread->last_ns = MAX(thread->last_ns, time_ns);
	return thread;
}

static struct thread_history *thread_of(struct history *history, const struct wait_record *record)
{
	const struct wait *wait = &record->wait;
	struct thread_history *thread = history_get_thread(history, record->pid, wait->tid,
							   MAX(wait->start_ns, wait->running_ns));

	if (!thread)
		return NULL;
	if (thread->id && thread->id != wait->thread) {
		thread->parent_tid = 0;
		thread->schedules_tasks = false;
	}
	thread->id = wait->thread;
	memcpy(thread->comm, record->label.comm, COMM_SIZE - 1);
	memcpy(thread->process_comm, record->process.comm, COMM_SIZE - 1);
	return thread;
}

static struct past_wait past_wait_of(const struct wait_record *record)
{
	const struct wait *wait = &record->wait;

	return (struct past_wait){
		.start_ns = wait->start_ns,
		.woken_ns = wait->woken_ns,
		.end_ns = wait->running_ns,
		.object = wait->object.type == OBJECT_FUTEX ? wait->object.id : record->file,
		.throttled_us = MIN(record->throttled_ns / NSEC_PER_USEC, UINT32_MAX),
		.waker_tid = wait->waker.tid,
		.other_tid = record->other_tid,
		.reason = wait->reason,
		.waker_kind = wait->waker.kind,
		.object_type = wait->object.type,
		.flags = record->flags,
	};
}

static struct past_wait *last_wait(const struct thread_history *thread)
{
	return thread->waits.nr ? &thread->waits.items[thread->waits.nr - 1] : NULL;
}

/*
 * A thread that times out on the GIL asks for it, and may have it before it can wait again, so that
 * nobody wakes it. The holder shows all the same: it ran until then, and now has to @wait for that
 * thread.
 */
static void note_handover(struct history *history, const struct thread_history *holder,
			  const struct past_wait *wait)
{
	struct thread_history *taker = history_thread(history, wait->waker_tid);
	const struct past_wait *earlier = last_wait(holder);
	struct past_wait *timed;
	size_t end;

	if (!taker || taker->pid != holder->pid)
		return;
	end = timeline_before(taker->waits, wait->start_ns);
	timed = end ? &taker->waits.items[end - 1] : NULL;
	if (!timed || timed->waker_kind != WAKER_TIMER || !is_on_futex(timed) ||
	    wait->start_ns < timed->woken_ns || wait->start_ns > timed->end_ns + RETRY_NS)
		return;
	if (earlier && earlier->reason != WAIT_PREEMPTED &&
	    earlier->woken_ns > (timed->start_ns + timed->woken_ns) / 2)
		return;
	timed->waker_kind = WAKER_THREAD;
	timed->waker_tid = holder->tid;
}

int history_add_wait(struct history *history, const struct wait_record *record)
{
	struct thread_history *thread = thread_of(history, record);
	struct past_wait wait = past_wait_of(record);

	if (!thread)
		return -ENOMEM;
	if (wait.flags & WAIT_IS_FIRST)
		thread->parent_tid = wait.waker_tid;
	if (wait.waker_kind == WAKER_THREAD && is_on_futex(&wait))
		note_handover(history, thread, &wait);
	return timeline_add(thread->waits, &wait);
}

int history_add_stack(struct history *history, uint32_t pid, uint32_t tid, uint64_t time_ns,
		      uint64_t wait_start_ns, const struct stack *stack)
{
	struct thread_history *thread = history_get_thread(history, pid, tid, time_ns);
	struct timed_stack timed = { wait_start_ns ?: time_ns, stack };

	if (!thread)
		return -ENOMEM;
	if (!wait_start_ns)
		return timeline_add(thread->cpu_stacks, &timed);
	thread->schedules_tasks =
		thread->schedules_tasks ||
		(thread->wait_stacks.nr < STACKS_EXAMINED && stack_is_of_task_scheduler(stack));
	return timeline_add(thread->wait_stacks, &timed);
}

const struct stack *thread_wait_stack(const struct thread_history *thread,
				      const struct past_wait *wait)
{
	size_t end = timeline_before(thread->wait_stacks, wait->start_ns + 1);
	const struct timed_stack *last = end ? &thread->wait_stacks.items[end - 1] : NULL;

	return last && last->time_ns == wait->start_ns ? last->stack : NULL;
}

int history_note_open_wait(struct history *history, const struct wait_record *record)
{
	struct thread_history *thread = thread_of(history, record);

	if (!thread)
		return -ENOMEM;
	thread->open = past_wait_of(record);
	thread->open.flags |= WAIT_IS_OPEN;
	return 0;
}

int history_show_open_waits(struct history *history, uint64_t now_ns)
{
	int err = 0;

	for (struct thread_history *each = history->threads; each && !err; each = each->hh.next) {
		const struct past_wait *last = last_wait(each);
		struct past_wait *open = &each->open;

		each->last_ns = open->start_ns ? MAX(each->last_ns, now_ns) : each->last_ns;
		/* It may have ended since it was noted. */
		if (!open->start_ns || (last && last->start_ns >= open->start_ns))
			continue;
		open->end_ns = MAX(now_ns, MAX(open->start_ns, open->woken_ns));
		open->woken_ns = open->woken_ns ?: open->end_ns;
		err = timeline_add(each->waits, open);
	}
	return err;
}

void history_hide_open_waits(struct history *history)
{
	for (struct thread_history *each = history->threads; each; each = each->hh.next) {
		const struct past_wait *last = last_wait(each);

		each->waits.nr -= last && last->flags & WAIT_IS_OPEN;
		each->open = (struct past_wait){};
	}
}

static void thread_free(struct thread_history *thread)
{
	free(thread->waits.items);
	free(thread->transfers.items);
	free(thread->wait_stacks.items);
	free(thread->cpu_stacks.items);
	free(thread);
}

/* The last wait that began before @time_ns may reach past it, and so stays. */
static size_t thread_trim(struct thread_history *thread, uint64_t time_ns)
{
	size_t nr_old = timeline_before(thread->transfers, time_ns);

	if (nr_old) {
		const struct transfer *last = &thread->transfers.items[nr_old - 1];

		thread->old_call = transfer_is_call(last) ? last->connection->id.address : 0;
	}
	timeline_drop(thread->waits, MAX(timeline_before(thread->waits, time_ns), 1) - 1);
	timeline_drop(thread->wait_stacks,
		      MAX(timeline_before(thread->wait_stacks, time_ns), 1) - 1);
	timeline_drop(thread->cpu_stacks, timeline_before(thread->cpu_stacks, time_ns));
	timeline_drop(thread->transfers, nr_old);
	return sizeof(*thread) + timeline_bytes(thread->waits) + timeline_bytes(thread->transfers) +
	       timeline_bytes(thread->wait_stacks) + timeline_bytes(thread->cpu_stacks);
}

size_t history_trim(struct history *history, uint64_t time_ns)
{
	struct thread_history *thread, *next;
	size_t bytes = 0;

	history->start_ns = MAX(history->start_ns, time_ns);
	HASH_ITER(hh, history->threads, thread, next) {
		if (thread->last_ns >= time_ns) {
			bytes += thread_trim(thread, time_ns);
			continue;
		}
		HASH_DEL(history->threads, thread);
		thread_free(thread);
	}
	return bytes + connections_trim(history, time_ns);
}

void history_keep_stacks(const struct history *history)
{
	for (const struct thread_history *each = history->threads; each; each = each->hh.next) {
		for (size_t i = 0; i < each->wait_stacks.nr; i++)
			stack_keep(each->wait_stacks.items[i].stack);
		for (size_t i = 0; i < each->cpu_stacks.nr; i++)
			stack_keep(each->cpu_stacks.items[i].stack);
	}
}

void history_reset(struct history *history)
{
	hash_for_each_removed(thread, history->threads)
		thread_free(thread);
	connections_clear(history);
}
