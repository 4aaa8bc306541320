// SPDX-License-Identifier: MIT
#include "stack/maps/file_lookup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "stack/proc/creds.h"
#include "sys/helper.h"

/* Copies of code are compared in blocks. */
#define BLOCK_BYTES 4096
/* The code may have hundreds of megabytes, and be in as many processes. */
#define MAX_BLOCKS 256
/* Less could match by chance. */
#define MIN_BYTES 128

struct lookup {
	struct file_query query;
	struct file_answer answer;
	struct kept_fds kept;
	char path[PATH_MAX + 1];
};

static int open_map_file(const struct lookup *lookup)
{
	char name[64];

	snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, lookup->query.start,
		 lookup->query.end);
	return target_open_link(&lookup->query.ids, name);
}

/* A lookup that was given up may find another file by that number, but nobody takes its answer. */
static int open_held(const struct lookup *lookup)
{
	return lookup->query.held_fd < 0 ? -ENOENT
					 : fcntl(lookup->query.held_fd, F_DUPFD_CLOEXEC, 0);
}

static int open_exe(const struct lookup *lookup)
{
	return target_open_link(&lookup->query.ids, "exe");
}

static int open_its_root(const struct lookup *lookup)
{
	return target_open_link(&lookup->query.ids, "root");
}

static int open_parent_root(const struct lookup *lookup)
{
	return target_open_proc(lookup->query.ids.parent, "root", O_PATH);
}

static int open_our_root(const struct lookup *lookup)
{
	return target_open_path("/", O_PATH);
}

/* The surest first. Each needs other privileges, or outlasts other things. */
static const struct route {
	int (*open)(const struct lookup *lookup);
	bool by_path; /* it opens a root. The process chose the path, which may lead anywhere */
} routes[] = {
	{ open_map_file, false }, { open_held, false },    { open_its_root, true },
	{ open_exe, false },      { open_our_root, true }, { open_parent_root, true },
};

/* Before its first stack, who the process runs as is not known. */
static bool is_within_reach(const struct lookup *lookup, int root, int fd)
{
	const struct file_query *query = &lookup->query;
	struct creds creds =
		query->load || query->find_copy ? creds_of_stack(&query->ids) : creds_nobody;

	return creds_finds_same(&creds, root, lookup->path, fd);
}

/* @root is what the path was followed from, or negative. */
static bool is_mapped_file(const struct lookup *lookup, int root, int fd, const struct statx *st)
{
	const struct file_id *id = &lookup->query.id;
	uint32_t fs_type;

	if (!S_ISREG(st->stx_mode))
		return false;
	if (makedev(st->stx_dev_major, st->stx_dev_minor) == id->dev)
		return st->stx_ino == id->ino;
	if ((uint32_t)st->stx_ino != (uint32_t)id->ino)
		return false;
	/* These two show stat() a device of their own making, and overlayfs tags the inode too. */
	fs_type = target_fs_type(fd);
	if (fs_type != OVERLAYFS_SUPER_MAGIC && fs_type != BTRFS_SUPER_MAGIC)
		return false;
	/* An inode number alone can be forged, so it must not lead to a private file. */
	return root < 0 || is_within_reach(lookup, root, fd);
}

static uint64_t timestamp_ns(const struct statx_timestamp *time)
{
	return time->tv_sec * NSEC_PER_SEC + time->tv_nsec;
}

/*
 * The change time also moves when a file is renamed or deleted, and the modification time can be
 * set at will: a write moves both. The birth time tells a new file on a reused inode. Times in
 * the future come from another machine's clock, and tell nothing.
 */
static struct file_stamp file_stamp_of(const struct statx *st)
{
	uint64_t modified = timestamp_ns(&st->stx_mtime);
	uint64_t written = MIN(modified, timestamp_ns(&st->stx_ctime));

	if (st->stx_mask & STATX_BTIME)
		written = MAX(written, timestamp_ns(&st->stx_btime));
	if (written > clock_ns(CLOCK_REALTIME))
		written = 0;
	return (struct file_stamp){ st->stx_size, modified, written };
}

