// SPDX-License-Identifier: MIT
/*
 * One thread of the helper, the worker, runs one job after another. It and asp take turns with a
 * block of shared memory: asp puts a job there and wakes the worker, which answers when the job is
 * done or the buffer is full. If the worker gets stuck, asp shuts it out of the shared memory and
 * has the helper's main thread, which never blocks, start another.
 */
#include "sys/helper.h"

#include <err.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sys/descriptors.h"
#include "util.h"

#define BUFFER_BYTES ((size_t)512 << 10)
#define MAX_PATIENCES 10
#define CHECK_MS 100

/* The helper waits for signals, since to asp-tsa that is idle, and a futex is a lock. */
enum thread {
	MAIN = SIGUSR1,
	WORKER = SIGUSR2
};

struct channel {
	atomic_bool asked;
	sem_t answered;
	int result;
};

static struct shared {
	pthread_mutex_t alive; /* robust, and held by the main thread */
	struct channel main, worker;
	int (*main_task)(void);
	/* The worker, while it may block. Whoever clears this may use what follows. */
	_Atomic pthread_t running;
	struct helper_job job;
	bool done;
	int (*take)(const struct helper_job *job);
	size_t sizes[HELPER_OUTPUTS], used;
	char arg[HELPER_MAX_ARG], buffer[BUFFER_BYTES];
} * shared;

static struct {
	pid_t pid;
	int err; /* why there is none */
	bool has_worker;
} helper;

static struct channel *channel_of(enum thread thread)
{
	return thread == MAIN ? &shared->main : &shared->worker;
}

/* In the helper. */

static pthread_t worker;

static void wait_until_asked(enum thread self)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, self);
	while (!atomic_exchange(&channel_of(self)->asked, false))
		sigwaitinfo(&set, NULL);
}

static void answer(enum thread self, int result)
{
	channel_of(self)->result = result;
	sem_post(&channel_of(self)->answered);
}

/* Fails for good once asp has given up on this worker. */
static bool enter_shared(void)
{
	return atomic_compare_exchange_strong(&shared->running, &(pthread_t){ pthread_self() }, 0);
}

static void leave_shared(void)
{
	shared->running = pthread_self();
}

int helper_call_back(int (*take)(const struct helper_job *job))
{
	int result;

	if (!enter_shared())
		return -ETIME;
	shared->take = take;
	answer(WORKER, 0);
	wait_until_asked(WORKER);
	result = shared->worker.result;
	leave_shared();
	return result;
}

void helper_send(unsigned int output, const void *bytes, size_t size)
{
	for (size_t at = 0, part; at < size && enter_shared(); at += part) {
		part = MIN(size - at, BUFFER_BYTES - shared->used);
		memcpy(shared->buffer + shared->used, (const char *)bytes + at, part);
		shared->used += part;
		shared->sizes[output] += part;
		leave_shared();
		if (at + part < size)
			helper_call_back(NULL);
	}
}

void helper_move(unsigned int output, void *bytes, size_t size)
{
	size_t at = MIN(size, -(uintptr_t)bytes % getpagesize());

	helper_send(output, bytes, at);
	for (; size - at >= BUFFER_BYTES; at += BUFFER_BYTES) {
		helper_send(output, (char *)bytes + at, BUFFER_BYTES);
		madvise((char *)bytes + at, BUFFER_BYTES, MADV_DONTNEED);
	}
	if (at < size)
		helper_send(output, (char *)bytes + at, size - at);
}

static void *worker_main(void *unused)
{
	_Alignas(max_align_t) char arg[HELPER_MAX_ARG];
	struct helper_job job;

	for (;;) {
		int result;

		wait_until_asked(WORKER);
		job = shared->job;
		memcpy(arg, shared->arg, job.size);
		leave_shared();
		result = job.run(arg);
		if (!enter_shared())
			break;
		memcpy(shared->arg, arg, job.size);
		shared->done = true;
		answer(WORKER, result);
	}
	if (job.undo)
		job.undo(arg);
	return NULL;
}

