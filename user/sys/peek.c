// SPDX-License-Identifier: MIT
#include "sys/peek.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "sys/helper.h"

struct peeks {
	size_t nr;
	struct peek list[MAX_PEEKS];
};

static size_t room_for(const struct peek *peek)
{
	return roundup(peek->size, sizeof(uint64_t));
}

/* Sends the block that peek_all() returns: room for the list, then the bytes of each place. */
static int read_each(void *arg)
{
	struct peeks *peeks = arg;

	helper_send(0, peeks->list, peeks->nr * sizeof(*peeks->list));
	for (struct peek *peek = peeks->list; peek < peeks->list + peeks->nr; peek++) {
		const struct iovec to = { calloc(1, room_for(peek) + 1), peek->size };
		/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
		const struct iovec from = { (void *)peek->address, peek->size };
		ssize_t size;

		if (!to.iov_base)
			return -ENOMEM;
		size = process_vm_readv(peek->tid, &to, 1, &from, 1, 0);
		peek->result = size < 0 ? -errno : size;
		helper_send(0, to.iov_base, room_for(peek));
		free(to.iov_base);
	}
	return 0;
}

int peek_all(const struct peek *wanted, size_t nr, uint64_t patience_ns, struct peek **done)
{
	struct peeks peeks = { .nr = nr };
	struct helper_job job = HELPER_JOB(read_each, &peeks, patience_ns);
	char *bytes;
	int err;

	memcpy(peeks.list, wanted, nr * sizeof(*wanted));
	err = helper_run(&job);
	if (err)
		return err;
	*done = job.outputs[0].bytes;
	bytes = (char *)(*done + nr);
	for (size_t i = 0; i < nr; bytes += room_for(&wanted[i++])) {
		(*done)[i] = peeks.list[i];
		(*done)[i].bytes = bytes;
	}
	return 0;
}
