// SPDX-License-Identifier: MIT
#include "sys/bpf_ring.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>

struct ring_reader {
	struct ring_buffer *ring;
	bpf_record_fn fn;
	void *ctx;
	size_t size;
	size_t taken; /* in this pass */
};

static int take_record(void *ctx, void *record, size_t size)
{
	struct ring_reader *reader = ctx;

	reader->taken += size;
	return reader->fn(reader->ctx, record, size) ?: reader->taken < reader->size ? 0 : -EAGAIN;
}

int ring_reader_new(const struct bpf_map *map, bpf_record_fn fn, void *ctx,
		    struct ring_reader **out)
{
	struct ring_reader *reader = malloc(sizeof(*reader));
	int err;

	if (!reader)
		return -ENOMEM;
	*reader = (struct ring_reader){ .fn = fn, .ctx = ctx, .size = bpf_map__max_entries(map) };
	reader->ring = ring_buffer__new(bpf_map__fd(map), take_record, reader, NULL);
	/* A ring that holds anything is readable. Only the writer's wakeups should count. */
	if (!reader->ring || epoll_ctl(ring_reader_fd(reader), EPOLL_CTL_MOD, bpf_map__fd(map),
				       &(struct epoll_event){ .events = EPOLLIN | EPOLLET })) {
		err = -errno;
		ring_reader_free(reader);
		return err;
	}
	*out = reader;
	return 0;
}

void ring_reader_free(struct ring_reader *reader)
{
	if (!reader)
		return;
	ring_buffer__free(reader->ring);
	free(reader);
}

int ring_reader_fd(const struct ring_reader *reader)
{
	return ring_buffer__epoll_fd(reader->ring);
}

int ring_reader_consume(struct ring_reader *reader)
{
	int taken;

	epoll_wait(ring_reader_fd(reader), &(struct epoll_event){}, 1, 0);
	reader->taken = 0;
	taken = ring_buffer__consume(reader->ring);
	return taken < 0 && taken != -EAGAIN ? taken : 0;
}
