// SPDX-License-Identifier: MIT
#include "collect/tracer/task_columns.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "collect/tracer/private.h"
#include "hash.h"
#include "sys/cgroup.h"

/* Enough for 1,000 new processes a second over the ten seconds of a typical run. */
#define MIN_TASK_KEYS 16384
#define MIN_GROUP_KEYS 4096
#define SPARE_KEYS 64

/* The path of a cgroup that a BPF program has seen, even if it has been removed since. */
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

static struct cgroup_name *find_cgroup(const struct tracer *tracer, __u64 key)
{
	struct cgroup_name *name;

	HASH_FIND(hh, tracer->cgroup_names, &key, sizeof(key), name);
	return name;
}

static int remember_cgroup(struct tracer *tracer, __u64 key, const char *path)
{
	struct cgroup_name *name;

	if (find_cgroup(tracer, key))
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
	return remember_cgroup(walk->tracer, id | walk->hierarchy << CGROUP_KEY_SHIFT, path);
}

static int learn_cgroup(struct tracer *tracer, __u64 key)
{
	struct walk walk = { tracer, .hierarchy = key >> CGROUP_KEY_SHIFT };
	int removed = bpf_map__fd(tracer->skel->maps.removed_cgroups), err;
	char path[CGROUP_PATH_SIZE];

	/* Starting afresh now and then keeps memory flat while containers come and go. */
	if (HASH_COUNT(tracer->cgroup_names) > 2 * tracer->cgroups_walked + 1024)
		cgroup_names_free(tracer);
	if (!bpf_map_lookup_elem(removed, &key, path))
		return remember_cgroup(tracer, key, path);
	err = cgroup_walk((int)walk.hierarchy, remember_walked, &walk);
	tracer->cgroups_walked = walk.nr_found;
	/* It may have gone during the walk, or lie outside what is mounted here. */
	if (bpf_map_lookup_elem(removed, &key, path))
		snprintf(path, sizeof(path), "[cgroup %llu]",
			 key & ((1ULL << CGROUP_KEY_SHIFT) - 1));
	return err ?: remember_cgroup(tracer, key, path);
}

static int cgroup_name_of(struct tracer *tracer, __u64 key, const char **path)
{
	int err = find_cgroup(tracer, key) ? 0 : learn_cgroup(tracer, key);

	if (!err)
		*path = find_cgroup(tracer, key)->path;
	return err;
}

void cgroup_names_free(struct tracer *tracer)
{
	hash_free_all(tracer->cgroup_names);
}

static const struct {
	const char *key;
	__u32 field;
	__u32 shown_by;
} task_columns[NR_TASK_COLUMNS] = {
	[COL_PID] = { "pid", BY_PID, BY_PID | BY_TID },
	[COL_TID] = { "tid", BY_TID, BY_TID },
	[COL_COMM] = { "comm", BY_COMM, BY_COMM | BY_PID | BY_TID },
	[COL_SHORT_LIVED] = { "pid", BY_PID, BY_PID | BY_TID },
	[COL_UID] = { "uid", BY_UID, BY_UID },
	[COL_CGROUP] = { "cgroup", BY_CGROUP, BY_CGROUP },
	[COL_CONTAINER] = { "cgroup", BY_CGROUP, BY_CGROUP },
	[COL_UNIT] = { "cgroup", BY_CGROUP, BY_CGROUP },
	[COL_PIDNS] = { "pidns", BY_PIDNS, BY_PIDNS },
	[COL_CPU] = { "cpu", BY_CPU, BY_CPU },
};

__u32 task_fields_asked(const struct session *session)
{
	__u32 by = 0;

	for (size_t col = 0; col < NR_TASK_COLUMNS; col++) {
		if (session_groups_by(session, task_columns[col].key))
			by |= task_columns[col].field;
	}
	return by;
}

struct table *task_table(struct session *session, const struct table_def *def, __u32 by)
{
	struct table *table = session_table(session, def);

