// SPDX-License-Identifier: MIT
#include "stack/maps/proc_maps.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

#include "array.h"
#include "stack/proc/target.h"
#include "sys/helper.h"

/* A path may be of any length, and is listed once for each mapping: gigabytes, at little cost. */
#define FAIR_LINE_BYTES 256
#define MAX_EXCESS_BYTES (8 << 20)
/* That a file's code may have been moved in. */
#define MAX_PIECES 8

static bool is_executable(const char *line)
{
	const char *perms = strchr(line, ' ');

	return perms && strnlen(perms, 4) == 4 && perms[3] == 'x';
}

bool proc_maps_parse_region(char *line, struct region *region)
{
	unsigned int major, minor;
	int path_at = 0;

	*region = (struct region){};
	line[strcspn(line, "\n")] = '\0';
	/* NOLINTNEXTLINE(cert-err34-c): the kernel's numbers fit */
	if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %x:%x %" SCNu64 " %n",
		   &region->start, &region->end, &region->offset, &major, &minor, &region->ino,
		   &path_at) != 6)
		return false;
	region->dev = makedev(major, minor);
	region->path = line + path_at;
	return true;
}

bool proc_maps_parse_line(char *line, struct region *region)
{
	return is_executable(line) && proc_maps_parse_region(line, region);
}

static int copy_region(struct region *to, const struct region *from)
{
	*to = *from;
	to->path = strdup(from->path);
	return to->path ? 0 : -ENOMEM;
}

/* A file's data follows its code. If something else comes before the data, the code has moved. */
static int note_file(struct proc_maps *maps, const struct region *file)
{
	size_t first = MAX(maps->nr_settled, maps->count - MIN(maps->count, MAX_PIECES));
	bool continues = file->offset || file->ino == maps->last_ino;
	int err = 0;

	for (size_t i = first; !err && continues && i < maps->count; i++) {
		if (maps->regions[i].code.ino != file->ino && strlen(file->path) < PATH_MAX)
			err = copy_region(&maps->regions[i].origin, file);
	}
	maps->nr_settled = maps->count;
	maps->last_ino = file->ino;
	return err;
}

static int add_line(struct proc_maps *maps, char *line)
{
	struct region region;
	int err = 0;

	if (!proc_maps_parse_region(line, &region))
		return 0;
	if (region.ino && !path_is_nameless(region.path))
		err = note_file(maps, &region);
	if (err || !is_executable(line))
		return err;
	if (array_reserve(maps->regions, maps->capacity, maps->count + 1))
		return -ENOMEM;
	maps->regions[maps->count] = (struct listed_region){};
	return copy_region(&maps->regions[maps->count++].code, &region);
}

static int read_file(struct proc_maps *maps, const char *name)
{
	FILE *file = target_read_proc(maps->pid, name);
	char *line = NULL;
	size_t size = 0, excess = 0;
	ssize_t length;
	int err = 0;

	if (!file)
		return errno == EACCES || errno == EPERM ? -errno : -ESRCH;
	while (!err && excess < MAX_EXCESS_BYTES && (length = getline(&line, &size, file)) > 0) {
		excess += MAX(length - FAIR_LINE_BYTES, 0);
		err = add_line(maps, line);
	}
	free(line);
	fclose(file);
	return err ?: maps->count || excess ? 0 : -ESRCH;
}

/* A leader that has exited has no memory map, though its threads still do. */
static int read_from_threads(struct proc_maps *maps)
{
	int fd = target_open_proc(maps->pid, "task", O_RDONLY | O_DIRECTORY), err = -ESRCH;
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;
	char name[64];

	if (!dir) {
		target_close(fd);
		return -ESRCH;
	}
	while (err == -ESRCH && (entry = readdir(dir))) {
		maps->tid = strtol(entry->d_name, NULL, 10);
		snprintf(name, sizeof(name), "task/%d/maps", maps->tid);
		err = read_file(maps, name);
	}
	closedir(dir);
	return err;
}

static void free_regions(struct proc_maps *maps)
{
	for (size_t i = 0; i < maps->count; i++) {
		free((char *)maps->regions[i].code.path);
		free((char *)maps->regions[i].origin.path);
	}
	free(maps->regions);
}

static void send_path(const struct region *region)
{
	if (region->path)
		helper_send(0, region->path, strlen(region->path) + 1);
}

/* Sends the regions, and then their paths in order. */
static int read_job(void *arg)
{
	struct proc_maps *maps = arg;
	int err = read_file(maps, "maps");

	if (err == -ESRCH)
		err = read_from_threads(maps);
	target_read_link(maps->tid ?: maps->pid, "exe", maps->program, sizeof(maps->program));
	target_read_text(maps->pid, "comm", maps->comm, sizeof(maps->comm));
	maps->comm[strcspn(maps->comm, "\n")] = '\0';
	helper_send(0, maps->regions, maps->count * sizeof(*maps->regions));
	for (size_t i = 0; i < maps->count; i++) {
		send_path(&maps->regions[i].code);
		send_path(&maps->regions[i].origin);
	}
	free_regions(maps);
	return err;
}

/* Returns where the next path begins. */
static const char *take_path(struct region *region, const char *path)
{
	if (!region->path)
		return path;
	region->path = path;
	return path + strlen(path) + 1;
}

int proc_maps_read(pid_t pid, struct proc_maps **result)
{
	struct proc_maps *maps = calloc(1, sizeof(*maps));
	struct helper_job job = HELPER_JOB(read_job, maps, TARGET_PATIENCE_NS);
	const char *path;
	int err;

	if (!maps)
		return -ENOMEM;
	maps->pid = pid;
	err = helper_run(&job);
	if (err) {
		free(maps);
		return err;
	}
	maps->regions = job.outputs[0].bytes;
	path = (const char *)(maps->regions + maps->count);
	for (size_t i = 0; i < maps->count; i++) {
		path = take_path(&maps->regions[i].code, path);
		path = take_path(&maps->regions[i].origin, path);
	}
	*result = maps;
	return 0;
}

void proc_maps_free(struct proc_maps *maps)
{
	if (maps)
		free(maps->regions);
	free(maps);
}
