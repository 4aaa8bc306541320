// SPDX-License-Identifier: MIT
#include "analyze/compare/measures.h"

#include <errno.h>
#include <math.h>

#include "util.h"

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

void family_release(struct family *family)
{
	hash_free_all(family->measures);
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