static int start_worker(void)
{
	int err;

	if (worker) {
		/* If the last one is spinning rather than blocked, let it have only spare time. */
		pthread_setschedparam(worker, SCHED_IDLE, &(struct sched_param){});
		pthread_detach(worker);
	}
	err = -pthread_create(&worker, NULL, worker_main, NULL);
	if (err)
		worker = 0;
	return err;
}

/* Since it was last asked. A thread's clock can be read only from its own process. */
static int worker_has_run(void)
{
	static uint64_t cpu_ns;
	uint64_t before_ns = cpu_ns;
	clockid_t clock;

	if (!pthread_getcpuclockid(worker, &clock))
		cpu_ns = clock_ns(clock);
	return cpu_ns != before_ns;
}

static _Noreturn void helper_main(pid_t parent, const char *name)
{
	pthread_mutex_lock(&shared->alive);
	prctl(PR_SET_NAME, name);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(EXIT_SUCCESS);
	if (chdir("/")) {
		warn("cannot set up a child process; allow chdir()");
		_exit(EXIT_FAILURE);
	}
	/* Its own children read hostile files. */
	madvise(shared, sizeof(*shared), MADV_DONTFORK);
	closefrom(0);
	descriptors_make_room();
	for (;;) {
		wait_until_asked(MAIN);
		answer(MAIN, shared->main_task());
	}
}

/* In asp. */

static int map_shared(void)
{
	pthread_mutexattr_t robust;

	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	if (shared == MAP_FAILED)
		return -errno;
	pthread_mutexattr_init(&robust);
	pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&shared->alive, &robust);
	sem_init(&shared->main.answered, true, 0);
	sem_init(&shared->worker.answered, true, 0);
	return 0;
}

/* Reaped here, the helper counts in what time(1) shows. One with a stuck thread is left to init. */
void helper_stop(int err)
{
	struct pollfd exit = { .events = POLLIN };

	if (!helper.pid)
		return;
	kill(helper.pid, SIGKILL);
	exit.fd = (int)syscall(SYS_pidfd_open, helper.pid, 0);
	poll(&exit, 1, CHECK_MS);
	close(exit.fd);
	waitpid(helper.pid, NULL, WNOHANG);
	munmap(shared, sizeof(*shared));
	helper = (typeof(helper)){ .err = err };
}

static void stop_at_exit(void)
{
	helper_stop(-ECHILD);
}

/* As much of asp's PID as a name has room for tells it from the helper of another asp. */
const char *helper_name(void)
{
	static char name[16];

	if (!*name)
		snprintf(name, sizeof(name), "asp-helper-%04u", (unsigned int)getpid() % 10000);
	return name;
}

void helper_start(void)
{
	const char *name = helper_name();
	pid_t parent = getpid(), pid;
	sigset_t all, old;

	if (helper.pid || helper.err)
		return;
	helper.err = map_shared();
	if (helper.err)
		return;
	/* Until it is reaped its PID is no other's, unless SIGCHLD is ignored. */
	signal(SIGCHLD, SIG_DFL);
	/* Signals are asp's to handle, so the helper starts with all of them blocked. */
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &old);
	pid = fork();
	if (!pid)
		helper_main(parent, name);
	helper = (typeof(helper)){ .pid = MAX(pid, 0), .err = pid < 0 ? -errno : 0 };
	sigprocmask(SIG_SETMASK, &old, NULL);
	atexit(stop_at_exit);
}

pid_t helper_pid(void)
{
	return helper.pid;
}

uint64_t helper_cpu_ns(void)
{
	clockid_t clock;

	return helper.pid && !clock_getcpuclockid(helper.pid, &clock) ? clock_ns(clock) : 0;
}

/* waitpid() alone would miss a helper that was killed but has a stuck thread. */
static void exit_if_helper_died(void)
{
	int err = pthread_mutex_trylock(&shared->alive);

	if (!err)
		pthread_mutex_unlock(&shared->alive);
	if (err == EOWNERDEAD || waitpid(helper.pid, NULL, WNOHANG)) {
		warnx("cannot go on: its child process %s was killed, or crashed", helper_name());
		_exit(EXIT_FAILURE);
	}
}

