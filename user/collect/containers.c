// SPDX-License-Identifier: MIT
#include "collect/containers.h"

#include <errno.h>

#include "hash.h"
#include "sys/container.h"
#include "sys/helper.h"
#include "sys/sysfs.h"

/* In intervals. Processes move between cgroups, and containers are renamed. */
#define REFRESH_PERIOD 64
#define FIRST_PAUSE 4

#define PATIENCE_NS (200 * NSEC_PER_MSEC)
#define BATCH_SIZE (HELPER_MAX_ARG / sizeof(struct container) - 1)

/* These two are kept for as long as each interval names them. */
struct known_container {
	UT_hash_handle hh;
	struct container container;
	uint64_t first, latest; /* intervals */
};

struct known_process {
	UT_hash_handle hh;
	pid_t pid;
	uint64_t first, latest;
	struct known_container *in; /* NULL for none */
};

struct containers {
	struct known_process *processes;
	struct known_container *known;
	struct table *table;
	uint64_t interval, start_ns, duration_ns;
	uint64_t pause, paused_until;
};

struct batch {
	size_t nr;
	struct container containers[BATCH_SIZE];
};

static const struct column columns[] = {
	{ "pid", "PID", .type = TYPE_INT },
	{ .name = "container", .type = TYPE_TEXT },
	{ "namespace", "NAMESPACE", TYPE_TEXT, .merge = MERGE_LAST },
	{ "pod", "POD", TYPE_TEXT, .merge = MERGE_LAST },
	{ "container_name", "CONTAINER", TYPE_TEXT, .merge = MERGE_LAST },
};

static const struct table_def processes_table = { "processes", NULL, VIEW_GRID,
						  TABLE_COLUMNS(columns) };

struct containers *containers_new(void)
{
	struct containers *containers = calloc(1, sizeof(*containers));

	if (!containers)
		return NULL;
	containers->table = table_new(&processes_table);
	if (containers->table)
		return containers;
	free(containers);
	return NULL;
}

void containers_free(struct containers *containers)
{
	if (!containers)
		return;
	hash_free_all(containers->processes);
	hash_free_all(containers->known);
	table_free(containers->table);
	free(containers);
}

static int note_process(struct containers *containers, pid_t pid)
{
	struct known_process *process;

	HASH_FIND_INT(containers->processes, &pid, process);
	if (!process) {
		process = malloc(sizeof(*process));
		if (!process)
			return -ENOMEM;
		*process = (struct known_process){ .pid = pid, .first = containers->interval };
		HASH_ADD_INT(containers->processes, pid, process);
	}
	process->latest = containers->interval;
	return 0;
}

static int note_column(struct containers *containers, const struct table *table, const char *name)
{
	int col = table_column(table, name), err = 0;

	for (size_t row = 0; !err && col >= 0 && row < table->nr_rows; row++) {
		if (!cell_is_null(&table->rows[row][col]))
			err = note_process(containers, (pid_t)table->rows[row][col].integer);
	}
	return err;
}

int containers_note(struct containers *containers, const struct report *report)
{
	int err = 0;

	containers->start_ns = report->start_ns;
	containers->duration_ns = report->duration_ns;
	for (size_t i = 0; !err && i < report->nr_tables; i++)
		err = note_column(containers, report->tables[i], "pid")
			      ?: note_column(containers, report->tables[i], "holder_pid");
	return err;
}

/* A process that has ended stays where it was. */
static int locate(struct containers *containers, struct known_process *process)
{
	struct sysfs_line cgroups;
	struct container found;

	if (sysfs_read(&cgroups, "/proc/%d/cgroup", process->pid))
		return 0;
	process->in = NULL;
	if (!container_of_cgroups(cgroups.text, &found))
		return 0;
	HASH_FIND_STR(containers->known, found.id, process->in);
	if (process->in)
		return 0;
	process->in = malloc(sizeof(*process->in));
	if (!process->in)
		return -ENOMEM;
	*process->in =
		(struct known_container){ .container = found, .first = containers->interval };
	HASH_ADD_STR(containers->known, container.id, process->in);
	return 0;
}

