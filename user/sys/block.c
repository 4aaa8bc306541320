// SPDX-License-Identifier: MIT
#include "sys/block.h"

#include <dirent.h>
#include <errno.h>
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

static void list_below(const char *dir, const char *folder, struct block_disk *disk)
{
	char path[PATH_MAX + NAME_MAX];
	struct dirent *entry;
	DIR *list;

	snprintf(path, sizeof(path), "%s/%s", dir, folder);
	list = opendir(path);
	if (!list)
		return;
	while ((entry = readdir(list))) {
		if (entry->d_type == DT_LNK)
			text_append(disk->below, sizeof(disk->below), "%s%.31s",
				    *disk->below ? " " : "", entry->d_name);
	}
	closedir(list);
}

static void describe(const char *dir, struct block_disk *disk)
{
	struct sysfs_line label;

	*disk = (struct block_disk){ .has_requests = has_entry(dir, "mq"), .ios = count_ios(dir) };
	snprintf(disk->name, sizeof(disk->name), "%.31s", basename(dir));
	/* sysfs writes cciss/c0d0 as cciss!c0d0. */
	for (char *at = disk->name; (at = strchr(at, '!'));)
		*at = '/';
	sysfs_read(&label, "%s/dm/name", dir);
	snprintf(disk->label, sizeof(disk->label), "%.127s", label.text);
	list_below(dir, "slaves", disk);
	list_below(dir, "multipath", disk);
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
