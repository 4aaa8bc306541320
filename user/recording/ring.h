/* SPDX-License-Identifier: MIT */
/*
 * The latest span of a recording, in memory. It is held as gzip members that each stand alone, so
 * the oldest can be dropped, and any run of them is saved by just writing it out.
 */
#pragma once

#include <stdio.h>

#include "model/report.h"

#define RING_MIN_BYTES (64 << 10)

struct ring;
struct ring_part;

/* What a ring held at one moment. The ring goes on without changing it. */
struct ring_excerpt {
	uint64_t duration_ns;
	size_t max_bytes; /* of its file */
	bool cramped;     /* the size, and not the time, is why it goes back no further */

	struct ring_part **parts;
	size_t nr_parts;
};

/* @max_bytes bounds a saved file, unless one interval alone is larger. NULL when out of memory. */
struct ring *ring_new(uint64_t span_ns, size_t max_bytes);
void ring_free(struct ring *ring);

int ring_add(struct ring *ring, const struct report *report);
/* Ends an interval, and drops what is too old or does not fit. */
int ring_commit(struct ring *ring);

bool ring_is_empty(const struct ring *ring);
/* How far back it will reach: its span, or what it holds now if its size allows no more. */
uint64_t ring_reach_ns(const struct ring *ring);

/* Between intervals. Copies no data. Release @excerpt on the ring's thread, even after failure. */
int ring_take(struct ring *ring, struct ring_excerpt *excerpt);
void ring_excerpt_release(struct ring_excerpt *excerpt);
/* On any thread: writes a whole recording, with @about as its first report. */
int ring_excerpt_write(const struct ring_excerpt *excerpt, const struct report *about, FILE *file);
