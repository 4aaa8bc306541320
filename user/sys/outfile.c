// SPDX-License-Identifier: MIT
/*
 * An old file is replaced by renaming a draft, not by writing into it: that would reach whoever
 * owns it, has it open, or has linked it to another file.
 */
#include "sys/outfile.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define PRIVATE_MODE 0600
#define SHARED_MODE 0666
#define MAX_PER_SECOND 1000
#define COPY_BYTES (1 << 30)

/*
 * Only a write lock counts, so that one who can merely read the file cannot keep asp out. A file
 * system that has no locks is still good to write to.
 */
static int lock_with(int fd, int command)
{
	struct flock rival = { .l_type = F_RDLCK };

	if (!fcntl(fd, command, &(struct flock){ .l_type = F_WRLCK }))
		return 0;
	return !fcntl(fd, F_OFD_GETLK, &rival) && rival.l_type != F_UNLCK ? -EBUSY : 0;
}

/* An inherited description outlives asp, and so would a lock that belonged to it. */
int outfile_lock(int fd)
{
	return lock_with(fd, F_SETLK);
}

static bool is_same(const struct stat *a, const struct stat *b)
{
	/* The number of a removed inode is soon used again. */
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_mode == b->st_mode &&
	       a->st_uid == b->st_uid;
}

static bool has_the_name(const struct outfile *file, int fd)
{
	struct stat held, named;

	return !fstat(fd, &held) && !fstatat(file->dir, file->name, &named, AT_SYMLINK_NOFOLLOW) &&
	       is_same(&held, &named);
}

/* Some file systems have no owners to set, and the data is still wanted there. */
static void set_owner(int fd, uid_t uid, gid_t gid)
{
	if (fchown(fd, uid, gid))
		(void)!fchown(fd, -1, gid);
}

static void give_to_invoker(int fd)
{
	struct invoker invoker = invoker_get();

	set_owner(fd, invoker.uid, invoker.gid);
}

/* These return a descriptor to write to, or a negative errno. */
static int create(const struct outfile *file, const char *name, mode_t mode)
{
	int fd = openat(file->dir, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);

	if (fd < 0)
		return -errno;
	if (lock_with(fd, F_OFD_SETLK)) {
		close(fd);
		return -EBUSY;
	}
	if (file->private)
		give_to_invoker(fd);
	return fd;
}

static int open_new(struct outfile *file)
{
	file->state = OUTFILE_NEW;
	return create(file, file->name, file->private ? PRIVATE_MODE : SHARED_MODE);
}

static int open_buffer(struct outfile *file)
{
	int fd = memfd_create("asp-output", MFD_CLOEXEC);

	file->state = OUTFILE_BUFFERED;
	return fd < 0 ? -errno : fd;
}

/* The name is fixed, so that kills leave one stray draft at most. */
static int open_draft(struct outfile *file, const struct stat *old)
{
	int fd;

	snprintf(file->draft, sizeof(file->draft), ".asp-%ju.tmp", (uintmax_t)old->st_ino);
	unlinkat(file->dir, file->draft, 0);
	file->state = OUTFILE_DRAFT;
	fd = create(file, file->draft, PRIVATE_MODE);
	if (fd == -EACCES || fd == -EROFS)
		return open_buffer(file);
	if (fd >= 0 && !file->private) {
		set_owner(fd, old->st_uid, old->st_gid);
		fchmod(fd, old->st_mode & SHARED_MODE);
	}
	return fd;
}

/* As mktemp leaves it, whose caller may mean to read it through a descriptor that it kept. */
static bool is_placeholder(const struct stat *old)
{
	return !old->st_size && old->st_nlink == 1 && !invoker_distrusts(old->st_uid) &&
	       !(old->st_mode & (S_IRWXG | S_IRWXO));
}

/* For /dev/stdout and /dev/fd/N: N, unless writing there would run into older data; or -1. */
static int own_descriptor(const struct outfile *file, const struct stat *named)
{
	int fd = (int)strtol(file->name, NULL, 10), flags = fcntl(fd, F_GETFL);
	struct stat held;

	if (fstat(fd, &held) || !is_same(&held, named) || (flags & O_ACCMODE) == O_RDONLY)
		return -1;
	if (S_ISREG(held.st_mode) && !(flags & O_APPEND) && lseek(fd, 0, SEEK_CUR) < held.st_size)
		return -1;
	return fd;
}

static int duplicate(int fd)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	return copy < 0 ? -errno : copy;
}

