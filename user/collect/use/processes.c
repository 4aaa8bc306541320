// SPDX-License-Identifier: MIT
/* The top processes by CPU, resident memory and its growth, I/O, and descriptors. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "collect/use/process_list.h"
#include "sys/sysfs.h"

#define SCREEN_PROCESSES 4
/* Reclaim shrinks even a process that never runs. */
#define MAX_AGE_NS (10 * NSEC_PER_SEC)

static const struct column columns[] = {
	KEY_INT("pid", "PID"),
	LAST_TEXT("comm", "COMM"),
	SHARE("cpu", "CPU"),
	PEAK("peak_cpu", NULL, UNIT_RATIO),
	SHARE("system_share", NULL),
	LAST_INT("threads", NULL, UNIT_COUNT),
	LAST_INT("rss_bytes", "RSS", UNIT_BYTES),
	{ "rss_growth_bytes", "GROWTH", TYPE_INT, UNIT_BYTES, .merge = MERGE_SUM },
	{ "anon_growth_bytes", NULL, TYPE_INT, UNIT_BYTES, .merge = MERGE_SUM },
	{ "data_growth_bytes", NULL, TYPE_INT, UNIT_BYTES, .merge = MERGE_SUM },
	LAST_INT("age_ns", NULL, UNIT_NS),
	SUM("major_faults", NULL),
	BYTE_RATE("read", "READ"),
	BYTE_RATE("write", "WRITE"),
	LAST_INT("fds", NULL, UNIT_COUNT),
	LAST_INT("fd_limit", NULL, UNIT_COUNT),
};

enum measure {
	BY_CPU,
	BY_RSS,
	BY_GROWTH,
	BY_IO,
	BY_FDS,
	NR_MEASURES
};

struct processes_state {
	struct process_list known;
	double seconds; /* of this interval */
	bool proc_is_ours;
};

static double growth(const struct process *process, enum process_counter counter)
{
	return process->counters[counter] - process->base[counter];
}

static double measure_of(const struct process *process, enum measure measure)
{
	switch (measure) {
	case BY_CPU:
		return (double)(process->cpu_ns - process->base_cpu_ns);
	case BY_RSS:
		return process->gone ? 0 : process->counters[PROCESS_RSS_BYTES];
	case BY_GROWTH:
		return growth(process, PROCESS_RSS_BYTES);
	case BY_IO:
		return growth(process, PROCESS_READ_BYTES) + growth(process, PROCESS_WRITE_BYTES);
	default:
		return process->gone ? 0 : process->fds / process->fd_limit;
	}
}

/* The processes that lead by one measure, best first. */
struct ranking {
	struct process **leaders;
	size_t nr;
};

static void rank(struct ranking *ranking, size_t top, struct process *process, enum measure measure)
{
	double value = measure_of(process, measure);
	size_t at = ranking->nr;

	if (!(value > 0))
		return;
	for (; at && measure_of(ranking->leaders[at - 1], measure) < value; at--) {
		if (at < top)
			ranking->leaders[at] = ranking->leaders[at - 1];
	}
	if (at < top)
		ranking->leaders[at] = process;
	ranking->nr = MIN(ranking->nr + 1, top);
}

static void add_process(struct meter *meter, const struct process *process)
{
	double seconds = ((struct processes_state *)meter->state)->seconds;
	double cpus = measure_of(process, BY_CPU) / NSEC_PER_SEC / seconds;
	double system = growth(process, PROCESS_SYSTEM_TICKS);
	const struct cell row[] = {
		cell_int(process->pid),
		cell_text(process->comm),
		cell_real(cpus),
		cell_real(fmax(process->peak_cpus, cpus)),
		cell_real(system / (system + growth(process, PROCESS_USER_TICKS))),
		cell_whole(process->threads),
		cell_whole(process->counters[PROCESS_RSS_BYTES]),
		cell_whole(growth(process, PROCESS_RSS_BYTES)),
		cell_whole(growth(process, PROCESS_ANON_BYTES)),
		cell_whole(growth(process, PROCESS_DATA_BYTES)),
		cell_whole(process_age(process) * NSEC_PER_SEC),
		cell_whole(growth(process, PROCESS_MAJOR_FAULTS)),
		cell_real(growth(process, PROCESS_READ_BYTES) / seconds),
		cell_real(growth(process, PROCESS_WRITE_BYTES) / seconds),
		cell_whole(process->fds),
		cell_whole(process->fd_limit),
	};

	meter_add(meter, meter->tables[0], row);
}

