// SPDX-License-Identifier: MIT
#include "collect/alloc/heap.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fnmatch.h>
#include <sys/param.h>

struct block {
	UT_hash_handle hh;
	struct block_key key;
	struct site *site;
	uint64_t born_ns;
	double bytes, count; /* that it stands for */
};

struct site *heap_site(struct heap *heap, const struct task_key *task,
		       const struct named_stack *named)
{
	const struct site_key key = { *task, named->stack };
	struct site *site;

	HASH_FIND(hh, heap->sites, &key, sizeof(key), site);
	if (site)
		return site;
	site = calloc(1, sizeof(*site));
	if (!site)
		return NULL;
	site->key = key;
	site->coverage = named->coverage;
	site->held_bytes = NAN;
	HASH_ADD(hh, heap->sites, key, sizeof(key), site);
	return site;
}

/* Rounds at random, so that fractions add up. */
static int add_to_hist(struct hist **hist, uint64_t value, double count)
{
	struct hist one;

	hist_of_one(&one, value);
	one.count = one.slots[0] = (uint64_t)(count + drand48());
	one.sum = value * one.count;
	return hist_grow(hist, &one);
}

static void change_holding(struct site *site, uint64_t time_ns, double bytes)
{
	trend_add(&site->holding.bytes, time_ns - MIN(time_ns, site->origin_ns), bytes);
}

static void remove_block(struct heap *heap, struct block *block)
{
	block->site->holding.nr_live--;
	HASH_DEL(heap->blocks, block);
	free(block);
}

static void unfollow(struct heap *heap, struct block *block)
{
	bpf_map_delete_elem(bpf_map__fd(heap->followed), &block->key);
	remove_block(heap, block);
}

static void thin_out(struct heap *heap)
{
	struct block *block, *next;

	HASH_ITER(hh, heap->blocks, block, next) {
		block->bytes *= 2;
		block->count *= 2;
		if (drand48() < 0.5)
			unfollow(heap, block);
	}
}

static int follow(struct heap *heap, struct site *site, const struct alloc_sample *sample,
		  double count)
{
	double weight = (double)sample->follow_weight / WEIGHT_ONE;
	struct block *block;

	/* Its address is in use again, so it was freed while nobody looked. */
	HASH_FIND(hh, heap->blocks, &sample->block, sizeof(sample->block), block);
	if (block) {
		change_holding(block->site, sample->time_ns, -block->bytes);
		remove_block(heap, block);
	}
	if (!heap->exact && HASH_COUNT(heap->blocks) >= HEAP_MAX_BLOCKS)
		thin_out(heap);
	block = malloc(sizeof(*block));
	if (!block)
		return -ENOMEM;
	*block = (struct block){ .key = sample->block,
				 .site = site,
				 .born_ns = sample->time_ns,
				 .bytes = weight * count * (double)sample->size,
				 .count = weight * count };
	HASH_ADD(hh, heap->blocks, key, sizeof(block->key), block);
	site->holding.nr_live++;
	site->flows[sample->epoch % 2].followed_bytes += block->bytes;
	change_holding(site, block->born_ns, block->bytes);
	return 0;
}

int heap_allocate(struct heap *heap, const struct alloc_sample *sample,
		  const struct named_stack *named, uint64_t origin_ns)
{
	double count = fmax((double)sample->period / (double)MAX(sample->size, 1), 1);
	double calls = count * sample->weight / WEIGHT_ONE;
	struct site *site = heap_site(heap, &sample->task, named);
	struct site_flow *flow;

	if (!site)
		return -ENOMEM;
	site->origin_ns = origin_ns;
	site->is_of_mappings = sample->is_mapping;
	flow = &site->flows[sample->epoch % 2];
	flow->calls += calls;
	flow->bytes += calls * (double)sample->size;
	return add_to_hist(&flow->sizes, sample->size, calls)
		       ?: sample->follow_weight ? follow(heap, site, sample, count)
						: 0;
}

int heap_free(struct heap *heap, const struct alloc_free *record)
{
	double weight = (double)record->weight / WEIGHT_ONE;
	struct site_flow *flow;
	struct block *block;
	int err = 0;

	HASH_FIND(hh, heap->blocks, &record->block, sizeof(record->block), block);
	if (!block)
		return 0;
	change_holding(block->site, record->time_ns, -weight * block->bytes);
	block->site->holding.variance += weight * (weight - 1) * block->bytes * block->bytes;
	if (record->is_first) {
		flow = &block->site->flows[record->epoch % 2];
		flow->freed_bytes += block->bytes;
		err = add_to_hist(&flow->lifetimes,
				  record->time_ns - MIN(record->time_ns, block->born_ns),
				  block->count);
	}
	remove_block(heap, block);
	return err;
}

