// SPDX-License-Identifier: MIT
#include "stack/proc_maps.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

#include "array.h"
#include "stack/target.h"
#include "sys/deadline.h"

/* A path may be of any length, and is listed once for each mapping: gigabytes, at little cost. */
#define FAIR_LINE_BYTES 256
#define MAX_EXCESS_BYTES (8 << 20)

bool proc_maps_parse_line(char *line, struct region *region)
{
	const char *perms = strchr(line, ' ');
	unsigned int major, minor;
	int path_at = 0;

	if (!perms || strnlen(perms, 4) < 4 || perms[3] != 'x')
		return false;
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

static int add_line(struct proc_maps *maps, char *line)
{
	struct region region;

	if (!proc_maps_parse_line(line, &region))
		return 0;
	if (array_reserve(maps->regions, maps->capacity, maps->count + 1))
		return -ENOMEM;
	region.path = strdup(region.path);
	if (!region.path)
		return -ENOMEM;
	maps->regions[maps->count++] = region;
	return 0;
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

static int read_job(void *maps)
{
	int err = read_file(maps, "maps");

	return err == -ESRCH ? read_from_threads(maps) : err;
}

static void discard_job(void *maps)
{
	proc_maps_free(maps);
}

int proc_maps_read(pid_t pid, struct proc_maps **result)
{
	struct proc_maps *maps = calloc(1, sizeof(*maps));
	int err;

	if (!maps)
		return -ENOMEM;
	maps->pid = pid;
	err = deadline_run(read_job, discard_job, maps, TARGET_PATIENCE_NS);
	if (!err)
		*result = maps;
	else if (err != -ETIME)
		proc_maps_free(maps);
	return err;
}

void proc_maps_free(struct proc_maps *maps)
{
	if (!maps)
		return;
	for (size_t i = 0; i < maps->count; i++)
		free((char *)maps->regions[i].path);
	free(maps->regions);
	free(maps);
}