static void ask(enum thread thread)
{
	channel_of(thread)->asked = true;
	kill(helper.pid, thread);
}

static bool answers_within(enum thread thread, uint64_t timeout_ns)
{
	struct timespec until = clock_after(CLOCK_MONOTONIC, timeout_ns);
	int err;

	do
		err = sem_clockwait(&channel_of(thread)->answered, CLOCK_MONOTONIC, &until);
	while (err && errno == EINTR);
	return !err;
}

static int ask_main(int (*task)(void))
{
	shared->main_task = task;
	ask(MAIN);
	while (!answers_within(MAIN, CHECK_MS * NSEC_PER_MSEC))
		exit_if_helper_died();
	return shared->main.result;
}

static int need_worker(void)
{
	int err = helper.has_worker ? 0 : helper.err ?: ask_main(start_worker);

	helper.has_worker = !err;
	return err;
}

/* The time that a job has taken, without most of any time for which asp itself was stopped. */
struct stopwatch {
	uint64_t patience_ns, read_ns, total_ns;
};

static bool is_overdue(struct stopwatch *watch)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	watch->total_ns += MIN(now - watch->read_ns, watch->patience_ns);
	watch->read_ns = now;
	return watch->total_ns > MAX_PATIENCES * watch->patience_ns;
}

/* Returns false if it has given up on the worker. */
static bool wait_for_worker(struct stopwatch *watch)
{
	/* Most jobs end within the first wait; the rest have reached whatever blocks them. */
	for (bool first = true;; first = false) {
		bool overdue = is_overdue(watch), moved;
		uint64_t wait_ns = first ? watch->patience_ns / 10 : watch->patience_ns;

		if (answers_within(WORKER, overdue ? NSEC_PER_MSEC : wait_ns))
			return true;
		moved = ask_main(worker_has_run) || first;
		if ((overdue || !moved) && atomic_exchange(&shared->running, 0))
			return false;
	}
}

static int empty_buffer(struct helper_job *job)
{
	const char *from = shared->buffer;

	for (size_t i = 0; i < HELPER_OUTPUTS; from += shared->sizes[i++]) {
		struct helper_output *output = &job->outputs[i];
		char *bytes;

		if (!shared->sizes[i])
			continue;
		bytes = realloc(output->bytes, output->size + shared->sizes[i]);
		if (!bytes)
			return -ENOMEM;
		memcpy(bytes + output->size, from, shared->sizes[i]);
		*output = (struct helper_output){ bytes, output->size + shared->sizes[i] };
	}
	return 0;
}

static void free_outputs(struct helper_job *job)
{
	for (size_t i = 0; i < HELPER_OUTPUTS; i++)
		free(job->outputs[i].bytes);
	memset(job->outputs, 0, sizeof(job->outputs));
}

static int run_job(struct helper_job *job)
{
	struct stopwatch watch = { job->patience_ns, clock_ns(CLOCK_MONOTONIC), 0 };
	int err = 0;

	shared->job = *job;
	memcpy(shared->arg, job->arg, job->size);
	for (shared->done = false; !shared->done;) {
		memset(shared->sizes, 0, sizeof(shared->sizes));
		shared->used = 0;
		shared->take = NULL;
		ask(WORKER);
		if (!wait_for_worker(&watch)) {
			helper.has_worker = !ask_main(start_worker);
			return -ETIME;
		}
		err = err ?: empty_buffer(job);
		if (shared->take) {
			shared->worker.result = err ?: shared->take(job);
			free_outputs(job);
		}
	}
	memcpy(job->arg, shared->arg, job->size);
	return err ?: shared->worker.result;
}

int helper_run(struct helper_job *job)
{
	int err;

	helper_start();
	err = job->size > HELPER_MAX_ARG ? -E2BIG : need_worker() ?: run_job(job);
	if (err)
		free_outputs(job);
	return err;
}