static int try_route(struct lookup *lookup, const struct route *route)
{
	int fd = route->open(lookup), root = -1;
	struct statx st;

	if (route->by_path) {
		root = fd;
		/* The kernel's paths hold no symbolic links: one met now was put there since. */
		fd = target_find(root, lookup->path, 0, RESOLVE_NO_SYMLINKS);
	}
	if (fd >= 0 && !statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &st) &&
	    is_mapped_file(lookup, root, fd, &st)) {
		lookup->answer.fd = fd;
		lookup->answer.stamp = file_stamp_of(&st);
	} else {
		target_close(fd);
	}
	target_close(root);
	return lookup->answer.fd >= 0 ? 0 : fd == -EACCES ? fd : -ENOENT;
}

static int find_file(struct lookup *lookup)
{
	bool denied = false;

	for (size_t i = 0; i < ARRAY_SIZE(routes); i++) {
		int err = try_route(lookup, &routes[i]);

		if (!err)
			return 0;
		denied |= err == -EACCES;
	}
	return denied ? -EACCES : -ENOENT;
}

/* To map a file one must be able to read it, except for a program that one runs. */
static bool may_be_execute_only(int fd)
{
	struct stat st;

	return fstat(fd, &st) || st.st_mode & 0111 & ~(st.st_mode >> 2) ||
	       fgetxattr(fd, "system.posix_acl_access", NULL, 0) > 0;
}

static int read_image(struct lookup *lookup, int fd)
{
	const struct target_ids *ids = &lookup->query.ids;
	struct file_answer *answer = &lookup->answer;
	bool is_private = may_be_execute_only(fd);
	struct image *image;
	struct stat st;

	if (is_private) {
		struct creds creds = creds_of_stack(ids);

		if (!creds_may_read(&creds, fd))
			return -ENOKEY;
	}
	image = image_load(fd, lookup->path, ids, lookup->query.room, lookup->query.lines);
	if (image) {
		image->is_private |= is_private;
		lookup->kept = image_send(image);
	}
	answer->loaded = !fstat(fd, &st) && (uint64_t)st.st_size == answer->stamp.size &&
			 timespec_ns(&st.st_mtim) == answer->stamp.modified_ns;
	return answer->loaded ? 0 : -ESTALE;
}

static int load_file(struct lookup *lookup)
{
	int fd = target_reopen(lookup->answer.fd), err = fd < 0 ? fd : read_image(lookup, fd);

	target_close(fd);
	return err;
}

static bool read_memory(pid_t id, uint64_t addr, void *bytes, size_t size)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const struct iovec from = { (void *)addr, size }, to = { bytes, size };

	return process_vm_readv(id, &to, 1, &from, 1, 0) == (ssize_t)size;
}

static bool is_same_block(int fd, const struct target_ids *ids, const struct code_range *range,
			  uint64_t at)
{
	size_t size = MIN(BLOCK_BYTES, range->end - range->start - at);
	char in_file[BLOCK_BYTES], in_memory[BLOCK_BYTES];

	return (read_memory(ids->pid, range->start + at, in_memory, size) ||
		read_memory(ids->tid, range->start + at, in_memory, size)) &&
	       pread(fd, in_file, size, (off_t)(range->offset + at)) == (ssize_t)size &&
	       !memcmp(in_file, in_memory, size);
}

/* Compares blocks at even steps, the first and the last among them. */
static bool is_same(int fd, const struct target_ids *ids, const struct code_range *range)
{
	uint64_t size = range->end - range->start, step = MAX(size / MAX_BLOCKS, BLOCK_BYTES);

	for (uint64_t at = 0; at < size; at += step) {
		if (!is_same_block(fd, ids, range, at))
			return false;
	}
	return is_same_block(fd, ids, range, size - MIN(size, BLOCK_BYTES));
}

