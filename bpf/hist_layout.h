/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* The log-linear histogram: eight equal steps per power of two, so a slot spans 12.5% at most. */
#pragma once

#define HIST_STEP_BITS 3
#define HIST_STEPS (1 << HIST_STEP_BITS)
/* The last slot also takes everything from 2^42 up, which in nanoseconds is 73 minutes. */
#define HIST_SLOTS ((42 - HIST_STEP_BITS + 1) * HIST_STEPS)

/* As BPF programs keep it. The slots are narrow because a map may hold thousands of these. */
struct raw_hist {
	__u64 sum;
	__u64 max;
	__u32 slots[HIST_SLOTS];
};

/* How many of value >> step, value >> 2 * step and so on, @count in all, are not zero. */
static inline __attribute__((always_inline)) __u64 hist_digits(__u64 value, int step, int count)
{
	__u64 digits = 0;

	for (int i = 1; i <= count; i++) {
		__u64 negated = -(value >> i * step);

		asm("" : "+r"(negated)); /* or clang turns the sign bit back into a branch */
		digits += negated >> 63;
	}
	return digits;
}

/*
 * BPF has no instruction for this. Without branches the verifier has one path to follow, not 64,
 * and the terms of each sum run in parallel.
 */
static inline __attribute__((always_inline)) __u64 hist_log2(__u64 value)
{
	__u64 log = 16 * hist_digits(value, 16, 3);

	log += 4 * hist_digits(value >> log, 4, 3);
	return log + (0xffffaa50 >> 2 * (value >> log) & 3); /* a table, of 0 to 15 */
}

static inline __attribute__((always_inline)) __u64 hist_slot(__u64 value)
{
	__u64 shift = hist_log2(value | HIST_STEPS) - HIST_STEP_BITS;
	__u64 slot = shift * HIST_STEPS + (value >> shift);

	return slot < HIST_SLOTS ? slot : HIST_SLOTS - 1;
}
