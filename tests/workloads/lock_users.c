// SPDX-License-Identifier: MIT
/*
 * lock_users ring N: N threads deadlock, each holding one mutex and wanting the next, and one more
 * waits behind them. "timed_ring" is the same with a time limit, and "chain" leaves the ring open.
 * lock_users contend N: after a line on standard input, a hog keeps two threads waiting N times.
 */
#include <err.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "clock.h"

#define MAX_THREADS 16

static pthread_mutex_t mutexes[MAX_THREADS];
static pthread_barrier_t meeting;
static const char *mode;
static int count;

static void *ring_member(void *own)
{
	long index = (pthread_mutex_t *)own - mutexes;
	pthread_mutex_t *wanted = &mutexes[(index + 1) % count];
	char name[32];

	snprintf(name, sizeof(name), "member%ld", index);
	pthread_setname_np(pthread_self(), name);
	pthread_mutex_lock(own);
	printf("wants %s %p\n", name, (void *)wanted);
	pthread_barrier_wait(&meeting);
	if (!strcmp(mode, "chain") && index == 0)
		pause();
	if (!strcmp(mode, "timed_ring"))
		pthread_mutex_timedlock(wanted, &(struct timespec){ .tv_sec = time(NULL) + 3600 });
	else
		pthread_mutex_lock(wanted);
	errx(1, "%s got its mutex", name);
}

static void deadlock(void)
{
	pthread_t thread;

	pthread_barrier_init(&meeting, NULL, count + 2);
	for (int i = 0; i <= count; i++)
		pthread_create(&thread, NULL, ring_member, &mutexes[i]);
	pthread_barrier_wait(&meeting);
	puts("ready");
	getchar();
}

static void *victim(void *unused)
{
	long long waited = 0;

	pthread_setname_np(pthread_self(), "victim");
	for (int i = 0; i < count; i++) {
		pthread_barrier_wait(&meeting);
		waited -= read_clock(CLOCK_MONOTONIC);
		pthread_mutex_lock(mutexes);
		waited += read_clock(CLOCK_MONOTONIC);
		pthread_mutex_unlock(mutexes);
		pthread_barrier_wait(&meeting);
	}
	printf("waited %d %lld\n", gettid(), waited);
	return NULL;
}

static void contend(void)
{
	pthread_t victims[2];

	pthread_setname_np(pthread_self(), "hog");
	printf("ready %p\n", (void *)mutexes);
	getchar();
	pthread_barrier_init(&meeting, NULL, 3);
	for (int i = 0; i < 2; i++)
		pthread_create(&victims[i], NULL, victim, NULL);
	for (int i = 0; i < count; i++) {
		pthread_mutex_lock(mutexes);
		pthread_barrier_wait(&meeting);
		usleep(70000);
		pthread_mutex_unlock(mutexes);
		pthread_barrier_wait(&meeting);
	}
	for (int i = 0; i < 2; i++)
		pthread_join(victims[i], NULL);
}

int main(int argc, char **argv)
{
	count = argc == 3 ? (int)strtol(argv[2], NULL, 10) : 0;
	if (count < 1 || count >= MAX_THREADS)
		errx(2, "usage: lock_users ring|timed_ring|chain|contend N");
	mode = argv[1];
	setlinebuf(stdout);
	if (!strcmp(mode, "contend"))
		contend();
	else
		deadlock();
	return 0;
}
