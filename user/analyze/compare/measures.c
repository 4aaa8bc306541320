// SPDX-License-Identifier: MIT
#include "analyze/compare/measures.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "util.h"

#define SIMPSON_STEPS 128
/* With one degree of freedom, the tails are so heavy that no change at all would stand out. */
#define MIN_FREEDOM 2

void series_add(struct series *series, double value)
{
	if (!series->length++)
		series->first = value;
	series->sum += value;
	series->squares += value * value;
	series->neighbours += series->last * value;
	series->last = value;
}

void series_pad(struct series *series, size_t length)
{
	if (series->length >= length)
		return;
	series->length = length;
	series->last = 0;
}

struct estimate {
	double mean;
	double variance; /* of the mean */
	double freedom;
};

static struct estimate estimate_mean(const struct series *series)
{
	double n = (double)series->length, mean = series->sum / n;
	double spread = fmax(series->squares - n * mean * mean, 0);
	double lagged = series->neighbours + (n - 1) * mean * mean -
			mean * (2 * series->sum - series->first - series->last);
	double r = spread > 0 ? lagged / spread : 0, freedom;

	/* A short series understates its correlation by about this much. */
	r = clamp(r + (1 + 4 * r) / n, 0, 1);
	freedom = fmax(n * (1 - r) / (1 + r) - 1, 1);
	return (struct estimate){ mean, spread / n / freedom, fmax(freedom, MIN_FREEDOM) };
}

/* With t = sqrt(freedom) / tan(x), the tail of Student's density is a power of sin(x). */
static double student_tails(double t, double freedom)
{
	double step = atan2(sqrt(freedom), fabs(t)) / SIMPSON_STEPS, area = 0;

	for (int i = 0; i <= SIMPSON_STEPS; i++) {
		double weight = i % SIMPSON_STEPS ? 2 + 2 * (i % 2) : 1;

		area += weight * pow(sin(i * step), freedom - 1) * step / 3;
	}
	return fmin(2 * area * exp(lgamma((freedom + 1) / 2) - lgamma(freedom / 2)) / sqrt(M_PI),
		    1);
}

double series_p_value(const struct series *a, const struct series *b)
{
	struct estimate x, y;
	double variance;

	if (a->length < SERIES_MIN_LENGTH || b->length < SERIES_MIN_LENGTH)
		return NAN;
	x = estimate_mean(a);
	y = estimate_mean(b);
	variance = x.variance + y.variance;
	if (variance == 0)
		return x.mean == y.mean;
	return student_tails((x.mean - y.mean) / sqrt(variance),
			     variance * variance /
				     (x.variance * x.variance / x.freedom +
				      y.variance * y.variance / y.freedom));
}

static int compare_pointees(const void *left, const void *right)
{
	double a = **(double *const *)left, b = **(double *const *)right;

	return (a > b) - (a < b);
}

int stats_adjust(double *p, size_t nr)
{
	double **ranked = calloc(nr + 1, sizeof(void *)), least = 1;
	size_t nr_tested = 0;

	if (!ranked)
		return -ENOMEM;
	for (size_t i = 0; i < nr; i++) {
		if (!isnan(p[i]))
			ranked[nr_tested++] = &p[i];
	}
	qsort(ranked, nr_tested, sizeof(void *), compare_pointees);
	for (size_t rank = nr_tested; rank; rank--) {
		least = fmin(least, *ranked[rank - 1] * (double)nr_tested / (double)rank);
		*ranked[rank - 1] = least;
	}
	free(ranked);
	return 0;
}

struct measure *family_get(struct family *family, struct measure_key key)
{
	const char **parts[] = { &key.collector, &key.table, &key.subject, &key.name };
	struct measure *measure;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		*parts[i] = stack_pool_text(family->pool, *parts[i]);
		if (!*parts[i])
			return NULL;
	}
	HASH_FIND(hh, family->measures, &key, sizeof(key), measure);
	if (measure)
		return measure;
	measure = malloc(sizeof(*measure));
	if (!measure)
		return NULL;
	*measure = (struct measure){ .key = key, .value = { NAN, NAN }, .p_value = NAN };
	HASH_ADD(hh, family->measures, key, sizeof(key), measure);
	return measure;
}

/* Closes the interval being summed, and counts the others up to @length as 0. */
static void close_sum(struct measure *measure, enum side side, size_t length)
{
	if (measure->series[side].length >= length)
		return;
	series_add(&measure->series[side], measure->pending[side]);
	measure->pending[side] = 0;
	series_pad(&measure->series[side], length);
}

void measure_add(struct measure *measure, enum side side, size_t index, double value)
{
	close_sum(measure, side, index);
	measure->is_sum = true;
	measure->pending[side] += value;
}

void measure_finish(struct measure *measure, const size_t nr_intervals[NR_SIDES])
{
	for (int side = 0; side < NR_SIDES; side++) {
		const struct series *series = &measure->series[side];

		if (measure->is_sum)
			close_sum(measure, side, nr_intervals[side]);
		measure->value[side] = series->sum / (double)series->length;
	}
}

double measure_change(const struct measure *measure)
{
	return (measure->value[AFTER] - measure->value[BEFORE]) / fabs(measure->value[BEFORE]);
}

bool measure_is_large(const struct measure *measure)
{
	return fabs(measure->value[AFTER] - measure->value[BEFORE]) >= measure->floor &&
	       fabs(measure_change(measure)) >= MIN_CHANGE;
}

int family_judge(struct family *family)
{
	double *p = calloc(HASH_COUNT(family->measures) + 1, sizeof(*p));
	size_t nr = 0;
	int err;

	if (!p)
		return -ENOMEM;
	/* The choice looks at sizes alone: choosing by difference would spoil the adjustment. */
	family_for_each(measure, family) {
		double size = fmax(fabs(measure->value[BEFORE]), fabs(measure->value[AFTER]));

		p[nr++] = size >= measure->floor ? series_p_value(&measure->series[BEFORE],
								  &measure->series[AFTER])
						 : NAN;
	}
	err = stats_adjust(p, nr);
	nr = 0;
	family_for_each(measure, family) {
		measure->p_value = p[nr++];
		measure->moved =
			measure->p_value <= FALSE_DISCOVERY_RATE && measure_is_large(measure);
		family->nr_tested += !isnan(measure->p_value);
		family->nr_moved += measure->moved;
	}
	free(p);
	return err;
}

bool interval_is_usable(const struct run *run, const struct report *report)
{
	if (run_next(run, report->command, report))
		return report->duration_ns;
	return report->duration_ns > run_next(run, report->command, NULL)->duration_ns / 2;
}

size_t count_usable_intervals(const struct run *run)
{
	size_t intervals = 0;

	run_for_each(report, run, run->reports[0].command)
		intervals += interval_is_usable(run, report);
	return intervals;
}
