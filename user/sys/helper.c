// SPDX-License-Identifier: MIT
#include "sys/helper.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "child_name.h"
#include "sys/descriptors.h"
#include "util.h"

/* Signals, since to asp-tsa a wait for one is idle, and a wait on a futex is for a lock. */
#define ERRAND_SIGNAL SIGUSR1
#define WAKE_SIGNAL SIGUSR2
#define HOST_STACK_BYTES (64 << 10)
#define MAX_PAGE_BYTES (64 << 10)
#define CHECK_NS (100 * NSEC_PER_MSEC)

typedef int (*errand_fn)(void *arg);

static struct {
	pid_t parent, pid;
	volatile pid_t alive; /* the kernel clears it when the first thread ends */
	pthread_t host;
	_Atomic errand_fn errand;
	void *arg;
	int result;
	sem_t done;
} helper;

static void wait_for_signal(int number)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	sigwaitinfo(&set, NULL);
}

/*
 * A stuck thread keeps asp's memory, and with it the BPF maps and perf events mapped there. This
 * uses no stdio, as asp may have died holding its locks: a read of a page or more ends with a line.
 */
static void unmap_kernel_objects(void)
{
	int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
	char text[MAX_PAGE_BYTES + 1], *rest, *line;
	ssize_t size;

	while ((size = read(fd, text, sizeof(text) - 1)) > 0) {
		text[size] = '\0';
		for (rest = text; (line = strsep(&rest, "\n"));) {
			uintptr_t start;

			if (!strstr(line, " anon_inode:"))
				continue;
			start = strtoull(line, &line, 16);
			/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
			munmap((void *)start, strtoull(line + 1, NULL, 16) - start);
		}
	}
}

static void answer(int result)
{
	helper.result = result;
	sem_post(&helper.done);
}

static int helper_main(void *unused)
{
	if (chdir("/")) {
		warn("cannot set up a child process; allow chdir()");
		_exit(EXIT_FAILURE);
	}
	closefrom(0);
	descriptors_make_room();
	setpgid(0, 0); /* to outlive a kill of asp's group, and tidy up */
	prctl(PR_SET_NAME, child_name(CHILD_HELPER, helper.parent).text);
	prctl(PR_SET_PDEATHSIG, ERRAND_SIGNAL);
	answer(0);
	while (getppid() == helper.parent) {
		errand_fn errand = atomic_exchange(&helper.errand, NULL);

		if (errand)
			answer(errand(helper.arg));
		else
			wait_for_signal(ERRAND_SIGNAL);
	}
	unmap_kernel_objects();
	_exit(EXIT_SUCCESS);
}

/*
 * The C library knows nothing of clone(), so the helper lives on the unused part of this thread's
 * stack and on its thread-local storage, which it leaves alone: hence the bare system call.
 */
static void *host_main(void *unused)
{
	const int flags = CLONE_VM | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
	char *stack = (char *)__builtin_frame_address(0) - HOST_STACK_BYTES;
	pid_t pid = clone(helper_main, stack, flags, NULL, &helper.pid, NULL, &helper.alive);

	if (pid < 0)
		answer(-errno);
	else
		syscall(SYS_wait4, pid, NULL, __WCLONE, NULL);
	return NULL;
}

/* A helper that was killed, or crashed, may have left the shared memory in any state. */
static int wait_for_answer(void)
{
	while (sem_clockwait(&helper.done, CLOCK_MONOTONIC,
			     (struct timespec[]){ clock_after(CLOCK_MONOTONIC, CHECK_NS) })) {
		if (!helper.alive) {
			warnx("cannot go on: its child process %s was killed, or crashed",
			      child_name(CHILD_HELPER, getpid()).text);
			_exit(EXIT_FAILURE);
		}
	}
	return helper.result;
}

/* The PID of a helper that has died may be another's by now. */
static void ring(void)
{
	if (helper.alive)
		kill(helper.pid, ERRAND_SIGNAL);
}

/* Reaped here, the helper counts in what time(1) shows. One with a stuck thread is left to init. */
static void stop(void)
{
	struct timespec until = clock_after(CLOCK_REALTIME, CHECK_NS);

	helper.parent = -1;
	ring();
	pthread_timedjoin_np(helper.host, NULL, &until);
}

/* Signals are asp's to handle, so the helper starts with all of them blocked. */
static int start(void)
{
	sigset_t all, old;
	int err;

	helper.parent = getpid();
	helper.alive = true;
	sem_init(&helper.done, 0, 0);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	err = -pthread_create(&helper.host, NULL, host_main, NULL);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (err)
		return err;
	err = wait_for_answer();
	if (err)
		pthread_join(helper.host, NULL);
	else
		atexit(stop);
	return err;
}

int helper_call(errand_fn errand, void *arg)
{
	int err = helper.pid ? 0 : start();

	if (err)
		return err;
	helper.arg = arg;
	helper.errand = errand;
	ring();
	return wait_for_answer();
}

void helper_sleep(void)
{
	wait_for_signal(WAKE_SIGNAL);
}

void helper_wake(pid_t tid)
{
	tgkill(helper.pid, tid, WAKE_SIGNAL);
}

uint64_t helper_cpu_ns(void)
{
	clockid_t clock;

	return helper.pid && !clock_getcpuclockid(helper.pid, &clock) ? clock_ns(clock) : 0;
}
