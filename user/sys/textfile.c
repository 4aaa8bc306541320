// SPDX-License-Identifier: MIT
#include "sys/textfile.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#define MODE 0644

/* Only a write lock counts, so that one who can merely read the file cannot keep asp out. */
bool textfile_is_taken(const struct textfile *textfile)
{
	int fd = open(textfile->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct flock lock = { .l_type = F_RDLCK };
	bool taken;

	if (fd < 0)
		return false;
	taken = !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
	close(fd);
	return taken;
}

/* O_EXCL follows no link. The name is fixed, so that kills leave one stray file at most. */
static FILE *create(const char *path)
{
	FILE *file;
	int fd;

	unlink(path);
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return NULL;
	/* A file system that has no locks is still good to write to. */
	fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK });
	file = fdopen(fd, "w");
	if (!file)
		close(fd);
	return file;
}

/* No fsync(): the figures mean nothing after a crash, and a slow disk must not hold asp. */
int textfile_replace(struct textfile *textfile, void (*fill)(void *ctx, FILE *file), void *ctx)
{
	char draft[PATH_MAX];
	FILE *file;
	int err;

	if (snprintf(draft, sizeof(draft), "%s.tmp", textfile->path) >= (int)sizeof(draft))
		return -ENAMETOOLONG;
	file = create(draft);
	if (!file)
		return -errno;
	fill(ctx, file);
	if (fflush(file) || ferror(file) || fchmod(fileno(file), MODE) ||
	    rename(draft, textfile->path)) {
		err = -(errno ?: EIO);
		unlink(draft);
		fclose(file);
		return err;
	}
	textfile_close(textfile, false);
	textfile->published = file;
	return 0;
}

static bool is_still_ours(const struct textfile *textfile)
{
	struct stat ours, named;

	return !fstat(fileno(textfile->published), &ours) && !lstat(textfile->path, &named) &&
	       ours.st_dev == named.st_dev && ours.st_ino == named.st_ino;
}

void textfile_close(struct textfile *textfile, bool remove)
{
	if (!textfile->published)
		return;
	if (remove && is_still_ours(textfile))
		unlink(textfile->path);
	fclose(textfile->published);
	textfile->published = NULL;
}
