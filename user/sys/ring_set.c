// SPDX-License-Identifier: MIT
/*
 * libbpf empties one buffer after another. But a thread moves between CPUs, and its records have to
 * stay in order, so this merges the buffers by time. A record that follows from another is begun
 * after that one is complete. Leaving alone whatever is newer than the start of a pass thus ensures
 * that no record comes before its cause.
 */
#include "sys/ring_set.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "sys/cpus.h"
#include "util.h"

#include "ring_layout.h"

/* The CPUs' buffers add up to a quarter of the shared one, but each is a 64th of it at least. */
#define ALL_OWN_DIVISOR 4
#define MAX_OWN_DIVISOR 64
/* For a writer that was interrupted. An interval's last records would otherwise miss its report. */
#define PAUSE_US 100
#define MAX_PAUSES 500

struct buffer {
	int fd;
	__u32 index; /* in the RING() */
	size_t size;
	unsigned long *consumer;
	const unsigned long *producer; /* in the page before the data, which is mapped twice over */
	uint64_t next_ns;              /* of its oldest complete record */
	bool is_blocked;               /* by an older one that is still being written */
};

struct ring_set {
	int epoll;
	size_t nr;
	struct buffer **heap; /* of those that have a record, by next_ns */
	struct buffer buffers[];
};

static size_t mapping_size(const struct buffer *buffer)
{
	return getpagesize() + 2 * buffer->size;
}

static int buffer_open(struct ring_set *ring, const struct bpf_map *map, __u32 index, size_t size)
{
	struct buffer *buffer = &ring->buffers[ring->nr++];
	void *consumer, *producer;

	buffer->index = index;
	buffer->size = size;
	buffer->fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, bpf_map__name(map), 0, 0, size, NULL);
	if (buffer->fd < 0)
		return buffer->fd;
	consumer = mmap(NULL, getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, buffer->fd, 0);
	if (consumer == MAP_FAILED)
		return -errno;
	buffer->consumer = consumer;
	producer =
		mmap(NULL, mapping_size(buffer), PROT_READ, MAP_SHARED, buffer->fd, getpagesize());
	if (producer == MAP_FAILED)
		return -errno;
	buffer->producer = producer;
	/* A buffer that holds anything is readable. Only the writer's wakeups should count. */
	return epoll_ctl(ring->epoll, EPOLL_CTL_ADD, buffer->fd,
			 &(struct epoll_event){ .events = EPOLLIN | EPOLLET })
		       ? -errno
		       : 0;
}

static void buffer_close(struct buffer *buffer)
{
	if (buffer->consumer)
		munmap(buffer->consumer, getpagesize());
	if (buffer->producer)
		munmap((void *)buffer->producer, mapping_size(buffer));
	if (buffer->fd >= 0)
		close(buffer->fd);
}

struct insertion {
	int map_fd, buffer_fd, err;
	__u32 index;
	pthread_t thread;
	bool has_thread;
};

static void *insert(void *arg)
{
	struct insertion *job = arg;

	job->err = bpf_map_update_elem(job->map_fd, &job->index, &job->buffer_fd, BPF_ANY);
	return NULL;
}

/* Before Linux 6.8 each one waits for a grace period, even in a batch. Threads share theirs. */
static int insert_all(const struct ring_set *ring, int map_fd)
{
	struct insertion *jobs = calloc(ring->nr, sizeof(*jobs));
	int err = 0;

	if (!jobs)
		return -ENOMEM;
	for (size_t i = 0; i < ring->nr; i++) {
		struct insertion *job = &jobs[i];

		*job = (struct insertion){ map_fd, ring->buffers[i].fd,
					   .index = ring->buffers[i].index };
		job->has_thread = !pthread_create(&job->thread, NULL, insert, job);
		if (!job->has_thread)
			insert(job);
	}
	for (size_t i = 0; i < ring->nr; i++) {
		if (jobs[i].has_thread)
			pthread_join(jobs[i].thread, NULL);
		err = err ?: jobs[i].err;
	}
	free(jobs);
	return err;
}

int ring_set_size_map(struct bpf_map *map)
{
	int cpus = libbpf_num_possible_cpus();

	return cpus < 0 ? cpus : bpf_map__set_max_entries(map, RING_OF_CPU + cpus);
}

static size_t own_size(size_t shared_size, size_t cpus)
{
	size_t divisor = ALL_OWN_DIVISOR;

	while (divisor < MIN(ALL_OWN_DIVISOR * cpus, MAX_OWN_DIVISOR))
		divisor *= 2;
	return MAX(shared_size / divisor, (size_t)getpagesize());
}

/* A guest may list hundreds of possible CPUs that it will never have. They get no buffer. */
static int open_buffers(struct ring_set *ring, const struct bpf_map *map, size_t size)
{
	struct cpu_mask cpus;
	int err = cpu_mask_present(&cpus);

	if (err)
		return err;
	err = buffer_open(ring, map, RING_SHARED, MAX(size, (size_t)getpagesize()));
	size = own_size(size, cpu_mask_count(&cpus));
	for (__u32 index = RING_OF_CPU; !err && index < bpf_map__max_entries(map); index++) {
		if (cpu_mask_has(&cpus, (int)index - RING_OF_CPU))
			err = buffer_open(ring, map, index, size);
	}
	return err;
}

