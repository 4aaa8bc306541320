// SPDX-License-Identifier: MIT
/*
 * fs.protected_symlinks is not enough: it may be off, and it covers only sticky directories, while
 * a traced service can as well leave a link in a directory of its own.
 */
#include "sys/safe_path.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

#define MAX_LINKS 40 /* as in the kernel */

struct walk {
	int dir;
	char *name; /* in @dir */
	char rest[PATH_MAX];
	int nr_links;
	bool done;
	struct problem *problem;
};

static id_t sudo_id(const char *variable)
{
	const char *text = geteuid() ? NULL : secure_getenv(variable);
	unsigned long id;
	char *end;

	if (!text || !*text)
		return -1;
	id = strtoul(text, &end, 10);
	return *end || id != (id_t)id ? (id_t)-1 : id;
}

struct invoker invoker_get(void)
{
	return (struct invoker){ sudo_id("SUDO_UID"), sudo_id("SUDO_GID") };
}

bool invoker_distrusts(uid_t uid)
{
	return !geteuid() && uid && uid != invoker_get().uid;
}

bool safe_path_is_procfs(int dir)
{
	struct statfs fs;

	return !fstatfs(dir, &fs) && fs.f_type == PROC_SUPER_MAGIC;
}

static bool may_be_planted(const struct stat *entry, const struct stat *dir)
{
	/* A service's FIFO in its own directory is there to be written to. */
	bool diverts = S_ISLNK(entry->st_mode) ||
		       (S_ISFIFO(entry->st_mode) && entry->st_uid != dir->st_uid);

	return diverts && invoker_distrusts(entry->st_uid) &&
	       (invoker_distrusts(dir->st_uid) || dir->st_mode & (S_IWGRP | S_IWOTH));
}

int safe_path_check(int dir, const char *name, const struct stat *entry, struct problem *problem)
{
	struct stat parent;

	if (fstat(dir, &parent))
		return -errno;
	if (!may_be_planted(entry, &parent))
		return 0;
	return problem_set(problem, -EPERM,
			   "%.100s is a %s of user %u, in a directory that others can write", name,
			   S_ISLNK(entry->st_mode) ? "link" : "FIFO", entry->st_uid);
}

static int enter(struct walk *walk, int dir)
{
	if (dir < 0)
		return -errno;
	if (walk->dir >= 0)
		close(walk->dir);
	walk->dir = dir;
	return 0;
}

/* Moves the first part of the rest to the name. */
static int take_name(struct walk *walk)
{
	const char *start = walk->rest + strspn(walk->rest, "/");
	size_t length = strcspn(start, "/");

	if (!length || length > NAME_MAX)
		return length ? -ENAMETOOLONG : -EISDIR;
	snprintf(walk->name, NAME_MAX + 1, "%.*s", (int)length, start);
	memmove(walk->rest, start + length, strlen(start + length) + 1);
	return 0;
}

/* Puts @path before the rest. */
static int take_path(struct walk *walk, const char *path)
{
	char joined[PATH_MAX];

	if (snprintf(joined, sizeof(joined), "%s%s", path, walk->rest) >= PATH_MAX)
		return -ENAMETOOLONG;
	memcpy(walk->rest, joined, strlen(joined) + 1);
	if (*path != '/' && walk->dir >= 0)
		return 0;
	return enter(walk, open(*path == '/' ? "/" : ".", O_PATH | O_CLOEXEC));
}

/* Goes by a descriptor of the name, so that what is checked is what is followed. */
static int examine(struct walk *walk, int fd)
{
	char target[PATH_MAX] = "";
	struct stat entry;

	if (fstat(fd, &entry))
		return -errno;
	if (!S_ISLNK(entry.st_mode)) {
		walk->done = true;
		return *walk->rest ? -ENOTDIR : 0;
	}
	if (++walk->nr_links > MAX_LINKS)
		return -ELOOP;
	if (readlinkat(fd, "", target, sizeof(target) - 1) < 0)
		return -errno;
	return safe_path_check(walk->dir, walk->name, &entry, walk->problem)
		       ?: take_path(walk, target);
}

static int step(struct walk *walk)
{
	bool in_procfs = safe_path_is_procfs(walk->dir), last = !*walk->rest;
	int flags = O_PATH | O_CLOEXEC | (in_procfs ? 0 : O_NOFOLLOW), fd, err;

	/* O_DIRECTORY also makes an automount point mount. */
	if (!last && !enter(walk, openat(walk->dir, walk->name, flags | O_DIRECTORY)))
		return 0;
	fd = openat(walk->dir, walk->name, flags);
	if (fd < 0) {
		walk->done = true;
		return last && errno == ENOENT ? 0 : -errno;
	}
	walk->done = in_procfs && last;
	err = walk->done ? 0 : examine(walk, fd);
	close(fd);
	return err;
}

int safe_path_resolve(const char *path, char name[NAME_MAX + 1], struct problem *problem)
{
	struct walk walk = { .dir = -1, .name = name, .problem = problem };
	int err = take_path(&walk, path);

	while (!err && !walk.done)
		err = take_name(&walk) ?: step(&walk);
	if (!err)
		return walk.dir;
	if (walk.dir >= 0)
		close(walk.dir);
	return err;
}
