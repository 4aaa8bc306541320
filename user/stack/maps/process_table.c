// SPDX-License-Identifier: MIT
#include "stack/maps/process_table.h"

#include <errno.h>
#include <signal.h>
#include <sys/param.h>

#include "stack/maps/proc_maps.h"

#define SWEEP_NS NSEC_PER_SEC
#define RELIST_NS (100 * NSEC_PER_MSEC)
#define MAX_SPACE_BYTES (64 << 20)
#define FEW_MAPPINGS 64

static struct process *find(struct process_table *table, pid_t pid)
{
	struct process *process;

	HASH_FIND(hh, table->by_pid, &pid, sizeof(pid), process);
	return process;
}

static struct process *add(struct process_table *table, pid_t pid)
{
	struct process *process = calloc(1, sizeof(*process));

	if (!process)
		return NULL;
	process->ids.pid = pid;
	process->loader = &table->loader;
	process->born_ns = table->loader.gap_end_ns;
	HASH_ADD(hh, table->by_pid, ids.pid, sizeof(pid), process);
	return process;
}

static void drop(struct process_table *table, struct process *process)
{
	HASH_DEL(table->by_pid, process);
	addr_space_clear(&process->space);
	process_detach_runtimes(process);
	free(process);
}

/* These are no sign of a JIT compiler. */
static bool is_kernels(const struct region *region)
{
	return !strcmp(region->path, "[vsyscall]") || !strcmp(region->path, "[uprobes]");
}

static int describe(struct process_table *table, const struct region *region, uint64_t time_ns,
		    struct mapping *mapping)
{
	*mapping = (struct mapping){
		.start = region->start,
		.end = region->end,
		.offset = region->offset,
		.since_ns = time_ns,
		.seen_ns = time_ns,
	};
	return mapped_files_find(&table->loader.files, region, &mapping->file);
}

/* A process that has the name of its program's file was not started through a link. */
static void note_comm(struct mapping *mapping, const struct mapped_file *program, const char *comm)
{
	if (program && strcmp(comm, basename(program->path)) != 0)
		snprintf(mapping->comm, sizeof(mapping->comm), "%s", comm);
}

static int hold(struct process_table *table, struct process *process, const struct mapping *mapping)
{
	return process->wanted || table->all_wanted ? process_hold_mapping(process, mapping) : 0;
}

static int add_listed(struct process_table *table, struct process *process,
		      const struct proc_maps *maps, const struct listed_region *listed)
{
	const struct region *code = &listed->code, *origin = &listed->origin;
	struct mapping mapping;
	int err;

	if (is_kernels(code))
		return 0;
	err = describe(table, code, table->drained_ns, &mapping);
	mapping.since_ns = process->born_ns;
	if (!strcmp(code->path, maps->program))
		note_comm(&mapping, mapping.file, maps->comm);
	if (!err && origin->path) {
		err = mapped_files_find(&table->loader.files, origin, &mapping.origin);
		mapping.origin_base = origin->start - origin->offset;
		if (!strcmp(origin->path, maps->program))
			note_comm(&mapping, mapping.origin, maps->comm);
	}
	return err ?: addr_space_fill(&process->space, &mapping) ?: hold(table, process, &mapping);
}

static int start_afresh(struct process *process, uint64_t time_ns, bool complete)
{
	process_detach_runtimes(process);
	process->ids.tid = 0;
	*process->exec_comm = '\0';
	process->born_ns = time_ns;
	process->listed_ns = 0;
	process->complete = complete;
	return addr_space_unmap_all(&process->space, time_ns);
}

/* Unmapping goes unreported, so a small process that forks fast can have a huge space here. */
static bool may_copy(const struct process_table *table, const struct addr_space *space)
{
	return space->live.count <= FEW_MAPPINGS || table->space_bytes < MAX_SPACE_BYTES;
}

static int take_fork(struct process_table *table, struct process *child,
		     const struct change *change)
{
	const struct process *parent = find(table, change->parent);
	bool inherits = parent && parent != child && may_copy(table, &parent->space);
	int err = start_afresh(child, change->time_ns, inherits && parent->complete);

	child->ids.parent = change->parent;
	child->sweeps_gone = 0;
	child->wanted = parent && parent->wanted;
	child->backoff = parent ? parent->backoff : (struct backoff){};
	if (err || !inherits)
		return err;
	err = addr_space_inherit(&child->space, &parent->space, change->time_ns);
	table->space_bytes += addr_space_bytes(&child->space);
	return err;
}

static int take_exec(struct process *process, const struct change *change)
{
	int err = start_afresh(process, change->time_ns, true);

	snprintf(process->exec_comm, sizeof(process->exec_comm), "%s", change->comm);
	return err;
}

