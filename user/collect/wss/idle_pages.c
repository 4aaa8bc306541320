// SPDX-License-Identifier: MIT
/*
 * The kernel keeps the idle flag in the first page of a folio. Folios are aligned, and but for
 * hugetlbfs no larger than a huge page, so frames are kept and read in blocks of that size.
 */
#include "collect/wss/idle_pages.h"

#include <fcntl.h>
#include <linux/kernel-page-flags.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "array.h"
#include "hash.h"
#include "sys/capability.h"
#include "sys/cgroup.h"
#include "util.h"

#define MAX_BLOCK_PAGES 8192 /* with pages of 64 KB */
#define WORD_BITS 64

struct block {
	UT_hash_handle hh;
	uint64_t first_pfn;
	uint64_t added[];
};

struct idle_pages {
	int bitmap_fd, flags_fd, cgroups_fd;
	size_t page_size, block_pages;
	struct block *blocks, *latest;

	/* Of the block being read. */
	uint64_t entries[MAX_BLOCK_PAGES];
	uint64_t idle[MAX_BLOCK_PAGES / WORD_BITS];
};

static bool has_bit(const uint64_t *words, size_t bit)
{
	return words[bit / WORD_BITS] >> bit % WORD_BITS & 1;
}

static void set_bit(uint64_t *words, size_t bit)
{
	words[bit / WORD_BITS] |= 1ULL << bit % WORD_BITS;
}

int idle_pages_new(struct idle_pages **result)
{
	struct idle_pages *pages = calloc(1, sizeof(*pages));

	if (!pages)
		return -ENOMEM;
	pages->page_size = getpagesize();
	pages->block_pages = MIN(pages->page_size / sizeof(uint64_t), MAX_BLOCK_PAGES);
	pages->bitmap_fd = open("/sys/kernel/mm/page_idle/bitmap", O_RDWR | O_CLOEXEC);
	pages->flags_fd = open("/proc/kpageflags", O_RDONLY | O_CLOEXEC);
	/* Without memory cgroups there is no such file, and no call for it. */
	pages->cgroups_fd = open("/proc/kpagecgroup", O_RDONLY | O_CLOEXEC);
	/* To others, pagemap gives 0 for every frame. */
	if (pages->bitmap_fd < 0 || pages->flags_fd < 0 || !has_capability(CAP_SYS_ADMIN)) {
		idle_pages_free(pages);
		return -EOPNOTSUPP;
	}
	*result = pages;
	return 0;
}

void idle_pages_forget(struct idle_pages *pages)
{
	hash_free_all(pages->blocks);
	pages->latest = NULL;
}

void idle_pages_free(struct idle_pages *pages)
{
	if (!pages)
		return;
	idle_pages_forget(pages);
	close(pages->bitmap_fd);
	close(pages->flags_fd);
	close(pages->cgroups_fd);
	free(pages);
}

int idle_pages_add(void *ctx, uint64_t pfn)
{
	struct idle_pages *pages = ctx;
	uint64_t first_pfn = pfn & ~(pages->block_pages - 1);
	struct block *block = pages->latest;

	if (!block || block->first_pfn != first_pfn)
		HASH_FIND(hh, pages->blocks, &first_pfn, sizeof(first_pfn), block);
	if (!block) {
		block = calloc(1, sizeof(*block) + pages->block_pages / CHAR_BIT);
		if (!block)
			return -ENOMEM;
		block->first_pfn = first_pfn;
		HASH_ADD(hh, pages->blocks, first_pfn, sizeof(first_pfn), block);
	}
	set_bit(block->added, pfn - first_pfn);
	pages->latest = block;
	return 0;
}

/* From a file with a word for each frame. Returns how many there were, or a negative errno. */
static ssize_t read_entries(struct idle_pages *pages, int fd, uint64_t pfn, size_t nr)
{
	ssize_t size =
		pread(fd, pages->entries, nr * sizeof(uint64_t), (off_t)(pfn * sizeof(uint64_t)));

	return size < 0 ? -errno : size / (ssize_t)sizeof(uint64_t);
}

struct inodes {
	uint64_t *items;
	size_t nr, capacity;
};

static int compare_inodes(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(uint64_t));
}

static int add_inode(void *ctx, uint64_t id, const char *path)
{
	struct inodes *inodes = ctx;
	int err = array_reserve(inodes->items, inodes->capacity, inodes->nr + 1);

	if (!err)
		inodes->items[inodes->nr++] = id;
	return err;
}

static int list_cgroups(const char *dir, struct inodes *inodes)
{
	int err = cgroup_walk_subtree(dir, add_inode, inodes);

	if (inodes->nr)
		qsort(inodes->items, inodes->nr, sizeof(uint64_t), compare_inodes);
	return err;
}

