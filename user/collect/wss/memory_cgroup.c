// SPDX-License-Identifier: MIT
#include "collect/wss/memory_cgroup.h"

#include "sys/cgroup.h"
#include "sys/pseudofs.h"
#include "sys/sysfs.h"

/* v1 writes "no limit" as the largest number of whole pages. */
#define NO_LIMIT 0x1p62

static void start_at_root(struct memory_cgroup *cgroup)
{
	*cgroup->dir = '\0';
	cgroup->version = cgroup_mount_of("memory", cgroup->dir, sizeof(cgroup->dir));
	cgroup->mount_length = strlen(cgroup->dir);
}

bool memory_cgroup_at(struct memory_cgroup *cgroup, const char *path)
{
	struct sysfs_line stat;

	start_at_root(cgroup);
	text_append(cgroup->dir, sizeof(cgroup->dir), "%s", path);
	return cgroup->version > 0 && !sysfs_read(&stat, "%s/memory.stat", cgroup->dir);
}

/* From the lines "ID:CONTROLLERS:PATH" in @text. NULL if there is none. */
static const char *path_in(char *text, int version)
{
	for (char *line; (line = strsep(&text, "\n"));) {
		const char *id = strsep(&line, ":"), *controllers = strsep(&line, ":");

		if (version == 1 ? list_has(controllers, "memory") : !strcmp(id, "0"))
			return line;
	}
	return NULL;
}

static bool go_up(char *path)
{
	char *slash = strrchr(path, '/');

	if (slash)
		*slash = '\0';
	return slash;
}

void memory_cgroup_of(struct memory_cgroup *cgroup, const struct id_list *tasks)
{
	bool is_first = true;
	char *common;

	start_at_root(cgroup);
	common = cgroup->dir + cgroup->mount_length;
	for (size_t i = 0; i < tasks->nr; i++) {
		struct sysfs_line list;
		const char *path;

		sysfs_read(&list, "/proc/%d/cgroup", tasks->ids[i]);
		path = path_in(list.text, cgroup->version);
		if (!path)
			continue;
		if (is_first)
			text_append(cgroup->dir, sizeof(cgroup->dir), "%s", path);
		is_first = false;
		while (!path_is_within(path, common) && go_up(common))
			;
	}
}

static double number_in(const char *dir, const char *file)
{
	struct sysfs_line line;
	double number;

	sysfs_read(&line, "%s/%s", dir, file);
	pseudofs_parse(line.text, &number, 1);
	return number;
}

static double limit_in(const char *dir, const char *file)
{
	double limit = number_in(dir, file);

	return limit < NO_LIMIT ? limit : NAN;
}

double memory_cgroup_limit(const struct memory_cgroup *cgroup)
{
	struct memory_cgroup at = *cgroup;
	double limit = NAN;

	if (at.version < 0)
		return NAN;
	do {
		limit = fmin(limit, at.version == 1 ? limit_in(at.dir, "memory.limit_in_bytes")
						    : fmin(limit_in(at.dir, "memory.max"),
							   limit_in(at.dir, "memory.high")));
	} while (go_up(at.dir + at.mount_length));
	return limit;
}

double memory_cgroup_reclaims(const struct memory_cgroup *cgroup)
{
	struct memory_cgroup at = *cgroup;
	struct sysfs_line stat;
	double hits = 0;

	if (at.version < 0)
		return NAN;
	if (at.version == 2) {
		/* One that lacks the controller is charged to the nearest above that has it. */
		while (sysfs_read(&stat, "%s/memory.stat", at.dir) &&
		       go_up(at.dir + at.mount_length))
			;
		return pseudofs_field(stat.text, "pgscan");
	}
	/* Where swap has a limit too, only that one is hit. */
	do {
		hits += fmax(number_in(at.dir, "memory.failcnt"), 0) +
			fmax(number_in(at.dir, "memory.memsw.failcnt"), 0);
	} while (go_up(at.dir + at.mount_length));
	return hits;
}

double memory_cgroup_unmapped_cache(const struct memory_cgroup *cgroup)
{
	bool v1 = cgroup->version == 1;
	struct sysfs_line stat;

	sysfs_read(&stat, "%s/memory.stat", cgroup->dir);
	return pseudofs_field(stat.text, v1 ? "total_cache" : "file") -
	       pseudofs_field(stat.text, v1 ? "total_mapped_file" : "file_mapped");
}
