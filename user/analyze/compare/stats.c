// SPDX-License-Identifier: MIT
#include "analyze/compare/stats.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "util.h"

#define SIMPSON_STEPS 128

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
	return (struct estimate){ mean, spread / n / freedom, freedom };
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
