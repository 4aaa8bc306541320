// SPDX-License-Identifier: MIT
/*
 * A lock can change hands while a thread sleeps on it, and a wait may be older than the trace, so
 * holders are read from the processes. If every thread of a cycle slept from before that reading
 * until after it, none of them can have let go of anything: the deadlock is real.
 */
#include "collect/tsa/locks.h"

#include <errno.h>
#include <stdlib.h>

#include "stack/proc/target.h"
#include "sys/peek.h"

/* Each costs TARGET_PATIENCE_NS, and strands a thread. */
#define MAX_HUNG_PROCESSES 3

/* Of one process, whose locks are read together. */
struct waiters {
	const struct lock_graph *graph;
	struct lock_node *nodes[MAX_PEEKS];
	size_t nr;
	__u32 pid;
};

struct hung_list {
	__u32 pids[MAX_HUNG_PROCESSES];
	size_t nr;
};

static const struct lock_wait *open_lock(const struct lock_node *node)
{
	return &node->thread->times.states.open_lock;
}

/* A thread that is not traced. Reading its name takes no lock of its process. */
static void ask_procfs(struct lock_node *waiter, __u32 tid)
{
	bool is_private = open_lock(waiter)->object.flags & LOCK_PRIVATE;
	pid_t pid = (pid_t)(is_private ? waiter->thread->task.pid : tid);
	char name[32], comm[COMM_SIZE + 1];

	snprintf(name, sizeof(name), "task/%u/comm", tid);
	if (target_read_text(pid, name, comm, sizeof(comm)) || !*comm)
		return;
	memcpy(waiter->holder.label.comm, comm, strlen(comm) - strlen("\n"));
	waiter->holder.tid = tid;
}

/* @tid is only what the lock's memory says, in the waiter's namespace. */
static void set_holder(const struct lock_graph *graph, struct lock_node *waiter, __u32 tid)
{
	struct inner_id inner = { waiter->thread->facts.inner.pidns, tid };
	struct lock_node *owner;

	waiter->holder = (struct lock_holder){};
	if (!tid)
		return;
	HASH_FIND(by_inner, graph->by_inner, &inner, sizeof(inner), owner);
	if (!owner) {
		if (!inner.pidns)
			ask_procfs(waiter, tid);
		return;
	}
	if (open_lock(waiter)->object.flags & LOCK_PRIVATE &&
	    owner->thread->task.pid != waiter->thread->task.pid)
		return;
	waiter->owner = owner;
	waiter->holder.tid = owner->thread->task.tid;
	memcpy(waiter->holder.label.comm, owner->thread->task.comm, COMM_SIZE);
}

static int peek_at_locks(const struct waiters *waiters, struct session *session)
{
	struct peek wanted[MAX_PEEKS], *locks;
	int err;

	for (size_t i = 0; i < waiters->nr; i++) {
		const struct thread_summary *thread = waiters->nodes[i]->thread;

		wanted[i] = (struct peek){ .tid = (pid_t)thread->task.tid,
					   .address = open_lock(waiters->nodes[i])->object.id,
					   .size = sizeof(struct glibc_mutex) };
	}
	err = peek_all(wanted, waiters->nr, TARGET_PATIENCE_NS, &locks);
	if (err)
		return err;
	for (size_t i = 0; i < waiters->nr; i++) {
		struct lock_node *node = waiters->nodes[i];

		if (locks[i].result >= 0) {
			struct glibc_mutex mutex = {}; /* it may end with its mapping */

			memcpy(&mutex, locks[i].bytes, locks[i].result);
			set_holder(waiters->graph, node,
				   mutex_owner(&mutex, open_lock(node)->object.flags));
		} else if (locks[i].result == -EPERM) {
			session_hint(session, "cannot look for deadlocks in other users' processes "
					      "without CAP_SYS_PTRACE");
		}
	}
	free(locks);
	return 0;
}

