// SPDX-License-Identifier: MIT
#include "sys/cgroup.h"

#include <errno.h>
#include <fts.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "util.h"

#define MAX_MOUNTS 32
#define CONTAINER_ID_LENGTH 64

struct mount {
	char dir[256];
	dev_t device;
	int hierarchy;
	char options[256];
};

/* A v1 hierarchy's ID is in /proc/self/cgroup, beside the options that it is mounted with. */
static int v1_hierarchy_of(const struct mntent *entry)
{
	FILE *file = fopen("/proc/self/cgroup", "re");
	char line[PATH_MAX], option[128];
	int found = -1;

	if (!file)
		return -1;
	while (found < 0 && fgets(line, sizeof(line), file)) {
		if (sscanf(line, "%*[0-9]:%127[^,:]", option) == 1 &&
		    list_has(entry->mnt_opts, option))
			found = (int)strtol(line, NULL, 10);
	}
	fclose(file);
	return found;
}

static size_t list_mounts(struct mount mounts[MAX_MOUNTS])
{
	FILE *file = setmntent("/proc/self/mounts", "re");
	const struct mntent *entry;
	struct stat root;
	size_t nr = 0;

	if (!file)
		return 0;
	while (nr < MAX_MOUNTS && (entry = getmntent(file))) {
		struct mount *mount = &mounts[nr];

		if (!list_has("cgroup,cgroup2", entry->mnt_type) || stat(entry->mnt_dir, &root) ||
		    snprintf(mount->dir, sizeof(mount->dir), "%s", entry->mnt_dir) >=
			    (int)sizeof(mount->dir))
			continue;
		mount->device = root.st_dev;
		mount->hierarchy = strcmp(entry->mnt_type, "cgroup2") ? v1_hierarchy_of(entry) : 0;
		snprintf(mount->options, sizeof(mount->options), "%s", entry->mnt_opts);
		nr += mount->hierarchy >= 0;
	}
	endmntent(file);
	return nr;
}

static bool found_in(const struct mount *mount, const char *prefix, const char *path,
		     struct cgroup_place *place)
{
	char given[PATH_MAX];
	struct stat dir;

	snprintf(given, sizeof(given), "%s%s%s", prefix, *prefix ? "/" : "", path);
	if (!realpath(given, place->dir) || stat(place->dir, &dir) || !S_ISDIR(dir.st_mode) ||
	    dir.st_dev != mount->device)
		return false;
	place->mount_length = strlen(mount->dir);
	if (strncmp(place->dir, mount->dir, place->mount_length) != 0)
		return false;
	place->id = dir.st_ino;
	place->hierarchy = mount->hierarchy;
	return true;
}

static int preference_of(const struct mount *mount)
{
	if (!mount->hierarchy)
		return 0;
	return list_has(mount->options, "cpu") ? 1 : 2;
}

int cgroup_find(const char *path, struct cgroup_place *place)
{
	struct mount mounts[MAX_MOUNTS];
	size_t nr = list_mounts(mounts);

	for (size_t i = 0; i < nr; i++) {
		if (found_in(&mounts[i], "", path, place))
			return 0;
	}
	for (int preference = 0; preference <= 2; preference++) {
		for (size_t i = 0; i < nr; i++) {
			if (preference_of(&mounts[i]) == preference &&
			    found_in(&mounts[i], mounts[i].dir, path, place))
				return 0;
		}
	}
	return -ENOENT;
}

int cgroup_mount_of(const char *controller, char *dir, size_t size)
{
	struct mount mounts[MAX_MOUNTS];
	size_t nr = list_mounts(mounts);
	const struct mount *found = NULL;

	for (const struct mount *mount = mounts; mount < mounts + nr; mount++) {
		if (mount->hierarchy ? list_has(mount->options, controller) : !found)
			found = mount;
	}
	if (!found)
		return -ENOENT;
	snprintf(dir, size, "%s", found->dir);
	return found->hierarchy ? 1 : 2;
}

/* Paths are given without their first @skip bytes. */
static int walk_from(const char *dir, size_t skip, cgroup_fn fn, void *ctx)
{
	FTS *walk = fts_open((char *[]){ (char *)dir, NULL },
			     FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL);
	const FTSENT *entry;
	int err = 0;

	if (!walk)
		return -errno;
	while (!err && (entry = fts_read(walk))) {
		const char *path = entry->fts_path + skip;

		if (entry->fts_info == FTS_D)
			err = fn(ctx, entry->fts_ino, *path ? path : "/");
	}
	fts_close(walk);
	return err;
}

int cgroup_walk(int hierarchy, cgroup_fn fn, void *ctx)
{
	struct mount mounts[MAX_MOUNTS], *mount = mounts, *end = mounts + list_mounts(mounts);

	while (mount < end && mount->hierarchy != hierarchy)
		mount++;
	return mount < end ? walk_from(mount->dir, strlen(mount->dir), fn, ctx) : 0;
}

int cgroup_walk_subtree(const char *dir, cgroup_fn fn, void *ctx)
{
	return walk_from(dir, 0, fn, ctx);
}

static bool ends_with(const char *text, size_t length, const char *ending)
{
	return length > strlen(ending) &&
	       !strncmp(text + length - strlen(ending), ending, strlen(ending));
}

void cgroup_owner_of(const char *path, struct cgroup_owner *owner)
{
	size_t length;

	*owner = (struct cgroup_owner){};
	for (const char *at = path; *at; at += length ?: 1) {
		length = strspn(at, "0123456789abcdef");
		if (length == CONTAINER_ID_LENGTH)
			memcpy(owner->container, at, length);
	}
	for (const char *at = path; *at; at += length ?: 1) {
		length = strcspn(at, "/");
		if (ends_with(at, length, ".service") || ends_with(at, length, ".scope"))
			snprintf(owner->unit, sizeof(owner->unit), "%.*s", (int)length, at);
	}
}
