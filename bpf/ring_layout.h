/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* The layout of a RING(), which ring.bpf.h writes and sys/ring_set.c reads. */
#pragma once

/* Its buffers, by index. */
enum {
	RING_SHARED,
	RING_OF_CPU, /* plus the CPU's number */
};

/* Before each record: when it was begun, by bpf_ktime_get_ns(). The lowest bit is the writer's. */
typedef __u64 ring_header;
