// SPDX-License-Identifier: MIT
#include "stack/process.h"

#include <errno.h>
#include <signal.h>
#include <sys/param.h>

#include "stack/perf_map.h"
#include "stack/proc_maps.h"
#include "stack/process_files.h"

#define SWEEP_NS NSEC_PER_SEC
#define RELIST_NS (100 * NSEC_PER_MSEC)
#define MAX_SPACE_BYTES (64 << 20)
#define FEW_MAPPINGS 64

static struct process *find(struct processes *processes, pid_t pid)
{
	struct process *process;

	HASH_FIND(hh, processes->by_pid, &pid, sizeof(pid), process);
	return process;
}

static struct process *add(struct processes *processes, pid_t pid)
{
	struct process *process = calloc(1, sizeof(*process));

	if (!process)
		return NULL;
	process->ids.pid = pid;
	process->born_ns = processes->gap_end_ns;
	HASH_ADD(hh, processes->by_pid, ids.pid, sizeof(pid), process);
	return process;
}

static void drop(struct processes *processes, struct process *process)
{
	HASH_DEL(processes->by_pid, process);
	space_clear(&process->space);
	perf_map_free(process->perf_map);
	free(process);
}

static int add_region(struct processes *processes, struct process *process,
		      const struct region *region, uint64_t time_ns, bool listed)
{
	struct mapping mapping = {
		.start = region->start,
		.end = region->end,
		.offset = region->offset,
		.since_ns = listed ? process->born_ns : time_ns,
		.seen_ns = time_ns,
	};
	int err;

	if (!strcmp(region->path, "[vsyscall]") || !strcmp(region->path, "[uprobes]"))
		return 0; /* the kernel's, and no sign of a JIT compiler */
	err = mapped_files_find(&processes->files, region, &mapping.file);
	if (err)
		return err;
	err = listed ? space_fill(&process->space, &mapping) : space_map(&process->space, &mapping);
	return err ?: process_hold(processes, process, &mapping);
}

static int start_afresh(struct process *process, uint64_t time_ns, bool complete)
{
	perf_map_free(process->perf_map);
	process->perf_map = NULL;
	process->ids.tid = 0;
	process->born_ns = time_ns;
	process->listed_ns = 0;
	process->complete = complete;
	return space_unmap_all(&process->space, time_ns);
}

/* Unmapping goes unreported, so a small process that forks fast can have a huge space here. */
static bool may_copy(const struct processes *processes, const struct space *space)
{
	return space->live.count <= FEW_MAPPINGS || processes->space_bytes < MAX_SPACE_BYTES;
}

static int take_fork(struct processes *processes, struct process *child,
		     const struct change *change)
{
	const struct process *parent = find(processes, change->parent);
	bool inherits = parent && parent != child && may_copy(processes, &parent->space);
	int err = start_afresh(child, change->time_ns, inherits && parent->complete);

	child->ids.parent = change->parent;
	child->sweeps_gone = 0;
	child->wanted = parent && parent->wanted;
	child->backoff = parent ? parent->backoff : (struct backoff){};
	if (err || !inherits)
		return err;
	err = space_inherit(&child->space, &parent->space, change->time_ns);
	processes->space_bytes += space_bytes(&child->space);
	return err;
}

/* Anything may have happened in a gap. No name is better than one from a stale mapping. */
static int take_gap(struct processes *processes, const struct change *change)
{
	int err = 0;

	processes->gap_end_ns = change->time_ns;
	for (struct process *each = processes->by_pid; each && !err; each = each->hh.next) {
		struct mappings *past = &each->space.past;

		err = start_afresh(each, change->time_ns, false);
		for (size_t i = 0; i < past->count; i++)
			past->items[i].until_ns =
				MIN(past->items[i].until_ns, change->gap_start_ns);
	}
	return err;
}

static int take_change(void *ctx, const struct change *change)
{
	struct processes *processes = ctx;
	struct process *process;

	if (change->kind == CHANGE_GAP)
		return take_gap(processes, change);
	if (change->time_ns < processes->gap_end_ns)
		return 0;
	process = find(processes, change->pid);
	if (!process && processes->only_known)
		return 0;
	process = process ?: add(processes, change->pid);
	if (!process)
		return -ENOMEM;
	switch (change->kind) {
	case CHANGE_FORK:
		return take_fork(processes, process, change);
	case CHANGE_EXEC:
		return start_afresh(process, change->time_ns, true);
	default:
		return add_region(processes, process, &change->region, change->time_ns, false);
	}
}

static int drain(struct processes *processes)
{
	processes->drained_ns = clock_ns(CLOCK_MONOTONIC);
	if (!processes->sideband)
		return 0;
	return sideband_drain(processes->sideband, processes->drained_ns, take_change, processes);
}

/* Whatever /proc lists that the side band has not reported was there all along. */
static int list_mappings(struct processes *processes, struct process *process)
{
	uint64_t born_ns = process->born_ns;
	struct proc_maps *maps = NULL;
	int err;

	process->listed_ns = clock_ns(CLOCK_MONOTONIC);
	err = proc_maps_read(process->ids.pid, &maps);
	if (err)
		return process_note_error(processes, process, err);
	err = drain(processes);
	if (process->born_ns != born_ns)
		goto out; /* the list may be of either program */
	if (!processes->sideband)
		space_clear(&process->space);
	process->complete = processes->sideband;
	process->ids.tid = maps->tid;
	for (size_t i = 0; !err && i < maps->count; i++)
		err = add_region(processes, process, &maps->regions[i], processes->drained_ns,
				 true);
out:
	proc_maps_free(maps);
	return err;
}

int processes_get(struct processes *processes, pid_t pid, uint64_t time_ns, struct process **result)
{
	struct process *process;

	if (time_ns >= processes->drained_ns && drain(processes))
		return -ENOMEM;
	process = find(processes, pid) ?: add(processes, pid);
	if (!process)
		return -ENOMEM;
	*result = process;
	process->wanted = true;
	if (process->complete || time_ns < process->born_ns ||
	    process_is_left_alone(processes, process) ||
	    (process->listed_ns && time_ns < process->listed_ns + RELIST_NS))
		return 0;
	return list_mappings(processes, process);
}

/* Age is counted in sweeps, so that samples which queued while asp was stopped get their turn. */
static void sweep(struct processes *processes)
{
	uint64_t *sweeps = processes->sweeps_ns, horizon = sweeps[PROCESS_GRACE_SWEEPS - 1];
	struct process *process, *next;

	memmove(sweeps + 1, sweeps, (PROCESS_GRACE_SWEEPS - 1) * sizeof(*sweeps));
	sweeps[0] = processes->drained_ns;
	processes->space_bytes = 0;
	HASH_ITER(hh, processes->by_pid, process, next) {
		space_forget_before(&process->space, horizon);
		processes->space_bytes += space_bytes(&process->space);
		/* Surer than exit records, which may be lost; and threads outlive leaders. */
		if (!process->sweeps_gone && (!kill(process->ids.pid, 0) || errno != ESRCH))
			continue;
		if (++process->sweeps_gone > PROCESS_GRACE_SWEEPS)
			drop(processes, process);
	}
	mapped_files_sweep(&processes->files);
}

int processes_poll(struct processes *processes)
{
	int err = drain(processes);

	if (processes->drained_ns - processes->sweeps_ns[0] >= SWEEP_NS)
		sweep(processes);
	return err;
}

void processes_clear(struct processes *processes)
{
	struct process *process, *next;

	HASH_ITER(hh, processes->by_pid, process, next)
		drop(processes, process);
	mapped_files_clear(&processes->files);
	sideband_free(processes->sideband);
}
