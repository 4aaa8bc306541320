// SPDX-License-Identifier: MIT
#include "sys/peek.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "sys/deadline.h"

/* The list ends with a peek that has no room for bytes. */
static int read_each(void *job)
{
	for (struct peek *peek = job; peek->bytes; peek++) {
		const struct iovec to = { peek->bytes, peek->size };
		/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
		const struct iovec from = { (void *)peek->address, peek->size };
		ssize_t size = process_vm_readv(peek->tid, &to, 1, &from, 1, 0);

		peek->result = size < 0 ? -errno : size;
	}
	return 0;
}

static size_t room_for(const struct peek *peek)
{
	return roundup(peek->size, sizeof(uint64_t));
}

int peek_all(const struct peek *wanted, size_t nr, uint64_t patience_ns, struct peek **done)
{
	struct peek *peeks;
	size_t room = 0;
	char *bytes;
	int err;

	for (size_t i = 0; i < nr; i++)
		room += room_for(&wanted[i]);
	peeks = malloc((nr + 1) * sizeof(*peeks) + room);
	if (!peeks)
		return -ENOMEM;
	bytes = (char *)&peeks[nr + 1];
	for (size_t i = 0; i < nr; i++) {
		peeks[i] = wanted[i];
		peeks[i].bytes = bytes;
		bytes += room_for(&wanted[i]);
	}
	peeks[nr] = (struct peek){};

	err = deadline_run(read_each, free, peeks, patience_ns);
	if (!err)
		*done = peeks;
	else if (err != -ETIME)
		free(peeks);
	return err;
}