static int add_charged(struct idle_pages *pages, const struct inodes *cgroups, uint64_t pfn,
		       uint64_t end)
{
	int err = 0;

	while (!err && pfn < end) {
		ssize_t nr = read_entries(pages, pages->cgroups_fd, pfn,
					  MIN(end - pfn, MAX_BLOCK_PAGES));

		if (nr <= 0)
			return (int)nr;
		for (ssize_t i = 0; !err && i < nr; i++, pfn++) {
			if (pages->entries[i] &&
			    bsearch(&pages->entries[i], cgroups->items, cgroups->nr,
				    sizeof(uint64_t), compare_inodes))
				err = idle_pages_add(pages, pfn);
		}
	}
	return err;
}

/* The holes between ranges of RAM can have far more frames than the ranges. */
int idle_pages_add_cgroup(struct idle_pages *pages, const char *dir)
{
	FILE *ranges = fopen("/proc/iomem", "re");
	struct inodes cgroups = {};
	char line[256], *rest;
	int err;

	if (!ranges)
		return -errno;
	err = list_cgroups(dir, &cgroups);
	while (!err && cgroups.nr && fgets(line, sizeof(line), ranges)) {
		uint64_t start = strtoull(line, &rest, 16), last = strtoull(rest + 1, &rest, 16);

		if (strstr(rest, "System RAM"))
			err = add_charged(pages, &cgroups, start / pages->page_size,
					  last / pages->page_size + 1);
	}
	free(cgroups.items);
	fclose(ranges);
	return err;
}

/* A folio of which some page was added. */
struct folio {
	size_t first, end; /* within its block */
	uint64_t flags;
};

static bool has_flag(uint64_t flags, int flag)
{
	return flags >> flag & 1;
}

/* Goes on from @folio, which starts zeroed, through the flags of @nr pages. */
static bool next_folio(const struct idle_pages *pages, const struct block *block, size_t nr,
		       struct folio *folio)
{
	bool added = false;

	while (!added && folio->end < nr) {
		folio->first = folio->end;
		folio->flags = pages->entries[folio->first];
		do
			added |= has_bit(block->added, folio->end++);
		while (folio->end < nr && has_flag(pages->entries[folio->end], KPF_COMPOUND_TAIL));
	}
	return added;
}

static int mark_block(struct idle_pages *pages, const struct block *block)
{
	ssize_t nr = read_entries(pages, pages->flags_fd, block->first_pfn, pages->block_pages);
	struct folio folio = {};

	if (nr <= 0)
		return (int)nr;
	memset(pages->idle, 0, sizeof(pages->idle));
	while (next_folio(pages, block, nr, &folio))
		set_bit(pages->idle, folio.first);
	if (pwrite(pages->bitmap_fd, pages->idle, pages->block_pages / CHAR_BIT,
		   (off_t)(block->first_pfn / CHAR_BIT)) < 0)
		return -errno;
	return 0;
}

int idle_pages_mark(struct idle_pages *pages)
{
	int err = 0;

	for (const struct block *block = pages->blocks; !err && block; block = block->hh.next)
		err = mark_block(pages, block);
	return err;
}

static int count_block(struct idle_pages *pages, const struct block *block, struct working_set *set)
{
	ssize_t nr = read_entries(pages, pages->flags_fd, block->first_pfn, pages->block_pages);
	struct folio folio = {};

	if (nr <= 0)
		return (int)nr;
	memset(pages->idle, 0, sizeof(pages->idle));
	if (pread(pages->bitmap_fd, pages->idle, pages->block_pages / CHAR_BIT,
		  (off_t)(block->first_pfn / CHAR_BIT)) < 0)
		return -errno;
	while (next_folio(pages, block, nr, &folio)) {
		uint64_t bytes = (folio.end - folio.first) * pages->page_size;

		if (has_flag(folio.flags, KPF_HUGE)) {
			set->unmeasured += bytes;
			continue;
		}
		/* The zero page, or the kernel's. A mapped page can be off its list for a while. */
		if (!has_flag(folio.flags, KPF_LRU) && !has_flag(folio.flags, KPF_MMAP))
			continue;
		set->resident += bytes;
		set->huge += bytes > pages->page_size ? bytes : 0;
		if (!has_bit(pages->idle, folio.first))
			*(has_flag(folio.flags, KPF_ANON) ? &set->anon : &set->file) += bytes;
	}
	return 0;
}

int idle_pages_count(struct idle_pages *pages, struct working_set *set)
{
	int err = 0;

	*set = (struct working_set){};
	for (const struct block *block = pages->blocks; !err && block; block = block->hh.next)
		err = count_block(pages, block, set);
	set->min = set->anon + set->file;
	return err;
}
