// SPDX-License-Identifier: MIT
/*
 * A walk can have thousands of visits. Those shorter than some resolution lose what explains them,
 * and are joined with their neighbours until they reach it. The resolution is doubled until few
 * enough segments are left, so long waits always keep their place and their whole chain.
 */
#include "collect/why/segments.h"

#include <stdio.h>

#include "util.h"

#define FINEST_STEPS 512 /* in a request */

static const char *const kind_names[NR_LINK_KINDS] = {
	[LINK_CALL] = "call",
	[LINK_LOCK] = "lock",
	[LINK_THREAD] = "thread",
	[LINK_CHILD] = "child",
	[LINK_WORKER] = "worker",
	[LINK_CLIENT] = "client",
	[LINK_RUN_QUEUE] = "run-queue",
	[LINK_RUNNING] = "running",
	[LINK_GC] = "gc",
	[LINK_QUOTA] = "cpu-quota",
	[LINK_DISK] = "disk",
	[LINK_PAGE_FAULT] = "page-fault",
	[LINK_SLEEP] = "sleep",
	[LINK_STOPPED] = "stopped",
	[LINK_DNS] = "dns",
	[LINK_CONNECT] = "connect",
	[LINK_NETWORK] = "network",
	[LINK_RETRANSMIT] = "retransmit",
	[LINK_DELAYED_ACK] = "delayed-ack",
	[LINK_IDLE] = "idle",
	[LINK_UNEXPLAINED] = "unexplained",
};

const char *link_kind_name(enum link_kind kind)
{
	return kind_names[kind];
}

static uint64_t visit_length(const struct visit *visit)
{
	return visit->to_ns - visit->from_ns;
}

static int in_order_of_time(const void *left, const void *right)
{
	const struct visit *a = left, *b = right;

	return (a->from_ns > b->from_ns) - (a->from_ns < b->from_ns) ?: a->depth - b->depth;
}

static struct segment segment_of(const struct walk *walk, const struct visit *visit)
{
	const struct link *link = &walk->links[visit->link];
	struct segment segment = { visit->from_ns,    visit->to_ns,  link->kind,
				   visit->depth,      .nr_parts = 1, .stack = link->stack,
				   .file = link->file };

	if (link->thread) {
		segment.pid = link->thread->pid;
		segment.tid = link->thread->tid;
		memcpy(segment.comm, link->thread->process_comm, COMM_SIZE);
	}
	segment.waker_tid = link->waker ? link->waker->tid : 0;
	snprintf(segment.object, sizeof(segment.object), "%s", link->object ?: "");
	return segment;
}

/* Joins the brief visits from *@next on, and moves that past them and what explains them. */
static struct segment join_brief(const struct walk *walk, size_t *next, uint64_t resolution_ns)
{
	const struct visit *first = &walk->visits[*next], *last = first;
	const struct visit *longest[NR_LINK_KINDS] = {};
	uint64_t total_ns[NR_LINK_KINDS] = {};
	enum link_kind largest = walk->links[first->link].kind;
	unsigned int nr_parts = 0;
	struct segment joined;

	for (; *next < walk->nr_visits; ++*next) {
		const struct visit *each = &walk->visits[*next];
		enum link_kind kind = walk->links[each->link].kind;

		if (each->depth > first->depth)
			continue;
		if (each->depth < first->depth || visit_length(each) >= resolution_ns ||
		    each->from_ns - first->from_ns >= resolution_ns)
			break;
		last = each;
		nr_parts++;
		total_ns[kind] += visit_length(each);
		if (!longest[kind] || visit_length(each) > visit_length(longest[kind]))
			longest[kind] = each;
		largest = total_ns[kind] > total_ns[largest] ? kind : largest;
	}
	joined = segment_of(walk, longest[largest] ?: first);
	joined.from_ns = first->from_ns;
	joined.to_ns = last->to_ns;
	joined.nr_parts = nr_parts;
	joined.waker_tid = 0;
	return joined;
}

static bool goes_on_in(const struct segment *a, const struct segment *b)
{
	return a->depth == b->depth && a->kind == b->kind && a->tid == b->tid &&
	       a->stack == b->stack && a->file == b->file && !strcmp(a->object, b->object);
}

static bool fit(struct segments *segments, const struct walk *walk, size_t max,
		uint64_t resolution_ns)
{
	segments->nr = 0;
	for (size_t next = 0; next < walk->nr_visits;) {
		const struct visit *visit = &walk->visits[next];
		bool is_brief = visit_length(visit) < resolution_ns;
		bool is_leaf = is_brief || walk->links[visit->link].ns;
		struct segment *last = segments->nr ? &segments->items[segments->nr - 1] : NULL;
		struct segment segment = is_brief ? join_brief(walk, &next, resolution_ns)
						  : segment_of(walk, &walk->visits[next++]);

		if (last && is_leaf && goes_on_in(last, &segment)) {
			last->to_ns = segment.to_ns;
			last->nr_parts += is_brief ? segment.nr_parts : 0;
		} else if (segments->nr < max) {
			segments->items[segments->nr++] = segment;
		} else {
			return false;
		}
	}
	return true;
}

int segments_from_walk(struct segments *segments, struct walk *walk, size_t max)
{
	uint64_t length_ns, resolution_ns;
	struct segment *items;

	segments->nr = 0;
	if (!walk->nr_visits)
		return 0;
	items = reallocarray(segments->items, max, sizeof(*items));
	if (!items)
		return -ENOMEM;
	segments->items = items;
	qsort(walk->visits, walk->nr_visits, sizeof(*walk->visits), in_order_of_time);
	length_ns = walk->visits[walk->nr_visits - 1].to_ns - walk->visits->from_ns;
	resolution_ns = length_ns / FINEST_STEPS + 1;
	while (!fit(segments, walk, max, resolution_ns))
		resolution_ns *= 2;
	segments->items = reallocarray(items, segments->nr, sizeof(*items)) ?: items;
	return 0;
}
