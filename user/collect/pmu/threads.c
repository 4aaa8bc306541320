// SPDX-License-Identifier: MIT
#include "collect/pmu/threads.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "collect/pmu/row.h"
#include "sys/cgroup.h"
#include "sys/sysfs.h"

struct scan {
	struct thread_search *search;
	struct id_list in_cgroup;
	struct id_list family;
	struct id_list unrelated;
};

static int compare_ids(const void *a, const void *b)
{
	return *(const pid_t *)a - *(const pid_t *)b;
}

/* @list is sorted, as /proc's processes are. */
static bool ids_have(const struct id_list *list, pid_t id)
{
	return list->nr && bsearch(&id, list->ids, list->nr, sizeof(id), compare_ids);
}

static int read_ids(const char *dir, const char *name, struct id_list *list)
{
	char path[PATH_MAX], line[32];
	int err = 0;
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", dir, name);
	file = fopen(path, "re");
	if (!file)
		return 0;
	while (!err && fgets(line, sizeof(line), file))
		err = id_list_add(list, (pid_t)strtol(line, NULL, 10));
	fclose(file);
	return err;
}

/* Cgroup v1 has the one file, and v2 the other. */
static int add_threads(void *list, uint64_t id, const char *dir)
{
	return read_ids(dir, "tasks", list) ?: read_ids(dir, "cgroup.threads", list);
}

static int list_cgroup(const char *dir, struct id_list *list)
{
	int err = cgroup_walk_subtree(dir, add_threads, list);

	if (list->nr)
		qsort(list->ids, list->nr, sizeof(*list->ids), compare_ids);
	return err;
}

static bool has_name(const char *comm, const char *wanted)
{
	return !strncmp(comm, wanted, TASK_NAME_SIZE - 1);
}

static int visit_thread(struct scan *scan, pid_t pid, pid_t tid)
{
	const struct thread_search *search = scan->search;
	const char *wanted = search->target->comm;
	struct sysfs_line comm, process_comm;

	if ((search->cgroup_dir && !ids_have(&scan->in_cgroup, tid)) ||
	    sysfs_read(&comm, "/proc/%d/task/%d/comm", pid, tid))
		return 0;
	if (wanted && !has_name(comm.text, wanted) &&
	    (tid == pid || sysfs_read(&process_comm, "/proc/%d/comm", pid) ||
	     !has_name(process_comm.text, wanted)))
		return 0;
	return search->found(search->ctx, pid, tid, comm.text);
}

/* Calls @visit for each numbered entry. A directory that has gone has none. */
static int visit_ids(struct scan *scan, const char *path, pid_t pid,
		     int (*visit)(struct scan *scan, pid_t pid, pid_t id))
{
	DIR *dir = opendir(path);
	const struct dirent *entry;
	int err = 0;

	if (!dir)
		return errno == EMFILE ? -EMFILE : 0;
	while (!err && (entry = readdir(dir))) {
		pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);

		if (id)
			err = visit(scan, pid, id);
	}
	closedir(dir);
	return err;
}

static int visit_process(struct scan *scan, pid_t pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	return visit_ids(scan, path, pid, visit_thread);
}

/* The name comes first in the file, but with its newlines escaped. */
static pid_t status_id(pid_t tid, const char *field)
{
	struct sysfs_line status;
	const char *at;

	sysfs_read(&status, "/proc/%d/status", tid);
	at = strstr(status.text, field);
	return at ? (pid_t)strtol(at + strlen(field), NULL, 10) : 0;
}

static bool is_of_family(const struct scan *scan, pid_t pid)
{
	const struct thread_search *search = scan->search;
	pid_t parent;

	if (pid == search->child || ids_have(&search->family, pid))
		return true;
	if (ids_have(&search->unrelated, pid))
		return false;
	parent = status_id(pid, "\nPPid:");
	return ids_have(&scan->family, parent) || ids_have(&search->family, parent);
}

static int visit_any_process(struct scan *scan, pid_t unused, pid_t pid)
{
	if (!scan->search->child)
		return visit_process(scan, pid);
	if (!is_of_family(scan, pid))
		return id_list_add(&scan->unrelated, pid);
	return id_list_add(&scan->family, pid) ?: visit_process(scan, pid);
}

int threads_scan(struct thread_search *search)
{
	const struct id_list *pids = &search->target->pids, *tids = &search->target->tids;
	struct scan scan = { .search = search };
	int err = search->cgroup_dir ? list_cgroup(search->cgroup_dir, &scan.in_cgroup) : 0;

	for (size_t i = 0; !err && i < pids->nr; i++)
		err = visit_process(&scan, pids->ids[i]);
	for (size_t i = 0; !err && i < tids->nr; i++)
		err = visit_thread(&scan, status_id(tids->ids[i], "\nTgid:"), tids->ids[i]);
	if (!err && !pids->nr && !tids->nr)
		err = visit_ids(&scan, "/proc", 0, visit_any_process);
	free(scan.in_cgroup.ids);
	threads_release(search);
	search->family = scan.family;
	search->unrelated = scan.unrelated;
	return err;
}

void threads_release(struct thread_search *search)
{
	free(search->family.ids);
	free(search->unrelated.ids);
	search->family = search->unrelated = (struct id_list){};
}
