// SPDX-License-Identifier: MIT
#include "collect/signals.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "util.h"

/* timeout(1) signals the process and then its group: that is one request, not two. */
#define ECHO_NS (50 * NSEC_PER_MSEC)

#define WATCH_STACK_SIZE (256 << 10)

/* Returns false when signals_stop() asks the thread to end. */
static bool wait_for_signal(const struct signals *signals, siginfo_t *info)
{
	while (sigwaitinfo(&signals->set, info) < 0)
		;
	return info->si_pid != getpid();
}

static void *watch(void *arg)
{
	const struct signals *signals = arg;
	siginfo_t first, second;
	uint64_t first_ns;

	if (!wait_for_signal(signals, &first))
		return NULL;
	first_ns = clock_ns(CLOCK_MONOTONIC);
	/* What comes from the terminal has reached the child already. */
	if (signals->child && first.si_code != SI_KERNEL)
		kill(signals->child, first.si_signo);
	eventfd_write(signals->fd, 1);
	do {
		if (!wait_for_signal(signals, &second))
			return NULL;
	} while (second.si_signo == first.si_signo &&
		 clock_ns(CLOCK_MONOTONIC) - first_ns < ECHO_NS);
	_exit(128 + second.si_signo);
}

static bool started_by_nohup(void)
{
	struct sigaction action;

	return !sigaction(SIGHUP, NULL, &action) && action.sa_handler == SIG_IGN;
}

/* The usual stack takes megabytes of address space, which may be limited. */
static int start_watching(struct signals *signals)
{
	pthread_attr_t attr;
	int err;

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, WATCH_STACK_SIZE);
	err = pthread_create(&signals->thread, &attr, watch, signals);
	pthread_attr_destroy(&attr);
	return err;
}

int signals_start(struct signals *signals, pid_t child)
{
	int err;

	signals->child = child;
	/* Blocked signals queue even if ignored, as INT is in a shell's background jobs. */
	sigemptyset(&signals->set);
	sigaddset(&signals->set, SIGINT);
	sigaddset(&signals->set, SIGTERM);
	if (!started_by_nohup())
		sigaddset(&signals->set, SIGHUP);
	pthread_sigmask(SIG_BLOCK, &signals->set, NULL);
	signal(SIGPIPE, SIG_IGN);

	signals->fd = eventfd(0, EFD_CLOEXEC);
	err = signals->fd < 0 ? -errno : -start_watching(signals);
	if (err)
		close(signals->fd);
	signals->started = !err;
	return err;
}

void signals_stop(struct signals *signals)
{
	if (!signals->started)
		return;
	pthread_kill(signals->thread, SIGINT);
	pthread_join(signals->thread, NULL);
	close(signals->fd);
}

bool signals_received(const struct signals *signals)
{
	return signals->started &&
	       poll(&(struct pollfd){ .fd = signals->fd, .events = POLLIN }, 1, 0) > 0;
}
