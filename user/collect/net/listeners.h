/* SPDX-License-Identifier: MIT */
/* Turns successive states of the listening sockets into what happened to each in an interval. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#include "collect/net/listen_drops.h"
#include "sockets.h"

struct listener_report {
	struct listener_state state; /* at the end of the interval, or as it closed */
	__u64 nonempty_ns;
	__u32 peak_depth; /* of the samples */
	__u32 drops;
};

struct listener_set {
	struct listener_entry *entries;
	struct listen_drops drops;
	__u64 traced_ns; /* to the end of this interval; sampling starts a little earlier */
	bool any_wanted; /* ever */
};

typedef int (*listener_fn)(void *ctx, const struct listener_report *listener);

int listener_set_update(struct listener_set *set, const struct listener_state *state);
/* Ends the interval @epoch: forgets those that closed before it, and reports on the rest. */
int listener_set_advance(struct listener_set *set, __u32 epoch);
void listener_set_clear(struct listener_set *set);

/* The target's listeners, by port. On one port, the lowest PID comes last. */
int listener_set_visit(struct listener_set *set, listener_fn fn, void *ctx);
const struct listener_report *listener_set_find(const struct listener_set *set, __u64 id);
