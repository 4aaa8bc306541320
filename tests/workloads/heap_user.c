// SPDX-License-Identifier: MIT
/*
 * Allocates in known ways. It reads commands, a line each, and answers "done ..." to each. One that
 * takes no count runs until the next line comes.
 *
 *	family N	each function N times, keeping every other block
 *	shares		three callers, with 60%, 30% and 10% of the bytes
 *	leak N		1 MB/s, behind 100 MB/s of blocks of the same size that live for N others
 *	cache N		1 MB/s, in which each block replaces the oldest of N
 *	switch N	allocates in two coroutines that take turns on one stack
 *	seccomp		from now on, any system call but the few that it needs kills it
 *	fork		answers with the PID of a child that waits
 *	work N		for N ms, a block for each microsecond of computing
 */
#include <err.h>
#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __GLIBC__
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <ucontext.h>
#endif

#include "clock.h"
#include "frames.h"

#define BLOCK_BYTES 200
#define LEAKS_PER_MS 5
#define CHURN_PER_LEAK 100
#define MAX_SLOTS 100000

/* Or the compiler would leave out a block that is not used. */
static void *used(void *block)
{
	static void *volatile latest;

	return latest = block;
}

static bool is_told_to_stop(int timeout_ms)
{
	return poll(&(struct pollfd){ .events = POLLIN }, 1, timeout_ms) > 0;
}

static void *aligned_block(size_t size)
{
	void *block;

	return posix_memalign(&block, 64, size) ? NULL : block;
}

static void *mapped_block(size_t size)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

#define CALLER(name, allocation, release)       \
	static KEEP void name(bool keep)        \
	{                                       \
		void *block = used(allocation); \
                                                \
		if (!keep)                      \
			release;                \
		NO_TAIL_CALL();                 \
	}

CALLER(by_malloc, malloc(100), free(block))
CALLER(by_big_malloc, malloc(300000), free(block))
CALLER(by_calloc, calloc(20, 10), free(block))
CALLER(by_realloc, realloc(used(malloc(8)), 3000), free(block))
CALLER(by_aligned_alloc, aligned_alloc(256, 512), free(block))
CALLER(by_posix_memalign, aligned_block(700), free(block))
CALLER(by_mmap, mapped_block(65536), munmap(block, 65536))
CALLER(take_60, malloc(600), free(block))
CALLER(take_30, malloc(30), free(block))
CALLER(take_10, malloc(1000), free(block))

static long run_family(long count)
{
	for (long i = 0; i < count; i++) {
		by_malloc(i % 2);
		by_big_malloc(i % 2);
		by_calloc(i % 2);
		by_realloc(i % 2);
		by_aligned_alloc(i % 2);
		by_posix_memalign(i % 2);
		by_mmap(i % 2);
	}
	return count;
}

static long run_shares(long unused)
{
	long bytes = 0;

	for (; !is_told_to_stop(0); bytes += 10000) {
		for (int i = 0; i < 100; i++) {
			take_30(false);
			if (i % 10 == 0)
				take_60(false);
		}
		take_10(false);
	}
	return bytes;
}

static KEEP void replace_buffer(void **slot)
{
	free(*slot);
	*slot = memset(used(malloc(BLOCK_BYTES)), 1, BLOCK_BYTES);
}

static KEEP void *remember_session(void)
{
	return memset(used(malloc(BLOCK_BYTES)), 1, BLOCK_BYTES); /* the leak */
}

/* The leak keeps to the clock even if the churn cannot. */
static long serve(long nr_buffers, long nr_cached)
{
	static void *buffers[MAX_SLOTS], *cache[MAX_SLOTS];
	int64_t start_ns = read_clock(CLOCK_MONOTONIC);
	long nr_kept = 0, turn = 0;

	for (long i = 0; i < nr_buffers; i++)
		replace_buffer(&buffers[i]);
	for (long i = 0; i < nr_cached; i++)
		cache[i] = remember_session();
	puts("full");
	do {
		long due = (read_clock(CLOCK_MONOTONIC) - start_ns) / 1000000 * LEAKS_PER_MS;

		for (; nr_kept < due; nr_kept++) {
			void *session = remember_session();

			if (nr_cached) {
				free(cache[nr_kept % nr_cached]);
				cache[nr_kept % nr_cached] = session;
			}
			for (int i = 0; nr_buffers && i < CHURN_PER_LEAK && due - nr_kept < 100;
			     i++)
				replace_buffer(&buffers[turn++ % nr_buffers]);
		}
	} while (!is_told_to_stop(1));
	return nr_kept * BLOCK_BYTES;
}

