/* SPDX-License-Identifier: MIT */
/*
 * A listener's drop counter also counts harmless packets, such as a late reset for a connection
 * that is gone. Its network namespace's ListenDrops counts only refused connections, so the growth
 * of that is the most that any of its listeners can have refused.
 */
#pragma once

#include <linux/types.h>

#include "sockets.h"

struct listen_drops {
	struct namespace_drops *namespaces;
	struct pseudofs *proc;
	__u32 own_netns;
};

/* Call it for each interval, before its listeners. */
int listen_drops_advance(struct listen_drops *drops);
/* Lowers *@count, @listener's counter's growth in this interval, to what it can have refused. */
int listen_drops_limit(struct listen_drops *drops, const struct listener_state *listener,
		       __u32 *count);
void listen_drops_clear(struct listen_drops *drops);
