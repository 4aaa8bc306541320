// SPDX-License-Identifier: MIT
/*
 * Processes share pages where they map the same part of a file, or have an anonymous mapping at the
 * same address from a fork. smaps says how many pages each touched, but not which. So a shared page
 * is taken to be touched by one process only, as far as there are such pages, which errs on the
 * high side. The least figure takes them all to touch the same ones.
 */
#include "collect/wss/references.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/param.h>

static int compare_numbers(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

/* In its file, or else in the address space. */
static uint64_t position_of(const struct mapping_use *use)
{
	return use->inode ? use->offset : use->start;
}

static int compare_objects(const void *left, const void *right)
{
	const struct mapping_use *a = left, *b = right;

	return compare_numbers(a->inode, b->inode) ?: compare_numbers(a->device, b->device)
		       ?: compare_numbers(position_of(a), position_of(b));
}

/* Half of it must lie in @first: neighbouring segments of a library often have one page in common.
 */
static bool maps_the_same(const struct mapping_use *first, const struct mapping_use *later)
{
	uint64_t middle = position_of(later) + (later->end - later->start) / 2;

	return first->inode == later->inode && first->device == later->device &&
	       (position_of(first) == position_of(later) ||
		middle < position_of(first) + (first->end - first->start));
}

static uint64_t less(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

/* @part of @whole, applied to @bytes. */
static uint64_t scale(uint64_t bytes, uint64_t part, uint64_t whole)
{
	return whole ? (uint64_t)((double)bytes * ((double)part / (double)whole)) : 0;
}

/* Adds the @nr mappings of one object. */
static void add_object(struct working_set *set, const struct mapping_use *uses, size_t nr)
{
	struct mapping_use sum = {}, most = {};
	uint64_t private = 0, maybe_private = 0, surely_private = 0, shared, touched, anon;

	for (const struct mapping_use *use = uses; use < uses + nr; use++) {
		uint64_t own = less(use->rss, use->shared);

		private += own;
		maybe_private += MIN(use->referenced, own);
		surely_private += less(use->referenced, use->shared);
		sum.rss += use->rss;
		sum.pss += use->pss;
		sum.anonymous += use->anonymous;
		sum.referenced += use->referenced;
		sum.huge += use->huge;
		most.shared = MAX(most.shared, use->shared);
		most.referenced = MAX(most.referenced, use->referenced);
		most.hugetlb = MAX(most.hugetlb, use->hugetlb);
	}
	/* Proportional sizes add up to the shared pages, unless outsiders have them too. */
	shared = MAX(most.shared, less(sum.pss, private));
	touched = MIN(sum.referenced, maybe_private + shared);
	anon = scale(touched, sum.anonymous, sum.rss);
	set->anon += anon;
	set->file += touched - anon;
	set->min += MIN(MAX(surely_private, most.referenced), touched);
	set->resident += private + shared;
	set->huge += scale(private + shared, sum.huge, sum.rss);
	set->unmeasured += most.hugetlb;
}

struct working_set references_count(struct mapping_uses *uses)
{
	struct working_set set = {};

	if (uses->nr)
		qsort(uses->items, uses->nr, sizeof(*uses->items), compare_objects);
	for (size_t first = 0, end = 0; first < uses->nr; first = end) {
		while (end < uses->nr && maps_the_same(&uses->items[first], &uses->items[end]))
			end++;
		add_object(&set, uses->items + first, end - first);
	}
	return set;
}