static void undo(struct heap *heap, struct block *block)
{
	change_holding(block->site, block->born_ns, -block->bytes);
	unfollow(heap, block);
}

void heap_forget(struct heap *heap, pid_t pid, uint64_t before_ns)
{
	struct block *block, *next;

	HASH_ITER(hh, heap->blocks, block, next) {
		if (block->key.pid == (__u64)pid && block->born_ns < before_ns)
			undo(heap, block);
	}
}

static size_t age_class(uint64_t age_ns)
{
	return (age_ns >= NSEC_PER_SEC) + (age_ns >= 10 * NSEC_PER_SEC) +
	       (age_ns >= 60 * NSEC_PER_SEC);
}

void heap_settle(struct heap *heap, uint64_t now_ns)
{
	struct block *block, *next;

	HASH_ITER(hh, heap->blocks, block, next) {
		struct site *site = block->site;
		__u32 serial;

		/* The record of its free was lost. */
		if (bpf_map_lookup_elem(bpf_map__fd(heap->followed), &block->key, &serial)) {
			undo(heap, block);
			continue;
		}
		site->holding.live_bytes += block->bytes;
		site->holding.live_blocks += block->count;
		site->bytes_by_age[age_class(now_ns - MIN(now_ns, block->born_ns))] += block->bytes;
	}
}

static void clear_flow(struct site_flow *flow)
{
	free(flow->sizes);
	free(flow->lifetimes);
	*flow = (struct site_flow){};
}

void heap_end_interval(struct heap *heap, __u32 epoch)
{
	hash_for_each_removed(site, heap->sites) {
		const struct site_flow *next = &site->flows[(epoch + 1) % 2];

		clear_flow(&site->flows[epoch % 2]);
		if (!site->holding.nr_live && !next->sizes && !next->lifetimes) {
			free(site);
			continue;
		}
		stack_keep(site->key.stack);
		HASH_ADD(hh, heap->sites, key, sizeof(site->key), site);
	}
}

void heap_clear(struct heap *heap)
{
	hash_free_all(heap->blocks);
	hash_for_each_removed(site, heap->sites) {
		clear_flow(&site->flows[0]);
		clear_flow(&site->flows[1]);
		free(site);
	}
}

static bool matches_any(const char *text, const char *const *patterns)
{
	while (*patterns && fnmatch(*patterns, text, 0))
		patterns++;
	return *patterns;
}

/* The allocator, the libraries and wrappers that lead to it, and Go's runtime. */
static bool is_plumbing(const struct frame *frame)
{
	static const char *const modules[] = {
		"*/libc.so*",      "*/libc-2*",    "*/ld-musl*",
		"*/libstdc++.so*", "*/libc++.so*", "*/libjemalloc*",
		"*/libtcmalloc*",  "*/libjvm.so",  NULL,
	};
	static const char *const names[] = {
		"*[mMcCrR]alloc", "*[rR]ealloc",   "*[_v]alloc",      "*allocx",  "*alloc_usable",
		"*alloc_impl",    "*memalign",     "*strdup",         "*mmap",    "*mmap64",
		"*mremap",        "operator new*", "tc_new*",         "std::*",   "__gnu_cxx::*",
		"alloc::*",       "<alloc::*",     "core::*",         "<core::*", "*__rust_*",
		"*__rdl_*",       "runtime.*",     "v8::internal::*", NULL,
	};

	return frame->kind == FRAME_MARK ||
	       (frame_is_native(frame) &&
		(matches_any(frame->module, modules) || matches_any(frame->name, names)));
}

/* Just past the caller. Where all is plumbing, the innermost frame will do. */
static size_t end_of_caller(const struct stack *stack)
{
	size_t end = stack->depth;

	while (end && is_plumbing(stack->frames[end - 1]))
		end--;
	if (end)
		return end;
	return stack->depth -
	       (stack->depth > 1 && stack->frames[stack->depth - 1]->kind == FRAME_MARK);
}

const struct frame *site_caller(const struct site *site)
{
	return site->key.stack->frames[end_of_caller(site->key.stack) - 1];
}

struct stack site_code(const struct site *site)
{
	const struct stack *stack = site->key.stack;

	return (struct stack){ MIN(end_of_caller(stack) + 1, stack->depth),
			       .frames = stack->frames };
}