int ring_set_new(const struct bpf_map *map, uint32_t size, struct ring_set **result)
{
	size_t most = bpf_map__max_entries(map);
	struct ring_set *ring = calloc(1, sizeof(*ring) + most * sizeof(ring->buffers[0]));
	int err;

	if (!ring)
		return -ENOMEM;
	ring->heap = calloc(most, sizeof(void *));
	ring->epoll = epoll_create1(EPOLL_CLOEXEC);
	err = ring->epoll < 0 ? -errno : ring->heap ? open_buffers(ring, map, size) : -ENOMEM;
	err = err ?: insert_all(ring, bpf_map__fd(map));
	if (err)
		ring_set_free(ring);
	else
		*result = ring;
	return err;
}

void ring_set_free(struct ring_set *ring)
{
	if (!ring)
		return;
	for (size_t i = 0; i < ring->nr; i++)
		buffer_close(&ring->buffers[i]);
	if (ring->epoll >= 0)
		close(ring->epoll);
	free(ring->heap);
	free(ring);
}

int ring_set_fd(const struct ring_set *ring)
{
	return ring->epoll;
}

/* Sets *@length, which may have BPF_RINGBUF_BUSY_BIT. Writers never discard a record. */
static const ring_header *record_at(const struct buffer *buffer, unsigned long position,
				    __u32 *length)
{
	const char *start =
		(const char *)buffer->producer + getpagesize() + (position & (buffer->size - 1));

	*length = __atomic_load_n((const __u32 *)start, __ATOMIC_ACQUIRE);
	return (const ring_header *)(start + BPF_RINGBUF_HDR_SZ);
}

static size_t record_span(__u32 length)
{
	return roundup((size_t)(length & ~BPF_RINGBUF_BUSY_BIT) + BPF_RINGBUF_HDR_SZ, 8);
}

/* Returns whether it has a complete record from no later than @until_ns. */
static bool buffer_peek(struct buffer *buffer, uint64_t until_ns)
{
	unsigned long end = __atomic_load_n(buffer->producer, __ATOMIC_ACQUIRE);
	__u32 length;

	for (unsigned long at = *buffer->consumer; at != end; at += record_span(length)) {
		const ring_header *header = record_at(buffer, at, &length);

		if (length & BPF_RINGBUF_BUSY_BIT)
			continue;
		buffer->next_ns = *header;
		buffer->is_blocked = at != *buffer->consumer;
		return buffer->next_ns <= until_ns;
	}
	return false;
}

static int buffer_pop(struct buffer *buffer, bpf_record_fn fn, void *ctx)
{
	unsigned long position = *buffer->consumer;
	__u32 length;
	const ring_header *header = record_at(buffer, position, &length);
	int err = fn(ctx, header + 1, length - sizeof(*header));

	__atomic_store_n(buffer->consumer, position + record_span(length), __ATOMIC_RELEASE);
	return err;
}

static void sift_down(struct buffer **heap, size_t nr, size_t at)
{
	struct buffer *moving = heap[at];

	for (size_t child; (child = 2 * at + 1) < nr; at = child) {
		child += child + 1 < nr && heap[child + 1]->next_ns < heap[child]->next_ns;
		if (moving->next_ns <= heap[child]->next_ns)
			break;
		heap[at] = heap[child];
	}
	heap[at] = moving;
}

static void clear_wakeups(const struct ring_set *ring)
{
	struct epoll_event events[64];

	for (size_t cleared = 0; cleared < ring->nr; cleared += ARRAY_SIZE(events)) {
		if (epoll_wait(ring->epoll, events, ARRAY_SIZE(events), 0) != ARRAY_SIZE(events))
			break;
	}
}

int ring_set_consume(struct ring_set *ring, int64_t clock_offset_ns, bpf_record_fn fn, void *ctx)
{
	struct buffer **heap = ring->heap;
	uint64_t until_ns;
	size_t nr = 0;
	int err = 0, pauses = 0;

	clear_wakeups(ring);
	until_ns = clock_ns(CLOCK_MONOTONIC) + clock_offset_ns;
	for (size_t i = 0; i < ring->nr; i++) {
		if (buffer_peek(&ring->buffers[i], until_ns))
			heap[nr++] = &ring->buffers[i];
	}
	for (size_t i = nr / 2; i--;)
		sift_down(heap, nr, i);
	/* The records of other buffers may follow from a blocked one, so they wait with it. */
	while (!err && nr && pauses < MAX_PAUSES) {
		if (heap[0]->is_blocked) {
			usleep(PAUSE_US);
			pauses++;
		} else {
			err = buffer_pop(heap[0], fn, ctx);
		}
		if (!buffer_peek(heap[0], until_ns))
			heap[0] = heap[--nr];
		sift_down(heap, nr, 0);
	}
	return err;
}