	if (!table)
		return NULL;
	for (size_t col = 0; col < NR_TASK_COLUMNS; col++)
		table->columns[col].hidden = !(by & task_columns[col].shown_by);
	/* It keeps names apart in rows that have no PID, unless comm does that already. */
	table->columns[COL_SHORT_LIVED].hidden |= by & BY_COMM || !short_lived_max_births(session);
	if (!(by & BY_COMM))
		table->columns[COL_COMM].merge = MERGE_LAST;
	return table;
}

int task_cells_fill(struct tracer *tracer, const struct table *table, const struct task_key *key,
		    const struct task_label *label, struct task_cells *task)
{
	bool comm_is_key = table->columns[COL_COMM].merge == MERGE_KEY || key->short_lived;
	const char *cgroup = NULL;
	struct cgroup_owner *owner = &task->owner;
	struct cell *cells = task->cells;
	char *comm = task->comm;
	int err;

	if (!table->columns[COL_CGROUP].hidden && key->cgroup) {
		err = cgroup_name_of(tracer, key->cgroup, &cgroup);
		if (err)
			return err;
	}
	cgroup_owner_of(cgroup ?: "", owner);
	memcpy(comm, comm_is_key || !label ? key->comm : label->comm, COMM_SIZE - 1);
	comm[COMM_SIZE - 1] = '\0';

	cells[COL_PID] = cell_int_if(key->pid && !key->short_lived, key->pid);
	cells[COL_TID] = cell_int_if(key->tid && !key->short_lived, key->tid);
	/* Tasks outside asp's PID namespace share one row, which no name describes. */
	cells[COL_COMM] = cell_text((comm_is_key && *comm) || key->pid ? comm : NULL);
	cells[COL_SHORT_LIVED] = cell_text(key->short_lived ? comm : NULL);
	cells[COL_UID] = cell_int_if(key->uid != UID_UNKNOWN, key->uid);
	cells[COL_CGROUP] = cell_text(cgroup);
	cells[COL_CONTAINER] = cell_text(*owner->container ? owner->container : NULL);
	cells[COL_UNIT] = cell_text(*owner->unit ? owner->unit : NULL);
	cells[COL_PIDNS] = cell_int_if(key->pidns, key->pidns);
	cells[COL_CPU] = cell_int(key->cpu);
	return 0;
}

int task_table_add(struct tracer *tracer, struct table *table, const struct task_key *key,
		   const struct task_label *label, struct cell *cells)
{
	struct task_cells task;
	int err = task_cells_fill(tracer, table, key, label, &task);

	if (err)
		return err;
	memcpy(cells, task.cells, sizeof(task.cells));
	return table_add(table, cells);
}

static __u32 count_threads(void)
{
	struct sysinfo system = {};

	sysinfo(&system);
	return system.procs;
}

/* /proc has a link for each, and a few more. */
static __u32 count_processes(void)
{
	struct stat proc = {};

	stat("/proc", &proc);
	return proc.st_nlink;
}

__u32 task_tally_size(const struct session *session, __u32 by)
{
	const struct target_opts *target = &session_opts(session)->target;
	__u32 named = target->command ? 0 : target->pids.nr + target->tids.nr;
	__u32 cpus = MAX(libbpf_num_possible_cpus(), 1);

	/* Two epochs share a tally while the older is being drained. */
	if (!(by & ~BY_CPU))
		return 2 * (by ? cpus : 1);
	/* A named process passes its mark to its threads, and not to its children. */
	if (by == BY_PID && named)
		return 2 * named + SPARE_KEYS;
	if (!(by & (BY_PID | BY_TID | BY_CPU)))
		return MIN_GROUP_KEYS;
	return MAX(MIN_TASK_KEYS,
		   3 * (by & (BY_TID | BY_COMM | BY_CPU) ? count_threads() : count_processes()));
}
