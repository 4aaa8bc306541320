// SPDX-License-Identifier: MIT
#include "collect/alloc/targets.h"

#include <sys/param.h>
#include <unistd.h>

#include "array.h"
#include "collect/tracer/tracer.h"
#include "stack/maps/process.h"
#include "stack/runtime.h"
#include "sys/sysfs.h"

/* Looking for new processes takes no more than one part in so many of the time. */
#define SEARCH_ODDS 200
/* Most new processes end before their probes would have paid for being placed. */
#define NEWCOMER_WAIT_NS (50 * NSEC_PER_MSEC)
#define MIN_LOAD_NS (50 * NSEC_PER_MSEC)
/* Reading CPU clocks, which sum over all threads, takes at most one part in so many. */
#define LOAD_ODDS 100
#define NEW_LOAD_PART 0.3

struct target *targets_find(struct targets *targets, pid_t pid)
{
	for (struct target *target = targets->all; target < targets->all + ALLOC_MAX_PROCESSES;
	     target++) {
		if (target->pid == pid)
			return target;
	}
	return NULL;
}

static void vacate(struct targets *targets, struct target *target)
{
	heap_forget(targets->heap, target->pid, UINT64_MAX);
	free(target->files);
	*target = (struct target){};
}

/* One that has ended is kept for the report, until its slot is needed. */
static struct target *find_room(struct targets *targets)
{
	struct target *room = targets_find(targets, 0);

	for (size_t slot = 0; (!room || room->pid) && slot < ALLOC_MAX_PROCESSES; slot++) {
		struct target *target = &targets->all[slot];

		if (target->has_ended && (!room || target->growth.end_ns < room->growth.end_ns))
			room = target;
	}
	return room;
}

static int64_t status_bytes(const struct sysfs_line *status, const char *field)
{
	const char *at = strstr(status->text, field);

	return at ? strtoll(at + strlen(field), NULL, 10) << 10 : -1;
}

/* False if it has no memory: it has ended, or is the kernel's. */
static bool read_memory(pid_t pid, int64_t *resident, int64_t *reserved)
{
	struct sysfs_line status;

	sysfs_read(&status, "/proc/%d/status", pid);
	*resident = status_bytes(&status, "\nRssAnon:") + status_bytes(&status, "\nVmSwap:");
	*reserved = status_bytes(&status, "\nVmData:");
	return *reserved >= 0;
}

static int64_t blocks_of(const struct targets *targets, const struct target *target)
{
	size_t slot = target - targets->all;

	if (!targets->counts)
		return 0;
	return (int64_t)(targets->counts[slot].allocations - targets->counts[slot].frees);
}

static uint64_t cpu_ns_of(pid_t pid)
{
	struct timespec time = {};
	clockid_t clock;

	if (!clock_getcpuclockid(pid, &clock))
		clock_gettime(clock, &time);
	return timespec_ns(&time);
}

static int on_thread(void *ctx, pid_t pid, pid_t tid, const char *comm)
{
	struct targets *targets = ctx;
	struct target *target = targets_find(targets, pid);
	int64_t resident, reserved;

	if ((target && !target->has_ended) || pid == getpid() || pid == helper_pid() ||
	    !read_memory(pid, &resident, &reserved))
		return 0;
	target = target ?: find_room(targets);
	if (!target) {
		session_hint(targets->session,
			     "only %d processes are followed; the rest have only their page faults",
			     ALLOC_MAX_PROCESSES);
		return 0;
	}
	vacate(targets, target);
	targets->has_found_any = true;
	*target = (struct target){ .pid = pid,
				   .is_newcomer = targets->next_search_ns,
				   .origin_ns = clock_ns(CLOCK_MONOTONIC),
				   .resident = resident,
				   .resident_before = resident,
				   .reserved = reserved,
				   .blocks = blocks_of(targets, target),
				   .cpu_ns = cpu_ns_of(pid) };
	return stack_source_learn(targets->stack_source, pid);
}

static void explain(struct targets *targets, const char *path, int err)
{
	if (err == -E2BIG)
		session_hint(
			targets->session,
			"too many probes for this kernel, so some processes have only their page faults; name fewer");
	else if (err == -EREMOTE)
		session_hint(targets->session,
			     "%s is not probed, since its FUSE server could hold asp up", path);
	else
		session_hint(targets->session, "cannot look for an allocator in %s: %s", path,
			     strerror(-err));
}

/* Probes follow a file and a process, and so last through an exec. */
static int probe_file(struct targets *targets, struct target *target, const struct process *process,
		      const struct mapping *mapping, const struct allocator **result)
{
	const struct allocator *allocator = NULL;
	int err;

	for (size_t i = 0; i < target->nr_files; i++) {
		*result = target->files[i].allocator;
		if (!memcmp(&target->files[i].id, &mapping->file->id, sizeof(struct file_id)))
			return 0;
	}
	if (array_reserve(target->files, target->files_capacity, target->nr_files + 1))
		return -ENOMEM;
	err = allocators_find(&targets->allocators, &process->ids, mapping, &allocator)
		      ?: prober_add(targets->prober, target->pid, target - targets->all, allocator);
	if (err && err != -ENOENT)
		explain(targets, mapping->file->path, err);
	*result = err ? NULL : allocator;
	target->files[target->nr_files++] = (struct target_file){ mapping->file->id, *result };
	return err == -ENOMEM ? err : 0;
}

static int probe_files(struct targets *targets, struct target *target,
		       const struct process *process)
{
	const struct mappings *live = &process->space.live;
	int err = 0;

	if (live->count)
		target->allocator = NULL;
	for (const struct mapping *mapping = live->items;
	     !err && mapping < live->items + live->count; mapping++) {
		const struct allocator *allocator = NULL;

		if (!mapping_is_generated(mapping) && *mapping->file->path == '/')
			err = probe_file(targets, target, process, mapping, &allocator);
		/* Any other is there to replace the C library's. */
		if (!err && allocator &&
		    (!target->allocator || list_has("glibc,musl", target->allocator)))
			target->allocator = allocator->name;
	}
	return err;
}

