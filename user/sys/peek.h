/* SPDX-License-Identifier: MIT */
/* Reads another process's memory, which that process can block, under a deadline. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* A trip to the helper costs more than a read, so reads make it together. */
#define MAX_PEEKS 64

struct peek {
	pid_t tid;
	uint64_t address;
	size_t size;

	ssize_t result; /* how many bytes there were before the end of the mapping, or -errno */
	void *bytes;
};

/*
 * Reads up to MAX_PEEKS places. *@done gets @wanted with the results, in one block to be freed.
 * Returns -ETIME as helper_run() does. Give the threads of one process, to know whom to blame.
 */
int peek_all(const struct peek *wanted, size_t nr, uint64_t patience_ns, struct peek **done);