/* The measures take turns, so that the rows on the screen hold the leader by each. */
static void add_leaders(struct meter *meter, const struct ranking *rankings, size_t top)
{
	for (size_t place = 0; place < top; place++) {
		for (int measure = 0; measure < NR_MEASURES; measure++) {
			struct process *process;

			if (place >= rankings[measure].nr)
				continue;
			process = rankings[measure].leaders[place];
			if (process->listed)
				continue;
			if (!process->gone && process->read_ns + MAX_AGE_NS < meter->sampled_ns)
				process_read(process, meter->fs);
			process->listed = true;
			add_process(meter, process);
		}
	}
}

static int busiest_first(const void *left, const void *right)
{
	enum {
		PID,
		COMM,
		CPU
	};
	const struct cell *a = *(struct cell *const *)left, *b = *(struct cell *const *)right;

	return (a[CPU].real < b[CPU].real) - (a[CPU].real > b[CPU].real)
		       ?: (int)(a[PID].integer - b[PID].integer);
}

static void order_rows(struct table *table)
{
	size_t shown = MIN(table->max_rows, table->nr_rows);

	if (!table->nr_rows)
		return;
	qsort(table->rows, shown, sizeof(void *), busiest_first);
	qsort(table->rows + shown, table->nr_rows - shown, sizeof(void *), busiest_first);
}

static void report_fds(struct meter *meter, const struct process *process)
{
	char name[sizeof(process->comm) + 32];

	snprintf(name, sizeof(name), "fds of %d %s", process->pid, process->comm);
	meter_usage(meter, "limit", name, measure_of(process, BY_FDS), NAN, NULL);
}

static void processes_report(struct meter *meter)
{
	struct processes_state *state = meter->state;
	struct process_list *known = &state->known;
	size_t top = MIN(meter->panel->top, known->nr);
	struct process **leaders = calloc(NR_MEASURES * top + 1, sizeof(void *));
	struct ranking rankings[NR_MEASURES];

	if (!leaders) {
		meter_fail(meter, -ENOMEM);
		return;
	}
	for (int measure = 0; measure < NR_MEASURES; measure++)
		rankings[measure] = (struct ranking){ .leaders = leaders + measure * top };
	for (size_t i = 0; i < known->nr; i++) {
		for (int measure = 0; known->processes[i].is_target && measure < NR_MEASURES;
		     measure++)
			rank(&rankings[measure], top, &known->processes[i], measure);
	}
	add_leaders(meter, rankings, top);
	order_rows(meter->tables[0]);
	if (rankings[BY_FDS].nr)
		report_fds(meter, rankings[BY_FDS].leaders[0]);
	free(leaders);
	process_list_begin_interval(known, meter->sampled_ns);
	state->seconds = 0;
}

static int processes_open(struct meter *meter)
{
	((struct processes_state *)meter->state)->proc_is_ours = procfs_is_ours();
	return 0;
}

static void processes_sample(struct meter *meter)
{
	struct processes_state *state = meter->state;

	if (!state->proc_is_ours) {
		meter_absent(meter, "processes", "/proc/self", ESRCH);
		return;
	}
	process_list_refresh(&state->known, meter);
	if (meter_is_baseline(meter))
		process_list_begin_interval(&state->known, meter->sampled_ns);
	else
		state->seconds += meter->seconds;
}

static void processes_close(struct meter *meter)
{
	free(((struct processes_state *)meter->state)->known.processes);
}

const struct resource processes_resource = {
	.name = "processes",
	.tables = { { "processes", TABLE_COLUMNS(columns), .max_rows = SCREEN_PROCESSES } },
	.state_size = sizeof(struct processes_state),
	.open = processes_open,
	.sample = processes_sample,
	.report = processes_report,
	.close = processes_close,
};
