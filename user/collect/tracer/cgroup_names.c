// SPDX-License-Identifier: MIT
/* The path of a cgroup that a BPF program has seen, even if it has been removed since. */
#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>

#include "collect/tracer/private.h"
#include "hash.h"
#include "sys/cgroup.h"

struct cgroup_name {
	UT_hash_handle hh;
	__u64 key;
	char path[];
};

struct walk {
	struct tracer *tracer;
	__u64 hierarchy;
	size_t nr_found;
};

static struct cgroup_name *find(const struct tracer *tracer, __u64 key)
{
	struct cgroup_name *name;

	HASH_FIND(hh, tracer->cgroup_names, &key, sizeof(key), name);
	return name;
}

static int remember(struct tracer *tracer, __u64 key, const char *path)
{
	struct cgroup_name *name;

	if (find(tracer, key))
		return 0;
	name = malloc(sizeof(*name) + strlen(path) + 1);
	if (!name)
		return -ENOMEM;
	name->key = key;
	memcpy(name->path, path, strlen(path) + 1);
	HASH_ADD(hh, tracer->cgroup_names, key, sizeof(key), name);
	return 0;
}

static int remember_walked(void *ctx, uint64_t id, const char *path)
{
	struct walk *walk = ctx;

	walk->nr_found++;
	return remember(walk->tracer, id | walk->hierarchy << CGROUP_KEY_SHIFT, path);
}

static int learn(struct tracer *tracer, __u64 key)
{
	struct walk walk = { tracer, .hierarchy = key >> CGROUP_KEY_SHIFT };
	int removed = bpf_map__fd(tracer->skel->maps.removed_cgroups), err;
	char path[CGROUP_PATH_SIZE];

	/* Starting afresh now and then keeps memory flat while containers come and go. */
	if (HASH_COUNT(tracer->cgroup_names) > 2 * tracer->cgroups_walked + 1024)
		cgroup_names_free(tracer);
	if (!bpf_map_lookup_elem(removed, &key, path))
		return remember(tracer, key, path);
	err = cgroup_walk((int)walk.hierarchy, remember_walked, &walk);
	tracer->cgroups_walked = walk.nr_found;
	/* It may have gone during the walk, or lie outside what is mounted here. */
	if (bpf_map_lookup_elem(removed, &key, path))
		snprintf(path, sizeof(path), "[cgroup %llu]",
			 key & ((1ULL << CGROUP_KEY_SHIFT) - 1));
	return err ?: remember(tracer, key, path);
}

int cgroup_name_of(struct tracer *tracer, __u64 key, const char **path)
{
	int err = find(tracer, key) ? 0 : learn(tracer, key);

	if (!err)
		*path = find(tracer, key)->path;
	return err;
}

void cgroup_names_free(struct tracer *tracer)
{
	hash_free_all(tracer->cgroup_names);
}
