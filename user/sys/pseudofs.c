// SPDX-License-Identifier: MIT
#include "sys/pseudofs.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "hash.h"

#define FIRST_SIZE (16 << 10)
#define MAX_SIZE (256 << 20)

struct file {
	UT_hash_handle hh;
	int fd; /* or why it did not open */
	char path[];
};

struct pseudofs {
	struct file *files;
	long room; /* for more open files */
	char *text;
	size_t size;
};

struct pseudofs *pseudofs_new(void)
{
	struct pseudofs *fs = calloc(1, sizeof(*fs));

	if (fs)
		fs->room = sysconf(_SC_OPEN_MAX) / 4;
	return fs;
}

void pseudofs_forget(struct pseudofs *fs)
{
	hash_for_each_removed(file, fs->files) {
		if (file->fd >= 0) {
			close(file->fd);
			fs->room++;
		}
		free(file);
	}
}

void pseudofs_free(struct pseudofs *fs)
{
	if (!fs)
		return;
	pseudofs_forget(fs);
	free(fs->text);
	free(fs);
}

/* Returns a descriptor or a negative errno. Unless it is *@kept, the caller closes it. */
static int open_kept(struct pseudofs *fs, const char *path, bool *kept)
{
	struct file *file;
	int fd;

	HASH_FIND_STR(fs->files, path, file);
	*kept = file;
	if (file)
		return file->fd;
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		fd = -errno;
	file = fd < 0 || fs->room > 0 ? malloc(sizeof(*file) + strlen(path) + 1) : NULL;
	if (!file)
		return fd;
	file->fd = fd;
	memcpy(file->path, path, strlen(path) + 1);
	HASH_ADD_STR(fs->files, path, file);
	fs->room -= fd >= 0;
	*kept = true;
	return fd;
}

static int grow(struct pseudofs *fs)
{
	size_t size = fs->size ? fs->size * 2 : FIRST_SIZE;
	char *text;

	if (size > MAX_SIZE)
		return -EFBIG;
	text = realloc(fs->text, size);
	if (!text)
		return -ENOMEM;
	fs->text = text;
	fs->size = size;
	return 0;
}

static char *read_text(struct pseudofs *fs, int fd, bool kept)
{
	int err = fd < 0 ? fd : 0;
	ssize_t got = 1;

	for (size_t used = 0; !err && got; used += got) {
		if (used + 1 >= fs->size && (err = grow(fs)))
			break;
		got = pread(fd, fs->text + used, fs->size - used - 1, (off_t)used);
		if (got < 0)
			err = -errno;
		else
			fs->text[used + got] = '\0';
	}
	if (fd >= 0 && !kept)
		close(fd);
	errno = -err;
	return err ? NULL : fs->text;
}

char *pseudofs_text(struct pseudofs *fs, const char *fmt, ...)
{
	char path[PATH_MAX];
	bool kept;
	int fd;

	text_format_args(path, sizeof(path), fmt);
	fd = open_kept(fs, path, &kept);
	return read_text(fs, fd, kept);
}

char *pseudofs_text_once(struct pseudofs *fs, const char *fmt, ...)
{
	char path[PATH_MAX];
	int fd;

	text_format_args(path, sizeof(path), fmt);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? NULL : read_text(fs, fd, false);
}

double pseudofs_number(struct pseudofs *fs, const char *fmt, ...)
{
	char path[PATH_MAX], text[64] = "", *end;
	double number;
	bool kept;
	int fd, err;

	text_format_args(path, sizeof(path), fmt);
	fd = open_kept(fs, path, &kept);
	if (fd < 0) {
		errno = -fd;
		return NAN;
	}
	err = pread(fd, text, sizeof(text) - 1, 0) < 0 ? errno : EBADMSG;
	if (!kept)
		close(fd);
	number = strtod(text, &end);
	errno = err;
	return end > text && isfinite(number) ? number : NAN;
}

const char *pseudofs_parse(const char *text, double *numbers, size_t nr)
{
	for (size_t i = 0; i < nr; i++) {
		const char *at = text;
		char *end;

		while (*at == ' ' || *at == '\t')
			at++;
		numbers[i] = NAN;
		if (!isdigit(at[*at == '-']))
			continue;
		numbers[i] = (double)strtoull(at + (*at == '-'), &end, 10) * (*at == '-' ? -1 : 1);
		text = end;
	}
	return text;
}

double pseudofs_field(const char *text, const char *name)
{
	size_t length = strlen(name);
	double number = NAN;

	for (const char *at = text; at && (at = strstr(at, name)); at += length) {
		if ((at == text || isspace(at[-1])) && at[length] && strchr(" :=", at[length])) {
			pseudofs_parse(at + length + 1, &number, 1);
			break;
		}
	}
	return number;
}

double pseudofs_column(const char *text, const char *prefix, const char *name)
{
	const char *names = text ? strstr(text, prefix) : NULL;
	const char *numbers = names ? strchr(names, '\n') : NULL;
	double number = NAN;

	if (!numbers || strncmp(++numbers, prefix, strlen(prefix)) != 0)
		return NAN;
	for (;;) {
		size_t length = strcspn(names, " \n");

		if (length == strlen(name) && !strncmp(names, name, length)) {
			pseudofs_parse(numbers, &number, 1);
			return number;
		}
		names += length;
		numbers += strcspn(numbers, " \n");
		if (*names++ != ' ' || *numbers++ != ' ')
			return NAN;
	}
}
