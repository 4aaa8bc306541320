/* SPDX-License-Identifier: MIT */
/* The services that connections belong to. services.c finds requests; review.c explains them. */
#pragma once

#include "collect/why/causes.h"
#include "collect/why/segments.h"
#include "model/hist.h"

#define NR_EXAMPLES 5

/* Its reply has begun. What becomes of that is known a little later. */
struct finished {
	uint64_t replied_ns;
	struct request request;
	char *label;
	bool is_whole; /* and not the wait for one more part of a reply, or one more of many */
};

struct example {
	uint64_t id;
	struct request request; /* its connection may be gone */
	char label[MESSAGE_LABEL_SIZE];
	const struct node *leaf;  /* where most of its time ended */
	struct segments segments; /* none if it was quick */
};

struct service_key {
	uint32_t scope;                /* as in struct message */
	char name[UNIX_NAME_SIZE + 4]; /* ":80", or a path */
};

struct service {
	UT_hash_handle hh;
	struct service_key key;
	uint16_t port; /* 0 for a Unix socket */
	uint32_t pid;  /* that listens, or else the first seen to serve it */
	char comm[COMM_SIZE];
	char title[COMM_SIZE + sizeof(struct service_key) + 16]; /* set as it is first reported */
	bool is_wanted, speaks_http2;
	uint32_t last_reader, last_pid; /* the latest thread and process to serve it */
	uint64_t last_ns;
	uint64_t awaited_ns; /* when a look last began to wait for a request from before it */

	struct hist recent;                               /* for the median */
	double nr_recent, nr_early_reads, nr_late_writes; /* signs of requests that overlap */
	TIMELINE(finished) finished, overdue, given_up;

	/* In this interval. */
	struct {
		struct hist duration;
		double errors, unanswered, long_polls, count[NR_REQUEST_CLASSES];
		/* Slow ones that were counted before. The open ones are met again at each look. */
		double continued_ended, continued_open;
		struct example examples[NR_EXAMPLES];
	} now;
	struct cause_tree causes;
};

struct services {
	struct history *history;
	struct service *all;
	struct walk walk;
	uint16_t port;       /* the only one wanted, or 0 */
	uint64_t slower_ns;  /* 0 leaves it to each service's median */
	size_t max_walks;    /* of each service's slow requests, at each review */
	size_t max_segments; /* of an example */
	uint64_t last_example_id;
	struct {
		double all, long_polls, continued;
	} sampled; /* weights of one service's unanswered requests */
	/* Hears of each process that slow requests have waited for. */
	int (*depends_on)(void *ctx, uint32_t pid);
	/* Returns a set of enum socket_state. */
	unsigned int (*ask)(void *ctx, const struct connection *connection);
	void *ctx;
	uint64_t nr_dropped; /* messages of services that there was no room for */
};

/* NULL when out of memory. */
struct service *services_get(struct services *services, const struct service_key *key);
bool services_follow(const struct services *services, const struct service *service);
/* Once the history has it. */
int services_take(struct services *services, const struct message *message,
		  struct connection *connection);
/* No hook sees a Unix socket close, so this asks the kernel whose clients have given up. */
void services_check_unix_clients(struct services *services, uint64_t now_ns);
/* Accounts for the requests that were answered before @time_ns: with @may_wait, for most. */
int services_review(struct services *services, uint64_t time_ns, bool may_wait);
/* For all that began before @end_ns, even if their replies came just after. Drops the others. */
int services_review_last(struct services *services, uint64_t end_ns);

/*
 * Counts the requests that are unanswered at @now_ns, and explains those that have been for
 * @min_age_ns. The history must show its open waits.
 */
int services_review_unanswered(struct services *services, uint64_t now_ns, uint64_t min_age_ns);
/* Whether one is unanswered, or has just been answered. */
bool services_have_slow_request(struct services *services, uint64_t now_ns);
/* Explains the whole run of the thread @tid as one request. */
int services_review_command(struct services *services, uint32_t tid, uint64_t from_ns,
			    uint64_t to_ns);

/* Whether several requests share a connection at once, so that they cannot be told apart. */
bool service_has_overlap(const struct service *service);
/* For the end of an interval: if even the typical requests are slow, all count as such. */
void service_merge_classes(struct service *service);
/* Starts the next interval. Forgets services that have been unused since @time_ns. */
void services_advance(struct services *services, uint64_t time_ns);
void services_clear(struct services *services);
