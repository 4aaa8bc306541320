/* SPDX-License-Identifier: MIT */
/* Between the parts of the walk. Each explain_*() adds links that cover its span exactly. */
#pragma once

#include <sys/param.h>

#include "collect/why/walk.h"
#include "collect/why/wait_code.h"
#include "util.h"

/* A wait this long for whatever may come is a long poll's. */
#define LONG_NOTIFICATION_NS (450 * NSEC_PER_MSEC)

struct stretch {
	uint64_t from_ns, to_ns;
};

static inline uint64_t stretch_length(struct stretch stretch)
{
	return stretch.to_ns - stretch.from_ns;
}

/* Takes the part from @time_ns on off the end of @stretch, and returns it. */
static inline struct stretch take_from(struct stretch *stretch, uint64_t time_ns)
{
	struct stretch end = { MIN(MAX(time_ns, stretch->from_ns), stretch->to_ns),
			       stretch->to_ns };

	stretch->to_ns = end.from_ns;
	return end;
}

static inline bool may_be_on_socket(const struct past_wait *wait)
{
	return wait->reason == WAIT_POLL || wait->reason == WAIT_NETWORK ||
	       wait->reason == WAIT_ACCEPT;
}

/* Where a walk has got to. */
struct trail {
	struct walk *walk;
	int link;              /* the parent of what it adds */
	int depth, nr_holders; /* links, and holders of locks, that it has passed */
	bool holds_lock;       /* the thread does, so even its idleness delays the request */
	uint64_t *queued_ns;   /* adds up its own waits in the queue of that link */
};

/* walk.c */
/* False once the walk has gone too far or too deep; the caller then leaves the rest unexplained. */
bool trail_step(struct trail trail);
/* Adds a link that leads on, and returns the trail beyond it. */
struct trail trail_extend(struct trail trail, struct link link, struct stretch stretch);
/* Adds a link that ends the chain. */
void trail_end(struct trail trail, struct link link, struct stretch stretch);
/* Notes that one ahead in the queue of the trail's link took @ns. */
void trail_note_turn(struct trail trail, uint64_t ns);
/* Whether the trail leads through a wait of @thread. */
bool trail_has_passed(struct trail trail, const struct thread_history *thread);
const struct thread_history *trail_thread(struct trail trail, uint32_t tid);

static inline void leave_unexplained(struct trail trail, const struct thread_history *thread,
				     struct stretch stretch)
{
	trail_end(trail, (struct link){ .kind = LINK_UNEXPLAINED, .thread = thread }, stretch);
}

/* walk_thread.c */
void explain_thread(struct trail trail, const struct thread_history *thread,
		    struct stretch stretch);

/* A wait, with those before it that only timed out and were tried again. */
struct blocking {
	const struct thread_history *thread;
	const struct past_wait *wait; /* the last */
	uint64_t start_ns;            /* of the first */
	const struct stack *stack;
	bool serves_many; /* the thread does, so its last call need not be this request's */
};

/* walk_wait.c */
void explain_blocking(struct trail trail, const struct blocking *blocking, struct stretch stretch);
/* The call that @thread made last before @time_ns, if it was still waiting for the reply. */
struct connection *last_call(const struct thread_history *thread, uint64_t time_ns);
/* The same, or else one that its process had made before the trace. */
struct connection *unanswered_call(struct trail trail, const struct thread_history *thread,
				   uint64_t time_ns);

/* walk_request.c */
void explain_request(struct trail trail, const struct request *request, struct stretch stretch);
/* For a @thread that serves many requests, and had this one at the end of @stretch. */
void explain_shared_handling(struct trail trail, const struct thread_history *thread,
			     const struct request *request, struct stretch stretch);
/* The wait of @call's thread for the data that @read took. */
void explain_reply(struct trail trail, struct link call, const struct transfer *read,
		   struct stretch stretch);
/* Its wait for a reply on @connection that did not come. */
void explain_no_reply(struct trail trail, struct link call, const struct connection *connection,
		      struct stretch stretch);

/* What led a thread that serves many requests to take one up again. */
struct wake_up {
	const struct thread_history *thread;
	const struct past_wait *idle; /* that it came out of, or NULL */
	const struct transfer *reply; /* that it had read, or NULL */
	bool is_handed_over;          /* by another thread of its process */
};

/* walk_goroutine.c. These accept a NULL park. */
/* The last one seen in @stretch of the goroutine that has @request, or NULL. */
const struct park *last_park(struct trail trail, const struct request *request,
			     struct stretch stretch);
/* When the goroutine went on, if its thread had nothing else to do from @awake_ns. */
uint64_t park_end_ns(const struct park *park, uint64_t awake_ns);
/* The code that made the call which @reply answers, if @park is the wait for it; else NULL. */
const struct stack *park_caller(const struct park *park, const struct transfer *reply);
/* If @wake_up ended @park, takes that off @stretch, and sets the thread to go on with. */
bool explain_park(struct trail trail, const struct request *request, const struct park *park,
		  struct wake_up *wake_up, struct stretch *stretch);
/* For a request with no reply. False if @park says too little. */
bool explain_open_park(struct trail trail, const struct request *request, const struct park *park,
		       struct stretch stretch);