/* With cgroups v1, a zombie seems to be in the root. */
static bool has_ended(pid_t pid)
{
	struct sysfs_line stat;
	const char *state =
		sysfs_read(&stat, "/proc/%d/stat", pid) ? NULL : strrchr(stat.text, ')');

	return !state || !strncmp(state, ") Z", 3);
}

static int locate_processes(struct containers *containers)
{
	uint64_t now = containers->interval;
	int err = 0;

	hash_for_each_removed(process, containers->processes) {
		if (process->latest != now) {
			free(process);
			continue;
		}
		HASH_ADD_INT(containers->processes, pid, process);
		/* A runtime starts a process first, and then moves it. */
		if (!err &&
		    (now - process->first < 2 || !((now + process->pid) % REFRESH_PERIOD)) &&
		    !(process->in && has_ended(process->pid)))
			err = locate(containers, process);
		if (process->in)
			process->in->latest = now;
	}
	return err;
}

static int find_names(void *arg)
{
	struct batch *batch = arg;

	containers_find_names(batch->containers, batch->nr);
	return 0;
}

/* Each stuck job costs a thread of the helper, so the pauses double while that goes on. */
static void pause_naming(struct containers *containers)
{
	bool goes_on = containers->interval - containers->paused_until <= REFRESH_PERIOD;

	containers->pause = goes_on && containers->pause ? 2 * containers->pause : FIRST_PAUSE;
	containers->paused_until = containers->interval + containers->pause;
}

/* Names stay when their files have gone. Empties @batch. */
static void name_batch(struct containers *containers, struct batch *batch)
{
	struct helper_job job = HELPER_JOB(find_names, batch, PATIENCE_NS);
	struct known_container *known;

	if (batch->nr && containers->interval >= containers->paused_until && helper_run(&job))
		pause_naming(containers);
	for (; batch->nr; batch->nr--) {
		const struct container *named = &batch->containers[batch->nr - 1];

		HASH_FIND_STR(containers->known, named->id, known);
		if (known && (*named->name || (*named->pod && !*known->container.name)))
			known->container = *named;
	}
}

/* The kubelet links to a container's log only after it has started. */
static bool needs_names(const struct known_container *known, uint64_t now)
{
	uint64_t age = now - known->first;

	return !(now % REFRESH_PERIOD) || (!*known->container.name && !(age & (age - 1)));
}

static void name_containers(struct containers *containers)
{
	struct batch batch = {};

	hash_for_each_removed(known, containers->known) {
		if (known->latest == containers->interval)
			HASH_ADD_STR(containers->known, container.id, known);
		else
			free(known);
	}
	for (const struct known_container *known = containers->known; known;
	     known = known->hh.next) {
		struct container *asked = &batch.containers[batch.nr];

		if (!needs_names(known, containers->interval))
			continue;
		*asked = known->container;
		*asked->name = *asked->pod = *asked->namespace = '\0';
		if (++batch.nr == BATCH_SIZE)
			name_batch(containers, &batch);
	}
	name_batch(containers, &batch);
}

static struct cell name_cell(const char *name)
{
	return cell_text(*name ? name : NULL);
}

static int add_row(struct table *table, pid_t pid, const struct container *container)
{
	return table_add(table,
			 (struct cell[]){ cell_int(pid), cell_text(container->id),
					  name_cell(container->namespace),
					  name_cell(container->pod), name_cell(container->name) });
}

int containers_report(struct containers *containers, struct report *report)
{
	static const struct counts nothing;
	int err = locate_processes(containers);

	name_containers(containers);
	containers->interval++;
	table_clear(containers->table);
	for (const struct known_process *process = containers->processes; !err && process;
	     process = process->hh.next) {
		if (process->in)
			err = add_row(containers->table, process->pid, &process->in->container);
	}
	*report = (struct report){
		.command = CONTAINERS_COMMAND,
		.start_ns = containers->start_ns,
		.duration_ns = containers->duration_ns,
		.lost = &nothing,
		.tables = &containers->table,
		.nr_tables = !!containers->table->nr_rows,
	};
	return err;
}