static int follow_mappings(struct targets *targets, struct target *target)
{
	const struct process *process = stack_source_process(targets->stack_source, target->pid);

	if (!process)
		return 0;
	if (process->born_ns > target->born_ns) {
		target->born_ns = process->born_ns;
		/* Lost reports of mappings make every process look new, but leave its heap. */
		if (process->born_ns == process->loader->gap_end_ns)
			return stack_source_learn(targets->stack_source, target->pid);
		heap_forget(targets->heap, target->pid,
			    tracer_to_kernel_time(targets->tracer, process->born_ns));
	}
	target->runtime = NULL;
	for (const struct attachment *at = process->runtimes; at && !target->runtime; at = at->next)
		target->runtime = at->runtime->language;
	if (!targets->prober || (target->is_newcomer && target->growth.end_ns < NEWCOMER_WAIT_NS))
		return 0;
	return probe_files(targets, target, process);
}

static void note_change(struct trend *trend, uint64_t time_ns, int64_t *seen, int64_t value)
{
	trend_add(trend, time_ns, (double)(value - *seen));
	*seen = value;
}

static void measure(struct targets *targets, struct target *target)
{
	struct process_growth *growth = &target->growth;
	int64_t resident, reserved;
	struct sysfs_line comm;

	if (!read_memory(target->pid, &resident, &reserved)) {
		target->has_ended = true;
		if (targets->prober)
			prober_remove(targets->prober, target->pid);
		return;
	}
	if (!sysfs_read(&comm, "/proc/%d/comm", target->pid))
		snprintf(target->label.comm, COMM_SIZE, "%.*s", COMM_SIZE - 1, comm.text);
	growth->end_ns = clock_ns(CLOCK_MONOTONIC) - target->origin_ns;
	note_change(&growth->resident, growth->end_ns, &target->resident, resident);
	note_change(&growth->reserved, growth->end_ns, &target->reserved, reserved);
	note_change(&growth->blocks, growth->end_ns, &target->blocks, blocks_of(targets, target));
}

static int measure_load(struct targets *targets)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	pid_t pids[ALLOC_MAX_PROCESSES];
	struct id_list live = { .ids = pids };
	uint64_t own_ns;
	double cpus = 0;
	int err;

	if (now_ns - targets->measured_ns < MAX(MIN_LOAD_NS, LOAD_ODDS * targets->clocks_cost_ns))
		return 0;
	own_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	for (size_t slot = 0; slot < ALLOC_MAX_PROCESSES; slot++) {
		struct target *target = &targets->all[slot];
		uint64_t cpu_ns = target->pid && !target->has_ended ? cpu_ns_of(target->pid) : 0;

		if (cpu_ns)
			pids[live.nr++] = target->pid;
		if (cpu_ns <= target->cpu_ns)
			continue;
		cpus += (double)(cpu_ns - target->cpu_ns) / (double)(now_ns - targets->measured_ns);
		target->cpu_ns = cpu_ns;
	}
	targets->clocks_cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - own_ns;
	targets->cpus += (cpus - targets->cpus) * (targets->cpus ? NEW_LOAD_PART : 1);
	err = contention_measure(&targets->contention, &live);
	if (targets->measured_ns)
		prober_set_load(targets->prober, targets->cpus,
				contention_factor(&targets->contention));
	else
		targets->cpus = 0;
	targets->measured_ns = now_ns;
	return err;
}

static int search(struct targets *targets)
{
	const struct target_opts *opts = targets->search.target;
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC), cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	int err;

	if (start_ns < targets->next_search_ns)
		return 0;
	err = threads_scan(&targets->search);
	cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	targets->next_search_ns =
		opts->pids.nr || opts->tids.nr ? UINT64_MAX : start_ns + SEARCH_ODDS * cpu_ns;
	return err;
}

int targets_poll(struct targets *targets)
{
	int err = search(targets);

	for (size_t slot = 0; !err && slot < ALLOC_MAX_PROCESSES; slot++) {
		struct target *target = &targets->all[slot];

		if (target->pid && !target->has_ended)
			measure(targets, target);
		if (target->pid && !target->has_ended)
			err = follow_mappings(targets, target);
	}
	return err || !targets->prober ? err : measure_load(targets);
}

void targets_discount_probes(struct targets *targets)
{
	for (size_t slot = 0; slot < ALLOC_MAX_PROCESSES; slot++) {
		struct target *target = &targets->all[slot];
		int64_t resident, reserved;

		if (target->pid && read_memory(target->pid, &resident, &reserved))
			target->resident = target->resident_before = resident;
	}
}

int targets_open(struct targets *targets)
{
	const struct target_opts *opts = &session_opts(targets->session)->target;

	targets->search = (struct thread_search){
		.target = opts,
		.cgroup_dir = opts->cgroup ? targets->cgroup.dir : NULL,
		.child = session_child(targets->session),
		.found = on_thread,
		.ctx = targets,
	};
	if (!procfs_is_ours())
		return session_fail(
			targets->session, -EINVAL,
			"/proc is another PID namespace's; mount this one's, or add --all");
	return opts->cgroup ? session_find_cgroup(targets->session, &targets->cgroup) : 0;
}

void targets_close(struct targets *targets)
{
	for (size_t slot = 0; slot < ALLOC_MAX_PROCESSES; slot++)
		free(targets->all[slot].files);
	threads_release(&targets->search);
	allocators_clear(&targets->allocators);
}