static size_t read_segments(int fd, GElf_Phdr segments[IMAGE_MAX_SEGMENTS])
{
	Elf *elf = elf_file_open(fd);
	size_t nr = 0;

	for (int i = 0; nr < IMAGE_MAX_SEGMENTS && gelf_getphdr(elf, i, &segments[nr]); i++)
		nr += segments[nr].p_type == PT_LOAD;
	elf_end(elf);
	return nr;
}

/* The part of @range that @code would cover, had the file been moved by @bias when loaded. */
static bool overlaps(const GElf_Phdr *code, uint64_t bias, const struct code_range *range,
		     struct code_range *part)
{
	uint64_t start = bias + code->p_vaddr;

	part->start = MAX(range->start, start);
	part->end = MIN(range->end, start + code->p_filesz);
	part->offset = code->p_offset + (part->start - start);
	return part->start < part->end && part->end - part->start >= MIN_BYTES;
}

/*
 * To run from huge pages, a program copies its code to memory that has no file, and puts that where
 * the code was. Generated code looks no different, so only the bytes can tell. This narrows @range
 * to the part that holds code of the ELF file @fd, and sets its offset.
 */
static bool code_copy_find(int fd, const struct target_ids *ids, uint64_t base,
			   struct code_range *range)
{
	GElf_Phdr segments[IMAGE_MAX_SEGMENTS];
	size_t nr = read_segments(fd, segments);
	struct code_range part;

	/* Segments can share a page of the file, so any may be the one that gave @base. */
	for (const GElf_Phdr *known = segments; known < segments + nr; known++) {
		uint64_t bias = base + known->p_offset - known->p_vaddr;

		for (const GElf_Phdr *code = segments; code < segments + nr; code++) {
			if (code->p_flags & PF_X && overlaps(code, bias, range, &part) &&
			    is_same(fd, ids, &part)) {
				*range = part;
				return true;
			}
		}
	}
	return false;
}

static bool is_on_huge_pages(const struct lookup *lookup)
{
	int fd = open_map_file(lookup);
	bool huge = target_fs_type(fd) == HUGETLBFS_MAGIC;

	target_close(fd);
	return huge;
}

static int find_copy(struct lookup *lookup)
{
	const struct file_query *query = &lookup->query;
	struct code_range *copy = &lookup->answer.copy;
	bool found;
	int fd;

	if (query->only_huge && !is_on_huge_pages(lookup))
		return -ENOENT;
	*copy = (struct code_range){ .start = query->start, .end = query->end };
	fd = target_reopen(lookup->answer.fd);
	found = fd >= 0 && code_copy_find(fd, &query->ids, query->base, copy);
	target_close(fd);
	return found ? 0 : -ENOENT;
}

static void close_kept_files(struct lookup *lookup)
{
	while (lookup->kept.count)
		target_close(lookup->kept.fds[--lookup->kept.count]);
}

static int lookup_run(void *arg)
{
	struct lookup *lookup = arg;
	struct file_answer *answer = &lookup->answer;
	int err = find_file(lookup);

	if (!err && lookup->query.find_copy)
		err = find_copy(lookup);
	if (!err && lookup->query.load &&
	    memcmp(&answer->stamp, &lookup->query.known, sizeof(answer->stamp)) != 0)
		err = load_file(lookup);
	if (err)
		close_kept_files(lookup);
	if (err || lookup->query.held_fd >= 0 || !target_may_keep(answer->fd)) {
		target_close(answer->fd);
		answer->fd = -1;
	}
	return err;
}

static void lookup_undo(void *arg)
{
	struct lookup *lookup = arg;

	target_close(lookup->answer.fd);
	close_kept_files(lookup);
}

int file_lookup(const struct file_query *query, const char *path, struct file_answer *answer)
{
	struct lookup lookup = { .query = *query, .answer.fd = -1 };
	struct helper_job job = HELPER_JOB(lookup_run, &lookup, TARGET_PATIENCE_NS);
	int err;

	snprintf(lookup.path, sizeof(lookup.path), "%s", path);
	job.undo = lookup_undo;
	err = helper_run(&job);
	if (err)
		return err;
	*answer = lookup.answer;
	answer->image = image_receive(&job);
	return 0;
}
