/* SPDX-License-Identifier: MIT */
#pragma once

#include <err.h>
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline void *uring_map(int ring, size_t size, off_t part)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, ring, part);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	return memory;
}

/* Runs one request, on a ring of its own, and returns the result. */
static inline int uring_run(struct io_uring_sqe request)
{
	struct io_uring_params params = {};
	int ring = (int)syscall(SYS_io_uring_setup, 1, &params);
	char *queues;

	if (ring < 0)
		err(1, "io_uring_setup");
	queues = uring_map(ring, params.sq_off.array + sizeof(__u32), IORING_OFF_SQ_RING);
	*(struct io_uring_sqe *)uring_map(ring, sizeof(request), IORING_OFF_SQES) = request;
	*(__u32 *)(queues + params.sq_off.tail) = 1;
	if (syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) != 1)
		err(1, "io_uring_enter");
	return ((struct io_uring_cqe *)(queues + params.cq_off.cqes))->res;
}
