// SPDX-License-Identifier: MIT
#include "sys/block.h"

#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "sys/sysfs.h"
#include "util.h"

#define SYS_BLOCK "/sys/block"

/* Positions in a device's stat file. */
enum {
	STAT_READS = 0,
	STAT_WRITES = 4,
	STAT_IN_FLIGHT = 8,
	STAT_DISCARDS = 11
};

struct io_counts {
	uint64_t completed;
	uint64_t in_flight;
};

static bool has_entry(const char *dir, const char *entry)
{
	char path[PATH_MAX + NAME_MAX];

	snprintf(path, sizeof(path), "%s/%s", dir, entry);
	return !access(path, F_OK);
}

static struct io_counts parse_stat(char *text)
{
	struct io_counts counts = {};

	for (int field = 0; field <= STAT_DISCARDS; field++) {
		uint64_t value = strtoull(text, &text, 10);

		if (field == STAT_READS || field == STAT_WRITES || field == STAT_DISCARDS)
			counts.completed += value;
		else if (field == STAT_IN_FLIGHT)
			counts.in_flight = value;
	}
	return counts;
}

static uint64_t count_ios(const char *dir)
{
	struct sysfs_line line;

	sysfs_read(&line, "%s/stat", dir);
	return parse_stat(line.text).completed;
}

/* Lists the devices that @pattern, a glob, finds. Returns how much I/O they have completed. */
static uint64_t list_below(const char *dir, const char *pattern, struct block_disk *disk)
{
	char path[PATH_MAX + NAME_MAX];
	uint64_t ios = 0;
	glob_t found;

	snprintf(path, sizeof(path), "%s/%s", dir, pattern);
	if (glob(path, 0, NULL, &found))
		return 0;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		text_append(disk->below, sizeof(disk->below), "%s%.31s", i ? " " : "",
			    basename(found.gl_pathv[i]));
		ios += *disk->paths ? count_ios(found.gl_pathv[i]) : 0;
	}
	globfree(&found);
	return ios;
}

/*
 * Only since Linux 6.15 does sysfs link a namespace to its paths. Their names tell on every kernel:
 * nvme0c3n1 is the way to nvme0n1 through controller 3.
 */
static void find_paths(struct block_disk *disk)
{
	const char *namespace = strrchr(disk->name, 'n');
	uint64_t ios;

	snprintf(disk->paths, sizeof(disk->paths), "%.*sc*%s", (int)(namespace - disk->name),
		 disk->name, namespace);
	ios = list_below(SYS_BLOCK, disk->paths, disk);
	/* On 6.1 the namespace has no counts of its own. */
	disk->ios = disk->ios ?: ios;
}

static void describe(const char *dir, struct block_disk *disk)
{
	struct sysfs_line label, size;

	*disk = (struct block_disk){ .has_requests = has_entry(dir, "mq"), .ios = count_ios(dir) };
	snprintf(disk->name, sizeof(disk->name), "%.31s", basename(dir));
	/* sysfs writes cciss/c0d0 as cciss!c0d0. */
	for (char *at = disk->name; (at = strchr(at, '!'));)
		*at = '/';
	sysfs_read(&label, "%s/dm/name", dir);
	snprintf(disk->label, sizeof(disk->label), "%.127s", label.text);
	sysfs_read(&size, "%s/size", dir);
	disk->has_size = strtoull(size.text, NULL, 10);
	if (!disk->has_requests && !strncmp(disk->name, "nvme", strlen("nvme")))
		find_paths(disk);
	else
		list_below(dir, "slaves/*", disk);
}

int block_disk_find(const char *name, struct block_disk *disk)
{
	char path[PATH_MAX], dir[PATH_MAX];
	struct stat device;
	bool partition;

	if (strchr(name, '/') && !stat(name, &device) && S_ISBLK(device.st_mode))
		snprintf(path, sizeof(path), "/sys/dev/block/%u:%u", major(device.st_rdev),
			 minor(device.st_rdev));
	else
		snprintf(path, sizeof(path), "/sys/class/block/%s",
			 strncmp(name, "/dev/", 5) ? name : name + 5);
	if (!realpath(path, dir) || !has_entry(dir, "stat"))
		return -ENODEV;
	partition = has_entry(dir, "partition");
	if (partition)
		*strrchr(dir, '/') = '\0';
	describe(dir, disk);
	disk->through_partition = partition;
	return 0;
}

int block_disks_without_requests(int (*fn)(void *ctx, const struct block_disk *disk), void *ctx)
{
	DIR *list = opendir(SYS_BLOCK);
	struct block_disk disk;
	struct dirent *entry;
	char dir[PATH_MAX];
	int err = 0;

	if (!list)
		return errno == ENOENT ? 0 : -errno;
	while (!err && (entry = readdir(list))) {
		snprintf(dir, sizeof(dir), SYS_BLOCK "/%s", entry->d_name);
		if (*entry->d_name == '.' || has_entry(dir, "mq"))
			continue;
		describe(dir, &disk);
		err = fn(ctx, &disk);
	}
	closedir(list);
	return err;
}

int block_devices_in_flight(int (*fn)(void *ctx, const char *name, uint64_t ios), void *ctx)
{
	FILE *file = fopen("/proc/diskstats", "re");
	char line[512], name[64];
	int err = 0, numbers_at;

	if (!file)
		return 0;
	while (!err && fgets(line, sizeof(line), file)) {
		struct io_counts counts = {};

		if (sscanf(line, "%*s %*s %63s%n", name, &numbers_at) == 1)
			counts = parse_stat(line + numbers_at);
		if (counts.in_flight)
			err = fn(ctx, name, counts.completed);
	}
	fclose(file);
	return err;
}
