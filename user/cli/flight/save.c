// SPDX-License-Identifier: MIT
#include "cli/flight/save.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/message.h"
#include "model/units.h"

#define ENDING ".asp"
#define LONGEST_SUFFIX sizeof("-20260101-120000_1000" ENDING)
#define MAX_PER_SECOND 1000

/* Better now than when the incident comes. */
static int check_stem(const char *stem)
{
	const char *name = strrchr(stem, '/');
	char copy[PATH_MAX], folder[PATH_MAX + 2];

	if (strlen(stem) + LONGEST_SUFFIX > PATH_MAX ||
	    strlen(name ?: stem) + LONGEST_SUFFIX > NAME_MAX)
		return -ENAMETOOLONG;
	snprintf(copy, sizeof(copy), "%s", stem);
	snprintf(folder, sizeof(folder), "%s/.", dirname(copy));
	return faccessat(AT_FDCWD, folder, W_OK, AT_EACCESS) ? -errno : 0;
}

int flight_save_stem(const char *program, const char *path, char stem[PATH_MAX])
{
	struct stat file;
	char *ending;
	int err;

	if (!path || path[strlen(path) - 1] == '/')
		snprintf(stem, PATH_MAX, "%sasp", path ?: "");
	else if (!stat(path, &file) && S_ISDIR(file.st_mode))
		snprintf(stem, PATH_MAX, "%s/asp", path);
	else
		snprintf(stem, PATH_MAX, "%s", path);
	ending = strrchr(stem, '.');
	if (ending && !strcmp(ending, ENDING))
		*ending = '\0';
	err = check_stem(stem);
	if (err)
		message(program,
			"cannot save to %.400s-DATE-TIME" ENDING ": %s; give -o another path", stem,
			strerror(-err));
	return err ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int create(const char *stem, char path[PATH_MAX])
{
	time_t now = time(NULL);
	char stamp[32], serial[16] = "";
	struct tm local;

	strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", localtime_r(&now, &local));
	for (int nr = 2;; nr++) {
		int fd;

		snprintf(path, PATH_MAX, "%s-%s%s" ENDING, stem, stamp, serial);
		fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
		if (fd >= 0 || errno != EEXIST || nr > MAX_PER_SECOND)
			return fd < 0 ? -errno : fd;
		snprintf(serial, sizeof(serial), "_%d", nr);
	}
}

/* Returns the size. It is synced, as the machine may not have long to live. */
static long write_file(const struct flight_save *save, char path[PATH_MAX])
{
	struct report about = run_about(save->about);
	int fd = create(save->stem, path), err;
	FILE *file;
	long size;

	if (fd < 0)
		return fd;
	file = fdopen(fd, "w");
	if (!file) {
		close(fd);
		unlink(path);
		return -ENOMEM;
	}
	err = ring_excerpt_write(&save->excerpt, &about, file) ?: fsync(fd) ? -errno : 0;
	size = ftell(file);
	if (fclose(file) && !err)
		err = -errno;
	if (err)
		unlink(path);
	return err ?: size;
}

static void conclude(struct flight_save *save, const char *path, long size)
{
	save->err = size < 0 ? (int)size : 0;
	flockfile(stderr);
	if (save->err)
		message(save->program, "cannot save %s: %s%s", path, strerror(-save->err),
			save->err == -ENOSPC ? "; free some space" : "");
	else
		message(save->program, "saved %s, the last %s in %s, %s", path,
			quantity_of((double)save->excerpt.duration_ns, UNIT_NS).text,
			quantity_of((double)size, UNIT_BYTES).text, save->why);
	if (!save->err && *save->shortfall)
		message(save->program, "%s", save->shortfall);
	funlockfile(stderr);
	save->done = true;
}

static void *save_main(void *arg)
{
	char path[PATH_MAX];
	sigset_t all;

	/* A write past RLIMIT_FSIZE is then a failure like any other. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, NULL);
	conclude(arg, path, write_file(arg, path));
	return NULL;
}

void flight_save_start(struct flight_save *save, int err)
{
	err = err ?: -pthread_create(&save->thread, NULL, save_main, save);
	save->started = !err;
	if (err)
		conclude(save, save->stem, err);
}

int flight_save_finish(struct flight_save *save)
{
	int err;

	if (save->started)
		pthread_join(save->thread, NULL);
	err = save->err;
	ring_excerpt_release(&save->excerpt);
	run_free(save->about);
	memset(save, 0, sizeof(*save));
	return err;
}
