// SPDX-License-Identifier: MIT
#include "collect/net/listen_drops.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "hash.h"
#include "sys/netns.h"
#include "sys/pseudofs.h"

struct namespace_drops {
	__u32 netns;
	bool is_used, is_read; /* in this interval */
	double total;          /* as last read */
	/*
	 * The total is read a moment after the listeners, so it may hold drops that they show only
	 * in the next interval. The limit therefore starts at the end of the interval before last.
	 */
	double last_total, base;
	UT_hash_handle hh;
};

/* NaN if @pid has left the namespace or exited. */
static double read_total(struct listen_drops *drops, __u32 netns, __u32 pid)
{
	char process[16] = "self";

	if (netns != drops->own_netns)
		snprintf(process, sizeof(process), "%u", pid);
	if (netns_of(process) != netns)
		return NAN;
	return pseudofs_column(pseudofs_text_once(drops->proc, "/proc/%s/net/netstat", process),
			       "TcpExt: ", "ListenDrops");
}

static struct namespace_drops *namespace_get(struct listen_drops *drops, __u32 netns)
{
	struct namespace_drops *entry;

	HASH_FIND(hh, drops->namespaces, &netns, sizeof(netns), entry);
	if (!entry) {
		entry = calloc(1, sizeof(*entry));
		if (!entry)
			return NULL;
		entry->netns = netns;
		entry->total = entry->last_total = NAN;
		HASH_ADD(hh, drops->namespaces, netns, sizeof(netns), entry);
	}
	entry->is_used = true;
	return entry;
}

int listen_drops_limit(struct listen_drops *drops, const struct listener_state *listener,
		       __u32 *count)
{
	struct namespace_drops *entry = namespace_get(drops, listener->endpoint.netns);

	if (!entry)
		return -ENOMEM;
	/* The file adds up many counters of every CPU, so it is read only when it matters. */
	if (!entry->is_read && (*count || isnan(entry->total))) {
		double total = read_total(drops, entry->netns, listener->owner.key.pid);

		if (isnan(total))
			return 0;
		entry->total = total;
		entry->is_read = true;
	}
	*count = fmin(*count, entry->total - entry->base);
	return 0;
}

int listen_drops_advance(struct listen_drops *drops)
{
	struct listener_state own = {};
	__u32 none = 0;

	if (!drops->proc) {
		drops->own_netns = netns_of("self");
		drops->proc = pseudofs_new();
		if (!drops->proc)
			return -ENOMEM;
	}
	hash_for_each_removed(entry, drops->namespaces) {
		if (!entry->is_used) {
			free(entry);
			continue;
		}
		if (!isnan(entry->total))
			entry->base = fmin(entry->last_total, entry->total);
		entry->last_total = entry->total;
		entry->is_used = entry->is_read = false;
		HASH_ADD(hh, drops->namespaces, netns, sizeof(entry->netns), entry);
	}
	/* For a listener that opens later in asp's own namespace, which has old drops. */
	own.endpoint.netns = drops->own_netns;
	return listen_drops_limit(drops, &own, &none);
}

void listen_drops_clear(struct listen_drops *drops)
{
	hash_free_all(drops->namespaces);
	pseudofs_free(drops->proc);
}