static bool is_hung(const struct hung_list *hung, __u32 pid)
{
	for (size_t i = 0; i < hung->nr; i++) {
		if (hung->pids[i] == pid)
			return true;
	}
	return hung->nr == MAX_HUNG_PROCESSES;
}

static int ask_waiters(struct waiters *waiters, struct hung_list *hung, struct session *session)
{
	int err = !waiters->nr || is_hung(hung, waiters->pid) ? 0 : peek_at_locks(waiters, session);

	if (err == -ETIME) {
		hung->pids[hung->nr++] = waiters->pid;
		session_hint(session,
			     "reading the locks of process %u blocks; asp-offcpu -K shows why",
			     waiters->pid);
	}
	waiters->nr = 0;
	return err == -ENOMEM ? err : 0;
}

static int read_holders(struct lock_graph *graph, struct session *session)
{
	struct waiters waiters = { .graph = graph };
	struct hung_list hung = {};
	int err = 0;

	for (size_t i = 0; !err && i < graph->nr_nodes; i++) {
		const struct thread_summary *thread = graph->nodes[i].thread;

		if (thread->times.states.open_lock.object.type != OBJECT_FUTEX)
			continue;
		if (waiters.nr == MAX_PEEKS || waiters.pid != thread->task.pid)
			err = ask_waiters(&waiters, &hung, session);
		waiters.pid = thread->task.pid;
		waiters.nodes[waiters.nr++] = &graph->nodes[i];
	}
	return err ?: ask_waiters(&waiters, &hung, session);
}

static int link_if_still_waiting(void *ctx, const void *record, size_t size)
{
	const struct wait *wait = record;
	const struct lock_graph *graph = ctx;
	struct lock_node *node;

	HASH_FIND(by_id, graph->by_id, &wait->thread, sizeof(wait->thread), node);
	if (node && node->thread->times.states.open_lock_start_ns == wait->start_ns &&
	    !(open_lock(node)->object.flags & LOCK_TIMED))
		node->stuck_on = node->owner;
	return 0;
}

/* A thread waits for one lock at most, so a walk that meets its own trail has found a cycle. */
static void number_cycles(struct lock_graph *graph)
{
	unsigned int cycles = 0;

	for (size_t i = 0; i < graph->nr_nodes; i++) {
		struct lock_node *start = &graph->nodes[i], *node;

		for (node = start; node && !node->reached_from; node = node->stuck_on)
			node->reached_from = start;
		if (!node || node->reached_from != start)
			continue;
		for (cycles++; !node->cycle; node = node->stuck_on)
			node->cycle = cycles;
	}
}

int lock_graph_build(struct lock_graph *graph, const struct sched_probe *probe)
{
	struct lock_node *nodes = calloc(HASH_COUNT(probe->summaries) + 1, sizeof(*nodes));
	int err;

	*graph = (struct lock_graph){ .nodes = nodes };
	if (!nodes)
		return -ENOMEM;
	sched_for_each_summary(probe, entry) {
		struct lock_node *node = &nodes[graph->nr_nodes++];
		const struct thread_summary *thread = &entry->summary;

		node->thread = thread;
		node->holder = thread->times.states.open_lock.holder;
		HASH_ADD_KEYPTR(by_id, graph->by_id, &thread->thread, sizeof(thread->thread), node);
		HASH_ADD_KEYPTR(by_inner, graph->by_inner, &thread->facts.inner,
				sizeof(thread->facts.inner), node);
	}
	err = read_holders(graph, probe->session)
		      ?: iterator_run(probe->skel->links.list_lock_waits, sizeof(struct wait),
				      link_if_still_waiting, graph);
	number_cycles(graph);
	return err;
}

void lock_graph_release(struct lock_graph *graph)
{
	HASH_CLEAR(by_id, graph->by_id);
	HASH_CLEAR(by_inner, graph->by_inner);
	free(graph->nodes);
}
