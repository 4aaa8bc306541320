// SPDX-License-Identifier: MIT
#include "recording/ring.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "recording/writer.h"

/* With more parts, less is dropped at a time, and the same stacks are defined more often. */
#define NR_PARTS 16
/* What a saved file has besides the parts: the host, the notes and the last line. */
#define FRAMING_BYTES (8 << 10)

struct ring_part {
	struct ring_part *next;
	unsigned int refs;
	uint64_t start_ns, end_ns;
	size_t nr_intervals;
	char *bytes;
	size_t size;
};

struct ring {
	uint64_t span_ns;
	size_t max_bytes;
	struct ring_part *oldest, *newest;
	bool cramped;
	/* Of the newest part, while it is open. */
	FILE *file;
	struct writer *writer;
};

struct ring *ring_new(uint64_t span_ns, size_t max_bytes)
{
	struct ring *ring = malloc(sizeof(*ring));

	if (ring)
		*ring = (struct ring){ .span_ns = span_ns, .max_bytes = max_bytes - FRAMING_BYTES };
	return ring;
}

static void part_put(struct ring_part *part)
{
	if (--part->refs)
		return;
	free(part->bytes);
	free(part);
}

static int open_part(struct ring *ring, uint64_t start_ns)
{
	struct ring_part *part = malloc(sizeof(*part));

	if (!part)
		return -ENOMEM;
	*part = (struct ring_part){ .refs = 1, .start_ns = start_ns, .end_ns = start_ns };
	if (ring->newest)
		ring->newest->next = part;
	else
		ring->oldest = part;
	ring->newest = part;
	ring->file = open_memstream(&part->bytes, &part->size);
	ring->writer = ring->file ? writer_new(ring->file, WRITER_PART) : NULL;
	return ring->writer ? 0 : -ENOMEM;
}

static int close_part(struct ring *ring)
{
	int err;

	if (!ring->file)
		return 0;
	err = ring->writer ? writer_finish(ring->writer, false) : 0;
	writer_free(ring->writer);
	if (ferror(ring->file) | fclose(ring->file))
		err = -ENOMEM;
	ring->writer = NULL;
	ring->file = NULL;
	return err;
}

static void drop_oldest(struct ring *ring)
{
	struct ring_part *part = ring->oldest;

	ring->oldest = part->next;
	part_put(part);
}

void ring_free(struct ring *ring)
{
	if (!ring)
		return;
	close_part(ring);
	while (ring->oldest)
		drop_oldest(ring);
	free(ring);
}

int ring_add(struct ring *ring, const struct report *report)
{
	int err = ring->file ? 0 : open_part(ring, report->start_ns);

	if (err)
		return err;
	ring->newest->end_ns = MAX(ring->newest->end_ns, report->start_ns + report->duration_ns);
	return writer_add(ring->writer, report);
}

static void trim(struct ring *ring)
{
	size_t size = 0;

	while (ring->oldest->next && ring->newest->end_ns - ring->oldest->end_ns >= ring->span_ns) {
		drop_oldest(ring);
		ring->cramped = false;
	}
	for (const struct ring_part *part = ring->oldest; part; part = part->next)
		size += part->size;
	while (ring->oldest->next && size > ring->max_bytes) {
		size -= ring->oldest->size;
		drop_oldest(ring);
		ring->cramped = true;
	}
}

int ring_commit(struct ring *ring)
{
	struct ring_part *part = ring->newest;
	int err;

	if (!ring->file)
		return 0;
	part->nr_intervals++;
	err = writer_commit(ring->writer) ?: fflush(ring->file) ? -ENOMEM : 0;
	if (!err && (part->end_ns - part->start_ns >= ring->span_ns / NR_PARTS ||
		     part->size >= ring->max_bytes / NR_PARTS))
		err = close_part(ring);
	trim(ring);
	return err;
}

bool ring_is_empty(const struct ring *ring)
{
	return !ring->oldest || !ring->oldest->nr_intervals;
}

uint64_t ring_reach_ns(const struct ring *ring)
{
	return ring->cramped ? MIN(ring->newest->end_ns - ring->oldest->start_ns, ring->span_ns)
			     : ring->span_ns;
}

int ring_take(struct ring *ring, struct ring_excerpt *excerpt)
{
	int err = close_part(ring);
	size_t nr = 0;

	*excerpt = (struct ring_excerpt){ .max_bytes = FRAMING_BYTES };
	if (err || !ring->oldest)
		return err;
	for (const struct ring_part *part = ring->oldest; part; part = part->next)
		nr++;
	excerpt->parts = calloc(nr, sizeof(void *));
	if (!excerpt->parts)
		return -ENOMEM;
	for (struct ring_part *part = ring->oldest; part; part = part->next) {
		part->refs++;
		excerpt->max_bytes += part->size;
		excerpt->parts[excerpt->nr_parts++] = part;
	}
	excerpt->duration_ns = ring->newest->end_ns - ring->oldest->start_ns;
	excerpt->cramped = ring_reach_ns(ring) < ring->span_ns;
	return 0;
}

void ring_excerpt_release(struct ring_excerpt *excerpt)
{
	for (size_t i = 0; i < excerpt->nr_parts; i++)
		part_put(excerpt->parts[i]);
	free(excerpt->parts);
	*excerpt = (struct ring_excerpt){};
}

int ring_excerpt_write(const struct ring_excerpt *excerpt, const struct report *about, FILE *file)
{
	struct writer *head = writer_new(file, WRITER_HEAD), *tail = writer_new(file, WRITER_PART);
	int err = head && tail ? writer_add(head, about) ?: writer_finish(head, false) : -ENOMEM;

	for (size_t i = 0; !err && !ferror(file) && i < excerpt->nr_parts; i++)
		fwrite(excerpt->parts[i]->bytes, 1, excerpt->parts[i]->size, file);
	err = err ?: writer_finish(tail, true);
	if (!err && (fflush(file) || ferror(file)))
		err = -(errno ?: EIO);
	writer_free(head);
	writer_free(tail);
	return err;
}
