// SPDX-License-Identifier: MIT
#include "sys/deadline.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "sys/helper.h"
#include "util.h"

#define MAX_ROUNDS 10
#define EXIT_WAIT_NS NSEC_PER_SEC

enum state {
	IDLE,
	BUSY,
	DISMISSED, /* it is to end, and if it was busy to clean up first */
};

struct worker {
	pthread_t thread;
	pid_t tid;
	_Atomic enum state state;
	sem_t done;
	uint64_t cpu_ns; /* as last read */
	int (*work)(void *job);
	void (*discard)(void *job);
	void *job; /* NULL when there is none to finish */
	int result;
};

/* It serves one call after another, until one of them strands it. */
static struct worker *current;

static bool leave_busy(struct worker *worker, enum state next)
{
	return atomic_compare_exchange_strong(&worker->state, &(enum state){ BUSY }, next);
}

static void *worker_main(void *arg)
{
	struct worker *worker = arg;

	worker->tid = gettid();
	do {
		worker->job = NULL;
		sem_post(&worker->done);
		while (worker->state == IDLE)
			helper_sleep();
		if (worker->job)
			worker->result = worker->work(worker->job);
	} while (leave_busy(worker, IDLE));
	if (worker->job)
		worker->discard(worker->job);
	free(worker);
	return NULL;
}

static int create_thread(void *arg)
{
	struct worker *worker = arg;

	return -pthread_create(&worker->thread, NULL, worker_main, worker);
}

/* A thread's clock can be read only from its own process. */
static int has_moved(void *arg)
{
	struct worker *worker = arg;
	uint64_t before_ns = worker->cpu_ns;
	clockid_t clock;

	if (!pthread_getcpuclockid(worker->thread, &clock))
		worker->cpu_ns = clock_ns(clock);
	return worker->cpu_ns != before_ns;
}

static bool done_within(struct worker *worker, uint64_t timeout_ns)
{
	struct timespec until = clock_after(CLOCK_MONOTONIC, timeout_ns);
	int err;

	do
		err = sem_clockwait(&worker->done, CLOCK_MONOTONIC, &until);
	while (err && errno == EINTR);
	return !err;
}

/* For what is sure to happen soon, unless the helper has died: any call to it finds that out. */
static void wait_until_done(struct worker *worker)
{
	while (!done_within(worker, NSEC_PER_SEC))
		helper_call(has_moved, worker);
}

static bool done_while_moving(struct worker *worker, uint64_t patience_ns)
{
	/* Most work ends here; the rest has had the time to reach whatever blocks it. */
	if (done_within(worker, patience_ns / 10))
		return true;
	helper_call(has_moved, worker);
	for (int round = 0; round < MAX_ROUNDS; round++) {
		if (done_within(worker, patience_ns))
			return true;
		if (!helper_call(has_moved, worker))
			break;
	}
	return false;
}

/* The helper would take it along, but a leak checker wants to see each thread end. */
static void dismiss_current(void)
{
	/* The wall clock may step, but the sanitizers understand no other timed join. */
	struct timespec until = clock_after(CLOCK_REALTIME, EXIT_WAIT_NS);
	struct worker *worker = current;
	pthread_t thread;
	pid_t tid;

	if (!worker)
		return;
	current = NULL;
	thread = worker->thread;
	tid = worker->tid;
	worker->state = DISMISSED;
	helper_wake(tid);
	pthread_timedjoin_np(thread, NULL, &until);
}

static int hire(void)
{
	static bool hired_before;
	struct worker *worker = calloc(1, sizeof(*worker));
	int err;

	if (!worker)
		return -ENOMEM;
	sem_init(&worker->done, 0, 0);
	err = helper_call(create_thread, worker);
	if (err) {
		free(worker);
		return err;
	}
	wait_until_done(worker);
	current = worker;
	if (!hired_before)
		atexit(dismiss_current);
	hired_before = true;
	return 0;
}

/* Fails if the work has just ended after all. */
static bool abandon(struct worker *worker)
{
	pthread_t thread = worker->thread;

	if (!leave_busy(worker, DISMISSED))
		return false;
	current = NULL;
	/* If it is spinning rather than blocked, let it have only spare time. */
	pthread_setschedparam(thread, SCHED_IDLE, &(struct sched_param){});
	pthread_detach(thread);
	return true;
}

int deadline_run(int (*work)(void *job), void (*discard)(void *job), void *job,
		 uint64_t patience_ns)
{
	int err = current ? 0 : hire();
	struct worker *worker = current;

	if (err)
		return err;
	worker->work = work;
	worker->discard = discard;
	worker->job = job;
	worker->state = BUSY;
	helper_wake(worker->tid);
	if (done_while_moving(worker, patience_ns))
		return worker->result;
	if (abandon(worker))
		return -ETIME;
	wait_until_done(worker);
	return worker->result;
}
