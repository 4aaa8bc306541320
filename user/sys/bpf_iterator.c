// SPDX-License-Identifier: MIT
#include "sys/bpf_iterator.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define ITERATOR_BUFFER_SIZE (64 << 10)

int iterator_run(const struct bpf_link *link, size_t size, bpf_record_fn fn, void *ctx)
{
	char *buffer = malloc(ITERATOR_BUFFER_SIZE);
	int fd = buffer ? bpf_iter_create(bpf_link__fd(link)) : -ENOMEM, err = MIN(fd, 0);
	size_t held = 0, used;
	ssize_t got;

	while (!err && (got = read(fd, buffer + held, ITERATOR_BUFFER_SIZE - held))) {
		/* EAGAIN: a million objects went by with no output. */
		if (got < 0 && errno != EAGAIN && errno != EINTR)
			err = -errno;
		held += MAX(got, 0);
		for (used = 0; !err && fn && held - used >= size; used += size)
			err = fn(ctx, buffer + used, size);
		held -= used;
		memmove(buffer, buffer + used, held);
	}
	if (fd >= 0)
		close(fd);
	free(buffer);
	return err;
}
