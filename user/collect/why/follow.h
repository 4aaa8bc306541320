/* SPDX-License-Identifier: MIT */
/*
 * Fills the history from the kernel. On a busy machine that costs too much to do all the time, so
 * it follows for as long as its budget lasts, and then takes its hooks off until it has saved up
 * again.
 */
#pragma once

#include "collect/sched/probe.h"
#include "collect/why/services.h"

#define MAX_FOLLOW_LINKS 8

struct follower {
	struct session *session;
	struct sched_probe *probe;
	struct messages_bpf *skel;
	struct services *services;
	struct bpf_link *links[MAX_FOLLOW_LINKS];
	size_t nr_links;

	double share;              /* of one CPU; 0 for no limit */
	double credit_ns;          /* left to spend */
	uint64_t catch_up_cost_ns; /* of the latest pass over all threads; charged at the pause */
	uint64_t nr_events, steps_paid, reviewed_ns, paused_ns;
	uint64_t since_ns;    /* up to when followed_ns counts; 0 while it is not following */
	uint64_t followed_ns; /* for the caller to take */
};

/* For open. The caller has set services and share. */
int follower_open(struct follower *follower, struct session *session);
int follower_load(struct follower *follower, bool takes_labels);
/* Starts on a history that has only the requests that already wait. */
int follower_start(struct follower *follower, uint64_t now_ns);
void follower_pause(struct follower *follower);
void follower_close(struct follower *follower);

/* Brings the credit and followed_ns up to @now_ns. Returns whether it should be following. */
bool follower_review(struct follower *follower, uint64_t now_ns);
/* Takes in all that has happened, and shows the waits that have not ended in the history. */
int follower_catch_up(struct follower *follower, uint64_t now_ns);
/* Returns a set of enum socket_state. */
unsigned int follower_ask(const struct follower *follower, const struct connection *connection);
