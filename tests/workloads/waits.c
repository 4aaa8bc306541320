// SPDX-License-Identifier: MIT
/*
 * Waits in known places. Each mode prints "ready", runs when it gets a line, prints "done" with
 * what it has measured itself, and stays until its input ends.
 */
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "clock.h"
#include "frames.h"
#include "paths.h"

#define MSEC 1000000L

static void nap(long ns)
{
	nanosleep(&(struct timespec){ ns / (1000 * MSEC), ns % (1000 * MSEC) }, NULL);
}

KEEP static void await_line(void)
{
	int byte;

	do {
		byte = getchar();
	} while (byte != '\n' && byte != EOF);
}

static void begin(void)
{
	puts("ready");
	await_line();
}

static pthread_t spawn(void *(*function)(void *), void *arg)
{
	pthread_attr_t attr;
	pthread_t thread;

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, 256 << 10);
	if (pthread_create(&thread, &attr, function, arg))
		abort();
	return thread;
}

static inline __attribute__((always_inline)) int64_t timed_naps(long count, long ns)
{
	int64_t start = off_cpu_clock();

	while (count--)
		nap(ns);
	return off_cpu_clock() - start;
}

KEEP static int64_t many_short(long count)
{
	return timed_naps(count, MSEC / 5);
}

KEEP static int64_t some_medium(void)
{
	return timed_naps(1, 10 * MSEC);
}

KEEP static int64_t one_long(void)
{
	return timed_naps(1, 400 * MSEC);
}

static void mixed(long rounds)
{
	int64_t short_ns = 0, medium_ns = 0, long_ns = 0;

	begin();
	for (long round = 0; round < rounds; round++) {
		short_ns += many_short(60);
		medium_ns += some_medium();
		if (round == rounds / 2)
			long_ns += one_long();
	}
	printf("done %ld %ld %ld\n", short_ns, medium_ns, long_ns);
}

static void at_path_end(void)
{
	UNTIL_SLEPT(nap(2 * MSEC));
}

#define PATH_BITS 13
#define PATH_THREADS 8

static void *walk_paths(void *first)
{
	for (long path = *(long *)first; path < 1 << PATH_BITS; path += PATH_THREADS)
		follow_path(path, PATH_BITS);
	return NULL;
}

static void paths(long unused)
{
	pthread_t threads[PATH_THREADS];
	long firsts[PATH_THREADS];

	begin();
	for (int i = 0; i < PATH_THREADS; i++) {
		firsts[i] = i;
		threads[i] = spawn(walk_paths, &firsts[i]);
	}
	for (int i = 0; i < PATH_THREADS; i++)
		pthread_join(threads[i], NULL);
	puts("done");
}

KEEP static void *doze(void *unused)
{
	for (;;)
		nap(200 * MSEC);
	return NULL;
}

static void dozers(long count)
{
	while (count--)
		spawn(doze, NULL);
	begin();
}

static pthread_mutex_t locks[2] = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER };
static pthread_barrier_t both_hold_one;

KEEP static void *take_both(void *first)
{
	pthread_mutex_lock(first);
	pthread_barrier_wait(&both_hold_one);
	pthread_mutex_lock(first == &locks[0] ? &locks[1] : &locks[0]);
	return NULL;
}

static void deadlock(long unused)
{
	pthread_barrier_init(&both_hold_one, NULL, 2);
	spawn(take_both, &locks[0]);
	spawn(take_both, &locks[1]);
	/* A mutex that has a waiter reads 2. */
	while (locks[0].__data.__lock != 2 || locks[1].__data.__lock != 2)
		nap(MSEC);
	begin();
}

static int there[2], back[2];
static long pause_ns;

KEEP static void await_ball(int fd)
{
	if (read(fd, &(char){ 0 }, 1) != 1)
		abort();
}

KEEP static void hit_ball(int fd)
{
	if (write(fd, "", 1) != 1)
		abort();
}

KEEP static void *return_balls(void *unused)
{
	prctl(PR_SET_NAME, "returner");
	for (;;) {
		await_ball(there[0]);
		if (pause_ns)
			nap(pause_ns);
		hit_ball(back[1]);
	}
	return NULL;
}

static void rally(long count)
{
	if (pipe(there) || pipe(back))
		abort();
	spawn(return_balls, NULL);
	begin();
	while (count--) {
		hit_ball(there[1]);
		await_ball(back[0]);
	}
	puts("done");
}

static void slow_rally(long count)
{
	pause_ns = 5 * MSEC;
	rally(count);
}

KEEP static void compute(long ns)
{
	for (int64_t end = read_clock(CLOCK_THREAD_CPUTIME_ID) + ns;
	     read_clock(CLOCK_THREAD_CPUTIME_ID) < end;)
		;
}

static void bursts(long count)
{
	begin();
	for (long i = 0; i < count; i++) {
		compute(i % 10 ? MSEC / 5 : 8 * MSEC);
		nap(MSEC / 2);
	}
	puts("done");
}

/* Sleeps on each CPU in turn. */
static void hops(long count)
{
	long nr_cpus = sysconf(_SC_NPROCESSORS_ONLN);
	cpu_set_t cpus;

	begin();
	for (long i = 0; i < count; i++) {
		CPU_ZERO(&cpus);
		CPU_SET(i % nr_cpus, &cpus);
		sched_setaffinity(0, sizeof(cpus), &cpus);
		UNTIL_SLEPT(nap(MSEC / 10));
	}
	puts("done");
}

/* The parent of a vfork() waits uninterruptibly, as for a disk. */
KEEP static void wait_uninterruptibly(long ns)
{
	/* NOLINTBEGIN(*vfork,*Vfork): the wait is the point */
	if (!vfork()) {
		nap(ns);
		_exit(0);
	}
	/* NOLINTEND(*vfork,*Vfork) */
}

KEEP static void wait_interruptibly(long ns)
{
	nap(ns);
	NO_TAIL_CALL();
}

static void states(long unused)
{
	begin();
	wait_uninterruptibly(100 * MSEC);
	wait_interruptibly(100 * MSEC);
	compute(100 * MSEC);
	puts("done");
}

static void spin(long unused)
{
	puts("ready");
	for (;;)
		compute(1000 * MSEC);
}

/* waits MODE [COUNT [NAME]] */
int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(long count);
	} modes[] = {
		{ "mixed", mixed },       { "paths", paths },   { "dozers", dozers },
		{ "deadlock", deadlock }, { "rally", rally },   { "slow-rally", slow_rally },
		{ "bursts", bursts },     { "states", states }, { "spin", spin },
		{ "hops", hops },
	};

	setlinebuf(stdout);
	if (argc > 3)
		prctl(PR_SET_NAME, argv[3]);
	for (size_t i = 0; argc > 1 && i < sizeof(modes) / sizeof(*modes); i++) {
		if (!strcmp(argv[1], modes[i].name)) {
			modes[i].run(argc > 2 ? strtol(argv[2], NULL, 10) : 0);
			while (!feof(stdin))
				await_line();
			return 0;
		}
	}
	return 2;
}