static int open_existing(struct outfile *file, struct problem *problem)
{
	bool in_procfs = safe_path_is_procfs(file->dir);
	int flags = O_CLOEXEC | O_NOCTTY | (in_procfs ? 0 : O_NOFOLLOW), fd, err;
	struct stat named, old;

	file->state = OUTFILE_PUBLISHED;
	if (fstatat(file->dir, file->name, &named, in_procfs ? 0 : AT_SYMLINK_NOFOLLOW))
		return -errno;
	fd = in_procfs ? own_descriptor(file, &named) : -1;
	if (fd >= 0) {
		outfile_lock(fd);
		return duplicate(fd);
	}
	err = safe_path_check(file->dir, file->name, &named, problem);
	if (err)
		return err;
	fd = openat(file->dir, file->name, flags | (S_ISREG(named.st_mode) ? O_RDWR : O_WRONLY));
	if (fd < 0)
		return -errno;
	file->old = fd;
	/* Until it is locked, the name can pass to another file. */
	if ((S_ISREG(named.st_mode) && lock_with(fd, F_OFD_SETLK)) || fstat(fd, &old) ||
	    !is_same(&old, &named) || !(in_procfs || has_the_name(file, fd)))
		return -EBUSY;
	if (S_ISREG(old.st_mode))
		return in_procfs || is_placeholder(&old) ? open_buffer(file)
							 : open_draft(file, &old);
	file->old = -1;
	return fd;
}

static void release(struct outfile *file)
{
	if (file->old >= 0)
		close(file->old);
	close(file->dir);
	file->stream = NULL;
}

static void remove_unpublished(struct outfile *file, int fd)
{
	if (file->state == OUTFILE_DRAFT)
		unlinkat(file->dir, file->draft, 0);
	else if (file->state == OUTFILE_NEW && has_the_name(file, fd))
		unlinkat(file->dir, file->name, 0);
}

static int open_path(struct outfile *file, const char *path, bool only_new, struct problem *problem)
{
	int fd;

	file->old = -1;
	file->dir = safe_path_resolve(path, file->name, problem);
	if (file->dir < 0)
		return file->dir;
	fd = open_new(file);
	if (fd == -EEXIST && !only_new)
		fd = open_existing(file, problem);
	file->stream = fd < 0 ? NULL : fdopen(fd, "w");
	if (file->stream)
		return 0;
	if (fd >= 0) {
		remove_unpublished(file, fd);
		close(fd);
		fd = -ENOMEM;
	}
	release(file);
	return fd;
}

static int explain(int err, struct problem *problem)
{
	if (!err || *problem->text)
		return err;
	return problem_set(problem, err, "%s",
			   err == -EBUSY ? "another asp is still writing it" : strerror(-err));
}

int outfile_open(struct outfile *file, const char *path, bool private, struct problem *problem)
{
	*file = (struct outfile){ .private = private };
	*problem->text = '\0';
	return explain(open_path(file, path, false, problem), problem);
}

int outfile_open_dated(struct outfile *file, const char *stem, const char *ending,
		       char path[PATH_MAX], struct problem *problem)
{
	time_t now = time(NULL);
	char stamp[32], serial[16] = "";
	struct stat taken;
	struct tm local;
	int err = -EEXIST;

	*file = (struct outfile){ .private = true };
	*problem->text = '\0';
	strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", localtime_r(&now, &local));
	for (int nr = 2; (err == -EEXIST || err == -EBUSY) && nr <= MAX_PER_SECOND; nr++) {
		snprintf(path, PATH_MAX, "%s-%s%s%s", stem, stamp, serial, ending);
		snprintf(serial, sizeof(serial), "_%d", nr);
		if (lstat(path, &taken))
			err = open_path(file, path, true, problem);
	}
	return explain(err, problem);
}

/* For a file that cannot be renamed over: a mount point, or one in a directory not ours. */
static int copy_into_old(struct outfile *file)
{
	int fd = fileno(file->stream);
	off_t offset = 0;
	ssize_t copied;

	if (file->private && !safe_path_is_procfs(file->dir)) {
		if (fchmod(file->old, PRIVATE_MODE))
			return -errno;
		give_to_invoker(file->old);
	}
	if (ftruncate(file->old, 0) || lseek(file->old, 0, SEEK_SET))
		return -errno;
	while ((copied = sendfile(file->old, fd, &offset, COPY_BYTES)) > 0)
		;
	if (copied < 0 || dup3(file->old, fd, O_CLOEXEC) < 0)
		return -errno;
	remove_unpublished(file, fd);
	return 0;
}

static int rename_draft(struct outfile *file)
{
	struct stat other;

	if (!has_the_name(file, file->old) &&
	    !fstatat(file->dir, file->name, &other, AT_SYMLINK_NOFOLLOW))
		return -EEXIST;
	if (!renameat(file->dir, file->draft, file->dir, file->name))
		return 0;
	return errno == EBUSY || errno == EPERM ? copy_into_old(file) : -errno;
}

int outfile_publish(struct outfile *file)
{
	int err = 0;

	if (file->state == OUTFILE_DRAFT)
		err = rename_draft(file);
	else if (file->state == OUTFILE_BUFFERED)
		err = copy_into_old(file);
	if (err && err != -EEXIST)
		return err;
	file->state = OUTFILE_PUBLISHED;
	/* Its space is free only once it is closed. */
	if (file->old >= 0)
		close(file->old);
	file->old = -1;
	return err;
}

void outfile_discard(struct outfile *file)
{
	remove_unpublished(file, fileno(file->stream));
}

int outfile_close(struct outfile *file)
{
	int err;

	outfile_discard(file);
	err = fclose(file->stream) ? -errno : 0;
	release(file);
	return err;
}
