// SPDX-License-Identifier: MIT
/*
 * The input stands in for /proc and /sys, which the linker's --wrap keeps out of reach. It is a
 * row of files, each after a line "==> PATH". A path given again is that file a moment later.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "collect/run.h"
#include "collect/use/process.h"
#include "format/format.h"
#include "fuzz.h"
#include "stack/maps/proc_maps.h"
#include "stack/proc/creds.h"

#define MARK "\n==> "
#define MAX_FILES 64
#define PID 1

static struct file {
	const char *path, *text;
	int fd;
} files[MAX_FILES];
static size_t nr_files;

static struct file *find_file(const char *path)
{
	for (size_t i = 0; i < nr_files; i++) {
		if (!strcmp(files[i].path, path))
			return &files[i];
	}
	return NULL;
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
FILE *__real_fopen(const char *path, const char *mode);
DIR *__real_opendir(const char *path);

static bool is_kernel_path(const char *path)
{
	return !strncmp(path, "/proc", 5) || !strncmp(path, "/sys", 4);
}

int __wrap_open(const char *path, int flags, ...)
{
	const struct file *file = find_file(path);

	errno = ENOENT;
	return file && !lseek(file->fd, 0, SEEK_SET) ? dup(file->fd) : -1;
}

FILE *__wrap_fopen(const char *path, const char *mode)
{
	int fd;

	if (!is_kernel_path(path))
		return __real_fopen(path, mode);
	fd = __wrap_open(path, O_RDONLY);
	return fd < 0 ? NULL : fdopen(fd, "r");
}

DIR *__wrap_opendir(const char *path)
{
	errno = ENOENT;
	return is_kernel_path(path) ? NULL : __real_opendir(path);
}

int __wrap_statfs(const char *path, struct statfs *result)
{
	*result = (struct statfs){ .f_bsize = 512, .f_frsize = 512, .f_blocks = 9, .f_bfree = 3 };
	return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void split(char *text)
{
	char *next = strstr(text, MARK);

	for (nr_files = 0; next && nr_files < MAX_FILES; nr_files++) {
		struct file *file = &files[nr_files];

		text = next + strlen(MARK);
		next = strstr(text, MARK);
		if (next)
			next[1] = '\0';
		file->path = strsep(&text, "\n");
		file->text = text ?: "";
		file->fd = fuzz_file(file->text, strlen(file->text));
	}
}

static int let_time_pass(void *ctx)
{
	for (size_t i = 0; i < nr_files; i++) {
		int fd = find_file(files[i].path)->fd;

		fuzz_require(!ftruncate(fd, 0) &&
			     pwrite(fd, files[i].text, strlen(files[i].text), 0) >= 0);
	}
	return 0;
}

static int show(void *file, const struct report *report)
{
	struct sink sink = { .file = file, .width = 80 };

	return text_format.write(&sink, report) ?: text_format.finish(&sink);
}

static int run_use(void)
{
	const struct run_opts opts = { .duration_ns = 1 };
	const struct listener listener = {
		.ctx = fopen("/dev/null", "we"),
		.started = let_time_pass,
		.report = show,
	};
	struct session *session = session_new(&opts, &listener);
	int err = session_add(session, &use_collector, NULL) ?: session_open(session);

	err = err ?: session_load(session) ?: session_run(session);
	session_free(session);
	fclose(listener.ctx);
	return err;
}

static void read_process(void)
{
	struct pseudofs *fs = pseudofs_new();
	struct proc_maps *maps = NULL;
	struct creds creds;
	struct process process;

	process_init(&process, PID);
	process_read(&process, fs);
	process_count_fds(&process, fs);
	process_has_comm(&process, fs, "name");
	process_is_in_cgroup(&process, fs, 0, "/app");
	pseudofs_free(fs);

	creds_read(&creds, &(struct target_ids){ .pid = PID });
	target_start_time(PID);
	proc_maps_read(PID, &maps);
	proc_maps_free(maps);
}

int fuzz_one(const char *data, size_t size)
{
	char *text = strndup(data, size);
	int err;

	split(text);
	read_process();
	err = run_use();
	for (size_t i = 0; i < nr_files; i++)
		close(files[i].fd);
	free(text);
	return err || !nr_files ? -1 : 0;
}