static long run_leak(long count)
{
	return serve(count, 0);
}

static long run_cache(long count)
{
	return serve(0, count);
}

static KEEP void compute(long turns)
{
	for (unsigned long i = 0, value = 1; i < (unsigned long)turns; i++)
		__asm__ volatile("" : : "r"(value = value * value + 1));
}

/* Tells the swings of the machine's speed from a slow-down: no probe is in it. */
static int64_t computing_ns;

static long run_work(long milliseconds)
{
	int64_t start_ns = read_clock(CLOCK_MONOTONIC), reference_ns = 0;
	static long turns;
	long count = 0;

	if (!turns) {
		compute(10000000);
		turns = 10000000L * 900 / (read_clock(CLOCK_MONOTONIC) - start_ns) + 1;
	}
	for (int64_t now_ns = start_ns; now_ns - start_ns < milliseconds * 1000000; count += 1000) {
		for (int i = 0; i < 1000; i++) {
			take_60(false);
			compute(turns);
		}
		reference_ns -= read_clock(CLOCK_MONOTONIC);
		for (int i = 0; i < 50; i++)
			compute(turns);
		now_ns = read_clock(CLOCK_MONOTONIC);
		reference_ns += now_ns;
	}
	computing_ns = reference_ns * (1000 / 50 + 1);
	return count;
}

static long run_fork(long unused)
{
	pid_t child = fork();

	if (!child)
		_exit(pause());
	return child;
}

#ifdef __GLIBC__

static char shared_stack[1 << 16];
static ucontext_t scheduler, coroutines[2];

static KEEP void coroutine(int self)
{
	for (;;) {
		void *block = used(malloc(50));

		swapcontext(&coroutines[self], &scheduler);
		free(block);
	}
}

/* As greenlets do, each is copied off the stack while the other runs. */
static long run_switch(long count)
{
	static char saved[2][sizeof(shared_stack)];

	for (volatile long turn = 0; turn < count; turn++) {
		volatile int self = turn % 2;

		memcpy(shared_stack, saved[self], sizeof(shared_stack));
		if (turn < 2) {
			getcontext(&coroutines[self]);
			coroutines[self].uc_stack =
				(stack_t){ .ss_sp = shared_stack, .ss_size = sizeof(shared_stack) };
			makecontext(&coroutines[self], (void (*)(void))coroutine, 1, self);
		}
		swapcontext(&scheduler, &coroutines[self]);
		memcpy(saved[self], shared_stack, sizeof(shared_stack));
	}
	return count;
}

#define ALLOW(call)                                            \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static long run_seccomp(long unused)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		ALLOW(read),
		ALLOW(write),
		ALLOW(brk),
		ALLOW(mmap),
		ALLOW(munmap),
		ALLOW(exit_group),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};
	const struct sock_fprog filter = { sizeof(rules) / sizeof(*rules), rules };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
		err(1, "seccomp");
	return 0;
}

#endif

static const struct {
	const char *name;
	long (*run)(long count);
} commands[] = {
	{ "family", run_family }, { "shares", run_shares },   { "leak", run_leak },
	{ "cache", run_cache },   { "work", run_work },       { "fork", run_fork },
#ifdef __GLIBC__
	{ "switch", run_switch }, { "seccomp", run_seccomp },
#endif
};

/* A byte at a time, so that poll() sees the next line. */
static bool read_line(char *line, size_t size)
{
	size_t length = 0;

	while (length + 1 < size && read(0, &line[length], 1) == 1) {
		if (line[length++] == '\n')
			break;
	}
	line[length] = '\0';
	return length;
}

int main(void)
{
	char line[64];

	setlinebuf(stdout);
	puts("ready");
	while (read_line(line, sizeof(line))) {
		size_t length = strcspn(line, " \n");
		long count = strtol(line + length, NULL, 10);
		int64_t start_ns = read_clock(CLOCK_MONOTONIC_COARSE);

		if (count > MAX_SLOTS)
			errx(1, "at most %d", MAX_SLOTS);
		for (size_t i = 0; length && i < sizeof(commands) / sizeof(*commands); i++) {
			if (strncmp(line, commands[i].name, length))
				continue;
			count = commands[i].run(count);
			printf("done %ld %ld %ld\n", count,
			       (long)(read_clock(CLOCK_MONOTONIC_COARSE) - start_ns),
			       (long)computing_ns);
		}
	}
	return 0;
}
