// SPDX-License-Identifier: MIT
#include "stack/file_lookup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include "stack/image.h"
#include "stack/owner_access.h"
#include "sys/deadline.h"

struct lookup {
	struct file_query query;
	struct file_answer answer;
	char path[];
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
	struct owner owner = lookup->query.load ? owner_of_stack(&lookup->query.ids) : owner_nobody;

	return owner_finds_too(&owner, root, lookup->path, fd);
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
	bool personal = may_be_execute_only(fd);
	struct stat st;

	if (personal) {
		struct owner owner = owner_of_stack(ids);

		if (!owner_may_read(&owner, fd))
			return -ENOKEY;
	}
	answer->image = image_load(fd, lookup->path, ids);
	if (answer->image)
		answer->image->personal |= personal;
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

static int lookup_run(void *arg)
{
	struct lookup *lookup = arg;
	struct file_answer *answer = &lookup->answer;
	int err = find_file(lookup);

	if (!err && lookup->query.load &&
	    memcmp(&answer->stamp, &lookup->query.known, sizeof(answer->stamp)) != 0)
		err = load_file(lookup);
	if (err || lookup->query.held_fd >= 0 || !target_may_keep(answer->fd)) {
		target_close(answer->fd);
		answer->fd = -1;
	}
	return err;
}

static void lookup_discard(void *arg)
{
	struct lookup *lookup = arg;

	target_close(lookup->answer.fd);
	image_put(lookup->answer.image);
	free(lookup);
}

int file_lookup(const struct file_query *query, const char *path, struct file_answer *answer)
{
	size_t path_size = strlen(path) + 1;
	struct lookup *lookup = calloc(1, sizeof(*lookup) + path_size);
	int err;

	if (!lookup)
		return -ENOMEM;
	lookup->query = *query;
	lookup->answer.fd = -1;
	memcpy(lookup->path, path, path_size);
	err = deadline_run(lookup_run, lookup_discard, lookup, TARGET_PATIENCE_NS);
	if (err == -ETIME)
		return err;
	if (err)
		image_put(lookup->answer.image);
	else
		*answer = lookup->answer;
	free(lookup);
	return err;
}
