// SPDX-License-Identifier: MIT
#include "collect/net/listeners.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "hash.h"

struct listener_entry {
	struct listener_report report;
	__u64 nonempty_ns; /* these two, of the interval under way */
	__u32 peak_depth;
	__u32 last_drops;
	UT_hash_handle hh;
};

static struct listener_entry *find_entry(const struct listener_set *set, __u64 id)
{
	struct listener_entry *entry;

	HASH_FIND(hh, set->entries, &id, sizeof(id), entry);
	return entry;
}

const struct listener_report *listener_set_find(const struct listener_set *set, __u64 id)
{
	const struct listener_entry *entry = find_entry(set, id);

	return entry ? &entry->report : NULL;
}

int listener_set_update(struct listener_set *set, const struct listener_state *state)
{
	struct listener_entry *entry = find_entry(set, state->id);

	set->any_wanted |= state->wanted;
	if (entry) {
		if (!entry->report.state.closed)
			entry->report.state = *state;
	} else {
		entry = calloc(1, sizeof(*entry));
		if (!entry)
			return -ENOMEM;
		entry->report.state = *state;
		HASH_ADD(hh, set->entries, report.state.id, sizeof(state->id), entry);
	}
	/* A state holds the samples since the one before it, and an interval may have several. */
	entry->peak_depth = MAX(entry->peak_depth, state->peak_depth);
	entry->nonempty_ns = MAX(entry->nonempty_ns, state->nonempty_ns);
	return 0;
}

int listener_set_advance(struct listener_set *set, __u32 epoch)
{
	int err = listen_drops_advance(&set->drops);

	hash_for_each_removed(entry, set->entries) {
		struct listener_report *report = &entry->report;

		if (report->state.closed && report->state.epoch < epoch) {
			free(entry);
			continue;
		}
		report->peak_depth = entry->peak_depth;
		report->nonempty_ns = MIN(entry->nonempty_ns, set->traced_ns);
		report->drops = report->state.drops - entry->last_drops;
		if (report->state.wanted && report->state.kind == LISTENER_TCP)
			err = err
				      ?: listen_drops_limit(&set->drops, &report->state,
							    &report->drops);
		entry->peak_depth = report->state.depth;
		entry->nonempty_ns = 0;
		entry->last_drops = report->state.drops;
		HASH_ADD(hh, set->entries, report.state.id, sizeof(report->state.id), entry);
	}
	return err;
}

void listener_set_clear(struct listener_set *set)
{
	listen_drops_clear(&set->drops);
	hash_free_all(set->entries);
}

/* The last to be merged into a row names its owner, so that should be one that still listens. */
static int compare(const struct listener_entry *left, const struct listener_entry *right)
{
	const struct listener_state *a = &left->report.state, *b = &right->report.state;

	if (a->endpoint.port != b->endpoint.port)
		return (int)a->endpoint.port - (int)b->endpoint.port;
	if (a->closed != b->closed)
		return b->closed - a->closed;
	return (int)b->owner.key.pid - (int)a->owner.key.pid;
}

int listener_set_visit(struct listener_set *set, listener_fn fn, void *ctx)
{
	int err = 0;

	HASH_SORT(set->entries, compare);
	for (struct listener_entry *entry = set->entries; entry && !err; entry = entry->hh.next) {
		if (entry->report.state.wanted)
			err = fn(ctx, &entry->report);
	}
	return err;
}
