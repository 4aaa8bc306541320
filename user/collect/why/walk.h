/* SPDX-License-Identifier: MIT */
/*
 * Explains the time of one request, by walking backwards from its reply. While the thread ran, the
 * time goes to its code. While it was blocked, the walk goes to whoever ended the wait, and on from
 * there. The result is a tree of links, whose leaves add up to the request's length.
 */
#pragma once

#include "collect/why/request.h"

enum link_kind {
	/* These lead on to another thread, if it is known. */
	LINK_CALL,      /* to a server */
	LINK_LOCK,      /* held by another */
	LINK_THREAD,    /* for a result, a place in a pool, a pipe or a notification */
	LINK_CHILD,     /* a process of its own making */
	LINK_WORKER,    /* for a thread to be free to take it up */
	LINK_CLIENT,    /* for its own client's next message */
	LINK_RUN_QUEUE, /* for a CPU, which another has */

	/* These end a chain. */
	LINK_RUNNING,
	LINK_GC,
	LINK_QUOTA,
	LINK_DISK,
	LINK_PAGE_FAULT,
	LINK_SLEEP,
	LINK_STOPPED,
	LINK_DNS,
	LINK_CONNECT,
	LINK_NETWORK,
	LINK_RETRANSMIT,
	LINK_DELAYED_ACK,
	LINK_IDLE, /* for something to happen, as a long poll is meant to */
	LINK_UNEXPLAINED,
	NR_LINK_KINDS,
};

#define NO_LINK (-1)
#define QUICK_CALL_NS 5000000

struct link {
	int parent;
	enum link_kind kind;
	const struct thread_history *thread; /* may be NULL */
	const struct stack *stack;           /* likewise */
	const char *object;                  /* likewise */
	uint64_t file;                       /* or else the key of a path, or 0 */
	uint64_t ns;                         /* that it explains itself, and not through others */
	uint64_t length_ns;                  /* of the whole wait */
	uint64_t longest_turn_ns; /* in a queue: the longest that any one ahead of it took */
	unsigned int nr_samples;  /* on a CPU, that had this stack */
	unsigned int nr_calls;    /* among the links right below it */
	bool is_inferred;         /* what it leads to is only likely */
	const struct thread_history *waker; /* whose wake-up or message ended it, if one was seen */
};

/* When the walk was at a link. One that ends a chain can have many visits, and others have one. */
struct visit {
	uint64_t from_ns, to_ns;
	int link, depth;
};

/* Start with zeros. Each walk replaces its links, in which a parent precedes its children. */
struct walk {
	const struct history *history;
	const struct parks *parks; /* may be NULL */
	struct link *links;
	size_t nr_links, capacity;
	struct visit *visits;
	size_t nr_visits, visit_capacity;
	unsigned int nr_calls; /* among the links with no parent */
	bool may_block;        /* the request is of a protocol in which clients ask to wait */
	uint64_t nr_steps;     /* ever taken */
	uint64_t last_step;
	int err;
};

/* Explains @request from @from_ns on. */
int walk_request(struct walk *walk, const struct request *request, uint64_t from_ns);
/* Explains all that a thread did from @from_ns to @to_ns. */
int walk_whole_thread(struct walk *walk, uint32_t tid, uint64_t from_ns, uint64_t to_ns);
