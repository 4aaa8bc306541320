// SPDX-License-Identifier: MIT
#include "collect/pmu/row.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "hash.h"

#define NEVER_RAN "it never got a counter; count fewer events, for longer, or stop other profilers"
#define NO_RESULT "it divides by zero, or the CPUs were too idle to tell"

struct row *rows_get(struct row **rows, const struct plan *plan, const struct row_key *key)
{
	struct row *row;

	HASH_FIND(hh, *rows, key, sizeof(*key), row);
	if (row)
		return row;
	row = calloc(1, sizeof(*row) + plan->nr_groups * sizeof(*row->tallies));
	if (!row)
		return NULL;
	row->key = *key;
	HASH_ADD(hh, *rows, key, sizeof(*key), row);
	return row;
}

static int compare_rows(const struct row *a, const struct row *b)
{
	return a->key.pid - b->key.pid ?: a->key.tid - b->key.tid ?: a->key.socket - b->key.socket
		?: a->key.cpu - b->key.cpu;
}

void rows_sort(struct row **rows)
{
	HASH_SORT(*rows, compare_rows);
}

void rows_clear(struct row **rows)
{
	hash_free_all(*rows);
}

/* Each place is scaled by its own share: a busy CPU and an idle one count at different rates. */
void tally_add(struct tally *tally, const struct group_reading *change)
{
	double enabled = (double)change->enabled_ns, running = (double)change->running_ns;

	tally->present = true;
	tally->enabled_ns += enabled;
	tally->running_ns += running;
	tally->covered_ns += running ? enabled : 0;
	for (size_t i = 0; i < change->nr_values; i++)
		tally->values[i] += (double)change->values[i] * (running ? enabled / running : 1);
}

static struct figure figure_in(const struct tally *tally, int position)
{
	if (!tally->present)
		return (struct figure){ FIGURE_ABSENT, NAN, NAN, NULL };
	if (tally->running_ns >= tally->enabled_ns)
		return (struct figure){ FIGURE_COUNTED, tally->values[position], 1, NULL };
	if (!tally->running_ns)
		return (struct figure){ FIGURE_NOT_SCHEDULED, NAN, 0, NEVER_RAN };
	return (struct figure){ FIGURE_SCALED,
				tally->values[position] * tally->enabled_ns / tally->covered_ns,
				tally->running_ns / tally->enabled_ns, NULL };
}

static bool row_covers(const struct row *row, int core)
{
	return core != NONE ? row->on_core[core] : row->tallies[CLOCK_GROUP].present;
}

/* A counter may be in several groups: the one that ran longest speaks for it. */
struct figure figure_of_counter(const struct plan *plan, const struct row *row, int index)
{
	const struct counter *counter = &plan->counters[index];
	struct figure best = { FIGURE_ABSENT, NAN, NAN, NULL };

	if (counter->unsupported && row_covers(row, counter->core))
		return (struct figure){ FIGURE_UNSUPPORTED, NAN, NAN, counter->reason.text };
	for (size_t i = 0; i < plan->nr_groups; i++) {
		int position = group_position(&plan->groups[i], index);
		struct figure figure =
			position == NONE ? best : figure_in(&row->tallies[i], position);

		if (best.status == FIGURE_ABSENT || figure.running > best.running)
			best = figure;
	}
	return best;
}

static struct formula_inputs times_of(const struct row *row, int core, double seconds)
{
	struct formula_inputs inputs = {
		.seconds = seconds,
		.cpu_seconds_error = sqrt((double)row->nr_ticks) / (double)sysconf(_SC_CLK_TCK),
	};

	for (int i = 0; i < MAX_CORE_TYPES; i++) {
		if (core == NONE || core == i)
			inputs.cpu_seconds += row->cpu_ns[i] / NSEC_PER_SEC;
	}
	inputs.cpu_seconds = fmax(inputs.cpu_seconds, 0);
	return inputs;
}

struct figure figure_of_metric(const struct plan *plan, const struct row *row,
			       const struct metric *metric, double seconds)
{
	struct formula_inputs inputs = times_of(row, metric->core, seconds);
	struct figure result = { FIGURE_COUNTED, NAN, 1, NULL };

	if (!metric->formula.nr_events && !row_covers(row, metric->core))
		result.status = FIGURE_ABSENT;
	for (size_t i = 0; i < metric->formula.nr_events; i++) {
		int counter = metric->counters[i];
		int position = metric->group == NONE
				       ? NONE
				       : group_position(&plan->groups[metric->group], counter);
		struct figure input = position == NONE
					      ? figure_of_counter(plan, row, counter)
					      : figure_in(&row->tallies[metric->group], position);

		if (input.status > result.status ||
		    (input.status == result.status && input.running < result.running))
			result = input;
		inputs.events[i] = input.value;
	}
	if (result.status > FIGURE_SCALED)
		return result;
	result.value = formula_evaluate(&metric->formula, &inputs);
	if (!isfinite(result.value))
		return (struct figure){ FIGURE_UNDEFINED, NAN, result.running, NO_RESULT };
	if (metric->def->kind == DEF_NODE)
		result.value = clamp(result.value, 0, 1);
	return result;
}

const char *figure_status_name(enum figure_status status)
{
	static const char *const names[] = { "counted",       "scaled",      "undefined",
					     "not_scheduled", "unsupported", NULL };

	return names[status];
}
