// SPDX-License-Identifier: MIT
#include "collect/alloc/links.h"

#include <errno.h>

/* BPF has more to do for a real hit than for one that is timed. */
#define COST_FACTOR 1.15
/* At the end these go first, and do not wait their turn behind probes that are never hit. */
#define MIN_DEAR_COST 0.001

static size_t link_size(const struct links *links, const struct allocator *allocator, size_t first)
{
	if (!links->method.multi)
		return 1;
	return first ? allocator->nr_places - first : allocator->nr_frees;
}

int links_add(struct links *links, pid_t pid, unsigned int slot, const struct allocator *allocator)
{
	size_t room = 0, first = 0;

	for (struct link *link = links->all; link < links->all + ALLOC_MAX_LINKS; link++)
		room += link->state == LINK_UNUSED;
	if (room < (links->method.multi ? 2 : allocator->nr_places))
		return -E2BIG;
	for (struct link *link = links->all; link < links->all + ALLOC_MAX_LINKS; link++) {
		if (link->state != LINK_UNUSED || first == allocator->nr_places)
			continue;
		link->pid = pid;
		link->slot = slot;
		link->allocator = allocator;
		link->first = first;
		link->nr = link_size(links, allocator, first);
		link->failed = false;
		link->state = LINK_WANTED;
		first += link->nr;
	}
	return 0;
}

void links_remove(struct links *links, pid_t pid)
{
	for (struct link *link = links->all; link < links->all + ALLOC_MAX_LINKS; link++) {
		if (link->state == LINK_WANTED && link->pid == pid)
			link->state = LINK_UNWANTED;
	}
}

static int attach(const struct links *links, const struct link *link, bool ignored,
		  struct uprobe_link *uprobes)
{
	__u64 offsets[ALLOCATOR_MAX_PROBES] = {}, cookies[ALLOCATOR_MAX_PROBES] = {};
	char path[64];

	for (size_t i = 0; i < link->nr; i++) {
		const struct probe_place *place = &link->allocator->places[link->first + i];
		const union probe_cookie cookie = {
			.pid = link->pid,
			.counter = 2 * (link - links->all) + !place->emulated,
			.slot = link->slot,
			.kind = ignored ? PROBE_IGNORED : place->kind,
		};

		offsets[i] = place->offset;
		cookies[i] = cookie.value;
	}
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", helper_pid(), link->allocator->fd);
	return uprobe_attach(&links->method, link->pid, path, offsets, cookies, link->nr, uprobes);
}

/* With a probe of frees missing, every block would look leaked. So the rest are given up too. */
static void give_up(struct links *links, const struct link *failed, int err)
{
	if (err != -ESRCH)
		links->err = err;
	for (struct link *link = links->all; link < links->all + ALLOC_MAX_LINKS; link++) {
		if (link->state != LINK_WANTED || link->pid != failed->pid)
			continue;
		link->failed = true;
		uprobe_detach(&link->uprobes);
	}
}

void links_attach(struct links *links, bool only_frees)
{
	for (struct link *link = links->all; link < links->all + ALLOC_MAX_LINKS; link++) {
		int err;

		if (link->state != LINK_WANTED || link->failed ||
		    uprobe_is_attached(&link->uprobes) ||
		    (only_frees && link->first >= link->allocator->nr_frees))
			continue;
		err = attach(links, link, false, &link->uprobes);
		if (err)
			give_up(links, link, err);
	}
}

double links_take_cost_ns(struct links *links, double wall_ns)
{
	const double each_ns[] = { links->costs.emulated_ns, links->costs.stepped_ns };
	double total_ns = 0;

	for (struct link *link = links->all; link < links->all + ALLOC_MAX_LINKS; link++) {
		double cost_ns = 0;

		for (size_t i = 0; i < ARRAY_SIZE(each_ns); i++) {
			__u64 hits = links->hits[2 * (link - links->all) + i];

			cost_ns += (double)(hits - link->hits_seen[i]) * each_ns[i] * COST_FACTOR;
			link->hits_seen[i] = hits;
		}
		link->cost = cost_ns / fmax(wall_ns, 1);
		total_ns += cost_ns;
	}
	return total_ns;
}

double links_detach(struct links *links, double min_cost)
{
	struct uprobe_link *chosen[ALLOC_MAX_LINKS];
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	double cost = 0;
	size_t nr = 0;

	for (struct link *link = links->all; link < links->all + ALLOC_MAX_LINKS; link++) {
		bool is_unwanted = link->state == LINK_UNWANTED;

		if (uprobe_is_attached(&link->uprobes) && (is_unwanted || link->cost >= min_cost)) {
			chosen[nr++] = &link->uprobes;
			cost += link->cost;
		} else if (is_unwanted) {
			link->state = LINK_UNUSED;
		}
	}
	if (!nr)
		return 0;
	uprobe_detach_all(chosen, nr);
	/* A perf event loses its program at once, and its breakpoint only when its turn comes. */
	return links->method.multi ? 0 : cost * (double)(clock_ns(CLOCK_MONOTONIC) - start_ns);
}

/*
 * A perf event's breakpoint leaves a fork at its first hit. A link's stays until some link on that
 * place is closed, which clears every process that no other link asks for.
 */
void links_shed_forks(struct links *links)
{
	struct uprobe_link twins[ALLOC_MAX_LINKS] = {}, *attached[ALLOC_MAX_LINKS];
	size_t nr = 0;

	for (struct link *link = links->all; link < links->all + ALLOC_MAX_LINKS; link++) {
		if (link->uprobes.multi_fd && !attach(links, link, true, &twins[nr])) {
			attached[nr] = &twins[nr];
			nr++;
		}
	}
	if (nr)
		uprobe_detach_all(attached, nr);
}

void links_clear(struct links *links)
{
	struct uprobe_link *timers[] = { &links->costs.links[0], &links->costs.links[1] };

	links_detach(links, MIN_DEAR_COST);
	links_detach(links, 0);
	uprobe_detach_all(timers, ARRAY_SIZE(timers));
}
