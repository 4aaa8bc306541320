// SPDX-License-Identifier: MIT
/*
 * Looks like a thread of Go's whose goroutine has all of memory for a stack. It spins with its
 * stack pointer near 0, and its frame pointer far from anything that could be copied.
 */
#include <stdint.h>
#include <stdio.h>

#include "frames.h"

/* Words of a g, and of an m. */
enum {
	STACK_HIGH = 1,
	M = 6,
	G0 = 0,
	CURG = 23,
};

static uintptr_t g[16], g0[16], m[32];
static __thread volatile uintptr_t current_g;

static KEEP void spin(void)
{
	/* An array of unknown length has the unwind table go by the frame pointer. */
	char frame[current_g % 2 + 1];

#if defined(__x86_64__)
	__asm__ volatile("mov $0x1000, %%rsp; mov %0, %%rbp; 1: jmp 1b" ::"r"(1UL << 60),
			 "r"(frame));
#else
	__asm__ volatile("mov x29, %0; mov x0, #0x1000; mov sp, x0; 1: b 1b" ::"r"(1UL << 60),
			 "r"(frame));
#endif
}

int main(void)
{
	g[STACK_HIGH] = UINTPTR_MAX;
	g[M] = g0[M] = (uintptr_t)m;
	m[G0] = (uintptr_t)g0;
	m[CURG] = current_g = (uintptr_t)g;
	puts("ready");
	fflush(stdout);
	spin();
}