/* Of the files that an exec maps, the program comes first. */
static int take_map(struct process_table *table, struct process *process,
		    const struct change *change)
{
	struct mapping mapping;
	int err;

	if (is_kernels(&change->region))
		return 0;
	err = describe(table, &change->region, change->time_ns, &mapping);
	note_comm(&mapping, mapping.file, process->exec_comm);
	if (change->region.ino)
		*process->exec_comm = '\0';
	return err ?: addr_space_map(&process->space, &mapping) ?: hold(table, process, &mapping);
}

/* Anything may have happened in a gap. No name is better than one from a stale mapping. */
static int take_gap(struct process_table *table, const struct change *change)
{
	int err = 0;

	table->loader.gap_end_ns = change->time_ns;
	for (struct process *each = table->by_pid; each && !err; each = each->hh.next) {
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
	struct process_table *table = ctx;
	struct process *process;

	if (change->kind == CHANGE_GAP)
		return take_gap(table, change);
	if (change->time_ns < table->loader.gap_end_ns)
		return 0;
	process = find(table, change->pid);
	if (!process && table->only_known)
		return 0;
	process = process ?: add(table, change->pid);
	if (!process)
		return -ENOMEM;
	switch (change->kind) {
	case CHANGE_FORK:
		return take_fork(table, process, change);
	case CHANGE_EXEC:
		return take_exec(process, change);
	default:
		return take_map(table, process, change);
	}
}

static int drain(struct process_table *table)
{
	table->drained_ns = clock_ns(CLOCK_MONOTONIC);
	if (!table->sideband)
		return 0;
	return sideband_drain(table->sideband, table->drained_ns, take_change, table);
}

/* Whatever /proc lists that the side band has not reported was there all along. */
static int list_mappings(struct process_table *table, struct process *process)
{
	uint64_t born_ns = process->born_ns;
	struct proc_maps *maps = NULL;
	int err;

	process->listed_ns = clock_ns(CLOCK_MONOTONIC);
	err = proc_maps_read(process->ids.pid, &maps);
	if (err)
		return process_note_error(process, err);
	err = drain(table);
	if (process->born_ns != born_ns)
		goto out; /* the list may be of either program */
	if (!table->sideband)
		addr_space_clear(&process->space);
	process->complete = table->sideband;
	process->ids.tid = maps->tid;
	for (size_t i = 0; !err && i < maps->count; i++)
		err = add_listed(table, process, maps, &maps->regions[i]);
out:
	proc_maps_free(maps);
	return err;
}

int process_table_get(struct process_table *table, pid_t pid, uint64_t time_ns,
		      struct process **result)
{
	struct process *process;

	if (time_ns >= table->drained_ns && drain(table))
		return -ENOMEM;
	process = find(table, pid) ?: add(table, pid);
	if (!process)
		return -ENOMEM;
	*result = process;
	process->wanted = true;
	if (process->complete || time_ns < process->born_ns || process_is_backed_off(process) ||
	    (process->listed_ns && time_ns < process->listed_ns + RELIST_NS))
		return 0;
	return list_mappings(table, process);
}

/* Age is counted in sweeps, so that samples which queued while asp was stopped get their turn. */
static void sweep(struct process_table *table)
{
	uint64_t *sweeps = table->sweeps_ns, horizon = sweeps[PROCESS_GRACE_SWEEPS - 1];
	struct process *process, *next;

	memmove(sweeps + 1, sweeps, (PROCESS_GRACE_SWEEPS - 1) * sizeof(*sweeps));
	sweeps[0] = table->drained_ns;
	table->space_bytes = 0;
	HASH_ITER(hh, table->by_pid, process, next) {
		addr_space_forget_before(&process->space, horizon);
		table->space_bytes += addr_space_bytes(&process->space);
		/* Surer than exit records, which may be lost; and threads outlive leaders. */
		if (!process->sweeps_gone && (!kill(process->ids.pid, 0) || errno != ESRCH))
			continue;
		if (++process->sweeps_gone > PROCESS_GRACE_SWEEPS)
			drop(table, process);
	}
	mapped_files_sweep(&table->loader.files);
}

int process_table_poll(struct process_table *table)
{
	int err = drain(table);

	if (table->drained_ns - table->sweeps_ns[0] >= SWEEP_NS)
		sweep(table);
	return err;
}

void process_table_clear(struct process_table *table)
{
	struct process *process, *next;

	HASH_ITER(hh, table->by_pid, process, next)
		drop(table, process);
	file_loader_release_runtimes(&table->loader);
	mapped_files_clear(&table->loader.files);
	sideband_free(table->sideband);
}
