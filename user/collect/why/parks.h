/* SPDX-License-Identifier: MIT */
/*
 * Where goroutines were parked. While a Go service has a request that is taking long, asp looks at
 * its goroutines at every poll. Other services are never read.
 */
#pragma once

#include "collect/why/request.h"

struct goroutine;
struct services;
struct stack_source;
struct tracer;

enum park_kind {
	PARK_LIBRARY, /* on a socket, or on a channel that a library has: probably for a reply */
	PARK_CHANNEL, /* for whatever comes on a channel or condition of the program's own */
	PARK_POOL,    /* for room, or for others to finish */
	PARK_LOCK,
	PARK_SLEEP,
};

/* One wait of one goroutine. */
struct park {
	/* A look takes time, and these go by whichever of its ends is sure. */
	uint64_t last_ns, first_ns;   /* it ended after the one, and began before the other */
	uint64_t before_ns, after_ns; /* and the reverse; 0 if no look has shown that */
	const struct stack *stack;    /* NULL if it was not read */
	uint32_t goroutine;           /* as in struct transfer */
	enum park_kind kind;
};

struct process_parks {
	UT_hash_handle hh;
	uint32_t pid;
	uint64_t looked_ns, wanted_ns;
	bool was_wanted;    /* at the last poll */
	uint32_t *handlers; /* the goroutines of the requests that are taking long */
	size_t nr_handlers, handlers_capacity;
	/* At the last look, in the order of goroutines_list(). */
	struct goroutine *goroutines;
	struct park *current;
	size_t nr;
	TIMELINE(park) ended; /* those that have a stack */
};

/* Start with a zeroed one, and set the first three. */
struct parks {
	struct tracer *tracer;
	struct stack_source *stacks;
	double share; /* of one CPU; 0 for no limit */
	double spent_ns;
	uint64_t polled_ns;
	struct process_parks *processes;
};

/* Fails only for lack of memory. */
int parks_poll(struct parks *parks, const struct services *services, bool is_last);
void parks_keep_stacks(const struct parks *parks);
void parks_clear(struct parks *parks);

/* NULL if it has not been looked at. Accepts NULL. */
struct process_parks *parks_of(const struct parks *parks, uint32_t pid);
/* The one that read @request and wrote its reply, if the server is Go's. 0 if no one did both. */
uint32_t request_goroutine(const struct request *request);
